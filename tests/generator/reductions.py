"""Steps that work along dimensions."""

import math

from generator.builder import Argument, Builder, Step, derived, require, rounded
from generator.pointwise import combine
from generator.values import ONE, REALS, WIDE, Contents, Shape, Value, product, rounding


class Axes:
    """Some dimensions of a value, to be reduced."""

    def __init__(self, b: Builder, x: Value, *, single: bool = False) -> None:
        require(x.rank)
        dims = b.chance.sample(range(x.rank), 1 if single else b.chance.randint(1, x.rank))
        self.keep = b.maybe(0.6)
        self.dims = [b.either_end(x, dim) for dim in dims]
        self.counts = product(x.shape[dim] for dim in dims)
        self.most = max(1, *self.counts)
        self.shape: Shape = tuple(
            ONE if dim in dims else size
            for dim, size in enumerate(x.shape)
            if self.keep or dim not in dims
        )


def consumed(b: Builder, x: Value, reduced: Value, axes: Axes) -> list[Value]:
    """Often, the result is broadcast back over what it came from."""
    if axes.keep and (reduced.dtype in WIDE or not reduced.error) and b.maybe():
        return [combine(b, b.chance.choice(["sub", "add", "maximum"]), x, reduced)]
    return [reduced]


def summed(x: Value, count: int) -> Contents:
    contents = rounded([x], x.dtype, x.bound * count, x.error * count)
    contents.error += rounding(x.dtype) * contents.bound * math.sqrt(count) / 8
    return contents


def total(b: Builder) -> list[Value]:
    x = b.pick()
    axes, dtype = Axes(b, x), x.dtype if x.dtype in REALS else "Long"
    result = b.apply(
        "sum", [x, axes.dims, axes.keep, None], dtype, axes.shape, summed(x, axes.most)
    )
    return consumed(b, x, result, axes)


def mean(b: Builder) -> list[Value]:
    x = b.pick(lambda x: x.dtype in REALS)
    axes = Axes(b, x)
    contents = derived([x], x.bound, summed(x, axes.most).error / axes.most)
    contents.finite &= min(axes.counts) > 0
    result = b.apply("mean", [x, axes.dims, axes.keep, None], x.dtype, axes.shape, contents)
    return consumed(b, x, result, axes)


def variance(b: Builder) -> list[Value]:
    x = b.pick(lambda x: x.dtype in REALS)
    axes, correction = Axes(b, x), b.chance.randint(0, 1)
    error = 4 * x.bound * summed(x, axes.most).error / axes.most
    contents = rounded([x], x.dtype, 2 * x.bound * x.bound, error)
    contents.finite &= min(axes.counts) > correction
    result = b.apply("var", [x, axes.dims, correction, axes.keep], x.dtype, axes.shape, contents)
    return consumed(b, x, result, axes)


def extreme(b: Builder) -> list[Value]:
    x = b.pick()
    axes, op = Axes(b, x), b.chance.choice(["amax", "amin"])
    require(min(axes.counts))
    result = b.apply(op, [x, axes.dims, axes.keep], x.dtype, axes.shape, derived([x]))
    result.contents.signed = False
    return consumed(b, x, result, axes)


def position(b: Builder) -> list[Value]:
    """Of equal elements the first wins, and a NaN beats them all."""
    x = b.pick(lambda x: not x.error and x.dtype != "Bool")
    axes, op = Axes(b, x, single=True), b.chance.choice(["max", "min"])
    require(min(axes.counts))
    arguments: list[Argument] = [x, axes.dims[0], axes.keep]
    if b.maybe():
        return [b.apply(f"arg{op}", arguments, "Long", axes.shape, Contents(axes.most))]
    values, indices = b.emit(["Tensor", "Tensor"], f"aten::{op}", *arguments)
    contents = Contents(x.bound, finite=x.contents.finite, signed=False)
    return [
        Value(indices, "Long", axes.shape, Contents(axes.most)),
        Value(values, x.dtype, axes.shape, contents),
    ]


def quantify(b: Builder) -> list[Value]:
    x = b.pick(lambda x: not x.error)
    axes, op = Axes(b, x, single=True), b.chance.choice(["any", "all"])
    dtype = "Byte" if x.dtype == "Byte" else "Bool"
    return [b.apply(op, [x, axes.dims[0], axes.keep], dtype, axes.shape, Contents(1))]


def exponential_error(x: Value, count: int) -> float:
    """The relative error of a sum of exponentials."""
    return 2 * x.error + rounding(x.dtype) * (8 + x.bound + math.sqrt(count))


def logsumexp(b: Builder) -> list[Value]:
    x = b.pick(lambda x: x.dtype in WIDE)
    axes = Axes(b, x)
    contents = rounded([x], x.dtype, x.bound + 10, exponential_error(x, axes.most))
    contents.finite &= min(axes.counts) > 0
    result = b.apply("logsumexp", [x, axes.dims, axes.keep], x.dtype, axes.shape, contents)
    return consumed(b, x, result, axes)


def softmax(b: Builder) -> list[Value]:
    x = b.pick(lambda x: x.dtype in REALS)
    axes = Axes(b, x, single=True)
    op, bound = b.chance.choice([("softmax", 1), ("log_softmax", 2 * x.bound + 10)])
    contents = rounded([x], x.dtype, bound, exponential_error(x, axes.most))
    return [b.apply(op, [x, axes.dims[0], None], x.dtype, x.shape, contents)]


def cumsum(b: Builder) -> list[Value]:
    x = b.pick()
    axes, dtype = Axes(b, x, single=True), x.dtype if x.dtype in REALS else "Long"
    return [b.apply("cumsum", [x, axes.dims[0], None], dtype, x.shape, summed(x, axes.most))]


STEPS: list[Step] = [
    *[total, mean, extreme, position, softmax] * 2,
    *[variance, quantify, logsumexp, cumsum],
]
