"""Edits that take prints, timers, bookkeeping and untraceable calls out of compiled code."""

import ast
import re
import textwrap
from collections.abc import Iterator

from irscope.trying.draft import OBSERVED
from irscope.trying.edit import Case, Edit
from irscope.trying.edits import flow
from irscope.trying.edits.effects import TRACED_MODULES, Scope, calls_in, holder, mentions
from irscope.trying.edits.split import Kernel, Splitter
from irscope.trying.edits.steps import Step, UnsafeError, blocks_of, codes_of, header_of, top_line
from irscope.trying.names import full_name, module_name
from irscope.trying.run import Compile, Finding
from irscope.trying.source import Function, Source, Splice

# Breaks at a call that no graph can hold.
CALLS = {"file", "progress-bar", "lock", "context-variable", "python-random", "numpy", "method"}
CALLS |= {"native-function", "skipped-function", "builtin", "context-manager", "scheduler"}
CALLS |= {"python-result", "deepcopy"}
# Breaks at a statement that may be no part of the tensor work.
STATEMENTS = {"print", "print-options", "logger", "warning", "text", "clock", "seed", "item"}
STATEMENTS |= {"float-list", "branch", "random-branch"}
OF_PYTHON = {"value", "length", "identity", "type", "other"}


def changing_name(finding: Finding) -> str | None:
    """`stats` for a recompile over G['stats']['calls'], and `calls` for one over self.calls."""
    text = finding.record.get("input") or ""
    if finding.topic != "recompile" or finding.key not in OF_PYTHON or "___stack" in text:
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


def scope_of(case: Case, use: Compile, source: Source, function: Function) -> Scope:
    calls = [call for call in case.run.calls if call.definition == use.definition]
    tensors = {
        name
        for call in calls
        for name, facts in call.arguments.items()
        if any("dtype" in each for each in [facts, *facts.get("items", {}).values()])
    }
    scope = Scope(source, function, tensors)
    for finding in case.run.findings or [case.finding]:
        found = finding.place and case.statement(finding.place)
        if finding.key in CALLS and found and found[0] is source:
            scope.untraced |= _untraced_callees(scope, found[1])
    scope.tensors = tensors
    scope.learn(*function.body)
    return scope


def compiled_function(case: Case) -> tuple[Compile, Source, Function] | None:
    """The one in which the finding lies, or which calls the helper in which it does."""
    found = case.statement()
    inner = found and (
        found[1] if isinstance(found[1], Function) else found[0].function_of(found[1])
    )
    for use in case.compiles():
        defined = use.definition and case.statement(use.definition)
        if not defined or not isinstance(defined[1], ast.FunctionDef):
            continue
        source, function = defined[0], defined[1]
        is_named = (case.finding.json["function"] or "").split(".")[-1] == function.name
        if (
            not found
            or function is inner
            or is_named
            or (inner and inner.name in mentions(function))
        ):
            return use, source, function
    return None


def _check_splittable(function: Function) -> None:
    scope = list(flow.walk_scope(*function.body))
    if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in scope):
        raise UnsafeError("the function is a generator")
    if {"locals", "vars", "eval", "exec"} & set(flow.reads(function)):
        raise UnsafeError("the function may look its locals up by name")
    bindings = [node.id for node in scope if isinstance(node, ast.Name) and flow.writes(node)]
    bindings += flow.parameters(function)
    for name in flow.reads(*(node for node in scope if isinstance(node, flow.Closure))):
        if bindings.count(name) > 1:
            raise UnsafeError(f"an inner function shares `{name}`, which is rebound")


