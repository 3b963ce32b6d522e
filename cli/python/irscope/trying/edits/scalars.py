"""Edits for Python numbers that change from call to call, or change their type."""

import ast
from collections.abc import Iterator

from irscope.trying.edit import Edit
from irscope.trying.edits import symbols, usage
from irscope.trying.edits.cause import Cause, of_recompiles
from irscope.trying.names import module_name
from irscope.trying.source import Source, Splice

ARITHMETIC = ast.Add | ast.Sub | ast.Mult | ast.Div | ast.Pow
# These take a tensor of no dimensions in place of a number.
TAKES_EITHER = frozenset(
    [
        "add",
        "sub",
        "mul",
        "div",
        "pow",
        "clamp",
        "clip",
        "clamp_min",
        "clamp_max",
        "lerp",
        "masked_fill",
        "where",
        "add_",
        "sub_",
        "mul_",
        "div_",
        "clamp_",
        "lerp_",
        "masked_fill_",
        "fill_",
    ]
)
NUMBERS = {"int", "float", "float64"}


def _meets_only_tensors(cause: Cause, name: str, seen: tuple[str, ...] = ()) -> bool:
    """Whether all that is done with a number is arithmetic, which ends in a tensor."""
    if not cause.function:
        return False
    source, function = cause.function
    numbers = {name, *seen} | {
        parameter for parameter, values in cause.values.items() if "shape" not in values[0]
    }
    for mention in usage.mentions(function, name):
        if isinstance(mention.ctx, ast.Store):
            continue
        node: ast.expr = mention
        while _is_arithmetic(parent := source.parents[node]) and isinstance(parent, ast.expr):
            node = parent
        if not _is_number(node, numbers):
            if any(_is_test(source, each) for each in (node, *source.ancestors(node))):
                return False
        elif isinstance(parent, ast.Assign) and isinstance(target := parent.targets[0], ast.Name):
            if target.id not in seen and not _meets_only_tensors(
                cause, target.id, (*seen, name, target.id)
            ):
                return False
        elif not _takes_either(source, node):
            return False
    return True


def _is_arithmetic(node: ast.AST) -> bool:
    return isinstance(getattr(node, "op", None), ARITHMETIC | ast.USub)


def _is_number(node: ast.expr, numbers: set[str]) -> bool:
    """Whether nothing in it may be a tensor."""
    if isinstance(node, ast.BinOp):
        return _is_number(node.left, numbers) and _is_number(node.right, numbers)
    if isinstance(node, ast.UnaryOp):
        return _is_number(node.operand, numbers)
    return isinstance(node, ast.Constant | ast.List) or getattr(node, "id", None) in numbers


def _is_test(source: Source, node: ast.AST) -> bool:
    return getattr(source.parents.get(node), "test", None) is node


def _takes_either(source: Source, node: ast.expr) -> bool:
    parent = source.parents[node]
    if isinstance(parent, ast.keyword) and parent.arg in ("min", "max"):
        parent = source.parents[parent]
    if isinstance(parent, ast.AugAssign):
        return isinstance(parent.op, ARITHMETIC)
    is_method = isinstance(parent, ast.Call) and isinstance(parent.func, ast.Attribute)
    return (
        is_method
        and isinstance(parent, ast.Call)
        and usage.callee(parent) in TAKES_EITHER
        and (getattr(getattr(parent.func, "value", None), "id", "") not in ("math", "np", "numpy"))
    )


def _tensor_dtypes(cause: Cause) -> set[str]:
    values = (value for each in cause.values.values() for value in each)
    return {value["dtype"] for value in values if value.get("shape")}


def _pass_as_tensor(cause: Cause) -> Iterator[Edit | str]:
    arguments = cause.arguments(cause.input)
    if not arguments:
        return
    if not _meets_only_tensors(cause, cause.input):
        yield f"{cause.input} is used for more than arithmetic on tensors, so it stays a number"
        return
    is_float = any(value["type"] != "int" for value in cause.values[cause.input])
    splices: list[Splice] = []
    for source, _, node, values in arguments:
        torch, imports = module_name(source)
        types = {value["type"] for value in values}
        is_double = is_float and "torch.float64" in _tensor_dtypes(cause)
        dtype = "float64" if is_double else "float32" if is_float and types != {"float"} else ""
        if types != {"Tensor"}:
            maker = f"{torch}.as_tensor" if "Tensor" in types else f"{torch}.tensor"
            rest = dtype and f", dtype={torch}.{dtype}"
            splices += [*imports, usage.wrap(source, node, maker, rest)]
    yield Edit(f"pass {cause.input} as a tensor", splices)


def _stop_specialising(cause: Cause) -> list[Splice]:
    return [
        source.replace(value, "False")
        for source in cause.sources()
        for name in ("specialize_int", "specialize_float")
        for value in symbols.assigned_values(source, f"{symbols.CONFIG}.{name}")
        if getattr(value, "value", None) is True
    ]


def _types_of(cause: Cause) -> set[str]:
    return {value["type"] for value in cause.values.get(cause.input, [])}


@of_recompiles
def plan_numbers(cause: Cause) -> Iterator[Edit | str]:
    if not cause.advises("AS_TENSOR", "BUFFER", "FEW_VALUES") or len(_types_of(cause)) > 1:
        return
    if splices := _stop_specialising(cause):
        yield Edit("let numbers become symbols", splices)
    if symbols.needs_listing(cause):
        yield from symbols.list_as_dynamic(cause)
        return
    # A number that went on recompiling where it was free to become a symbol cannot be one.
    has_had_its_chance = cause.case.finding.json["cost"]["compiles"] > 1 and all(
        use.dynamic is not False for use in cause.uses[:1]
    )
    ways = [symbols.compile_dynamic(cause), _pass_as_tensor(cause)]
    for way in reversed(ways) if has_had_its_chance else ways:
        yield from way


@of_recompiles
def plan_module_ints(cause: Cause) -> Iterator[Edit | str]:
    if not cause.advises("MODULE_INTS") or not cause.uses:
        return
    message = "let the ints of modules become symbols"
    setting = symbols.assign_settings(
        cause, {f"{symbols.CONFIG}.allow_unspec_int_on_nn_module": True}
    )
    if setting and (dynamic := symbols.dynamic_true(cause, cause.uses[0])):
        yield Edit(f"{message}, from the first call", [*setting, *dynamic])
    if setting:
        yield Edit(message, setting)


@of_recompiles
def plan_number_types(cause: Cause) -> Iterator[Edit | str]:
    types = _types_of(cause)
    if len(types) < 2 or not types <= NUMBERS | {"Tensor"}:
        return
    if any(value.get("shape") for value in cause.values[cause.input]):
        return
    is_all_floats = all("float" in dtype for dtype in _tensor_dtypes(cause))
    if not is_all_floats or not _meets_only_tensors(cause, cause.input):
        yield f"the type of {cause.input} may decide the result"
    elif "Tensor" in types:
        yield from _pass_as_tensor(cause)
    else:
        splices = [
            source.replace(node, repr(float(ast.literal_eval(node))))
            if isinstance(node, ast.Constant)
            else usage.wrap(source, node, "float")
            for source, _, node, values in cause.arguments(cause.input)
            if {value["type"] for value in values} != {"float"}
        ]
        if splices:
            yield Edit(f"always pass {cause.input} as a float", splices)
