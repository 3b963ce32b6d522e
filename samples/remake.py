"""Prints NAME.ir again for every NAME.calls here. It needs PyTorch 2.13.

NAME.py has either a function NAME, which is scripted, or `traced()`, which gives a module.
"""

import importlib
from pathlib import Path

import torch

FOLDER = Path(__file__).resolve().parent


def graph_text(name: str) -> str:
    torch.manual_seed(0)
    sample = importlib.import_module(name)
    is_traced = hasattr(sample, "traced")
    compiled = sample.traced() if is_traced else torch.jit.script(getattr(sample, name))
    return str(compiled.inlined_graph).replace(f"{FOLDER}/", "")


if __name__ == "__main__":
    for calls in sorted(FOLDER.glob("*.calls")):
        calls.with_suffix(".ir").write_text(graph_text(calls.stem))
