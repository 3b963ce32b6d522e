"""Steps with aliases and writes that PyTorch's schemas do not declare, or that hang on strides."""

from dataclasses import replace

from generator.builder import Argument, Builder, Step, derived, require, rounded
from generator.effects import write
from generator.pointwise import combine
from generator.reductions import summed
from generator.values import ONE, WIDE, Value, is_fixed, product
from generator.views import sliced

DROPOUTS = ["dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"]


def same_dtype(b: Builder, x: Value) -> Value:
    return b.view("type_as", x, [b.pick(lambda y: y.dtype == x.dtype)], x.shape)


def idle_dropout(b: Builder, x: Value) -> Value:
    arguments: list[Argument] = [0.5, False] if b.maybe(0.7) else [0.0, True]
    return b.view(b.chance.choice(DROPOUTS), x, arguments, x.shape)


def relabelled(b: Builder, x: Value) -> Value:
    order, labels = b.chance.sample(range(x.rank), x.rank), "abcde"[: x.rank]
    equation = f"{labels}->{''.join(labels[dim] for dim in order)}"
    name = b.node("Tensor", "aten::einsum", equation, [x], None).name
    return replace(x, name=name, shape=tuple(x.shape[dim] for dim in order))


def at_least(b: Builder, x: Value) -> Value:
    return b.view("atleast_2d", x, [], (*[ONE] * (2 - x.rank), *x.shape))


def listed(b: Builder, x: Value) -> Value:
    """The first of a list of views."""
    if x.rank == 1 and b.maybe():
        views, count = b.node("Tensor[]", "aten::meshgrid", [x], "ij"), 1
    elif x.rank and b.maybe():
        views, count = b.node("Tensor[]", "aten::unsafe_chunk", x, 1, 0), 1
    else:
        views, count = b.node("Tensor[]", "aten::broadcast_tensors", [x, b.input(x.shape)]), 2
    return replace(x, name=b.emit(["Tensor"] * count, "prim::ListUnpack", views)[0])


def write_beside_alias(b: Builder) -> list[Value]:
    """One name is written and the other is read."""
    x = b.pick(lambda x: x.dtype != "Bool")
    x = combine(b, "mul", x, 2) if b.maybe(0.7) else x
    alias = b.chance.choice([same_dtype, idle_dropout, relabelled, at_least, listed])(b, x)
    written, read = b.chance.sample([x, alias], 2)
    result = write(b, written)
    return [combine(b, "mul", read, 2), *([result] if b.maybe() else [])]


def write_view_or_copy(b: Builder) -> list[Value]:
    """The layout of a part decides if the second write reaches it, so the first must keep that."""
    whole = b.input(b.pick().shape, "Float")
    part = sliced(b, combine(b, "mul", whole, 2))
    part = write(b, part)
    if b.maybe():
        other = b.view("contiguous", part, [0], part.shape)
    else:
        other = b.view("flatten", part, [0, -1], (product(part.shape),))
    write(b, other)
    return [combine(b, "mul", part, 2)]


def track_statistics(b: Builder) -> list[Value]:
    """A norm that is training moves its statistics, whether or not its own result is used."""
    x = b.pick(lambda x: x.dtype in WIDE and x.rank > 2 and is_fixed(x.shape[1]))
    require(min(product(x.shape[:2])) and min(product(x.shape[2:])) > 1)
    count = max(product(x.shape))
    start = b.input(x.shape[1:2], x.dtype, weight=True)
    mean, variance = (
        b.apply(op, [start], x.dtype, start.shape, derived([start])) for op in ("clone", "abs")
    )
    before = combine(b, "mul", mean, 2)
    op = b.chance.choice(["batch_norm", "instance_norm"])
    b.node("Tensor", f"aten::{op}", x, None, None, mean, variance, True, 0.5, 0.25, False)
    moved = rounded([x, start], x.dtype, x.bound + 2, summed(x, count).error / count)
    mean.contents.absorb(moved)
    return [before, combine(b, "mul", mean, 2)]


STEPS: list[Step] = [*[write_beside_alias] * 4, write_view_or_copy, track_statistics]
