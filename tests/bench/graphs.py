"""Large graphs for the benchmarks, written as a trace of a transformer prints."""

from collections.abc import Iterator
from pathlib import Path

WIDTH = 256
CALL = f"Float(8, 128, {WIDTH})\n"


class Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.scope = "__module"

    def emit(self, kind: str, expression: str, line: int) -> str:
        name = f"%{len(self.lines) + 1}"
        self.lines.append(
            f"  {name} : {kind} = {expression}, scope: {self.scope} # model.py:{line}:0\n"
        )
        return name

    def constant(self, kind: str, value: object) -> str:
        return self.emit(kind, f"prim::Constant[value={value}]()", 1)

    def weight(self, *sizes: int) -> str:
        strides = [*sizes[1:], 1]
        shape = ", ".join(map(str, sizes))
        kind = f"Float({shape}, strides={strides}, requires_grad=0, device=cpu)"
        return self.constant(kind, "<Tensor>")

    def op(self, line: int, name: str, *inputs: str) -> str:
        return self.emit("Tensor", f"aten::{name}({', '.join(inputs)})", line)


def write_layer(out: Writer, x: str) -> str:
    """Attention and an MLP: library calls, views, sizes, pointwise chains and two writes."""
    zero, one, last = (out.constant("int", n) for n in (0, 1, -1))
    none = out.emit("NoneType", "prim::Constant()", 1)

    def linear(line: int, value: str) -> str:
        return out.op(line, "linear", value, out.weight(WIDTH, WIDTH), out.weight(WIDTH))

    query, key, value = (linear(line, x) for line in (10, 11, 12))
    scores = out.op(13, "matmul", query, out.op(13, "transpose", key, one, last))
    scores = out.op(14, "tanh", out.op(14, "mul", scores, out.constant("float", 0.125)))
    mixed = out.op(16, "matmul", out.op(15, "softmax", scores, last, none), value)
    batch = out.emit("int", f"aten::size({x}, {zero})", 17)
    shape = out.emit(
        "int[]", f"prim::ListConstruct({batch}, {last}, {out.constant('int', WIDTH)})", 17
    )
    h = out.op(18, "add_", linear(18, out.op(17, "view", mixed, shape)), x, one)
    inner = linear(20, out.op(19, "mul", out.op(19, "sigmoid", h), h))
    cube = out.op(21, "mul", out.op(21, "mul", inner, inner), inner)
    gate = out.op(21, "tanh", out.op(21, "add", inner, cube, one))
    inner = out.op(23, "relu_", out.op(22, "mul", inner, gate))
    return out.op(24, "add", out.op(24, "mul", inner, out.weight(WIDTH)), h, one)


def write_transformer(folder: Path, nodes: int) -> tuple[Path, int]:
    """Writes whole layers until there are enough nodes. Returns the file and their number."""
    out, x, layer = Writer(), "%x", 0
    while len(out.lines) < nodes:
        out.scope = f"__module.layers.{layer}"
        x, layer = write_layer(out, x), layer + 1
    path = folder / f"transformer_{nodes}.ir"
    path.write_text(f"graph(%x : Tensor):\n{''.join(out.lines)}  return ({x})\n")
    path.with_suffix(".calls").write_text(CALL)
    return path, len(out.lines)


def write_edited(transformer: Path) -> Path:
    """A copy with another operator in its middle layer."""
    text = transformer.read_text()
    middle = len(text) // 2
    path = transformer.with_stem(f"{transformer.stem}_edited")
    path.write_text(text[:middle] + text[middle:].replace("aten::sigmoid", "aten::tanh", 1))
    return path


def write_served_block(folder: Path, calls: int, shapes: int) -> Path:
    """Twenty operators around a matrix product, called with that many different shapes."""
    out = Writer()
    one = out.constant("int", 1)
    value = "%x"
    for line in range(6):
        value = out.op(
            line, "add", out.op(line, "mul", out.op(line, "tanh", value), "%x"), "%b", one
        )
        if line == 2:
            value = out.op(line, "relu", out.op(line, "linear", value, "%w", "%b"))
    path = folder / f"served_{shapes}.ir"
    header = "graph(%x : Tensor, %w : Tensor, %b : Tensor):\n"
    path.write_text(header + "".join(out.lines) + f"  return ({value})\n")
    weights = f"Float({WIDTH}, {WIDTH}), Float({WIDTH})"
    places = (call * 7919 % shapes for call in range(calls))
    lines = (f"Float({p % 50 + 1}, {p // 50 + 1}, {WIDTH}), {weights}\n" for p in places)
    path.with_suffix(".calls").write_text("".join(lines))
    return path


def oversized_graphs() -> Iterator[tuple[str, str]]:
    """Each is valid, but for one of the limits."""
    opening, closing = "= prim::If(%x)\nblock0():\n", "-> ()\nblock1():\n-> ()\n"
    for what, input_type, body in (
        ("100,000 nested blocks", "bool", opening * 100_000 + closing * 100_000),
        ("a 100 MB line", "int", f"%y : int[] = prim::ListConstruct({'%x, ' * 25_000_000}%x)\n"),
        ("a type of a million dimensions", f"Float({'1, ' * 999_999}1)", ""),
    ):
        yield what, f"graph(%x : {input_type}):\n{body}return (%x)\n"
