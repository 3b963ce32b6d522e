"""Matrix products are library calls. The rest, chunk included, is one kernel."""

import torch
from torch import Tensor


def lstm_cell(x: Tensor, h: Tensor, c: Tensor, w_x: Tensor, w_h: Tensor) -> tuple[Tensor, Tensor]:
    gates = x.mm(w_x) + h.mm(w_h)
    admit, forget, candidate, emit = gates.chunk(4, 1)
    c = torch.sigmoid(forget) * c + torch.sigmoid(admit) * torch.tanh(candidate)
    return torch.sigmoid(emit) * torch.tanh(c), c
