"""Edits for a branch on a tensor's value: torch.where if both sides may run, or else torch.cond."""

import ast
import dataclasses
from collections.abc import Iterator
from functools import partial

from irscope.trying.edit import Case, Edit
from irscope.trying.edits import checks, flow, loops, purity, updates
from irscope.trying.edits.choices import cond_edit, offer, refuse_outer_names, where_edit
from irscope.trying.edits.conditions import Conditions, is_boolean, is_either, is_tensor, split
from irscope.trying.edits.numbers import Spread
from irscope.trying.edits.sharing import is_unshared
from irscope.trying.edits.sides import RETURN, Sides, is_literal
from irscope.trying.edits.spelling import UnsafeError, parsed, restate, rewritten, step_of
from irscope.trying.names import full_name
from irscope.trying.source import Source

KEYS = {
    *("branch", "random-branch", "assert", "while", "trip-count"),
    *("item", "comparison", "data-guard", "data-value"),
}


def plan_branch(case: Case) -> Iterator[Edit | str]:
    found = case.finding.topic == "breaks" and case.finding.key in KEYS and case.statement()
    if found and found[0].function_of(found[1]):
        source, statement = found
        if outer := _governor(source, statement):
            yield from (each for each in edits_for(case, source, outer) if isinstance(each, Edit))
        yield from edits_for(case, source, statement)


def _governor(source: Source, statement: ast.stmt) -> ast.If | None:
    """The outermost branch on data that decides whether it runs. One edit ends both."""
    block, parent = flow.block_of(source, statement), source.parents[statement]
    exits = [each for each in block[: block.index(statement)] if _rest(source, each)]
    for each in [parent, *exits]:
        if isinstance(each, ast.If) and is_tensor(source, each.test):
            return _governor(source, each) or each
    return None


def edits_for(case: Case, source: Source, statement: ast.stmt) -> Iterator[Edit | str]:
    if checks.is_check(statement):
        yield from offer(partial(checks.check_edit, case, source, statement))
    elif loop := loops.loop_ended_by(source, statement):
        yield from loops.edits_for(case, source, loop)
    elif isinstance(statement, ast.If):
        plan = partial(_choose_block, case, source, statement)
        yield from offer(
            partial(updates.unguard_edit, case, source, statement),
            partial(updates.write_edit, case, source, statement),
            partial(plan, False),
            partial(plan, True),
        )
    elif not hasattr(statement, "body"):
        plan = partial(_choose_expressions, case, source, statement)
        yield from offer(partial(plan, False), partial(plan, True))


def _rest(source: Source, statement: ast.stmt) -> list[ast.stmt]:
    """What follows a branch that may jump: it belongs to the side that does not."""
    if not isinstance(statement, ast.If) or not flow.jumps(statement):
        return []
    block = flow.block_of(source, statement)
    return block[block.index(statement) + 1 :]


def _refuse_jumps(source: Source, statements: list[ast.stmt]) -> None:
    jumps = {type(each) for each in flow.jumps(*statements)}
    is_whole = flow.always_leaves(statements) and jumps == {ast.Return}
    is_trip = isinstance(source.parents[statements[0]], flow.Loop) and jumps == {ast.Continue}
    if jumps and not is_whole and not is_trip:
        raise UnsafeError("only one side of the branch leaves its block")
    refuse_outer_names(source, *statements)


def _refuse_closures(source: Source, statement: ast.If) -> None:
    """A side's variables get their values at its end, too late for a function that it calls."""
    scope = flow.walk_scope(*(source.function_of(statement) or source.tree).body)
    shared = flow.reads(*(node for node in scope if isinstance(node, flow.Closure)))
    for name in flow.writes(*statement.body[:-1], *statement.orelse[:-1]):
        if name in shared:
            raise UnsafeError(f"an inner function reads {name}, which the branch assigns to")


def _refuse_idle_calls(source: Source, statements: list[ast.stmt]) -> None:
    """A call whose result nothing reads is made for its effect, and would be dropped."""
    used = flow.reads(*(source.function_of(statements[0]) or source.tree).body)
    for node in flow.walk_scope(*statements):
        if isinstance(node, ast.Assign) and not set(flow.writes(node)) & set(used):
            name = full_name(source, node.value.func) if isinstance(node.value, ast.Call) else ""
            if name and flow.writes(node) and not name.startswith("torch."):
                raise UnsafeError(f"a side of the branch calls {name}() only for its effect")


def _refuse_escapes(source: Source, statement: ast.stmt, values: dict[str, str]) -> None:
    """A choice between two numbers is a tensor."""
    function = source.function_of(statement)
    for name, code in values.items():
        sides = getattr(parsed(code), "args", [])[1:]
        if not function or not sides or not all(is_literal(ast.unparse(side)) for side in sides):
            continue
        if name.startswith(RETURN) or any(Spread(source, function, names=[name]).escapes()):
            raise UnsafeError("the branch chooses a Python number, which must stay one")


