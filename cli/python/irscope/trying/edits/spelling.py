"""Builds new expressions out of the user's text."""

import ast
import io
import textwrap
import tokenize
from collections.abc import Callable, Iterator, Sequence

from irscope.trying.source import Source, Splice

WIDTH = 100
Respelling = Callable[[ast.expr], str | None]


class UnsafeError(Exception):
    """Its text is a clause that says why an edit would be wrong."""


def parsed(code: str) -> ast.expr:
    return ast.parse(f"({code})", mode="eval").body


def _tightness(node: ast.AST) -> int:
    if isinstance(node, ast.BinOp):
        levels = [
            ast.BitOr,
            ast.BitXor,
            ast.BitAnd,
            ast.LShift | ast.RShift,
            ast.Add | ast.Sub,
            ast.Mult | ast.Div | ast.FloorDiv | ast.Mod | ast.MatMult,
        ]
        return next((3 + n for n, kind in enumerate(levels) if isinstance(node.op, kind)), 10)
    if isinstance(node, ast.UnaryOp):
        return 1 if isinstance(node.op, ast.Not) else 9
    if isinstance(node, ast.IfExp | ast.Lambda | ast.NamedExpr | ast.BoolOp):
        return 0
    return 2 if isinstance(node, ast.Compare) else 11


def operand(code: str, of: str = "a.b") -> str:
    """In brackets, unless it binds more tightly than the operator in `of`."""
    return code if _tightness(parsed(code)) > min(_tightness(parsed(of)), 10) else f"({code})"


def rewritten(source: Source, node: ast.expr, respell: Respelling) -> str:
    """Its code, with the outermost parts that `respell` has other code for replaced."""
    if (code := respell(node)) is not None:
        return code
    done, end = source.span(node)
    parts = []
    for child in sorted(_parts(node), key=source.span):
        start, stop = source.span(child)
        code = rewritten(source, child, respell)
        if code == source.code(child):
            continue
        is_operator = isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.BoolOp)
        is_owner = child in (getattr(node, "value", None), getattr(node, "func", None))
        is_enclosed = source.text[start - 1] + source.text[stop : stop + 1] == "()"
        is_looser = _tightness(parsed(code)) < _tightness(child)
        if (is_operator or is_owner or isinstance(node, ast.IfExp)) and is_looser:
            code = code if is_enclosed else operand(code, ast.unparse(node))
        parts += [source.text[done:start], code]
        done = stop
    return "".join([*parts, source.text[done:end]]).replace(source.newline, "\n")


def _parts(node: ast.AST) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(node):
        yield from [child] if isinstance(child, ast.expr) else _parts(child)


def step_of(source: Source, statement: ast.stmt) -> str:
    """One level of the file's indentation."""
    outer = source.enclosing(statement, ast.stmt)
    return (outer and source.indent(statement).removeprefix(source.indent(outer))) or "    "


def folded(line: str, room: int, step: str) -> str:
    """A statement, with the arguments of its last call on lines of their own if it is too long."""
    if len(line) <= room or "\n" in line or not line.isascii():
        return line
    try:
        value = getattr(ast.parse(line).body[0], "value", None)
    except (SyntaxError, IndexError):
        return line
    if not isinstance(value, ast.expr):
        return line
    head, items = line[: value.col_offset], getattr(value, "elts", [value])
    if isinstance(value, ast.Call) and value.args:
        head, items = line[: value.func.end_col_offset], [*value.args, *value.keywords]
    parts = [line[each.col_offset : each.end_col_offset] for each in items]
    if len(step) + len(", ".join(parts)) <= room or len(parts) == 1:
        return f"{head}(\n{step}{', '.join(parts)}\n)"
    body = "".join(f"{folded(part, room - len(step) - 1, step)},\n" for part in parts)
    return f"{head}(\n{textwrap.indent(body, step)})"


def comments(source: Source, first: ast.stmt, last: ast.stmt) -> list[str]:
    """Those between the start of one and the end of the other."""
    tokens = tokenize.generate_tokens(io.StringIO(source.text, newline=None).readline)
    start, end = (first.lineno, 0), (last.end_lineno or 0, last.end_col_offset or 0)
    return [t.string for t in tokens if t.type == tokenize.COMMENT and start < t.start < end]


def dedented(source: Source, block: Sequence[ast.stmt]) -> list[str]:
    """A side of a branch, to stand where the branch does."""
    if not block:
        return []
    start, end = source.span(block[0])[0], source.span(block[-1])[1]
    text = source.indent(block[0]) + source.text[start:end].replace(source.newline, "\n")
    if '"""' in text or "'''" in text or not source.stands_alone(block[0]):
        raise UnsafeError("a side of the branch cannot be moved as it stands")
    text = textwrap.dedent(text)
    return [text[2:] if text.startswith("elif") else text]


def restate(source: Source, statements: Sequence[ast.stmt], lines: Sequence[str]) -> Splice:
    """Puts lines in place of statements, below the comments that were among those."""
    first, last = statements[0], statements[-1]
    if not source.stands_alone(first) or not source.stands_alone(last):
        raise UnsafeError("it shares its line with another statement")
    indent, step = source.indent(first), step_of(source, first)
    if source.code(first).startswith("elif"):
        lines = ["else:", *(step + line for line in lines)]
    kept = "\n".join(lines)
    laid_out = [comment for comment in comments(source, first, last) if comment not in kept]
    for line in lines:
        code = line.lstrip()
        margin = line[: len(line) - len(code)]
        laid_out.append(textwrap.indent(folded(code, WIDTH - len(indent + margin), step), margin))
    text = textwrap.indent("\n".join(laid_out), indent).removeprefix(indent)
    return Splice(source.path, source.span(first)[0], source.span(last)[1], text)
