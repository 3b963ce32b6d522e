"""Usage: inductor.py DEVICE FILE.fx...   Times those graphs under Inductor, for `irbench --peers`.

They are the files that timed_graphs.py writes. As under irbench, weights are not frozen, and on a
GPU a run is the replay of a CUDA graph, timed by events.
"""

import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import torch

RUNS, WARM_RUNS = 20, 3
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def load(path: Path, device: str) -> tuple[Callable[..., object], list[torch.Tensor]]:
    text, tensors = path.read_text().partition("Graph signature:")[0], []
    for name, dtype, listed in re.findall(r'(\w+): "(\w+)(\[[\d, ]*\])"', text):
        sizes = json.loads(listed)
        tensor = torch.randn(sizes, dtype=DTYPES[dtype], device=device)
        if name.startswith("p_"):
            tensor /= prod(sizes[1:]) ** 0.5
        tensors.append(tensor.abs() + 0.5 if "running_var" in name else tensor)
    scope: dict[str, Any] = {"torch": torch, "__name__": __name__}
    exec(compile(text, path, "exec"), scope)
    return scope["GraphModule"](), tensors


def time_on_cpu(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1e3


def time_on_gpu(graph: torch.cuda.CUDAGraph) -> float:
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    graph.replay()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop))


def median_ms(run: Callable[[], object], device: str) -> float:
    for _ in range(WARM_RUNS):
        run()
    timer = partial(time_on_cpu, run)
    if device == "cuda":
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            run()
        timer = partial(time_on_gpu, graph)
    return statistics.median(timer() for _ in range(RUNS))


def main(device: str, paths: list[Path]) -> None:
    torch.backends.cudnn.allow_tf32 = False  # as in irscope
    for path in paths:
        torch.compiler.reset()
        module, tensors = load(path, device)
        try:
            ms = median_ms(partial(torch.compile(module, fullgraph=True), *tensors), device)
        except RuntimeError as error:
            print(f"Inductor cannot run {path.name}: {str(error)[:200]}", file=sys.stderr)
        else:
            print(json.dumps({"name": path.stem, "inductor_ms": ms}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], [Path(word) for word in sys.argv[2:]])
