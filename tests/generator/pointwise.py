"""Steps that work element by element."""

import math

from generator.builder import Argument, Builder, Step, derived, require, rounded
from generator.values import (
    DTYPES,
    INTEGERS,
    NARROW,
    REALS,
    Contents,
    Shape,
    Value,
    broadcast,
    result_type,
    rounding,
)

DTYPE_CODES = dict(zip(DTYPES, [11, 0, 1, 2, 3, 4, 5, 15, 6, 7], strict=True))

# Functions whose slope is under 1.2, with their further arguments.
BOUNDED = ["tanh", "sigmoid", "erf", "sin", "cos"]
RAMPS: list[tuple[str, list[Argument]]] = [
    ("gelu", ["none"]),
    ("gelu", ["tanh"]),
    ("silu", []),
    ("softplus", [1, 20]),
    ("elu", [1, 1, 1]),
    ("leaky_relu", [0.1]),
    ("hardsigmoid", []),
]


def common_shape(*operands: Value) -> Shape:
    shape = broadcast(*(x.shape for x in operands))
    require(shape is not None)
    return shape or ()


def real(dtype: str) -> str:
    return dtype if dtype in REALS else "Float"


def exactly(operands: list[Value], dtype: str, bound: float, error: float) -> Contents:
    """Of an operation that IEEE defines to the last bit, and that wraps on integers."""
    require(not (error and dtype in NARROW))
    error += rounding(dtype) * bound if error else 0
    return derived(operands, 255 if dtype == "Byte" else bound, error)


def combine(b: Builder, op: str, x: Value, y: Value | float, suffix: str = "") -> Value:
    tensors = [x, y] if isinstance(y, Value) else [x]
    bound, error = (y.bound, y.error) if isinstance(y, Value) else (abs(y), 0)
    dtype = result_type(x, y)
    arguments: list[Argument] = [x, y]
    if op == "mul":
        # Infinity times nearly nothing has either sign, or none.
        require(all(each.contents.finite for each in tensors) or not (x.error or error))
        error = x.error * bound + error * x.bound if x.error or error else 0
        contents = exactly(tensors, dtype, max(x.bound, 1) * max(bound, 1), error)
    elif op in ("add", "sub"):
        require(dtype != "Bool" and (op == "add" or all(t.dtype != "Bool" for t in tensors)))
        alpha = b.chance.choice([1, 1, 1, 2])
        arguments.append(alpha)
        contents = exactly(tensors, dtype, x.bound + alpha * bound, x.error + alpha * error)
    else:
        contents = exactly(tensors, dtype, max(x.bound, bound), max(x.error, error))
        contents.signed = False
    return b.apply(op + suffix, arguments, dtype, common_shape(*tensors), contents)


def arithmetic(b: Builder) -> list[Value]:
    x = b.pick()
    op = b.chance.choice(["add", "add", "sub", "mul", "mul", "max", "min", "maximum"])
    left, right = b.chance.sample([x, b.partner(x.shape)], 2)
    return [combine(b, op, left, right)]


def with_number(b: Builder) -> list[Value]:
    number = b.chance.choice([0, 1, 2, 3, 0.0, 1.0, 0.5, -1.7])
    x, op = b.pick(), b.chance.choice(["add", "sub", "mul"])
    # PyTorch drops `x + 0` and `x * 1`, though they promote a Bool and the first turns -0 into 0.
    require(x.dtype != "Bool" or isinstance(number, float) or number > 1)
    result = combine(b, op, x, number)
    result.contents.signed &= op == "mul" or number != 0
    return [result]


def with_variable(b: Builder) -> list[Value]:
    """Adds a number that changes from call to call: an argument, or a size."""
    x = b.pick(lambda x: x.dtype != "Bool")
    if b.maybe():
        number, dtype, bound = b.number_input("float", [0.25, -1.5, 1.0]), real(x.dtype), 2
    else:
        dim = b.pick_dim(x)
        number, dtype, bound = b.node("int", "aten::size", x, dim), x.dtype, max(x.shape[dim])
    contents = exactly([x], dtype, x.bound + bound, x.error)
    return [b.apply("add", [x, number, 1], dtype, x.shape, contents)]


def divide(b: Builder) -> list[Value]:
    """Dividing whole numbers also brings NaN, infinities and ties to irrun's random data."""
    x = b.pick(lambda x: not x.error)
    y = b.partner(x.shape)
    require(not y.error and y.contents.signed)
    is_whole = y.dtype not in REALS or b.maybe()
    if is_whole and y.dtype in REALS:
        y = b.apply("round", [y], y.dtype, y.shape, derived([y]))
    contents = derived([x, y], x.bound if is_whole else math.inf)
    contents.finite = False
    return [b.apply("div", [x, y], real(result_type(x, y)), common_shape(x, y), contents)]


def divide_by_number(b: Builder) -> list[Value]:
    x = b.pick(lambda x: x.dtype != "Bool")
    if x.dtype in REALS or b.maybe(0.2):
        dtype = real(x.dtype)
        return [b.apply("div", [x, 3], dtype, x.shape, rounded([x], dtype, x.bound, x.error))]
    op, *mode = b.chance.choice([["div", "floor"], ["div", "trunc"], ["remainder"], ["fmod"]])
    divisor = b.chance.choice([2, 3] if x.dtype == "Byte" else [2, 3, -3])
    return [b.apply(op, [x, divisor, *mode], x.dtype, x.shape, derived([x], x.bound + 3))]


