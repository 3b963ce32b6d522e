"""irscope.h for PyTorch's tensors, through the extension in cli/python/binding."""

import functools
import importlib.machinery
import importlib.util
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from irscope import installation

Runner = Callable[..., list[Any]]
# Its block's address and its own, DLPack's code and bits, and its sizes and strides.
Output = tuple[int, int, tuple[int, int], tuple[int, ...], tuple[int, ...]]

EMPTY_GRAPH = "graph(%x : Tensor):\n  return (%x)\n"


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


def _keeps_offsets(text: str) -> bool:
    """An offset is part of a plan's guard, so it is told only to a graph that may ask for it."""
    return "as_strided" in text or "storage_offset" in text


def _seed(model: object) -> None:
    _binding().seed(model, torch.empty((), dtype=torch.int64, device="cpu").random_().item())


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
    source = (text, tuple(settings), tuple(constants.items()), _keeps_offsets(text), cache)
    graph = functools.partial(_binding().run, _binding().compile(*source), tuple(layouts))
    _sources[graph] = source

    def seeded(*inputs: Any) -> list[Any]:
        _seed(graph.args[0])
        return list(graph(*inputs))

    return seeded if draws else graph


class Preparation(NamedTuple):
    is_planned: bool
    is_new: bool  # no earlier call had that plan


class GpuModel:
    """Streams and blocks are given by their addresses."""

    def __init__(self, text: str, settings: Sequence[str], index: int) -> None:
        source = text, tuple(settings), (), _keeps_offsets(text), None, f"cuda:{index}"
        self._model = _binding().compile(*source)

    def seed(self) -> None:
        _seed(self._model)

    def prepare(self, stream: int, inputs: Sequence[Any]) -> Preparation:
        return Preparation(*map(bool, _binding().run_on_gpu(self._model, stream, None, *inputs)))

    def run(
        self, stream: int, allocate: Callable[[int], int], inputs: Sequence[Any]
    ) -> list[Output]:
        outputs: list[Output] = _binding().run_on_gpu(self._model, stream, allocate, *inputs)
        return outputs


def _after_fork() -> None:
    """A thread that was in the middle of a call is gone, so its model is made again."""
    for graph, source in list(_sources.items()):
        model, layouts = graph.args
        if _binding().is_busy(model):
            graph.__setstate__((graph.func, (_binding().compile(*source), layouts), None, None))


os.register_at_fork(after_in_child=_after_fork)
