"""What the graphs hold, line by line, so that an edit can be judged by what it makes run."""

import contextlib
import re
from typing import Any

import torch
from torch._guards import TracingContext

from irscope_probe import journal

FRAME = re.compile(r'File "(.+)", line (\d+)')


def _is_own(path: str) -> bool:
    return "-packages" not in path and not path.startswith(torch.__path__[0])


def _describe(node: torch.fx.Node, numbers: dict[torch.fx.Node, int]) -> dict[str, Any]:
    def operand(value: object) -> int | str:
        return numbers[value] if isinstance(value, torch.fx.Node) else repr(value)[:40]

    frames = FRAME.findall(node.meta.get("stack_trace") or "")
    facts: dict[str, Any] = {
        "kind": node.op,
        "name": getattr(node.target, "__name__", str(node.target)),
        "lines": [(path, int(line)) for path, line in frames if _is_own(path)],
        "inputs": [numbers[each] for each in node.all_input_nodes],
        "operands": [operand(each) for each in node.args],
        "options": {key: operand(each) for key, each in node.kwargs.items()},
    }
    value = node.meta.get("example_value")
    if isinstance(value, torch.Tensor) and not value.is_nested:
        facts["dtype"] = str(value.dtype).removeprefix("torch.")
        facts["shape"] = [str(size) for size in value.shape]
        facts["requires_grad"] = value.requires_grad
        facts["is_view"] = value._is_view()
        facts["is_weight"] = isinstance(value, torch.nn.Parameter) and value.requires_grad
    return facts


def note_graph(builder: Any, module: torch.fx.GraphModule) -> None:
    numbers = {node: number for number, node in enumerate(module.graph.nodes)}
    journal.write(
        "graph",
        frame=builder.dynamo_compile_id.frame_id,
        nodes=[_describe(node, numbers) for node in numbers],
        is_cut=getattr(builder.compile_subgraph_reason, "graph_break", False),
    )


def note_effect(*_: object) -> None:
    stack = TracingContext.extract_stack()
    frames = [each for each in stack if not each.filename.startswith(torch.__path__[0])]
    journal.write("effect", lines=[(each.filename, each.lineno) for each in frames])


def note_mutation(effects: Any, changed: Any) -> None:
    """An object that a helper made, and that its callers cannot see yet, is its own affair."""
    callers, frame = [], None
    with contextlib.suppress(AttributeError):
        frame = effects.output_graph_weakref().current_tx
    while frame := getattr(frame, "parent", None):
        callers += frame.symbolic_locals.values()
    if changed.source or any(changed is each for each in callers):
        note_effect()


def note_optimiser(optimiser: torch.optim.Optimizer, *_: object) -> None:
    """Only plain SGD treats a gradient of zeros as it does none."""
    has_memory = any(
        group.get("momentum") or group.get("weight_decay") for group in optimiser.param_groups
    )
    if has_memory or type(optimiser) is not torch.optim.SGD:
        journal.write("steps-on-zeros", name=type(optimiser).__name__)
