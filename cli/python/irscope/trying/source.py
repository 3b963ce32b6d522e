"""One Python file, and changes to its text.

An edit replaces the spans of the nodes that it must, so all else stays as the user wrote it.
"""

import ast
import bisect
import functools
import io
import re
import textwrap
import tokenize
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from irscope.trying.run import Place

Function = ast.FunctionDef | ast.AsyncFunctionDef
Located = ast.expr | ast.stmt | ast.keyword | ast.arg
Node = TypeVar("Node", bound=ast.AST)


class Splice(NamedTuple):
    """Puts text in place of a span of characters. Its lines end with a plain newline."""

    path: Path
    start: int
    end: int
    text: str

    def overlaps(self, other: "Splice") -> bool:
        return self.path == other.path and self.start < other.end and other.start < self.end


class Source:
    def __init__(self, path: Path, content: bytes) -> None:
        """Raises SyntaxError or ValueError if this Python cannot read it."""
        self.path, self.content = path, content
        self.encoding = tokenize.detect_encoding(io.BytesIO(content).readline)[0]
        self.text = content.decode(self.encoding)
        self.tree = ast.parse(self.text)
        endings = list(re.finditer(r"\r\n|\n|\r", self.text))
        self.newline = endings[0][0] if endings else "\n"
        self.line_starts = [0, *(ending.end() for ending in endings), len(self.text)]

    def spliced(self, splices: list[Splice]) -> "Source":
        """The splices are in order. Raises ValueError if they overlap."""
        parts, done = [], 0
        for splice in splices:
            if splice.start < done:
                raise ValueError(f"two changes overlap at line {self.line_of(splice.start)}")
            parts += [self.text[done : splice.start], splice.text.replace("\n", self.newline)]
            done = splice.end
        return Source(self.path, "".join([*parts, self.text[done:]]).encode(self.encoding))

    # Positions.

    def line(self, number: int) -> str:
        return self.text[self.line_starts[number - 1] : self.line_starts[number]]

    def line_of(self, offset: int) -> int:
        return bisect.bisect_right(self.line_starts, offset, hi=len(self.line_starts) - 1)

    def _offset(self, line: int, column: int) -> int:
        return self.line_starts[line - 1] + len(self.line(line).encode()[:column].decode())

    def span(self, node: Located) -> tuple[int, int]:
        end = self._offset(node.end_lineno or 0, node.end_col_offset or 0)
        return self._offset(node.lineno, node.col_offset), end

    def code(self, node: Located) -> str:
        start, end = self.span(node)
        return self.text[start:end].replace(self.newline, "\n")

    def first_line(self, statement: ast.stmt) -> int:
        return min(each.lineno for each in [statement, *getattr(statement, "decorator_list", [])])

    def indent(self, statement: ast.stmt) -> str:
        line = self.line(statement.lineno)
        return line[: len(line) - len(line.lstrip(" \t"))]

    def stands_alone(self, statement: ast.stmt) -> bool:
        """Whether it has its lines to itself, as those that take whole lines need."""
        start, end = self.span(statement)
        before = self.text[self.line_starts[statement.lineno - 1] : start]
        after = self.text[end : self.line_starts[statement.end_lineno or 0]].strip()
        return not before.strip() and after[:1] in ("", "#")

    # The tree.

    @functools.cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def enclosing(self, node: ast.AST, *kinds: type[Node]) -> Node | None:
        return next((each for each in self.ancestors(node) if isinstance(each, kinds)), None)

    def function_of(self, node: ast.AST) -> Function | None:
        return next((each for each in self.ancestors(node) if isinstance(each, Function)), None)

    def statement_at(self, line: int) -> ast.stmt | None:
        """The innermost that has the line. A decorator's is its function."""
        found = [
            node
            for node in ast.walk(self.tree)
            if isinstance(node, ast.stmt)
            and self.first_line(node) <= line <= (node.end_lineno or 0)
        ]
        return max(found, key=self.first_line, default=None)

    def call_at(self, place: Place) -> ast.Call | None:
        """The call that was running in a frame. Before Python 3.11 it must be alone on its line."""
        calls = [node for node in ast.walk(self.tree) if isinstance(node, ast.Call)]
        found = [
            call
            for call in calls
            if (call.end_lineno, call.end_col_offset) == place.end
            or (not place.end and call.lineno == place.line)
        ]
        return found[0] if len(found) == 1 else None

    # Changes.

    def replace(self, node: Located, code: str) -> Splice:
        return Splice(self.path, *self.span(node), code)

    def insert_before(self, statement: ast.stmt, code: str) -> Splice:
        """Above the comments that lead up to it."""
        line = self.first_line(statement)
        while line > 1 and self.line(line - 1).startswith(f"{self.indent(statement)}# "):
            line -= 1
        at = self.line_starts[line - 1]
        return Splice(self.path, at, at, textwrap.indent(f"{code}\n", self.indent(statement)))

    def insert_after(self, statement: ast.stmt, code: str) -> Splice:
        at = self.line_starts[statement.end_lineno or 0]
        lines = textwrap.indent(f"{code}\n", self.indent(statement))
        return Splice(self.path, at, at, lines if self.text[at - 1] in "\r\n" else f"\n{lines}")

    def remove(self, statement: ast.stmt) -> Splice:
        """With its lines. What it was alone in is left empty."""
        start = self.line_starts[self.first_line(statement) - 1]
        return Splice(self.path, start, self.line_starts[statement.end_lineno or 0], "")