class Division:
    """A compiled function, split. Raises UnsafeError if it cannot be."""

    def __init__(self, scope: Scope, as_tensors: bool) -> None:
        self.source, self.function = source, function = scope.source, scope.function
        _check_splittable(function)
        decorators = {holder(each) for each in function.decorator_list}
        self.is_method = isinstance(source.parents[function], ast.ClassDef)
        if self.is_method and (
            decorators & {"staticmethod", "classmethod"} or not function.args.args
        ):
            raise UnsafeError("the method has no self through which to call another")
        self.receiver = function.args.args[0].arg if self.is_method else None
        self.torch, self.imports = module_name(source)
        self.body = function.body[ast.get_docstring(function) is not None :]
        self.declared = [s for s in self.body if isinstance(s, ast.Global | ast.Nonlocal)]
        everywhere = flow.walk_scope(*self.body)
        if sum(isinstance(n, ast.Global | ast.Nonlocal) for n in everywhere) > len(self.declared):
            raise UnsafeError("a name is declared global inside a block")
        self.splitter = Splitter(scope, self.receiver, self.torch if as_tensors else None)
        codes = codes_of(source, [each for each in self.body if each not in self.declared])
        self.outer = "".join(self.splitter.block(codes, set(flow.parameters(function)), set()))
        self.kernels = self.splitter.kernels

    def compiled_nodes(self) -> list[ast.AST]:
        return [ast.parse(kernel.body) for kernel in self.kernels]

    def _declaring(self, body: str) -> str:
        written = set(flow.writes(ast.parse(body)))
        kept = [each for each in self.declared if written & set(each.names)]
        return "".join(codes_of(self.source, kept)) + body

    def _definition(self, kernel: Kernel, decorator: str) -> str:
        outer, inner = map(self.source.indent, (self.function, self.body[0]))
        parameters = ", ".join([self.receiver or ""] * self.is_method + kernel.parameters)
        head = textwrap.indent(f"{decorator}def {kernel.name}({parameters}):\n", outer)
        above = top_line(self.source, self.function)
        gap = sum(not self.source.line(above + each).strip() for each in (0, 1))
        gap = 1 if outer else max(gap, 1)
        return head + textwrap.indent(self._declaring(kernel.body), inner) + "\n" * gap

    def splices(self, inner: str, outer: str) -> list[Splice]:
        """Given the decorator lines that the kernels and the outer function gain."""
        source, function = self.source, self.function
        above = source.insert_before(function, "").start
        first = source.line_starts[source.first_line(function) - 1]
        start = source.line_starts[top_line(source, self.body[0]) - 1]
        end = source.line_starts[function.end_lineno or 0]
        kernels = "".join(self._definition(kernel, inner) for kernel in self.kernels)
        lead = source.text[above:first].replace(source.newline, "\n")
        body = textwrap.indent(self._declaring(self.outer), source.indent(self.body[0]))
        head = kernels + lead + textwrap.indent(outer, source.indent(function))
        needs_torch = f"{self.torch}." in body + outer
        return [
            *self.imports * needs_torch,
            Splice(source.path, above, first, head),
            Splice(source.path, start, end, body),
        ]


def compile_decorator(source: Source, function: Function) -> ast.expr | None:
    for each in function.decorator_list:
        parts = [each, *([each.func, *each.args[:1]] if isinstance(each, ast.Call) else [])]
        if any(full_name(source, part) == "torch.compile" for part in parts):
            return each
    return None


def _unwrapped(case: Case, use: Compile, division: Division) -> tuple[str, Splice] | None:
    """For `torch.compile(f, ...)`: a decorator with its options, and the change to plain `f`."""
    frame = case.own_frame(use.stack)
    call = frame and frame[0].call_at(frame[1])
    sites = {
        tuple(each.stack[:1]) for each in case.run.compiles if each.definition == use.definition
    }
    if not frame or not call or len(sites) > 1 or flow.reads(*call.keywords):
        return None
    source = frame[0]
    options = ", ".join(map(source.code, call.keywords))
    decorator = f"@{division.torch}.compile{f'({options})' * bool(options)}\n"
    statement = source.parents[call]
    if use.is_module and holder(call) == "compile" and not call.args:
        is_alone = isinstance(statement, ast.Expr) and len(flow.block_of(source, statement)) > 1
        return (decorator, source.remove(statement)) if is_alone else None  # type: ignore[arg-type]
    if full_name(source, call.func) != "torch.compile" or len(call.args) != 1:
        return None
    # The wrapper puts its name into a checkpoint's keys, in whichever file that is saved.
    texts = [each[0].text for place in use.stack if (each := case.own_frame([place]))]
    if use.is_module and re.search(r"_orig_mod|state_dict|named_|\.save\(", "".join(texts)):
        return None
    target = source.code(call.args[0])
    if (
        isinstance(statement, ast.Assign)
        and source.code(statement.targets[0]) == target
        and len(flow.block_of(source, statement)) > 1
        and source.stands_alone(statement)
    ):
        return decorator, source.remove(statement)
    return decorator, source.replace(call, target)


