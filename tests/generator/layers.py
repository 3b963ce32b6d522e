"""Steps from networks: products, convolutions, pools and normalisations."""

import math

from generator.builder import Argument, Builder, Step, derived, require, rounded
from generator.reductions import exponential_error, summed
from generator.values import WIDE, Contents, Shape, Size, Value, fixed, is_fixed, product


def features(b: Builder, *ranks: int) -> Value:
    return b.pick(lambda x: x.dtype in WIDE and x.rank in ranks)


def images(b: Builder) -> Value:
    """Few values have the rank and the sizes for a window, so some are made to measure."""
    if b.maybe(0.7):
        return features(b, 3, 4)
    return b.input((b.size(), fixed(b.chance.choice([1, 3, 4, 8])), b.size(), b.size()), "Float")


def weight(b: Builder, x: Value, *shape: Size) -> Value:
    return b.input(shape, x.dtype, weight=True)


def optional_weight(b: Builder, x: Value, *shape: Size) -> Value | None:
    return weight(b, x, *shape) if b.maybe(0.7) else None


def inner_products(x: Value, y: Value, count: int) -> Contents:
    """With room for a bias. Errors of mixed sign grow as the root of their number."""
    require((x.contents.finite and y.contents.finite) or not (x.error or y.error))
    error = 2 * math.sqrt(count) * (x.error * y.bound + y.error * x.bound)
    return rounded([x, y], x.dtype, count * x.bound * y.bound + 5, error)


def matmul(b: Builder) -> list[Value]:
    x = features(b, 1, 2, 3, 4)
    inner, columns = x.shape[-1], b.size()
    if x.rank > 1 and b.maybe(0.3):
        y = b.pick(lambda y: (y.dtype, y.shape) == (x.dtype, x.shape))
        y = b.view("transpose", y, [-1, -2], (*x.shape[:-2], inner, x.shape[-2]))
    else:
        batch = x.shape[:-2] if b.maybe() else ()
        y = b.input((*batch, inner, columns), x.dtype, weight=b.maybe())
    shape, contents = (*x.shape[:-1], y.shape[-1]), inner_products(x, y, max(inner))
    if x.rank == 2 and b.maybe():
        return [b.apply("addmm", [weight(b, x, shape[1]), x, y, 1, 1], x.dtype, shape, contents)]
    return [b.apply("matmul", [x, y], x.dtype, shape, contents)]


def linear(b: Builder) -> list[Value]:
    x, columns = features(b, 1, 2, 3, 4), b.size()
    w, bias = weight(b, x, columns, x.shape[-1]), optional_weight(b, x, columns)
    contents = inner_products(x, w, max(x.shape[-1]))
    return [b.apply("linear", [x, w, bias], x.dtype, (*x.shape[:-1], columns), contents)]


