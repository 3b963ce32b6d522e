"""Edits for sizes that change from call to call."""

import ast
import itertools
from collections.abc import Iterator

from irscope.trying.edit import Edit
from irscope.trying.edits import flow, symbols
from irscope.trying.edits.cause import Argument, Cause, of_recompiles
from irscope.trying.names import fresh_name, full_name, module_name
from irscope.trying.run import Json
from irscope.trying.source import Splice

DUCK = "torch.fx.experimental._config.use_duck_shape"
MODULE_SIZES = ("force_parameter_static_shapes", "force_nn_module_property_static_shapes")


def _changing_dimensions(values: list[Json]) -> dict[int, set[int]]:
    """With their sizes. There are none if the rank changes."""
    shapes = [value.get("shape", []) for value in values]
    if len(set(map(len, shapes))) != 1:
        return {}
    columns = enumerate(map(set, zip(*shapes, strict=True)))
    return {dimension: sizes for dimension, sizes in columns if len(sizes) > 1}


def _start_equal(cause: Cause) -> bool:
    """Whether two sizes or ints are equal in the first call only by chance."""
    columns: list[tuple[int, ...]] = []
    for values in cause.values.values():
        rows = [
            [each["value"]] if each["type"] == "int" else each.get("shape", []) for each in values
        ]
        columns += zip(*rows, strict=False) if len(rows) == len(cause.calls) else ()
    pairs = itertools.combinations(set(columns), 2)
    return any(one[0] == other[0] > 1 for one, other in pairs)


def _can_go_first(argument: Argument, statement: ast.stmt) -> bool:
    """Whether the statement always evaluates it, once, and calls nothing before."""
    source, node = argument.source, argument.node
    around = list(source.ancestors(node))
    is_simple = isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr | ast.Return)
    if not is_simple or not source.stands_alone(statement):
        return False
    if any(isinstance(each, flow.Conditional) for each in around[: around.index(statement)]):
        return False
    calls = [each for each in ast.walk(statement) if isinstance(each, ast.Call | ast.NamedExpr)]
    return isinstance(node, ast.Name) or all(
        each in around or source.span(each)[0] >= source.span(node)[0] for each in calls
    )


def _mark(argument: Argument, parameter: str, marks: dict[int, str]) -> list[Splice]:
    source, node = argument.source, argument.node
    statement = source.enclosing(node, ast.stmt)
    if not statement or not _can_go_first(argument, statement):
        return []
    torch, splices = module_name(source)
    lines = []
    if isinstance(node, ast.Name):
        name = node.id
    else:
        scope = source.function_of(statement)
        taken = flow.reads(scope) + flow.local_names(scope) if scope else []
        is_free = parameter not in taken + flow.writes(source.tree) + flow.reads(source.tree)
        name = parameter if is_free and parameter != "input" else fresh_name(source, "batch")
        lines.append(f"{name} = {source.code(node)}")
        splices.append(source.replace(node, name))
    lines += [f"{torch}._dynamo.{mark}({name}, {dimension})" for dimension, mark in marks.items()]
    if lines[-1] in source.text:
        return []
    return [source.insert_before(statement, "\n".join(lines)), *splices]


def _mark_all(cause: Cause, message: str, marks: dict[str, dict[int, str]]) -> Iterator[Edit]:
    """At every call, since one with other marks compiles again."""
    each = [
        [_mark(argument, name, own) for argument in cause.arguments(name)]
        for name, own in marks.items()
    ]
    if each and all(each) and all(map(all, each)):
        splices = [splice for sites in each for site in sites for splice in site]
        names = [splice.text for splice in splices if splice.start < splice.end]
        if len(marks) == 1 or len(names) == len(set(names)):
            yield Edit(message, splices)


def _unmark_static(cause: Cause) -> Iterator[Edit]:
    splices = [
        source.replace(node.func, f"{module_name(source)[0]}._dynamo.maybe_mark_dynamic")
        for source in cause.sources()
        for node in ast.walk(source.tree)
        if isinstance(node, ast.Call)
        and full_name(source, node.func) == "torch._dynamo.mark_static"
        and len(node.args) == 2
        and not module_name(source)[1]
    ]
    if splices:
        yield Edit("mark it as dynamic, not as static", splices)


@of_recompiles
def plan_sizes(cause: Cause) -> Iterator[Edit | str]:
    has_fallen = cause.key == "shape-relation" and cause.guard.startswith("2 <= ")
    if not (cause.key == "size" or has_fallen or cause.advises("DYNAMIC")):
        return
    is_dynamic = any(use.dynamic for use in cause.uses[:1])
    if cause.advises("MODULE_SIZES", "WITHOUT_LOOP"):
        return
    changing = {name: _changing_dimensions(values) for name, values in cause.values.items()}
    changing = {name: dimensions for name, dimensions in changing.items() if dimensions}
    has_one = any(1 in sizes for each in changing.values() for sizes in each.values())

    def marks(for_one: str) -> dict[str, dict[int, str]]:
        return {
            name: {at: for_one if 1 in sizes else "maybe_mark_dynamic" for at, sizes in own.items()}
            for name, own in changing.items()
        }

    # Two unbacked sizes that meet are taken to be equal, where one of 1 would have been broadcast.
    if has_one and sum(map(len, changing.values())) == 1 and not _minds_one(cause):
        yield from _mark_all(
            cause, "have one graph for all sizes, 1 among them", marks("decorators.mark_unbacked")
        )
    is_advised = cause.advises("MARK", "DYNAMIC", "NOT_STATIC", "PAD")
    if is_advised or (
        has_one and not has_fallen and cause.case.finding.json["cost"]["compiles"] > 1
    ):
        yield from _unmark_static(cause)
        no_duck = symbols.assign_settings(cause, {DUCK: False}) if _start_equal(cause) else []
        for edit in symbols.compile_dynamic(cause):
            yield Edit(edit.message, [*edit.splices, *no_duck])
        if not is_dynamic:
            yield from _mark_all(cause, "mark the sizes that change", marks("maybe_mark_dynamic"))


def _minds_one(cause: Cause) -> bool:
    """Whether its file may treat a size of 1 apart, which an unbacked size cannot tell."""
    if not cause.function:
        return False
    source, function = cause.function
    tests = [node.test for node in ast.walk(function) if isinstance(node, ast.If | ast.IfExp)]
    asked = {
        getattr(node, "attr", getattr(node, "id", "")) for test in tests for node in ast.walk(test)
    }
    return "squeeze()" in source.text or bool(asked & {"size", "shape", "len", "numel"})


@of_recompiles
def plan_duck_sizing(cause: Cause) -> Iterator[Edit | str]:
    # A size that shares its symbol with one that a weight fixes is fixed with it.
    is_fixed = cause.key == "size" and any(use.dynamic for use in cause.uses[:1])
    is_duck = cause.advises("NO_DUCK") or (is_fixed and _start_equal(cause))
    if is_duck and (splices := symbols.assign_settings(cause, {DUCK: False})):
        yield Edit("give sizes that are equal by chance symbols of their own", splices)


@of_recompiles
def plan_module_sizes(cause: Cause) -> Iterator[Edit | str]:
    if not cause.advises("MODULE_SIZES"):
        return
    # This takes effect from the first call, where the settings wait for a change.
    yield from symbols.list_as_dynamic(cause)
    settings = {f"{symbols.CONFIG}.{name}": False for name in MODULE_SIZES}
    if splices := symbols.assign_settings(cause, dict(settings)):
        yield Edit("let the sizes of a module's tensors become symbols", splices)
