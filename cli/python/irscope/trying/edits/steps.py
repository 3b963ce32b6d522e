"""Takes a function's body apart into steps, each either tensor work or meant for outside."""

import ast
import functools
import itertools
import keyword
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from irscope.trying.edits import flow
from irscope.trying.edits.effects import (
    GROWING_METHODS,
    METADATA,
    OUTPUT_METHODS,
    Effect,
    Scope,
    asks_if_compiling,
    calls_in,
    holder,
    mentions,
    stores_in,
)
from irscope.trying.edits.spelling import UnsafeError
from irscope.trying.names import used_names
from irscope.trying.source import Source, Splice

Compound = ast.If | ast.For | ast.While | ast.With | ast.Try
Arithmetic = ast.BinOp | ast.UnaryOp | ast.Compare
# Their results share no memory with what they are given.
FRESH = re.compile(r"mean|sum|std|var|norm|a?(rg)?(max|min)|abs|any|all|clone|\w+_loss|\w+entropy")


@dataclass(frozen=True)
class Step:
    code: str  # a statement, unindented, with the comments and blank lines above it
    is_outside: bool = False

    @functools.cached_property
    def source(self) -> Source:
        return Source(Path(), self.code.encode())

    @property
    def node(self) -> ast.stmt:
        return self.source.tree.body[0]

    def replaced(self, codes: dict[ast.expr, str]) -> "Step":
        splices = [self.source.replace(node, code) for node, code in codes.items()]
        for field in {self.source.enclosing(node, ast.FormattedValue) for node in codes}:
            splices += _labelled(self.source, field) if field else []
        return Step(self.source.spliced(sorted(splices)).text, self.is_outside)

    def with_blocks(self, rewrite: Callable[[list[str]], list[str]]) -> str:
        """The code of a compound statement, with other statements in each block."""
        lines = self.code.splitlines(keepends=True)
        texts = [rewrite(codes_of(self.source, block)) for block in blocks_of(self.node)]
        for block, codes in reversed(list(zip(blocks_of(self.node), texts, strict=True))):
            span = slice(top_line(self.source, block[0]) - 1, block[-1].end_lineno)
            lines[span] = [textwrap.indent("".join(codes), self.source.indent(block[0]))]
        return "".join(lines)


def _labelled(source: Source, field: ast.FormattedValue) -> list[Splice]:
    """Spells {x=} as x={x!r}, so that its label stays when x is replaced."""
    start, end = source.span(field.value)
    if not (sign := re.match(r" *= *(?=[}!:])", source.text[end:])):
        return []
    opening, after = source.text.rindex("{", 0, start), end + sign.end()
    return [
        Splice(source.path, opening, opening, source.text[opening + 1 : after]),
        Splice(source.path, end, after, "!r" * (source.text[after] == "}")),
    ]


def nodes(steps: list[Step]) -> list[ast.stmt]:
    return [step.node for step in steps]


def blocks_of(node: ast.stmt) -> list[list[ast.stmt]]:
    """In the order of the text. An elif adds its own."""
    rest = getattr(node, "orelse", [])
    if isinstance(node, ast.If) and rest and rest[0].col_offset == node.col_offset:
        return [node.body, *blocks_of(rest[0])]
    handlers = [each.body for each in getattr(node, "handlers", [])]
    blocks = [getattr(node, "body", []), *handlers, rest, getattr(node, "finalbody", [])]
    return [block for block in blocks if block] if isinstance(node, Compound) else []


def header_of(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.With):
        return [item.context_expr for item in node.items]
    return [each for key in ("test", "iter") if (each := getattr(node, key, None))]


def top_line(source: Source, statement: ast.stmt) -> int:
    line = source.first_line(statement)
    while line > 1 and source.line(line - 1).strip()[:1] in ("", "#"):
        line -= 1
    return line


def codes_of(source: Source, block: Sequence[ast.stmt]) -> list[str]:
    codes = []
    for statement in block:
        if not source.stands_alone(statement):
            raise UnsafeError("statements share a line")
        numbers = range(top_line(source, statement), (statement.end_lineno or 0) + 1)
        lines = (source.line(number).rstrip("\r\n") for number in numbers)
        codes.append("".join(f"{line.removeprefix(source.indent(statement))}\n" for line in lines))
        if ast.dump(Step(codes[-1]).node) != ast.dump(statement):
            raise UnsafeError("a string spans lines, and would change with its indentation")
    return codes


