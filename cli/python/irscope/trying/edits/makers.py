"""Tells code that only makes code or a class. Running that once for all steps loses nothing."""

import ast
import contextlib
import re
import textwrap
from collections.abc import Iterator

from irscope.trying.edits import flow
from irscope.trying.edits.conditions import callee
from irscope.trying.names import full_name
from irscope.trying.source import Function, Source

EVALUATORS = {"eval", "exec", "compile"}
CLASS_MAKERS = {
    "type",
    "collections.namedtuple",
    "typing.NamedTuple",
    "dataclasses.make_dataclass",
    "enum.Enum",
}
MAKERS = {
    *EVALUATORS,
    *CLASS_MAKERS,
    *("torch.compile", "functools.partial", "dataclasses.dataclass", "textwrap.dedent", "dict"),
    *("staticmethod", "classmethod", "property", "globals"),
}
TEXT_METHODS = {"format", "strip", "join"}
HOLE = re.compile(r"%[.\d]*[sdrfg]|\{\w*\}")


def run_at_once(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes that run when it does, which leaves out the bodies of functions."""
    yield node
    for field, value in ast.iter_fields(node):
        if not (isinstance(node, Function | ast.Lambda) and field == "body"):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from run_at_once(child)


def needs(*nodes: ast.AST) -> set[str]:
    names = (each for node in nodes for each in run_at_once(node) if isinstance(each, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Load)}


def calls_of(source: Source, node: ast.AST, names: set[str]) -> list[ast.Call]:
    calls = (each for each in run_at_once(node) if isinstance(each, ast.Call))
    return [call for call in calls if full_name(source, call.func) in names]


def _definition(source: Source, name: str) -> ast.stmt | None:
    found = [statement for statement in source.tree.body if name in flow.writes(statement)]
    return found[0] if len(found) == 1 else None


def _spell(node: ast.AST) -> str:
    """A string, with a name in each place that is filled in later."""
    if isinstance(node, ast.JoinedStr):
        return "".join(_spell(part) or "_" for part in node.values)
    return (
        HOLE.sub("_", node.value)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        else ""
    )


def _parse_text(text: str) -> list[ast.stmt]:
    """It may be only the start, as "lambda x: " is."""
    for ending in ("", " _"):
        with contextlib.suppress(SyntaxError, ValueError):
            return ast.parse(textwrap.dedent(text).strip() + ending).body
    return []


def _text_is_closed(source: Source, call: ast.Call) -> bool:
    """Whether the text that it evaluates only defines functions, and reads no variable to do so."""
    nodes = all_origins(source, call.args[0]) if call.args else []
    texts = [_spell(each) for node in nodes for each in ast.walk(node)]
    programs = [[getattr(each, "value", each) for each in _parse_text(text)] for text in texts]
    kinds = Function | ast.Lambda
    defining = [body for body in programs if any(isinstance(each, kinds) for each in body)]
    parts = [each for body in defining for each in body]
    is_inert = all(isinstance(each, kinds | ast.Import | ast.ImportFrom) for each in parts)
    return bool(parts) and is_inert and needs(*parts) <= {"torch"}


def all_origins(source: Source, start: ast.expr) -> list[ast.expr]:
    """It, what its names are given, what theirs are, and so on."""
    nodes = [start]
    for node in nodes:
        given = (each for name in needs(node) for each in _origins(source, name))
        nodes += [each for each in given if each not in nodes]
    return nodes


def _origins(source: Source, name: str) -> list[ast.expr]:
    """What a name is anywhere assigned from, looped over, or passed."""
    found: list[ast.expr] = []
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Assign) and name in flow.writes(*node.targets):
            found.append(node.value)
        elif isinstance(node, ast.For) and name in flow.writes(node.target):
            found.append(node.iter)
        elif isinstance(node, ast.FunctionDef) and name in flow.parameters(node):
            calls = (each for each in ast.walk(source.tree) if isinstance(each, ast.Call))
            found += [each for call in calls if callee(call) == node.name for each in call.args]
    return found


def only_makes(source: Source, node: ast.AST, depth: int = 3) -> bool:
    """Whether it makes code or a class, and no tensor, module or other state."""
    for each in run_at_once(node):
        decorators = [d for d in getattr(each, "decorator_list", []) if not isinstance(d, ast.Call)]
        if not all(is_maker(source, decorator, depth) for decorator in decorators):
            return False
        if isinstance(each, ast.Call):
            if not is_maker(source, each.func, depth):
                return False
            is_evaluation = full_name(source, each.func) in ("eval", "exec")
            if is_evaluation and not _text_is_closed(source, each):
                return False
        elif _is_state(source, each):
            return False
    return True


def _is_state(source: Source, node: ast.AST) -> bool:
    """Whether it changes something, or is something that a later step could find changed."""
    parent = source.parents[node]
    if isinstance(node, ast.List | ast.Set | ast.Dict):
        is_namespace = isinstance(node, ast.Dict) and not source.enclosing(node, ast.ClassDef)
        return not isinstance(parent, ast.Call | ast.keyword) and not is_namespace
    if isinstance(node, ast.Attribute | ast.Subscript):
        return not isinstance(node.ctx, ast.Load)
    return isinstance(node, ast.NamedExpr | ast.AugAssign | ast.Global)


def is_maker(source: Source, callee: ast.expr, depth: int = 3) -> bool:
    if isinstance(callee, ast.Call) or full_name(source, callee) in MAKERS:
        return True
    if isinstance(callee, ast.Attribute):
        return callee.attr in TEXT_METHODS
    own = _definition(source, callee.id) if isinstance(callee, ast.Name) and depth else None
    if isinstance(own, ast.Assign):  # such as a partial of torch.compile
        return "torch.compile" in ast.unparse(own.value) and "partial" in ast.unparse(own.value)
    return (
        isinstance(own, ast.FunctionDef)
        and all(only_makes(source, statement, depth - 1) for statement in own.body)
        and not set(flow.reads(own)) & changing_globals(source)
    )


def changing_globals(source: Source) -> set[str]:
    """The names that a loop at the top level, or a function, may bind again."""
    loops = [node for node in flow.walk_scope(source.tree) if isinstance(node, flow.Loop)]
    return set(flow.writes(*loops)) | declared_outer(source)


def declared_outer(source: Source) -> set[str]:
    nodes = (node for node in ast.walk(source.tree) if isinstance(node, ast.Global | ast.Nonlocal))
    return {name for node in nodes for name in node.names}
