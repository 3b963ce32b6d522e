"""Reports from inside the user's program what no trace has: the calls of compiled functions, their
results, and how much work ran in graphs. ../../run.py reads it."""

import importlib
import importlib.util
import os
import random
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class ImportWatcher:
    """Calls a function when a module has been imported. The program pays for none that it lacks."""

    def __init__(self, actions: dict[str, Callable[[Any], object]]) -> None:
        self.actions = actions

    def find_spec(self, name: str, _path: object, _target: object = None) -> ModuleSpec | None:
        action = self.actions.pop(name, None)
        if not action:
            return None
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.actions[name] = action  # this may be only a question of whether it is installed
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                action(module)

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec


def install() -> None:
    """Runs can be compared only if they draw the same numbers. A program's own seeds come later."""
    seed = int(os.environ.get("RANK", "0"))
    random.seed(seed)
    watcher = ImportWatcher(
        {
            "numpy.random": lambda module: module.seed(seed),
            "torch": lambda module: module.manual_seed(seed),
            "torch._dynamo": lambda _: importlib.import_module("irscope_probe.hooks").install(),
        }
    )
    if os.environ.get("IRSCOPE_EAGER_RANDOM"):
        watcher.actions["torch._inductor.config"] = lambda config: setattr(
            config, "fallback_random", True
        )
    sys.meta_path.insert(0, watcher)


def observed(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that an edit has taken torch.compile off, so that its calls still count."""
    from irscope_probe.hooks import observe

    return observe(function, function)
