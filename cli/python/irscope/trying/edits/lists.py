"""Edits for a list of tensors that changes its length, or is at times a tuple."""

import ast
import re
from collections.abc import Iterator

from irscope.trying.edit import Edit
from irscope.trying.edits import usage
from irscope.trying.edits.cause import Argument, Cause, of_recompiles
from irscope.trying.edits.conditions import callee
from irscope.trying.names import full_name
from irscope.trying.source import Source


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
        *(callee(each.call) for each in arguments),
    }
    assert cause.function
    home, seen = cause.function[0], {argument.call for argument in arguments}
    for source in dict.fromkeys([*cause.sources(), *cause.case.draft.importers(home)]):
        owners = {*names, *cause.uses[0].name.split(".")}
        if source not in cause.sources() and owners & set(re.findall(r"\w+", source.text)):
            return True
        for node in ast.walk(source.tree):
            if not isinstance(node, ast.Call) or node in seen:
                continue
            is_given = any(getattr(each, "id", "") == cause.uses[0].name for each in node.args)
            if callee(node) in names or (is_given and "compile" not in source.code(node)):
                return True
    return False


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
                and callee(parent) in ("len", "sum", "zip", "enumerate", "stack", "cat")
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
