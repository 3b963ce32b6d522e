"""Usage: timed_graphs.py FOLDER   Writes what `make test-gpu` times, as SIZE/SUITE/NAME_DTYPE.fx.

The tiny size is for the emulator. The networks have the layers of those that they are named after,
from the embeddings or the image to the last hidden state.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tracing import Tracer, Value

Workload = Callable[[Tracer, bool], Value]  # given whether it is tiny
BATCH = 8


def matrix(out: Tracer, is_tiny: bool) -> Value:
    return out.input("x", *((8, 64) if is_tiny else (16384, 1024)))


def scale_add(out: Tracer, is_tiny: bool) -> Value:
    return out.op("add.Tensor", matrix(out, is_tiny), out.op("mul.Tensor", matrix(out, is_tiny), 3))


def bias_gelu(out: Tracer, is_tiny: bool) -> Value:
    x = matrix(out, is_tiny)
    return out.gelu(out.add(x, out.weight(x.sizes[1])))


def interval_overlap(out: Tracer, is_tiny: bool) -> Value:
    a, a_length, b, b_length = (matrix(out, is_tiny) for _ in range(4))
    end = out.op("minimum", out.add(a, a_length), out.add(b, b_length))
    shared = out.op("clamp_min", out.op("sub.Tensor", end, out.op("maximum", a, b)), 0)
    either = out.op("sub.Tensor", out.add(a_length, b_length), shared)
    return out.op("div.Tensor", shared, out.op("clamp_min", either, 1e-5))


def rms_norm(out: Tracer, x: Value) -> Value:
    power = out.op("mean.dim", out.op("mul.Tensor", x, x), [-1], True)
    unit = out.op("mul.Tensor", x, out.op("rsqrt", out.op("add.Tensor", power, 1e-5)))
    return out.op("mul.Tensor", unit, out.weight(x.sizes[-1]))


def layer_norm_by_hand(out: Tracer, is_tiny: bool) -> Value:
    x = matrix(out, is_tiny)
    centred = out.op("sub.Tensor", x, out.op("mean.dim", x, [-1], True))
    return out.add(rms_norm(out, centred), out.weight(x.sizes[1]))


def softmax_by_hand(out: Tracer, is_tiny: bool) -> Value:
    x = matrix(out, is_tiny)
    powers = out.op("exp", out.op("sub.Tensor", x, out.op("amax", x, [-1], True)))
    return out.op("div.Tensor", powers, out.op("sum.dim_IntList", powers, [-1], True))


def masked_scores(out: Tracer, is_tiny: bool) -> Value:
    scores = out.op("mul.Tensor", matrix(out, is_tiny), 0.125)
    hidden = out.op("lt.Scalar", matrix(out, is_tiny), 0)
    return out.op("softmax.int", out.op("masked_fill.Scalar", scores, hidden, -1e9), -1)


def product(out: Tracer, is_tiny: bool) -> Value:
    """run.sh has cuBLAS make the same."""
    side = 32 if is_tiny else 4096
    return out.op("mm", out.input("x", side, side), out.input("y", side, side))


def image(out: Tracer, is_tiny: bool) -> Value:
    return out.input("image", 1, 3, 16, 16) if is_tiny else out.input("image", BATCH, 3, 224, 224)


def resnet18(out: Tracer, is_tiny: bool) -> Value:
    widths = [8, 16] if is_tiny else [64, 64, 128, 128, 256, 256, 512, 512]
    x = out.max_pool(out.relu(out.batch_norm(out.convolve(image(out, is_tiny), widths[0], 7, 2))))
    for width in widths:
        stride = 1 if width == x.sizes[1] else 2
        y = out.relu(out.batch_norm(out.convolve(x, width, 3, stride)))
        y = out.batch_norm(out.convolve(y, width, 3))
        x = x if stride == 1 else out.batch_norm(out.convolve(x, width, 1, stride))
        x = out.relu(out.add(x, y))
    return x


def mobilenet_v2(out: Tracer, is_tiny: bool) -> Value:
    def layer(x: Value, width: int, taps: int, stride: int = 1, groups: int = 1) -> Value:
        return out.op(
            "hardtanh", out.batch_norm(out.convolve(x, width, taps, stride, groups)), 0, 6
        )

    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    x = layer(image(out, is_tiny), 32, 3, 2)
    for stage, (width, count, stride) in enumerate(stages[: 1 if is_tiny else None]):
        for block in range(count):
            y = layer(x, 6 * x.sizes[1], 1) if stage else x
            y = layer(y, y.sizes[1], 3, 1 if block else stride, y.sizes[1])
            y = out.batch_norm(out.convolve(y, width, 1))
            x = out.add(x, y) if block else y
    return layer(x, 8 if is_tiny else 1280, 1)


def transformer(out: Tracer, is_tiny: bool, *, length: int, width: int, kind: str) -> Value:
    batch, length, width, layers = (1, 8, 64, 1) if is_tiny else (BATCH, length, width, 12)

    def attention(x: Value) -> Value:
        split = (batch, length, width // 64, 64)
        heads = [out.swap(out.reshape(out.linear(x, width), *split)) for _ in range(3)]
        mixed = out.attend(*heads, is_causal=kind == "gpt2")
        return out.linear(out.reshape(out.swap(mixed), *x.sizes), width)

    def feed_forward(x: Value) -> Value:
        return out.linear(out.gelu(out.linear(x, 4 * width)), width)

    x = out.input("embeddings", batch * length, width)
    for block in [attention, feed_forward] * layers:
        if kind == "bert":
            x = out.layer_norm(out.add(x, block(x)))
        else:
            x = out.add(x, block(out.layer_norm(x)))
    return x


def decode(out: Tracer, is_tiny: bool) -> Value:
    """A token of a Llama with 135M parameters, which writes to the end of each layer's cache."""
    inner, layers, length, words = (16, 1, 8, 16) if is_tiny else (1536, 30, 256, 49152)
    width, groups, head = (72, 3, 8) if is_tiny else (576, 3, 64)

    def linear(x: Value, outputs: int) -> Value:
        return out.op("linear", x, out.weight(outputs, x.sizes[1]), sizes=(1, outputs))

    def cached(x: Value) -> Value:
        cache = out.input("cache", 1, groups, length, head)
        new = out.reshape(linear(x, groups * head), 1, groups, head)
        out.op("copy_", out.op("select.int", cache, 2, length - 1), new)
        return cache

    h = out.input("embedding", 1, width)
    for _ in range(layers):
        x = rms_norm(out, h)
        query = out.reshape(linear(x, width), 1, groups, width // groups // head, head)
        mixed = out.attend(query, cached(x), cached(x), is_causal=False)
        h = out.add(h, linear(out.reshape(mixed, 1, width), width))
        x = rms_norm(out, h)
        gated = out.op("mul.Tensor", out.op("silu", linear(x, inner)), linear(x, inner))
        h = out.add(h, linear(gated, width))
    return linear(rms_norm(out, h), words)


KERNELS = [
    scale_add,
    bias_gelu,
    interval_overlap,
    layer_norm_by_hand,
    softmax_by_hand,
    masked_scores,
]
NETWORKS: dict[str, Workload] = {
    "resnet18": resnet18,
    "vit_small": partial(transformer, length=197, width=384, kind="vit"),
    "bert": partial(transformer, length=128, width=768, kind="bert"),
    "gpt2": partial(transformer, length=1024, width=768, kind="gpt2"),
}
SUITES: dict[str, dict[str, Workload]] = {
    "kernels": {kernel.__name__: kernel for kernel in KERNELS},
    "products": {"product": product},
    "networks": {**NETWORKS, "mobilenet_v2": mobilenet_v2, "decode": decode},
    "training": {f"{name}_step": network for name, network in NETWORKS.items()},
}


def main(root: Path) -> None:
    for size in ("full", "tiny"):
        for suite, workloads in SUITES.items():
            (root / size / suite).mkdir(parents=True, exist_ok=True)
            for name, workload in workloads.items():
                for dtype in ("f32", "bf16"):
                    out = Tracer(dtype, trains=suite == "training")
                    text = out.finish(workload(out, size == "tiny"))
                    (root / size / suite / f"{name}_{dtype}.fx").write_text(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
