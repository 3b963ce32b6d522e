"""Giving the library's results the form that eager mode would, which later code may rely on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from irscope.compiling.text import example

Restorer = Callable[[torch.Tensor], object]


@dataclass(frozen=True)
class _Strides:
    strides: tuple[int, ...]

    def __call__(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if tensor.stride() == self.strides else _restride(tensor, self.strides)


@dataclass(frozen=True)
class _Order:
    """For sizes that vary: dense, with the dimensions in this order from the innermost."""

    dimensions: tuple[int, ...]

    def __call__(self, tensor: torch.Tensor) -> torch.Tensor:
        sizes, strides, step = tensor.shape, list(self.dimensions), 1
        for dimension in self.dimensions:
            strides[dimension] = step
            step *= sizes[dimension] or 1
        return tensor if tensor.stride() == tuple(strides) else _restride(tensor, tuple(strides))


def _restride(tensor: torch.Tensor, strides: tuple[int, ...]) -> torch.Tensor:
    sizes = tensor.shape
    steps = zip(sizes, tensor.stride(), strides, strict=True)
    if all(size == 1 or has == wanted for size, has, wanted in steps):
        return tensor.as_strided_(sizes, strides)
    copy = torch.empty_strided(sizes, strides, dtype=tensor.dtype, device=tensor.device)
    once = tuple(slice(None if stride else 1) for stride in strides)  # where it is expanded
    copy[once] = tensor[once]
    return copy


def _order(tensor: torch.Tensor) -> list[int]:
    sizes, strides = (list(map(example, row)) for row in (tensor.shape, tensor.stride()))
    return sorted(range(tensor.ndim), key=lambda d: (strides[d], sizes[d] > 1, -d))


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether it fills its storage from the start."""
    step = 1
    for dimension in _order(tensor):
        size = example(tensor.shape[dimension])
        if size > 1 and example(tensor.stride(dimension)) != step:
            return False
        step *= size
    return not example(tensor.storage_offset())


def _number(tensor: torch.Tensor) -> object:
    return tensor.item()


def restorer(value: Any) -> Restorer:
    if not isinstance(value, torch.Tensor):
        return _number
    if all(isinstance(x, int) for x in (*value.shape, *value.stride())):
        return _Strides(value.stride())
    return _Order(tuple(_order(value)))
