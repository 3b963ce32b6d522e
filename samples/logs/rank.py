import os

import torch

torch.set_float32_matmul_precision(os.environ.get("PRECISION", "highest"))
if os.environ.get("COUNT_NODES"):
    torch._inductor.config.post_grad_custom_post_pass = lambda graph: print(len(graph.nodes))


@torch.compile
def embed(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    return x @ w


@torch.compile
def score(h: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
    return h @ items.t()


w = torch.randn(8, 8, requires_grad=True)
h = embed(torch.randn(int(os.environ.get("BATCH", 4)), 8), w)
h.sum().backward()
score(torch.randn(4, 8), torch.randn(16, 8))
