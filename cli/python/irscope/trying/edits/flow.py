"""Which names statements read and bind, and which are still needed afterwards.

Names come in the order of the text, so that lists made of them read naturally.
"""

import ast
from collections.abc import Iterable, Iterator, Sequence

from irscope.trying.source import Function, Source

Loop = ast.For | ast.AsyncFor | ast.While
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
# What is in these may run any number of times, or not at all.
Conditional = ast.IfExp | ast.BoolOp | ast.Lambda | Comprehension
Closure = Function | ast.Lambda | ast.ClassDef


def _unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def walk_scope(*nodes: ast.AST) -> Iterator[ast.AST]:
    """As ast.walk, in the order of the text, but not into functions and classes."""
    for node in nodes:
        yield node
        if not isinstance(node, Closure):
            yield from walk_scope(*ast.iter_child_nodes(node))


def parameters(function: Function | ast.Lambda) -> list[str]:
    return [node.arg for node in walk_scope(function.args) if isinstance(node, ast.arg)]


def _bound_by(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.split(".")[0]
    elif name := getattr(node, "name", None) or getattr(node, "rest", None):
        yield name
    for child in () if isinstance(node, Closure) else ast.iter_child_nodes(node):
        if not (isinstance(node, ast.comprehension) and child is node.target):
            yield from _bound_by(child)


def writes(*nodes: ast.AST) -> list[str]:
    """The names that they may bind or delete. To change an object is to read its name."""
    return _unique(name for node in nodes for name in _bound_by(node))


def local_names(function: Function) -> list[str]:
    scope = walk_scope(*function.body)
    outer = [node.names for node in scope if isinstance(node, ast.Global | ast.Nonlocal)]
    names = _unique(parameters(function) + writes(*function.body))
    return [name for name in names if not any(name in each for each in outer)]


def _read_by(node: ast.AST) -> Iterator[str]:
    own: list[str] = []
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
        yield node.id
    elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        yield node.target.id
    elif isinstance(node, Comprehension):
        yield from _read_by(node.generators[0].iter)
        own = writes(*(each.target for each in node.generators))
    elif isinstance(node, Function | ast.Lambda):
        yield from _read_by(node.args)
        own = local_names(node) if isinstance(node, Function) else parameters(node)
    for child in ast.iter_child_nodes(node):
        yield from (name for name in _read_by(child) if name not in own)


def reads(*nodes: ast.AST) -> list[str]:
    """The names that they may read, in the functions that they define too."""
    return _unique(name for node in nodes for name in _read_by(node))


def always_leaves(block: Sequence[ast.stmt]) -> bool:
    """Whether no path reaches its end."""
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return always_leaves(last.body) and always_leaves(last.orelse)
    return isinstance(last, ast.Return | ast.Raise | ast.Break | ast.Continue)


def always_writes(*block: ast.stmt) -> list[str]:
    """The names that are bound on every path that reaches the end."""
    names: list[str] = []
    for statement in block:
        if isinstance(statement, ast.If):
            sides = [side for side in (statement.body, statement.orelse) if not always_leaves(side)]
            bound = [always_writes(*side) for side in sides]
            names += [name for name in writes(statement) if all(name in each for each in bound)]
        elif isinstance(statement, ast.With):
            targets = [item.optional_vars for item in statement.items if item.optional_vars]
            names += writes(*targets) + always_writes(*statement.body)
        elif isinstance(statement, ast.Assign):
            names += writes(*statement.targets)
        elif isinstance(statement, ast.AugAssign | ast.AnnAssign) and statement.value:
            names += writes(statement.target)
        elif isinstance(statement, Closure | ast.Import | ast.ImportFrom):
            names += writes(statement)
        elif isinstance(statement, ast.Delete):
            names = [name for name in names if name not in writes(statement)]
    return _unique(names)


def inputs(*block: ast.stmt) -> list[str]:
    """The names whose values from before the block it may read."""
    names: list[str] = []
    for place, statement in enumerate(block):
        if isinstance(statement, ast.If | ast.While):
            needed = reads(statement.test) + inputs(*statement.body) + inputs(*statement.orelse)
        elif isinstance(statement, ast.For):
            inside = [
                name for name in inputs(*statement.body) if name not in writes(statement.target)
            ]
            needed = reads(statement.iter, statement.target) + inside + inputs(*statement.orelse)
        elif isinstance(statement, ast.With):
            inside = [
                name for name in inputs(*statement.body) if name not in writes(*statement.items)
            ]
            needed = reads(*statement.items) + inside
        else:
            needed = reads(statement)
        bound = always_writes(*block[:place])
        names += [name for name in needed if name not in bound]
    return _unique(names)


def block_of(source: Source, statement: ast.stmt) -> list[ast.stmt]:
    """The list that has it."""
    fields = (value for _, value in ast.iter_fields(source.parents[statement]))
    return next(value for value in fields if isinstance(value, list) and statement in value)


def _enclosing_statements(source: Source, statement: ast.stmt) -> Iterator[ast.stmt]:
    """It, and those around it in its function."""
    yield statement
    for node in source.ancestors(statement):
        if isinstance(node, Closure):
            return
        if isinstance(node, ast.stmt):
            yield node


def live_after(source: Source, statement: ast.stmt) -> list[str]:
    """The names whose values at its end may yet be read in its function, or by a closure."""
    names: list[str] = []
    for each in _enclosing_statements(source, statement):
        if each is not statement and not isinstance(each, ast.If | ast.With):
            names += inputs(each) if isinstance(each, Loop) else []
            names += reads(*getattr(each, "orelse", [])) if isinstance(each, Loop) else reads(each)
        block = block_of(source, each)
        names += inputs(*block[block.index(each) + 1 :])
    scope = walk_scope(*(source.function_of(statement) or source.tree).body)
    closures = [node for node in scope if isinstance(node, Closure | ast.GeneratorExp)]
    return _unique(names + reads(*closures))


def bound_before(source: Source, statement: ast.stmt) -> list[str]:
    """The local names that surely have a value when it starts."""
    function = source.function_of(statement)
    names = parameters(function) if function else []
    for each in reversed(list(_enclosing_statements(source, statement))):
        block, parent = block_of(source, each), source.parents[each]
        if isinstance(parent, ast.For) and block is parent.body:
            names += writes(parent.target)
        elif isinstance(parent, ast.With):
            names += writes(*parent.items)
        names += always_writes(*block[: block.index(each)])
    scope = walk_scope(*(function or source.tree).body)
    deleted = writes(*(node for node in scope if isinstance(node, ast.Delete)))
    return [name for name in _unique(names) if name not in deleted]


def jumps(*block: ast.stmt) -> list[ast.AST]:
    """The returns, yields and awaits in it, and each break or continue of a loop around it."""
    nodes = list(walk_scope(*block))
    inner = {node for loop in nodes if isinstance(loop, Loop) for node in walk_scope(*loop.body)}
    return [
        node
        for node in nodes
        if isinstance(node, ast.Return | ast.Yield | ast.YieldFrom | ast.Await)
        or (isinstance(node, ast.Break | ast.Continue) and node not in inner)
    ]
