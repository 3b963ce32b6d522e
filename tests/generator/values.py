"""What the generator knows of a tensor: its dtype, its sizes in each call, and its accuracy."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass

INTEGERS = ["Byte", "Char", "Short", "Int", "Long"]
NARROW = ["Half", "BFloat16"]
WIDE = ["Float", "Double"]
REALS = NARROW + WIDE
DTYPES = ["Bool", *INTEGERS, *REALS]
LARGEST = {"Half": 6e4, "BFloat16": 1e38, "Float": 1e38, "Double": 1e300}

CALL_COUNT = 3
Size = tuple[int, ...]  # of one dimension, in each call
Shape = tuple[Size, ...]


def fixed(length: int) -> Size:
    return (length,) * CALL_COUNT


def is_fixed(size: Size) -> bool:
    return len(set(size)) == 1


def product(shape: Iterable[Size]) -> Size:
    return tuple(map(math.prod, zip(ONE, *shape, strict=True)))


def replaced(shape: Shape, dim: int, *sizes: Size) -> Shape:
    return (*shape[:dim], *sizes, *shape[dim + 1 :])


ONE = fixed(1)


def broadcast(*shapes: Shape) -> Shape | None:
    result = []
    for dim in range(-max(map(len, shapes)), 0):
        sizes = {shape[dim] for shape in shapes if len(shape) >= -dim} - {ONE}
        if len(sizes) > 1:
            return None
        result.append(sizes.pop() if sizes else ONE)
    return tuple(result)


@dataclass
class Contents:
    """The elements of a storage, which its views share."""

    bound: float  # on the magnitude of those that are finite
    error: float = 0  # how far two correct evaluations may be apart; 0 if they are equal
    finite: bool = True
    signed: bool = True  # they agree on the sign of a zero, which `max` leaves open
    writable: bool = True

    def absorb(self, other: "Contents") -> None:
        self.bound, self.error = max(self.bound, other.bound), max(self.error, other.error)
        self.finite &= other.finite
        self.signed &= other.signed


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    dtype: str
    shape: Shape
    contents: Contents
    overlaps: bool = False  # two of its elements may share an address

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def bound(self) -> float:
        return self.contents.bound

    @property
    def error(self) -> float:
        return self.contents.error


def rounding(dtype: str) -> float:
    """The relative error of one operation. Narrow reals are computed as Floats."""
    return 1e-15 if dtype == "Double" else 1e-7 if dtype in REALS else 0


def tolerance(dtype: str) -> float:
    """What `irrun --check` allows. Narrow reals spend the rest of theirs on one rounding."""
    return 1e-7 if dtype == "Double" else 1e-4 if dtype in REALS else 0


def promote(a: str, b: str) -> str:
    special = {("Byte", "Char"): "Short", ("Half", "BFloat16"): "Float"}
    low, high = sorted((a, b), key=DTYPES.index)
    return special.get((low, high), high)


def result_type(*operands: Value | float) -> str:
    """Tensors of rank 0, and then numbers, count only if they are of a higher category."""
    tensors = [x for x in operands if isinstance(x, Value)]
    numbers = [x for x in operands if not isinstance(x, Value)]
    tiers = [
        [x.dtype for x in tensors if x.rank],
        [x.dtype for x in tensors if not x.rank],
        ["Float" if isinstance(x, float) else "Long" for x in numbers],
    ]
    dtypes = [functools.reduce(promote, tier) for tier in tiers if tier]
    return max(dtypes, key=lambda dtype: (dtype in REALS, dtype != "Bool"))
