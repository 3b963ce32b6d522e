"""The backend's path for CUDA tensors, as far as it can go with no GPU.

    python tests/backend/emulated.py EMULATOR_FOLDER

PyTorch cannot compute on the emulator. So graphs are parted on fake CUDA tensors, and run on CPU
tensors, whose memory the library is handed as cuda:0's. tests/golden/torch_cuda.md runs it.
"""

import ctypes
import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

# Before PyTorch, which brings NVIDIA's own under the same name.
EMULATOR = Path(sys.argv[1]).resolve()
DRIVER = ctypes.CDLL(str(EMULATOR / "libcuda.so.1"))
ctypes.CDLL(str(next(EMULATOR.glob("libnvrtc.so.*"))), ctypes.RTLD_GLOBAL)

import torch  # noqa: E402
from torch import Tensor, randn  # noqa: E402
from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

import irscope  # noqa: E402
from irscope import library  # noqa: E402
from irscope.compiling import gpu, gpu_part, splitting  # noqa: E402
from irscope.compiling.agreement import disagreement  # noqa: E402
from irscope.compiling.options import Options  # noqa: E402

CUDA = torch.device("cuda:0")
KDL_CUDA, DEVICE_OFFSET = 2, 8


def as_cuda(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    capsule = torch.utils.dlpack.to_dlpack(value.detach())
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    ctypes.c_int.from_address(address + DEVICE_OFFSET).value = KDL_CUDA
    with mock.patch("torch.cuda._lazy_init"):
        return torch.utils.dlpack.from_dlpack(capsule)


def synchronize() -> None:
    context = ctypes.c_void_p()
    DRIVER.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    DRIVER.cuCtxPushCurrent_v2(context)
    DRIVER.cuCtxSynchronize()
    DRIVER.cuCtxPopCurrent_v2(ctypes.byref(context))
    DRIVER.cuDevicePrimaryCtxRelease_v2(0)


class HostCard(gpu.Card):
    captures = False

    def __init__(self, _index: int) -> None:
        self.device = torch.device("cpu")

    def stream(self) -> int:
        return 0

    def is_capturing(self) -> bool:
        return self.captures


class EmulatedModel(library.GpuModel):
    runs = 0
    fault: Callable[[Sequence[Any]], object] | None = None  # stands for a kernel that is wrong

    def prepare(self, stream: int, inputs: Sequence[Any]) -> library.Preparation:
        return super().prepare(stream, [*map(as_cuda, inputs)])

    def run(
        self, stream: int, allocate: Callable[[int], int], inputs: Sequence[Any]
    ) -> list[library.Output]:
        EmulatedModel.runs += 1
        outputs = super().run(stream, allocate, [*map(as_cuda, inputs)])
        synchronize()
        if EmulatedModel.fault:
            EmulatedModel.fault(inputs)
        return outputs


def parting() -> None:
    def mixed(x: Tensor, host: Tensor, other: Tensor) -> object:
        y = (x.sin() * host.exp().sum()).cos()
        return y + torch.rand_like(y), torch.ones(4, device=x.device).cpu().neg(), other.neg()

    with FakeTensorMode(), mock.patch("torch.cuda._lazy_init"):
        inputs = [torch.empty(4, device=x) for x in (CUDA, "cpu", "cuda:1")]
        module = make_fx(mixed)(*inputs)
    for choice in "checked", "trusted", "off":
        program = splitting.split(module, Options(cuda=choice), "inference", ())
        print(f"{choice}:", *(f"{x.gpu} {'+'.join(x.operators)};" for x in program.recipes))
        for each in program.fallbacks if choice == "checked" else program.fallbacks[:1]:
            print(f"  {each}")


def compiled(function: Any, **options: object) -> Any:
    torch._dynamo.reset()
    EmulatedModel.runs = 0
    options |= {"cache": False}
    return torch.compile(function, backend=irscope.backend, fullgraph=True, options=options)


def step(state: Tensor, x: Tensor) -> object:
    state[1:] += x
    y = (x * 2).t()
    return y, y[1], x[:0] + 1


def follow(fast: Any, calls: int) -> None:
    ours, theirs = torch.ones(5, 4), torch.ones(5, 4)
    with mock.patch.object(gpu_part, "disagreement", side_effect=disagreement) as checks:
        for x in randn(calls, 4, 4):
            got, wanted = (fast(ours, x), ours), (step(theirs, x), theirs)
            torch.testing.assert_close(got, wanted, check_stride=True)
    print(f"{calls} calls: irscope ran {EmulatedModel.runs}, and {checks.call_count} were checked")


def running() -> None:
    follow(compiled(step), 9)
    follow(compiled(step, cuda="trusted"), 2)
    with mock.patch.object(HostCard, "captures", new=True):
        follow(compiled(step), 2)
    torch.use_deterministic_algorithms(True)
    follow(compiled(step), 2)
    torch.use_deterministic_algorithms(False)
    with mock.patch.object(
        EmulatedModel, "fault", lambda inputs: [x.numel() == 20 and x.add_(9) for x in inputs]
    ):
        follow(compiled(step), 3)
        strict = compiled(step, fallback=False)
        for _ in range(3):
            try:
                strict(torch.ones(5, 4), randn(4, 4))
            except library.IrscopeError as error:
                print(error)

    fast, x = compiled(lambda x: x.sin()), randn(4, requires_grad=True)
    for _ in range(3):
        torch.testing.assert_close(torch.autograd.grad(fast(x).sum(), x)[0], x.cos())
    assert EmulatedModel.runs == 6
    lack = torch.OutOfMemoryError("the allocator's own error")
    with mock.patch.object(HostCard, "allocate", side_effect=lack):
        try:
            fast(x)
        except torch.OutOfMemoryError as error:
            print(str(error).splitlines()[0])


def judging() -> None:
    x, mask = torch.linspace(-1, 1, 200), torch.finfo(torch.float32).min
    wrong = x.clone().index_fill_(0, torch.tensor(7), 0)
    trials = {
        "rounding": ([x * 1.001], [x]),
        "noise where zero is right": ([x, x, x * 1e-9], [x, x, -x * 1e-9]),
        "one element": ([wrong], [x]),
        "beside a mask": ([wrong.where(x < 0, mask)], [x.where(x < 0, mask)]),
        "a NaN": ([x.where(x < 1, torch.nan)], [x]),
        "a tie": ([x > 0.006], [x > 0]),
        "indices": ([x.argsort()], [x.argsort(descending=True)]),
    }
    for name, (ours, theirs) in trials.items():
        print(f"{name}: {disagreement(ours, theirs, is_narrow=False) or 'agrees'}")


def main() -> None:
    logging.basicConfig(stream=sys.stdout, format="%(message)s")
    torch.manual_seed(0)
    parting()
    with (
        mock.patch.object(gpu, "Card", HostCard),
        mock.patch.object(library, "GpuModel", EmulatedModel),
        mock.patch.object(splitting, "devices_of", return_value={CUDA}),
    ):
        running()
    judging()
    sys.stdout.flush()
    os._exit(0)  # Dynamo keeps models alive, which the emulator would report as leaks


if __name__ == "__main__":
    main()
