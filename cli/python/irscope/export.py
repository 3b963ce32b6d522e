"""Saving by torch.export."""

import re
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from irscope.calls import Call, Calls, Saved, signature_of
from irscope.state import attributes, state_kept
from irscope.storage import copy_of
from irscope.values import Model, TensorType, leaves_of, like, map_tensors


def _as_module(function: Model) -> torch.nn.Module:
    class Function(torch.nn.Module):
        forward = staticmethod(function)

    return Function()


def _arranged(value: Any, model: Any) -> Any:
    """With the keys of its dicts in the model's order, if it has the model's form at all."""
    if isinstance(value, dict) and isinstance(model, dict) and value.keys() == model.keys():
        return {key: _arranged(value[key], item) for key, item in model.items()}
    if isinstance(value, list | tuple) and type(value) is type(model) and len(value) == len(model):
        return like(value, map(_arranged, value, model))
    kinds = (dict, list, tuple, TensorType)
    if any(isinstance(value, kind) != isinstance(model, kind) for kind in kinds) or isinstance(
        value, kinds[:3]
    ):
        raise ValueError(
            "the calls have their tensors in different places, and one export cannot take them "
            "all: save them apart, or ask `irwhy recompile -- python PROGRAM`"
        )
    return value


def _named_alike(model: Model, calls: list[Call]) -> list[Call]:
    """Gives every call the same keywords, since an export has one form."""
    parameters = signature_of(model).parameters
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
    if isinstance(example, TensorType):
        sizes = [x.sizes for x in seen if isinstance(x, TensorType)]
        columns = zip(*(each for each in sizes if len(each) == len(example.sizes)), strict=True)
        free = [d for d, column in enumerate(columns) if len(set(column)) > 1]
        return {d: torch.export.Dim.AUTO for d in free if example.sizes[d] > 1}
    is_free = all(type(x) is int for x in seen) and len(set(seen)) > 1
    return torch.export.Dim.AUTO if is_free else None


def _freedoms(example: Any, seen: list[Any]) -> object:
    if isinstance(example, dict):
        return {key: _freedoms(item, [x[key] for x in seen]) for key, item in example.items()}
    if isinstance(example, list | tuple):
        return like(
            example, (_freedoms(item, [x[i] for x in seen]) for i, item in enumerate(example))
        )
    return _freedom(example, seen)


def _trivial_sizes(call: Call) -> int:
    """Export takes a size of 0 or 1 for a constant."""
    leaves = [leaf for _, leaf in leaves_of("", call) if isinstance(leaf, TensorType)]
    return sum(size < 2 for leaf in leaves for size in leaf.sizes)


def _keep_tensors(_module: torch.nn.Module, _arguments: object, results: object) -> object:
    """Export refuses a result that it cannot flatten, such as a language model's cache."""
    kinds = (torch.Tensor, int, float, torch.SymInt, torch.SymFloat, torch.SymBool)
    return tuple(leaf for leaf in tree_leaves(results) if isinstance(leaf, kinds))


def _export(module: torch.nn.Module, example: Call, calls: list[Call]) -> Any:
    arguments, keywords = map_tensors(TensorType.example, example)
    shapes = None
    if len(calls) > 1 and hasattr(torch.export.Dim, "AUTO"):
        free: Any = _freedoms(example, calls)
        shapes = {**signature_of(module).bind_partial(*free[0]).arguments, **free[1]}
    with module.register_forward_hook(_keep_tensors):
        return torch.export.export(module, arguments, keywords, dynamic_shapes=shapes)


def _holds_for(program: Any, module: torch.nn.Module, call: Call) -> bool:
    def results(function: Model) -> object:
        arguments, keywords = copy_of(call)
        with state_kept(module), torch.no_grad():
            return copy_of(_keep_tensors(module, (), function(*arguments, **keywords)))

    wanted = results(module)
    try:
        torch.testing.assert_close(results(program.module()), wanted, equal_nan=True)
    except (AssertionError, RuntimeError, ValueError):
        return False
    return True


def _widest_export(module: torch.nn.Module, first: Call, calls: list[Call]) -> Any:
    """From the call that leaves the most sizes open, provided that it does the first one right."""

    def fixed(call: Call) -> list[object]:
        leaves = [leaf for _, leaf in leaves_of("", call) if type(leaf) is not int]
        return [
            (x.dtype, len(x.sizes), x.device) if isinstance(x, TensorType) else x for x in leaves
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


def exported(model: Model, calls: Calls) -> Saved:
    """An exported graph takes the weights as inputs, and then the arguments flattened."""
    module = model if isinstance(model, torch.nn.Module) else _as_module(model)
    first, *types = _named_alike(module, [calls.first, *calls.types])
    types = [_arranged(call, types[0]) for call in types]
    program = _widest_export(module, first, types)
    held = {**attributes(module), **program.constants}
    specs = program.graph_signature.input_specs
    data = {spec.arg.name: held[spec.target] for spec in specs if spec.target}
    names = [spec.arg.name for spec in specs if spec.kind.name == "USER_INPUT"]
    data.update(zip(names, (leaf for _, leaf in leaves_of("", first)), strict=True))
    return Saved(
        _graph_text(program), [[leaf for _, leaf in leaves_of("", call)] for call in types], data
    )
