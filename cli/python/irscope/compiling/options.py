"""What torch.compile's `mode` and `options` ask of the backend."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from irscope.library import EMPTY_GRAPH, IrscopeError, compile_graph

# Inductor's. They choose CUDA graphs and tuning, and a plan's launches are native already.
_MODES = ("default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_CUDA_CHOICES = ("checked", "trusted", "off")


@dataclass(frozen=True)
class Options:
    freezing: bool = False
    fallback: bool = True
    keep: Path | None = None
    settings: tuple[str, ...] = ()
    cache: str | None = None
    cuda: str = "checked"


def _default_cache() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return os.environ.get("IRSCOPE_CACHE", f"{home}/irscope")


def _folder(options: dict[str, object], key: str, default: str | None) -> Path | None:
    given = options.pop(key, default)
    if given and not isinstance(given, str | os.PathLike):
        raise IrscopeError(f"the option {key} names a folder")
    return Path(given).absolute() if isinstance(given, str | os.PathLike) and given else None


def _spell(key: str, value: object) -> str:
    return f"{key}={str(value).lower() if isinstance(value, bool) else value}"


def read_options(mode: str | None, options: Mapping[str, object] | None) -> Options:
    if mode and mode not in _MODES:
        raise IrscopeError(f"unknown mode {mode!r}: choose from {', '.join(_MODES)}")
    rest = dict(options or {})
    freezing, fallback = rest.pop("freezing", False), rest.pop("fallback", True)
    keep = _folder(rest, "keep", os.environ.get("IRSCOPE_KEEP"))
    cache = _folder(rest, "cache", _default_cache())
    if not isinstance(freezing, bool) or not isinstance(fallback, bool):
        raise IrscopeError("the options freezing and fallback are True or False")
    if (cuda := rest.pop("cuda", "checked")) not in _CUDA_CHOICES:
        raise IrscopeError(f"the option cuda is one of {', '.join(_CUDA_CHOICES)}")
    settings = tuple(_spell(key, value) for key, value in rest.items())
    if settings:
        compile_graph(EMPTY_GRAPH, (), {}, settings)  # which refuses a wrong one at once
    return Options(freezing, fallback, keep, settings, str(cache) if cache else None, str(cuda))
