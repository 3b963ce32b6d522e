"""A backend for torch.compile. It runs graphs that need no gradients, on the CPU."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from irscope.library import CompiledGraph, IrscopeError


def _restorer(example: Any) -> Callable[[torch.Tensor], object]:
    """From one of the library's outputs to what eager mode gives, which later code may rely on."""
    if not isinstance(example, torch.Tensor):
        return operator.methodcaller("item")
    strides = [x if isinstance(x, int) else x.node.hint or 0 for x in example.stride()]
    order = sorted(range(len(strides)), key=lambda d: -strides[d])

    def restore(tensor: torch.Tensor) -> torch.Tensor:
        steps = [tensor.stride(d) for d in order if tensor.size(d) > 1 and strides[d]]
        if steps == sorted(steps, reverse=True):
            return tensor
        return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype, device="cpu").copy_(
            tensor
        )

    return restore


def _compile_inference(module: torch.fx.GraphModule, _examples: object) -> Callable[..., Any]:
    paths = [node.target for node in module.graph.nodes if node.op == "get_attr"]
    held = {path: operator.attrgetter(path)(module) for path in paths}
    compiled = CompiledGraph(
        module.print_readable(False), {k: x for k, x in held.items() if isinstance(x, torch.Tensor)}
    )
    results = [getattr(x, "meta", {}).get("val", x) for x in module.graph.output_node().args[0]]
    restorers = [None if result is None else _restorer(result) for result in results]

    def run(inputs: list[Any]) -> list[object]:
        outputs = iter(compiled(inputs))
        return [restore and restore(next(outputs)) for restore in restorers]

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _refuse_training(_module: torch.fx.GraphModule, _examples: object) -> None:
    raise IrscopeError("irscope has no backward pass: call the model under torch.no_grad()")


def backend(module: torch.fx.GraphModule, examples: Sequence[object]) -> Any:
    """For torch.compile(model, backend=irscope.backend). Weights are inputs, so they may change."""
    from torch._decomp import get_decompositions
    from torch._dynamo.backends.common import aot_autograd  # which takes seconds to import

    aten = torch.ops.aten
    attention = [aten._scaled_dot_product_flash_attention_for_cpu, aten._safe_softmax]
    return aot_autograd(
        fw_compiler=_refuse_training,
        inference_compiler=_compile_inference,
        decompositions=get_decompositions(attention),
        keep_inference_input_mutations=True,
    )(module, examples)
