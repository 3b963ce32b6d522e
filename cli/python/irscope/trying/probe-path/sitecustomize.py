"""Python imports this as it starts, since the runner puts its folder first on PYTHONPATH."""

import contextlib
import importlib
import sys
from pathlib import Path

import irscope_probe

irscope_probe.install()

# The user's Python may have a module of this name too, which has now been hidden.
sys.path.remove(str(Path(__file__).parent))
own = sys.modules.pop(__name__)
with contextlib.suppress(ModuleNotFoundError):
    importlib.import_module(__name__)
sys.modules.setdefault(__name__, own)
