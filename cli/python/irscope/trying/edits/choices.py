"""Edits that make both sides of a branch run, and the check of their graphs."""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence

from irscope.trying.draft import Draft
from irscope.trying.edit import UNSEEN, Case, Edit
from irscope.trying.edits import flow, numbers, purity
from irscope.trying.edits.spelling import UnsafeError
from irscope.trying.graphs import Graph, Node, Region, Sight, ancestry
from irscope.trying.names import module_name
from irscope.trying.run import Run
from irscope.trying.source import Source, Splice

Watch = Callable[[Run, Draft], str | None]
Judge = Callable[[Sight, Graph, list[Node]], Iterator[str]]
# A number on one side does as well as a tensor full of it, when one of these takes the choice.
BROADCASTING = {"add", "sub", "mul", "truediv", "iadd", "isub", "imul", "itruediv", "div"}


def worst(faults: Iterable[str | None]) -> str | None:
    return min(filter(None, faults), key=lambda fault: fault == UNSEEN, default=None)


def watching(region: Region, judge: Judge, needs_whole: bool = True) -> Watch:
    """Has `judge` look at each graph that the region has a part in."""

    def watch(run: Run, draft: Draft) -> str | None:
        sight = Sight(region, run, draft)
        graphs = list(sight.graphs())
        if not graphs or (needs_whole and sight.has_break):
            return UNSEEN
        return worst(fault for graph, inside in graphs for fault in judge(sight, graph, inside))

    return watch


def offer(*plans: Callable[[], Edit | None]) -> Iterator[Edit | str]:
    refusals = []
    for plan in plans:
        try:
            if edit := plan():
                yield edit
        except UnsafeError as why:
            if str(why) not in refusals:
                refusals.append(str(why))
                yield str(why)


def refuse_outer_names(source: Source, *statements: ast.stmt) -> None:
    function = source.function_of(statements[0])
    for name in flow.writes(*statements):
        if function and name not in flow.local_names(function):
            raise UnsafeError(f"it assigns to {name}, which outlives the call")


def _choice_faults(choice: Node) -> Iterator[str]:
    test, *sides = choice.operands
    tensors = [side for side in sides if isinstance(side, Node) and side.dtype]
    if isinstance(test, Node) and set(test.shape or ()) - {"1"}:
        return  # the user's own, element by element
    if any(side.dtype != choice.dtype for side in tensors):
        yield "the sides of the branch had different dtypes"
    if any(side.shape != choice.shape for side in tensors) or (choice.shape and not tensors):
        yield "the sides of the branch had different shapes"
    if len(tensors) == 1 and choice.shape:
        for user in choice.users:
            is_absorbed = user.name.rstrip("_") in BROADCASTING and any(
                each is not choice and each.shape == user.shape for each in user.inputs
            )
            if not is_absorbed and not (user.name in purity.STEEP and "1.0" in sides):
                yield "one side of the branch was a number, and the other a whole tensor"
    is_shared = any(side.kind == "placeholder" or side.is_view for side in tensors)
    if is_shared and purity.is_overwritten(choice):
        yield "a later write in place would have gone to a copy"


def judge_speculation(has_one_test: bool) -> Judge:
    """A lone test ran in any case, so it may do anything."""

    def judge(sight: Sight, graph: Graph, inside: list[Node]) -> Iterator[str]:
        choices = [node for node in inside if node.name == "where" and len(node.operands) == 3]
        tests = [each.operands[0] for each in choices if has_one_test]
        always_run = ancestry(tests, lambda node: node not in choices)
        yield from purity.speculation_faults(sight, graph, inside, always_run)
        seeds: list[Node] = []
        for choice in choices:
            yield from _choice_faults(choice)
            sides = (side for side in choice.operands[1:] if isinstance(side, Node))
            if all(side in seeds or not side.dtype for side in sides):
                seeds.append(choice)
        yield from numbers.number_faults(graph, seeds)

    return judge


def where_edit(
    case: Case, source: Source, statements: Sequence[ast.stmt], splices: list[Splice]
) -> Edit:
    tests = (ast.If, ast.IfExp, ast.BoolOp, ast.For)
    count = sum(isinstance(node, tests) for node in flow.walk_scope(*statements))
    return Edit(
        "compute both sides, and choose with torch.where",
        [*module_name(source)[1], *splices],
        watch=watching(Region.of(case.draft, source, *statements), judge_speculation(count == 1)),
    )


def cond_edit(
    case: Case, source: Source, statements: Sequence[ast.stmt], splices: list[Splice]
) -> Edit:
    has_copy = any(".clone()" in splice.text for splice in splices)

    def judge(sight: Sight, graph: Graph, inside: list[Node]) -> Iterator[str]:
        yield from purity.lost_none(sight, graph, set(inside))
        if has_copy and any(map(purity.is_overwritten, inside)):
            yield "a later write in place would have gone to a copy"

    return Edit(
        "let the graph choose a side, with torch.cond",
        [*module_name(source)[1], *splices],
        watch=watching(Region.of(case.draft, source, *statements), judge),
    )
