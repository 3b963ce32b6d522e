"""From Dynamo's graph to AOTAutograd's."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.utils import flatten_graph_inputs
from torch._functorch._aot_autograd import descriptors
from torch._functorch.aot_autograd import SerializableAOTDispatchCompiler, aot_module_simplified
from torch._guards import TracingContext
from torch.fx import GraphModule, Node

from irscope.compiling import fallback, mending
from irscope.compiling.caching import programs_cached
from irscope.compiling.options import Options, read_options
from irscope.compiling.program import OverlapError, Program, started
from irscope.compiling.splitting import split, written_by

_MERGED = (descriptors.SyntheticBaseAOTInput, descriptors.ViewBaseAOTInput)
_OVERLAP = fallback.Fallback("a call", "it writes to an input that overlaps another", "")


def _written_inputs(module: GraphModule) -> set[Node]:
    """By the graph itself, or by AOTAutograd with what the graph returns."""
    outputs = module.graph.output_node().meta.get("desc") or ()
    returned = [x.mutated_input for x in outputs if hasattr(x, "mutated_input")]
    inputs = module.graph.find_nodes(op="placeholder")
    within = {x for node in module.graph.nodes for x in written_by(node)}
    return {x for x in inputs if x in within or x.meta.get("desc") in returned}


def _weights(module: GraphModule) -> set[Node]:
    """Parameters, buffers and tensor constants."""
    inputs, context = module.graph.find_nodes(op="placeholder"), TracingContext.try_get()
    static = context.fw_metadata.static_input_indices if context and context.fw_metadata else ()
    return {*(inputs[i] for i in static), *module.graph.find_nodes(op="get_attr")}


def _needs_no_wrappers(module: GraphModule) -> bool:
    """Whether it takes and gives just what Dynamo's graph does, and has no effect beside."""
    context = TracingContext.try_get()
    facts = context.fw_metadata if context else None
    inputs = [x.meta.get("desc") for x in module.graph.find_nodes(op="placeholder")]
    outputs = list(module.graph.output_node().meta.get("desc") or [None])
    return (
        facts is not None
        and inputs == list(map(descriptors.PlainAOTInput, range(len(facts.input_info))))
        and outputs == list(map(descriptors.PlainAOTOutput, range(len(facts.output_info))))
        and not (facts.num_outputs_aliased or facts.dynamic_outputs)
        and not getattr(facts, "act_input_paths", None)
        and facts.grad_enabled_mutation is None
    )


def _compile(options: Options, role: str, module: GraphModule, _examples: object) -> Any:
    inputs = module.graph.find_nodes(op="placeholder")
    written = set() if role == "backward" else _written_inputs(module)
    weights = _weights(module) - written if role == "inference" and options.freezing else ()
    program = split(module, options, role, weights)
    program.written = bytes(x in written for x in inputs) if written else b""
    # AOTAutograd has built in where they lay in the first call, and Dynamo does not guard that.
    program.has_merged_inputs = any(isinstance(x.meta.get("desc"), _MERGED) for x in written)
    is_pure = role == "inference" and not written and not program.fallbacks
    program.stands_alone = is_pure and _needs_no_wrappers(module)
    program.start()
    # Autograd may call it from within a function that Dynamo is watching.
    return torch.compiler.disable(program) if role == "backward" else program


def _through_autograd(module: GraphModule, examples: Sequence[object], options: Options) -> Any:
    def compiler(role: str) -> Any:
        return SerializableAOTDispatchCompiler(Program, functools.partial(_compile, options, role))

    mending.keep_assertions(module)
    with programs_cached(options), mending.nothing_donated():
        return aot_module_simplified(
            module,
            examples,
            fw_compiler=compiler("forward"),
            bw_compiler=compiler("backward"),
            inference_compiler=compiler("inference"),
            partition_fn=mending.partition,
            keep_inference_input_mutations=True,
        )


def backend(
    module: GraphModule,
    examples: Sequence[object],
    *,
    mode: str | None = None,
    options: Mapping[str, object] | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """For torch.compile(model, backend="irscope"), or backend=irscope.backend."""
    if any(isinstance(x, list | tuple | dict) for x in examples):  # as compiled autograd's are
        again = functools.partial(backend, mode=mode, options=options)
        return flatten_graph_inputs(module, examples, again)  # type: ignore[no-any-return]
    chosen = read_options(mode, options)
    programs: list[Program] = []
    token = started.set(programs)
    try:
        compiled = _through_autograd(module, examples, chosen)
    finally:
        started.reset(token)
    # The wrappers cost a fifth of a small call. They also turn these two modes off for PyTorch.
    has_modes = torch._C._is_any_autocast_enabled() or (
        torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in examples)
    )
    if len(programs) == 1 and programs[0].stands_alone and not has_modes:
        return programs[0].unwrapped()

    def run(*inputs: Any) -> Any:
        try:
            return compiled(*inputs)
        except OverlapError:
            pass
        fallback.announce(_OVERLAP, chosen.fallback)
        return module(*inputs)

    return run
