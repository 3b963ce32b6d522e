"""Graphs that are large in one way each, to find the costs that grow faster than their input."""

import random
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

TENSOR = "Float(8, 8, strides=[8, 1], requires_grad=0, device=cpu)"
Shape = Callable[[int], Iterator[str]]


def opening(*inputs: str) -> str:
    typed = ",\n      ".join(f"%{name} : {TENSOR}" for name in inputs)
    return f"graph({typed}):\n{number('zero', 0)}\n{number('one', 1)}"


def number(name: str, value: int) -> str:
    return f"  %{name} : int = prim::Constant[value={value}]()"


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"%{name}" for name in names)


def op(result: str, name: str, *inputs: str) -> str:
    return f"  %{result} : Tensor = aten::{name}({listed(inputs)})"


def closing(*results: str) -> str:
    return f"  return ({listed(results)})"


def values(count: int) -> list[str]:
    return [f"v{i}" for i in range(count)]


def multiples(count: int) -> Iterator[str]:
    yield opening("x")
    for i in range(count):
        yield number(f"k{i}", i + 2)
        yield op(f"v{i}", "mul", "x", f"k{i}")


def wide_cat(count: int) -> Iterator[str]:
    yield from multiples(count)
    yield f"  %parts : Tensor[] = prim::ListConstruct({listed(values(count))})"
    yield op("all", "cat", "parts", "one")
    yield closing("all")


def many_outputs(count: int) -> Iterator[str]:
    yield from multiples(count)
    yield closing(*values(count))


def wide_tuple(count: int) -> Iterator[str]:
    yield from multiples(count)
    kinds = ", ".join(["Tensor"] * count)
    yield f"  %all : ({kinds}) = prim::TupleConstruct({listed(values(count))})"
    yield closing("all")


def many_inputs(count: int) -> Iterator[str]:
    yield opening(*(f"p_w{i}" for i in range(count)), "v0")
    yield from (op(f"v{i + 1}", "mul", f"v{i}", f"p_w{i}") for i in range(count))
    yield closing(f"v{count}")


def many_constants(count: int) -> Iterator[str]:
    yield opening("v0")
    for i in range(count):
        yield number(f"k{i}", i + 2)
        yield op(f"v{i + 1}", ("mul", "div")[i % 2], f"v{i}", f"k{i}")
    yield closing(f"v{count}")


def wide_fan_out(count: int) -> Iterator[str]:
    yield opening("x")
    yield op("v0", "tanh", "x")
    yield from (op(f"v{i + 1}", "maximum", f"v{i}", "v0") for i in range(count))
    yield closing(f"v{count}")


def wide_split(count: int) -> Iterator[str]:
    yield f"graph(%x : Float({count}, 8, strides=[8, 1], requires_grad=0, device=cpu)):"
    yield number("zero", 0)
    yield "  %rows : Tensor[] = aten::unbind(%x, %zero)"
    yield f"  {', '.join(f'%r{i} : Tensor' for i in range(count))} = prim::ListUnpack(%rows)"
    yield op("v0", "tanh", "r0")
    yield from (op(f"v{i}", "maximum", f"v{i - 1}", f"r{i}") for i in range(1, count))
    yield closing(f"v{count - 1}")


def dense_graph(count: int) -> Iterator[str]:
    dice, used = random.Random(1), set[str]()
    yield opening("v0")
    for i in range(count):
        used.update(pair := [f"v{dice.randint(0, i)}" for _ in range(2)])
        yield op(f"v{i + 1}", dice.choice(["mul", "maximum", "div"]), *pair)
    yield closing(*(name for name in values(count + 1) if name not in used))


def chain(count: int, *names: str) -> Iterator[str]:
    yield opening("x")
    yield op("v0", "tanh", "x")
    yield from (op(f"v{i + 1}", names[i % len(names)], f"v{i}") for i in range(count))
    yield op("last", "neg", f"v{count}")
    yield closing("last")


