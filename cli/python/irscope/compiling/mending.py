"""Keeping what AOTAutograd would lose of eager mode's behaviour."""

from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import torch
from torch._functorch._aot_autograd import graph_compile
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state
from torch.fx import GraphModule, Node
from torch.utils.checkpoint import CheckpointPolicy

_ASSERTIONS = (torch._assert_async, torch.ops.aten._assert_async)


def keep_assertions(module: GraphModule) -> None:
    """One that has no message would be removed as dead code."""
    for each in filter(lambda x: isinstance(x, GraphModule), module.modules()):
        bare = [
            node
            for node in each.graph.nodes
            if getattr(node.target, "overloadpacket", node.target) in _ASSERTIONS
            and len(node.all_input_nodes) == len(node.args) + len(node.kwargs) == 1
        ]
        for node in bare:
            node.target = torch.ops.aten._assert_async.msg
            node.args, node.kwargs = (*node.all_input_nodes, "the asserted tensor is zero"), {}
        if bare:
            each.recompile()


def nothing_donated() -> AbstractContextManager[object]:
    """No part writes over a saved tensor, and a backward pass that may refuses retain_graph=True.
    PyTorch's setting for this would have to stay off whenever the pass runs."""
    return mock.patch.object(graph_compile, "collect_bw_donated_buffer_idxs", return_value=[])


def draws(node: Node) -> bool:
    """Attention is tagged as random even where it drops nothing."""
    if torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ()):
        return False
    names = [x.name for x in node.target._schema.arguments]
    given = dict(zip(names, node.args, strict=False), **node.kwargs)
    return "dropout_p" not in names or bool(given.get("dropout_p"))


def _describe_replays(forward: GraphModule, backward: GraphModule) -> None:
    """The partitioner leaves them with no line, and the backward pass's with no type."""
    saves = (x for x in forward.graph.nodes if x.target is run_and_save_rng_state)
    replays = {x.args[0]: x for x in backward.graph.nodes if x.target is run_with_rng_state}
    states = filter(replays.__contains__, backward.graph.nodes)  # in the order of the saves
    for save, state in zip(saves, states, strict=True):
        for drawn in (x for x in save.users if x.args[1] == 1):
            replays[state].meta = dict(drawn.meta)
            save.meta["stack_trace"] = drawn.meta.get("stack_trace")


def partition(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """A tight memory budget has the backward pass draw again, and so get other numbers. The
    generator's state is saved only for operators that are marked as being in a checkpoint."""
    passes = min_cut_rematerialization_partition(joint, *args, **kwargs)
    forward, backward = ({node.name for node in x.graph.nodes if draws(node)} for x in passes)
    if repeated := forward & backward:
        for node in joint.graph.nodes:
            if node.name in repeated:
                node.meta["recompute"] = CheckpointPolicy.PREFER_RECOMPUTE
        passes = min_cut_rematerialization_partition(joint, *args, **kwargs)
    _describe_replays(*passes)
    return passes
