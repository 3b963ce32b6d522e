"""Saves a live PyTorch model in the files that irscope's tools read.

    with irscope.record(model) as calls:
        serve(model)
    irscope.save("net", model, calls)  # net.ir, net.calls and net.safetensors

It needs PyTorch 2, and the safetensors package unless `tensors=False`.
"""

import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, TypeGuard

import torch
from torch.utils._pytree import tree_leaves

__all__ = ["Calls", "record", "save"]

Model = Callable[..., Any]

_ALIGNMENT = 16  # of the widest element
_ITEM_LIMIT = 4096  # of a list attribute: each item takes a key, and a file's header is limited


@dataclass(frozen=True)
class _TensorType:
    """Stands for a tensor in a call, so that its data need not be kept."""

    dtype: torch.dtype
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    requires_grad: bool
    device: torch.device

    def __str__(self) -> str:
        name = torch.empty(0, dtype=self.dtype, device="cpu").type().split(".")[-1]
        parts = [str(size) for size in self.sizes]
        if self.strides != torch.empty(self.sizes, device="meta").stride():
            parts.append(f"strides={list(self.strides)}")
        if self.requires_grad:
            parts.append("requires_grad=1")
        if self.device.type != "cpu":
            parts.append(f"device={self.device}")
        return f"{name.removesuffix('Tensor')}({', '.join(parts)})"

    def example(self) -> torch.Tensor:
        tensor = torch.empty_strided(self.sizes, self.strides, dtype=self.dtype, device=self.device)
        return tensor.requires_grad_(self.requires_grad)


def _type_of(tensor: torch.Tensor) -> _TensorType:
    sizes = tuple(tensor.shape)
    return _TensorType(tensor.dtype, sizes, tensor.stride(), tensor.requires_grad, tensor.device)


def _like(model: Sequence[object], items: Iterable[object]) -> Any:
    return list(items) if isinstance(model, list) else getattr(model, "_make", tuple)(items)


