"""A Llama of any depth, as torch.export prints one."""

from pathlib import Path

WIDTH, HIDDEN, HEADS, KEY_HEADS, HEAD_WIDTH, WORDS = 4096, 14336, 32, 8, 128, 32000
BATCH, LENGTH = 4, 256


class FxWriter:
    def __init__(self) -> None:
        self.inputs: list[str] = []
        self.lines: list[str] = []

    def input(self, prefix: str, *sizes: int, dtype: str = "bf16") -> str:
        name = f"{prefix}_{len(self.inputs)}"
        self.inputs.append(f'{name}: "{dtype}{list(sizes)}cuda:0"')
        return name

    def op(self, line: int, target: str, *arguments: object) -> str:
        name = f"{target.split('.')[0]}_{len(self.lines)}"
        call = f"torch.ops.aten.{target}({', '.join(map(str, arguments))})"
        self.lines.append(
            f"    # File: llama.py:{line} in forward, code: ...\n    {name} = {call}\n"
        )
        return name

    def linear(self, line: int, x: str, outputs: int, inputs: int) -> str:
        return self.op(line, "linear.default", x, self.input("p_weight", outputs, inputs))


def write_norm(out: FxWriter, x: str) -> str:
    wide = out.op(10, "to.dtype", x, "torch.float32")
    variance = out.op(11, "mean.dim", out.op(11, "pow.Tensor_Scalar", wide, 2), [-1], True)
    scale = out.op(12, "rsqrt.default", out.op(12, "add.Tensor", variance, 1e-6))
    narrow = out.op(13, "to.dtype", out.op(12, "mul.Tensor", wide, scale), "torch.bfloat16")
    return out.op(13, "mul.Tensor", out.input("p_weight", WIDTH), narrow)


def write_attention(out: FxWriter, x: str, cos: str, sin: str) -> str:
    def project(line: int, heads: int) -> str:
        flat = out.linear(line, x, heads * HEAD_WIDTH, WIDTH)
        split = out.op(line, "view.default", flat, [BATCH, LENGTH, heads, HEAD_WIDTH])
        return out.op(line, "transpose.int", split, 1, 2)

    def rotate(heads: str) -> str:
        low = out.op(24, "slice.Tensor", heads, 3, 0, HEAD_WIDTH // 2)
        high = out.op(25, "slice.Tensor", heads, 3, HEAD_WIDTH // 2, HEAD_WIDTH)
        turned = out.op(26, "cat.default", f"[{out.op(26, 'neg.default', high)}, {low}]", -1)
        kept = out.op(27, "mul.Tensor", heads, cos)
        return out.op(27, "add.Tensor", kept, out.op(27, "mul.Tensor", turned, sin))

    def repeat(heads: str) -> str:
        groups = [BATCH, KEY_HEADS, HEADS // KEY_HEADS, LENGTH, HEAD_WIDTH]
        spread = out.op(30, "expand.default", out.op(30, "unsqueeze.default", heads, 2), groups)
        return out.op(31, "reshape.default", spread, [BATCH, HEADS, LENGTH, HEAD_WIDTH])

    query, key = rotate(project(20, HEADS)), repeat(rotate(project(21, KEY_HEADS)))
    value = repeat(project(22, KEY_HEADS))
    mixed = out.op(33, "scaled_dot_product_attention.default", query, key, value, None, 0.0, True)
    ordered = out.op(34, "contiguous.default", out.op(34, "transpose.int", mixed, 1, 2))
    joined = out.op(35, "reshape.default", ordered, [BATCH, LENGTH, WIDTH])
    return out.linear(36, joined, WIDTH, WIDTH)


def write_feed_forward(out: FxWriter, x: str) -> str:
    gate = out.op(40, "silu.default", out.linear(40, x, HIDDEN, WIDTH))
    gated = out.op(41, "mul.Tensor", gate, out.linear(41, x, HIDDEN, WIDTH))
    return out.linear(42, gated, WIDTH, HIDDEN)


def write_llama(folder: Path, layers: int) -> Path:
    out = FxWriter()
    cos, sin = (out.input("b_turns", 1, 1, LENGTH, HEAD_WIDTH) for _ in range(2))
    ids = out.input("ids", BATCH, LENGTH, dtype="i64")
    x = out.op(50, "embedding.default", out.input("p_weight", WORDS, WIDTH), ids)
    for _ in range(layers):
        x = out.op(52, "add.Tensor", x, write_attention(out, write_norm(out, x), cos, sin))
        x = out.op(53, "add.Tensor", x, write_feed_forward(out, write_norm(out, x)))
    logits = out.linear(55, write_norm(out, x), WORDS, WIDTH)
    path = folder / f"llama_{layers}.fx"
    head = f"def forward(self, {', '.join(out.inputs)}):\n"
    path.write_text(f"{head}{''.join(out.lines)}    return ({logits},)\n")
    return path
