"""Saving by script or trace, on the releases that have them."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import torch

from irscope.calls import Call, Calls, Saved, signature_of
from irscope.state import state_kept, tensor_attributes
from irscope.storage import copy_of
from irscope.values import Model, leaves_of

_ITEM_LIMIT = 4096  # of a list attribute: each item takes a key, and a file's header is limited


def _in_order(model: Model, call: Call) -> tuple[object, ...]:
    """Every argument up to the last that was given, with defaults in the gaps."""
    arguments, keywords = call
    if not keywords:
        return arguments
    signature = signature_of(model)
    bound = signature.bind(*arguments, **keywords)
    given = [place + 1 for place, name in enumerate(signature.parameters) if name in keywords]
    bound.apply_defaults()
    if unplaced := sorted(keywords.keys() & bound.kwargs.keys()):
        raise TypeError(f"TorchScript takes arguments in order, and '{unplaced[0]}' has no place")
    return bound.args[: max([len(arguments), *given])]


def _traced(model: Model, example: tuple[object, ...]) -> Model:
    """Tracing runs the model, which may write to its arguments and to itself."""
    with state_kept(model):
        traced: Model = torch.jit.trace(model, copy_of(example))
    return traced


def _as_tensors(key: str, value: object) -> Iterator[tuple[str, torch.Tensor]]:
    """A plain value as a tensor file can hold it. The graph's types say how to read it back."""
    if isinstance(value, torch.Tensor):
        yield key, value
    elif isinstance(value, bool | int | float):
        yield key, torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
    elif isinstance(value, str | torch.device):
        yield key, torch.tensor(list(str(value).encode()), dtype=torch.uint8)
    elif value is None:
        yield f"{key}.None", torch.empty(0)
    elif isinstance(value, list | tuple) and len(value) <= _ITEM_LIMIT:
        if not value:
            yield key, torch.empty(0)
        for index, item in enumerate(value):
            yield from _as_tensors(f"{key}.{index}", item)


def _path_of(value: Any) -> list[str] | None:
    """The attributes that lead from `self` to a value of a graph, if any do."""
    node = value.node()
    if node.kind() != "prim::GetAttr":
        return [] if node.kind() == "prim::Param" and value.offset() == 0 else None
    owner = _path_of(node.input())
    return None if owner is None else [*owner, node.s("name")]


def _left_out(compiled: Model, graph: Any) -> Iterator[tuple[str, torch.Tensor]]:
    """What a graph reads but does not print: attributes, and constants that hold tensors."""
    for node in graph.findAllNodes("prim::GetAttr"):
        if isinstance(compiled, torch.nn.Module) and (path := _path_of(node.output())):
            yield from _as_tensors(".".join(path), attrgetter(".".join(path))(compiled))
    for node in graph.findAllNodes("prim::Constant"):
        if node.hasAttribute("value") and str(node.output().type()) in ("Tensor", "List[Tensor]"):
            yield from _as_tensors(node.output().debugName(), node.output().toIValue())


def scripted(model: Model, calls: Calls, how: str) -> Saved:
    if not hasattr(torch.jit, how):
        raise ValueError(f"PyTorch {torch.__version__} has no torch.jit.{how}: leave `how` out")
    first = _in_order(model, calls.first)
    compiled: Any = _traced(model, first) if how == "trace" else torch.jit.script(model)
    is_module = isinstance(compiled, torch.nn.Module)
    function = compiled.forward if is_module else compiled
    graph = function.inlined_graph
    # A traced module has its own hold on a buffer that the model has since been given back.
    data = {**dict(_left_out(compiled, graph)), **tensor_attributes(model)}
    for value, argument in zip(list(graph.inputs())[is_module:], first, strict=False):
        data.update(leaves_of(value.debugName(), argument))
    parameters = function.schema.arguments[is_module:]
    whole = [
        call + tuple(p.default_value for p in parameters[len(call) :] if p.has_default_value())
        for call in (_in_order(model, each) for each in calls.types)
    ]
    return Saved(str(graph), whole, data)
