"""Writes statements, and makes up the inputs that they ask for.

A step picks operands and calls `require` until it has something valid in every call. If it
cannot, the statement is abandoned and another step is tried.
"""

import itertools
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from generator.program import Data, Input, Program, Statement
from generator.values import (
    CALL_COUNT,
    DTYPES,
    LARGEST,
    NARROW,
    ONE,
    REALS,
    Contents,
    Shape,
    Size,
    Value,
    broadcast,
    fixed,
    is_fixed,
    product,
    rounding,
    tolerance,
)

LENGTHS = [1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 16, 17, 33, 67]
SPECIALS = [math.nan, math.nan, math.inf, -math.inf, 0.0, -0.0]
ELEMENT_LIMIT = 20_000
RANK_LIMIT = 5


class UnfitError(Exception):
    """The operands do not suit the step."""


def require(condition: object) -> None:
    if not condition:
        raise UnfitError


@dataclass(frozen=True)
class Name:
    """A value in the graph that is not a tensor."""

    name: str


Argument = Value | Name | float | str | Sequence["Argument"] | None
Step = Callable[["Builder"], list[Value]]


def derived(
    operands: Sequence[Value], bound: float | None = None, error: float | None = None
) -> Contents:
    """By default, the result's elements are some of the operands'."""
    contents = Contents(0)
    for operand in operands:
        contents.absorb(operand.contents)
    contents.bound = contents.bound if bound is None else bound
    contents.error = contents.error if error is None else error
    return contents


def rounded(operands: Sequence[Value], dtype: str, bound: float, error: float) -> Contents:
    """Of a result whose last bits depend on the algorithm. `error` is what it inherits."""
    return derived(operands, bound, error + rounding(dtype) * (1 + bound))


