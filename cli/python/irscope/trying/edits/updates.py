"""Edits for a branch on data whose sides write to something that outlives them."""

import ast
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from irscope.trying.edit import Case, Edit
from irscope.trying.edits import flow, purity
from irscope.trying.edits.choices import refuse_outer_names, watching, where_edit
from irscope.trying.edits.conditions import Conditions, callee, split
from irscope.trying.edits.sides import Sides
from irscope.trying.edits.spelling import dedented, restate
from irscope.trying.edits.switches import capturing_sizes
from irscope.trying.graphs import Graph, Node, Region, Sight
from irscope.trying.source import Source

# For each update in place, the operand that leaves the target as it is.
NEUTRAL = {"add_": "0", "sub_": "0", "mul_": "1", "div_": "1"}
OPERATORS = {
    ast.Add: ("add_", "+="),
    ast.Sub: ("sub_", "-="),
    ast.Mult: ("mul_", "*="),
    ast.Div: ("div_", "/="),
}
# Tests of whether a mask, or a tensor of indices, picks anything.
PICKS = r"(?P<mask>\w+)\.(?:any|sum)\(\)|torch\.any\((?P<argument>\w+)\)"
COUNTS = r"(?P<indices>\w+)\.(?:numel\(\)|size\(0\)|shape\[0\])|len\((?P<sized>\w+)\)"
IS_ANY = re.compile(rf"(?P<not>not )?(?:{PICKS}|{COUNTS})(?:\.item\(\))?(?: (?P<sign>>|!=|==) 0)?")


class Write(NamedTuple):
    template: str  # of the statement, with {} for the value
    value: ast.expr
    neutral: str | None  # a value with which it changes nothing
    target: ast.expr


def _as_write(source: Source, statement: ast.stmt) -> Write | None:
    target: ast.expr
    if isinstance(statement, ast.AugAssign) and type(statement.op) in OPERATORS:
        (method, sign), target = OPERATORS[type(statement.op)], statement.target
        # An attribute that is a Python number has no such method, and so never becomes a tensor.
        ending = f".{method}({{}})" if isinstance(target, ast.Attribute) else f" {sign} {{}}"
        return Write(source.code(target) + ending, statement.value, NEUTRAL[method], target)
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        target = statement.targets[0]
        code = source.code(target)
        neutral = code if isinstance(target, ast.Attribute) else None
        is_outer = isinstance(target, ast.Attribute | ast.Subscript)
        return Write(f"{code} = {{}}", statement.value, neutral, target) if is_outer else None
    call = statement.value if isinstance(statement, ast.Expr) else None
    if not isinstance(call, ast.Call) or len(call.args) != 1 or call.keywords:
        return None
    if not isinstance(call.func, ast.Attribute) or callee(call) not in {
        *NEUTRAL,
        "copy_",
        "append",
    }:
        return None
    target = call.func.value
    neutral = source.code(target) if callee(call) == "copy_" else NEUTRAL.get(callee(call))
    return Write(f"{source.code(call.func)}({{}})", call.args[0], neutral, target)


def write_edit(case: Case, source: Source, statement: ast.If) -> Edit | None:
    """The writes stay, as others may see them. Only the values that they write are chosen."""
    blocks = statement.body, statement.orelse
    found = [[_as_write(source, each) for each in block] for block in blocks]
    if split(source, statement.test)[0] or not all(found[0] + found[1]):
        return None
    first, second = (list(filter(None, writes)) for writes in found)
    choices: list[tuple[str, str | None, str | None]] = []
    if [each.template for each in first] == [each.template for each in second]:
        pairs = zip(first, second, strict=True)
        choices += [(a.template, source.code(a.value), source.code(b.value)) for a, b in pairs]
    else:
        choices += [(each.template, source.code(each.value), each.neutral) for each in first]
        choices += [(each.template, each.neutral, source.code(each.value)) for each in second]
    if not all(map(all, choices)):
        return None
    refuse_outer_names(source, statement)
    for each in first + second:
        purity.refuse_speculation(source, each.value, *ast.iter_child_nodes(each.target))
    sides, test = Sides(source, statement, []), Conditions(source).tensor(statement.test)
    test = sides.hoist(sides.fresh("condition"), test) if choices[1:] else test
    for template, a, b in choices:
        head, _, tail = template.rpartition("{}")
        sides.lines.append(f"{head}{sides.torch}.where({test}, {a}, {b}){tail}")
    return where_edit(case, source, [statement], [restate(source, [statement], sides.lines)])


def _writes_only_at(statement: ast.stmt, picker: str, is_mask: bool) -> bool:
    """Whether it changes nothing where `picker` picks nothing."""
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        method, place = ("masked_fill_", 0) if is_mask else ("index_add_", 1)
        picked = [ast.unparse(each) for each in statement.value.args[place : place + 1]]
        return callee(statement.value) == method and picked == [picker]
    targets = getattr(statement, "targets", [getattr(statement, "target", None)])
    indices = [each.slice if isinstance(each, ast.Subscript) else None for each in targets]
    return all(picker in map(ast.unparse, getattr(i, "elts", [i] if i else [])) for i in indices)


def judge_unguarded(is_mask: bool, sight: Sight, graph: Graph, inside: list[Node]) -> Iterator[str]:
    tested = (node for node in inside if node.name == "setitem" and node.inputs[1:])
    if is_mask and any(all(each.dtype != "bool" for each in node.inputs[1:]) for node in tested):
        yield "its mask held indices, which pick an element even if they are all 0"

    def picks(node: Node) -> bool:
        return any(each.dtype == "bool" or each.is_unsized for each in node.inputs[1:])

    writers = {"setitem", "getitem", "index_add_", "masked_fill_", *purity.IN_PLACE}
    harmless = {node for node in inside if node.name in writers and picks(node)}
    harmless |= {node for node in inside if node.name in writers and node.is_unsized}
    yield from purity.speculation_faults(sight, graph, inside, harmless)


def unguard_edit(case: Case, source: Source, statement: ast.If) -> Edit | None:
    """`if mask.any(): x[mask] = ...` does the same without its test."""
    test = IS_ANY.fullmatch(ast.unparse(statement.test))
    if not test or statement.orelse:
        return None
    mask, picker = test["mask"] or test["argument"], test["indices"] or test["sized"]
    block, skips = flow.block_of(source, statement), bool(test["not"]) != (test["sign"] == "==")
    is_trip = isinstance(source.parents[statement], ast.For)
    if skips and not (is_trip and isinstance(statement.body[0], ast.Continue)):
        return None
    body = block[block.index(statement) + 1 :] if skips else statement.body
    live = [mask or picker, *flow.live_after(source, body[-1] if skips and body else statement)]
    if not body or set(flow.writes(*body)) & set(live):
        return None
    for each in body:
        is_local = isinstance(each, ast.Assign) and isinstance(each.targets[0], ast.Name)
        if not is_local and not _writes_only_at(each, mask or picker, bool(mask)):
            return None
        value = getattr(each, "value", each)
        is_call = isinstance(each, ast.Expr)
        purity.refuse_speculation(source, *ast.iter_child_nodes(value) if is_call else [value])
    refuse_outer_names(source, *body)
    unguarded = (
        source.remove(statement) if skips else restate(source, [statement], dedented(source, body))
    )
    region = Region.of(case.draft, source, statement, *body)
    is_filling = all(isinstance(getattr(each, "value", None), ast.Constant) for each in body)
    return Edit(
        "drop the test, as a write to no elements changes nothing",
        [unguarded, *([] if is_filling else capturing_sizes(source))],
        watch=watching(region, partial(judge_unguarded, bool(mask))),
    )
