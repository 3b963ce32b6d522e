"""A bias and GELU's tanh form: a long chain, and one pass over memory."""

import torch
from torch import Tensor


def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    h = x + bias
    return h * 0.5 * (torch.tanh(h * 0.79788456 * (h * h * 0.044715 + 1.0)) + 1.0)
