"""Large logs, which are deleted once they have been measured."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

PREFIX = "V0612 09:15:02.114000 4711 torch/_dynamo/guards.py:900] "


def recompile(number: int) -> str:
    """Each frame counts to eight, and no two frames' reasons are alike."""
    frame, count = number // 8, number % 8 + 1
    lines = [f"Recompiling function step{frame} in net.py:12"]
    for entry in reversed(range(count)):
        guard = f"self.steps == {8 * frame + entry}"
        lines.append(f"    - {frame}/{entry}: {guard:<55}  # self.steps += 1  # net.py:14 in step")
    return "".join(f"{PREFIX}[{frame}/{count}] [__recompiles] {line}\n" for line in lines)


def recompile_among_others(number: int) -> str:
    guard = f"{PREFIX}[0/0] [__guards] | +- TENSOR_MATCH: check_tensor(L['x'], size=[4, 8])\n"
    return recompile(number) + (guard * 3 + f"Epoch 3, batch {number}: loss 0.25\n") * 250


def traced_compilation(number: int) -> str:
    """As in real traces, most records are timings, and the metrics carry the configuration."""
    frame, count = divmod(number, 8)

    def record(kind: str, body: dict[str, object], payload: str = "") -> str:
        head = {kind: body, "frame_id": frame, "frame_compile_id": count, "attempt": 0}
        if payload:
            head["has_payload"] = hashlib.md5(payload.encode(), usedforsecurity=False).hexdigest()
        lines = "".join(f"\t{line}\n" for line in payload.splitlines())
        return f"{PREFIX}{json.dumps(head)}\n{lines}"

    reasons = json.dumps([f"{frame}/{entry}: k == {entry}" for entry in range(count)])
    event = json.dumps({"name": "dynamo", "ts": number, "ph": "B", "pid": 0, "tid": 0}, indent=0)
    metrics = {"co_name": "step", "entire_frame_compile_time_s": 0.2, "dynamo_config": "x" * 6000}
    return (
        record("artifact", {"name": "recompile_reasons", "encoding": "json"}, reasons)
        + record("dynamo_start", {"stack": [{"line": 12, "name": "step", "filename": 0}]})
        + record("chromium_event", {}, event) * 60
        + record("dynamo_cpp_guards_str", {}, "\n".join(["| +- TENSOR_MATCH: L['x']" * 4] * 200))
        + record("compilation_metrics", metrics)
    )


@contextmanager
def written(path: Path, piece: Callable[[int], str], megabytes: int) -> Iterator[Path]:
    try:
        with path.open("w") as file:
            size = number = 0
            while size < megabytes * 1e6:
                size += file.write(piece(number))
                number += 1
        yield path
    finally:
        path.unlink(missing_ok=True)