def many_views(count: int) -> Iterator[str]:
    return chain(count, "t")


def many_writes(count: int) -> Iterator[str]:
    return chain(count, "sigmoid_", "neg", "relu_")


def writes_through_views(count: int) -> Iterator[str]:
    return chain(count, "t", "sigmoid_")


def many_groups(count: int) -> Iterator[str]:
    yield opening("v0", "w")
    for i in range(count // 3):
        yield op(f"a{i}", "mm", f"v{i}", "w")
        yield op(f"b{i}", "tanh", f"a{i}")
        yield op(f"v{i + 1}", "neg", f"b{i}")
    yield closing(f"v{count // 3}")


def many_branches(count: int) -> Iterator[str]:
    yield opening("v0")
    for i in range(count // 5):
        yield op(f"s{i}", "any", f"v{i}")
        yield f"  %c{i} : bool = aten::Bool(%s{i})"
        yield f"  %v{i + 1} : Tensor = prim::If(%c{i})\n    block0():"
        yield f"    {op(f'a{i}', 'tanh', f'v{i}')}\n    {op(f'b{i}', 'neg', f'a{i}')}"
        yield f"      -> (%b{i})\n    block1():\n      -> (%v{i})"
    yield closing(f"v{count // 5}")


def deep_nesting(count: int) -> Iterator[str]:
    """Blocks may nest 200 deep, so there are as many nests of 50 as it takes."""
    depth, nests = 50, count // 200
    yield opening("v0")
    yield op("s", "any", "v0")
    yield "  %c : bool = aten::Bool(%s)"
    for nest in range(nests):
        inner = f"v{nest}"
        for level in range(depth):
            yield op(f"a{nest}_{level}", "tanh", inner)
            yield op(inner := f"b{nest}_{level}", "neg", f"a{nest}_{level}")
            yield f"  %r{nest}_{level} : Tensor = prim::If(%c)\n  block0():"
        for level in reversed(range(depth)):
            yield f"  -> (%{inner})\n  block1():\n  -> (%v{nest})"
            inner = f"r{nest}_{level}"
        yield op(f"v{nest + 1}", "sigmoid", inner)
    yield closing(f"v{nests}")


def many_repeats(count: int) -> Iterator[str]:
    """All but the first of the equal operators are removed."""
    yield opening("x", "v0")
    for i in range(count // 2):
        yield op(f"t{i}", "tanh", "x")
        yield op(f"v{i + 1}", "mul", f"v{i}", f"t{i}")
    yield closing(f"v{count // 2}")


def many_chunks(count: int) -> Iterator[str]:
    yield opening("v0")
    yield number("two", 2)
    for i in range(count // 6):
        yield op(f"t{i}", "tanh", f"v{i}")
        yield f"  %halves{i} : Tensor[] = aten::chunk(%t{i}, %two, %one)"
        yield f"  %a{i} : Tensor, %b{i} : Tensor = prim::ListUnpack(%halves{i})"
        yield op(f"p{i}", "mul", f"a{i}", f"b{i}")
        yield f"  %both{i} : Tensor[] = prim::ListConstruct(%p{i}, %p{i})"
        yield op(f"v{i + 1}", "cat", f"both{i}", "one")
    yield closing(f"v{count // 6}")


SHAPES: list[Shape] = [
    wide_cat,
    wide_split,
    wide_tuple,
    wide_fan_out,
    dense_graph,
    many_inputs,
    many_outputs,
    many_constants,
    many_views,
    many_writes,
    writes_through_views,
    many_groups,
    many_repeats,
    many_chunks,
    many_branches,
    deep_nesting,
]


def write_shape(folder: Path, shape: Shape, count: int) -> Path:
    path = folder / f"{shape.__name__}_{count}.ir"
    path.write_text("".join(f"{line}\n" for line in shape(count)))
    return path
