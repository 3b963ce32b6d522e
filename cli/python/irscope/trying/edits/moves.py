"""Edits that take prints, timers, bookkeeping and untraceable calls out of compiled code."""

import ast
import copy
import re
from collections.abc import Iterator

from irscope.trying.edit import Case, Edit
from irscope.trying.edits import branches, flow
from irscope.trying.edits.division import Division, compile_decorator, placements
from irscope.trying.edits.effects import TRACED_MODULES, Scope, calls_in, holder, mentions
from irscope.trying.edits.spelling import UnsafeError
from irscope.trying.edits.steps import blocks_of, header_of
from irscope.trying.run import Compile, Finding
from irscope.trying.source import Function, Source, Splice

# Breaks at a call that no graph can hold.
CALLS = {"file", "progress-bar", "lock", "context-variable", "python-random", "numpy", "method"}
CALLS |= {"native-function", "skipped-function", "builtin", "context-manager", "scheduler"}
CALLS |= {"python-result", "deepcopy", "generator-argument", "other"}
# Breaks at a statement that may be no part of the tensor work.
STATEMENTS = {"print", "print-options", "logger", "warning", "text", "clock", "seed", "item"}
STATEMENTS |= {"float-list", "branch", "random-branch"}
OF_PYTHON = {"value", "length", "identity", "type", "other"}
# They compile in the length of a list, or the value of a number.
WALKS = re.compile(r"len|sum|round|math\.\w+|torch\.(stack|cat|concat)")
FEW_RECOMPILES = 2  # are not worth a loop that runs as Python


def changing_name(finding: Finding) -> str | None:
    """`stats` for a recompile over G['stats']['calls'], and `calls` for one over self.calls."""
    text = finding.record.get("input") or ""
    guard = finding.json.get("raw") or ""
    is_of_int = finding.key == "shape-relation" and not re.search(r"\.(size|stride)\(", guard)
    is_of_python = is_of_int or finding.key in OF_PYTHON
    if finding.topic != "recompile" or not is_of_python or "___stack" in text:
        return None
    names = re.findall(r"\w+", re.sub(r"\[.*?\]", "", re.sub(r"^[GL]\['(\w+)'\]", r"\1", text)))
    return names[-1] if names else None


def _causes(finding: Finding) -> list[Finding]:
    """Recompiles that look intended come as one finding, with a record for each."""
    if finding.topic != "recompile" or finding.place:
        return [finding]
    return [
        Finding(
            finding.json
            | {key: record.get(key) for key in ("function", "location")}
            | {"key": record.get("kind", finding.key), "records": [record]}
        )
        for record in finding.json["records"]
    ]


def changing_names(case: Case) -> set[str]:
    causes = (cause for each in [case.finding, *case.run.findings] for cause in _causes(each))
    return {name for cause in causes if (name := changing_name(cause))}


def _untraced_callees(scope: Scope, statement: ast.stmt) -> set[str]:
    """What a break at this statement may be due to."""
    parts: list[ast.AST] = [*header_of(statement)] if blocks_of(statement) else [statement]
    calls = [
        call
        for call in calls_in(*parts)
        if scope.name(call.func).split(".")[0] not in TRACED_MODULES
        and not scope.is_tensor_method(call)
        and not scope.is_readback(call)
    ]
    if isinstance(statement, ast.With):
        return {ast.unparse(each) for each in parts}
    if any(map(scope.effect, calls)):
        return set()
    imported = [call for call in calls if scope.is_imported(call.func)]
    plain = [call for call in calls if not any(map(scope.is_tensor, call.args))]
    return {ast.unparse(call.func) for call in imported or plain or calls}


def _is_in_context_manager(case: Case) -> bool:
    found = case.statement()
    function = found and found[0].function_of(found[1])
    return function is not None and getattr(function, "name", "") in ("__enter__", "__exit__")


def _pin_walks(scope: Scope, name: str) -> None:
    """Keeps outside the loops and calls that would be traced anew for each value."""
    for node in flow.walk_scope(*scope.function.body):
        if isinstance(node, ast.For) and name in mentions(node.iter):
            scope.untraced.add(ast.unparse(node.iter))
    for call in calls_in(*scope.function.body):
        if WALKS.fullmatch(scope.name(call.func)) and name in mentions(*call.args[:1]):
            scope.pinned.add(ast.unparse(call))


def _note_breaks(case: Case, scope: Scope) -> None:
    for finding in case.run.findings or [case.finding]:
        found = finding.place and case.statement(finding.place)
        if (
            finding.topic == "breaks"
            and finding.key in CALLS
            and found
            and found[0] is scope.source
        ):
            scope.untraced |= _untraced_callees(scope, found[1])


