"""Edits for Python numbers that change from call to call, or change their type."""

import ast
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from irscope.trying.edit import Edit
from irscope.trying.edits import symbols, usage
from irscope.trying.edits.cause import Cause, of_recompiles
from irscope.trying.edits.conditions import callee
from irscope.trying.edits.effects import calls_in, mentions
from irscope.trying.edits.numbers import COMPARISONS, TOLERANT
from irscope.trying.edits.spelling import operand
from irscope.trying.names import module_name
from irscope.trying.source import Source, Splice

ARITHMETIC = ast.Add | ast.Sub | ast.Mult | ast.Div | ast.Pow
# These take a tensor of no dimensions in place of a number.
TAKES_EITHER = TOLERANT - COMPARISONS | {"fill"}
# Whatever a number has met, it is still one if it is given to these.
NEED_NUMBERS = {"range", "round", "int", "str", "print"}
MODULE_INTS = "allow_unspec_int_on_nn_module"
STAYS = "is used for more than arithmetic on tensors, so it stays a number"
NUMBERS = {"int", "float", "float64"}


def _ends_in_tensors(source: Source, reads: Iterable[ast.expr], numbers: set[str]) -> bool:
    """Whether all that is done with a number there is arithmetic, which ends in a tensor."""
    for node in reads:
        while _is_arithmetic(parent := source.parents[node]) and isinstance(parent, ast.expr):
            node = parent
        if any(_is_test(source, each) for each in (node, *source.ancestors(node))):
            return False
        is_for_python = callee(parent) in NEED_NUMBERS
        if is_for_python and not isinstance(getattr(parent, "func", None), ast.Attribute):
            return False
        if not _is_number(node, numbers):
            if isinstance(parent, ast.FormattedValue):
                return False
        elif isinstance(parent, ast.Assign):
            if not _stays_arithmetic(source, parent.targets[0], numbers):
                return False
        elif not _takes_either(source, node):
            return False
    return True


def _stays_arithmetic(source: Source, target: ast.expr, numbers: set[str]) -> bool:
    """For a variable that a number is assigned to."""
    function = source.function_of(target)
    if _label(target) in numbers:  # one that is assigned as it is would share its tensor
        return _label(getattr(source.parents[target], "value", target)) != _label(target)
    if not function or not isinstance(target, ast.Name):
        return False
    return _ends_in_tensors(source, _reads(function, target.id), numbers | {target.id})


def _label(node: ast.AST) -> str:
    """gain for a variable, and .gain for that attribute of any object."""
    return f".{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _reads(tree: ast.AST, label: str) -> list[ast.expr]:
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.Name | ast.Attribute))
    return [node for node in nodes if _label(node) == label and isinstance(node.ctx, ast.Load)]


def _meets_only_tensors(cause: Cause, parameter: str) -> bool:
    if not cause.function:
        return False
    source, function = cause.function
    numbers = {name for name, values in cause.values.items() if "shape" not in values[0]}
    return _ends_in_tensors(source, _reads(function, parameter), numbers | {parameter})


def _is_arithmetic(node: ast.AST) -> bool:
    return isinstance(getattr(node, "op", None), ARITHMETIC | ast.USub)


def _is_number(node: ast.expr, numbers: set[str]) -> bool:
    """Whether nothing in it may be a tensor."""
    if isinstance(node, ast.BinOp):
        return _is_number(node.left, numbers) and _is_number(node.right, numbers)
    if isinstance(node, ast.UnaryOp):
        return _is_number(node.operand, numbers)
    return isinstance(node, ast.Constant | ast.List) or _label(node) in numbers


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
        and callee(parent).removesuffix("_") in TAKES_EITHER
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
        yield f"{cause.input} {STAYS}"
        return
    is_float = any(value["type"] != "int" for value in cause.values[cause.input])
    splices: list[Splice] = []
    for argument in arguments:
        torch, imports = module_name(argument.source)
        types = {value["type"] for value in argument.values}
        is_double = is_float and "torch.float64" in _tensor_dtypes(cause)
        dtype = "float64" if is_double else "float32" if is_float and types != {"float"} else ""
        if types != {"Tensor"}:
            maker = f"{torch}.as_tensor" if "Tensor" in types else f"{torch}.tensor"
            rest = dtype and f", dtype={torch}.{dtype}"
            splices += [*imports, *usage.surround(argument, f"{maker}(", f"{rest})")]
    yield Edit(f"pass {cause.input} as a tensor", splices)


