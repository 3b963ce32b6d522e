"""Steps that write in place, branch or loop."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from generator.builder import Builder, Name, Step, derived, require
from generator.pointwise import combine, condition, squash
from generator.values import WIDE, Contents, Value, broadcast
from generator.views import sliced

MOST_TRIPS = 3


def write(b: Builder, target: Value) -> Value:
    """Every view of the target learns what it may hold now."""
    require(target.contents.writable and not target.overlaps)
    other = b.partner(target.shape, target.dtype)
    require(other.contents is not target.contents)
    require(broadcast(target.shape, other.shape) == target.shape)
    op = b.chance.choice(["add", "sub", "mul", "scale", "copy", "fill", "relu", "tanh"])
    if op == "copy":
        result = b.apply("copy_", [target, other, False], other.dtype, (), derived([other]))
    elif op == "fill":
        result = b.apply("fill_", [target, 1], target.dtype, (), Contents(1))
    elif op == "relu":
        require(target.dtype != "Bool")
        result = b.apply("relu_", [target], target.dtype, (), Contents(0, signed=False))
    elif op == "tanh":
        require(target.dtype in WIDE)
        result = squash(b, "tanh_", target)
    elif op == "scale":
        result = combine(b, "mul", target, 2, "_")
    else:
        result = combine(b, op, target, other, "_")
    require(result.dtype == target.dtype)
    target.contents.absorb(result.contents)
    return replace(target, name=result.name)


def write_whole(b: Builder) -> list[Value]:
    return [write(b, b.pick())]


def write_part(b: Builder) -> list[Value]:
    """Nothing uses the operator's result, so only alias analysis keeps the write."""
    x = b.pick()
    write(b, sliced(b, x))
    return [b.view("alias", x, [], x.shape)]


@contextmanager
def captured(b: Builder) -> Iterator[list[str]]:
    """Diverts the lines that are written meanwhile."""
    outer, b.lines = b.lines, []
    yield b.lines
    b.lines = outer


def block(header: str, lines: list[str], *results: str) -> list[str]:
    return [f"  {header}:", *(f"    {line}" for line in lines), f"    -> ({', '.join(results)})"]


def update(b: Builder, x: Value, op: str, other: Value) -> Value:
    """A new tensor of the same dtype and sizes."""
    result = combine(b, "max", combine(b, op, x, other), other)
    require((result.dtype, result.shape) == (x.dtype, x.shape))
    return result


def predicate(b: Builder, x: Value) -> Name:
    """It depends on an argument, on a size or on data."""
    if b.maybe(0.4):
        return b.number_input("bool", [False, True])
    if b.maybe():
        return b.node("bool", "aten::gt", b.node("int", "aten::size", x, b.pick_dim(x)), 4)
    return b.node("bool", "aten::Bool", b.node("Tensor", "aten::any", condition(b, x)))


def branch(b: Builder) -> list[Value]:
    x = b.pick()
    test = predicate(b, x)
    blocks, sides = [], []
    for number, op in enumerate(b.chance.sample(["add", "sub", "mul"], 2)):
        with captured(b) as lines:
            if b.maybe(0.2):
                write(b, x)
            sides.append(update(b, x, op, b.partner(x.shape, x.dtype)))
        blocks += block(f"block{number}()", lines, sides[-1].name)
    result = b.node("Tensor", "prim::If", test)
    b.lines += blocks
    return [Value(result.name, x.dtype, x.shape, derived(sides))]


def loop(b: Builder) -> list[Value]:
    x = b.pick()
    other, op = b.partner(x.shape, x.dtype), b.chance.choice(["add", "sub", "mul"])
    carried = replace(x, name=b.fresh("t"))
    with captured(b) as lines:
        body = update(b, carried, op, other)
    # Later trips are only written to see how large the elements and their errors get.
    trips = [x, body]
    with captured(b):
        while len(trips) <= 2 * MOST_TRIPS:  # twice over, as the body's alpha may be larger
            trips.append(update(b, trips[-1], op, other))
    count = b.number_input("int", range(MOST_TRIPS + 1)) if b.maybe() else MOST_TRIPS
    always = b.spell(True)
    result = b.node("Tensor", "prim::Loop", count, Name(always), x)
    header = f"block0({b.fresh('i')} : int, {carried.name} : Tensor)"
    b.lines += block(header, lines, always, body.name)
    x.contents.writable = False  # after no trips, the result is x itself
    return [replace(x, name=result.name, contents=replace(derived(trips), writable=False))]


STEPS: list[Step] = [write_whole, write_whole, write_part, write_part, branch, loop]
