"""Tells tensors from Python's values by how they are made, and spells conditions as tensors.

A wrong guess gives a trial that fails or gains nothing, and never a wrong result.
"""

import ast
from collections.abc import Collection, Iterator

from irscope.trying.edits import flow
from irscope.trying.edits.spelling import Respelling, operand, rewritten
from irscope.trying.names import full_name, module_name
from irscope.trying.source import Source

PREDICATES = {
    *("any", "all", "bool", "eq", "ne", "lt", "le", "gt", "ge", "isnan", "isinf", "isfinite"),
    *("isclose", "isin", "logical_and", "logical_or", "logical_not"),
}
# Methods and functions of PyTorch that need no data.
STATIC = {"size", "dim", "numel", "nelement", "stride", "get", "startswith", "endswith", "keys"}
STATIC_FIELDS = {"shape", "ndim", "dtype", "device", "training", "requires_grad", "is_cuda"}
CASTS = {"float", "int", "bool"}


def callee(node: ast.AST) -> str:
    """sum, for x.sum() and for torch.sum(x)."""
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", "")


def read_tensor(source: Source, node: ast.AST) -> ast.expr | None:
    """The x of x.item(), float(x), int(x) or bool(x)."""
    if not isinstance(node, ast.Call) or node.keywords:
        return None
    if isinstance(node.func, ast.Attribute) and node.func.attr == "item" and not node.args:
        return node.func.value
    is_cast = full_name(source, node.func) in CASTS and len(node.args) == 1
    return node.args[0] if is_cast and is_tensor(source, node.args[0]) is not False else None


def assigned_value(source: Source, target: ast.Name) -> ast.expr | None:
    parent = source.parents[target]
    if isinstance(parent, ast.Tuple):
        value = getattr(source.parents[parent], "value", None)
        is_paired = isinstance(value, ast.Tuple) and len(value.elts) == len(parent.elts)
        return getattr(value, "elts", [])[parent.elts.index(target)] if is_paired else None
    return parent.value if isinstance(parent, ast.Assign | ast.AnnAssign) else None


def definitions(source: Source, name: ast.Name) -> Iterator[ast.expr]:
    """What its function assigns to it on earlier lines."""
    for node in flow.walk_scope(*(source.function_of(name) or source.tree).body):
        if not isinstance(node, ast.Name) or node.id != name.id or isinstance(node.ctx, ast.Load):
            continue
        statement = source.enclosing(node, ast.stmt)
        value = assigned_value(source, node) or getattr(statement, "value", None)
        if statement and value and (statement.end_lineno or 0) < name.lineno:
            yield value


def is_tensor(source: Source, node: ast.expr) -> bool | None:
    """Whether it hangs on a tensor's data. None where the text does not tell."""
    parts: list[ast.expr] = []
    if isinstance(node, ast.Constant) or getattr(node, "attr", None) in STATIC_FIELDS:
        return False
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot):
        return False
    if isinstance(node, ast.Call):
        name = full_name(source, node.func)
        if callee(node) in STATIC or callee(node).startswith("is_"):
            return False
        if name in ("len", "isinstance", "hasattr") or name.startswith("random."):
            return False
        if name not in {*CASTS, "abs", "min", "max"} and not name.startswith("math."):
            return True
        parts = node.args
    elif isinstance(node, ast.Name):
        parts = list(definitions(source, node))
    elif isinstance(node, ast.Subscript | ast.Attribute):
        return is_tensor(source, node.value)
    else:
        parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
    kinds = {is_tensor(source, part) for part in parts}
    return True if True in kinds else False if kinds == {False} else None


def is_boolean(source: Source, node: ast.expr) -> bool:
    if isinstance(node, ast.Name):
        values = list(definitions(source, node))
        return bool(values) and all(is_boolean(source, value) for value in values)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr):
        return is_boolean(source, node.left) and is_boolean(source, node.right)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert):
        return is_boolean(source, node.operand)
    return isinstance(node, ast.Compare) or callee(node) in PREDICATES


def is_symbolic(source: Source, test: ast.expr) -> bool:
    """Whether it is a Python bool that a graph may not know: of a size, or of a random number."""
    return not is_tensor(source, test) and any(
        callee(node) in ("numel", "nelement", "size", "len")
        or getattr(node, "attr", "") == "shape"
        or (isinstance(node, ast.Call) and full_name(source, node.func).startswith("random."))
        for node in ast.walk(test)
    )


def split(source: Source, test: ast.expr) -> tuple[list[ast.expr], list[ast.expr]]:
    """The operands of its `and` or `or` that Python can decide, and those that need data."""
    parts = test.values if isinstance(test, ast.BoolOp) else [test]
    kinds = [is_tensor(source, part) for part in parts]
    static = (False, None) if True in kinds else (False,)
    if set(kinds) == {False} and is_symbolic(source, parts[-1]):
        return parts[:-1], parts[-1:]
    return (
        [part for part, kind in zip(parts, kinds, strict=True) if kind in static],
        [part for part, kind in zip(parts, kinds, strict=True) if kind not in static],
    )


