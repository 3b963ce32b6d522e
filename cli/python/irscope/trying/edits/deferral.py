"""Has prints and bookkeeping in helpers and submodules run once the compiled call has returned.

PyTorch's reorderable_logging_functions would be shorter, but it silently drops what an inlined
function prints.
"""

import ast
import itertools
import textwrap
from collections.abc import Iterator

from irscope.trying.edit import Case, Edit
from irscope.trying.edits import flow
from irscope.trying.edits.division import compile_decorator
from irscope.trying.edits.effects import Effect, Scope, mentions
from irscope.trying.edits.moves import STATEMENTS, changing_name, changing_names
from irscope.trying.edits.spelling import UnsafeError
from irscope.trying.edits.steps import Sorter, Step, codes_of, nodes, top_line
from irscope.trying.names import fresh_name, full_name, module_name
from irscope.trying.run import Compile
from irscope.trying.source import Function, Source, Splice

QUEUE = '''\
{queue} = []


def {defer}(function, *args):
    """Compiled code leaves the call for {run}."""
    if {torch}.compiler.is_compiling():
        {queue}.append((function, args))
    else:
        function(*args)


def {run}(*_):
    while {queue}:
        function, args = {queue}.pop(0)
        function(*args)


'''
WRAPPER = """\
def {wrap}(compiled):
    @{functools}.wraps(compiled, updated=())
    def call(*args, **kwargs):
        try:
            return compiled(*args, **kwargs)
        finally:
            {run}()

    return call


"""
NAMES = {"queue": "_deferred", "defer": "_defer", "run": "_run_deferred", "wrap": "_with_deferred"}


class Deferral:
    """Moves the outside steps of some functions to functions of their own, which are queued."""

    def __init__(self, source: Source, changing: set[str]) -> None:
        self.source, self.changing = source, changing
        self.names = {key: fresh_name(source, name) for key, name in NAMES.items()}
        self.definitions: list[str] = []
        self.splices: list[Splice] = []
        self.moved: list[tuple[Sorter, list[ast.stmt]]] = []
        self.kept: list[tuple[Scope, list[ast.stmt]]] = []

    def take(self, function: Function) -> None:
        is_method = isinstance(self.source.parents[function], ast.ClassDef)
        scope = Scope(
            self.source, function, {*flow.parameters(function)[is_method:]} - self.changing
        )
        scope.changing = self.changing
        body, sorter = function.body, Sorter(scope)
        codes = codes_of(self.source, body)
        rewritten = self._block(sorter, codes, set())
        self.kept.append((scope, ast.parse("".join(rewritten)).body))
        if rewritten != codes:
            start = self.source.line_starts[top_line(self.source, body[0]) - 1]
            end = self.source.line_starts[function.end_lineno or 0]
            text = textwrap.indent("".join(rewritten), self.source.indent(body[0]))
            self.splices.append(Splice(self.source.path, start, end, text))

    def _block(self, sorter: Sorter, codes: list[str], live: set[str]) -> list[str]:
        steps = [Step(code) for code in codes]
        rewritten: list[str] = []
        for is_outside, members in itertools.groupby(
            steps, lambda s: sorter.belongs_outside(s.node)
        ):
            group = list(members)
            later = steps[max(p for p, s in enumerate(steps) if s is group[-1]) + 1 :]
            needed = live | set(flow.inputs(*nodes(later)))
            if is_outside:
                rewritten += self._queue(sorter, group, needed)
                continue
            for step in group:
                inner = needed | set(flow.reads(*nodes(group)))
                rewrite = lambda codes, inner=inner: self._block(sorter, codes, inner)  # noqa: E731
                rewritten.append(
                    step.with_blocks(rewrite) if sorter.is_mixed(step.node) else step.code
                )
        return rewritten

    def _queue(self, sorter: Sorter, group: list[Step], live: set[str]) -> list[str]:
        scope, block = sorter.scope, nodes(group)
        written, footprint = flow.writes(*block), scope.footprint(*block)
        closed_over = self.source.function_of(scope.function)
        if (
            flow.jumps(*block)
            or any(isinstance(node, ast.Raise) for node in flow.walk_scope(*block))
            or set(written) & live
            or footprint.effects - {Effect.OUTPUT, Effect.QUERY}
            or footprint.writes_tensors
            or any(name == "super" or name.startswith("__") for name in mentions(*block))
            or (closed_over and set(written) - scope.locals)
        ):
            return [step.code for step in group]
        steps = sorter.steps([step.code for step in group])
        outside = [step for step in steps if step.is_outside]
        work = [step for step in steps if not step.is_outside]
        visible = scope.locals | set(flow.local_names(closed_over) if closed_over else ())
        needed = [name for name in flow.inputs(*nodes(outside)) if name in visible]
        owner = self.source.enclosing(scope.function, ast.ClassDef)
        words = [owner.name.lower(), scope.function.name] if owner else [scope.function.name]
        earlier = sum(each is sorter for each, _ in self.moved)
        words += [str(earlier + 1)] * bool(earlier)
        name = fresh_name(self.source, "_".join(["_report", *(w.strip("_") for w in words)]))
        shared = ", ".join(each for each in written if each not in scope.locals)
        body = f"global {shared}\n" * bool(shared) + "".join(s.code for s in outside).lstrip("\n")
        self.definitions.append(
            f"def {name}({', '.join(needed)}):\n{textwrap.indent(body, '    ')}\n\n"
        )
        self.moved.append((sorter, nodes(outside)))
        return [*(s.code for s in work), f"{self.names['defer']}({', '.join([name, *needed])})\n"]

    def check(self) -> None:
        """What is put off must not depend on what stays, nor that on it."""
        for sorter, block in self.moved:
            ours = sorter.scope.footprint(*block)
            for scope, body in self.kept:
                scope.functions[self.names["defer"]] = [scope.function]  # it may be given self
                theirs = scope.footprint(*body, is_deep=False)
                if ours.conflicts(theirs) or (
                    theirs.writes_tensors and any(map(sorter.sees_writes, block))
                ):
                    raise UnsafeError("what it reads or changes is used by the work that follows")

    def is_used(self, names: set[str]) -> set[str]:
        return names & mentions(*(node for _, body in self.kept for node in body))


