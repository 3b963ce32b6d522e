"""A graph that runs on PyTorch's CUDA tensors: in place, on its stream, and with its allocator."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from irscope import library
from irscope.compiling.layout import Restorer

_DTYPES = {  # by DLPack's code and bits
    (0, 8): torch.int8,
    (0, 16): torch.int16,
    (0, 32): torch.int32,
    (0, 64): torch.int64,
    (1, 8): torch.uint8,
    (2, 16): torch.float16,
    (2, 32): torch.float32,
    (2, 64): torch.float64,
    (4, 16): torch.bfloat16,
    (6, 8): torch.bool,
}


@functools.cache
def obstacle(index: int) -> str:
    """Why irscope cannot use that GPU, or empty."""
    if torch.version.hip:
        return "this PyTorch is for ROCm"
    try:
        library.GpuModel(library.EMPTY_GRAPH, (), index)
    except library.IrscopeError as error:
        return str(error)
    return ""


class Card:
    """All that is asked of PyTorch's CUDA runtime."""

    def __init__(self, index: int) -> None:
        self.device = torch.device("cuda", index)

    def stream(self) -> int:
        return int(torch._C._cuda_getCurrentRawStream(self.device.index))

    def is_capturing(self) -> bool:
        return bool(torch.cuda.is_current_stream_capturing())

    def allocate(self, size: int) -> torch.UntypedStorage:
        return torch.empty(size, dtype=torch.uint8, device=self.device).untyped_storage()


def _storage_of(address: int, values: Sequence[Any]) -> torch.UntypedStorage:
    storages = (x.untyped_storage() for x in values if isinstance(x, torch.Tensor))
    return next(x for x in storages if 0 <= address - x.data_ptr() < x.nbytes())


class GpuGraph:
    def __init__(
        self, text: str, restorers: Sequence[Restorer], settings: Sequence[str], index: int
    ) -> None:
        self.card, self._restorers = Card(index), restorers
        self._model = library.GpuModel(text, settings, index)

    def prepare(self, inputs: Sequence[Any]) -> library.Preparation:
        return self._model.prepare(self.card.stream(), inputs)

    def _wrap(self, output: library.Output, storage: torch.UntypedStorage) -> torch.Tensor:
        _, address, code, sizes, strides = output
        tensor = torch.empty(0, dtype=_DTYPES[code], device=self.card.device)
        offset = (address - storage.data_ptr()) // tensor.itemsize if all(sizes) else 0
        return tensor.set_(storage, offset, sizes, strides)

    def run(self, inputs: Sequence[Any], *, draws: bool) -> list[Any]:
        blocks: dict[int, torch.UntypedStorage] = {}

        def allocate(size: int) -> int:
            block = self.card.allocate(size)
            address: int = block.data_ptr()
            blocks[address] = block
            return address

        if draws:
            self._model.seed()
        outputs = self._model.run(self.card.stream(), allocate, inputs)
        results, taken = [], set()
        for output, restore in zip(outputs, self._restorers, strict=True):
            start, address, _, sizes, _ = output
            if start in blocks:
                storage = blocks[start]
            else:
                storage = _storage_of(address, inputs) if all(sizes) else self.card.allocate(0)
            tensor = self._wrap(output, storage)
            # Each result has a storage to itself, from its start.
            if start not in blocks or start in taken or address != start:
                tensor = tensor.clone()
            taken.add(start)
            results.append(tensor if tensor.stride() == restore else restore(tensor))
        return results
