"""Writes indices.txt, when run under a Python with PyTorch: chains of views, as Inductor has them.

A line is one access four times, each as an index and its loops' sizes: as it was built, simplified,
with its loops merged, and with them sorted by stride first. M[x, d, m] is ModularIndexing.
"""

import itertools
import math
import random
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from sympy import Expr, Integer, Symbol
from torch._inductor.dependencies import MemoryDep
from torch._inductor.sizevars import SizeVarAllocator
from torch._inductor.utils import sympy_index_symbol
from torch._inductor.virtualized import V
from torch.utils._sympy.functions import ModularIndexing
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges

CASE_COUNT = 150
LINE_LIMIT = 500


class Index(NamedTuple):
    value: Expr
    as_built: str


def random_shape(rng: random.Random, factors: list[Expr]) -> list[Expr]:
    factors = rng.sample(factors, len(factors))
    cuts = sorted(rng.sample(range(1, len(factors)), rng.randrange(min(4, len(factors)))))
    return [math.prod(factors[a:b]) for a, b in itertools.pairwise([0, *cuts, len(factors)])]


def strides_of(sizes: list[Expr]) -> list[Expr]:
    return [math.prod(sizes[i + 1 :]) for i in range(len(sizes))]


def flatten(indices: list[Index], sizes: list[Expr], offset: int = 0) -> Index:
    terms = list(zip(strides_of(sizes), indices, strict=True))
    texts = [f"{stride}*{index.as_built}".removeprefix("1*") for stride, index in terms]
    value: Expr = sum(stride * index.value for stride, index in terms) + offset
    return Index(value.expand(), " + ".join(texts + [str(offset)] * (offset != 0)))


def view_at_random(rng: random.Random, factors: list[Expr], flat: Index) -> Index:
    """A reshape, and perhaps a permutation and a shift."""
    sizes = random_shape(rng, factors)
    digits = [
        (
            Index(
                ModularIndexing(flat.value, stride, size), f"M[{flat.as_built}, {stride}, {size}]"
            ),
            size,
        )
        for stride, size in zip(strides_of(sizes), sizes, strict=True)
    ]
    if rng.random() < 0.7:
        rng.shuffle(digits)
    offset = rng.choice([0] * 9 + [-1, 1, 2])
    return flatten([digit for digit, _ in digits], [size for _, size in digits], offset)


def spell(access: MemoryDep, variables: list[Expr]) -> str:
    index = access.index.xreplace(dict(zip(access.var_names, variables, strict=False)))
    text, closers = "", []
    for character in str(index).replace("ModularIndexing(", "["):
        if character in "([":
            closers.append(")" if character == "(" else "]")
        text += closers.pop() if character == ")" else character
    return f"{text.replace('[', 'M[')} {list(access.size)}"


def random_case(rng: random.Random, sizevars: SizeVarAllocator, symbol: Expr) -> str:
    factors = [Integer(n) for n in rng.choices([2, 2, 3, 4, 5, 8], k=4)]
    factors = factors[: rng.randint(2, 4)] + [symbol] * (rng.random() < 0.3)
    sizes = random_shape(rng, factors)
    variables = [sympy_index_symbol(f"d{i}") for i in range(len(sizes))]
    flat = flatten([Index(variable, str(variable)) for variable in variables], sizes)
    for _ in range(rng.choice([1, 1, 2])):
        flat = view_at_random(rng, factors, flat)
    if len(flat.as_built) > LINE_LIMIT // 2:
        return ""
    index = sizevars.simplify_with_ranges(flat.value, dict(zip(variables, sizes, strict=True)))
    access = MemoryDep("b", index, variables, sizes)
    forms = [access, access.normalize(), access.normalize_with_stride_order()]
    return " | ".join([f"{flat.as_built} {sizes}", *(spell(form, variables) for form in forms)])


def main() -> None:
    sizevars = SizeVarAllocator()
    symbol = Symbol("s0", integer=True, positive=True)
    sizevars.shape_env.var_to_range[symbol] = ValueRanges(2, int_oo)
    sizevars.shape_env.backed_var_to_val[symbol] = Integer(7)
    rng, lines = random.Random(2), set[str]()
    with V.set_graph_handler(SimpleNamespace(sizevars=sizevars)):
        while len(lines) < CASE_COUNT:
            line = random_case(rng, sizevars, symbol)
            if 0 < len(line) <= LINE_LIMIT:
                lines.add(line + "\n")
    Path(__file__).with_name("indices.txt").write_text("".join(sorted(lines)), "utf-8")


if __name__ == "__main__":
    main()
