"""An in-place operator on a temporary parts two groups."""

import torch
from torch import Tensor


def cell(x: Tensor, state: Tensor) -> Tensor:
    h = torch.sigmoid(x) * state
    h.relu_()
    return torch.tanh(h) + x
