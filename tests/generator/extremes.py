"""Steps on the largest and smallest numbers of a dtype, where a careless formula overflows."""

import math

from generator.builder import Argument, Builder, Step, require
from generator.pointwise import DTYPE_CODES
from generator.values import (
    INTEGERS,
    REALS,
    WIDE,
    Contents,
    Shape,
    Value,
    fixed,
    tolerance,
)

MAGNITUDES = {
    "Half": [6e-8, 1e-4, 12.0, 300.0, 65504.0],
    "BFloat16": [1e-40, 1e-20, 88.0, 104.0, 2e19, 3e38],
    "Float": [1e-45, 1e-38, 1e-20, 88.0, 104.0, 12345.678, 2e19, 1e30, 3e38],
    "Double": [5e-324, 1e-170, 710.0, 12345.678, 1e30, 2e154, 1e308],
}
BITS = dict(zip(INTEGERS, [8, 8, 16, 32, 64], strict=True))
FUNCTIONS = ["exp", "expm1", "log", "log1p", "tanh", "erf", "sigmoid", "rsqrt", "asinh", "silu"]


def limits(dtype: str) -> list[float]:
    if dtype in REALS:
        sizes = [0.0, 1.0, math.inf, *MAGNITUDES[dtype]]
        return [math.nan, *sizes, *(-size for size in sizes)]
    low = 0 if dtype == "Byte" else -(2 ** (BITS[dtype] - 1))
    high = low + 2 ** BITS[dtype] - 1
    return [low, low + 1, 0, 7, high // 2 + 2, high - 1, high]


def extreme_input(b: Builder, dtype: str, length: int) -> Value:
    elements = b.chance.choices(limits(dtype), k=length)
    contents = Contents(math.inf, finite=False, writable=False)
    return b.declare((fixed(length),), dtype, elements, contents)


def final(b: Builder, op: str, arguments: list[Argument], dtype: str, shape: Shape) -> Value:
    """Only its relative error is small, so a real result leaves no room for more arithmetic."""
    contents = Contents(math.inf, tolerance(dtype), finite=False, writable=False)
    return b.apply(op, arguments, dtype, shape, contents)


def function(b: Builder) -> list[Value]:
    x = extreme_input(b, b.chance.choice(REALS), 33)
    if b.maybe(0.25):
        return [final(b, "hypot", [x, extreme_input(b, x.dtype, 33)], x.dtype, x.shape)]
    if b.maybe(0.3):
        exponent = b.chance.choice([0.5, -0.5, 1.5, 2, 3, -1, -2])
        return [final(b, "pow", [x, exponent], x.dtype, x.shape)]
    return [final(b, b.chance.choice(FUNCTIONS), [x], x.dtype, x.shape)]


def whole_numbers(b: Builder) -> list[Value]:
    x = extreme_input(b, b.chance.choice(INTEGERS), 17)
    op = b.chance.choice(["floor_divide", "remainder", "__rshift__", "mul", "clamp_max", "pow"])
    numbers = [2, 3, 7, *([300, 2**40] if op == "clamp_max" else [])]
    return [final(b, op, [x, b.chance.choice(numbers)], x.dtype, x.shape)]


def reinterpret(b: Builder) -> list[Value]:
    """The bytes of a result that would otherwise never go to memory."""
    x = b.pick(lambda x: x.dtype in WIDE and x.contents.finite and x.contents.signed)
    require(not x.error)
    dtype = "Int" if x.dtype == "Float" else "Long"
    negated = b.apply("neg", [x], x.dtype, x.shape, Contents(x.bound))
    bits = final(b, "view", [negated, DTYPE_CODES[dtype]], dtype, x.shape)
    return [b.apply("__rshift__", [bits, BITS[dtype] - 6], dtype, x.shape, Contents(32))]


def rows(b: Builder) -> list[Value]:
    """A row of equal elements has no spread, and a large one has a deviation that still fits."""
    dtype, length = b.chance.choice(WIDE), b.chance.choice([3, 7, 60, 67])
    op = b.chance.choice(["layer_norm", "group_norm", "std", "log_softmax"])
    elements: list[float] = []
    for size in b.chance.choices(MAGNITUDES["Float"], k=4):
        varies = op == "std" and b.maybe()
        elements += [size * b.chance.uniform(-0.5, 0.5) if varies else size for _ in range(length)]
    shape = (fixed(4), fixed(length))
    x = b.declare(shape, dtype, elements, Contents(math.inf, writable=False))
    options: dict[str, list[Argument]] = {
        "layer_norm": [[length], None, None, 1e-5, False],
        "group_norm": [1, None, None, 1e-5, False],
        "std": [[1], 1, False],
        "log_softmax": [1, None],
    }
    return [final(b, op, [x, *options[op]], dtype, shape[:1] if op == "std" else shape)]


STEPS: list[Step] = [function, function, whole_numbers, reinterpret, rows]
