"""Asking the library which of a graph's operators it would not compile."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._ops import HigherOrderOperator
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from irscope import library
from irscope.compiling import gpu, text
from irscope.compiling.mending import draws
from irscope.compiling.options import Options

_NUMBERS = (*text.SYMBOLIC, int, float)


def producer(node: Node) -> Node:
    while text.is_item(node):
        node = node.args[0]
    return node


def _flaw(value: Any) -> str:
    """Why DLPack or the text cannot stand for it."""
    if value is None or isinstance(value, _NUMBERS):
        return ""
    if isinstance(value, list | tuple):
        return next(filter(None, map(_flaw, tree_leaves(value))), "")
    if isinstance(value, Node):
        return f"the type of {value.name} is not known"
    if not isinstance(value, torch.Tensor):
        return f"irscope has no values of type {type(value).__name__}"
    if not value.is_cpu and not value.is_cuda:
        return f"a tensor is on {value.device}"
    if value.layout != torch.strided or value.is_nested or value.is_quantized:
        return "a tensor is not a plain one, with strides"
    return "a tensor is conjugated or negated lazily" if value.is_conj() or value.is_neg() else ""


def devices_of(node: Node) -> set[torch.device]:
    """Of the tensors that it takes and gives. Items that nothing uses do not count."""
    given = [x for x in node.users if text.is_item(x) and x.users] or [node]
    values = tree_leaves([text.value_of(x) for x in (*given, *node.all_input_nodes)])
    return {x.device for x in values if isinstance(x, torch.Tensor)}


def _misplacement(node: Node, options: Options) -> str:
    devices = devices_of(node)
    if len(devices) > 1:
        return f"its tensors are on {' and '.join(sorted(map(str, devices)))}"
    if not devices or (device := devices.pop()).type != "cuda":
        return ""
    why = "the option cuda is off" if options.cuda == "off" else gpu.obstacle(device.index)
    if not why and options.cuda == "checked" and draws(node):
        why = "random numbers cannot be checked against PyTorch's"
    return why and f"a tensor is on {device}, and {why}"


def _obstacle(node: Node, call: str, flaws: Mapping[Node, str], options: Options) -> str:
    if node.target in (run_and_save_rng_state, run_with_rng_state):
        return "the backward pass draws its numbers again"
    if isinstance(node.target, HigherOrderOperator):
        return "it takes a graph or an operator"
    if "self.held[" in call:
        return "irscope cannot read its arguments"
    if node.op != "call_function":
        return "it is not an operator"
    flaw = next(filter(None, (flaws[x] for x in (node, *node.all_input_nodes))), "")
    return flaw or _misplacement(node, options)


def _survey(nodes: Sequence[Node], calls: Mapping[Node, str], known: Mapping[Node, str]) -> Any:
    """What Python will compute is an input, and each number is then set to its example."""
    inputs, body, owners = [], [], []
    for node in nodes:
        value, statements = text.value_of(node), []
        if node in calls and producer(node) not in known:
            statements.append(f"{text.example_declaration(node)} = {calls[node]}")
        elif isinstance(value, torch.Tensor) and not _flaw(value):
            inputs.append(text.example_declaration(node))
        elif not isinstance(value, _NUMBERS):
            statements.append(f"{node.name} = (None)")  # a bare None only frees a name
        if isinstance(value, _NUMBERS):
            statements.append(f"{node.name} = {text.example(value)}")
        body += statements
        owners += [producer(node)] * len(statements)
    by_line = dict(enumerate(owners, text.BODY_LINE))
    used = text.names(x for x in calls if text.is_item(x) and x.users)  # the rest need no kernel
    try:
        found = library.survey(text.function(inputs, [*body, f"return {used}"]))
    except library.IrscopeError as error:
        unread = by_line.get(error.line)
        if unread not in calls or unread in known:
            raise
        return _survey(nodes, calls, {**known, unread: f"irscope cannot read it: {error}"})
    return {**{by_line[line]: why for line, why in reversed(found) if line in by_line}, **known}


def find_refusals(
    nodes: Sequence[Node], calls: Mapping[Node, str], options: Options
) -> dict[Node, str]:
    """The reason for each node that is left to PyTorch. Its items go with it."""
    flaws = {node: _flaw(text.value_of(node)) for node in nodes}
    obstacles = {
        x: _obstacle(x, call, flaws, options) for x, call in calls.items() if not text.is_item(x)
    }
    return dict(_survey(nodes, calls, {node: why for node, why in obstacles.items() if why}))
