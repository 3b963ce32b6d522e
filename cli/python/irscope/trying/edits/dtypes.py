"""Casts a tensor at the call, where that loses nothing or the function would cast it anyway."""

import ast
import re
from collections.abc import Iterator

from irscope.trying.edit import Edit
from irscope.trying.edits import flow, usage
from irscope.trying.edits.cause import Argument, Cause, of_recompiles
from irscope.trying.names import full_name
from irscope.trying.source import Source, Splice

CASTS = {
    "float": "torch.float32",
    "double": "torch.float64",
    "half": "torch.float16",
    "bfloat16": "torch.bfloat16",
    "long": "torch.int64",
    "int": "torch.int32",
    "bool": "torch.bool",
}
# The dtypes whose every value each of these holds, and whose arithmetic it has.
HOLDS = {
    "torch.float32": {"torch.float16", "torch.bfloat16"},
    "torch.float64": {"torch.float16", "torch.bfloat16", "torch.float32"},
    "torch.int64": {"torch.int32"},
}
BRINGS_DOUBLES = re.compile(r"float64|double|numpy|load")
ASKS_DTYPE = {"dtype", "element_size", "is_floating_point", "finfo", "iinfo"}
# These turn integers into floats of the default dtype, before they compute.
PROMOTING = {"sin", "cos", "exp", "log", "log1p", "sqrt", "rsqrt", "tanh", "sigmoid", "erf"}


def _promotes(source: Source, mention: ast.Name) -> bool:
    """Whether an integer tensor becomes a float there, as in x / 255 or x.sqrt()."""
    parent = source.parents[mention]
    if isinstance(parent, ast.BinOp) and isinstance(
        parent.op, ast.Add | ast.Sub | ast.Mult | ast.Div
    ):
        other = getattr(parent.right if parent.left is mention else parent.left, "value", None)
        return isinstance(other, float) or (
            isinstance(other, int) and isinstance(parent.op, ast.Div)
        )
    if isinstance(parent, ast.Call):
        return full_name(source, parent.func).removeprefix("torch.") in PROMOTING
    return getattr(parent, "attr", "") in PROMOTING


def _cast_of(source: Source, mention: ast.Name) -> str | None:
    """The dtype that it is converted to there, as code: torch.float32, or self.weight.dtype."""
    method = source.parents[mention]
    call = source.parents[method]
    if not isinstance(method, ast.Attribute) or not isinstance(call, ast.Call):
        return None
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    if method.attr not in ("to", "type", "type_as") or len(given) != 1:
        return CASTS.get(method.attr)
    name = full_name(source, given[0])
    if name.startswith("torch."):
        name = CASTS.get(name.removeprefix("torch."), name)
        return name if name in CASTS.values() else None
    name = f"{name}.dtype" if name and method.attr == "type_as" else name
    return name if name.endswith(".dtype") else None


def _cast_anyway(cause: Cause, name: str) -> str | None:
    """The dtype that the function converts it to, before it does anything else with its values."""
    if not cause.function:
        return None
    source, function = cause.function
    floats = {value["dtype"] for value in cause.values[name] if "int" not in value["dtype"]}
    may_promote = floats == {"torch.float32"} and "set_default_dtype" not in source.text
    casts = {
        "torch.float32" if may_promote and _promotes(source, mention) else _cast_of(source, mention)
        for mention in usage.first_uses(source, function, name)
        if getattr(source.parents[mention], "attr", "") not in ("shape", "size", "ndim", "device")
    }
    return casts.pop() if len(casts) == 1 else None


def _cast_at(cause: Cause, argument: Argument, dtype: str) -> str | None:
    """How the caller spells that cast; or None if it has no name for the dtype."""
    if method := next((method for method, own in CASTS.items() if own == dtype), None):
        return f".{method}()"
    assert cause.function
    source, function = cause.function
    root, _, rest = dtype.partition(".")
    if (
        root == "self"
        and cause.uses[0].is_module
        and full_name(argument.source, argument.call.func)
    ):
        return f".to({argument.source.code(argument.call.func)}.{rest})"
    scopes = [function, argument.source.function_of(argument.call)]
    is_hidden = any(
        root in flow.parameters(each) + flow.writes(*ast.iter_child_nodes(each))
        for each in scopes
        if each
    )
    return None if is_hidden or argument.source is not source else f".to({dtype})"


def _widest(cause: Cause, name: str) -> str | None:
    dtypes = {value["dtype"] for value in cause.values[name]}
    nodes = ast.walk(cause.function[1]) if cause.function else ()
    if any(getattr(node, "attr", "") in ASKS_DTYPE for node in nodes):
        return None
    return next((wide for wide in dtypes if dtypes - {wide} <= HOLDS.get(wide, set())), None)


def _may_be_double(argument: Argument) -> bool:
    return bool(BRINGS_DOUBLES.search(argument.source.text))


@of_recompiles
def plan_dtypes(cause: Cause) -> Iterator[Edit | str]:
    if cause.key != "dtype" and not cause.advises("ONE_FORM"):
        return
    splices: list[Splice] = []
    is_widened = False
    for name in cause.tensors_that_vary(lambda value: value["dtype"]):
        anyway = _cast_anyway(cause, name)
        if not (dtype := anyway or _widest(cause, name)):
            yield f"no one dtype for {name} is sure to give the results that each gives now"
        elif why := usage.why_not_copied(cause, name):
            yield why
        else:
            odd = [
                each
                for each in cause.arguments(name)
                if {value["dtype"] for value in each.values} != {dtype}
            ]
            if not anyway and dtype == "torch.float32" and any(map(_may_be_double, odd)):
                yield f"float() would narrow {name} if it ever came as a double"
                continue
            casts = [(each, _cast_at(cause, each, dtype)) for each in odd]
            splices += [
                splice for each, cast in casts if cast for splice in usage.append(each, cast)
            ]
            is_widened |= not anyway
    if splices:
        how = "the widest of its dtypes" if is_widened else "the dtype that it is converted to"
        yield Edit(f"pass it in {how}", splices, changes_dtypes=is_widened)
