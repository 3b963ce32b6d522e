"""What peers.py times: each entry makes a model and its inputs. Weights are random."""

from collections.abc import Callable
from functools import partial

import timm
import torch
import transformers
from torch import Tensor

Workload = tuple[Callable[..., Tensor], tuple[Tensor, ...]]
ROWS, WIDTH, TOKENS = 2048, 1024, 128


def scale_add(x: Tensor, y: Tensor) -> Tensor:
    return x + y * 3


def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    y = x + bias
    return 0.5 * y * (1 + torch.tanh(0.79788456 * (y + 0.044715 * y * y * y)))


def interval_overlap(a: Tensor, a_length: Tensor, b: Tensor, b_length: Tensor) -> Tensor:
    shared = (torch.minimum(a + a_length, b + b_length) - torch.maximum(a, b)).clamp(min=0)
    return shared / (a_length + b_length - shared).clamp(min=1e-5)


def layer_norm_by_hand(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    return centred * torch.rsqrt((centred * centred).mean(-1, keepdim=True) + 1e-5) * gain + bias


def softmax_by_hand(x: Tensor) -> Tensor:
    powers = torch.exp(x - x.amax(-1, keepdim=True))
    return powers / powers.sum(-1, keepdim=True)


def masked_scores(scores: Tensor, mask: Tensor) -> Tensor:
    return (scores * 0.125).masked_fill(mask < 0, -1e9).softmax(-1)


def kernel(function: Callable[..., Tensor], matrices: int, rows: int = 0) -> Workload:
    shapes = [(ROWS, WIDTH)] * matrices + [(1, WIDTH)] * rows
    return function, tuple(torch.randn(shape) for shape in shapes)


def vision(name: str) -> Workload:
    return timm.create_model(name).eval(), (torch.randn(1, 3, 224, 224),)


class HiddenStates(torch.nn.Module):
    def __init__(self, kind: str) -> None:
        super().__init__()
        config = transformers.AutoConfig.for_model(kind, use_cache=False)
        self.model = transformers.AutoModel.from_config(config)

    def forward(self, ids: Tensor) -> Tensor:
        return self.model(ids)[0]


def language(kind: str) -> Workload:
    return HiddenStates(kind).eval(), (torch.randint(1000, (1, TOKENS)),)


KERNELS: dict[str, Callable[[], Workload]] = {
    "scale-add": partial(kernel, scale_add, 2),
    "bias-gelu": partial(kernel, bias_gelu, 1, 1),
    "interval-overlap": partial(kernel, interval_overlap, 4),
    "layer-norm-by-hand": partial(kernel, layer_norm_by_hand, 1, 2),
    "softmax-by-hand": partial(kernel, softmax_by_hand, 1),
    "masked-scores": partial(kernel, masked_scores, 2),
}
NETWORKS: dict[str, Callable[[], Workload]] = {
    "ResNet-18": partial(vision, "resnet18"),
    "MobileNetV2": partial(vision, "mobilenetv2_100"),
    "ViT-S/16": partial(vision, "vit_small_patch16_224"),
    "ConvNeXt-Atto": partial(vision, "convnext_atto"),
    "BERT-base": partial(language, "bert"),
    "GPT-2": partial(language, "gpt2"),
}
