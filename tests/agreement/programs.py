"""What record.py asks PyTorch about: each program, with its calls."""

import torch
from torch import Tensor, nn, randn
from torch.nn import functional


def gate(x: Tensor, state: Tensor) -> Tensor:
    h = torch.sigmoid(x) * state
    h.relu_()
    return torch.tanh(h) + x


def chunks(x: Tensor, w: Tensor) -> Tensor:
    a, b = (x @ w).chunk(2, 1)
    return torch.sigmoid(a) * torch.tanh(b) + 1


def centre(x: Tensor, scale: float) -> Tensor:
    y = x - x.mean(-1, keepdim=True)
    return (y * y + scale).rsqrt() * y


def branch(x: Tensor, steps: int) -> Tensor:
    if x.size(0) > 4:
        return x.exp() * steps
    return x.neg().sin() + steps


def joined(x: Tensor, y: Tensor) -> Tensor:
    return torch.cat([x * 2, y.abs() + 1], 1).clamp(max=3).softmax(1)


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.norm = nn.Embedding(11, 8), nn.LayerNorm(8)
        self.mix, self.head = nn.Linear(8, 24), nn.Linear(8, 11)
        self.head.weight = self.embed.weight

    def forward(self, ids: Tensor) -> Tensor:
        h = self.embed(ids)
        q, k, v = self.mix(self.norm(h)).unflatten(2, (3, 2, 4)).permute(2, 0, 3, 1, 4).unbind(0)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.head(functional.gelu(h + mixed.transpose(1, 2).flatten(2))).log_softmax(-1)


def convolutions() -> nn.Module:
    layers = [nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.SiLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Conv2d(4, 4, 3, groups=4), nn.AdaptiveAvgPool2d(1)).eval()


torch.manual_seed(0)
SCRIPTED = {
    gate: [(randn(n, 8), randn(n, 8)) for n in (6, 6, 7, 9, 1)],
    chunks: [(randn(n, 4), randn(4, 2 * k)) for n, k in ((3, 5), (6, 5), (6, 7), (2, 3))],
    centre: [(randn(2, 6), 0.5), (randn(2, 6).double(), 0.5), (randn(6, 2).t(), 0.5)],
    branch: [(randn(n, 3), steps) for n, steps in ((2, 2), (3, 2), (8, 2), (8, 3), (9, 4))],
    joined: [(randn(2, 3), randn(2, k)) for k in (4, 5, 6)],
}
EXPORTED = {
    "decoder": (Decoder(), [(torch.randint(11, s),) for s in ((2, 5), (2, 6), (3, 7), (4, 9))]),
    "convolutions": (convolutions(), [(randn(n, 3, 8, 8),) for n in (2, 3, 1)]),
}
