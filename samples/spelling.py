"""The fuser takes clamp, but not clamp_min, which means the same."""

import torch
from torch import Tensor


def spelling(x: Tensor, y: Tensor) -> Tensor:
    distance = (x * x - y).clamp_min(1e-6)
    return torch.sqrt(distance) * 0.5