def _choose_block(case: Case, source: Source, statement: ast.If, is_lazy: bool) -> Edit | None:
    rest = _rest(source, statement)
    statements = [statement, *rest]
    _refuse_jumps(source, statements)
    _refuse_closures(source, statement)
    _refuse_idle_calls(source, statements)
    refuse = purity.refuse_effects if is_lazy else purity.refuse_speculation
    refuse(source, *statement.body, *statement.orelse, *rest)
    guards = (case.run.has_run_backward or ".backward(" in source.text) and not is_lazy
    sides = Sides(source, statement, flow.live_after(source, statements[-1]), is_lazy, guards)
    static, dynamic = split(source, statement.test)
    if not dynamic:
        return None
    is_simple = all(isinstance(each, ast.Assign | ast.Return) for each in rest)
    may_defer = rest[1:] and not is_lazy and not static and not (guards and is_simple)
    if may_defer and (edit := _defer_return(case, sides, statement, rest)):
        return edit
    head, test = [], statement.test
    if static and not (statement.orelse or rest or is_either(test)):
        head = [f"if {Conditions(source).python(static, False)}:"]
        test = dynamic[0] if len(dynamic) == 1 else ast.BoolOp(ast.And(), dynamic)
    values = sides.branch(statement, {}, rest, test)
    _refuse_escapes(source, statement, values)
    margin = step_of(source, statement) * len(head)
    splice = restate(source, statements, head + [margin + line for line in sides.finished(values)])
    return (cond_edit if is_lazy else where_edit)(case, source, statements, [splice])


def _defer_return(case: Case, sides: Sides, statement: ast.If, rest: list[ast.stmt]) -> Edit | None:
    """Keeps an early result until the last return, so that the lines between stay as they are."""
    source, last = sides.source, rest[-1]
    has_calls = any(isinstance(each, ast.Expr) for each in flow.walk_scope(*rest))
    if statement.orelse or flow.jumps(*rest) != [last] or not isinstance(last, ast.Return):
        return None
    in_place = (each for each in flow.walk_scope(*rest) if isinstance(each, ast.AugAssign))
    is_own = all(is_unshared(source, each, ast.unparse(each.target)) for each in in_place)
    if has_calls or not is_own or not flow.always_leaves(statement.body):
        return None
    sides = dataclasses.replace(sides, guards_gradients=False)
    test = sides.hoist(sides.fresh("is_early"), Conditions(source).tensor(statement.test))
    early, late = sides.run(statement.body, {}), sides.run([last], {})
    for name, code in early.items():
        if not (code.isidentifier() and code not in flow.writes(*rest)) and not is_literal(code):
            early[name] = sides.hoist(sides.fresh("early"), code)
    values = sides.join(early, late, lambda a, b: f"{sides.torch}.where({test}, {a}, {b})")
    ending = dataclasses.replace(sides, lines=[]).finished(values)
    splices = [restate(source, [statement], sides.lines), restate(source, [last], ending)]
    return where_edit(case, source, [statement, *rest], splices)


def _choose_expressions(
    case: Case, source: Source, statement: ast.stmt, is_lazy: bool
) -> Edit | None:
    sides = Sides(source, statement, ["value"], is_lazy, can_hoist=False)
    refuse = purity.refuse_effects if is_lazy else purity.refuse_speculation
    found = [node for node in flow.walk_scope(statement) if isinstance(node, ast.IfExp)]
    chosen = [node for node in found if is_tensor(source, node.test)] or [
        node for node in found if is_tensor(source, node.test) is None
    ]

    def respell(node: ast.expr) -> str | None:
        if node in logical:
            return Conditions(source).tensor(node)
        if not isinstance(node, ast.IfExp) or node not in chosen:
            return None
        refuse(source, node.body, node.orelse)

        def side(part: ast.expr) -> dict[str, str]:
            return {"value": rewritten(source, part, respell)}

        pair = partial(side, node.body), partial(side, node.orelse)
        return sides.choose(node.test, {}, pair, [])["value"]

    value = getattr(statement, "value", None)
    logical = [value] if isinstance(value, ast.BoolOp) and not is_lazy else []
    if not all(is_boolean(source, p) and is_tensor(source, p) for e in logical for p in e.values):
        logical = []
    if not (chosen or logical) or not value:
        return None
    code = rewritten(source, value, respell)
    for name in (
        flow.writes(statement) if value in chosen and isinstance(statement, ast.Assign) else ()
    ):
        _refuse_escapes(source, statement, {name: code})
    (start, end), (left, right) = source.span(statement), source.span(value)
    line = source.text[start:left] + code + source.text[right:end]
    is_plain = statement.lineno == statement.end_lineno and source.stands_alone(statement)
    splice = restate(source, [statement], [line]) if is_plain else source.replace(value, code)
    return (cond_edit if is_lazy else where_edit)(case, source, [statement], [splice])
