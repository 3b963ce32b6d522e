"""Calls that Dynamo cannot trace, and that have a twin which it can."""

import ast
from collections.abc import Iterator

from irscope.trying.edit import Case, Edit
from irscope.trying.edits import flow
from irscope.trying.edits.choices import watching
from irscope.trying.edits.conditions import callee
from irscope.trying.edits.sides import Sides
from irscope.trying.edits.spelling import operand, restate
from irscope.trying.edits.switches import capturing_numbers
from irscope.trying.graphs import Graph, Node, Region, Sight
from irscope.trying.names import fresh_name, full_name
from irscope.trying.source import Source


def _calls(case: Case, key: str, name: str) -> Iterator[tuple[Source, ast.stmt, ast.Call]]:
    found = case.finding.topic == "breaks" and case.finding.key == key and case.statement()
    if found:
        source, statement = found
        heads = (each for each in ast.iter_child_nodes(statement) if isinstance(each, ast.expr))
        for node in flow.walk_scope(*heads):
            if isinstance(node, ast.Call) and callee(node) == name:
                yield source, statement, node


def plan_list(case: Case) -> Iterator[Edit | str]:
    def judge(_sight: Sight, _graph: Graph, inside: list[Node]) -> Iterator[str]:
        if any(node.name == "item" and node.inputs[0].shape for node in inside):
            yield "the list had lists in it"

    for source, statement, call in _calls(case, "float-list", "tolist"):
        if isinstance(call.func, ast.Attribute):
            each = fresh_name(source, "each")
            code = (
                f"[{each}.item() for {each} in {operand(source.code(call.func.value), 'a or b')}]"
            )
            yield Edit(
                "read the numbers one by one, and let the graph hold them",
                [*capturing_numbers(source), source.replace(call, code)],
                watch=watching(Region.of(case.draft, source, statement), judge, needs_whole=False),
            )


def plan_one_hot(case: Case) -> Iterator[Edit | str]:
    """The run does not show how many classes there can be, so they are still counted."""
    for source, statement, call in _calls(case, "one-hot", "one_hot"):
        is_plain = statement.lineno == statement.end_lineno and source.stands_alone(statement)
        is_certain = not any(isinstance(each, flow.Conditional) for each in source.ancestors(call))
        if len(call.args) != 1 or call.keywords or not is_plain or not is_certain:
            continue
        sides, labels = Sides(source, statement, []), source.code(call.args[0])
        if not labels.isidentifier():
            labels = sides.hoist(sides.fresh("labels"), labels)
        classes = f"{sides.torch}.arange({labels}.max().item() + 1, device={labels}.device)"
        code = f"({labels}.unsqueeze(-1) == {sides.hoist(sides.fresh('classes'), classes)}).long()"
        (start, end), (left, right) = source.span(statement), source.span(call)
        lines = [
            *sides.lines,
            f'{sides.torch}._assert_async({labels}.min() >= 0, "a class is negative")',
            source.text[start:left] + code + source.text[right:end],
        ]
        yield Edit(
            "count the classes inside the graph",
            [*capturing_numbers(source), restate(source, [statement], lines)],
        )


def plan_clone(case: Case) -> Iterator[Edit | str]:
    def judge(_sight: Sight, _graph: Graph, inside: list[Node]) -> Iterator[str]:
        if any(node.name == "clone" and node.requires_grad for node in inside):
            yield "the copy took part in the original's gradient"

    for source, statement, call in _calls(case, "deepcopy", "deepcopy"):
        if full_name(source, call.func) == "copy.deepcopy" and len(call.args) == 1:
            yield Edit(
                "copy the tensor with clone()",
                [source.replace(call, f"{operand(source.code(call.args[0]))}.clone()")],
                watch=watching(Region.of(case.draft, source, statement), judge, needs_whole=False),
            )
