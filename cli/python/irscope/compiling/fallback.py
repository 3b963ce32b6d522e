"""The tally of what runs in PyTorch."""

import logging
import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from irscope.library import IrscopeError


class Fallback(NamedTuple):
    operator: str
    reason: str
    place: str  # the user's line, or empty

    def __str__(self) -> str:
        return f"{self.operator}{f' ({self.place})' if self.place else ''}: {self.reason}"


@dataclass
class Fallbacks:
    """An operator counts once for each place that it has in a graph, however often that runs."""

    operators: int = 0
    counts: Counter[str] = field(default_factory=Counter)  # of those that run in PyTorch

    @property
    def share(self) -> float:
        return self.counts.total() / max(self.operators, 1)

    def __str__(self) -> str:
        names = ", ".join(f"{name} ({count})" for name, count in self.counts.most_common())
        headline = f"{self.counts.total()} of {self.operators} operators ({self.share:.1%})"
        return f"{headline} run in PyTorch{': ' if names else ''}{names}"


_lock = threading.Lock()
_tally = Fallbacks()
_named: set[str] = set()


def fallbacks(reset: bool = False) -> Fallbacks:
    """Of the graphs that were compiled in this process, or since the last reset."""
    global _tally
    with _lock:
        seen = Fallbacks(_tally.operators, _tally.counts.copy())
        _tally = Fallbacks() if reset else _tally
    return seen


def announce(fallback: Fallback, is_allowed: bool) -> None:
    if not is_allowed:
        raise IrscopeError(f"fallback is off, and PyTorch would have to run {fallback}")
    with _lock:
        is_new = fallback.operator not in _named
        _named.add(fallback.operator)
    if is_new:
        logging.getLogger("irscope").warning("irscope leaves to PyTorch %s", fallback)


def count(operators: int, fallen: Iterable[str]) -> None:
    with _lock:
        _tally.operators += operators
        _tally.counts.update(fallen)
