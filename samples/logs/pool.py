"""A pooled convolution that is read in many ways. pool.log is what Inductor logged for it, under
TORCH_LOGS=fusion,ir_post_fusion,post_grad_graphs,output_code, with the folders left out of paths.
"""

import torch
from torch import Tensor
from torch.nn import functional


def g(x: Tensor, k: Tensor, acc: Tensor, idx: Tensor) -> tuple[Tensor, ...]:
    h = functional.max_pool2d(functional.conv2d(x, k).relu(), 2)
    e = h.flatten(1).exp()
    acc.add_(e.sum())
    return e[idx] + 1, e.t() * 2 + e.flip(0).t(), e.amax(0), e.amax(1), e


if __name__ == "__main__":
    images, weights = torch.rand(8, 3, 18, 18), torch.rand(4, 3, 3, 3)
    torch.compile(g)(images, weights, torch.zeros(()), torch.tensor([0, 2, 5]))
