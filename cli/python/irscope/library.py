"""irscope.h for PyTorch's tensors, through the extension in cli/python/binding."""

import functools
import importlib.machinery
import importlib.util
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from irscope import installation

Runner = Callable[..., list[Any]]


class IrscopeError(RuntimeError):
    """What the library, or the backend, refuses."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line  # of the graph's text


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


def survey(text: str) -> list[tuple[int, str]]:
    """The lines of an FX graph that irscope would not compile, and why."""
    return [(line, why.decode(errors="replace")) for line, why in _binding().survey(text)]


def overlap(values: list[Any], written: bytes) -> bool:
    """Whether the memory from the first to the last element of a written tensor meets another's."""
    return bool(_binding().overlap(values, written))


# What each was compiled from, which also keeps its constants alive.
_sources: weakref.WeakKeyDictionary[Any, tuple[object, ...]] = weakref.WeakKeyDictionary()


def compile_graph(
    text: str,
    layouts: Sequence[Callable[[torch.Tensor], object]],
    constants: Mapping[str, torch.Tensor],
    settings: Sequence[str] = (),
    cache: str | None = None,
    *,
    draws: bool = False,
) -> Runner:
    """A call of it runs no Python, unless a result is not yet as its layout would make it."""
    # An offset is part of a plan's guard, so it is told only to a graph that may ask for it.
    keeps_offsets = "as_strided" in text or "storage_offset" in text
    source = (text, tuple(settings), tuple(constants.items()), keeps_offsets, cache)
    graph = functools.partial(_binding().run, _binding().compile(*source), tuple(layouts))
    _sources[graph] = source

    def seeded(*inputs: Any) -> list[Any]:
        seed = torch.empty((), dtype=torch.int64, device="cpu").random_().item()
        _binding().seed(graph.args[0], seed)
        return list(graph(*inputs))

    return seeded if draws else graph


def _after_fork() -> None:
    """A thread that was in the middle of a call is gone, so its model is made again."""
    for graph, source in list(_sources.items()):
        model, layouts = graph.args
        if _binding().is_busy(model):
            graph.__setstate__((graph.func, (_binding().compile(*source), layouts), None, None))


os.register_at_fork(after_in_child=_after_fork)
