"""Python values as JSON: what an argument is like, and enough of a result to compare it by."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import torch

ITEMS_DESCRIBED = 16
DEPTH = 4
SAMPLES = 128
LEAVES = 64


def describe(value: object, depth: int = DEPTH) -> dict[str, Any]:
    facts: dict[str, Any] = {"type": type(value).__qualname__, "id": id(value)}
    if isinstance(value, torch.Tensor):
        facts |= {"dtype": str(value.dtype), "device": str(value.device)}
        facts["requires_grad"] = value.requires_grad
        if value.layout == torch.strided and not value.is_nested:
            facts |= {"shape": list(value.shape), "strides": list(value.stride())}
    elif isinstance(value, bool | int | float | str | None):
        facts["value"] = value[:200] if isinstance(value, str) else value
    elif isinstance(value, list | tuple | Mapping):
        pairs = value.items() if isinstance(value, Mapping) else enumerate(value)
        first = zip(range(ITEMS_DESCRIBED if depth else 0), pairs, strict=False)
        facts["length"] = len(value)
        facts["items"] = {str(key): describe(item, depth - 1) for _, (key, item) in first}
    return facts


def leaves(value: object, path: str, depth: int = DEPTH) -> Iterator[tuple[str, object]]:
    if depth and isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from leaves(item, f"{path}[{key!r}]", depth - 1)
    elif depth and dataclasses.is_dataclass(value) and not isinstance(value, type):
        for field in dataclasses.fields(value):
            yield from leaves(getattr(value, field.name, None), f"{path}.{field.name}", depth - 1)
    else:
        yield path, value


def _sample(tensor: torch.Tensor) -> list[float]:
    """Elements from all over it, and then two means, to which every element adds."""
    flat = tensor.detach().reshape(-1)
    flat = torch.view_as_real(flat.resolve_conj()).reshape(-1) if flat.is_complex() else flat
    step = flat.numel() // SAMPLES | 1
    whole = flat.float().nan_to_num(0.0, 0.0, 0.0)
    means = [whole.mean().item(), whole.abs().mean().item()] if step > 1 else []
    return [*map(float, flat[::step].tolist()), *means]


def digest(value: object) -> dict[str, Any]:
    if isinstance(value, torch.Tensor):
        value = getattr(value, "_local_tensor", value)  # this rank's part of a DTensor
        facts: dict[str, Any] = {"kind": "tensor", "dtype": str(value.dtype)}
        try:
            return facts | {"shape": list(value.shape), "numbers": _sample(value)}
        except RuntimeError:  # sparse, nested or meta
            return facts
    if isinstance(value, bool | int | float):
        return {"kind": "number", "dtype": type(value).__name__, "numbers": [float(value)]}
    return {"kind": repr(value[:200]) if isinstance(value, str) else type(value).__qualname__}


def digest_all(named: Iterator[tuple[str, object]]) -> dict[str, Any]:
    with torch.no_grad():
        return {path: digest(leaf) for _, (path, leaf) in zip(range(LEAVES), named, strict=False)}
