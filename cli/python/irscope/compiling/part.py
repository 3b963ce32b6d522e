"""A run of operators that irscope compiles."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from irscope.compiling import fallback, text
from irscope.compiling.layout import Restorer
from irscope.compiling.options import Options
from irscope.library import IrscopeError, Runner, compile_graph
from irscope.values import map_tensors, spell, type_of

Stamps = dict[int, tuple[int, int]]  # for an input, its address and version


@dataclass(frozen=True)
class Recipe:
    text: str
    operators: tuple[str, ...]
    restorers: tuple[Restorer, ...]
    weights: dict[int, str]  # the inputs that may be frozen, and their names
    writes: tuple[int, ...]  # the lines that write to an input
    draws: bool  # random numbers, for which each call takes a seed from PyTorch
    gpu: int | None  # the index of its device, or None for the CPU
    written: tuple[int, ...]  # the inputs that those lines write to
    undefined: tuple[int, ...]  # the results whose elements may be anything
    is_narrow: bool  # it has 16-bit reals

    def compile(self, options: Options, constants: Mapping[str, torch.Tensor]) -> Runner:
        return compile_graph(
            self.text, self.restorers, constants, options.settings, options.cache, draws=self.draws
        )


def _stamp(weight: torch.Tensor) -> tuple[int, int]:
    return weight.data_ptr(), 0 if weight.is_inference() else weight._version


class _Frozen:
    """The graph with one module's weights as constants. One that changes becomes an input."""

    def __init__(self, recipe: Recipe, options: Options, forget: Callable[[Any], object]) -> None:
        self._recipe, self._options, self._forget = recipe, options, forget
        self._frozen: tuple[Stamps, Runner] | None = None

    def _freeze(self, inputs: Sequence[Any], stamps: Stamps) -> tuple[Stamps, Runner]:
        constants = {self._recipe.weights[i]: inputs[i].detach() for i in stamps}
        self._watches = [weakref.ref(inputs[i], self._forget) for i in self._recipe.weights]
        frozen = self._frozen = stamps, self._recipe.compile(self._options, constants)
        return frozen

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        stamps, graph = self._frozen or self._freeze(
            inputs, {i: _stamp(inputs[i]) for i in self._recipe.weights}
        )
        unchanged = {i: x for i, x in stamps.items() if _stamp(inputs[i]) == x}
        if len(unchanged) < len(stamps):
            stamps, graph = self._freeze(inputs, unchanged)
        return graph(*(x for i, x in enumerate(inputs) if i not in stamps))


def _freezing(recipe: Recipe, options: Options) -> Runner:
    """Dynamo gives one graph to all the modules of a kind."""
    modules: dict[tuple[int, ...], _Frozen] = {}

    def run(*inputs: Any) -> list[Any]:
        key = tuple(id(inputs[i]) for i in recipe.weights)
        if key not in modules:
            modules[key] = _Frozen(recipe, options, lambda _: modules.pop(key, None))
        return modules[key](inputs)

    return run


def _keeping(run: Runner, graph: str, path: Path) -> Runner:
    """Writes the graph, and each call that differs from those before."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(graph, encoding="utf-8")
    path.with_suffix(".calls").unlink(missing_ok=True)
    seen: set[str] = set()

    def keep(*inputs: Any) -> list[Any]:
        types = map_tensors(lambda x: type_of(x.detach()), inputs)
        if (call := ", ".join(map(spell, types)) or "-") not in seen:
            seen.add(call)
            with path.with_suffix(".calls").open("a") as calls:
                print(call, file=calls)
        return run(*inputs)

    return keep


class Part:
    def __init__(self, recipe: Recipe, options: Options, name: str) -> None:
        self._recipe, self._options = recipe, options
        self._functions: dict[bool, Any] = {}
        self._run: Runner = self._start()
        if options.keep:
            self._run = _keeping(self._run, recipe.text, options.keep / f"{name}.fx")

    def _start(self) -> Runner:
        if self._options.freezing and self._recipe.weights:
            return _freezing(self._recipe, self._options)
        return self._recipe.compile(self._options, {})

    def run(self, *inputs: Any) -> list[Any]:
        try:
            return self._run(*inputs)
        except IrscopeError as error:
            failure = error
        return self._recover(failure, inputs)

    def _in_pytorch(self, *inputs: Any, writes: bool = True) -> list[Any]:
        if writes not in self._functions:
            lines = enumerate(self._recipe.text.splitlines(), 1)
            kept = ("" if not writes and n in self._recipe.writes else line for n, line in lines)
            self._functions[writes] = text.define(text.with_frees("\n".join(kept)))
        try:
            return list(self._functions[writes](None, *inputs))
        except Exception as error:
            text.blame(error, self._recipe.text, self._functions[writes])
            raise

    def _hand_over(self, what: str, failure: IrscopeError) -> None:
        place = text.place_of(self._recipe.text, failure.line)
        fallback.announce(fallback.Fallback(what, str(failure), place), self._options.fallback)
        fallback.count(0, self._recipe.operators)
        self._run = self._in_pytorch

    def _recover(self, failure: IrscopeError, inputs: Sequence[Any]) -> list[Any]:
        """If the call is at fault, PyTorch raises eager mode's exception. If not, it takes over."""
        results = self._in_pytorch(*inputs, writes=False)
        place = text.place_of(self._recipe.text, failure.line)
        if self._recipe.writes:  # some may have been made
            raise IrscopeError(f"{failure}\n  at {place}" if place else str(failure))
        self._hand_over("a part", failure)
        return results
