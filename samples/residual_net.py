"""A traced and frozen module: one line of source costs once a layer."""

import torch
from torch import Tensor, nn


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(width, width) / width**0.5)
        self.bias = nn.Parameter(torch.randn(width))

    def forward(self, x: Tensor) -> Tensor:
        h = x @ self.weight + self.bias
        h = h * torch.sigmoid(h)
        h += x
        return torch.tanh(h) * 0.9


def traced() -> torch.jit.ScriptModule:
    net = nn.Sequential(*(Block(256) for _ in range(4))).eval()
    return torch.jit.freeze(torch.jit.trace(net, torch.randn(4096, 256)))
