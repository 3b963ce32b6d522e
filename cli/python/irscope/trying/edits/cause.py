"""A recompile, tied to the run: which use of torch.compile it lies under, and the calls of that."""

import ast
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from irscope.trying.edit import Case, Edit, Planner
from irscope.trying.edits import flow
from irscope.trying.edits.conditions import definitions
from irscope.trying.run import Call, Compile, Json
from irscope.trying.source import Function, Source


class Argument(NamedTuple):
    """What one call in the user's text passes for a parameter, and each value that it had."""

    source: Source
    call: ast.Call
    node: ast.expr
    values: list[Json]


@dataclass(frozen=True)
class Cause:
    case: Case

    @property
    def key(self) -> str:
        return self.case.finding.key

    @property
    def guard(self) -> str:
        """As PyTorch words it, without the comment."""
        return str(self.case.finding.json["raw"] or "").partition("  # ")[0].strip()

    @property
    def input(self) -> str:
        """As the guard names it: x, G['STEP'] or self._buffers['past']."""
        return self.case.finding.record.get("input") or ""

    @property
    def is_int(self) -> bool:
        """Whether the guard is on the value of one."""
        return self.key == "value" and self.guard.rpartition(" ")[2].lstrip("-").isdigit()

    def advises(self, *names: str) -> bool:
        """They are rows of analysis/explain/recompile/advice.def."""
        records = self.case.finding.json["records"]
        return any(name in record.get("advice", []) for record in records for name in names)

    @functools.cached_property
    def uses(self) -> list[Compile]:
        """Those of the function itself. If it is only called by compiled code, all that may be."""
        uses, name = self.case.compiles(), self.case.finding.function
        named = [use for use in uses if f".{use.name}".endswith(f".{name}")]
        if named:
            return [use for use in uses if use.definition == named[0].definition]
        return sorted(uses, key=lambda use: -sum(call.has_compiled for call in self._calls(use)))

    def others(self) -> list["Cause"]:
        """All the run's recompiles, this one among them."""
        findings = (each for each in self.case.run.findings if each.topic == "recompile")
        return [Cause(replace(self.case, finding=each)) for each in findings]

    def _calls(self, use: Compile) -> list[Call]:
        return [call for call in self.case.run.calls if call.definition == use.definition]

    @functools.cached_property
    def calls(self) -> list[Call]:
        return [call for use in self.uses[:1] for call in self._calls(use) if call.arguments]

    @functools.cached_property
    def function(self) -> tuple[Source, Function | ast.Lambda] | None:
        """The one that is called from outside, if it is the user's."""
        place = self.uses[0].definition if self.uses else None
        found = place and self.case.statement(place)
        if not place or not found:
            return None
        source, statement = found
        if self.uses[0].name.endswith("<lambda>"):
            nodes = [node for node in ast.walk(statement) if isinstance(node, ast.Lambda)]
            return (source, nodes[0]) if len(nodes) == 1 else None
        return (source, statement) if isinstance(statement, Function) else None

    def sources(self) -> list[Source]:
        """The user's files that the run names."""
        run = self.case.run
        events: list[Compile | Call] = [*run.compiles, *run.calls]
        stacks = [[*each.stack, each.definition] for each in events]
        paths = dict.fromkeys(place.path for stack in stacks for place in stack if place)
        return [source for path in paths if (source := self.case.draft.source(path))]

    @functools.cached_property
    def values(self) -> dict[str, list[Json]]:
        """Those of each parameter, call after call."""
        values: dict[str, list[Json]] = {}
        for call in self.calls:
            for name, value in call.arguments.items():
                values.setdefault(name, []).append(value)
        return values

    def tensors_that_vary(self, trait: Callable[[Json], object]) -> list[str]:
        """The parameters that are always tensors, and differ in that."""
        return [
            name
            for name, values in self.values.items()
            if all("shape" in value for value in values) and len(set(map(trait, values))) > 1
        ]

    def arguments(self, parameter: str) -> list[Argument]:
        """Empty unless every call that passed it is plain to see, and never passes None."""
        found: dict[ast.expr, Argument] = {}
        by_place: dict[object, list[Call]] = {}
        for call in self.calls:
            if parameter in call.arguments:
                by_place.setdefault(tuple(call.stack[:1]), []).append(call)
        for calls in by_place.values():
            stack = calls[0].stack
            source = self.case.draft.source(stack[0].path) if stack else None
            text = source and source.call_at(stack[0])
            node = text and _argument(text, calls[0], parameter)
            if not source or not text or not node or _may_be_none(source, node):
                return []
            values = [call.arguments[parameter] for call in calls]
            found[node] = Argument(source, text, node, values)
        return list(found.values())

    def is_written(self, parameter: str) -> bool:
        """Whether the run saw a call change it in place."""
        paths = (path for call in self.calls for path in call.results or ())
        return any(path.partition("[")[0] == parameter for path in paths)


def _argument(text: ast.Call, call: Call, parameter: str) -> ast.expr | None:
    keywords = {keyword.arg: keyword.value for keyword in text.keywords}
    if parameter in keywords:
        return keywords[parameter]
    if None in keywords or any(isinstance(node, ast.Starred) for node in text.args):
        return None
    names = [name for name in call.arguments if name not in (*keywords, "kwargs")]
    if names[:1] == ["self"] and len(names) > len(text.args):
        del names[0]
    is_plain = len(names) == len(text.args) and parameter in names and "args" not in names
    return text.args[names.index(parameter)] if is_plain else None


def _may_be_none(source: Source, node: ast.expr | None) -> bool:
    """By what the text says of it. An option that the run did not have may make it so."""
    if isinstance(node, ast.IfExp):
        return _may_be_none(source, node.body) or _may_be_none(source, node.orelse)
    if not isinstance(node, ast.Name):
        return isinstance(node, ast.Constant) and node.value is None
    function = source.function_of(node)
    tests = (each for each in ast.walk(function or source.tree) if isinstance(each, ast.If))
    for each in tests:
        test = ast.unparse(each.test)
        if test == f"{node.id} is None" and node.id in flow.always_writes(*each.body):
            return False
        if test == f"{node.id} is not None" and node in flow.walk_scope(*each.body):
            return False
    values: list[ast.expr | None] = list(definitions(source, node))
    if function:
        given = function.args
        positional = zip(reversed(given.args), reversed(given.defaults), strict=False)
        defaults = [*positional, *zip(given.kwonlyargs, given.kw_defaults, strict=True)]
        values = [value for each, value in defaults if each.arg == node.id] + values
    latest = values and values[-1] and source.enclosing(values[-1], ast.Assign)
    is_certain = latest and source.parents[latest] in source.ancestors(node)
    return any(_may_be_none(source, value) for value in (values[-1:] if is_certain else values))


def of_recompiles(plan: Callable[[Cause], Iterator[Edit | str]]) -> Planner:
    @functools.wraps(plan)
    def planner(case: Case) -> Iterator[Edit | str]:
        if case.finding.topic == "recompile":
            yield from plan(Cause(case))

    return planner
