"""Saves a live PyTorch model in the files that irscope's tools read.

    with irscope.record(model) as calls:
        serve(model)
    irscope.save("net", model, calls)  # net.ir, net.calls and net.safetensors

It needs PyTorch 2, and the safetensors package unless `tensors=False`.
"""

import inspect
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

import torch

__all__ = ["Calls", "record", "save"]

Model = Callable[..., Any]

_ITEM_LIMIT = 4096  # of a list attribute: each item takes a key, and a file's header is limited


@dataclass(frozen=True)
class _TensorType:
    """Stands for a tensor in a call, so that its data need not be kept."""

    text: str
    sizes: tuple[int, ...]


def _type_of(tensor: torch.Tensor) -> _TensorType:
    dtype = torch.empty(0, dtype=tensor.dtype, device="cpu").type().split(".")[-1]
    parts = [str(size) for size in tensor.shape]
    if tensor.stride() != torch.empty(tensor.shape, device="meta").stride():
        parts.append(f"strides={list(tensor.stride())}")
    if tensor.requires_grad:
        parts.append("requires_grad=1")
    if tensor.device.type != "cpu":
        parts.append(f"device={tensor.device}")
    return _TensorType(f"{dtype.removesuffix('Tensor')}({', '.join(parts)})", tuple(tensor.shape))


def _map_tensors(change: Callable[[torch.Tensor], object], value: object) -> object:
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, dict):
        return {key: _map_tensors(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_map_tensors(change, item) for item in value]
        return items if isinstance(value, list) else getattr(value, "_make", tuple)(items)
    return value


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone().requires_grad_(tensor.requires_grad)


def _leaves(name: str, value: object) -> Iterator[tuple[str, object]]:
    """What a value holds, under the keys of a tensor file: xs.0, xs.1 and so on."""
    if isinstance(value, dict | list | tuple):
        for index, item in enumerate(value.values() if isinstance(value, dict) else value):
            yield from _leaves(f"{name}.{index}", item)
    else:
        yield name, value


def _spell(value: object) -> str:
    if isinstance(value, _TensorType):
        return value.text
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if value is None or isinstance(value, bool):
        return str(value)
    if isinstance(value, int | float):
        return repr(float(value) if isinstance(value, float) else int(value))
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_spell(k)}: {_spell(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_spell, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(_spell, value))}{',' if len(value) == 1 else ''})"
    raise TypeError(f"a call holds tensors and plain values, not {type(value).__name__}")


class Calls:
    """The types of every call's arguments, and a copy of the data of the first call alone."""

    def __init__(self) -> None:
        self.types: list[tuple[object, ...]] = []
        self.first: tuple[object, ...] = ()

    def __len__(self) -> int:
        return len(self.types)

    def add(self, arguments: Sequence[object]) -> None:
        if not isinstance(arguments, list | tuple):
            raise TypeError("a call is a tuple of arguments, as in calls=[(x,), (y,)]")
        if not self.types:
            self.first = tuple(_map_tensors(_copy, argument) for argument in arguments)
        self.types.append(tuple(_map_tensors(_type_of, argument) for argument in arguments))


def _in_order(
    signature: inspect.Signature, arguments: Sequence[object], keywords: dict[str, object]
) -> tuple[object, ...]:
    """Every argument up to the last that was given, with defaults in the gaps."""
    bound = signature.bind(*arguments, **keywords)
    given = [place + 1 for place, name in enumerate(signature.parameters) if name in keywords]
    bound.apply_defaults()
    if unplaced := sorted(keywords.keys() & bound.kwargs.keys()):
        raise TypeError(f"a call lists its arguments in order, and '{unplaced[0]}' has no place")
    return bound.args[: max([len(arguments), *given])]


