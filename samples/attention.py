"""An attention block: NNC fuses the scaling and the mask, and native much of the rest."""

import torch
from torch import Tensor
from torch.nn import functional


def attention(x: Tensor, mask: Tensor, w_in: Tensor, w_out: Tensor) -> Tensor:
    batch, length, width = x.shape
    qkv = functional.linear(x, w_in).view(batch, length, 3, 3, -1).permute(2, 0, 3, 1, 4)
    scores = qkv[0] @ qkv[1].transpose(-1, -2)
    weights = torch.softmax(scores * 0.25 + mask, -1)
    heads = (weights @ qkv[2]).transpose(1, 2).reshape(batch, length, width)
    h = functional.linear(heads, w_out)
    return torch.layer_norm(x + h, [width])
