"""Tells a function's tensor work from the Python around it, and what may pass what.

A wrong guess at which is which costs only a trial: statements move by their footprints alone.
"""

import ast
import builtins
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from irscope.trying.edits import flow
from irscope.trying.names import imported_names
from irscope.trying.source import Function, Source


class Effect(Enum):
    OUTPUT = auto()
    CLOCK = auto()
    RANDOM = auto()
    QUERY = auto()  # it changes nothing
    UNKNOWN = auto()  # so nothing may pass it


KNOWN_CALLS = {
    Effect.UNKNOWN: r"time\.sleep|(.*\.)?(manual_)?seed|torch\.cuda\.synchronize|gc\..*",
    Effect.CLOCK: r"(time|timeit)\.\w+|datetime\..*(now|today)",
    Effect.RANDOM: r"(random|secrets|uuid)\.\w+",
    Effect.QUERY: r"json\.(dumps|loads)|os\.(path\..*|get\w+|cpu_count)|(hashlib|zlib|base64)\..*",
    Effect.OUTPUT: r"print|open|(pprint|logging|warnings|csv|tqdm|wandb|sys\.std\w+)\..*|tqdm"
    r"|(json|pickle)\.(dump|load)|os\.(makedirs|mkdir|write)|(torch|numpy)\.save\w*",
}
LOG_METHODS = {"debug", "info", "warning", "warn", "error", "critical", "exception"}
OUTPUT_METHODS = LOG_METHODS | {"write", "writelines", "writerow", "flush", "write_text"}
OUTPUT_METHODS |= {"read_text", "add_scalar", "set_postfix", "set_description", "put"}
GROWING_METHODS = {"append", "appendleft", "extend", "add", "update", "insert", "setdefault"}
READING_METHODS = {"get", "keys", "values", "items", "format", "join", "startswith", "endswith"}
TO_PYTHON = {"item", "tolist", "numpy", "float", "int", "bool", "str", "repr"}
METADATA = {"shape", "size", "dim", "ndim", "numel", "dtype", "device", "requires_grad"}
# State that has no name in the file.
GENERATOR, OTHER_FILES = "<generator>", "<other files>"
DRAWS = re.compile(r"torch\..*(rand|dropout|normal|bernoulli|multinomial)")
LAYER = re.compile(r"torch\.nn\.(?!Sequential|Module|.*Parallel|Transformer|utils)")
TRACED_MODULES = {"torch", "math", "einops", "functools", "itertools", "operator"}


def mentions(*nodes: ast.AST) -> set[str]:
    """Names and attributes alike, which is how state is known here: `calls` for self.calls."""
    found = (each for node in nodes for each in ast.walk(node))
    return {name for each in found if (name := getattr(each, "id", getattr(each, "attr", None)))}


def holder(node: ast.expr) -> str:
    """`seen` for self.seen[key]."""
    while isinstance(node, ast.Subscript | ast.Call):
        node = node.value if isinstance(node, ast.Subscript) else node.func
    return str(getattr(node, "id", getattr(node, "attr", "")))


def asks_if_compiling(node: ast.AST) -> bool:
    """Then it would act otherwise outside."""
    return bool(mentions(node) & {"is_compiling", "is_dynamo_compiling"})


def calls_in(*nodes: ast.AST) -> list[ast.Call]:
    return [each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Call)]


def stores_in(node: ast.AST) -> list[ast.Attribute | ast.Subscript]:
    found = (each for each in ast.walk(node) if isinstance(each, ast.Attribute | ast.Subscript))
    return [each for each in found if not isinstance(each.ctx, ast.Load)]


def _has_own_generator(call: ast.Call) -> bool:
    return any(keyword.arg == "generator" for keyword in call.keywords)


@dataclass
class Footprint:
    """What statements touch besides local names, in the functions that they call too."""

    uses: set[str] = field(default_factory=set)
    changes: set[str] = field(default_factory=set)
    effects: set[Effect] = field(default_factory=set)
    writes_tensors: bool = False

    def conflicts(self, other: "Footprint") -> bool:
        return bool(
            self.changes & other.uses
            or other.changes & self.uses
            or Effect.UNKNOWN in self.effects | other.effects
            or self.effects & other.effects - {Effect.QUERY}
        )


