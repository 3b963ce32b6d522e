"""irscope.h for PyTorch's tensors, through the extension in cli/python/binding."""

import functools
import importlib.machinery
import importlib.util
import os
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from irscope import installation


class IrscopeError(RuntimeError):
    """What the library, or the backend, refuses."""

    line = 0  # of the graph's text


def extension_path() -> Path:
    try:
        path = installation.root() / "lib/irscope/python.so"
    except FileNotFoundError as error:
        raise IrscopeError(str(error)) from None
    if not path.exists():
        raise IrscopeError(f"{path} is missing: irscope was built without Python's headers")
    return path


@functools.cache
def _binding() -> Any:
    loader = importlib.machinery.ExtensionFileLoader("irscope.binding", str(extension_path()))
    return importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec(loader.name, loader, origin=loader.path)
    )


def _error(failure: Exception) -> IrscopeError:
    error = IrscopeError(failure.args[0])
    error.line = failure.args[1]
    return error


def survey(text: str) -> list[tuple[int, str]]:
    """The lines of an FX graph that irscope would not compile, and why."""
    try:
        return [(line, why.decode(errors="replace")) for line, why in _binding().survey(text)]
    except _binding().Failure as failure:
        raise _error(failure) from None


def overlap(values: list[Any], written: bytes) -> bool:
    """Whether the memory from the first to the last element of a written tensor meets another's."""
    return bool(_binding().overlap(values, written))


class CompiledGraph:
    """A model of the library. Each result has a storage of its own, and a number is a tensor."""

    def __init__(
        self,
        text: str,
        constants: Mapping[str, torch.Tensor],
        settings: Sequence[str] = (),
        cache: str | None = None,
    ) -> None:
        # An offset is part of a plan's guard, so it is told only to a graph that may ask for it.
        keeps_offsets = "as_strided" in text or "storage_offset" in text
        self._recipe = (text, tuple(settings), tuple(constants.items()), keeps_offsets, cache)
        self._binding = _binding()
        self._compile()
        _graphs.add(self)

    def _compile(self) -> None:
        try:
            self._model = self._binding.compile(*self._recipe)
        except self._binding.Failure as failure:
            raise _error(failure) from None

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        try:
            return self._binding.run(self._model, *inputs)  # type: ignore[no-any-return]
        except self._binding.Failure as failure:
            raise _error(failure) from None

    def _outlive_fork(self) -> None:
        """The thread that was in the middle of a call is gone, and will never finish it."""
        if self._binding.is_busy(self._model):
            self._compile()


_graphs: weakref.WeakSet[CompiledGraph] = weakref.WeakSet()


def _after_fork() -> None:
    for graph in list(_graphs):
        graph._outlive_fork()


os.register_at_fork(after_in_child=_after_fork)
