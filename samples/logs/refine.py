# mypy: allow-untyped-decorators
"""A break in a loop, a break in a nested call, and a backend whose error is suppressed.

TORCH_LOGS=graph_breaks,recompiles python refine.py 2>refine.log"""

from collections.abc import Callable

import torch
from torch import Tensor


@torch.compile(backend="eager")
def refine(x: Tensor, weights: list[Tensor]) -> Tensor:
    for weight in weights:
        x = (x @ weight).tanh()
        if x.abs().mean() < 1e-3:
            break
    return x


def scale(x: Tensor) -> Tensor:
    return x / x.abs().max().item()


@torch.compile(backend="eager")
def score(x: Tensor) -> Tensor:
    return scale(x.relu()).sum()


def strict(graph: torch.fx.GraphModule, inputs: list[Tensor]) -> Callable[..., object]:
    raise NotImplementedError("no kernel for cumsum")


@torch.compile(backend=strict)
def offsets(x: Tensor) -> Tensor:
    return x.cumsum(0)


torch._dynamo.config.suppress_errors = True
offsets(score(refine(torch.ones(2, 4), [torch.eye(4)] * 3)))