@contextmanager
def record(module: torch.nn.Module) -> Iterator[Calls]:
    """Collects the calls that an uncompiled module gets, which may be deep inside a model."""
    calls = Calls()
    signature = inspect.signature(module.forward)

    def note(_: torch.nn.Module, arguments: tuple[object], keywords: dict[str, object]) -> None:
        calls.add(_in_order(signature, arguments, keywords))

    with module.register_forward_pre_hook(note, with_kwargs=True):
        yield calls


@dataclass
class _Saved:
    graph: str
    calls: list[tuple[object, ...]]
    data: dict[str, object]


def _attributes(model: Model) -> dict[str, object]:
    """Unlike state_dict(), this has every tensor that a graph can read from `self`."""
    if not isinstance(model, torch.nn.Module):
        return {}
    found = dict(model.named_parameters(remove_duplicate=False))
    found.update(model.named_buffers(remove_duplicate=False))
    for path, module in model.named_modules(remove_duplicate=False):
        found.update((f"{path}.{name}".lstrip("."), value) for name, value in vars(module).items())
    return found


def _tensor_attributes(model: Model) -> dict[str, object]:
    return {key: held for key, held in _attributes(model).items() if isinstance(held, torch.Tensor)}


def _has_data(value: object) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and not torch.nn.parameter.is_lazy(value)
        and value.layout == torch.strided
        and not value.is_meta
    )


def _containers(model: Model) -> Iterator[Any]:
    """The dicts and lists in which a model's modules keep their attributes and buffers."""
    for module in model.modules() if isinstance(model, torch.nn.Module) else ():
        # A lazy module becomes another at its first call, and cannot go back.
        if not isinstance(module, torch.nn.modules.lazy.LazyModuleMixin):
            yield vars(module)
            yield from (held for held in vars(module).values() if isinstance(held, dict | list))


@contextmanager
def _state_kept(model: Model) -> Iterator[None]:
    """Undoes what running a model does to it, whether in place or by assignment."""
    containers = [(container, copy(container)) for container in _containers(model)]
    leaves: list[Any] = [leaf for _, leaf in _leaves("", _attributes(model)) if _has_data(leaf)]
    unique = {id(leaf): leaf for leaf in leaves}.values()
    tensors = [(tensor, tensor.detach().to("cpu", copy=True)) for tensor in unique]
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        for container, items in containers:
            container.clear()
            (container.update if isinstance(container, dict) else container.extend)(items)
        for tensor, data in tensors:
            if tensor.shape != data.shape:
                tensor.data = data.to(tensor.device)
            elif not torch.equal(tensor.detach().cpu(), data):
                tensor.data.copy_(data)


def _traced(model: Model, calls: Calls) -> Model:
    """Tracing runs the model, which may write to its arguments and to itself."""
    with _state_kept(model):
        traced: Model = torch.jit.trace(model, _map_tensors(_copy, calls.first))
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


def _path_of(value: torch.Value) -> list[str] | None:
    """The attributes that lead from `self` to a value of a graph, if any do."""
    node = value.node()
    if node.kind() != "prim::GetAttr":
        return [] if node.kind() == "prim::Param" and value.offset() == 0 else None
    owner = _path_of(node.input())
    return None if owner is None else [*owner, node.s("name")]


def _left_out(compiled: Model, graph: torch.Graph) -> Iterator[tuple[str, torch.Tensor]]:
    """What a graph reads but does not print: attributes, and constants that hold tensors."""
    for node in graph.findAllNodes("prim::GetAttr"):
        if isinstance(compiled, torch.nn.Module) and (path := _path_of(node.output())):
            yield from _as_tensors(".".join(path), attrgetter(".".join(path))(compiled))
    for node in graph.findAllNodes("prim::Constant"):
        if node.hasAttribute("value") and str(node.output().type()) in ("Tensor", "List[Tensor]"):
            yield from _as_tensors(node.output().debugName(), node.output().toIValue())


