"""The caller sees a write to an input, so there is no out-of-place fix."""

import torch
from torch import Tensor


def input_write(total: Tensor, x: Tensor) -> Tensor:
    total.add_(torch.sigmoid(x) * x)
    return torch.tanh(total) * 2
