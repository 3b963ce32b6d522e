"""The values in a call: tensors, and trees of them."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeGuard

import torch

Model = Callable[..., Any]


@dataclass(frozen=True)
class TensorType:
    """Stands for a tensor in a call, so that its data need not be kept."""

    dtype: torch.dtype
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    requires_grad: bool
    device: torch.device

    def __str__(self) -> str:
        name = torch.empty(0, dtype=self.dtype, device="cpu").type().split(".")[-1]
        parts = [str(size) for size in self.sizes]
        if self.strides != torch.empty(self.sizes, device="meta").stride():
            parts.append(f"strides={list(self.strides)}")
        if self.requires_grad:
            parts.append("requires_grad=1")
        if self.device.type != "cpu":
            parts.append(f"device={self.device}")
        return f"{name.removesuffix('Tensor')}({', '.join(parts)})"

    def example(self) -> torch.Tensor:
        tensor = torch.empty_strided(self.sizes, self.strides, dtype=self.dtype, device=self.device)
        return tensor.requires_grad_(self.requires_grad)


def type_of(tensor: torch.Tensor) -> TensorType:
    sizes = tuple(tensor.shape)
    return TensorType(tensor.dtype, sizes, tensor.stride(), tensor.requires_grad, tensor.device)


def like(model: Sequence[object], items: Iterable[object]) -> Any:
    return list(items) if isinstance(model, list) else getattr(model, "_make", tuple)(items)


def map_tensors(change: Callable[[Any], object], value: object) -> Any:
    if isinstance(value, torch.Tensor | TensorType):
        return change(value)
    if isinstance(value, Mapping):
        return {key: map_tensors(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return like(value, (map_tensors(change, item) for item in value))
    return value


def leaves_of(name: str, value: object) -> Iterator[tuple[str, Any]]:
    """What a value holds, under the keys of a tensor file: xs.0, xs.1 and so on."""
    if isinstance(value, Mapping | list | tuple):
        for index, item in enumerate(value.values() if isinstance(value, Mapping) else value):
            yield from leaves_of(f"{name}.{index}", item)
    else:
        yield name, value


def spell(value: object) -> str:
    if isinstance(value, TensorType):
        return str(value)
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if value is None or isinstance(value, bool):
        return str(value)
    if isinstance(value, int | float):
        return repr(float(value) if isinstance(value, float) else int(value))
    if isinstance(value, dict):
        return "{" + ", ".join(f"{spell(k)}: {spell(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(spell, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(spell, value))}{',' if len(value) == 1 else ''})"
    raise TypeError(f"a call holds tensors and plain values, not {type(value).__name__}")


def has_data(value: object) -> TypeGuard[torch.Tensor]:
    return (
        isinstance(value, torch.Tensor)
        and not torch.nn.parameter.is_lazy(value)
        and value.layout == torch.strided
        and not value.is_meta
    )