def _torchscript(model: Model, calls: Calls, trace: bool) -> _Saved:
    compiled: Any = _traced(model, calls) if trace else torch.jit.script(model)
    is_module = isinstance(compiled, torch.nn.Module)
    function = compiled.forward if is_module else compiled
    graph = function.inlined_graph
    # A traced module has its own hold on a buffer that the model has since been given back.
    data = {**dict(_left_out(compiled, graph)), **_tensor_attributes(model)}
    for value, argument in zip(list(graph.inputs())[is_module:], calls.first, strict=False):
        data.update(_leaves(value.debugName(), argument))
    parameters = function.schema.arguments[is_module:]
    whole = [
        call + tuple(p.default_value for p in parameters[len(call) :] if p.has_default_value())
        for call in calls.types
    ]
    return _Saved(str(graph), whole, data)


def _dynamic_shapes(calls: Calls) -> object:
    """Frees each size that differs between calls, since export makes constants of all the rest."""
    if not hasattr(torch.export.Dim, "AUTO"):
        return None
    shapes, seen = torch.export.ShapesCollection(), [dict(_leaves("", c)) for c in calls.types]
    for key, example in _leaves("", calls.first):
        if isinstance(example, torch.Tensor):
            sizes = [getattr(call.get(key), "sizes", ()) for call in seen]
            columns = zip(*(each for each in sizes if len(each) == example.dim()), strict=True)
            if free := [dim for dim, column in enumerate(columns) if len(set(column)) > 1]:
                shapes[example] = dict.fromkeys(free, torch.export.Dim.AUTO)
    return shapes if len(shapes) else None


def _exported(model: Model, calls: Calls) -> _Saved:
    """An exported graph takes the weights as inputs, and then the arguments flattened."""
    program = torch.export.export(model, calls.first, dynamic_shapes=_dynamic_shapes(calls))
    held = {**_attributes(model), **program.constants}
    specs = program.graph_signature.input_specs
    weights = [held[spec.target] for spec in specs if spec.target is not None]

    def inputs(call: tuple[object, ...]) -> list[object]:
        return weights + [leaf for _, leaf in _leaves("", call)]

    return _Saved(
        program.graph_module.print_readable(print_output=False),
        [tuple(_map_tensors(_type_of, item) for item in inputs(call)) for call in calls.types],
        {spec.arg.name: item for spec, item in zip(specs, inputs(calls.first), strict=True)},
    )


def _tensor_file(data: dict[str, object]) -> bytes:
    import safetensors.torch

    # The format has neither strides nor shared storage.
    tensors = {
        key: value.detach().to("cpu", copy=True).contiguous()
        for key, value in data.items()
        if isinstance(value, torch.Tensor)
    }
    return bytes(safetensors.torch.save(tensors))


def save(
    name: str | Path,
    model: Model,
    calls: Calls | Iterable[Sequence[object]],
    how: Literal["script", "trace", "export"] = "script",
    tensors: bool = True,
) -> None:
    """Writes NAME.ir, NAME.calls and NAME.safetensors, once all three have been made.

    `calls` comes from `record`, or lists tuples of arguments. The first is the example to trace or
    export with, and its tensors are saved beside the weights.
    """
    if how not in ("script", "trace", "export"):
        raise ValueError(f"how is 'script', 'trace' or 'export', not {how!r}")
    if not isinstance(calls, Calls):
        given, calls = calls, Calls()
        for call in given:
            calls.add(call)
    if not calls:
        raise ValueError("there are no calls; `record` sees module(...), not module.forward(...)")
    saved = (
        _exported(model, calls) if how == "export" else _torchscript(model, calls, how == "trace")
    )
    lines = "".join(f"{', '.join(map(_spell, call)) or '-'}\n" for call in saved.calls)
    files = {"ir": saved.graph.encode(), "calls": lines.encode()}
    if tensors:
        files["safetensors"] = _tensor_file(saved.data)
    for suffix, content in files.items():
        Path(f"{name}.{suffix}").write_bytes(content)
