"""Whether `x += y` may be written `x = x + y`: only if no other name can see what x holds."""

import ast

from irscope.trying.edits import flow, purity
from irscope.trying.edits.conditions import assigned_value, callee
from irscope.trying.source import Source

# Their results share no storage with their operands.
MAKERS = purity.SMOOTH | purity.STEEP | {"clone", "zeros", "ones", "zeros_like", "ones_like", "sum"}


def is_unshared(source: Source, statement: ast.stmt, name: str) -> bool:
    function = source.function_of(statement)
    if not function or name not in flow.local_names(function):
        return False
    earlier = [each for each in function.body if (each.end_lineno or 0) < statement.lineno]
    assigned = flow.writes(*(each for each in earlier if isinstance(each, ast.Assign)))
    if name in flow.parameters(function) and name not in assigned:
        return False
    uses = (node for node in ast.walk(function) if isinstance(node, ast.Name) and node.id == name)
    return all(
        _is_new(source, use) if isinstance(use.ctx, ast.Store) else _is_consumed(source, use)
        for use in uses
    )


def _is_new(source: Source, target: ast.Name) -> bool:
    value = assigned_value(source, target)
    is_made = isinstance(value, ast.BinOp | ast.Constant) or (value and callee(value) in MAKERS)
    return bool(is_made) or isinstance(source.parents[target], ast.AugAssign)


def _is_consumed(source: Source, node: ast.expr) -> bool:
    """Whether arithmetic or a test takes it before anything can keep it."""
    for each in source.ancestors(node):
        if isinstance(each, ast.stmt):
            return isinstance(each, ast.Return | ast.If | ast.While)
        if isinstance(each, ast.BinOp | ast.Compare) or callee(each) in MAKERS:
            return True
    return False