def _map_tensors(change: Callable[[Any], object], value: object) -> Any:
    if isinstance(value, torch.Tensor | _TensorType):
        return change(value)
    if isinstance(value, Mapping):
        return {key: _map_tensors(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return _like(value, (_map_tensors(change, item) for item in value))
    return value


@dataclass
class _Region:
    """Bytes of one storage, and the tensors that overlap in them."""

    storage: torch.UntypedStorage
    start: int
    end: int
    tensors: dict[str, torch.Tensor] = field(default_factory=dict)

    def bytes(self) -> torch.Tensor:
        whole = torch.empty(0, dtype=torch.uint8, device=self.storage.device).set_(self.storage)
        return whole[self.start - self.start % _ALIGNMENT : self.end]

    def offset(self, tensor: torch.Tensor) -> int:
        skipped = (self.start - self.start % _ALIGNMENT) // tensor.element_size()
        return int(tensor.storage_offset() - skipped)


def _regions(tensors: dict[str, torch.Tensor]) -> list[_Region]:
    """A batch may be a slice of a whole data set, so only the bytes that are reached count."""

    def place(key: str) -> tuple[str, int, int]:
        tensor = tensors[key]
        start = int(tensor.storage_offset()) * tensor.element_size()
        return str(tensor.device), tensor.untyped_storage().data_ptr(), start

    regions: list[_Region] = []
    owner = None
    for key in sorted(tensors, key=place):
        tensor, (*storage, start) = tensors[key], place(key)
        reach = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
        end = start + (reach + 1) * tensor.element_size() if tensor.numel() else start
        if storage != owner or start >= regions[-1].end:
            regions.append(_Region(tensor.untyped_storage(), start, end))
        owner = storage
        regions[-1].end = max(regions[-1].end, end)
        regions[-1].tensors[key] = tensor
    return regions


def _plain(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().resolve_conj().resolve_neg()


def _copy(value: object) -> Any:
    """Unlike clone(), it keeps every stride, and what the tensors share."""
    tensors = {str(id(leaf)): _plain(leaf) for _, leaf in _leaves("", value) if _has_data(leaf)}
    for region in _regions(tensors):
        storage = region.bytes().clone().untyped_storage()
        for key, old in region.tensors.items():
            tensors[key] = old.new_empty(0).set_(
                storage, region.offset(old), old.shape, old.stride()
            )
    return _map_tensors(
        lambda old: tensors.get(str(id(old)), old.detach()).requires_grad_(old.requires_grad), value
    )


def _leaves(name: str, value: object) -> Iterator[tuple[str, Any]]:
    """What a value holds, under the keys of a tensor file: xs.0, xs.1 and so on."""
    if isinstance(value, Mapping | list | tuple):
        for index, item in enumerate(value.values() if isinstance(value, Mapping) else value):
            yield from _leaves(f"{name}.{index}", item)
    else:
        yield name, value


def _spell(value: object) -> str:
    if isinstance(value, _TensorType):
        return str(value)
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


_Call = tuple[tuple[object, ...], dict[str, object]]  # positional and keyword arguments


class Calls:
    """The types of every call's arguments, and a copy of the data of the first call alone."""

    def __init__(self) -> None:
        self.types: list[_Call] = []
        self.first: _Call = ((), {})

    def __len__(self) -> int:
        return len(self.types)

    def add(self, arguments: Sequence[object], keywords: Mapping[str, object]) -> None:
        call = (tuple(arguments), keywords)
        if not self.types:
            self.first = _copy(call)
        self.types.append(_map_tensors(_type_of, call))


def _collect(given: Iterable[Sequence[object] | Mapping[str, object]]) -> Calls:
    calls = Calls()
    for call in given:
        if isinstance(call, Mapping):
            calls.add((), call)
        elif isinstance(call, list | tuple):
            calls.add(call, {})
        else:
            raise TypeError("a call is a tuple of arguments, or a dict of keywords: [(x,), (y,)]")
    return calls


@contextmanager
def record(module: torch.nn.Module) -> Iterator[Calls]:
    """Collects the calls that an uncompiled module gets, which may be deep inside a model."""
    calls = Calls()

    def note(_: torch.nn.Module, arguments: tuple[object], keywords: dict[str, object]) -> None:
        calls.add(arguments, keywords)

    with module.register_forward_pre_hook(note, with_kwargs=True):
        yield calls


def _signature(model: Model) -> inspect.Signature:
    return inspect.signature(model.forward if isinstance(model, torch.nn.Module) else model)


def _in_order(model: Model, call: _Call) -> tuple[object, ...]:
    """Every argument up to the last that was given, with defaults in the gaps."""
    arguments, keywords = call
    if not keywords:
        return arguments
    signature = _signature(model)
    bound = signature.bind(*arguments, **keywords)
    given = [place + 1 for place, name in enumerate(signature.parameters) if name in keywords]
    bound.apply_defaults()
    if unplaced := sorted(keywords.keys() & bound.kwargs.keys()):
        raise TypeError(f"TorchScript takes arguments in order, and '{unplaced[0]}' has no place")
    return bound.args[: max([len(arguments), *given])]


@dataclass
class _Saved:
    graph: str
    calls: Sequence[Sequence[object]]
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


def _has_data(value: object) -> TypeGuard[torch.Tensor]:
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
    leaves = [leaf for _, leaf in _leaves("", _attributes(model)) if _has_data(leaf)]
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


def _traced(model: Model, example: tuple[object, ...]) -> Model:
    """Tracing runs the model, which may write to its arguments and to itself."""
    with _state_kept(model):
        traced: Model = torch.jit.trace(model, _copy(example))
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


def _torchscript(model: Model, calls: Calls, how: str) -> _Saved:
    if not hasattr(torch.jit, how):
        raise ValueError(f"PyTorch {torch.__version__} has no torch.jit.{how}: leave `how` out")
    first = _in_order(model, calls.first)
    compiled: Any = _traced(model, first) if how == "trace" else torch.jit.script(model)
    is_module = isinstance(compiled, torch.nn.Module)
    function = compiled.forward if is_module else compiled
    graph = function.inlined_graph
    # A traced module has its own hold on a buffer that the model has since been given back.
    data = {**dict(_left_out(compiled, graph)), **_tensor_attributes(model)}
    for value, argument in zip(list(graph.inputs())[is_module:], first, strict=False):
        data.update(_leaves(value.debugName(), argument))
    parameters = function.schema.arguments[is_module:]
    whole = [
        call + tuple(p.default_value for p in parameters[len(call) :] if p.has_default_value())
        for call in (_in_order(model, each) for each in calls.types)
    ]
    return _Saved(str(graph), whole, data)


def _as_module(function: Model) -> torch.nn.Module:
    class Function(torch.nn.Module):
        forward = staticmethod(function)

    return Function()


def _arranged(value: Any, model: Any) -> Any:
    """With the keys of its dicts in the model's order, if it has the model's form at all."""
    if isinstance(value, dict) and isinstance(model, dict) and value.keys() == model.keys():
        return {key: _arranged(value[key], item) for key, item in model.items()}
    if isinstance(value, list | tuple) and type(value) is type(model) and len(value) == len(model):
        return _like(value, map(_arranged, value, model))
    kinds = (dict, list, tuple, _TensorType)
    if any(isinstance(value, kind) != isinstance(model, kind) for kind in kinds) or isinstance(
        value, kinds[:3]
    ):
        raise ValueError(
            "the calls have their tensors in different places, and one export cannot take them "
            "all: save them apart, or ask `irwhy recompile -- python PROGRAM`"
        )
    return value


def _named_alike(model: Model, calls: list[_Call]) -> list[_Call]:
    """Gives every call the same keywords, since an export has one form."""
    parameters = _signature(model).parameters
    names = [name for name, each in parameters.items() if each.kind == each.POSITIONAL_OR_KEYWORD]
    fewest = min(len(arguments) for arguments, _ in calls)
    if any(
        each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL) for each in parameters.values()
    ):
        fewest = max(len(arguments) for arguments, _ in calls)
    named = [
        {**dict(zip(names[fewest:], arguments[fewest:], strict=False)), **keywords}
        for arguments, keywords in calls
    ]
    defaults = {
        key: getattr(parameters.get(key), "default", None) for each in named for key in each
    }
    return [
        (arguments[:fewest], {**defaults, **keywords})
        for (arguments, _), keywords in zip(calls, named, strict=True)
    ]


def _freedom(example: object, seen: list[object]) -> object:
    """Frees what differs between calls, since export makes constants of all the rest."""
    if isinstance(example, _TensorType):
        sizes = [x.sizes for x in seen if isinstance(x, _TensorType)]
        columns = zip(*(each for each in sizes if len(each) == len(example.sizes)), strict=True)
        free = [d for d, column in enumerate(columns) if len(set(column)) > 1]
        return {d: torch.export.Dim.AUTO for d in free if example.sizes[d] > 1}
    is_free = all(type(x) is int for x in seen) and len(set(seen)) > 1
    return torch.export.Dim.AUTO if is_free else None


def _freedoms(example: Any, seen: list[Any]) -> object:
    if isinstance(example, dict):
        return {key: _freedoms(item, [x[key] for x in seen]) for key, item in example.items()}
    if isinstance(example, list | tuple):
        return _like(
            example, (_freedoms(item, [x[i] for x in seen]) for i, item in enumerate(example))
        )
    return _freedom(example, seen)


def _trivial_sizes(call: _Call) -> int:
    """Export takes a size of 0 or 1 for a constant."""
    leaves = [leaf for _, leaf in _leaves("", call) if isinstance(leaf, _TensorType)]
    return sum(size < 2 for leaf in leaves for size in leaf.sizes)


def _keep_tensors(_module: torch.nn.Module, _arguments: object, results: object) -> object:
    """Export refuses a result that it cannot flatten, such as a language model's cache."""
    kinds = (torch.Tensor, int, float, torch.SymInt, torch.SymFloat, torch.SymBool)
    return tuple(leaf for leaf in tree_leaves(results) if isinstance(leaf, kinds))


def _export(module: torch.nn.Module, example: _Call, calls: list[_Call]) -> Any:
    arguments, keywords = _map_tensors(_TensorType.example, example)
    shapes = None
    if len(calls) > 1 and hasattr(torch.export.Dim, "AUTO"):
        free: Any = _freedoms(example, calls)
        shapes = {**_signature(module).bind_partial(*free[0]).arguments, **free[1]}
    with module.register_forward_hook(_keep_tensors):
        return torch.export.export(module, arguments, keywords, dynamic_shapes=shapes)


def _holds_for(program: Any, module: torch.nn.Module, call: _Call) -> bool:
    def results(function: Model) -> object:
        arguments, keywords = _copy(call)
        with _state_kept(module), torch.no_grad():
            return _copy(_keep_tensors(module, (), function(*arguments, **keywords)))

    wanted = results(module)
    try:
        torch.testing.assert_close(results(program.module()), wanted, equal_nan=True)
    except (AssertionError, RuntimeError, ValueError):
        return False
    return True


def _widest_export(module: torch.nn.Module, first: _Call, calls: list[_Call]) -> Any:
    """From the call that leaves the most sizes open, provided that it does the first one right."""

    def fixed(call: _Call) -> list[object]:
        leaves = [leaf for _, leaf in _leaves("", call) if type(leaf) is not int]
        return [
            (x.dtype, len(x.sizes), x.device) if isinstance(x, _TensorType) else x for x in leaves
        ]

    example = min(
        (call for call in calls if fixed(call) == fixed(calls[0])),
        key=_trivial_sizes,
        default=calls[0],
    )
    program = _export(module, example, calls)
    if example is calls[0] or _holds_for(program, module, first):
        return program
    return _export(module, calls[0], calls)


def _point_at_user(node: torch.fx.Node) -> None:
    """FX prints the last frame of a trace, which would be a line of nn.Linear."""
    frames = re.findall(
        r'File "(.*)", line (\d+), in .*\n?(.*)', node.meta.get("stack_trace") or ""
    )
    own = [frame for frame in frames if not frame[0].startswith(("<", f"{torch.__path__[0]}/"))]
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    if frames:
        file, line, code = (own or frames)[-1]
        function = f"{paths[-1]}.forward" if paths and paths[-1] else "forward"
        node.meta["stack_trace"] = f'File "{file}", line {line}, in {function}\n{code}\n'


def _graph_text(program: torch.export.ExportedProgram) -> str:
    """What print(program) says, with the layouts, constants and guards that it leaves out."""
    specs = {spec.arg.name: spec for spec in program.graph_signature.input_specs}
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            _point_at_user(node)
    for node in program.graph.nodes:
        if node.op == "placeholder" and hasattr(specs[node.name].arg, "value"):
            node.args = (specs[node.name].arg.value,)
    lines = [
        program.graph_module.print_readable(False, include_stride=True, include_device=True),
        "Graph signature:",
    ]
    for name, spec in specs.items():
        lines.append(
            f"    {name}: {spec.kind.name}" + f" target={spec.target!r}" * bool(spec.target)
        )
    lines += ["", f"Range constraints: {program.range_constraints}"]
    lines += [f"Guard: {guard}" for guard in getattr(program, "_guards_code", ())]
    return "\n".join(lines) + "\n"


def _exported(model: Model, calls: Calls) -> _Saved:
    """An exported graph takes the weights as inputs, and then the arguments flattened."""
    module = model if isinstance(model, torch.nn.Module) else _as_module(model)
    first, *types = _named_alike(module, [calls.first, *calls.types])
    types = [_arranged(call, types[0]) for call in types]
    program = _widest_export(module, first, types)
    held = {**_attributes(module), **program.constants}
    specs = program.graph_signature.input_specs
    data = {spec.arg.name: held[spec.target] for spec in specs if spec.target}
    names = [spec.arg.name for spec in specs if spec.kind.name == "USER_INPUT"]
    data.update(zip(names, (leaf for _, leaf in _leaves("", first)), strict=True))
    return _Saved(
        _graph_text(program), [[leaf for _, leaf in _leaves("", call)] for call in types], data
    )


def _tensor_file(data: dict[str, object]) -> bytes:
    """The format has neither strides nor shared storage, so its metadata says both."""
    import safetensors.torch

    stored, ties, views = {}, {}, {}
    tensors = {key: _plain(value) for key, value in data.items() if _has_data(value)}
    for region in _regions(tensors):
        (first, model), *others = region.tensors.items()
        if model.is_contiguous() and all(
            model.is_set_to(x) and model.dtype == x.dtype for _, x in others
        ):
            stored[first] = model.to("cpu", copy=True)
            ties.update({key: first for key, _ in others})
            continue
        storage = f"irscope.storage.{len(stored)}"
        stored[storage] = region.bytes().to("cpu", copy=True)
        for key, tensor in region.tensors.items():
            header = safetensors.torch.save({"": torch.empty(0, dtype=tensor.dtype, device="cpu")})
            views[key] = {
                "storage": storage,
                "dtype": json.loads(header[8:])[""]["dtype"],
                "shape": tensor.shape,
                "strides": tensor.stride(),
                "offset": region.offset(tensor),
            }
    return bytes(safetensors.torch.save(stored, {**ties, "irscope.views": json.dumps(views)}))


def save(
    name: str | Path,
    model: Model,
    calls: Calls | Iterable[Sequence[object] | Mapping[str, object]],
    how: Literal["export", "script", "trace"] | None = None,
    tensors: bool = True,
) -> None:
    """Writes NAME.ir, NAME.calls and NAME.safetensors, once all three have been made.

    `calls` comes from `record`, or lists tuples of arguments or dicts of keywords. The tensors of
    the first are saved beside the weights. The model is exported, unless it is TorchScript already.
    """
    model = getattr(model, "_orig_mod", getattr(model, "_torchdynamo_orig_callable", model))
    is_scripted = hasattr(getattr(model, "forward", model), "inlined_graph")
    how = how or ("script" if is_scripted else "export")
    if how not in ("export", "script", "trace"):
        raise ValueError(f"how is 'export', 'script' or 'trace', not {how!r}")
    calls = calls if isinstance(calls, Calls) else _collect(calls)
    if not calls:
        raise ValueError("there are no calls; `record` sees module(...), not module.forward(...)")
    for _, leaf in _leaves("", calls.types):
        _spell(leaf)
    saved = _exported(model, calls) if how == "export" else _torchscript(model, calls, how)
    lines = "".join(f"{', '.join(map(_spell, call)) or '-'}\n" for call in saved.calls)
    files = {"ir": saved.graph.encode(), "calls": lines.encode()}
    if tensors:
        files["safetensors"] = _tensor_file(saved.data)
    for suffix, content in files.items():
        Path(f"{name}.{suffix}").write_bytes(content)
