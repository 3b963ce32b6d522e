"""What a module holds, and undoing what a run does to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import torch

from irscope.values import Model, has_data, leaves_of


def attributes(model: Model) -> dict[str, object]:
    """Unlike state_dict(), this has every tensor that a graph can read from `self`."""
    if not isinstance(model, torch.nn.Module):
        return {}
    found = dict(model.named_parameters(remove_duplicate=False))
    found.update(model.named_buffers(remove_duplicate=False))
    for path, module in model.named_modules(remove_duplicate=False):
        found.update((f"{path}.{name}".lstrip("."), value) for name, value in vars(module).items())
    return found


def tensor_attributes(model: Model) -> dict[str, object]:
    return {key: held for key, held in attributes(model).items() if isinstance(held, torch.Tensor)}


def _containers(model: Model) -> Iterator[Any]:
    """The dicts and lists in which a model's modules keep their attributes and buffers."""
    for module in model.modules() if isinstance(model, torch.nn.Module) else ():
        # A lazy module becomes another at its first call, and cannot go back.
        if not isinstance(module, torch.nn.modules.lazy.LazyModuleMixin):
            yield vars(module)
            yield from (held for held in vars(module).values() if isinstance(held, dict | list))


@contextmanager
def state_kept(model: Model) -> Iterator[None]:
    """Undoes what running a model does to it, whether in place or by assignment."""
    containers = [(container, copy(container)) for container in _containers(model)]
    leaves = [leaf for _, leaf in leaves_of("", attributes(model)) if has_data(leaf)]
    unique = {id(leaf): leaf for leaf in leaves}.values()
    tensors = [(tensor, tensor.detach().to("cpu", copy=True)) for tensor in unique]
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        for container, items in containers:
            container.clear()
            (container.update if isinstance(container, dict) else container.extend)(items)
        for tensor, data in tensors:
            if tensor.shape != data.shape:
                tensor.data = data.to(tensor.device)
            elif not torch.equal(tensor.detach().cpu(), data):
                tensor.data.copy_(data)
