"""Edits for a loop that ends by a tensor's value."""

import ast
import textwrap

from irscope.trying.edit import Case, Edit
from irscope.trying.edits import flow, purity
from irscope.trying.edits.choices import watching, where_edit
from irscope.trying.edits.conditions import Conditions, callee, is_either, split
from irscope.trying.edits.sides import Sides, is_unshared, updated
from irscope.trying.edits.spelling import UnsafeError, operand, restate, step_of
from irscope.trying.graphs import Region
from irscope.trying.names import module_name
from irscope.trying.source import Source

MOST_TRIPS = 100  # each is compiled apart, and all of them then run


def is_exit(source: Source, statement: ast.If) -> bool:
    jumps = flow.jumps(statement)
    is_in_loop = isinstance(source.parents[statement], flow.Loop)
    return is_in_loop and any(isinstance(each, ast.Break | ast.Return) for each in jumps)


def _is_bounded(trips: ast.expr) -> bool:
    """Whether it can be run through to its end, at no great cost and with no effect."""
    if not isinstance(trips, ast.Call):
        return isinstance(trips, ast.Attribute | ast.List | ast.Tuple)
    if callee(trips) == "range":
        sizes = (node.value for node in ast.walk(trips) if isinstance(node, ast.Constant))
        return all(isinstance(size, int) and size <= MOST_TRIPS for size in sizes)
    return callee(trips) in ("enumerate", "zip") and all(map(_is_bounded, trips.args))


def _new_value(source: Source, statement: ast.stmt) -> tuple[str, str]:
    """The variable that it assigns to, and the code for its value."""
    if isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Name):
        name = statement.target.id
        if not is_unshared(source, statement, name):
            raise UnsafeError(f"{name} is changed in place, and others may share it")
        return name, updated(statement, name, source.code(statement.value))
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        if isinstance(statement.targets[0], ast.Name):
            return statement.targets[0].id, source.code(statement.value)
    raise UnsafeError("the loop does more than assign to variables")


def _refuse_outer_names(source: Source, loop: ast.stmt) -> None:
    function = source.function_of(loop)
    for name in flow.writes(loop):
        if function and name not in flow.local_names(function):
            raise UnsafeError(f"the loop assigns to {name}, which outlives the call")


def exit_edit(case: Case, source: Source, statement: ast.If) -> Edit | None:
    """Makes every trip, and holds the results still from the one that would have been the last."""
    loop, jump = source.parents[statement], statement.body[0]
    if isinstance(loop, ast.While):
        return while_edit(case, source, loop)
    assert isinstance(loop, ast.For)
    block = flow.block_of(source, loop)
    following = [ast.dump(each) for each in block[block.index(loop) + 1 :]]
    is_break = isinstance(jump, ast.Break) or following == [ast.dump(jump)]
    if not is_break or statement.orelse or loop.orelse or flow.jumps(*loop.body) != [jump]:
        raise UnsafeError("the loop does more at its exit than stop")
    if not _is_bounded(loop.iter):
        raise UnsafeError("the loop may be too long to run to its end")
    _refuse_outer_names(source, loop)
    purity.refuse_speculation(source, *loop.body)
    sides = Sides(source, loop, [])
    done, torch = sides.fresh("done"), sides.torch
    kept = [name for name in flow.writes(loop) if name in flow.live_after(source, loop)]
    for name in kept:
        if name not in flow.bound_before(source, loop) or name in flow.writes(loop.target):
            raise UnsafeError(f"{name} is needed from the loop's last trip")
    test = operand(Conditions(source).tensor(statement.test), "a | b")
    splices = [
        source.insert_before(loop, f"{done} = {torch}.tensor(False)"),
        restate(source, [statement], [f"{done} = {done} | {test}"]),
    ]
    for each in loop.body:
        if isinstance(each, ast.AugAssign) or set(flow.writes(each)) & set(kept):
            name, value = _new_value(source, each)
            value = f"{torch}.where({done}, {name}, {value})" if name in kept else value
            splices.append(restate(source, [each], [f"{name} = {value}"]))
    return where_edit(case, source, [loop], splices)


def while_edit(case: Case, source: Source, loop: ast.While) -> Edit | None:
    if loop.orelse or flow.jumps(*loop.body):
        raise UnsafeError("the loop has more than one way out")
    _refuse_outer_names(source, loop)
    purity.refuse_effects(source, loop)
    needed = flow.inputs(loop) + flow.live_after(source, loop)
    carried = [name for name in flow.writes(loop) if name in needed]
    for name in carried:
        if name not in flow.bound_before(source, loop):
            raise UnsafeError(f"{name} has no value before the loop")
    static, dynamic = split(source, loop.test)
    if not carried or not dynamic:
        return None
    purity.refuse_speculation(source, *dynamic[1:])
    sides, conditions = Sides(source, loop, carried), Conditions(source)
    parts = [part for part in static if set(flow.reads(part)) & set(carried)]
    test = conditions.tensor(loop.test)
    if parts:  # a counter is as unknown to the graph as the data
        if parts != static:
            raise UnsafeError("a test that Python decides is mixed with tests of data")
        test = conditions.joined(dynamic + parts, is_either(loop.test))
    body = [
        source.code(each) if isinstance(each, ast.Assign) else " = ".join(_new_value(source, each))
        for each in loop.body
    ]
    names, step = ", ".join(carried), sides.fresh("step")
    whole = f"({names}{',' * (len(carried) == 1)})"
    results = ", ".join(_carried_out(loop, name) for name in carried)
    body.append(f"return {f'({results},)' if len(carried) == 1 else results}")
    torch, imports = module_name(source)
    lines = [
        f"def {step}({names}):\n{textwrap.indent(chr(10).join(body), step_of(source, loop))}\n",
        f"{names if carried[1:] else whole} = {torch}.while_loop(lambda {names}: {test}, {step}, {whole})",
    ]
    return Edit(
        "let the graph hold the loop, with torch.while_loop",
        [*imports, restate(source, [loop], lines)],
        watch=watching(Region.of(case.draft, source, loop), lambda *_: iter(())),
    )


def _carried_out(loop: ast.While, name: str) -> str:
    """The body may not give back one of its inputs, as `previous = x` would."""
    values = [getattr(each, "value", None) for each in loop.body if name in flow.writes(each)]
    is_assigned = all(
        isinstance(each, ast.Assign) for each in loop.body if name in flow.writes(each)
    )
    is_input = is_assigned and getattr(values[-1], "id", None) in flow.inputs(loop)
    return f"{name}.clone()" if is_input else name
