"""Cutting a graph where irscope lacks an operator. Nothing is reordered, so effects keep theirs."""

import itertools
import operator
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch._ops import HigherOrderOperator, OpOverload
from torch.fx import GraphModule, Node

from irscope.compiling import layout, text
from irscope.compiling.fallback import Fallback
from irscope.compiling.mending import draws
from irscope.compiling.options import Options
from irscope.compiling.part import Recipe
from irscope.compiling.program import Program, Subgraph
from irscope.compiling.refusals import devices_of, find_refusals, producer

# These only call their subgraphs. Others trace or transform theirs.
_CALLERS = ("cond", "while_loop", "invoke_subgraph")


def _name(node: Node) -> str:
    target = node.target
    if isinstance(target, HigherOrderOperator):  # which may only wrap a custom operator
        target = next((x for x in node.args if isinstance(x, OpOverload)), target)
    return str(target._schema.name if isinstance(target, OpOverload) else target.__name__)


def _is_operator(node: Node) -> bool:
    return isinstance(node.target, OpOverload | HigherOrderOperator)


def _is_view(node: Node) -> bool:
    target = producer(node).target
    is_declared = isinstance(target, OpOverload) and target.is_view
    return is_declared or target is torch.ops.aten._unsafe_view.default


def written_by(node: Node) -> Iterator[Node]:
    if isinstance(node.target, OpOverload) and node.target._schema.is_mutable:
        for parameter, given in zip(node.target._schema.arguments, node.args, strict=False):
            if parameter.is_write:
                yield from (x for x in torch.utils._pytree.tree_leaves(given) if x is not None)


def _base(node: Node, inside: Collection[Node]) -> Node:
    while node in inside and (_is_view(node) or any(written_by(node))):
        node = node.args[0]
    return node


def _is_narrow(node: Node) -> bool:
    return getattr(text.value_of(node), "dtype", None) in (torch.float16, torch.bfloat16)


def _is_undefined(node: Node) -> bool:
    """An attention that drops nothing leaves the generator's state unset."""
    maker, value = producer(node), text.value_of(node)
    if not _is_operator(maker) or not isinstance(value, torch.Tensor):
        return False
    is_seeded = torch.Tag.nondeterministic_seeded in getattr(maker.target, "tags", ())
    return "empty" in _name(maker) or (is_seeded and not value.is_floating_point())


def _does_work(node: Node) -> bool:
    gives_tensors = isinstance(text.value_of(node), torch.Tensor | list | tuple)
    return (_is_operator(node) and gives_tensors and not _is_view(node)) or any(written_by(node))


def _in_order(module: GraphModule) -> list[Node]:
    """Items follow their operator at once, and an in-place operator's result is its argument."""
    nodes = []

    def add(node: Node) -> None:
        nodes.append(node)
        for item in filter(text.is_item, node.users):
            add(item)

    for node in module.graph.nodes:
        if node.op == "get_attr" and "val" not in node.meta:
            node.meta["val"] = operator.attrgetter(node.target)(module)
        if not text.is_item(node):
            add(node)
        if node.target is torch.ops.aten.copy_.default:
            node.replace_all_uses_with(node.args[0])
    return nodes