def _keep_as_tensor(cause: Cause) -> Iterator[Edit | str]:
    """For a float in an attribute or a global, all of whose assignments are plain to see."""
    found = re.fullmatch(r".*(\.\w+)|G\['(\w+)'\]", cause.input)
    if not found or cause.is_int:
        return
    label = found[1] or found[2]
    splices: list[Splice] = []
    for source in cause.sources():
        nodes = (
            node for node in ast.walk(source.tree) if isinstance(node, ast.Name | ast.Attribute)
        )
        stores = [
            source.parents[node]
            for node in nodes
            if _label(node) == label and not isinstance(node.ctx, ast.Load)
        ]
        is_plain = all(
            isinstance(each, ast.AugAssign)
            or (isinstance(each, ast.Assign) and len(each.targets) == 1)
            for each in stores
        )
        if not is_plain or not _ends_in_tensors(source, _reads(source.tree, label), {label}):
            yield f"{label.lstrip('.')} {STAYS}"
            return
        torch, imports = module_name(source)
        for each in stores:
            if isinstance(each, ast.Assign) and not _reads(each.value, label):
                is_float = isinstance(getattr(each.value, "value", None), float)
                rest = "" if is_float else f", dtype={torch}.float32"
                splices += [*imports, usage.wrap(source, each.value, f"{torch}.tensor", rest)]
    if splices and all(dtype != "torch.float64" for dtype in _tensor_dtypes(cause)):
        yield Edit(f"keep {label.lstrip('.')} in a tensor", splices)


def _multiply(cause: Cause) -> Iterator[Edit]:
    """The alpha of add and sub is always compiled in, and a factor need not be."""
    if not (found := cause.case.statement()):
        return
    (source, statement), name = found, re.findall(r"\w+", cause.input)[-1:]
    splices: list[Splice] = []
    for call in calls_in(statement):
        if callee(call).rstrip("_") not in ("add", "sub"):
            continue
        match call:
            case ast.Call(args=[*_, term], keywords=[ast.keyword(arg="alpha", value=factor)]):
                start, end = source.span(term)[0], source.span(call.keywords[0])[1]
                gap = source.text[source.span(term)[1] : source.span(call.keywords[0])[0]]
                is_plain = gap.strip() == "," and not isinstance(term, ast.Starred)
                if is_plain and mentions(factor) & set(name):
                    sides = (operand(source.code(each), "a * b") for each in (term, factor))
                    splices.append(Splice(source.path, start, end, " * ".join(sides)))
    if splices:
        yield Edit("multiply by it, in place of alpha=", splices)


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


def _free_module_ints(cause: Cause) -> Iterator[Edit]:
    message = "let the ints of modules become symbols"
    setting = symbols.assign_settings(cause, {f"{symbols.CONFIG}.{MODULE_INTS}": True})
    if setting and (dynamic := symbols.dynamic_true(cause, cause.uses[0])):
        yield Edit(f"{message}, from the first call", [*setting, *dynamic])
    if setting:
        yield Edit(message, setting)


@of_recompiles
def plan_numbers(cause: Cause) -> Iterator[Edit | str]:
    if not cause.advises(*symbols.NUMBER_ADVICE) or len(_types_of(cause)) > 1:
        return
    if splices := _stop_specialising(cause):
        yield Edit("let numbers become symbols", splices)
    yield from _multiply(cause)
    if symbols.needs_listing(cause):
        yield from symbols.list_as_dynamic(cause)
        return
    if cause.is_int and (
        cause.advises("MODULE_INTS") or MODULE_INTS in cause.case.finding.json["raw"]
    ):
        yield from _free_module_ints(cause)
        return
    # A number that went on recompiling where it was free to become a symbol cannot be one.
    has_had_its_chance = cause.case.finding.json["cost"]["compiles"] > 1 and all(
        use.dynamic is not False for use in cause.uses[:1]
    )
    ways = [symbols.compile_dynamic(cause), chain(_pass_as_tensor(cause), _keep_as_tensor(cause))]
    for way in reversed(ways) if has_had_its_chance else ways:
        yield from way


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
