"""Edits that keep as a tensor what item(), float(), int() or bool() made a Python number."""

import ast
import dataclasses
from collections.abc import Iterator
from functools import partial

from irscope.trying.edit import Case, Edit
from irscope.trying.edits import branches, flow, purity
from irscope.trying.edits.choices import offer, watching, worst
from irscope.trying.edits.conditions import (
    callee,
    comparison,
    definitions,
    is_boolean,
    is_tensor,
    read_tensor,
)
from irscope.trying.edits.numbers import Kind, Spread, number_faults
from irscope.trying.edits.operators import NUMERIC_PACKAGES
from irscope.trying.edits.sides import updated
from irscope.trying.edits.spelling import UnsafeError, operand, rewritten
from irscope.trying.edits.switches import capturing_numbers
from irscope.trying.graphs import Graph, Node, Region, Sight
from irscope.trying.names import full_name, module_name
from irscope.trying.source import Source, Splice

COUNTERS = {"argmax", "argmin", "count_nonzero", "any", "all"}
CONVERSIONS = {"int": "long", "fabs": "abs"}


def plan_tensor(case: Case) -> Iterator[Edit | str]:
    is_ours = case.finding.topic == "breaks" and case.finding.key in ("item", "comparison")
    if is_ours and (found := case.statement()):
        for plan in offer(partial(_keep, case, *found)):
            if isinstance(plan, Edit):
                yield from _with_branches(case, *found, plan)
            yield plan


def _reads(source: Source, statement: ast.stmt) -> list[ast.expr]:
    """The calls in it that take a number out of a tensor, outside any test."""
    nodes = [] if hasattr(statement, "body") else list(flow.walk_scope(statement))
    tests = set(flow.walk_scope(*filter(None, (getattr(node, "test", None) for node in nodes))))
    calls = [node for node in nodes if isinstance(node, ast.Call) and node not in tests]
    found = [call for call in calls if callee(call) in ("item", "equal", "allclose")]
    for call in calls:
        is_math = full_name(source, call.func).startswith("math.") and len(call.args) == 1
        is_read = read_tensor(source, call) or (is_math and is_tensor(source, call.args[0]))
        inner = list(ast.walk(call))[1:]
        if is_read and not any(each in found or read_tensor(source, each) for each in inner):
            found.append(call)
    return list(dict.fromkeys(found))


def _is_count(source: Source, node: ast.expr) -> bool:
    """Whether it is surely one integer, which has no gradient to cut off."""
    owner = getattr(getattr(node, "func", None), "value", None)
    if not isinstance(node, ast.Call) or node.args or node.keywords or not owner:
        return False
    return callee(node) in COUNTERS or (callee(node) == "sum" and is_boolean(source, owner))


def _has_left_torch(source: Source, node: ast.expr) -> bool:
    """Whether it is an array or a list, or was computed from one."""
    if isinstance(node, ast.Name):
        return any(_has_left_torch(source, each) for each in definitions(source, node))
    package = full_name(source, node.func).split(".")[0] if isinstance(node, ast.Call) else ""
    if package in NUMERIC_PACKAGES or callee(node) in ("tolist", "numpy"):
        return True
    parts = (each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr))
    return package != "torch" and any(_has_left_torch(source, each) for each in parts)


class Keeper:
    def __init__(self, spread: Spread) -> None:
        self.spread, self.source = spread, spread.source
        self.escapes = list(spread.escapes())
        self.seeds: set[str] = set()  # the operators that give what were numbers

    def spell(self, node: ast.expr) -> str:
        return rewritten(self.source, node, self.respell)

    def respell(self, node: ast.expr) -> str | None:
        if node in self.escapes:
            self._need_tensor(node)
            self.escapes.remove(node)
            return f"{operand(self.spell(node))}.item()"
        if not isinstance(node, ast.Call):
            return None
        if node in self.spread.calls:
            return self._read(node)
        return (
            self._apply(node) if self.spread.is_function(node) and self.spread.kind(node) else None
        )

    def _need_tensor(self, node: ast.expr) -> None:
        if not self.spread.is_always_made(node):
            raise UnsafeError(f"{self.source.code(node)} may also be a number from elsewhere")

    def _read(self, call: ast.Call) -> str:
        if code := comparison(self.source, call, self.spell):
            self.seeds.add("all")
            return code
        tensor, name = read_tensor(self.source, call), callee(call)
        if not tensor and not self.spread.is_function(call):
            raise UnsafeError(f"{name}() has no like for tensors")
        inner = tensor or call.args[0]
        if _has_left_torch(self.source, inner):
            raise UnsafeError("the number is worked out by NumPy or Python, and not by PyTorch")
        is_count = _is_count(self.source, inner)
        method = {"int": "long", "bool": "bool", "float": "float" if is_count else "detach"}.get(
            name, "detach"
        )
        code = self.spell(inner)
        if (
            is_count
            and method in ("detach", "long")
            and (name, callee(inner)) not in (("int", "any"), ("int", "all"))
        ):
            self.seeds.add(callee(inner))
        else:
            self.seeds |= {method, name}
            code = code if callee(inner) == method else f"{operand(code)}.{method}()"
        return code if tensor else _method(code, name)

    def _apply(self, call: ast.Call) -> str | None:
        name, (first, *others) = callee(call), sorted(call.args, key=self.spread.kind, reverse=True)
        if name == "abs":
            return None
        self._need_tensor(first)
        code = operand(self.spell(first))
        if not others:
            return code if name == "float" and callee(first) == "item" else _method(code, name)
        if first is call.args[0]:  # Python keeps its first operand if either is NaN
            return f"{code}.clamp({'min' if name == 'max' else 'max'}={self.spell(others[0])})"
        torch, other = module_name(self.source)[0], self.spell(others[0])
        return f"{torch}.f{name}({code}, {torch}.as_tensor({other}))"

    def splices(self) -> Iterator[Splice]:
        for statement in flow.walk_scope(*self.spread.function.body):
            if not isinstance(statement, ast.stmt | ast.withitem):
                continue
            name = getattr(getattr(statement, "target", None), "id", "")
            if isinstance(statement, ast.AugAssign) and self.spread.names.get(name) == Kind.NUMBER:
                value = updated(statement, name, self.spell(statement.value))
                yield self.source.replace(statement, f"{name} = {value}")
                continue
            parts = () if isinstance(statement, ast.Raise) else ast.iter_child_nodes(statement)
            for part in (each for each in parts if isinstance(each, ast.expr)):
                if (code := self.spell(part)) != self.source.code(part):
                    yield self.source.replace(part, code)
        if self.escapes:
            raise UnsafeError("the number is also used by an inner function")


