"""AOTAutograd's cache, with a key of the backend's own.

Inductor's key covers its own sources and Triton's, and takes seconds to make in each process.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch._functorch._aot_autograd import autograd_cache
from torch._inductor.codecache import FxGraphHashDetails

from irscope import library
from irscope.compiling.options import Options


@functools.cache
def _version() -> str:
    """Changes with any code that has a say in a program."""
    files = [
        *sorted(Path(__file__).parent.glob("*.py")),
        library.extension_path().parents[1] / "libirscope.so.0",
        Path(torch.__file__),
    ]
    stamps = (f"{x.st_size}@{x.st_mtime_ns}" for x in map(Path.stat, files))
    return " ".join([torch.__version__, torch.version.git_version, *stamps])


def _is_users(target: object) -> bool:
    """Whether its shapes, gradient or code may be edited with no sign of that in the graph."""
    if isinstance(target, torch._ops.HigherOrderOperator):
        return "triton" in target.name()
    is_operator = isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
    return is_operator and not str(target).startswith(("aten.", "prims."))


class _GraphKey(FxGraphHashDetails):
    def __init__(self, module: Any, examples: Any, *_: object) -> None:
        graphs = (x.graph for x in module.modules() if isinstance(x, torch.fx.GraphModule))
        if any(_is_users(node.target) for graph in graphs for node in graph.nodes):
            raise autograd_cache.BypassAOTAutogradCache("it has a custom operator")
        self.gm, self.example_inputs = module, examples
        self.defaults = torch.get_default_dtype(), torch.get_default_device()
        self.tag = torch.compiler.config.cache_key_tag


class _Key(autograd_cache.AOTAutogradCacheDetails, _GraphKey):
    """All that AOTAutograd puts in a key, with the class above in the place of Inductor's."""

    def get_triton_source_codes_from_gm(self, _module: object) -> list[object]:
        return []


@contextmanager
def programs_cached(options: Options) -> Iterator[None]:
    """Dynamo compiles one frame at a time, so no other backend sees these changes."""
    tag = f"{torch.compiler.config.cache_key_tag} irscope {_version()} {options}"
    # An entry holds both passes whole, and is saved once it has the backward one.
    settings = {"bundled_autograd_cache": True, "force_non_lazy_backward_lowering": True}
    if not options.cache:
        settings |= {"enable_autograd_cache": False, "enable_remote_autograd_cache": False}
    with (
        torch.compiler.config.patch(cache_key_tag=tag),
        torch._functorch.config.patch(settings),
        mock.patch.object(autograd_cache, "AOTAutogradCacheDetails", _Key),
    ):
        yield
