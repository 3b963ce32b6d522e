"""Whether a GPU's results are PyTorch's, but for rounding.

The bounds are loose: a part may be a whole network, whose roundings differ at every operator, and
PyTorch convolves in TF32. They are there to catch a kernel that is wrong, not one that is rough.
"""

import statistics
from collections.abc import Collection, Sequence
from typing import Any

import torch

_SHARE, _NARROW_SHARE = 0.01, 0.1  # of a result's largest element
_FLOOR = 0.01  # of the median of those. A gradient that should be zero is nothing but rounding
_TIES = 100  # one element in so many may differ in an index or a mask


def _largest(tensor: torch.Tensor) -> float:
    """The least number of a dtype stands for minus infinity in masks, and sets no scale."""
    sizes = tensor.abs()
    return float(sizes.where(sizes < torch.finfo(tensor.dtype).max / 2, 0).max())


def _is_real(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point() and value.numel() > 0


def _flaw(ours: Any, theirs: Any, share: float, floor: float) -> str:
    if not isinstance(theirs, torch.Tensor):
        return "" if ours == theirs else f"is {ours}, and not {theirs}"
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return "has another type"
    if _is_real(theirs):
        bound = share * max(_largest(theirs), floor)
        wrong, allowed = ~torch.isclose(ours, theirs, share, bound, equal_nan=True), 0
    else:
        wrong, allowed = ours != theirs, theirs.numel() // _TIES
    count = int(wrong.sum())
    return f"differs in {count} of {theirs.numel()} elements" if count > allowed else ""


def disagreement(
    ours: Sequence[Any], theirs: Sequence[Any], skipped: Collection[int] = (), *, is_narrow: bool
) -> str:
    """Of the first result that has one, or empty. `is_narrow`: the work has 16-bit reals."""
    share = _NARROW_SHARE if is_narrow else _SHARE
    scales = [_largest(x) for i, x in enumerate(theirs) if _is_real(x) and i not in skipped]
    floor = _FLOOR * statistics.median_low(scales or [0])
    for number, pair in enumerate(zip(ours, theirs, strict=True)):
        if number not in skipped and (flaw := _flaw(*pair, share, floor)):
            return f"result {number} {flaw}"
    return ""
