"""Where in the program something happens."""

import inspect
import itertools
import sys
from pathlib import Path
from types import FrameType
from typing import Any

import torch

FRAMES_KEPT = 6
_NOT_THE_PROGRAM = (str(Path(torch.__file__).parent), str(Path(__file__).parent), "<frozen")


def _place(frame: FrameType) -> dict[str, Any]:
    """`end` is where the call that is running ends, which tells it from others on its line."""
    code = frame.f_code
    place: dict[str, Any] = {"path": code.co_filename, "line": frame.f_lineno}
    if sys.version_info >= (3, 11):  # noqa: UP036
        _, line, _, column = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None))
        place["end"] = None if column is None else [line, column]
    return place


def stack() -> list[dict[str, Any]]:
    """The innermost frames outside PyTorch, the innermost first."""
    places: list[dict[str, Any]] = []
    frame = inspect.currentframe()
    while frame and len(places) < FRAMES_KEPT:
        if not frame.f_code.co_filename.startswith(_NOT_THE_PROGRAM):
            places.append(_place(frame))
        frame = frame.f_back
    return places


def definition(function: Any) -> dict[str, Any]:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return {
        "name": getattr(function, "__qualname__", type(function).__qualname__),
        "definition": code and {"path": code.co_filename, "line": code.co_firstlineno},
    }
