"""A traced block, whose batch norm and writes the native pipeline takes away.

The weights are arguments, so that the graph has their shapes. They are named as torch.export would.
"""

import torch
from torch import Tensor


def block(
    p_filter: Tensor, p_gain: Tensor, b_running_mean: Tensor, b_running_var: Tensor, x: Tensor
) -> Tensor:
    h = torch.conv2d(x, p_filter, padding=1)
    h = torch.batch_norm(h, p_gain, None, b_running_mean, b_running_var, False, 0, 1e-5, True)
    h += x
    return h.relu_()


def traced() -> torch.jit.ScriptFunction:
    vectors = (torch.rand(16) for _ in range(3))
    return torch.jit.trace(block, (torch.randn(16, 16, 3, 3), *vectors, torch.randn(2, 16, 14, 14)))
