"""With gradients, atan2 stays outside the differentiable regions, and so outside every kernel."""

import torch
from torch import Tensor


def training(x: Tensor, gain: Tensor) -> Tensor:
    h = torch.tanh(x * gain)
    h = torch.atan2(h, x)
    return torch.sigmoid(h) * x
