"""FX nodes as the text that print_readable gives, which both irscope and Python can run."""

import keyword
import math
import operator
import re
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch._ops import HigherOrderOperator, OpOverload
from torch.fx import Node
from torch.utils._dtype_abbrs import dtype_abbrs

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_UNKNOWN_SIZE = 8  # stands for one that depends on data
_PLAIN = (type(None), bool, int, float, str, torch.dtype, torch.layout, torch.memory_format)
_FRAME = re.compile(r'File "(.+)", line (\d+), in (.+)\n *(.*)')
_ASSIGNED = re.compile(r"^ +(\w+)(?=:| = )", re.MULTILINE)
_MODULES = {"_operator": operator, "math": math, "torch": torch}


def example(value: Any) -> Any:
    """A number that a symbolic one may be."""
    if not isinstance(value, SYMBOLIC):
        return value
    if (hint := value.node.hint) is not None:
        return hint
    known = value.node.expr.xreplace(value.node.shape_env.backed_var_to_val)
    return value.node.pytype(known.xreplace(dict.fromkeys(known.free_symbols, _UNKNOWN_SIZE)))


def value_of(node: Node) -> Any:
    """Passes leave some nodes with no example. Such a node stands for itself, if it is used."""
    if "val" in node.meta:
        return node.meta["val"]
    if is_item(node) and isinstance(whole := value_of(node.args[0]), list | tuple):
        return whole[node.args[1]]
    return node if node.users else None


def is_item(node: Node) -> bool:
    return node.target is operator.getitem


def origin(node: Node) -> str:
    """The user's line, as FILE:LINE in FUNCTION, code: TEXT."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(torch.__path__[0] + "/")]
    return "{}:{} in {}, code: {}".format(*(own or frames)[-1]) if frames else ""


class Printer:
    """What has no spelling is put in `held`, and only Python can run a call that needs it."""

    def __init__(self) -> None:
        self.held: list[Any] = []
        self._expressions: dict[Any, str] = {}

    def hold(self, thing: object) -> str:
        self.held.append(thing)
        return f"self.held[{len(self.held) - 1}]"

    def argument(self, value: Any) -> str:
        if isinstance(value, Node):
            return str(value.name)
        if isinstance(value, list | tuple):
            items = ", ".join(map(self.argument, value))
            return (
                f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
            )
        if isinstance(value, dict):
            pairs = (f"{self.argument(k)}: {self.argument(x)}" for k, x in value.items())
            return f"{{{', '.join(pairs)}}}"
        if isinstance(value, torch.device):
            return f"torch.device({str(value)!r})"
        if isinstance(value, OpOverload) and not keyword.iskeyword(value._overloadname):
            return f"torch.ops.{value}"
        if isinstance(value, HigherOrderOperator) and value.namespace == "higher_order":
            return f"torch.ops.higher_order.{value.name()}"
        return repr(value) if type(value) in (*_PLAIN, complex) else self.hold(value)

    def _function(self, target: Any) -> str:
        for name, module in _MODULES.items():
            if vars(module).get(getattr(target, "__name__", "")) is target:
                return f"{name}.{target.__name__}"
        return self.argument(target)

    def call(self, node: Node) -> str:
        if is_item(node):
            return f"{self.argument(node.args[0])}[{self.argument(node.args[1])}]"
        named = (f"{key} = {self.argument(value)}" for key, value in node.kwargs.items())
        arguments = ", ".join([*map(self.argument, node.args), *named])
        return f"{self._function(node.target)}({arguments})"

    def _size(self, size: Any) -> str:
        if not isinstance(size, SYMBOLIC):
            return str(size)
        if (expression := size.node.expr) not in self._expressions:
            self._expressions[expression] = str(expression)  # SymPy prints slowly
        return self._expressions[expression]

    def declaration(self, node: Node) -> str:
        value = value_of(node)
        if isinstance(value, torch.Tensor):
            sizes = ", ".join(map(self._size, value.shape))
            return f'{node.name}: "{dtype_abbrs[value.dtype]}[{sizes}]"'
        if isinstance(value, (*SYMBOLIC, int, float)):
            return f'{node.name}: "Sym({self._size(value)})"'
        return str(node.name)


def example_declaration(node: Node) -> str:
    """With a size for each symbol, and with strides and a GPU."""
    value = value_of(node)
    if not isinstance(value, torch.Tensor):
        return str(node.name)
    sizes, strides = (list(map(example, row)) for row in (value.shape, value.stride()))
    device = value.device if value.is_cuda else ""
    return f'{node.name}: "{dtype_abbrs[value.dtype]}{sizes}{strides}{device}"'


def located(node: Node, statement: str) -> list[str]:
    place = origin(node)
    return [f"# File: {place}" if place else "# No stacktrace found for following nodes", statement]


BODY_LINE = 3  # the number of a body's first line


def function(parameters: Iterable[str], body: Sequence[str]) -> str:
    head = f"class GraphModule:\n    def forward({', '.join(['self', *parameters])}):\n"
    return head + "".join(f"        {line}\n" for line in body)


def names(nodes: Iterable[Node]) -> str:
    return f"[{', '.join(node.name for node in nodes)}]"


def define(text: str) -> Any:
    """The text's function, which takes its `self` first."""
    scope = {**_MODULES, "inf": math.inf, "nan": math.nan}
    scope |= {"infj": complex(0, math.inf), "nanj": complex(0, math.nan)}
    exec(compile(text, "<irscope>", "exec"), scope)
    return scope["GraphModule"].forward


def with_frees(text: str) -> str:
    """Each value of a part is dropped after its last use, on the same line."""
    lines, seen = text.splitlines(), set[str]()
    made = set(_ASSIGNED.findall(text))
    for number in reversed(range(BODY_LINE - 1, len(lines))):
        if lines[number].lstrip().startswith("#"):
            continue
        last = made.intersection(re.findall(r"\w+", lines[number])) - seen
        seen |= last
        if last and number < len(lines) - 1:
            lines[number] += f"; {' = '.join(sorted(last))} = None"
    return "\n".join(lines)


def place_of(text: str, line: int) -> str:
    """The user's line that a line of the text came from, or empty."""
    above = text.splitlines()[line - 2].strip() if line >= BODY_LINE else ""
    return above.removeprefix("# File: ") if above.startswith("# File: ") else ""


def blame(error: BaseException, text: str, function: Any) -> None:
    """Adds the user's line to an exception from the text's function."""
    entry = error.__traceback__
    while entry and entry.tb_frame.f_code is not function.__code__:
        entry = entry.tb_next
    place = place_of(text, entry.tb_lineno) if entry else ""
    if place and len(error.args) == 1 and isinstance(error.args[0], str):
        error.args = (f"{error.args[0]}\n  at {place}",)
