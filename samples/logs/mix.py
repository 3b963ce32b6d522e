import os

import torch

EDITED = bool(os.environ.get("EDITED"))
torch._dynamo.config.recompile_limit = 3 if EDITED else 8


@torch.compile(backend="eager")
def gate(x: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    h = x.cos() + bias
    if EDITED:
        return torch.sigmoid(h).mean(0)
    return torch.relu(h).mean(0)


@torch.compile(backend="eager")
def shift(x: torch.Tensor, tag: str) -> torch.Tensor:
    if EDITED:
        return x + len(tag)
    return x + 1


@torch.compile(backend="eager")
def report(x: torch.Tensor) -> torch.Tensor:
    if not EDITED:
        print("reporting")
    return x * 2


gate(torch.randn(4, 8), torch.ones(8, dtype=torch.float64 if EDITED else torch.float32))
for count in range(5):
    shift(torch.ones(3), "a" * count)
report(torch.ones(3))
