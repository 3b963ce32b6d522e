"""Steps that resize and shuffle images, and those that the native pipeline spells out."""

import math

from generator.builder import Argument, Builder, Step, derived, require, rounded
from generator.layers import Window, features, group_count, images, inner_products, weight
from generator.reductions import summed
from generator.values import ONE, Contents, Size, Value, fixed, is_fixed, product, replaced


def scaled(size: Size, factor: float) -> Size:
    return tuple(int(length * factor) for length in size)


def upsample(b: Builder) -> list[Value]:
    x, factor = images(b), b.chance.choice([0.5, 1.5, 2.0, 2.0, 3.0, 4.0])
    smooth = ["linear"] if x.rank == 3 else ["bilinear", "bicubic"]
    method = b.chance.choice(["nearest", *smooth])
    arguments: list[Argument]
    if b.maybe():
        shape = [scaled(size, factor) for size in x.shape[2:]]
        arguments = [x, None, b.node("float[]", "prim::ListConstruct", *[factor] * len(shape))]
    else:
        shape = [fixed(b.chance.randint(1, 9)) for _ in x.shape[2:]]
        arguments = [x, [size[0] for size in shape], None]
    require(min(product([*x.shape[1:], *shape])))
    contents = derived([x])
    if method != "nearest":
        # A weight that is zero in one evaluation and tiny in another would part NaN from infinity.
        require(x.contents.finite)
        arguments.insert(2, b.maybe())
        contents = rounded([x], x.dtype, 2 * x.bound, 2 * x.error + summed(x, 4).error)
    contents.signed = False
    op = f"upsample_{method}{x.rank - 2}d"
    return [b.apply(op, arguments, x.dtype, (*x.shape[:2], *shape), contents)]


def pixel_shuffle(b: Builder) -> list[Value]:
    x, factor = features(b, 3, 4), b.chance.randint(1, 3)
    grows = b.maybe()
    counts = list(
        zip(x.shape[-3:], [factor**2, factor, factor], [grows, not grows, not grows], strict=True)
    )
    require(not any(n % by for size, by, divides in counts if divides for n in size))
    shape = [tuple(n // by if divides else n * by for n in size) for size, by, divides in counts]
    op = "pixel_shuffle" if grows else "pixel_unshuffle"
    return [b.apply(op, [x, factor], x.dtype, (*x.shape[:-3], *shape), derived([x]))]


def channel_shuffle(b: Builder) -> list[Value]:
    x = images(b)
    return [
        b.apply("channel_shuffle", [x, group_count(b, x.shape[1])], x.dtype, x.shape, derived([x]))
    ]


def patches(b: Builder) -> list[Value]:
    x = images(b)
    require(x.rank == 4)
    window = Window(b, x, b.chance.randint(1, 2))
    arguments: list[Argument] = [x, window.kernel, window.dilation, window.padding, window.stride]
    shape = (x.shape[0], scaled(x.shape[1], math.prod(window.kernel)), product(window.shape))
    return [b.apply("im2col", arguments, x.dtype, shape, derived([x]))]


def prelu(b: Builder) -> list[Value]:
    x = features(b, 1, 2, 3, 4)
    slopes = weight(b, x, x.shape[1] if x.rank > 1 and b.maybe(0.7) else ONE)
    contents = rounded([x], x.dtype, x.bound * slopes.bound, x.error * slopes.bound)
    return [b.apply("prelu", [x, slopes], x.dtype, x.shape, contents)]


def glu(b: Builder) -> list[Value]:
    x = features(b, 1, 2, 3, 4)
    dim = b.pick_dim(x)
    require(not any(length % 2 for length in x.shape[dim]) and (x.contents.finite or x.bound < 80))
    contents = rounded([x], x.dtype, x.bound, x.error * (1 + x.bound))
    shape = replaced(x.shape, dim, scaled(x.shape[dim], 0.5))
    return [b.apply("glu", [x, b.either_end(x, dim)], x.dtype, shape, contents)]


def nan_to_num(b: Builder) -> list[Value]:
    x = b.pick()
    contents = Contents(max(x.bound, 3), x.error, signed=x.contents.signed)
    nan = 0.5 if b.maybe() else None
    return [b.apply("nan_to_num", [x, nan, 3.0, -2.0], x.dtype, x.shape, contents)]


def one_hot(b: Builder) -> list[Value]:
    shape, classes = b.pick().shape, b.chance.randint(1, 5)
    arguments: list[Argument] = [b.indices(shape, classes), classes]
    return [b.apply("one_hot", arguments, "Long", (*shape, fixed(classes)), Contents(1))]


def einsum(b: Builder) -> list[Value]:
    x = features(b, 1, 2, 3, 4)
    require(x.contents.finite)  # the order of sums and products decides what infinities give
    left = "abcd"[: x.rank]
    sizes = dict(zip(left, x.shape, strict=True)) | {"y": b.size(), "z": b.size()}
    right = b.chance.sample(list(sizes), b.chance.randint(0, 3))
    y = weight(
        b, x, *(ONE if k in left and b.maybe(0.1) and min(sizes[k]) else sizes[k] for k in right)
    )
    labels = sorted({*left, *right})
    kept = b.chance.sample(labels, b.chance.randint(0, len(labels)))
    contents = inner_products(x, y, max(product(sizes[k] for k in labels if k not in kept)))
    arguments: list[Argument] = [f"{left},{''.join(right)}->{''.join(kept)}", [x, y], None]
    return [b.apply("einsum", arguments, x.dtype, tuple(sizes[k] for k in kept), contents)]


def batch_statistics(b: Builder) -> list[Value]:
    x = features(b, 2, 3, 4)
    counts = product(replaced(x.shape, 1))
    require(min(counts) > 1 and is_fixed(x.shape[1]) and x.shape[1][0])
    arguments: list[Argument] = [
        x,
        weight(b, x, x.shape[1]),
        None,
        None,
        None,
        True,
        0.0,
        0.25,
        False,
    ]
    contents = rounded([x], x.dtype, 8 * x.bound, 20 * summed(x, max(counts)).error / max(counts))
    return [b.apply("batch_norm", arguments, x.dtype, x.shape, contents)]


STEPS: list[Step] = [
    *[upsample, einsum] * 2,
    *[pixel_shuffle, channel_shuffle, patches, prelu, glu, nan_to_num, one_hot, batch_statistics],
]
