"""Prints block.fx, with PyTorch 2.16. The folders are left out of its paths."""

import torch


class Block(torch.nn.Module):
    def forward(self, x: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        h = torch.nn.functional.gelu(x + bias)
        return h * h.sigmoid()


if __name__ == "__main__":
    example = (torch.rand(32, 1024), torch.rand(1024))
    shapes = ({0: torch.export.Dim("batch")}, None)
    program = torch.export.export(Block(), example, dynamic_shapes=shapes)
    program.graph_module.print_readable()
