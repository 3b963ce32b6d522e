"""From Dynamo's graph to AOTAutograd's."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.utils import flatten_graph_inputs
from torch._functorch._aot_autograd import descriptors
from torch._functorch.aot_autograd import SerializableAOTDispatchCompiler, aot_module_simplified
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext
from torch.fx import GraphModule, Node

from irscope.compiling import fallback
from irscope.compiling.caching import programs_cached
from irscope.compiling.options import Options, read_options
from irscope.compiling.program import OverlapError, Program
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


def _compile(options: Options, role: str, module: GraphModule, _examples: object) -> Any:
    inputs = module.graph.find_nodes(op="placeholder")
    written = set() if role == "backward" else _written_inputs(module)
    weights = _weights(module) - written if role == "inference" and options.freezing else ()
    program = split(module, options, role, weights)
    program.written = bytes(x in written for x in inputs) if written else b""
    # AOTAutograd has built in where they lay in the first call, and Dynamo does not guard that.
    program.has_merged_inputs = any(isinstance(x.meta.get("desc"), _MERGED) for x in written)
    program.start()
    # Autograd may call it from within a function that Dynamo is watching.
    return torch.compiler.disable(program) if role == "backward" else program


def _through_autograd(module: GraphModule, examples: Sequence[object], options: Options) -> Any:
    def compiler(role: str) -> Any:
        return SerializableAOTDispatchCompiler(Program, functools.partial(_compile, options, role))

    with programs_cached(options):
        return aot_module_simplified(
            module,
            examples,
            fw_compiler=compiler("forward"),
            bw_compiler=compiler("backward"),
            inference_compiler=compiler("inference"),
            partition_fn=min_cut_rematerialization_partition,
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
    compiled = _through_autograd(module, examples, chosen)

    def run(*inputs: Any) -> Any:
        try:
            return compiled(*inputs)
        except OverlapError:
            pass
        fallback.announce(_OVERLAP, chosen.fallback)
        return module(*inputs)

    return run