def _functions_under(case: Case, use: Compile, source: Source) -> list[Function]:
    """Those of this file that the compiled function may run."""
    found = use.definition and case.statement(use.definition)
    if found and found[0] is source and isinstance(found[1], Function):
        entries = [found[1]]
    elif use.is_module or found:
        site = case.statement(use.stack[0]) if use.stack else None
        classes = [node for node in ast.walk(source.tree) if isinstance(node, ast.ClassDef)]
        named = [each for each in classes if site and each.name in mentions(site[1])]
        functions = (f for each in named or classes for f in each.body if isinstance(f, Function))
        entries = [each for each in functions if each.name == "forward"]
    else:
        return []
    reached = (each for entry in entries for each in Scope(source, entry, set()).reached(entry))
    return list(dict.fromkeys([*entries, *reached]))


def _draining(case: Case, use: Compile, deferral: Deferral) -> Splice:
    """Has the queue emptied after each call of what torch.compile made there."""
    source, names = deferral.source, deferral.names
    frame = case.own_frame(use.stack)
    statement = frame and frame[0] is source and source.statement_at(frame[1].line)
    if isinstance(statement, Function) and (decorator := compile_decorator(source, statement)):
        code = f"{names['wrap']}\n{source.indent(statement)}@{source.code(decorator)}"
        return source.replace(decorator, code)
    call = statement and frame and source.call_at(frame[1])
    if call and call.args and full_name(source, call.func) == "torch.compile":
        if not use.is_module:
            return source.replace(call, f"{names['wrap']}({source.code(call)})")
        is_named = isinstance(statement, ast.Assign) and statement.value is call
        if isinstance(statement, ast.Assign) and is_named and source.stands_alone(statement):
            hook = f"register_forward_hook({names['run']}, always_call=True)"
            line = f"{source.indent(statement)}{source.code(statement.targets[0])}.{hook}"
            if ".forward(" not in source.text.replace("super().forward(", ""):
                return source.replace(statement, f"{source.code(statement)}\n{line}")
    raise UnsafeError("there is no place after the compiled call in which to run it")


def _refuse_unseen_compiles(case: Case, source: Source) -> None:
    """Code that they compile could fill the queue, and nothing would empty it."""
    frames = (place for use in case.run.compiles for place in use.stack)
    seen = {found[1] for place in frames if (found := case.statement(place))}
    for each in (source, *case.draft.importers(source)):
        for node in ast.walk(each.tree):
            is_use = isinstance(node, ast.Call) and full_name(each, node.func) == "torch.compile"
            if (
                is_use
                and getattr(node, "args", None)
                and each.enclosing(node, ast.stmt) not in seen
            ):
                raise UnsafeError(f"{each.path.name} may also compile it, where this run did not")


def _defer(source: Source, functions: list[Function], changing: set[str]) -> Deferral:
    while True:
        deferral = Deferral(source, changing)
        for function in functions:
            if not any(each in functions for each in source.ancestors(function)):
                deferral.take(function)
        if not (needed := deferral.is_used(changing)):
            return deferral
        changing = changing - needed


def _is_moved(case: Case, statement: ast.stmt, deferral: Deferral) -> bool:
    if name := changing_name(case.finding):
        return name in deferral.changing and any(name in mentions(*b) for _, b in deferral.moved)
    kept = (node for _, body in deferral.kept for node in flow.walk_scope(*body))
    is_touched = any(
        s.start <= deferral.source.span(statement)[0] < s.end for s in deferral.splices
    )
    return is_touched and ast.dump(statement) not in map(ast.dump, kept)


def plan_deferral(case: Case) -> Iterator[Edit | str]:
    is_break = case.finding.topic != "recompile" and case.finding.key in STATEMENTS | {"file"}
    found = case.statement() if is_break or changing_name(case.finding) else None
    if not found:
        return
    source, statement = found
    under = [(use, _functions_under(case, use, source)) for use in case.compiles()]
    ours = next((each for _, each in under if source.function_of(statement) in each), None)
    try:
        deferral = _defer(source, ours or [], changing_names(case))
    except UnsafeError:
        return
    if not ours or not _is_moved(case, statement, deferral):
        return
    try:
        deferral.check()
        _refuse_unseen_compiles(case, source)
        edited = {sorter.scope.function for sorter, _ in deferral.moved}
        drains = [_draining(case, use, deferral) for use, each in under if edited & set(each)]
    except UnsafeError as reason:
        yield str(reason)
        return
    torch, imports = module_name(source)
    is_wrapped = any(deferral.names["wrap"] in each.text for each in drains)
    functools, more = module_name(source, "functools")
    imports += more * is_wrapped
    # One place for all, so that edits which are tried together share the queue.
    top = next(
        each for each in source.tree.body if any(isinstance(n, Function) for n in ast.walk(each))
    )
    at = source.insert_before(top, "").start
    names = deferral.names | {"torch": torch, "functools": functools}
    shared = [each.format(**names) for each in (QUEUE, WRAPPER * is_wrapped)]
    definitions = [Splice(source.path, at, at, text) for text in shared + deferral.definitions]
    message = "run its prints and bookkeeping after the compiled call"
    yield Edit(message, [*imports, *definitions, *deferral.splices, *drains])