def _placements(case: Case, use: Compile, division: Division) -> Iterator[list[Splice]]:
    """The ways to have the kernels compiled, and the outer function not."""
    source, function = division.source, division.function
    if decorator := compile_decorator(source, function):
        start, end = (
            source.line_starts[decorator.lineno - 1],
            source.line_starts[decorator.end_lineno or 0],
        )
        line = textwrap.dedent(source.text[start:end].replace(source.newline, "\n"))
        yield [*division.splices(line, f"{OBSERVED}\n"), Splice(source.path, start, end, "")]
        return
    if unwrapped := _unwrapped(case, use, division):
        yield [*division.imports, *division.splices(unwrapped[0], f"{OBSERVED}\n"), unwrapped[1]]
    yield division.splices("", f"@{division.torch}.compiler.disable(recursive=False)\n")


def _divide(
    case: Case, use: Compile, source: Source, function: Function, as_tensors: bool
) -> Division:
    """Of the values that cause recompiles, those that the tensor work needs are left to it."""
    changing = changing_names(case)
    while True:
        scope = scope_of(case, use, source, function)
        scope.changing = changing - scope.tensors
        division = Division(scope, as_tensors)
        if not (needed := changing & mentions(*division.compiled_nodes())):
            return division
        changing -= needed


def _is_moved(case: Case, division: Division) -> bool:
    """Whether the finding's cause has left the compiled code."""
    scope, sorter = division.splitter.scope, division.splitter.sorter
    compiled = division.compiled_nodes()
    if name := changing_name(case.finding):
        reached = scope.footprint(
            *(s for each in division.kernels for s in Step(each.body).source.tree.body)
        )
        return name in scope.footprint(*division.body).uses - reached.uses
    found = case.statement()
    if not found:
        return any(map(sorter.has_effect, division.body)) and not any(
            map(sorter.has_effect, compiled)
        )
    helper = found[0].function_of(found[1])
    if helper is not division.function:
        return helper is not None and helper.name not in mentions(*compiled)
    parts: list[ast.AST] = [*header_of(found[1])] if blocks_of(found[1]) else [found[1]]
    if case.finding.key == "branch" and not sorter.belongs_outside(found[1]):
        return any(map(sorter.has_effect, parts))
    causes = [c for c in calls_in(*parts) if scope.effect(c) or scope.is_readback(c)]
    left = {ast.dump(call) for call in calls_in(*compiled)}
    is_known = bool(causes) or sorter.belongs_outside(found[1]) or sorter.is_mixed(found[1])
    return is_known and not any(ast.dump(call) in left for call in causes)


def _split(case: Case) -> Iterator[Edit | str]:
    finding = case.finding
    is_break = finding.topic in ("breaks", "failures") and finding.key in CALLS | STATEMENTS
    found = compiled_function(case) if is_break or changing_name(finding) else None
    if not found:
        return
    offered: list[list[Splice]] = []
    for as_tensors in (True, False):
        try:
            division = _divide(case, *found, as_tensors)
        except UnsafeError as reason:
            if is_break and finding.key not in ("item", "branch"):
                yield str(reason)
            return
        if not division.kernels or not _is_moved(case, division):
            return
        message = f"compile only the tensor work of {found[2].name}"
        message += ", all of which its timer then covers" * division.splitter.widens_timer
        for splices in _placements(case, found[0], division):
            if splices not in offered:
                offered.append(splices)
                yield Edit(message, splices)


def plan_split(case: Case) -> Iterator[Edit | str]:
    for cause in _causes(case.finding):
        yield from _split(Case(cause, case.run, case.draft))
