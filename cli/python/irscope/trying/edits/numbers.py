"""Whether a tensor with no dimensions can stand in for a Python number."""

import ast
from collections.abc import Collection, Iterator
from enum import IntEnum

from irscope.trying.edit import UNSEEN
from irscope.trying.edits import flow
from irscope.trying.edits.conditions import callee, is_tensor, read_tensor
from irscope.trying.graphs import Graph, Node
from irscope.trying.names import full_name
from irscope.trying.source import Function, Source

MATH = {
    *("sqrt", "exp", "log", "log2", "log10", "log1p", "expm1", "sin", "cos", "tan", "tanh", "erf"),
    *("floor", "ceil", "fabs", "isnan", "isinf", "isfinite"),
}
BUILTINS = {"abs", "min", "max", "float", "int", "bool"}
# They treat a number and a tensor alike, at any place but the first.
TOLERANT = {
    *("add", "sub", "mul", "div", "pow", "clamp", "clip", "clamp_min", "clamp_max", "masked_fill"),
    *("lerp", "where", "eq", "ne", "lt", "le", "gt", "ge"),
}
COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
OPERATORS = {"truediv", "floordiv", "mod", "and", "or", "iadd", "isub", "imul", "itruediv"}
WIDE = {"float32", "float64", "int64"}


class Kind(IntEnum):
    OTHER = 0
    PERHAPS = 1  # it has an operand that may be a tensor
    NUMBER = 2


def _is_arithmetic(node: ast.AST) -> bool:
    """And not "%d" % n, [0] * n or n in sizes."""
    parts = list(ast.iter_child_nodes(node))
    return isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare) and not any(
        isinstance(part, ast.List | ast.Tuple | ast.JoinedStr | ast.In | ast.NotIn)
        or isinstance(getattr(part, "value", None), str | bytes)
        for part in parts
    )


