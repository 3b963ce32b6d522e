"""Edits at the call, for an argument that arrives in several forms: layouts, dtypes and so on."""

import ast
from collections.abc import Callable, Iterator

from irscope.trying.edit import Edit
from irscope.trying.edits import usage
from irscope.trying.edits.cause import Argument, Cause, of_recompiles
from irscope.trying.names import full_name, module_name
from irscope.trying.run import Json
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
ASKS_DTYPE = {"dtype", "element_size", "is_floating_point", "finfo", "iinfo"}


def _is_contiguous(value: Json, minds_ones: bool = False) -> bool:
    """contiguous() passes over the stride of a size of 1, but a guard does not."""
    expected = 1
    for size, stride in reversed(list(zip(value["shape"], value["strides"], strict=True))):
        if stride != expected and (size != 1 or minds_ones):
            return False
        expected *= max(size, 1)
    return True


def _at_calls(
    cause: Cause, name: str, is_odd: Callable[[Json], bool], suffix: Callable[[Argument], str]
) -> list[Splice]:
    """Only where an odd one was passed."""
    odd = [argument for argument in cause.arguments(name) if any(map(is_odd, argument.values))]
    return [splice for argument in odd for splice in usage.append(argument, suffix(argument))]


def _why_no_copy(cause: Cause, name: str) -> str:
    why = "writes to it" if cause.is_written(name) else ""
    why = why or (usage.why_no_copy(*cause.function, name) if cause.function else "")
    return why and f"a copy of {name} would not do, as the function {why}"


@of_recompiles
def plan_strides(cause: Cause) -> Iterator[Edit | str]:
    is_about_strides = cause.key == "stride" or ".stride()" in cause.guard
    if not is_about_strides and not cause.advises("CONTIGUOUS", "FRESH_COPY", "ONE_FORM"):
        return

    def is_odd(value: Json) -> bool:
        return not _is_contiguous(value, minds_ones=True)

    def suffix(argument: Argument) -> str:
        if not any(is_odd(value) and _is_contiguous(value) for value in argument.values):
            return ".contiguous()"
        return f".clone(memory_format={module_name(argument.source)[0]}.contiguous_format)"

    splices: list[Splice] = []
    for name in cause.tensors_that_vary(lambda value: tuple(value["strides"])):
        own = _at_calls(cause, name, is_odd, suffix)
        if own and (why := _why_no_copy(cause, name)):
            yield why
        else:
            splices += own
    if splices:
        yield Edit("pass it contiguous", splices)


def _cast_of(source: Source, mention: ast.Name) -> str | None:
    """The dtype that it is converted to there."""
    method = source.parents[mention]
    call = source.parents[method]
    if not isinstance(method, ast.Attribute) or not isinstance(call, ast.Call):
        return None
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    if method.attr in ("to", "type") and len(given) == 1:
        name = full_name(source, given[0])
        name = CASTS.get(name.removeprefix("torch."), name)
        return name if name in CASTS.values() else None
    return CASTS.get(method.attr)


def _cast_anyway(cause: Cause, name: str) -> str | None:
    """The dtype that the function converts it to, before it does anything else with its values."""
    if not cause.function:
        return None
    source, function = cause.function
    casts = {
        _cast_of(source, mention)
        for mention in usage.first_uses(source, function, name)
        if getattr(source.parents[mention], "attr", "") not in ("shape", "size", "ndim", "device")
    }
    return casts.pop() if len(casts) == 1 else None


def _widest(cause: Cause, name: str) -> str | None:
    dtypes = {value["dtype"] for value in cause.values[name]}
    nodes = ast.walk(cause.function[1]) if cause.function else ()
    if any(getattr(node, "attr", "") in ASKS_DTYPE for node in nodes):
        return None
    return next((wide for wide in dtypes if dtypes - {wide} <= HOLDS.get(wide, set())), None)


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
        elif why := _why_no_copy(cause, name):
            yield why
        else:
            method = next(method for method, own in CASTS.items() if own == dtype)
            odd = [
                each
                for each in cause.arguments(name)
                if {value["dtype"] for value in each.values} != {dtype}
            ]
            splices += [splice for each in odd for splice in usage.append(each, f".{method}()")]
            is_widened |= not anyway
    if splices:
        how = "the widest of its dtypes" if is_widened else "the dtype that it is converted to"
        yield Edit(f"pass it in {how}", splices, changes_dtypes=is_widened)


def _is_under_no_grad(argument: Argument) -> bool:
    """By a `with` or a decorator, in the function that makes the call."""
    modes: list[ast.expr] = []
    for node in argument.source.ancestors(argument.call):
        modes += [item.context_expr for item in getattr(node, "items", [])]
        modes += getattr(node, "decorator_list", [])
        if isinstance(node, usage.Body):
            break
    names = [full_name(argument.source, getattr(mode, "func", mode)) for mode in modes]
    names = [name for name in names if "grad" in name or "inference_mode" in name]
    return names[:1] == ["torch.no_grad"]


