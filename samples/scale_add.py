"""Two pointwise operators become one kernel."""

from torch import Tensor


def scale_add(x: Tensor, y: Tensor) -> Tensor:
    return x + y * 3
