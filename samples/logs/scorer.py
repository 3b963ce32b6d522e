import torch


class Scorer(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(8, 4))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        h = x @ self.weight
        h = h.sigmoid() * 2
        return h.sum(1)


@torch.compile(backend="eager")
def report(scores: torch.Tensor) -> torch.Tensor:
    best = scores.max()
    print("scored")
    return best + 1


model = torch.compile(Scorer())
model(torch.ones(6, 8)).sum().backward()
for rows in (3, 5):
    report(torch.ones(rows))