def outermost(node: ast.AST, is_wanted: Callable[[ast.expr], bool]) -> Iterator[ast.expr]:
    """The largest such expressions, of those that are evaluated once whenever it is."""
    if isinstance(node, ast.expr) and is_wanted(node):
        yield node
        return
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Lambda | flow.Comprehension | ast.While | ast.Assert | flow.Closure):
        children = []
    elif isinstance(node, ast.IfExp | Compound):
        children = [*header_of(node)]
    elif isinstance(node, ast.BoolOp):
        children = [node.values[0]]
    for child in children:
        yield from outermost(child, is_wanted)


class Sorter:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.taken = used_names(scope.function) | set(scope.imports) | set(scope.functions)
        self.taken |= {*flow.writes(scope.source.tree), "max", "min", "sum", "abs", "any", "all"}
        self.python: set[str] = set()  # the names that outside steps bind
        self.fresh: set[str] = set()  # tensors that nothing writes into

    def new_name(self, wanted: str) -> str:
        options = itertools.chain(
            [wanted, f"{wanted}_value"], (f"{wanted}_{number}" for number in itertools.count(2))
        )
        name = next(n for n in options if n not in self.taken and not keyword.iskeyword(n))
        self.taken.add(name)
        self.scope.locals.add(name)
        return name

    # Which is which.

    def has_effect(self, node: ast.AST) -> bool:
        return any(map(self.scope.effect, calls_in(node)))

    def has_readback(self, node: ast.AST) -> bool:
        return any(map(self.scope.is_readback, ast.walk(node)))

    def is_python(self, node: ast.AST) -> bool:
        return self.has_effect(node) or bool(mentions(node) & (self.scope.changing | self.python))

    def is_operation(self, node: ast.AST) -> bool:
        is_index = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)
        is_operator = is_index or isinstance(node, ast.Call | ast.IfExp | Arithmetic)
        return is_operator and self.scope.is_tensor(node)

    def _feeds_work(self, names: list[str]) -> bool:
        return any(
            (self.is_operation(node) and mentions(node) & set(names))
            or (
                isinstance(node, ast.stmt)
                and mentions(*header_of(node)) & set(names)
                and self._steers(node)
            )
            for node in flow.walk_scope(*self.scope.function.body)
        )

    def _steers(self, node: ast.stmt) -> bool:
        leaves = [each for block in blocks_of(node) for each in block]
        return not leaves or not all(map(self.has_effect, leaves))

    def is_pinned(self, node: ast.AST) -> bool:
        return ast.unparse(node) in self.scope.pinned

    def belongs_outside(self, node: ast.stmt) -> bool:
        if asks_if_compiling(node):
            return False
        if self.is_pinned(node) or (isinstance(node, ast.Assign) and self.is_pinned(node.value)):
            return True
        if isinstance(node, Compound):
            leaves = [each for block in blocks_of(node) for each in block]
            filled = {holder(each) for each in stores_in(node)} & mentions(*header_of(node))
            if isinstance(node, ast.If) and filled and self.is_python(node.test):
                return True  # it fills a cache
            rest = [each for each in leaves if not self.belongs_outside(each)]
            is_marked = len(rest) < len(leaves) or any(map(self.is_python, header_of(node)))
            return is_marked and not any(map(self.has_work, rest))
        value = getattr(node, "value", None)
        if isinstance(node, flow.Closure | ast.Assert | ast.Raise) or not value:
            return isinstance(node, ast.Delete) and self.is_python(node)
        if self.scope.is_bookkeeping(node):
            return True
        if isinstance(node, ast.Expr):
            is_work = isinstance(value, ast.Call) and self.scope.is_tensor_method(value)
            return not is_work and (self.is_python(node) or self.has_readback(node))
        if stores := stores_in(node):
            is_work = any(self.scope.is_tensor(each.value) for each in stores)
            return not is_work and (self.is_python(node) or self.has_readback(node))
        if self.is_operation(value):
            return isinstance(value, ast.Call) and self.scope.effect(value) == Effect.RANDOM
        if self.has_readback(node) and not self.has_effect(node):
            return not self._feeds_work(flow.writes(node))
        return self.is_python(node)

    def sees_writes(self, node: ast.AST) -> bool:
        """Whether a write into some tensor could change what it reads."""
        if isinstance(node, ast.Attribute) and node.attr in METADATA:
            return False
        if isinstance(node, ast.Name | ast.Attribute) and self.scope.is_tensor(node):
            return not self.fresh.issuperset(flow.reads(node))
        if isinstance(node, ast.Attribute) and self.scope.name(node).startswith("self."):
            return holder(node) not in self.scope.changing and self._may_be_tensor(node)
        if self.scope.is_readback(node) and not mentions(node) & self.scope.tensors:
            return True
        return any(map(self.sees_writes, ast.iter_child_nodes(node)))

    def _may_be_tensor(self, node: ast.Attribute) -> bool:
        """An attribute that is only assigned to, or whose method is called, is not read."""
        methods = GROWING_METHODS | OUTPUT_METHODS
        is_method = node.attr in methods or node.attr in self.scope.functions
        return isinstance(node.ctx, ast.Load) and not is_method

    def has_work(self, node: ast.AST) -> bool:
        return any(map(self.is_operation, ast.walk(node)))

    def is_mixed(self, node: ast.stmt) -> bool:
        """Whether it is a compound statement with something in it that belongs outside."""
        leaves = [each for block in blocks_of(node) for each in block]
        if not leaves or any(map(asks_if_compiling, header_of(node))):
            return False
        return self.must_be_entered_outside(node) or any(
            self.belongs_outside(each) or self.has_effect(each) or self.is_mixed(each)
            for each in leaves
        )

    def must_be_entered_outside(self, node: ast.AST) -> bool:
        header = header_of(node)
        is_untraced = any(ast.unparse(each) in self.scope.untraced for each in header)
        return is_untraced or any(map(self.has_effect, header))

    # Taking apart.

    def steps(self, codes: list[str]) -> list[Step]:
        return [step for code in codes for step in self._separate(Step(code))]

    def _separate(self, step: Step) -> list[Step]:
        if self.belongs_outside(step.node):
            steps = self._extract(Step(step.code, True), self._is_tensor_part)
            self.python |= set(flow.writes(step.node)) - self.scope.tensors
            return steps
        if isinstance(step.node, ast.For | ast.With):
            return [step]
        return self._extract(step, self._is_python_part)

    def _is_tensor_part(self, node: ast.expr) -> bool:
        is_pure = not (self.is_python(node) or self.has_readback(node) or self.is_pinned(node))
        is_detach = holder(node) in ("detach", "cpu") and isinstance(node, ast.Call)
        return self.is_operation(node) and is_pure and not is_detach and not flow.writes(node)

    def _is_python_part(self, node: ast.expr) -> bool:
        if self.is_pinned(node):
            return True
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
            is_lookup = not self.scope.is_tensor(node.value)
            return is_lookup and bool(mentions(node) & self.scope.changing)
        if isinstance(node, ast.Call) and self.scope.effect(node):
            return True
        is_value = isinstance(node, ast.Call | ast.BinOp | ast.Compare)
        return is_value and self.has_effect(node) and not self.scope.is_tensor(node)

    def _extract(self, step: Step, is_wanted: Callable[[ast.expr], bool]) -> list[Step]:
        """Gives names to the parts that belong on the other side."""
        parts = list(outermost(step.node, is_wanted))
        if not step.is_outside and self._would_overtake(step, parts):
            return [step]
        names = {part: self.new_name(self._name_for(part)) for part in parts}
        steps: list[Step] = []
        for part, name in names.items():
            code = step.source.code(part)
            new = Step(
                f"{name} = {f'({code})' if chr(10) in code else code}\n", not step.is_outside
            )
            if step.is_outside:
                self.scope.tensors.add(name)
                is_fresh = isinstance(part, ast.BinOp | ast.Compare) or (
                    isinstance(part, ast.Call) and FRESH.fullmatch(holder(part.func))
                )
                self.fresh |= {name} if is_fresh else set()
                steps.append(new)
            else:
                steps += self._extract(new, self._is_tensor_part)
                (self.scope.tensors if self.scope.is_tensor(part) else self.python).add(name)
        return [*steps, step.replaced(names)]

    def _would_overtake(self, step: Step, parts: list[ast.expr]) -> bool:
        """Whether the rest of the statement may change what the parts read or draw."""
        rest = step.replaced(dict.fromkeys(parts, "None")).node
        others = self.scope.footprint(
            *map(ast.Expr, header_of(rest)) if blocks_of(rest) else [rest]
        )
        ours = self.scope.footprint(*map(ast.Expr, parts))
        ours.effects.discard(Effect.UNKNOWN if not others.writes_tensors else Effect.QUERY)
        return ours.conflicts(others)

    def _name_for(self, part: ast.expr) -> str:
        effects = {self.scope.effect(call) for call in calls_in(part)}
        if Effect.RANDOM in effects:
            return "is_drawn" if isinstance(part, ast.Compare) else "drawn"
        if isinstance(part, ast.Subscript | ast.Compare):
            return "entry" if isinstance(part, ast.Subscript) else "condition"
        owner = next((name for name in flow.reads(part) if name in self.scope.tensors), "")
        last = holder(part) or "value"
        return f"{owner or 'the'}_{last}"