def piecewise(b: Builder) -> list[Value]:
    x = b.pick(lambda x: x.dtype != "Bool")
    op = b.chance.choice(["neg", "abs", "relu", "relu", "clamp"])
    contents = exactly([x], x.dtype, 2 if op == "clamp" else x.bound, x.error)
    contents.signed &= op in ("neg", "abs")
    return [b.apply(op, [x, 0, 2] if op == "clamp" else [x], x.dtype, x.shape, contents)]


def stepwise(b: Builder) -> list[Value]:
    x = b.pick(lambda x: x.dtype in REALS and not x.error)
    op = b.chance.choice(["floor", "ceil", "round", "trunc", "sign"])
    return [b.apply(op, [x], x.dtype, x.shape, derived([x], x.bound + 1))]


def squash(b: Builder, op: str, x: Value) -> Value:
    dtype = real(x.dtype)
    contents = rounded([x], dtype, 1, 1.2 * x.error + 5 * rounding(dtype))
    return b.apply(op, [x], dtype, x.shape, contents)


def bounded(b: Builder) -> list[Value]:
    return [squash(b, b.chance.choice(BOUNDED), b.pick())]


def ramp(b: Builder) -> list[Value]:
    x = b.pick(lambda x: x.dtype in REALS)
    op, arguments = b.chance.choice(RAMPS)
    error = 1.2 * x.error + 4 * rounding(x.dtype) * x.bound
    contents = rounded([x], x.dtype, x.bound + 1, error)
    return [b.apply(op, [x, *arguments], x.dtype, x.shape, contents)]


def steep(b: Builder) -> list[Value]:
    """Only their relative error is small, and only of an exact operand."""
    x = b.pick(lambda x: not x.error and x.contents.signed)
    op, dtype = b.chance.choice(["exp", "log", "sqrt", "rsqrt"]), real(x.dtype)
    require(op != "exp" or x.bound <= 5)
    bound = {"exp": math.exp(min(x.bound, 5)), "log": 100, "sqrt": x.bound + 1, "rsqrt": 2}[op]
    if op == "rsqrt":
        require(x.dtype in REALS)
        x = combine(b, "add", b.apply("abs", [x], dtype, x.shape, derived([x])), 0.5)
    contents = rounded([x], dtype, bound, 4 * rounding(dtype) * bound)
    contents.finite &= op in ("exp", "rsqrt")
    return [b.apply(op, [x], dtype, x.shape, contents)]


def condition(b: Builder, x: Value) -> Value:
    require(not x.error)
    if b.maybe(0.15):
        op = b.chance.choice(["isnan", "isinf", "logical_not"])
        return b.apply(op, [x], "Bool", x.shape, Contents(1))
    op = b.chance.choice(["eq", "ne", "lt", "le", "gt", "ge"])
    if b.maybe():
        return b.apply(op, [x, b.chance.choice([0, 1, 0.5])], "Bool", x.shape, Contents(1))
    y = b.partner(x.shape)
    require(not y.error)
    return b.apply(op, [x, y], "Bool", common_shape(x, y), Contents(1))


def compare(b: Builder) -> list[Value]:
    return [condition(b, b.pick())]


def choose(b: Builder) -> list[Value]:
    x = b.pick()
    mask = condition(b, b.partner(x.shape))
    if b.maybe():
        y = b.partner(x.shape)
        dtype = result_type(x, y)
        contents = exactly([x, y], dtype, max(x.bound, y.bound), max(x.error, y.error))
        return [b.apply("where", [mask, x, y], dtype, common_shape(mask, x, y), contents)]
    contents = derived([x], max(x.bound, 1))
    return [b.apply("masked_fill", [x, mask, 1], x.dtype, common_shape(mask, x), contents)]


def bitwise(b: Builder) -> list[Value]:
    x = b.pick(lambda x: x.dtype not in REALS)
    y = b.partner(x.shape, b.chance.choice(["Bool", *INTEGERS]))
    op, dtype = b.chance.choice(["__and__", "__or__", "__xor__"]), result_type(x, y)
    contents = exactly([x, y], dtype, 2 * max(x.bound, y.bound), 0)
    return [b.apply(op, [x, y], dtype, common_shape(x, y), contents)]


def cast(b: Builder) -> list[Value]:
    x = b.pick()
    dtype = b.chance.choice(["Float", b.chance.choice(DTYPES)])
    if x.dtype in REALS and dtype in INTEGERS:  # C leaves a real that does not fit undefined
        require(dtype != "Byte" and x.contents.finite and x.bound < 127)
    contents = exactly([x], dtype, max(x.bound, 1), x.error)
    arguments: list[Argument] = [DTYPE_CODES[dtype], False, False, None]
    if dtype == x.dtype:
        return [b.view("to", x, arguments, x.shape)]
    return [b.apply("to", [x, *arguments], dtype, x.shape, contents)]


STEPS: list[Step] = [
    *[arithmetic] * 5,
    *[with_number, piecewise, bounded] * 2,
    *[with_variable, divide, divide_by_number, stepwise, ramp, steep],
    *[compare, choose, bitwise, cast],
]
