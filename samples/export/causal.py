"""Prints causal.fx, with PyTorch 2.16. The folders are left out of its paths."""

import torch
import torch.nn.functional as F
from torch import Tensor


class Attention(torch.nn.Module):
    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        future = torch.ones(2048, 2048, dtype=torch.bool, device=q.device).triu(1)
        scores = (q @ k.transpose(-2, -1) / 8).masked_fill(future, -torch.inf)
        return F.softmax(scores, -1) @ v


if __name__ == "__main__":
    with torch._subclasses.FakeTensorMode():  # which needs no GPU
        qkv = [torch.empty(8, 16, 2048, 64, dtype=torch.bfloat16, device="cuda") for _ in "qkv"]
    program = torch.export.export(Attention(), tuple(qkv))
    program.graph_module.print_readable(include_device=True)
