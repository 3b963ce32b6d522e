"""Steps that move elements without changing them."""

from dataclasses import replace

from generator.builder import Argument, Builder, Step, derived, require
from generator.values import ONE, Shape, Value, fixed, is_fixed, product, promote, replaced


def transpose(b: Builder) -> list[Value]:
    x = b.pick(lambda x: x.rank > 1)
    order = list(range(x.rank))
    if b.maybe():
        b.chance.shuffle(order)
        return [b.view("permute", x, [order], tuple(x.shape[dim] for dim in order))]
    i, j = b.chance.sample(order, 2)
    shape = replaced(replaced(x.shape, i, x.shape[j]), j, x.shape[i])
    return [b.view("transpose", x, [b.either_end(x, i), j], shape)]


def sliced(b: Builder, x: Value) -> Value:
    dim, step = b.pick_dim(x), b.chance.choice([1, 1, 2, 3])
    start = b.chance.choice([None, 0, 0, 1, 2, -3])
    end = b.chance.choice([None, 2**63 - 1, -1, 5])
    size = tuple(len(range(length)[start:end:step]) for length in x.shape[dim])
    require(size[0] or b.maybe(0.1))
    arguments = [b.either_end(x, dim), start, end, step]
    return b.view("slice", x, arguments, replaced(x.shape, dim, size))


def slice_(b: Builder) -> list[Value]:
    return [sliced(b, b.pick())]


def select(b: Builder) -> list[Value]:
    x = b.pick()
    dim = b.pick_dim(x)
    require(length := min(x.shape[dim]))
    arguments = [b.either_end(x, dim), b.chance.randrange(-length, length)]
    return [b.view("select", x, arguments, replaced(x.shape, dim))]


def squeeze(b: Builder) -> list[Value]:
    x = b.pick(lambda x: ONE in x.shape)
    dim = x.shape.index(ONE)
    return [b.view("squeeze", x, [b.either_end(x, dim)], replaced(x.shape, dim))]


def unsqueeze(b: Builder) -> list[Value]:
    x = b.pick()
    dim = b.chance.randint(0, x.rank)
    x = b.view("unsqueeze", x, [dim], (*x.shape[:dim], ONE, *x.shape[dim:]))
    if b.maybe(0.4):
        return [x]
    donor = b.pick()
    lent = b.pick_dim(donor)
    sizes = [b.length(donor, lent) if each == dim else -1 for each in range(x.rank)]
    return [b.view("expand", x, [sizes, False], replaced(x.shape, dim, donor.shape[lent]))]


def regroup(b: Builder, op: str, x: Value, arguments: list[Argument], shape: Shape) -> Value:
    """Strides decide whether this copies, and a compiler may choose them: so no more writes."""
    x.contents.writable = False
    return b.view(op, x, arguments, shape)


def flatten(b: Builder) -> list[Value]:
    x = b.pick(lambda x: x.rank > 1)
    first, last = sorted(b.chance.sample(range(x.rank), 2))
    shape = (*x.shape[:first], product(x.shape[first : last + 1]), *x.shape[last + 1 :])
    return [regroup(b, "flatten", x, [first, b.either_end(x, last)], shape)]


def reshape(b: Builder) -> list[Value]:
    """To the same sizes in another order, with one of them split if it can be."""
    x = b.pick(lambda x: x.rank)
    order = b.chance.sample(range(x.rank), x.rank) if b.maybe() else list(range(x.rank))
    shape, sizes = tuple(x.shape[dim] for dim in order), [b.length(x, dim) for dim in order]
    dim, factor = b.pick_dim(x), b.chance.choice([2, 3, 4])
    if is_fixed(shape[dim]) and shape[dim][0] % factor == 0:
        rest = shape[dim][0] // factor
        shape = replaced(shape, dim, fixed(rest), fixed(factor))
        sizes[dim : dim + 1] = [rest, factor]
    if min(product(shape)) and b.maybe():
        sizes[dim] = -1
    if b.maybe():
        return [regroup(b, "reshape", x, [sizes], shape)]
    return [regroup(b, "view", regroup(b, "contiguous", x, [0], x.shape), [sizes], shape)]