class Window:
    """What slides over the dimensions that follow the batch and the channels."""

    def __init__(self, b: Builder, x: Value, dilation: int) -> None:
        require(min(product(x.shape[1:])))
        self.kernel = [b.chance.randint(1, 3) for _ in x.shape[2:]]
        self.stride = [b.chance.randint(1, 2) for _ in self.kernel]
        self.padding = [b.chance.randint(0, length // 2) for length in self.kernel]
        self.dilation = [dilation] * len(self.kernel)
        self.shape: Shape = tuple(
            tuple((length + 2 * pad - dilation * (k - 1) - 1) // step + 1 for length in size)
            for size, k, step, pad in zip(
                x.shape[2:], self.kernel, self.stride, self.padding, strict=True
            )
        )
        require(min(map(min, self.shape)) > 0)


def group_count(b: Builder, channels: Size) -> int:
    require(is_fixed(channels) and channels[0])
    return b.chance.choice([n for n in (1, 1, 2, 3, channels[0]) if channels[0] % n == 0])


def convolution(b: Builder) -> list[Value]:
    x = images(b)
    window, groups = Window(b, x, b.chance.choice([1, 1, 2])), group_count(b, x.shape[1])
    channels = fixed(groups * b.chance.choice([1, 2, 5]))
    w = weight(b, x, channels, fixed(x.shape[1][0] // groups), *map(fixed, window.kernel))
    arguments: list[Argument] = [x, w, optional_weight(b, x, channels), window.stride]
    arguments += [window.padding, window.dilation, groups]
    shape = (x.shape[0], channels, *window.shape)
    contents = inner_products(x, w, product(w.shape[1:])[0])
    result = b.apply(f"conv{x.rank - 2}d", arguments, x.dtype, shape, contents)
    return [with_running_statistics(b, result) if b.maybe(0.3) else result]


def pool(b: Builder) -> list[Value]:
    x = images(b)
    window, kind = Window(b, x, 1), b.chance.choice(["max", "avg", "adaptive_avg"])
    arguments: list[Argument] = [x, window.kernel, window.stride, window.padding]
    shape, count = window.shape, max(product(x.shape[2:]))
    contents = derived([x], x.bound, summed(x, count).error / count)
    if kind == "max":
        arguments += [window.dilation, False]
        contents = Contents(x.bound, x.error, x.contents.finite, signed=False)
    elif kind == "avg":
        arguments += [False, b.maybe(), None][: x.rank - 1]
    else:
        arguments, shape = [x, window.kernel], tuple(map(fixed, window.kernel))
    op = f"{kind}_pool{x.rank - 2}d"
    return [b.apply(op, arguments, x.dtype, (*x.shape[:2], *shape), contents)]


def attention(b: Builder) -> list[Value]:
    query = features(b, 3, 4)
    require(query.contents.finite and min(query.shape[-1]))
    shape = (*query.shape[:-2], b.size(), query.shape[-1])
    require(min(shape[-2]))
    key, value = weight(b, query, *shape), weight(b, query, *shape)
    mask = weight(b, query, query.shape[-2], shape[-2]) if b.maybe(0.3) else None
    scores = Value("", query.dtype, (), inner_products(query, key, math.isqrt(max(shape[-1]))))
    contents = rounded([query], query.dtype, value.bound, exponential_error(scores, max(shape[-2])))
    arguments: list[Argument] = [query, key, value, mask, 0.0, not mask and b.maybe(), None, False]
    return [b.apply("scaled_dot_product_attention", arguments, query.dtype, query.shape, contents)]


def normalise(b: Builder) -> list[Value]:
    """Epsilon is large, since equal elements would magnify a last bit by its inverse root."""
    x = features(b, 2, 3, 4)
    op, epsilon = b.chance.choice(["layer_norm", "rms_norm", "group_norm"]), 0.25
    dims = range(1 if op == "group_norm" else b.chance.randrange(x.rank), x.rank)
    counts = product(x.shape[dim] for dim in dims)
    require(min(counts))
    if op == "group_norm":
        groups = group_count(b, x.shape[1])
        require(min(product(x.shape)) > groups)
        scale = optional_weight(b, x, x.shape[1])
        arguments: list[Argument] = [x, groups, scale, scale and weight(b, x, x.shape[1])]
    else:
        shape = x.shape[dims[0] :]
        arguments = [x, [b.length(x, dim) for dim in dims], optional_weight(b, x, *shape)]
        arguments += [optional_weight(b, x, *shape)] if op == "layer_norm" else []
    arguments += [epsilon] if op == "rms_norm" else [epsilon, False]
    error = 10 / math.sqrt(epsilon) * summed(x, max(counts)).error / max(counts)
    bound = 5 * min(math.sqrt(max(counts)), 2 * x.bound / math.sqrt(epsilon)) + 5
    return [b.apply(op, arguments, x.dtype, x.shape, rounded([x], x.dtype, bound, error))]


def with_running_statistics(b: Builder, x: Value) -> Value:
    channels = x.shape[1]
    require(is_fixed(channels) and channels[0])
    spread = [b.chance.uniform(1, 2) for _ in range(channels[0])]
    variance = b.declare((channels,), x.dtype, spread, Contents(2, writable=False))
    scale, shift, mean = (weight(b, x, channels) for _ in range(3))
    arguments: list[Argument] = [x, scale, shift, mean, variance, False, 0.1, 1e-5, False]
    contents = rounded([x], x.dtype, 2 * x.bound + 6, 2 * x.error)
    return b.apply("batch_norm", arguments, x.dtype, x.shape, contents)


def batch_norm(b: Builder) -> list[Value]:
    return [with_running_statistics(b, features(b, 2, 3, 4))]


STEPS: list[Step] = [*[matmul, linear, convolution, normalise, pool] * 2, attention, batch_norm]
