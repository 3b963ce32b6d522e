"""Copying and writing tensors with their strides, and with what they share."""

import json
from dataclasses import dataclass, field
from typing import Any

import torch

from irscope.values import has_data, leaves_of, map_tensors

_ALIGNMENT = 16  # of the widest element


@dataclass
class _Region:
    """Bytes of one storage, and the tensors that overlap in them."""

    storage: torch.UntypedStorage
    start: int
    end: int
    tensors: dict[str, torch.Tensor] = field(default_factory=dict)

    def bytes(self) -> torch.Tensor:
        whole = torch.empty(0, dtype=torch.uint8, device=self.storage.device).set_(self.storage)
        return whole[self.start - self.start % _ALIGNMENT : self.end]

    def offset(self, tensor: torch.Tensor) -> int:
        skipped = (self.start - self.start % _ALIGNMENT) // tensor.element_size()
        return int(tensor.storage_offset() - skipped)


def _regions(tensors: dict[str, torch.Tensor]) -> list[_Region]:
    """A batch may be a slice of a whole data set, so only the bytes that are reached count."""

    def place(key: str) -> tuple[str, int, int]:
        tensor = tensors[key]
        start = int(tensor.storage_offset()) * tensor.element_size()
        return str(tensor.device), tensor.untyped_storage().data_ptr(), start

    regions: list[_Region] = []
    owner = None
    for key in sorted(tensors, key=place):
        tensor, (*storage, start) = tensors[key], place(key)
        reach = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
        end = start + (reach + 1) * tensor.element_size() if tensor.numel() else start
        if storage != owner or start >= regions[-1].end:
            regions.append(_Region(tensor.untyped_storage(), start, end))
        owner = storage
        regions[-1].end = max(regions[-1].end, end)
        regions[-1].tensors[key] = tensor
    return regions


def _plain(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().resolve_conj().resolve_neg()


def copy_of(value: object) -> Any:
    """Unlike clone(), it keeps every stride, and what the tensors share."""
    tensors = {str(id(leaf)): _plain(leaf) for _, leaf in leaves_of("", value) if has_data(leaf)}
    for region in _regions(tensors):
        storage = region.bytes().clone().untyped_storage()
        for key, old in region.tensors.items():
            tensors[key] = old.new_empty(0).set_(
                storage, region.offset(old), old.shape, old.stride()
            )
    return map_tensors(
        lambda old: tensors.get(str(id(old)), old.detach()).requires_grad_(old.requires_grad), value
    )


def tensor_file(data: dict[str, object]) -> bytes:
    """The format has neither strides nor shared storage, so its metadata says both."""
    import safetensors.torch

    stored, ties, views = {}, {}, {}
    tensors = {key: _plain(value) for key, value in data.items() if has_data(value)}
    for region in _regions(tensors):
        (first, model), *others = region.tensors.items()
        if model.is_contiguous() and all(
            model.is_set_to(x) and model.dtype == x.dtype for _, x in others
        ):
            stored[first] = model.to("cpu", copy=True)
            ties.update({key: first for key, _ in others})
            continue
        storage = f"irscope.storage.{len(stored)}"
        stored[storage] = region.bytes().to("cpu", copy=True)
        for key, tensor in region.tensors.items():
            header = safetensors.torch.save({"": torch.empty(0, dtype=tensor.dtype, device="cpu")})
            views[key] = {
                "storage": storage,
                "dtype": json.loads(header[8:])[""]["dtype"],
                "shape": tensor.shape,
                "strides": tensor.stride(),
                "offset": region.offset(tensor),
            }
    return bytes(safetensors.torch.save(stored, {**ties, "irscope.views": json.dumps(views)}))
