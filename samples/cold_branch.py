"""A branch that did not run while profiling has no shapes, and so no kernel."""

import torch
from torch import Tensor


def cold_branch(x: Tensor, smooth: bool) -> Tensor:
    if smooth:
        return torch.sigmoid(x * 1.702) * x
    return torch.relu(x) * 2
