"""Has a CUDA build of PyTorch compile fake tensors for an H100 that is not there.

Two things that only a real one can say are settled here as irscope assumes them: no product is
padded, and attention is cuDNN's for 16-bit tensors and otherwise the memory-efficient kernel.
"""

import heapq
import importlib
import types
from typing import Any
from unittest import mock

import torch

H100 = {
    "name": "NVIDIA H100",
    "gcnArchName": "",
    "major": 9,
    "minor": 0,
    "multi_processor_count": 132,
    "warp_size": 32,
    "max_threads_per_block": 1024,
    "max_threads_per_multi_processor": 2048,
    "regs_per_multiprocessor": 2**16,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_multiprocessor": 228 * 1024,
    "L2_cache_size": 50 * 2**20,
    "total_memory": 80 * 2**30,
}


def answer(name: str, value: Any) -> None:
    mock.patch(name, lambda *_, **__: value, create=True).start()


def attend(*arguments: Any, scale: float | None = None, **options: Any) -> Any:
    defaults: list[Any] = [None, 0.0, False]
    query, key, value, mask, dropout, is_causal = [*arguments, *defaults[len(arguments) - 3 :]]
    if not query.is_cuda:
        own = torch.ops.aten.scaled_dot_product_attention.default._op_dk
        return own(
            torch._C.DispatchKey.CompositeImplicitAutograd, *arguments, scale=scale, **options
        )
    if query.dim() != 4:
        raise NotImplementedError("give attention four dimensions")
    if mask is not None and mask.dtype == torch.bool:
        like = {"dtype": query.dtype, "device": query.device}
        seen, hidden = torch.scalar_tensor(0.0, **like), torch.scalar_tensor(-torch.inf, **like)
        mask = torch.where(mask, seen, hidden)
    name = "cudnn" if query.element_size() == 2 else "efficient"
    if mask is not None and name == "efficient":
        mask = mask.expand(*query.shape[:-1], key.shape[-2])
    saves = torch.is_grad_enabled() and any(each.requires_grad for each in arguments[:3])
    kernel = getattr(torch.ops.aten, f"_scaled_dot_product_{name}_attention")
    return kernel(query, key, value, mask, saves, dropout, is_causal, scale=scale)[0]


def backpropagate(roots: Any, seeds: Any, *rest: Any, **_: Any) -> tuple[Any, ...]:
    """Autograd's engine would open the device. Like it, this runs the newest node first."""
    sums: dict[tuple[Any, int], Any] = {}
    ready: list[tuple[int, Any]] = []
    queued = set()

    def accumulate(node: Any, slot: int, gradient: Any) -> None:
        if node is None or gradient is None:
            return
        expected = node._input_metadata[slot]
        if tuple(gradient.shape) != tuple(expected.shape):
            gradient = gradient.sum_to_size(expected.shape)
        gradient = gradient.to(expected.dtype)
        sums[node, slot] = sums[node, slot] + gradient if (node, slot) in sums else gradient
        if node.next_functions and node not in queued:
            queued.add(node)
            heapq.heappush(ready, (-node._sequence_nr(), node))

    place_of = torch.autograd.graph.get_gradient_edge
    marks = torch.fx.traceback
    for root, seed in zip(roots, seeds, strict=True):
        accumulate(place_of(root).node, place_of(root).output_nr, seed)
    while ready:
        order, node = heapq.heappop(ready)
        marks.set_grad_fn_seq_nr(-order)
        marks._mark_autograd_backward()
        with torch.no_grad():
            given = node(*(sums.get((node, at)) for at in range(len(node._input_metadata))))
            for at, gradient in enumerate(given if isinstance(given, tuple) else (given,)):
                target, slot = node.next_functions[at]
                accumulate(target, slot, gradient)
        marks._reset_autograd_backward()
        marks.reset_grad_fn_seq_nr()
    return tuple(sums.get((place_of(leaf).node, 0)) for leaf in rest[2])


def fold_on_host() -> None:
    """Inductor folds constants by computing with real tensors of one element."""
    joint = importlib.import_module("torch._inductor.fx_passes.joint_graph")
    fold = joint.constant_fold_uniform_value

    def call_on_host(_: Any, function: Any, __: Any, arguments: Any = (), named: Any = None) -> Any:
        moved = {"device": torch.device("cpu")} if "device" in (named or {}) else {}
        return function(*arguments, **{**(named or {}), **moved})

    mode = type("Host", (torch.overrides.TorchFunctionMode,), {"__torch_function__": call_on_host})

    def fold_there(module: Any) -> None:
        with mode():
            fold(module)

    vars(joint)["constant_fold_uniform_value"] = fold_there


def install() -> None:
    """Before anything imports torch._dynamo, which holds on to what it finds."""
    answer("torch.cuda.get_device_properties", types.SimpleNamespace(**H100))
    answer("torch.cuda.get_rng_state", torch.zeros(16, dtype=torch.uint8))
    answer("torch.cuda.is_available", True)
    answer("torch.cuda.device_count", 1)
    for name in ("current_device", "_exchange_device", "_maybe_exchange_device"):
        answer(f"torch.cuda.{name}", 0)
    for name in ("_lazy_init", "set_rng_state", "is_current_stream_capturing"):
        answer(f"torch.cuda.{name}", False)
    answer("torch.accelerator.is_available", False)
    torch._C._ensureCUDADeviceGuardSet()
    torch.autograd._engine_run_backward = backpropagate
    answer("torch._subclasses.fake_tensor.init_gpu_context", None)
    answer("torch._subclasses.fake_tensor._avoid_device_init", True)
    torch._subclasses.FakeTensorMode.avoid_device_init = True
    answer("torch._inductor.fx_passes.pad_mm._should_pad", False)
    fold_on_host()
    attention = torch.ops.aten.scaled_dot_product_attention.default
    attention.py_impl(torch._C.DispatchKey.CompositeImplicitAutograd)(attend)