def unfold(b: Builder) -> list[Value]:
    x = b.pick()
    dim, window, step = b.pick_dim(x), b.chance.randint(1, 3), b.chance.randint(1, 3)
    require(min(x.shape[dim]) >= window)
    count = tuple((length - window) // step + 1 for length in x.shape[dim])
    shape = (*replaced(x.shape, dim, count), fixed(window))
    return [b.view("unfold", x, [dim, window, step], shape)]


def split(b: Builder) -> list[Value]:
    x = b.pick()
    dim, count = b.pick_dim(x), b.chance.randint(2, 3)
    lengths = x.shape[dim]
    piece = tuple(-(-length // count) for length in lengths)
    last = tuple(length - (count - 1) * each for length, each in zip(lengths, piece, strict=True))
    require(min(last) > 0)
    op, amount = ("split", piece[0]) if is_fixed(piece) and b.maybe() else ("chunk", count)
    pieces = b.node("Tensor[]", f"aten::{op}", x, amount, b.either_end(x, dim))
    names = b.emit(["Tensor"] * count, "prim::ListUnpack", pieces)
    return [
        replace(x, name=name, shape=replaced(x.shape, dim, last if name == names[-1] else piece))
        for name in names
    ]


def join(b: Builder) -> list[Value]:
    x = b.pick()
    dim = b.pick_dim(x)
    parts = [x, b.pick(lambda y: y.shape == x.shape)]
    stacks = b.maybe(0.3)
    if b.maybe():
        parts.append(b.input(x.shape if stacks else replaced(x.shape, dim, b.size())))
    b.chance.shuffle(parts)
    dtype = promote(promote(parts[0].dtype, parts[1].dtype), parts[-1].dtype)
    if stacks:
        shape = replaced(x.shape, dim, fixed(len(parts)), x.shape[dim])
        return [b.apply("stack", [parts, dim], dtype, shape, derived(parts))]
    total = tuple(map(sum, zip(*(part.shape[dim] for part in parts), strict=True)))
    shape = replaced(x.shape, dim, total)
    return [b.apply("cat", [parts, b.either_end(x, dim)], dtype, shape, derived(parts))]


def pad(b: Builder) -> list[Value]:
    x = b.pick(lambda x: x.rank)
    mode = b.chance.choice(["constant", "reflect", "replicate", "circular"])
    count = b.chance.randint(1, min(x.rank, 3))
    if mode != "constant":
        require(x.rank - count in (1, 2) and min(product(x.shape)) and x.dtype != "Bool")
    shape, amounts = x.shape, []
    for dim in reversed(range(x.rank - count, x.rank)):
        least = min(shape[dim])
        most = {"reflect": least - 1, "circular": least}.get(mode, 3)
        crop = -1 if mode == "constant" and least > 2 else 0
        amounts += [b.chance.randint(crop, min(most, 3)) for _ in range(2)]
        shape = replaced(shape, dim, tuple(length + sum(amounts[-2:]) for length in shape[dim]))
    fill = b.chance.choice([None, 1.0]) if mode == "constant" else None
    contents = derived([x], max(x.bound, 1))
    return [b.apply("pad", [x, amounts, mode, fill], x.dtype, shape, contents)]


def rearrange(b: Builder) -> list[Value]:
    x = b.pick(lambda x: x.rank)
    dims = b.chance.sample(range(x.rank), b.chance.randint(1, x.rank))
    op = b.chance.choice(["flip", "roll", "tril", "triu"] if x.rank > 1 else ["flip", "roll"])
    shifts = [b.chance.randint(-4, 4) for _ in dims]
    options: dict[str, list[Argument]] = {"flip": [dims], "roll": [shifts, dims]}
    return [b.apply(op, [x, *options.get(op, shifts[:1])], x.dtype, x.shape, derived([x]))]


def repeat(b: Builder) -> list[Value]:
    x = b.pick(lambda x: x.rank)
    old = (ONE, *x.shape) if b.maybe(0.3) else x.shape
    times = [b.chance.choice([1, 1, 2, 3]) for _ in old]
    shape = tuple(product([size, fixed(each)]) for size, each in zip(old, times, strict=True))
    return [b.apply("repeat", [x, times], x.dtype, shape, derived([x]))]


def gather(b: Builder) -> list[Value]:
    x = b.pick()
    dim, op = b.pick_dim(x), b.chance.choice(["gather", "index_select"])
    shape = replaced(x.shape, dim, b.size())
    index = b.indices(shape if op == "gather" else (shape[dim],), min(x.shape[dim]))
    arguments: list[Argument] = [x, dim, index, False] if op == "gather" else [x, dim, index]
    return [b.apply(op, arguments, x.dtype, shape, derived([x]))]


def look_up(b: Builder) -> list[Value]:
    x = b.pick()
    dim = b.pick_dim(x)
    index = b.indices(tuple(b.size() for _ in range(b.chance.randint(1, 2))), min(x.shape[dim]))
    shape = replaced(x.shape, dim, *index.shape)
    if x.rank == 2 and dim == 0 and b.maybe(0.7):
        return [b.apply("embedding", [x, index, -1, False, False], x.dtype, shape, derived([x]))]
    indices = b.node("Tensor?[]", "prim::ListConstruct", *[None] * dim, index)
    return [b.apply("index", [x, indices], x.dtype, shape, derived([x]))]


STEPS: list[Step] = [
    *[transpose, slice_, reshape, split, join, pad] * 2,
    *[select, squeeze, unsqueeze, flatten, unfold, rearrange, repeat, gather, look_up],
]
