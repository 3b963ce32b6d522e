"""A loop is unrolled, and a group cannot leave its block."""

import torch
from torch import Tensor


def loop(x: Tensor, drive: Tensor, steps: int) -> Tensor:
    for _ in range(steps):
        x = torch.tanh(x + drive)
    return x * 2