def is_either(test: ast.expr) -> bool:
    return isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or)


class Conditions:
    """Spells tests as boolean tensors. `rename` has the last word on names, and `tensors` names
    variables that have become tensors."""

    def __init__(
        self, source: Source, rename: Respelling = lambda _: None, tensors: Collection[str] = ()
    ) -> None:
        self.source, self.rename, self.tensors = source, rename, tensors
        self.torch = module_name(source)[0]

    def joined(self, parts: list[ast.expr], is_or: bool, is_negated: bool = False) -> str:
        codes = [self.tensor(part, is_negated) for part in parts]
        sign = " | " if is_or != is_negated else " & "
        return sign.join(operand(code, "a & b") for code in codes) if codes[1:] else codes[0]

    def python(self, parts: list[ast.expr], is_or: bool) -> str:
        codes = [rewritten(self.source, part, self.rename) for part in parts]
        return (" or " if is_or else " and ").join(operand(code, "a or b") for code in codes)

    def tensor(self, test: ast.expr, is_negated: bool = False) -> str:
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return self.tensor(test.operand, not is_negated)
        if isinstance(test, ast.BoolOp):
            static, dynamic = split(self.source, test)
            is_or = is_either(test)
            code = self.joined(dynamic or static, is_or, is_negated)
            if not static or not dynamic:
                return code
            settled = f"{self.torch}.tensor({is_or != is_negated})"
            first, second = (settled, code) if is_or else (code, settled)
            return f"{operand(first, 'a or b')} if {self.python(static, is_or)} else {second}"
        if callee(test) == "bool" and (inner := read_tensor(self.source, test)):
            return self.tensor(inner, is_negated)
        code = self._positive(test)
        return f"~{operand(code)}" if is_negated else code

    def _positive(self, test: ast.expr) -> str:
        if is_symbolic(self.source, test) and not set(flow.reads(test)) & set(self.tensors):
            ending = "" if isinstance(test, ast.Compare) else " != 0"
            return f"{self.torch}.tensor({rewritten(self.source, test, self.rename)}{ending})"
        if isinstance(test, ast.Compare) and len(test.ops) > 1:
            sides = [operand(self.value(each), "a < b") for each in [test.left, *test.comparators]]
            signs = [_sign(each) for each in test.ops]
            links = zip(sides, signs, sides[1:], strict=False)
            return " & ".join(f"({left} {sign} {right})" for left, sign, right in links)
        inner = read_tensor(self.source, test) if callee(test) == "item" else None
        is_test = callee(test) in ("equal", "allclose") or is_boolean(self.source, inner or test)
        return self.value(test) if is_test else f"{operand(self.value(test))}.bool()"

    def value(self, node: ast.expr) -> str:
        """With its numbers left as tensors."""
        return rewritten(self.source, node, self._respell)

    def _respell(self, node: ast.expr) -> str | None:
        if not isinstance(node, ast.Call):
            return self.rename(node)
        if inner := read_tensor(self.source, node):
            cast = {"int": ".long()", "bool": ".bool()"}.get(callee(node))
            return operand(self.value(inner)) + cast if cast else self.value(inner)
        name = full_name(self.source, node.func)
        if name in ("math.isnan", "math.isinf", "math.isfinite"):
            return f"{self.torch}.{callee(node)}({self.value(node.args[0])})"
        if name in ("any", "all") and isinstance(each := node.args[0], ast.GeneratorExp):
            trips = each.generators
            if isinstance(trips[0].iter, ast.Tuple | ast.List) and not trips[1:] + trips[0].ifs:
                loop = f"for {self.source.code(trips[0].target)} in {self.value(trips[0].iter)}"
                return f"{self.torch}.stack([{self.tensor(each.elt)} {loop}]).{name}()"
        return comparison(self.source, node, self.value)


def _sign(operator: ast.cmpop) -> str:
    return ast.unparse(ast.Compare(ast.Name("a"), [operator], [ast.Name("b")]))[2:-2]


def comparison(source: Source, call: ast.Call, spell: Respelling) -> str | None:
    """torch.equal or torch.allclose, as a tensor."""
    if callee(call) not in ("equal", "allclose"):
        return None
    is_method = not full_name(source, call.func).startswith("torch.")
    owner = [call.func.value] if is_method and isinstance(call.func, ast.Attribute) else []
    codes = [spell(each) or "" for each in [*owner, *call.args]]
    torch = module_name(source)[0]
    if callee(call) == "allclose":
        options = [f"{each.arg}={spell(each.value)}" for each in call.keywords]
        return f"{torch}.isclose({', '.join(codes + options)}).all()"
    if len(codes) != 2:
        return None
    left, right = codes
    same = f"({operand(left, 'a < b')} == {operand(right, 'a < b')}).all()"
    shapes = f"{operand(left)}.shape == {operand(right)}.shape"
    return f"{same} if {shapes} else {torch}.tensor(False)"
