"""Edits for a loop that ends by a tensor's value."""

import ast
import textwrap
from collections.abc import Iterator
from functools import partial

from irscope.trying.edit import Case, Edit
from irscope.trying.edits import flow, purity
from irscope.trying.edits.choices import offer, refuse_outer_names, watching, where_edit
from irscope.trying.edits.conditions import (
    Conditions,
    assigned_value,
    callee,
    is_either,
    is_tensor,
    split,
)
from irscope.trying.edits.sharing import is_unshared
from irscope.trying.edits.sides import Sides, is_literal, updated
from irscope.trying.edits.spelling import UnsafeError, operand, restate, step_of
from irscope.trying.edits.switches import capturing_numbers
from irscope.trying.graphs import Graph, Node, Region, Sight
from irscope.trying.names import module_name
from irscope.trying.source import Source

Loop = ast.For | ast.While
MOST_TRIPS = 100  # each is compiled apart, and all of them then run


def loop_ended_by(source: Source, statement: ast.stmt) -> Loop | None:
    if isinstance(statement, Loop):
        return statement
    parent, jumps = source.parents[statement], flow.jumps(statement)
    is_exit = any(isinstance(each, ast.Break | ast.Return) for each in jumps)
    return (
        parent if isinstance(parent, Loop) and isinstance(statement, ast.If) and is_exit else None
    )


def edits_for(case: Case, source: Source, loop: Loop) -> Iterator[Edit | str]:
    return offer(partial(_run_to_end, case, source, loop), partial(_hold_loop, case, source, loop))


def _exit(source: Source, loop: Loop) -> ast.If | None:
    """Its `if done: break`. To return what follows the loop is to break."""
    refuse_outer_names(source, loop)
    jumps, block = flow.jumps(*loop.body), flow.block_of(source, loop)
    if not jumps and not loop.orelse:
        return None
    following = [ast.dump(each) for each in block[block.index(loop) + 1 :]]
    for each in loop.body:
        if isinstance(each, ast.If) and each.body == jumps and not each.orelse and not loop.orelse:
            is_endless = isinstance(loop, ast.While) and is_literal(source.code(loop.test))
            is_last = following == [ast.dump(jumps[0])] or (is_endless and not following)
            if isinstance(jumps[0], ast.Break) or (isinstance(jumps[0], ast.Return) and is_last):
                return each
    raise UnsafeError("the loop does more at its exit than stop")


def _results(source: Source, loop: Loop, needed: list[str]) -> list[str]:
    names = [name for name in flow.writes(loop) if name in needed]
    index = flow.writes(loop.target) if isinstance(loop, ast.For) else []
    for name in names:
        if name in index or name not in flow.bound_before(source, loop):
            raise UnsafeError(f"{name} is needed after the loop, and has no value before it")
    return names


def _assignment(source: Source, statement: ast.stmt, held: list[str], done: str) -> str:
    """Out of place. The variables in `held` keep their values once it is `done`."""
    if isinstance(statement, ast.Assign) and not set(flow.writes(statement)) & set(held):
        return source.code(statement)
    targets = getattr(statement, "targets", [getattr(statement, "target", None)])
    name = getattr(targets[0], "id", "")
    if not isinstance(statement, ast.Assign | ast.AugAssign) or targets[1:] or not name:
        raise UnsafeError("the loop does more than assign to variables")
    value = source.code(statement.value)
    if isinstance(statement, ast.AugAssign):
        if not is_unshared(source, statement, name):
            raise UnsafeError(f"{name} is changed in place, and others may share it")
        value = updated(statement, name, value)
    if name in held:
        value = f"{module_name(source)[0]}.where({done}, {name}, {value})"
    return f"{name} = {value}"


def _is_bounded(source: Source, trips: ast.expr) -> bool:
    """Whether it can be run through to its end, at no great cost and with no effect."""
    if not isinstance(trips, ast.Call):
        return isinstance(trips, ast.Attribute | ast.List | ast.Tuple)
    if callee(trips) == "range":
        sizes = (node.value for node in ast.walk(trips) if isinstance(node, ast.Constant))
        is_short = all(isinstance(size, int) and size <= MOST_TRIPS for size in sizes)
        return is_short and not any(is_tensor(source, each) for each in trips.args)
    return callee(trips) in ("enumerate", "zip") and all(_is_bounded(source, a) for a in trips.args)


def _run_to_end(case: Case, source: Source, loop: Loop) -> Edit | None:
    """Makes every trip, and holds the results still from the one that would have been the last."""
    leaving = _exit(source, loop)
    if not leaving or not isinstance(loop, ast.For) or not _is_bounded(source, loop.iter):
        return None
    purity.refuse_speculation(source, *loop.body)
    sides, held = Sides(source, loop, []), _results(source, loop, flow.live_after(source, loop))
    done, test = sides.fresh("done"), operand(Conditions(source).tensor(leaving.test), "a | b")
    splices = [source.insert_before(loop, f"{done} = {sides.torch}.tensor(False)")]
    for each in loop.body:
        line = (
            f"{done} = {done} | {test}"
            if each is leaving
            else _assignment(source, each, held, done)
        )
        if line != source.code(each):
            splices.append(restate(source, [each], [line]))
    return where_edit(case, source, [loop], splices)