class Spread:
    """The expressions of a function that are numbers made from some calls or variables."""

    def __init__(
        self,
        source: Source,
        function: Function,
        calls: Collection[ast.expr] = (),
        names: Collection[str] = (),
    ) -> None:
        self.source, self.function, self.calls = source, function, calls
        self.names = dict.fromkeys(names, Kind.NUMBER)
        self.values: dict[str, list[ast.expr | None]] = {}
        for node in flow.walk_scope(*function.body):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self.values.setdefault(node.id, []).append(self._assigned(node))
        for _ in self.values:
            for name, values in self.values.items():
                kinds = [self.kind(value) for value in values if value]
                self.names[name] = max([self.names.get(name, Kind.OTHER), *kinds])

    def _assigned(self, target: ast.Name) -> ast.expr | None:
        parent = self.source.parents[target]
        if isinstance(parent, ast.AugAssign):
            return ast.BinOp(ast.Name(target.id, ast.Load(), lineno=0), parent.op, parent.value)
        return parent.value if isinstance(parent, ast.Assign | ast.AnnAssign) else None

    def is_function(self, node: ast.AST) -> bool:
        """Whether it calls a function of numbers that tensors have too."""
        if not isinstance(node, ast.Call) or node.keywords or not node.args:
            return False
        name = full_name(self.source, node.func)
        count = 2 if name in ("min", "max") else 1
        is_known = name in BUILTINS or (name.startswith("math.") and callee(node) in MATH)
        return is_known and len(node.args) == count

    def kind(self, node: ast.expr) -> Kind:
        if node in self.calls:
            return Kind.NUMBER
        if isinstance(node, ast.Name):
            return self.names.get(node.id, Kind.OTHER)
        if isinstance(node, ast.Call) and self.is_function(node):
            kind = max(map(self.kind, node.args))
            return kind if callee(node) == "abs" or not kind else Kind.NUMBER
        if isinstance(node, ast.IfExp):
            return max(self.kind(node.body), self.kind(node.orelse))
        if not _is_arithmetic(node):
            return Kind.OTHER
        parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
        kinds = [self.kind(part) for part in parts]
        if not any(kinds):
            return Kind.OTHER
        return min(kind or self._bystander(part) for part, kind in zip(parts, kinds, strict=True))

    def _bystander(self, node: ast.expr) -> Kind:
        if isinstance(node, ast.Name) and not node.lineno:  # the target of `+=`
            first = self.values[node.id][0]
            return Kind.NUMBER if isinstance(first, ast.Constant) else Kind.PERHAPS
        if read_tensor(self.source, node):
            return Kind.NUMBER
        return {True: Kind.OTHER, None: Kind.PERHAPS, False: Kind.NUMBER}[
            is_tensor(self.source, node)
        ]

    def is_always_made(self, node: ast.expr) -> bool:
        """Whether it would be a tensor on every path."""
        if isinstance(node, ast.Name):
            values = self.values.get(node.id, [None])
            is_parameter = node.id in flow.parameters(self.function)
            return not is_parameter and all(value and self.kind(value) for value in values)
        parts = (each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr))
        return node in self.calls or any(self.kind(p) and self.is_always_made(p) for p in parts)

    def uses(self) -> Iterator[ast.expr]:
        for node in ast.walk(self.function):
            is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
            if isinstance(node, ast.expr) and not is_stored and self.kind(node):
                yield node

    def decided_by(self, node: ast.AST) -> ast.If | ast.IfExp | ast.While | ast.Assert | None:
        """The branch whose truth it gives."""
        parent = self.source.parents[node]
        if isinstance(parent, ast.BoolOp) or isinstance(getattr(parent, "op", None), ast.Not):
            return self.decided_by(parent)
        is_branch = isinstance(parent, ast.If | ast.IfExp | ast.While | ast.Assert)
        return parent if is_branch and parent.test is node else None  # type: ignore[attr-defined,return-value]

    def escapes(self) -> Iterator[ast.expr]:
        """The uses that need a Python number."""
        local = flow.local_names(self.function)
        for node in self.uses():
            parent = self.source.parents[node]
            call = self.source.parents[parent] if isinstance(parent, ast.keyword) else parent
            if isinstance(parent, ast.Assign | ast.AnnAssign | ast.AugAssign):
                targets = getattr(parent, "targets", None) or [getattr(parent, "target", None)]
                is_fine = all(getattr(each, "id", None) in local for each in targets)
            elif isinstance(call, ast.Call):
                is_first = call.args[:1] == [node] and "." in full_name(self.source, call.func)
                is_first &= full_name(self.source, call.func).startswith("torch.")
                is_tolerant = callee(call).rstrip("_") in TOLERANT and not is_first
                is_fine = self.is_function(call) or is_tolerant
            else:
                is_fine = _is_arithmetic(parent) or isinstance(parent, ast.IfExp)
            handled = self.source.enclosing(node, ast.Try)  # a tensor's 1 / 0 raises nothing
            is_fine &= not (handled and handled.handlers)
            is_dropped = self.source.enclosing(node, ast.Raise, ast.Assert)
            if self.kind(node) == Kind.NUMBER and not (
                is_fine or is_dropped or self.decided_by(node)
            ):
                yield node


def number_faults(graph: Graph, seeds: Collection[Node]) -> Iterator[str]:
    """`seeds` are tensors where the program had numbers."""
    numbers = set(seeds)
    for node in graph.nodes:
        own = [each for each in node.inputs if each in numbers]
        values = node.inputs[1:] if node.name == "where" else node.inputs
        tensors = [each for each in values if each.dtype and each not in numbers]
        if not own or node in seeds or node.name in ("item", "_assert_async"):
            continue
        if node.kind == "output":
            yield UNSEEN if graph.is_cut else "a tensor left the graph in place of a number"
        elif not tensors:
            numbers.add(node)
            is_narrow = node.dtype not in WIDE and node.name not in ("where", "tensor")
            if node.name == "pow" and not node.is_floating and node.operands[-1] in numbers:
                yield "an integer was raised to a power that may be negative or large"
            if is_narrow and (node.dtype != "bool" or node.name in ("add", "sub")):
                yield f"Python's arithmetic was done in {node.dtype}"
        elif node.name.strip("_") not in TOLERANT | OPERATORS:
            yield f"{node.name} may treat a tensor otherwise than a number"
        elif node.name not in COMPARISONS and any(each in numbers for each in values):
            yield from _promotion_faults(node, tensors[0], own[-1])


def _promotion_faults(node: Node, tensor: Node, number: Node) -> Iterator[str]:
    usual = "float32" if node.is_floating and not tensor.is_floating else tensor.dtype
    if node.dtype != usual and not (tensor.dtype == "bool" and node.dtype == "int64"):
        yield f"{node.name} gave {node.dtype}, and not {usual}"
    elif (tensor.dtype, number.dtype) == ("float64", "float32") and number.name != "detach":
        yield "a number was rounded to float32 on its way into float64"
