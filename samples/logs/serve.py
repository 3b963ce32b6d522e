"""A counter and a print. serve.log is what TORCH_LOGS=recompiles,graph_breaks gives for it."""

import torch
from torch import Tensor, nn


class Scorer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.served = 0

    def forward(self, x: Tensor) -> Tensor:
        self.served += 1
        return torch.sigmoid(x) * self.served


def summarise(scores: Tensor) -> Tensor:
    best = scores.amax(-1)
    print("scored")
    return best * 2


if __name__ == "__main__":
    scorer = torch.compile(Scorer(), backend="eager")
    summary = torch.compile(summarise, backend="eager")
    for _ in range(10):
        scorer(torch.rand(4, 8))
    for batch in (4, 6):
        summary(torch.rand(batch, 8))
