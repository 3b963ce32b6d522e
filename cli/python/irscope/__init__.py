"""Explains a live PyTorch model, saves it in the files that irscope's tools read, or runs it.

    print(irscope.explain(model, x))
    with irscope.record(model) as calls:
        serve(model)
    irscope.save("net", model, calls)  # net.ir, net.calls and net.safetensors
    torch.compile(model, backend="irscope")

It needs PyTorch 2, and the safetensors package unless `tensors=False`.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from irscope.answers import Explanation
    from irscope.calls import Calls, record
    from irscope.compiling.backend import backend
    from irscope.compiling.fallback import fallbacks
    from irscope.explaining import explain, watch
    from irscope.library import IrscopeError
    from irscope.saving import save

__all__ = [
    "Calls",
    "Explanation",
    "IrscopeError",
    "backend",
    "explain",
    "fallbacks",
    "record",
    "save",
    "watch",
]

_HOMES = {
    "Calls": "calls",
    "Explanation": "answers",
    "IrscopeError": "library",
    "backend": "compiling.backend",
    "explain": "explaining",
    "fallbacks": "compiling.fallback",
    "record": "calls",
    "save": "saving",
    "watch": "explaining",
}


def __getattr__(name: str) -> Any:
    """Each name is imported when it is first used, since parts of the package need no PyTorch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'irscope' has no attribute {name!r}")
    return getattr(importlib.import_module(f"irscope.{_HOMES[name]}"), name)
