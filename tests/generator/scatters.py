"""Steps that put elements in places that data decides: scatters, sorts and searches."""

from dataclasses import replace

from generator.builder import Argument, Builder, Step, derived, require
from generator.reductions import summed
from generator.values import ONE, WIDE, Contents, Shape, Value, fixed, replaced


def source(b: Builder, target: Value, shape: Shape) -> Value:
    """Often the work of a kernel that the scatter can take in."""
    fitting = [
        x
        for x in b.usable
        if (x.dtype, x.shape) == (target.dtype, shape) and x.contents is not target.contents
    ]
    if fitting and b.maybe(0.7):
        return b.chance.choice(fitting)
    given = b.input(shape, target.dtype)
    return b.apply("clone", [given, None], given.dtype, shape, derived([given]))


def send(b: Builder, op: str, x: Value, arguments: list[Argument], contents: Contents) -> Value:
    """Into a new tensor, or in place."""
    if not x.contents.writable or x.overlaps or b.maybe(0.6):
        return b.apply(op, [x, *arguments], x.dtype, x.shape, contents)
    result = b.apply(f"{op}_", [x, *arguments], x.dtype, x.shape, contents)
    x.contents.absorb(contents)
    return replace(x, name=result.name)


def added(x: Value, sent: Value, count: int) -> Contents:
    require(x.dtype in (*WIDE, "Long"))
    return summed(replace(x, contents=derived([x, sent])), count + 1)


def scatter(b: Builder) -> list[Value]:
    """Indices repeat, so the order of the stores shows."""
    x = b.pick()
    dim, count = b.pick_dim(x), b.chance.choice([b.size(), x.shape[0]])
    shape, is_sliced = replaced(x.shape, dim, count), b.maybe()
    index = b.indices((count,) if is_sliced else shape, min(x.shape[dim]))
    sent = source(b, x, shape)
    arguments: list[Argument] = [b.either_end(x, dim), index, sent]
    contents = derived([x, sent])
    way = b.chance.choice(["replace", "add", "amax", "amin"])
    if way == "replace":
        op = "index_copy" if is_sliced else "scatter"
    elif way == "add":
        op, contents = "index_add" if is_sliced else "scatter_add", added(x, sent, max(count))
    else:
        op, contents.signed = "index_reduce" if is_sliced else "scatter_reduce", False
        arguments += [way, b.maybe()]
    return [send(b, op, x, arguments, contents)]


def put(b: Builder) -> list[Value]:
    x = b.pick()
    dims = sorted(b.chance.sample(range(x.rank), b.chance.randint(min(x.rank, 1), min(x.rank, 2))))
    require(dims)
    count = b.size()
    subscripts = [
        b.indices((count,), min(x.shape[dim])) if dim in dims else None
        for dim in range(dims[-1] + 1)
    ]
    shape = [size for dim, size in enumerate(x.shape) if dim not in dims]
    shape.insert(dims[0] if dims[-1] - dims[0] < len(dims) else 0, count)
    sent = source(b, x, tuple(ONE if b.maybe(0.15) else size for size in shape))
    accumulates = b.maybe()
    contents = added(x, sent, max(count)) if accumulates else derived([x, sent])
    indices = b.node("Tensor?[]", "prim::ListConstruct", *subscripts)
    return [send(b, "index_put", x, [indices, sent, accumulates], contents)]


def replace_part(b: Builder) -> list[Value]:
    x = b.pick()
    dim = b.pick_dim(x)
    start, end, step = (
        b.chance.randint(-3, 3),
        b.chance.choice([None, -1, 4]),
        b.chance.randint(1, 3),
    )
    lengths = tuple(len(range(size)[start:end:step]) for size in x.shape[dim])
    part = source(b, x, replaced(x.shape, dim, lengths))
    arguments: list[Argument] = [x, part, dim, start, end, step]
    return [b.apply("slice_scatter", arguments, x.dtype, x.shape, derived([x, part]))]


def rank(b: Builder) -> list[Value]:
    """Equals keep their order, so the indices agree too."""
    x = b.pick(lambda x: not x.error and x.contents.signed)
    dim, op = b.pick_dim(x), b.chance.choice(["sort", "topk", "cummax", "cummin"])
    shape = x.shape
    arguments: list[Argument] = [x, dim]
    if op == "sort":
        arguments = [x, True, dim, b.maybe()]
    elif op == "topk":
        k = b.chance.randint(0, min(*x.shape[dim], 5))
        shape, arguments = replaced(shape, dim, fixed(k)), [x, k, dim, b.maybe(), True]
    values, indices = b.emit(["Tensor", "Tensor"], f"aten::{op}", *arguments)
    return [
        Value(indices, "Long", shape, Contents(max(x.shape[dim]))),
        Value(values, x.dtype, shape, Contents(x.bound, finite=x.contents.finite, signed=False)),
    ]


STEPS: list[Step] = [scatter, scatter, put, replace_part, rank]
