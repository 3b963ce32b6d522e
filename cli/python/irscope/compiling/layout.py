"""Giving the library's results the form that eager mode would, which later code may rely on."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch

from irscope.compiling.text import example

Restorer = Callable[[torch.Tensor], object]


class Layout(tuple[int, ...]):
    """A stride for each dimension. Where sizes vary, ~D is the step over all of dimension D."""

    def _stride(self, dimension: int, sizes: Sequence[int]) -> int:
        step = self[dimension]
        return step if step >= 0 else self._stride(~step, sizes) * max(sizes[~step], 1)

    def __call__(self, tensor: torch.Tensor) -> torch.Tensor:
        return _restride(tensor, [self._stride(d, tensor.shape) for d in range(len(self))])


def _restride(tensor: torch.Tensor, strides: Sequence[int]) -> torch.Tensor:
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
        return Layout(value.stride())
    steps = {outer: ~inner for inner, outer in pairwise(_order(value))}
    return Layout(steps.get(dimension, 1) for dimension in range(value.ndim))
