"""Writes a split function back into its file, and moves torch.compile to its kernels."""

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence

from irscope.trying.draft import OBSERVED
from irscope.trying.edit import Case
from irscope.trying.edits import flow
from irscope.trying.edits.effects import Scope, asks_if_compiling, holder
from irscope.trying.edits.spelling import UnsafeError
from irscope.trying.edits.split import Kernel, Splitter
from irscope.trying.edits.steps import codes_of, top_line
from irscope.trying.names import full_name, module_name
from irscope.trying.run import Compile
from irscope.trying.source import Function, Source, Splice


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


def _receiver(source: Source, function: Function, binding: str) -> str | None:
    """The name through which a method calls another: its self, its cls, or its class."""
    owner = source.parents[function]
    if not isinstance(owner, ast.ClassDef):
        return None
    given = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
    is_nested = isinstance(source.parents[owner], ast.ClassDef)
    is_hidden = is_nested or owner.name in flow.local_names(function)
    if names := [owner.name] * (not is_hidden) if binding == "staticmethod" else given:
        return names[0]
    raise UnsafeError("the method has no name through which to call another")


class Division:
    """A compiled function, split. Raises UnsafeError if it cannot be."""

    def __init__(self, scope: Scope, as_tensors: bool) -> None:
        self.source, self.function = source, function = scope.source, scope.function
        _check_splittable(function)
        decorators = {holder(each) for each in function.decorator_list}
        self.binding = min(decorators & {"staticmethod", "classmethod"}, default="")
        self.receiver = _receiver(source, function, self.binding)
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
        if asks_if_compiling(ast.parse(self.outer)):
            raise UnsafeError("it asks whether it is being compiled")

    def compiled_statements(self) -> list[ast.stmt]:
        return [each for kernel in self.kernels for each in ast.parse(kernel.body).body]

    def _declaring(self, body: str) -> str:
        written = set(flow.writes(ast.parse(body)))
        kept = [each for each in self.declared if written & set(each.names)]
        return "".join(codes_of(self.source, kept)) + body

    def _definition(self, kernel: Kernel, decorator: str) -> str:
        outer, inner = map(self.source.indent, (self.function, self.body[0]))
        bound = [self.receiver] if self.receiver and self.binding != "staticmethod" else []
        parameters = ", ".join(bound + kernel.parameters)
        decorator = f"@{self.binding}\n" * bool(self.binding) + decorator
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
        # What staticmethod gives is no function, so the decorator goes below it.
        at = source.line_starts[function.lineno - 1] if self.binding else first
        needs_torch = f"{self.torch}." in body + outer
        return [
            *self.imports * needs_torch,
            Splice(source.path, above, first, kernels + lead),
            Splice(source.path, at, at, textwrap.indent(outer, source.indent(function))),
            Splice(source.path, start, end, body),
        ]


def compile_decorator(source: Source, function: Function) -> ast.expr | None:
    for each in function.decorator_list:
        parts = [each, *([each.func, *each.args[:1]] if isinstance(each, ast.Call) else [])]
        if any(full_name(source, part) == "torch.compile" for part in parts):
            return each
    return None


def _is_optional(source: Source, call: ast.Call) -> bool:
    """Whether some runs compile nothing there, as those with --no-compile do not."""
    tests = (getattr(each, "test", None) for each in source.ancestors(call))
    return any(test and "__main__" not in source.code(test) for test in tests)


def _is_also_used_as_it_is(source: Source, call: ast.Call, function: Function) -> bool:
    """As the eager side of a comparison is, or by torch.jit."""
    if function.name in flow.writes(source.parents[call]):
        return False
    uses = (node for node in ast.walk(source.tree) if getattr(node, "id", "") == function.name)
    return any(node not in call.args for node in uses)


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
    if _is_optional(source, call) or _is_also_used_as_it_is(source, call, division.function):
        return None
    options = ", ".join(map(source.code, call.keywords))
    decorator = f"@{division.torch}.compile{f'({options})' * bool(options)}\n"
    statement = source.parents[call]
    if use.is_module and holder(call) == "compile" and not call.args:
        if isinstance(statement, ast.Expr) and len(flow.block_of(source, statement)) > 1:
            return decorator, source.remove(statement)
        return None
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


def placements(
    case: Case, use: Compile, division: Division, helpers: Sequence[Division] = ()
) -> Iterator[list[Splice]]:
    """The ways to have the kernels compiled, and the outer function and its helpers not."""
    source, function = division.source, division.function

    def compiled_by(decorator: str) -> list[Splice]:
        inner = (splice for each in helpers for splice in each.splices(decorator, ""))
        return [*division.splices(decorator, f"{OBSERVED}\n"), *inner]

    if decorator := compile_decorator(source, function):
        start, end = (
            source.line_starts[decorator.lineno - 1],
            source.line_starts[decorator.end_lineno or 0],
        )
        line = textwrap.dedent(source.text[start:end].replace(source.newline, "\n"))
        yield [*compiled_by(line), Splice(source.path, start, end, "")]
        return
    if unwrapped := _unwrapped(case, use, division):
        yield [*division.imports, *compiled_by(unwrapped[0]), unwrapped[1]]
    if not helpers:
        yield division.splices("", f"@{division.torch}.compiler.disable(recursive=False)\n")