def _scope_of(
    case: Case, use: Compile, source: Source, function: Function, is_pinned: bool
) -> Scope:
    calls = [call for call in case.run.calls if call.definition == use.definition]
    tensors = {
        name
        for call in calls
        for name, facts in call.arguments.items()
        if any("dtype" in each for each in [facts, *facts.get("items", {}).values()])
    }
    scope = Scope(source, function, tensors)
    _note_breaks(case, scope)
    if _is_in_context_manager(case):
        withs = (node for node in ast.walk(function) if isinstance(node, ast.With))
        managers = map(ast.unparse, (each for node in withs for each in header_of(node)))
        scope.untraced |= {each for each in managers if not each.startswith("torch.")}
    if is_pinned and (name := changing_name(case.finding)):
        _pin_walks(scope, name)
    elif is_pinned and (found := case.statement()):
        if blocks_of(found[1]) or any(map(scope.is_readback, ast.walk(found[1]))):
            scope.pinned.add(ast.unparse(found[1]))
        else:
            scope.untraced |= _untraced_callees(scope, found[1])
    scope.tensors = tensors
    scope.learn(*function.body)
    return scope


def _compiled_functions(case: Case) -> Iterator[tuple[Compile, Source, Function]]:
    """The one in which the finding lies, or those that may reach the helper in which it does."""
    found = case.statement()
    inner = found and (
        found[1] if isinstance(found[1], Function) else found[0].function_of(found[1])
    )
    manager = found and found[0].enclosing(found[1], ast.ClassDef)
    functions = [
        (use, *defined)
        for use in case.compiles()
        if use.definition and (defined := case.statement(use.definition))
    ]
    if manager and _is_in_context_manager(case):
        functions = [each for each in functions if manager.name in mentions(each[2])] or functions
    for use, source, function in functions:
        if isinstance(function, ast.FunctionDef):
            reached = [function, *_scope_of(case, use, source, function, False).reached(function)]
            if not found or inner in reached or _is_in_context_manager(case):
                yield use, source, function


def _divide(case: Case, start: Scope, as_tensors: bool) -> Division:
    """Of the values that cause recompiles, those that the tensor work needs are left to it."""
    changing = changing_names(case)
    while True:
        scope = copy.copy(start)
        scope.tensors, scope.locals = set(start.tensors), set(start.locals)
        scope.changing = changing - scope.tensors
        division = Division(scope, as_tensors)
        if not (needed := changing & mentions(*division.compiled_statements())):
            return division
        changing -= needed


def _is_moved(case: Case, division: Division) -> bool:
    """Whether the finding's cause has left the compiled code."""
    scope, sorter = division.splitter.scope, division.splitter.sorter
    compiled = division.compiled_statements()
    if name := changing_name(case.finding):
        loops = (node for node in ast.walk(division.function) if isinstance(node, ast.For))
        if any(ast.unparse(each.iter) in scope.untraced for each in loops):
            return True  # the work may still use the count, as a symbol
        return name in scope.footprint(*division.body).uses - scope.footprint(*compiled).uses
    found = case.statement()
    if not found:  # it lies in a library
        had_effect = any(map(sorter.has_effect, division.body))
        return had_effect and not any(map(sorter.has_effect, compiled))
    statement, helper = found[1], found[0].function_of(found[1])
    if _is_in_context_manager(case):
        return any(
            isinstance(node, ast.With) and sorter.is_mixed(node)
            for node in ast.walk(division.function)
        )
    if helper is not division.function:
        return helper not in [each for node in compiled for each in scope.reached(node)]
    parts: list[ast.AST] = [*header_of(statement)] if blocks_of(statement) else [statement]
    if case.finding.key == "branch" and not sorter.belongs_outside(statement):
        return any(map(sorter.has_effect, parts))
    causes = [call for call in calls_in(*parts) if scope.effect(call) or scope.is_readback(call)]
    left = {ast.dump(call) for call in calls_in(*compiled)}
    is_known = bool(causes) or sorter.belongs_outside(statement) or sorter.is_mixed(statement)
    return is_known and not any(ast.dump(call) in left for call in causes)


def _branches_can_go(case: Case, division: Division, splices: list[Splice]) -> bool:
    """A drawn condition is worth a tensor only if a later edit can then choose with it."""
    draft = case.draft.edited(splices)
    source = draft.source(division.source.path)
    for node in ast.walk(source.tree) if source else ():
        if (
            isinstance(node, ast.If | ast.IfExp)
            and ast.unparse(node.test) in division.splitter.flags
        ):
            facts = {"key": "branch", "location": f"{division.source.path}:{node.lineno}"}
            finding = Finding(case.finding.json | facts | {"topic": "breaks"})
            plans = branches.plan_branch(Case(finding, case.run, draft))
            if not any(isinstance(each, Edit) for each in plans):
                return False
    return True


