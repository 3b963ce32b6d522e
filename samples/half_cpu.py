"""Half precision does not fuse on the CPU. On a GPU it does."""

import torch
from torch import Tensor


def half_cpu(x: Tensor, gate: Tensor) -> Tensor:
    return x * torch.sigmoid(gate) + x
