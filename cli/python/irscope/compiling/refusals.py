"""Asking the library which of a graph's operators it would not compile."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._ops import HigherOrderOperator
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from irscope import library
from irscope.compiling import text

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
    if not value.is_cpu:
        return f"a tensor is on {value.device}"
    if value.layout != torch.strided or value.is_nested or value.is_quantized:
        return "a tensor is not a plain one, with strides"
    return "a tensor is conjugated or negated lazily" if value.is_conj() or value.is_neg() else ""


def _obstacle(node: Node, call: str, flaws: Mapping[Node, str]) -> str:
    if node.target in (run_and_save_rng_state, run_with_rng_state):
        return "the backward pass draws its numbers again"
    if isinstance(node.target, HigherOrderOperator):
        return "it takes a graph or an operator"
    if "self.held[" in call:
        return "irscope cannot read its arguments"
    if node.op != "call_function":
        return "it is not an operator"
    return next(filter(None, (flaws[x] for x in (node, *node.all_input_nodes))), "")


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


def find_refusals(nodes: Sequence[Node], calls: Mapping[Node, str]) -> dict[Node, str]:
    """The reason for each node that is left to PyTorch. Its items go with it."""
    flaws = {node: _flaw(text.value_of(node)) for node in nodes}
    obstacles = {x: _obstacle(x, call, flaws) for x, call in calls.items() if not text.is_item(x)}
    return dict(_survey(nodes, calls, {node: why for node, why in obstacles.items() if why}))
