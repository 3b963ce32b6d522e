"""Traces that are too large or too odd to keep, made from the sample's records."""

import json
from collections.abc import Iterable
from pathlib import Path

from harness import ROOT

SCORER = ROOT / "samples/logs/scorer.trace.log"


def record(second: float, kind: str, body: object, frame: int, lines: Iterable[str] = ()) -> str:
    envelope = {kind: body, "frame_id": frame, "frame_compile_id": 0, "attempt": 0}
    minutes, seconds = divmod(second + 0.5, 60)
    clock = f"{(23 + int(minutes + 59) // 60) % 24:02}:{int(minutes + 59) % 60:02}:{seconds:09.6f}"
    payload = "".join(f"\t{line}\n" for line in lines)
    return f"V0101 {clock} 7 torch/_dynamo/utils.py:1] {json.dumps(envelope)}\n{payload}"


def chain(length: int, operator: str = "torch.relu({})") -> list[str]:
    """A graph in which each node also feeds one far below, as Graphviz likes least."""
    lines = ["class GraphModule(torch.nn.Module):", '    def forward(self, v0: "f32[4][1]cpu"):']
    for node in range(1, length + 1):
        call = operator.format(f"v{node - 1}") if node % 3 else f"v{node - 1} + v{node // 5}"
        lines.append(f"        # File: net.py:{node % 97 + 1} in f, code: step({node % 97})")
        lines.append(f'        v{node}: "f32[4][1]cpu" = {call}')
    return [*lines, f"        return (v{length},)"]


def write_run(path: Path, graphs: list[list[str]]) -> Path:
    """A function for each graph, ten seconds apart, from a minute before midnight."""
    parts = ['V0101 23:59:00.000000 7 torch/_logging/structured.py:1] {"str": ["net.py", 0]}\n']
    for frame, graph in enumerate(graphs):
        stack = [{"line": 1, "name": f"f{frame}", "filename": 0}]
        metrics = {"entire_frame_compile_time_s": 2.0, "graph_op_count": len(graph) // 2}
        parts.append(record(10 * frame, "dynamo_start", {"stack": stack}, frame))
        parts.append(record(10 * frame + 1, "dynamo_output_graph", {}, frame, graph))
        parts.append(record(10 * frame + 2, "compilation_metrics", metrics, frame))
    path.write_text("".join(parts))
    return path