def _tests(
    source: Source, loop: Loop, starts: dict[str, str], sides: Sides
) -> tuple[list[str], list[str]]:
    """What must hold for another trip, and what counts the trips. A counter joins `starts`."""
    conditions = Conditions(source, tensors=starts)
    if isinstance(loop, ast.While):
        purity.refuse_speculation(source, *split(source, loop.test)[1][1:])
        parts = loop.test.values if isinstance(loop.test, ast.BoolOp) else [loop.test]
        if is_literal(source.code(loop.test)):
            return [], []
        if all(set(flow.reads(part)) & set(starts) for part in parts):
            return [conditions.joined(parts, is_either(loop.test))], []
        return [conditions.tensor(loop.test)], []
    limits = (
        loop.iter.args if isinstance(loop.iter, ast.Call) and callee(loop.iter) == "range" else []
    )
    if len(limits) != 1 or set(flow.writes(loop.target)) & set(flow.reads(*loop.body)):
        raise UnsafeError("the loop does more with its trips than count them")
    limit, trip = conditions.value(limits[0]), sides.fresh("trip")
    if set(flow.reads(limits[0])) & set(starts) or isinstance(limits[0], ast.Call):
        limit = sides.hoist(sides.fresh("trips"), limit)
    starts[trip] = f"{sides.torch}.tensor(0)"
    return [f"{trip} < {operand(limit, 'a < b')}"], [f"{trip} = {trip} + 1"]


def _starts_as_number(source: Source, loop: Loop, name: str) -> bool:
    block = flow.block_of(source, loop)
    last = [each for each in block[: block.index(loop)] if name in flow.writes(each)][-1:]
    for node in flow.walk_scope(*last):
        if (
            isinstance(node, ast.Name)
            and node.id == name
            and (value := assigned_value(source, node))
        ):
            return is_tensor(source, value) is False or ast.unparse(value) == "math.inf"
    return False


def _hold_loop(case: Case, source: Source, loop: Loop) -> Edit | None:
    leaving, live = _exit(source, loop), flow.live_after(source, loop)
    if isinstance(loop, ast.For) and not leaving and _is_bounded(source, loop.iter):
        return None
    purity.refuse_effects(source, *loop.body)
    returned = [leaving.body[0]] if leaving and isinstance(leaving.body[0], ast.Return) else []
    if flow.block_of(source, loop)[-1] is not loop:
        returned = []
    carried = _results(source, loop, flow.inputs(loop) + live + flow.reads(*returned))
    sides = Sides(source, loop, carried)
    torch, numbers = sides.torch, [n for n in carried if _starts_as_number(source, loop, n)]
    # PyTorch takes what starts as torch.tensor(0) for a constant, even after the loop.
    starts = {name: f"{torch}.full((), {name})" if name in numbers else name for name in carried}
    tests, counting = _tests(source, loop, starts, sides)
    done = sides.fresh("done")
    held: list[str] = []
    body: list[str] = []
    for each in loop.body:
        if leaving and each is leaving:
            purity.refuse_speculation(source, *loop.body[len(body) + 1 :])
            body.append(f"{done} = {Conditions(source, tensors=starts).tensor(leaving.test)}")
            starts[done], held = f"{torch}.tensor(False)", carried
            tests.append(f"~{done}")
        else:
            body.append(_assignment(source, each, held, done))
    if not carried or not tests:
        return None
    names, step = ", ".join(starts), sides.fresh("step")
    results = [f"{name}{'.clone()' * _is_passed_on(loop, name, leaving)}" for name in starts]
    body += [*counting, f"return {_several(results)}"]
    test = " & ".join(operand(each, "a & b") for each in tests) if tests[1:] else tests[0]
    arguments = (
        f"lambda {names}: {test}, {step}, ({', '.join(starts.values())}{',' * (len(starts) == 1)})"
    )
    counts = [
        name
        for name in numbers
        if name in live + flow.reads(*returned) and _stays_number(source, loop, name)
    ]
    lines = [
        *(f"{line}\n" for line in sides.lines),
        f"def {step}({names}):\n" + textwrap.indent("\n".join(body) + "\n", step_of(source, loop)),
        f"{_several(list(starts))} = {torch}.while_loop({arguments})",
        *(f"{name} = {name}.item()" for name in counts),
        *map(source.code, returned),
    ]
    setting = capturing_numbers(source) if counts else module_name(source)[1]
    return Edit(
        "let the graph hold the loop, with torch.while_loop",
        [*setting, restate(source, [loop], lines)],
        watch=watching(Region.of(case.draft, source, loop), _judge_loop),
    )


def _judge_loop(sight: Sight, graph: Graph, inside: list[Node]) -> Iterator[str]:
    if any(node.name == "full" and node.is_floating for node in inside) and any(
        node.dtype == "float64" for node in inside
    ):
        yield "a number was rounded to float32 on its way into float64"
    yield from purity.lost_none(sight, graph, set(inside))


def _several(codes: list[str]) -> str:
    return ", ".join(codes) if codes[1:] else f"({codes[0]},)"


def _stays_number(source: Source, loop: Loop, name: str) -> bool:
    writers = (each for each in loop.body if name in flow.writes(each))
    return not any(is_tensor(source, getattr(each, "value", ast.Constant(0))) for each in writers)


def _is_passed_on(loop: Loop, name: str, leaving: ast.If | None) -> bool:
    """The body may not give back one of its inputs, as `previous = x` would."""
    last = [each for each in loop.body if name in flow.writes(each)][-1:]
    if not last or (leaving and last[0].lineno > leaving.lineno):
        return False
    return isinstance(last[0], ast.Assign) and getattr(last[0].value, "id", "") in flow.inputs(loop)
