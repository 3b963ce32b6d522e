"""Collecting the calls that a model gets."""

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from irscope.storage import copy_of
from irscope.values import Model, map_tensors, type_of

Call = tuple[tuple[object, ...], dict[str, object]]  # positional and keyword arguments


class Calls:
    """The types of every call's arguments, and a copy of the data of the first call alone."""

    def __init__(self) -> None:
        self.types: list[Call] = []
        self.first: Call = ((), {})

    def __len__(self) -> int:
        return len(self.types)

    def add(self, arguments: Sequence[object], keywords: Mapping[str, object]) -> None:
        call = (tuple(arguments), keywords)
        if not self.types:
            self.first = copy_of(call)
        self.types.append(map_tensors(type_of, call))


def collect(given: Iterable[Sequence[object] | Mapping[str, object]]) -> Calls:
    calls = Calls()
    for call in given:
        if isinstance(call, Mapping):
            calls.add((), call)
        elif isinstance(call, list | tuple):
            calls.add(call, {})
        else:
            raise TypeError("a call is a tuple of arguments, or a dict of keywords: [(x,), (y,)]")
    return calls


@contextmanager
def record(module: torch.nn.Module) -> Iterator[Calls]:
    """Collects the calls that an uncompiled module gets, which may be deep inside a model."""
    calls = Calls()

    def note(_: torch.nn.Module, arguments: tuple[object], keywords: dict[str, object]) -> None:
        calls.add(arguments, keywords)

    with module.register_forward_pre_hook(note, with_kwargs=True):
        yield calls


def signature_of(model: Model) -> inspect.Signature:
    return inspect.signature(model.forward if isinstance(model, torch.nn.Module) else model)


@dataclass
class Saved:
    graph: str
    calls: Sequence[Sequence[object]]
    data: dict[str, object]