@of_recompiles
def plan_gradients(cause: Cause) -> Iterator[Edit | str]:
    if cause.key != "requires-grad" and not cause.advises("ONE_FORM"):
        return
    is_trained = cause.case.run.has_run_backward or cause.case.run.horizons is not None
    is_trained |= any(
        "grad" in source.text.replace("requires_grad", "").replace("no_grad", "")
        or "backward" in source.text
        for source in cause.sources()
    )
    splices: list[Splice] = []
    for name in cause.tensors_that_vary(lambda value: value["requires_grad"]):
        odd = [
            each for each in cause.arguments(name) if any(v["requires_grad"] for v in each.values)
        ]
        if is_trained and not all(map(_is_under_no_grad, odd)):
            yield f"gradients may have to flow through {name}"
        else:
            splices += [splice for each in odd for splice in usage.append(each, ".detach()")]
    if splices:
        yield Edit("pass it detached, as no gradient flows through it", splices)


def _only_joined(source: Source, function: usage.Body, name: str) -> ast.Call | None:
    """The call of stack or cat that the function always makes, and that alone needs the list."""
    joins = []
    for mention in usage.mentions(function, name):
        call = source.parents[mention]
        if not isinstance(call, ast.Call) or call.args[:1] != [mention]:
            return None
        joins.append(call)
    counts = [call for call in joins if full_name(source, call.func) == "len"]
    joins = [call for call in joins if call not in counts]
    if len(joins) != 1 or (join := full_name(source, joins[0].func)) not in (
        "torch.stack",
        "torch.cat",
    ):
        return None
    rest = [*joins[0].args[1:], *(keyword.value for keyword in joins[0].keywords)]
    dimensions = [ast.unparse(node) for node in rest]
    if not all(text.lstrip("-").isdigit() for text in dimensions):
        return None
    if counts and (join != "torch.stack" or dimensions not in ([], ["0"])):
        return None
    statement = source.enclosing(joins[0], ast.stmt)
    body = function.body if isinstance(function.body, list) else []
    earlier = body[: body.index(statement)] if statement in body else None
    around = source.ancestors(joins[0])
    if earlier is None or any(isinstance(each, ast.If) for each in (*earlier, statement)):
        return None
    return None if any(isinstance(each, ast.IfExp | ast.BoolOp) for each in around) else joins[0]


def _has_other_callers(cause: Cause, arguments: list[Argument]) -> bool:
    """Whether the text may call it where the run did not."""
    names = {
        cause.uses[0].name.rpartition(".")[2],
        *(usage.callee(each.call) for each in arguments),
    }
    seen = {argument.call for argument in arguments}
    return any(
        isinstance(node, ast.Call) and usage.callee(node) in names and node not in seen
        for source in cause.sources()
        for node in ast.walk(source.tree)
    )


@of_recompiles
def plan_lists(cause: Cause) -> Iterator[Edit | str]:
    arguments = cause.arguments(cause.input) if cause.advises("STACK") else []
    if not arguments or not cause.function:
        return
    source, function = cause.function
    join = _only_joined(source, function, cause.input)
    if not join:
        yield f"the function does more with {cause.input} than stack or join its tensors"
    elif any(each.source is not source for each in arguments) or _has_other_callers(
        cause, arguments
    ):
        yield f"other code may call it too, and would still pass {cause.input} as a list"
    else:
        before, after = source.span(join)[0], source.span(join)[1]
        start, end = source.span(join.args[0])
        opening, closing = source.text[before:start], source.text[end:after]
        splices = [source.replace(join, cause.input)]
        splices += [
            source.replace(each.node, f"{opening}{source.code(each.node)}{closing}")
            for each in arguments
        ]
        yield Edit(f"join {cause.input} before the call, and pass one tensor", splices)


@of_recompiles
def plan_sequences(cause: Cause) -> Iterator[Edit | str]:
    """For what is now a list and now a tuple."""
    types = {value["type"] for value in cause.values.get(cause.input, [])}
    if not cause.advises("SAME_TYPE") or types != {"list", "tuple"} or not cause.function:
        return
    source, function = cause.function
    for mention in usage.mentions(function, cause.input):
        parent = source.parents[mention]
        is_read = (
            (
                isinstance(parent, ast.Subscript)
                and isinstance(parent.ctx, ast.Load)
                and not isinstance(parent.slice, ast.Slice)
                and parent.value is mention
            )
            or isinstance(parent, ast.For | ast.comprehension | ast.Starred)
            or (isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Tuple))
            or (
                isinstance(parent, ast.Call)
                and usage.callee(parent) in ("len", "sum", "zip", "enumerate", "stack", "cat")
            )
        )
        if not is_read:
            yield f"the function does more with {cause.input} than read its items"
            return
    splices = [
        usage.wrap(each.source, each.node, "tuple")
        for each in cause.arguments(cause.input)
        if any(value["type"] == "list" for value in each.values)
    ]
    if splices:
        yield Edit(f"always pass {cause.input} as a tuple", splices)
