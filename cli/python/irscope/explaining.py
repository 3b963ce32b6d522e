"""irwhy's overview of code that runs in this process."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from irscope.answers import Explanation
from irscope.tracing import recording


@contextmanager
def watch() -> Iterator[Explanation]:
    """Explains all that torch.compile does in the block, once that has ended."""
    explanation = Explanation()
    with tempfile.TemporaryDirectory(prefix="irscope-") as folder:
        with recording(Path(folder)) as record:
            yield explanation
        if not record.has("dynamo_start"):
            raise RuntimeError("torch.compile compiled nothing, so there is nothing to explain")
        explanation.read(record)


def _is_compiled(function: object) -> bool:
    return (
        isinstance(function, torch._dynamo.OptimizedModule)
        or hasattr(function, "_torchdynamo_orig_callable")
        or getattr(function, "_compiled_call_impl", None) is not None  # after module.compile()
    )


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Compiles a function or a module, unless it is compiled already, and explains one call."""
    if not callable(function):
        raise TypeError(f"explain takes a function or a module, not {type(function).__name__}")
    compiled = function if _is_compiled(function) else torch.compile(function)
    with watch() as explanation:
        explanation.result = compiled(*args, **kwargs)
    return explanation
