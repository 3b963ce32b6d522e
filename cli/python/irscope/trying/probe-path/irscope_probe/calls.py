"""Follows the outermost calls of compiled functions."""

import contextlib
import inspect
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._dynamo.utils import counters

from irscope_probe import journal, places, values

# The first calls are all reported, and then one in so many. So is each that compiles.
FIRST_CALLS, STRIDE = 300, 50
WEIGHTS_SAMPLED = 4


class Tally:
    def __init__(self) -> None:
        self.calls = self.graphs = self.operators_run = 0
        self.has_run_backward = False
        self.optimisers: list[weakref.ref[torch.optim.Optimizer]] = []

    def facts(self) -> dict[str, Any]:
        frames = counters["frames"]
        return {
            "calls": self.calls,
            "graphs": self.graphs,
            "operators_run": self.operators_run,
            "uncompiled": frames["total"] - frames["ok"],
            "has_run_backward": self.has_run_backward,
        }


class Nesting(threading.local):
    is_inside = False


tally, nesting = Tally(), Nesting()


def _named_arguments(function: Any, args: Any, kwargs: Any) -> dict[str, object]:
    try:
        return dict(inspect.signature(function).bind_partial(*args, **kwargs).arguments)
    except (TypeError, ValueError):
        return {**{str(place): value for place, value in enumerate(args)}, **kwargs}


def _trained_weights() -> Iterator[tuple[str, object]]:
    """A compiled step may return nothing, and gradients show only in what they change."""
    for number, reference in enumerate(tally.optimisers):
        groups = getattr(reference(), "param_groups", [])
        weights = [weight for group in groups for weight in group["params"]]
        for place in range(0, len(weights), len(weights) // WEIGHTS_SAMPLED + 1):
            yield f"weight {place} of optimiser {number}", weights[place]


def _printed_bytes() -> int:
    with contextlib.suppress(OSError):
        return os.fstat(1).st_size
    return 0


def _generators() -> list[bytes]:
    states = [torch.get_rng_state()]
    if torch.cuda.is_initialized() and not torch.cuda.is_current_stream_capturing():
        states.append(torch.cuda.get_rng_state())
    return [bytes(state.tolist()) for state in states]


class Watch:
    """What one call is given, and what comes of it."""

    def __init__(self, function: Any, args: Any, kwargs: Any) -> None:
        self.function = function
        self.is_sampled = tally.calls <= FIRST_CALLS or tally.calls % STRIDE == 0
        self.compiled_before = tally.graphs, counters["frames"]["total"]
        named = _named_arguments(function, args, kwargs) if self.is_sampled else {}
        self.arguments = {name: values.describe(value) for name, value in named.items()}
        self.versions = [
            (path, leaf, leaf._version)
            for name, value in named.items()
            for path, leaf in values.leaves(value, name)
            if isinstance(leaf, torch.Tensor) and not leaf.is_inference()
        ]
        self.generators = tally.calls <= FIRST_CALLS and _generators()

    def _digests(self, result: object) -> dict[str, Any]:
        written = ((path, leaf) for path, leaf, old in self.versions if leaf._version != old)
        parts = values.results(result, "result"), written, _trained_weights()
        return {path: digest for part in parts for path, digest in values.digest_all(part).items()}

    def report(self, result: object) -> None:
        has_compiled = self.compiled_before != (tally.graphs, counters["frames"]["total"])
        has_inductor = "torch._inductor.compile_fx" in sys.modules
        if self.generators and has_inductor and self.generators != _generators():
            journal.write("inductor_draws")
        if self.is_sampled or has_compiled:
            journal.write(
                "call",
                **places.definition(self.function),
                stack=places.stack(),
                arguments=self.arguments,
                results=self._digests(result) if self.is_sampled else None,
                has_compiled=has_compiled,
                printed=_printed_bytes(),
                tally=tally.facts(),
            )


def run_outermost(compiled: Callable[..., Any], function: Any, args: Any, kwargs: Any) -> Any:
    """A value that the probe cannot read leaves the call unreported, and the program unharmed."""
    tally.calls += 1
    watch = result = None
    with contextlib.suppress(Exception), values.unseen():
        watch = Watch(function, args, kwargs)
    nesting.is_inside = True
    try:
        result = compiled(*args, **kwargs)
        return result
    except Exception as error:
        result = f"raises {type(error).__name__}"
        raise
    finally:
        nesting.is_inside = False
        if watch:
            with contextlib.suppress(Exception), values.unseen():
                watch.report(result)
