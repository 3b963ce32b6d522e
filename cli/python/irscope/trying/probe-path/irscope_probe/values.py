"""Python values as JSON: what an argument is like, and enough of a result to compare it by."""

import contextlib
import dataclasses
import itertools
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.utils._python_dispatch import _disable_current_modes

ITEMS_DESCRIBED = 16
DEPTH = 4
SAMPLES = 128
LEAVES = 64
CHUNK = 1 << 20  # elements that are copied at a time


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    """The program's own modes, which may count or record operators, must not meet the probe's."""
    with torch._C.DisableTorchFunction(), _disable_current_modes(), torch.no_grad():
        yield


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
        pairs = value.items() if isinstance(value, Mapping) else enumerate(value)
        for key, item in itertools.islice(pairs, LEAVES):
            yield from leaves(item, f"{path}[{key!r}]", depth - 1)
    elif depth and dataclasses.is_dataclass(value) and not isinstance(value, type):
        for field in dataclasses.fields(value):
            yield from leaves(getattr(value, field.name, None), f"{path}.{field.name}", depth - 1)
    else:
        yield path, value


def results(value: object, path: str) -> Iterator[tuple[str, object]]:
    """Its leaves, and the tensors that objects of the program's own classes hold."""
    for name, leaf in leaves(value, path):
        yield name, leaf
        if not isinstance(leaf, torch.Tensor) and not callable(leaf):
            held = leaves(getattr(leaf, "__dict__", None), f"vars({name})")
            is_own = not type(leaf).__module__.startswith("torch.")
            yield from (each for each in held if is_own and isinstance(each[1], torch.Tensor))


def _sample(tensor: torch.Tensor) -> list[float]:
    """Elements from all over it, and then two means, to which every element adds."""
    flat = tensor.detach().reshape(-1)
    flat = torch.view_as_real(flat.resolve_conj()).reshape(-1) if flat.is_complex() else flat
    step = flat.numel() // SAMPLES | 1
    parts = (part.float().nan_to_num(0.0, 0.0, 0.0) for part in flat.split(CHUNK))
    sums = torch.stack([torch.stack([part.sum(), part.abs().sum()]) for part in parts])
    means = (sums.sum(0) / flat.numel()).tolist() if step > 1 else []
    return [*map(float, flat[::step].tolist()), *means]


def _can_be_read(tensor: torch.Tensor) -> bool:
    return not is_fake(tensor) and not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())


def digest(value: object) -> dict[str, Any]:
    if type(value).__module__ == "numpy":
        with contextlib.suppress(TypeError, ValueError, AttributeError):  # not of numbers
            value = torch.as_tensor(value.copy())  # type: ignore[attr-defined]
    if isinstance(value, torch.Tensor):
        value = getattr(value, "_local_tensor", value)  # this rank's part of a DTensor
        facts: dict[str, Any] = {"kind": "tensor", "dtype": str(value.dtype)}
        with contextlib.suppress(Exception):  # sparse, nested, meta, or a subclass
            if _can_be_read(value):
                facts |= {"shape": list(value.shape), "numbers": _sample(value)}
        return facts
    if isinstance(value, int) and value.bit_length() > sys.float_info.mant_dig:
        return {"kind": hex(value)}
    if isinstance(value, bool | int | float):
        return {"kind": "number", "dtype": type(value).__name__, "numbers": [float(value)]}
    return {"kind": repr(value[:200]) if isinstance(value, str) else type(value).__qualname__}


def digest_all(named: Iterator[tuple[str, object]]) -> dict[str, Any]:
    return {path: digest(leaf) for path, leaf in itertools.islice(named, LEAVES)}
