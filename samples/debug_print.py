"""No operator moves across a side effect, even one that has nothing to do with it."""

import torch
from torch import Tensor


def debug_print(x: Tensor, y: Tensor) -> Tensor:
    h = torch.sigmoid(x) * y
    print("halfway")
    return torch.tanh(h) + x
