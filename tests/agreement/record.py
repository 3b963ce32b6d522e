"""Records what PyTorch does with programs.py, in corpus/. Run it with cli/python on PYTHONPATH.

The scripted programs take a release that has TorchScript, and are passed over on any other.
"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from programs import EXPORTED, SCRIPTED

import irscope

FOLDER = Path(__file__).resolve().parent
Model = Callable[..., torch.Tensor]
Calls = Sequence[tuple[object, ...]]


def compilations(model: Model, calls: Calls) -> list[int]:
    """How many graphs torch.compile makes at each call."""
    counts: list[int] = []

    def count(graph: Model, _: object) -> Model:
        counts[-1] += 1
        return graph

    torch.compiler.reset()
    compiled = torch.compile(model, backend=count)
    for call in calls:
        counts.append(0)
        compiled(*call)
    return counts


def groups(function: Model, call: tuple[object, ...]) -> list[list[str]]:
    """NNC's, with its kernels interpreted, since the wheels lack LLVM."""
    torch._C._jit_override_can_fuse_on_cpu(True)
    torch._C._jit_set_te_must_use_llvm_cpu(False)
    scripted = torch.jit.script(function)
    for _ in range(3):
        scripted(*call)
    nodes = torch.jit.last_executed_optimized_graph().findAllNodes("prim::TensorExprGroup")
    kinds = ([inner.kind() for inner in node.g("Subgraph").nodes()] for node in nodes)
    return sorted(sorted(kind for kind in group if kind.startswith("aten::")) for group in kinds)


def record(name: str, model: Model, calls: Calls, is_scripted: bool) -> None:
    path = FOLDER / "corpus" / name
    irscope.save(path, model, calls, how="script" if is_scripted else "export")
    text = path.with_suffix(".ir").read_text(encoding="utf-8")
    for folder in (FOLDER, Path(torch.__path__[0]).parent):
        text = text.replace(f"{folder}/", "")
    path.with_suffix(".ir").write_text(text, encoding="utf-8")
    facts = {
        "torch": torch.__version__,
        "compiles": compilations(model, calls),
        "groups": groups(model, calls[0]) if is_scripted else None,
        "output": [float(f"{x:.7g}") for x in model(*calls[0]).flatten().tolist()],
    }
    path.with_suffix(".json").write_text(json.dumps(facts) + "\n", encoding="utf-8")


if __name__ == "__main__":
    for function, calls in SCRIPTED.items() if hasattr(torch.jit, "script") else ():
        record(function.__name__, function, calls, is_scripted=True)
    for name, (module, inputs) in EXPORTED.items():
        record(name, module, inputs, is_scripted=False)