class Builder:
    def __init__(self, chance: random.Random) -> None:
        self.chance = chance
        self.numbers = itertools.count()
        self.inputs: list[Input] = []
        self.statements: list[Statement] = []
        self.lines: list[str] = []  # of the statement being written
        self.usable: list[Value] = []
        self.dtypes = chance.choice([["Float"], ["Float"], ["Float"] * 8 + DTYPES, DTYPES])
        self.has_specials, self.is_module = self.maybe(0.7), self.maybe()
        # A file holds one tensor for a name, so inputs whose sizes vary get irrun's random data.
        self.sizes_vary = self.maybe(0.4)
        while not self.usable:
            shape = tuple(self.size() for _ in range(chance.choice([1, 2, 2, 3, 3, 4, 4])))
            if max(product(shape)) <= ELEMENT_LIMIT // 4:
                self.usable.append(self.input(shape))

    def maybe(self, probability: float = 0.5) -> bool:
        return self.chance.random() < probability

    def fresh(self, prefix: str) -> str:
        return f"%{prefix}{next(self.numbers)}"

    def size(self) -> Size:
        if self.sizes_vary and self.maybe():
            later = self.chance.choices([*LENGTHS, 0, 0, 1, 1], k=CALL_COUNT - 1)
            return (self.chance.choice(LENGTHS), *later)
        return fixed(0 if self.maybe(0.02) else self.chance.choice(LENGTHS))

    def layout(self, dtype: str, sizes: list[int]) -> str:
        """Contiguous, permuted or with gaps, as a call spells it."""
        order = list(reversed(range(len(sizes))))
        if self.maybe(0.3):
            self.chance.shuffle(order)
        has_gaps = self.maybe(0.15)
        strides, stride = [0] * len(sizes), 2 if has_gaps and self.maybe() else 1
        for dim in order:
            strides[dim] = stride
            stride *= max(sizes[dim], 1) + has_gaps
        fields = [*map(str, sizes), f"strides={strides}"] if sizes else ["device=cpu"]
        return f"{dtype}({', '.join(fields)})"

    def elements(self, dtype: str, count: int, specials: bool) -> Sequence[float]:
        if dtype not in REALS:
            span = {"Bool": range(2), "Byte": range(5)}.get(dtype, range(-4, 5))
            return self.chance.choices(span, k=count)
        if self.maybe():
            elements = [self.chance.uniform(-2, 2) for _ in range(count)]
        else:
            elements = self.chance.choices([-2, -1.5, -1, -0.5, -0.0, 0.0, 0.5, 1, 1.5, 2], k=count)
        if specials and count:
            for at in self.chance.choices(range(count), k=self.chance.randint(1, 1 + count // 16)):
                elements[at] = self.chance.choice(SPECIALS)
        return elements

    def input(self, shape: Shape, dtype: str = "", *, weight: bool = False) -> Value:
        """A weight is finite, and an attribute if the program is a module."""
        require(max(product(shape)) <= ELEMENT_LIMIT)
        dtype = dtype or self.chance.choice(self.dtypes)
        if not all(map(is_fixed, shape)):
            return self.declare(shape, dtype, None, Contents(5 if dtype in REALS else 9))
        specials = self.has_specials and not weight and dtype in REALS and self.maybe(0.7)
        elements = self.elements(dtype, product(shape)[0], specials)
        contents = Contents(2 if dtype in REALS else 4, finite=not specials, writable=not weight)
        return self.declare(shape, dtype, elements, contents)

    def indices(self, shape: Shape, limit: int) -> Value:
        require(limit > 0 and max(product(shape)) <= ELEMENT_LIMIT)
        if not all(map(is_fixed, shape)):
            seeded = self.input(shape, "Long")
            return self.apply("remainder", [seeded, limit], "Long", shape, Contents(limit))
        elements = self.chance.choices(range(limit), k=product(shape)[0])
        return self.declare(shape, "Long", elements, Contents(limit, writable=False))

    def declare(
        self, shape: Shape, dtype: str, elements: Sequence[float] | None, contents: Contents
    ) -> Value:
        """In a module, what may not be written is an attribute."""
        is_attribute = self.is_module and not contents.writable
        name = self.fresh("w" if is_attribute else "x")
        sizes = [[size[call] for size in shape] for call in range(CALL_COUNT)]
        arguments = [] if is_attribute else [self.layout(dtype, each) for each in sizes]
        data = None if elements is None else Data(dtype, sizes[0], elements)
        self.inputs.append(Input(name, "Tensor", arguments, data))
        return Value(name, dtype, shape, contents)

    def number_input(self, kind: str, choices: Sequence[float]) -> Name:
        arguments = [str(number) for number in self.chance.choices(choices, k=CALL_COUNT)]
        self.inputs.append(Input(self.fresh("s"), kind, arguments))
        return Name(self.inputs[-1].name)

    def pick(self, suits: Callable[[Value], object] = lambda _: True) -> Value:
        """Mostly a recent value, so that chains form."""
        values = [value for value in self.usable if suits(value)]
        require(values)
        return values[-1] if self.maybe(0.55) else self.chance.choice(values)

    def pick_dim(self, value: Value) -> int:
        require(value.rank)
        return self.chance.randrange(value.rank)

    def partner(self, shape: Shape, dtype: str = "") -> Value:
        """An old value or a new input that broadcasts with the shape."""
        known = [
            value
            for value in self.usable
            if broadcast(shape, value.shape) is not None and dtype in ("", value.dtype)
        ]
        if known and self.maybe(0.65):
            return self.chance.choice(known)
        kept = shape[self.chance.choice([0, self.chance.randint(0, len(shape))]) :]
        sizes = tuple(ONE if self.maybe(0.2) else size for size in kept)
        return self.input(sizes, dtype, weight=self.maybe(0.3))

    def either_end(self, value: Value, dim: int) -> int:
        return dim - value.rank if self.maybe(0.4) else dim

    def length(self, value: Value, dim: int) -> Argument:
        if is_fixed(value.shape[dim]) and self.maybe(0.7):
            return value.shape[dim][0]
        return self.node("int", "aten::size", value, self.either_end(value, dim))

    def spell(self, argument: Argument) -> str:
        if isinstance(argument, Value | Name):
            return argument.name
        if argument is None:
            return self.node("NoneType", "prim::Constant").name
        if isinstance(argument, str):
            return self.node("str", f'prim::Constant[value="{argument}"]').name
        if isinstance(argument, Sequence):
            kind = "Tensor[]" if argument and isinstance(argument[0], Value) else "int[]"
            return self.node(kind, "prim::ListConstruct", *argument).name
        text = repr(argument) if isinstance(argument, float) else int(argument)
        return self.node(type(argument).__name__, f"prim::Constant[value={text}]").name

    def emit(self, kinds: list[str], op: str, *arguments: Argument) -> list[str]:
        spelled = ", ".join(map(self.spell, arguments))
        names = [self.fresh("t" if kind == "Tensor" else "") for kind in kinds]
        results = ", ".join(f"{name} : {kind}" for name, kind in zip(names, kinds, strict=True))
        self.lines.append(f"{results} = {op}({spelled})")
        return names

    def node(self, kind: str, op: str, *arguments: Argument) -> Name:
        return Name(self.emit([kind], op, *arguments)[0])

    def apply(
        self, op: str, arguments: Sequence[Argument], dtype: str, shape: Shape, contents: Contents
    ) -> Value:
        """Refuses a result that two correct evaluations might not agree on."""
        require(contents.error <= tolerance(dtype))
        require(len(shape) <= RANK_LIMIT and max(product(shape)) <= ELEMENT_LIMIT)
        contents.finite &= contents.bound < LARGEST.get(dtype, math.inf)
        return Value(self.node("Tensor", f"aten::{op}", *arguments).name, dtype, shape, contents)

    def view(self, op: str, base: Value, arguments: Sequence[Argument], shape: Shape) -> Value:
        result = self.apply(op, [base, *arguments], base.dtype, shape, base.contents)
        return replace(result, overlaps=base.overlaps or op in ("expand", "unfold"))

    def commit(self, results: list[Value]) -> None:
        text = "".join(f"  {line}\n" for line in self.lines)
        self.statements.append(Statement(text, [x.name for x in results], self.maybe(0.15)))
        # An inexact narrow real may be a whole step off, which leaves no room for more.
        self.usable += [x for x in results if not (x.dtype in NARROW and x.error)]
        self.lines = []

    def abandon(self) -> None:
        self.lines = []

    def finish(self) -> Program:
        return Program(self.inputs, self.statements, list(range(CALL_COUNT)))