class Scope:
    """What is known of the names in one function."""

    def __init__(self, source: Source, function: Function, tensors: set[str]) -> None:
        self.source, self.function = source, function
        self.imports = imported_names(source)
        self.locals = set(flow.local_names(function))
        self.tensors = set(tensors)
        self.changing: set[str] = set()  # Python values that compiled code had better not see
        self.untraced: set[str] = set()  # the callees at which graphs broke, as text
        self.pinned: set[str] = set()  # statements that no graph can hold, as text
        self.functions: dict[str, list[Function]] = {}
        for node in ast.walk(source.tree):
            if isinstance(node, Function) and node is not function:
                self.functions.setdefault(node.name, []).append(node)
        self.layers = self._find_layers()
        self.learn(*function.body)

    def _find_layers(self) -> set[str]:
        """What only ever holds one of PyTorch's own layers, and so runs no code of this file."""
        layers, others = set[str](), set[str]()
        for node in ast.walk(self.source.tree):
            for target in node.targets if isinstance(node, ast.Assign) else ():
                value = getattr(node, "value", target)
                names, values = getattr(target, "elts", [target]), getattr(value, "elts", [value])
                for name, each in zip(names, values, strict=False):
                    is_layer = isinstance(each, ast.Call) and LAYER.match(self.name(each.func))
                    (layers if is_layer else others).add(holder(name))
        return layers - others

    def learn(self, *block: ast.stmt) -> None:
        for node in flow.walk_scope(*block):
            if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign) and node.value:
                self.tensors |= set(flow.writes(node) if self.is_tensor(node.value) else ())
            elif isinstance(node, ast.For) and self.is_tensor(node.iter):
                self.tensors |= set(flow.writes(node.target))

    def name(self, node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            return (owner := self.name(node.value)) and f"{owner}.{node.attr}"
        return self.imports.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    def helpers(self, call: ast.Call) -> list[Function]:
        """The functions of this file that it may be."""
        is_foreign = self.is_imported(call.func) or self.is_tensor_method(call)
        return [] if is_foreign else self.functions.get(holder(call.func), [])

    def is_imported(self, node: ast.expr) -> bool:
        return re.split(r"\W", ast.unparse(node))[0] in self.imports

    # Values.

    def is_tensor_method(self, call: ast.Call) -> bool:
        return isinstance(call.func, ast.Attribute) and self.is_tensor(call.func.value)

    def is_readback(self, node: ast.AST) -> bool:
        """Whether it makes a Python value of a tensor's."""
        if not isinstance(node, ast.Call) or holder(node.func) not in TO_PYTHON:
            return False
        if isinstance(node.func, ast.Attribute):
            return node.func.attr in ("item", "tolist", "numpy")
        return any(map(self.is_tensor, node.args))

    def is_tensor(self, node: ast.AST) -> bool:
        """Whether it looks like a tensor, or a collection of them."""
        match node:
            case ast.Name(id=name):
                return name in self.tensors
            case ast.Attribute(value=owner, attr=attribute):
                is_weight = attribute in ("weight", "bias", "grad")
                return is_weight or (attribute not in METADATA and self.is_tensor(owner))
            case ast.Subscript(value=owner):
                return self.is_tensor(owner)
            case ast.BinOp(left=ast.Constant(value=str()) | ast.JoinedStr()):
                return False
            case ast.Compare(ops=[ast.Is() | ast.IsNot() | ast.In() | ast.NotIn()]):
                return False
            case ast.Call():
                return self._gives_tensor(node)
            case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.IfExp() | ast.Starred():
                return any(map(self.is_tensor, ast.iter_child_nodes(node)))
            case ast.Tuple(elts=items) | ast.List(elts=items):
                return any(map(self.is_tensor, items))
            case ast.ListComp() | ast.GeneratorExp():
                return bool(mentions(node) & self.tensors) and not self.is_readback(node.elt)
        return False

    def _gives_tensor(self, call: ast.Call) -> bool:
        last = holder(call.func)
        if self.is_readback(call) or last in METADATA | READING_METHODS | {"len", "dict", "round"}:
            return False
        if self.is_tensor_method(call) or _has_own_generator(call):
            return True
        if self.effect(call) or last in ("append", "appendleft", "extend", "insert"):
            return False
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        return self.name(call.func).startswith("torch.") or any(map(self.is_tensor, arguments))

    # Calls.

    def _known_effect(self, call: ast.Call) -> Effect | None:
        name = self.name(call.func)
        for effect, pattern in KNOWN_CALLS.items():
            if re.fullmatch(pattern, name):
                return effect
        if _has_own_generator(call):
            return Effect.RANDOM
        if isinstance(call.func, ast.Attribute) and call.func.attr in OUTPUT_METHODS:
            return None if self.is_imported(call.func) else Effect.OUTPUT
        if ast.unparse(call.func) not in self.untraced:
            return None
        if name.startswith("numpy.random.") or re.search(r"(rng|random)\.\w+$", name):
            return Effect.RANDOM
        return Effect.UNKNOWN

    def effect(self, call: ast.Call) -> Effect | None:
        """That of a call which belongs outside. A helper that returns tensor work has none."""
        if known := self._known_effect(call):
            return known
        if not self.helpers(call):
            return None  # the calls in its arguments answer for themselves
        reached = list(self.reached(call, through_modules=False))
        effects = {self._known_effect(each) for each in calls_in(*reached)}
        returns = [
            node.value
            for node in flow.walk_scope(*(s for each in self.helpers(call) for s in each.body))
            if isinstance(node, ast.Return) and node.value
        ]
        if returns and any(map(self.is_tensor, call.args)):
            return None
        if not returns and any(
            self.is_readback(node) or self.is_bookkeeping(node)
            for each in reached
            for node in ast.walk(each)
        ):
            effects.add(Effect.QUERY)
        return next((each for each in KNOWN_CALLS if each in effects), None)

    def is_bookkeeping(self, node: ast.AST) -> bool:
        """Whether it counts in, or adds to, something that outlives the call."""
        match node:
            case ast.AugAssign(target=target, value=ast.Constant(value=int())):
                is_own = isinstance(target, ast.Name) and target.id in self.locals
                return not is_own and not self.is_tensor(target)
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner, attr=method))):
                made_here = set(flow.writes(*self.function.body))
                return method in GROWING_METHODS and holder(owner) not in made_here
        return False

    def reached(self, node: ast.AST, through_modules: bool = True) -> Iterator[Function]:
        seen: list[Function] = []
        waiting = [node]
        while waiting:
            for call in calls_in(waiting.pop()):
                callees = self.helpers(call)
                is_layer = holder(call.func) in self.layers
                if through_modules and not callees and not is_layer and self._may_be_module(call):
                    callees = self.functions.get("forward", []) + self.functions.get("__call__", [])
                new = [each for each in callees if each not in seen]
                seen += new
                waiting += new
                yield from new

    def _may_be_module(self, call: ast.Call) -> bool:
        methods = GROWING_METHODS | READING_METHODS | TO_PYTHON | METADATA | set(dir(str))
        return bool(mentions(*call.args, *call.keywords)) and not (
            self.is_imported(call.func)
            or self.is_tensor_method(call)
            or self._known_effect(call)
            or holder(call.func) in methods
            or self.name(call.func) in vars(builtins)
        )

    # Footprints.

    def footprint(self, *block: ast.stmt, is_deep: bool = True) -> Footprint:
        found = Footprint()
        for statement in block:
            for node in (statement, *(self.reached(statement) if is_deep else ())):
                self._add(found, node)
        for node in flow.walk_scope(*self.function.body):  # another name for the same object
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.Attribute | ast.Name):
                aliases = {holder(node.value), *flow.writes(node)}
                found.changes |= aliases if aliases & found.changes else set()
        found.changes -= {"self", ""}
        return found

    def _add(self, found: Footprint, node: ast.stmt) -> None:
        found.uses |= mentions(node)
        found.changes |= {holder(each) for each in stores_in(node)}
        if isinstance(node, Function):
            found.changes |= set(flow.writes(*node.body)) - set(flow.local_names(node))
        else:
            found.changes |= set(flow.writes(node)) - self.locals
        counted = [each.target for each in ast.walk(node) if isinstance(each, ast.AugAssign)]
        indexed = [each for each in stores_in(node) if isinstance(each, ast.Subscript)]
        given = flow.local_names(node) if isinstance(node, Function) else []
        found.writes_tensors |= any(
            holder(each) in given or self.is_tensor(each) for each in [*counted, *indexed]
        )
        found.changes |= {OTHER_FILES for each in stores_in(node) if self.is_imported(each)}
        found.writes_tensors |= any(map(self._may_write_argument, ast.walk(node)))
        for call in calls_in(node):
            self._add_call(found, call)

    def _may_write_argument(self, node: ast.AST) -> bool:
        """Another file's function that is given a tensor, and whose result is not wanted."""
        call = node.value if isinstance(node, ast.Expr) else None
        if not isinstance(call, ast.Call) or not self.is_imported(call.func):
            return False
        is_known = self._known_effect(call) or self.name(call.func).startswith("torch.")
        is_known = is_known or holder(call.func) in GROWING_METHODS | OUTPUT_METHODS
        return not is_known and any(map(self.is_tensor, call.args))

    def _add_call(self, found: Footprint, call: ast.Call) -> None:
        last, is_module = holder(call.func), self._may_be_module(call) and not self.helpers(call)
        if effect := self._known_effect(call):
            found.effects.add(effect)
        found.writes_tensors |= (
            (last.endswith("_") and not last.endswith("__"))
            or last in ("backward", "step", "zero_grad")
            or (last.endswith("elu") and any(ast.unparse(each) == "True" for each in call.args))
            or any(keyword.arg in ("out", "inplace") for keyword in call.keywords)
            or (is_module and bool(re.search(r"inplace|ReLU6?\(True", self.source.text)))
        )
        if is_module or DRAWS.match(self.name(call.func)):
            found.uses.add(GENERATOR)
            found.changes.add(GENERATOR)
        if is_module:  # such as a norm's statistics
            found.changes.add(last)
        if self.is_imported(call.func):
            is_known = effect or self.name(call.func).split(".")[0] in TRACED_MODULES
            found.uses |= set() if is_known else {OTHER_FILES}
            found.changes |= {OTHER_FILES} if last in GROWING_METHODS and not is_known else set()
        elif isinstance(call.func, ast.Attribute) and not self.is_tensor_method(call):
            is_read = last in READING_METHODS | TO_PYTHON | METADATA
            found.changes |= set() if is_read else {holder(call.func.value)}
        if not self.helpers(call) and any(self.name(each) == "self" for each in call.args):
            found.effects.add(Effect.UNKNOWN)
