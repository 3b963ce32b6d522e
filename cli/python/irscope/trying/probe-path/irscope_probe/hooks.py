"""Where the probe takes hold of PyTorch. Nothing here may be traced, or change what is."""

import atexit
import contextlib
import functools
import inspect
import logging
import os
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch._C._dynamo.eval_frame import set_eval_frame
from torch._dynamo import eval_frame, output_graph, side_effects, utils, variables
from torch._dynamo.callback import callback_handler

from irscope_probe import calls, graphs, journal, places
from irscope_probe.calls import nesting, tally

Function = Callable[..., Any]


def untraced(function: Function) -> Function:
    """Uncompiled code that runs below a compiled function has each of its calls compiled."""
    eval_frame.skip_code(function.__code__)
    return function


def observe(compiled: Function, function: Any) -> Function:
    @untraced
    @functools.wraps(compiled)
    def observer(*args: Any, **kwargs: Any) -> Any:
        if nesting.is_inside:
            return compiled(*args, **kwargs)
        return calls.run_outermost(compiled, function, args, kwargs)

    # Dynamo looks through a wrapper that has these, when it compiles or traces one.
    vars(observer).setdefault("_torchdynamo_inline", compiled)
    if "_torchdynamo_wrapper_id" in vars(observer):
        vars(observer)["_torchdynamo_wrapper_id"] = id(observer)
    return observer


def after(owner: Any, name: str, action: Callable[..., None]) -> None:
    """`action` gets the arguments of each call of a method that Dynamo never traces."""
    method = getattr(owner, name)

    @untraced
    @functools.wraps(method)
    def followed(*args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        tracer = set_eval_frame(None)
        try:
            action(*args)
        finally:
            set_eval_frame(tracer)
        return result

    setattr(owner, name, followed)


def _watch_compile() -> None:
    wrap = eval_frame._TorchDynamoContext.__call__

    def wrap_and_observe(context: Any, target: Any) -> Any:
        compiled = wrap(context, target)
        is_wrapper = getattr(compiled, "_torchdynamo_wrapper_id", None) == id(compiled)
        if isinstance(compiled, torch.nn.Module) or not is_wrapper:
            return compiled  # its forward has been through here
        module = getattr(target, "__self__", getattr(target, "__wrapped__", target))
        is_module = isinstance(module, torch.nn.Module) and target.__name__ != "forward"
        function = module.forward if is_module else target
        journal.write(
            "compile",
            **places.definition(function),
            stack=places.stack(),
            is_module=is_module,
            dynamic=getattr(context, "_dynamic", None),
        )
        return observe(compiled, function)

    eval_frame.OptimizeContext.__call__ = wrap_and_observe


def _watch_graphs() -> None:
    call_backend = output_graph.OutputGraph.call_user_compiler

    def call_and_count(builder: Any, module: torch.fx.GraphModule, *rest: Any) -> Any:
        parts = (each for each in module.modules() if isinstance(each, torch.fx.GraphModule))
        operators = sum(utils.count_calls(part.graph) for part in parts)  # torch.cond's sides too
        graphs.note_graph(builder, module)
        compiled = call_backend(builder, module, *rest)
        tally.graphs += 1

        @functools.wraps(compiled, assigned=())
        def run(*inputs: Any) -> Any:
            tally.operators_run += operators
            return compiled(*inputs)

        return run

    output_graph.OutputGraph.call_user_compiler = call_and_count
    after(side_effects.SideEffects, "check_allowed_side_effect", graphs.note_mutation)
    after(variables.misc.DebuggingVariable, "call_function", graphs.note_effect)


def _watch_optimisers() -> None:
    """Each is described at the next backward pass, by when it has its groups of weights."""
    unseen: list[weakref.ref[torch.optim.Optimizer]] = []

    def note(new: torch.optim.Optimizer, *_: Any) -> None:
        tally.optimisers.append(weakref.ref(new))
        unseen.append(tally.optimisers[-1])

    def describe(*_: Any) -> None:
        while unseen:
            if optimiser := unseen.pop()():
                graphs.note_optimiser(optimiser)

    # To make the first one is often what imports Dynamo, and so brings us here.
    for caller in inspect.stack(context=0):
        if caller.frame.f_code is torch.optim.Optimizer.__init__.__code__:
            note(caller.frame.f_locals["self"])
    after(torch.optim.Optimizer, "__init__", note)
    after(torch.autograd, "_engine_run_backward", describe)


def _note_message(logger: logging.Logger, record: logging.LogRecord) -> None:
    if logger.name.split(".")[0] not in ("torch", "filelock"):
        with contextlib.suppress(Exception):  # logging goes on too, past a wrong format
            journal.write("message", text=record.getMessage(), calls=tally.calls)


def _note_compiling(*_: Any) -> None:
    journal.write("compiling", calls=tally.calls)


def _note_backward(*_: Any) -> None:
    tally.has_run_backward = True


def _note_end() -> None:
    if tally.calls:
        journal.write("end", tally=tally.facts())


def install() -> None:
    _watch_compile()
    _watch_graphs()
    after(logging.Logger, "callHandlers", _note_message)
    after(torch.autograd, "_engine_run_backward", _note_backward)
    _watch_optimisers()
    after(callback_handler, "run_start_callbacks", _note_compiling)
    atexit.register(_note_end)
    if os.environ.get("IRSCOPE_EAGER"):
        torch.compiler.set_stance("force_eager")
