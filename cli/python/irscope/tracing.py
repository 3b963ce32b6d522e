"""Records what torch.compile does in this process, as TORCH_TRACE and TORCH_LOGS would have."""

import importlib
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
from torch._functorch._aot_autograd.autograd_cache import AOTAutogradCache
from torch._inductor.codecache import FxGraphCache
from torch._logging import _internal as torch_logging
from torch._logging import structured

from irscope.answers import Recording

# What `irwhy fusion -- COMMAND` asks for, by the module of Inductor that logs it.
_DECISIONS = {
    "codecache": ["output_code"],
    "compile_fx": ["post_grad_graphs"],
    "debug": ["ir_pre_fusion", "ir_post_fusion"],
    "scheduler": ["fusion"],
    "codegen.simd": ["fusion"],
    "codegen.triton": ["fusion"],
}


def _forget_compilations() -> None:
    """Dynamo's reset also drops the callbacks that the user has registered."""
    callbacks = torch._dynamo.callback_handler
    with patch.object(callbacks, "clear"):
        torch._dynamo.reset()


def _is_worth_keeping(record: logging.LogRecord) -> bool:
    """A miss says nothing of the program, since the caches were emptied for it."""
    artifact = getattr(record, "metadata", {}).get("artifact", {})
    return not artifact.get("name", "").endswith("_cache_miss")


def _open_log(stack: ExitStack, path: Path, is_trace: bool) -> logging.Handler:
    handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    stack.callback(handler.close)
    handler.setFormatter(torch_logging.TorchLogsFormatter(trace=is_trace))
    return handler


def _listen(stack: ExitStack, logger: logging.Logger, handler: logging.Handler) -> None:
    # First, since PyTorch's idle handler removes itself at a record, which skips the one after it.
    logger.handlers.insert(0, handler)
    stack.callback(logger.removeHandler, handler)


def _spare_pytest(stack: ExitStack, logger: logging.Logger) -> None:
    """It listens to every logger that does not propagate, and would bury a failure in records."""
    for handler in list(logger.handlers):
        if type(handler).__module__ == "_pytest.logging":
            logger.removeHandler(handler)
            stack.callback(logger.addHandler, handler)


def _record_trace(stack: ExitStack, path: Path) -> None:
    handler = _open_log(stack, path, is_trace=True)
    handler.addFilter(_is_worth_keeping)
    # A process tells its version, and the number of each file, once. Other traces have had them.
    with patch.object(torch_logging.trace_log, "handlers", [handler]):
        if log_version := getattr(torch_logging, "_log_torch_version", None):
            log_version()
        for entry in list(structured.INTERN_TABLE.items()):
            torch_logging.trace_structured("str", partial(tuple, entry), suppress_context=True)
    _spare_pytest(stack, torch_logging.trace_log)
    _listen(stack, torch_logging.trace_log, handler)


def _record_decisions(stack: ExitStack, path: Path) -> None:
    handler = _open_log(stack, path, is_trace=False)
    for module, channels in _DECISIONS.items():
        name = importlib.import_module(f"torch._inductor.{module}").__name__
        for logger in (logging.getLogger(f"{name}.__{channel}") for channel in channels):
            if not logger.isEnabledFor(logging.DEBUG):
                stack.enter_context(patch.object(logger, "propagate", False))
                stack.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.DEBUG)
                _spare_pytest(stack, logger)
            _listen(stack, logger, handler)
    _listen(stack, logging.getLogger("torch._dynamo"), handler)  # it warns of suppressed failures


def _empty_graph_caches(stack: ExitStack, folder: Path) -> None:
    """A hit would hide Inductor's work. Built kernels, which take most of the time, are reused."""
    for cache in (FxGraphCache, AOTAutogradCache):
        place = str(folder / cache.__name__)
        stack.enter_context(patch.object(cache, "_get_tmp_dir", return_value=place))


@contextmanager
def recording(folder: Path, with_decisions: bool = False) -> Iterator[Recording]:
    """The block compiles as in a new process, and leaves no compiled code behind."""
    record = Recording(folder)
    with ExitStack() as stack:
        _forget_compilations()
        stack.callback(_forget_compilations)
        _empty_graph_caches(stack, folder)
        _record_trace(stack, record.trace)
        if with_decisions:
            _record_decisions(stack, record.decisions)
        yield record
    record.finish()
