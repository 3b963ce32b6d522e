import torch
import torch.nn.functional as F
from torch import nn

hidden, words = nn.Linear(256, 1024), nn.Linear(1024, 8000)


@torch.compile(backend="aot_eager_decomp_partition")
def loss(x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    h = F.dropout(hidden(x).relu(), 0.1)
    return F.cross_entropy(words(h), labels)


loss(torch.randn(512, 256), torch.randint(8000, (512,))).backward()
