"""Times irrun beside eager PyTorch, Inductor and ONNX Runtime, for docs/performance.md.

    PYTHONPATH=cli/python python tests/bench/peers.py build/bin [WORKLOAD...]

It needs torch, timm, transformers, safetensors, onnx, onnxscript and onnxruntime.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

# Unless malloc keeps its pages, PyTorch pays for page faults at every run.
KEEP_PAGES = {"MALLOC_MMAP_THRESHOLD_": "2000000000", "MALLOC_TRIM_THRESHOLD_": "2000000000"}
if not os.environ.items() >= KEEP_PAGES.items():
    os.execve(sys.executable, sys.orig_argv, {**os.environ, **KEEP_PAGES})
os.environ["TORCHINDUCTOR_FORCE_DISABLE_CACHES"] = os.environ["TORCHINDUCTOR_FREEZING"] = "1"

import onnxruntime  # noqa: E402
import torch  # noqa: E402
from workloads import KERNELS, NETWORKS  # noqa: E402

import irscope  # noqa: E402

ROUNDS, RUNS = 3, 20
Timer = Callable[[], float]


def milliseconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return (time.perf_counter() - start) * 1e3


def warm_median(function: Callable[[], object]) -> float:
    """Of up to RUNS runs, or as many as fit a second."""
    last = [milliseconds(function) for _ in range(2)][-1]
    return statistics.median(milliseconds(function) for _ in range(min(RUNS, 3 + int(1e3 / last))))


def onnx_timer(model: torch.nn.Module, inputs: Sequence[torch.Tensor], folder: Path) -> Timer:
    torch.onnx.export(model, tuple(inputs), folder / "net.onnx", verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(folder / "net.onnx", options)
    feed = {slot.name: x.numpy() for slot, x in zip(session.get_inputs(), inputs, strict=True)}
    return partial(warm_median, partial(session.run, None, feed))


def irrun(tools: Path, folder: Path) -> dict[str, float]:
    command = [
        str(tools / "irrun"),
        "--json",
        "--repeat",
        str(RUNS),
        "--tensors",
        "net.safetensors",
    ]
    return dict(json.loads(subprocess.check_output([*command, "net.ir"], cwd=folder)))


def measure(name: str, tools: Path, folder: Path) -> tuple[float, str]:
    """The speedup over the fastest peer, and the table's row."""
    model, inputs = {**KERNELS, **NETWORKS}[name]()
    irscope.save(folder / "net", model, [inputs])
    torch.compiler.reset()
    compiled = partial(torch.compile(model), *inputs)
    inductor_compile_ms = milliseconds(compiled)
    timers: list[Timer] = [
        partial(warm_median, partial(model, *inputs)),
        partial(warm_median, compiled),
    ]
    if name in NETWORKS:
        timers.append(onnx_timer(model, inputs, folder))
    timers.append(lambda: irrun(tools, folder)["median_ms"])
    rounds = [[timer() for timer in timers] for _ in range(ROUNDS)]
    times = [statistics.median(column) for column in zip(*rounds, strict=True)]
    speedup = min(times[:-1]) / times[-1]
    cells = [name, *(f"{ms:.3g}" for ms in times), f"{speedup:.2f}", f"{inductor_compile_ms:.0f}"]
    return speedup, f"| {' | '.join(cells)} | {irrun(tools, folder)['compile_ms']:.0f} |"


def main(tools: Path, wanted: list[str]) -> None:
    torch.set_grad_enabled(False)
    for table in (KERNELS, NETWORKS):
        speedups = []
        for name in (name for name in table if name in wanted or not wanted):
            with tempfile.TemporaryDirectory() as folder:
                speedup, row = measure(name, tools, Path(folder))
            speedups.append(speedup)
            print(row, flush=True)
        if speedups:
            print(f"geometric mean of the speedups: {statistics.geometric_mean(speedups):.2f}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
