"""A dense layer whose kernel, and so whose tuning record, hangs on opt_level and fast_math.

The weights are arguments, so that the graph has their shapes. They are named as torch.export would.
"""

import torch
from torch import Tensor


def dense_tanh(p_weight: Tensor, p_bias: Tensor, x: Tensor) -> Tensor:
    h = torch.matmul(x, p_weight)
    h = h + p_bias
    return torch.tanh(h)
