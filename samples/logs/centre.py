"""Centres a product along the dimension that the command line names. centre0.log and centre1.log
are what PyTorch 2.16 logged for each, on the CPU, under
TORCH_LOGS=fusion,ir_post_fusion,post_grad_graphs, with the folders left out of paths.
"""

import sys

import torch
from torch import Tensor


def centre(x: Tensor, w: Tensor, dim: int) -> Tensor:
    h = x @ w
    h = h - h.mean(dim, keepdim=True)
    return h.relu()


if __name__ == "__main__":
    torch.compile(centre)(torch.rand(2048, 256), torch.rand(256, 1024), int(sys.argv[1]))
