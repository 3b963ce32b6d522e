"""One of AOTAutograd's graphs, ready to run, and fit for its cache."""

import dataclasses
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from torch._guards import CompileContext
from torch._inductor.output_code import OutputCode

from irscope import library
from irscope.compiling import fallback, text
from irscope.compiling.gpu_part import GpuPart
from irscope.compiling.options import Options
from irscope.compiling.part import Part, Recipe

# For the backend, which gets only wrappers back from AOTAutograd and its cache.
started: ContextVar[list["Program"]] = ContextVar("started")


class OverlapError(Exception):
    """The graph would not see its own writes to one input in another. Nothing has run yet."""


@dataclass(eq=False)
class Program(OutputCode):
    options: Options
    role: str  # inference, forward or backward, and which subgraph of that
    text: str  # of a function that takes a list of the inputs, and empties it
    recipes: list[Recipe]
    held: list[Any]
    operators: int
    fallbacks: list[fallback.Fallback]
    written: bytes = b""  # for each input, if any is
    has_merged_inputs: bool = False
    stands_alone: bool = False  # AOTAutograd's wrappers would do nothing around it
    _boxed_call: bool = True

    def start(self) -> None:
        for each in self.fallbacks:
            fallback.announce(each, self.options.fallback)
        fallback.count(self.operators, (each.operator for each in self.fallbacks))
        name = f"{CompileContext.current_compile_id()}-{self.role}".replace("/", "_")
        parts = [
            (Part if recipe.gpu is None else GpuPart)(
                recipe, self.options, f"{name}-{i}" if len(self.recipes) > 1 else name
            )
            for i, recipe in enumerate(self.recipes)
        ]
        for each in self.held:
            if isinstance(each, Subgraph):
                each.program.start()
        self._self = SimpleNamespace(parts=[x.run for x in parts], held=self.held)
        self._function = text.define(self.text)
        started.get([]).append(self)

    def unwrapped(self) -> Callable[..., Any]:
        function, state = self._function, self._self
        return lambda *inputs: function(state, [*inputs])

    def __call__(self, inputs: list[Any]) -> Any:
        if self.has_merged_inputs or (self.written and library.overlap(inputs, self.written)):
            raise OverlapError
        try:
            return self._function(self._self, inputs)
        except Exception as error:
            text.blame(error, self.text, self._function)
            raise

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def prepare_for_serialization(self) -> None:
        pass

    def post_compile(self, *_: object) -> None:
        """The cache calls this on what it has loaded."""
        self.start()


@dataclass(frozen=True)
class Subgraph:
    """Stands for a branch or a loop's body, in the call that PyTorch makes of it."""

    program: Program

    def __call__(self, *inputs: Any) -> Any:
        return self.program(list(inputs))