def _method(code: str, function: str) -> str:
    is_whole = function in ("floor", "ceil")
    return f"{code}.{CONVERSIONS.get(function, function)}(){'.long()' * is_whole}"


def _keep(case: Case, source: Source, statement: ast.stmt) -> Edit | None:
    function, calls = source.function_of(statement), _reads(source, statement)
    if not function or not calls:
        return None
    spread = Spread(source, function, calls)
    keeper, splices = Keeper(spread), module_name(source)[1]
    if keeper.escapes:
        if not any(map(spread.decided_by, spread.uses())):
            raise UnsafeError(f"line {keeper.escapes[0].lineno} needs the value as a Python number")
        splices = capturing_numbers(source)
    splices += keeper.splices()

    def judge(_: Sight, graph: Graph, inside: list[Node]) -> Iterator[str]:
        made = [node for node in inside if node.name in keeper.seeds]
        seeds = [node for node in made if node.name != "sum" or not node.is_floating]
        if not seeds or any(seed.shape for seed in seeds):
            yield "the tensor had dimensions, which its number has not"
        for seed in (each for each in seeds if each.name == "detach"):
            if "float" in keeper.seeds and not seed.is_floating:
                yield "the tensor held an integer, where float() gave a float"
            base = seed.inputs[0]
            while base.is_view and base.inputs:
                base = base.inputs[0]
            if purity.is_overwritten(base) or purity.is_overwritten(seed):
                yield "the tensor was overwritten, which would not change a number"
        yield from number_faults(graph, seeds)

    watch = watching(Region.of(case.draft, source, statement), judge, needs_whole=False)
    return Edit("keep the value as a tensor", splices, watch=watch)


def _with_branches(case: Case, source: Source, statement: ast.stmt, edit: Edit) -> Iterator[Edit]:
    """Tests of the number become branches on data, which one edit had better end as well."""
    function = source.function_of(statement)
    assert function
    spread = Spread(source, function, _reads(source, statement))
    tests = filter(None, map(spread.decided_by, spread.uses()))
    deciders = {
        each if isinstance(each, ast.stmt) else source.enclosing(each, ast.stmt) for each in tests
    }
    later = dataclasses.replace(case, draft=case.draft.edited(edit.splices))
    edited = later.draft.source(source.path)
    assert edited
    edits = [edit]
    for decider in sorted(filter(None, deciders), key=source.span):
        start = source.span(decider)[0]
        start += sum(_growth(source, each) for each in edit.splices if each.end <= start)
        moved = edited.statement_at(edited.line_of(start))
        plans = branches.edits_for(later, edited, moved) if moved else iter(())
        if not (found := next((each for each in plans if isinstance(each, Edit)), None)):
            return
        splices = [_moved_back(source, edit, each) for each in found.splices]
        taken = [each for other in edits[1:] for each in other.splices]
        if not any(a.overlaps(b) for a in splices for b in taken):
            edits.append(dataclasses.replace(found, splices=splices))
    if edits[1:]:
        outer = [each for other in edits[1:] for each in other.splices]
        inner = [each for each in edit.splices if not any(map(each.overlaps, outer))]
        # No graph shows a read in torch.while_loop, which itself holds its shape and dtype fixed.
        is_held = any(
            "while_loop" in each.text and each.start < source.span(statement)[0] < each.end
            for each in outer
        )
        watches = [each.watch for each in edits[is_held:] if each.watch]
        yield Edit(
            "; ".join(dict.fromkeys(each.message for each in edits)),
            inner + outer,
            watch=lambda run, draft: worst(watch(run, draft) for watch in watches),
        )


def _growth(source: Source, splice: Splice) -> int:
    return len(splice.text.replace("\n", source.newline)) - (splice.end - splice.start)


def _moved_back(source: Source, edit: Edit, splice: Splice) -> Splice:
    """A splice of whole statements in the edited text, as one in the text before."""
    start, end = splice.start, splice.end
    for each in sorted(edit.splices):
        growth = _growth(source, each)
        start -= growth * (each.end + growth <= start)
        end -= growth * (each.end + growth <= end)
    return splice._replace(start=start, end=end)