def _edits(case: Case, use: Compile, scope: Scope) -> Iterator[Edit]:
    offered: list[list[Splice]] = []
    for as_tensors in (True, False):
        division = _divide(case, scope, as_tensors)
        if not division.kernels or not _is_moved(case, division):
            return
        message = f"compile only the tensor work of {scope.function.name}"
        message += ", all of which its timer then covers" * division.splitter.widens_timer
        for splices in placements(case, use, division):
            if splices not in offered and _branches_can_go(case, division, splices):
                offered.append(splices)
                yield Edit(message, splices)


def _split(case: Case, is_pinned: bool = False) -> Iterator[Edit | str]:
    for use, source, function in _compiled_functions(case):
        try:
            yield from _edits(case, use, _scope_of(case, use, source, function, is_pinned))
        except UnsafeError as reason:
            # Other planners say better why these stay.
            if case.finding.topic != "recompile" and case.finding.key not in ("item", "branch"):
                yield str(reason)


def plan_split(case: Case) -> Iterator[Edit | str]:
    for cause in _causes(case.finding):
        is_break = cause.topic != "recompile" and cause.key in CALLS | STATEMENTS
        if is_break or changing_name(cause):
            yield from _split(Case(cause, case.run, case.draft))


def plan_loop_body(case: Case) -> Iterator[Edit | str]:
    """The last resort: the loop runs as Python, and calls its compiled body."""
    found = case.statement()
    is_in_loop = found and found[0].enclosing(found[1], ast.For, ast.While)
    if is_in_loop and case.finding.topic == "breaks" and case.finding.record.get("uncompiled"):
        yield from _split(case, is_pinned=True)


def plan_walks(case: Case) -> Iterator[Edit | str]:
    """The last resort for a count or a list that keeps changing: Python goes through it."""
    if changing_name(case.finding) and case.finding.json["cost"]["compiles"] > FEW_RECOMPILES:
        yield from _split(case, is_pinned=True)


def _divide_down_to(case: Case, outer: Scope, helper: Function) -> list[Division]:
    """The compiled function, the helper and all between them, with the calls that link them out."""
    scopes = [outer]
    for function in outer.reached(outer.function):
        if function is helper or helper in outer.reached(function):
            given = set(flow.parameters(function)) - {"self", "cls"}
            scopes.append(Scope(outer.source, function, given))
            _note_breaks(case, scopes[-1])
    for scope in scopes:
        for call in calls_in(*scope.function.body):
            bare = ast.Call(call.func, [ast.Name("argument")], [])
            if not scope.is_tensor_method(call) and helper in scope.reached(bare):
                scope.pinned.add(ast.unparse(call))
    return [_divide(case, scope, as_tensors=True) for scope in scopes]


def plan_helper_split(case: Case) -> Iterator[Edit | str]:
    """For a timer or an untraceable call amid a helper's own tensor work."""
    is_call = case.finding.topic == "breaks" and case.finding.key in CALLS | {"clock"}
    found = case.statement() if is_call else None
    helper = found and found[0].function_of(found[1])
    for use, source, function in _compiled_functions(case) if helper else ():
        if not helper or helper is function or function in source.ancestors(helper):
            continue
        try:
            outer, *inner = _divide_down_to(
                case, _scope_of(case, use, source, function, False), helper
            )
        except UnsafeError as reason:
            yield str(reason)
            continue
        own = next((each for each in inner if each.function is helper), None)
        if own and own.kernels and _is_moved(case, own):
            message = f"compile only the tensor work of {function.name} and of {helper.name}"
            message += ", all of which its timer then covers" * own.splitter.widens_timer
            yield from (Edit(message, each) for each in placements(case, use, outer, inner))


def plan_decorator_order(case: Case) -> Iterator[Edit | str]:
    """For a decorator that times or logs, and that torch.compile stands above."""
    found = case.statement() if case.finding.key in CALLS | STATEMENTS - {"branch"} else None
    if not found:
        return
    source = found[0]
    wrapping = [each.name for each in source.ancestors(found[1]) if isinstance(each, Function)][1:]
    splices: list[Splice] = []
    for function in (node for node in ast.walk(source.tree) if isinstance(node, Function)):
        decorators, compiler = function.decorator_list, compile_decorator(source, function)
        below = decorators[decorators.index(compiler) :] if compiler else []
        if last := max((p for p, each in enumerate(below) if holder(each) in wrapping), default=0):
            turned = [*below[1 : last + 1], below[0]]
            splices += map(source.replace, below, map(source.code, turned))
    if splices:
        yield Edit(f"apply {wrapping[-1]} outside torch.compile", splices)