def _leaving(members: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """A part's results, and the views that PyTorch is to take afterwards, so that what shares a
    storage in eager mode does so here, at the same offsets."""
    inside = set(members)

    def chain(node: Node) -> list[Node]:
        nodes = [node]
        while nodes[-1] in inside and _is_view(nodes[-1]):
            nodes.append(nodes[-1].args[0])
        return nodes

    wanted = [x for x in members if not inside.issuperset(x.users)]
    chains = [chain(x) for x in wanted]
    sharers = Counter(nodes[-1] for nodes in chains)
    later: set[Node] = set()
    for *views, base in chains:
        is_alone = base in inside and sharers[base] == 1
        if views and not (is_alone and layout.is_dense(text.value_of(views[0]))):
            later.update(views)
    later.update(x for x in wanted if text.is_item(x) and text.value_of(x) is None)
    needed = {*wanted, *(x for view in later if _is_view(view) for x in view.all_input_nodes)}
    results = [x for x in members if x in needed and x not in later]
    return results, [x for x in members if x in later]


class _Splitter:
    """Writes the program's function, as steps that each have their lines, inputs and results."""

    def __init__(self, module: GraphModule, weights: Collection[Node]) -> None:
        self.printer, self.nodes, self.weights = text.Printer(), _in_order(module), weights
        self.calls = {x: self.printer.call(x) for x in self.nodes if x.op == "call_function"}
        self.recipes: list[Recipe] = []
        self.steps: list[tuple[list[str], Sequence[Node]]] = []

    def add_call(self, node: Node) -> None:
        lines = text.located(node, f"{node.name} = {self.calls[node]}")
        self.steps.append((lines, [node, *node.all_input_nodes]))

    def add_part(self, members: Sequence[Node], device: torch.device) -> None:
        results, later = _leaving(members)
        inside = set(members)
        read = (x for node in members for x in node.all_input_nodes)
        inputs = [x for x in dict.fromkeys(read) if x not in inside]
        changed = {_base(x, inside) for node in members for x in written_by(node)}
        body, writes = [], []
        for node in members:
            body += text.located(node, f"{self.printer.declaration(node)} = {self.calls[node]}")
            if any(written_by(node)):
                writes.append(text.BODY_LINE + len(body) - 1)
        body.append(f"return {text.names(results)}")
        call = f"self.parts[{len(self.recipes)}]({text.names(inputs)[1:-1]})"
        self.recipes.append(
            Recipe(
                text.function(map(self.printer.declaration, inputs), body),
                tuple(_name(x) for x in members if _is_operator(x)),
                tuple(layout.restorer(text.value_of(x)) for x in results),
                {
                    i: x.name
                    for i, x in enumerate(inputs)
                    if x in self.weights and torch.is_tensor(text.value_of(x))
                },
                tuple(writes),
                any(map(draws, members)),
                device.index if device.type == "cuda" else None,
                tuple(i for i, x in enumerate(inputs) if x in changed),
                tuple(i for i, x in enumerate(results) if _is_undefined(x)),
                any(map(_is_narrow, (*inputs, *members))),
            )
        )
        self.steps.append(([f"{text.names(results)} = {call}"], [*inputs, *results]))
        for node in later:
            if _is_view(node):
                self.add_call(node)
            else:  # a gradient that was not asked for
                self.steps.append(([f"{node.name} = None"], [node]))

    def function(self) -> str:
        """Each value is dropped after its last use, or a backward pass would hold them all."""
        output = self.nodes[-1]
        lines, seen = [f"return {self.printer.argument(output.args[0])}"], {*output.all_input_nodes}
        for step, touched in reversed(self.steps):
            last = [x for x in dict.fromkeys(touched) if x not in seen]
            seen.update(last)
            lines += reversed([*step, f"del {text.names(last)}"])
        inputs = text.names(x for x in self.nodes if x.op == "placeholder")
        return text.function(["inputs"], [f"{inputs} = inputs", "inputs.clear()", *lines[::-1]])


def _attribute(module: GraphModule, node: Node, options: Options, role: str) -> Any:
    value = operator.attrgetter(node.target)(module)
    if isinstance(value, GraphModule) and all(_name(x) in _CALLERS for x in node.users):
        return Subgraph(split(value, options, f"{role}-{node.name}", ()))
    return value


def _places(nodes: Iterable[Node], refusals: Collection[Node]) -> dict[Node, torch.device | None]:
    """The device that irscope is to run each on. Work on numbers alone stays with its neighbour."""
    places, device = {}, torch.device("cpu")
    for node in nodes:
        is_refused = producer(node) in refusals
        if not is_refused and not text.is_item(node):
            device = next(iter(devices_of(node)), device)
        places[node] = None if is_refused else device
    return places


def split(module: GraphModule, options: Options, role: str, weights: Collection[Node]) -> Program:
    splitter = _Splitter(module, weights)
    refusals = find_refusals(splitter.nodes[:-1], splitter.calls, options)
    for node in module.graph.find_nodes(op="get_attr"):
        held = splitter.printer.hold(_attribute(module, node, options, role))
        splitter.steps.append(([f"{node.name} = {held}"], [node]))
    for device, run in itertools.groupby(splitter.calls, _places(splitter.calls, refusals).get):
        members = list(run)
        if device and any(map(_does_work, members)):
            splitter.add_part(members, device)
        else:
            for node in members:
                splitter.add_call(node)
    fallbacks = [
        Fallback(_name(node), refusals[node], text.origin(node).partition(" in ")[0])
        for node in splitter.calls
        if node in refusals and _is_operator(node)
    ]
    operators = sum(map(_is_operator, splitter.calls))
    function = splitter.function()
    return Program(
        options, role, function, splitter.recipes, splitter.printer.held, operators, fallbacks
    )
