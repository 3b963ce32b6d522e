"""Writes FX text a layer at a time, and the backward pass of those layers, with no PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

Backward = Callable[["Value"], Sequence["Value"]]


@dataclass(frozen=True)
class Value:
    name: str
    sizes: tuple[int, ...] = ()

    def __repr__(self) -> str:
        return self.name


class Tracer:
    def __init__(self, dtype: str, *, trains: bool = False) -> None:
        self.dtype, self.trains = dtype, trains
        self.inputs: list[Value] = []
        self.lines: list[str] = []
        self.weights: list[Value] = []
        self.tape: list[tuple[Value, Sequence[Value], Backward]] = []

    def input(self, prefix: str, *sizes: int) -> Value:
        value = Value(f"{prefix}_{len(self.inputs)}", sizes)
        self.inputs.append(value)
        return value

    def weight(self, *sizes: int) -> Value:
        self.weights.append(self.input("p_weight", *sizes))
        return self.weights[-1]

    def assign(self, expression: str, sizes: Sequence[int] = ()) -> Value:
        value = Value(f"value_{len(self.lines)}", tuple(sizes))
        self.lines.append(f"        {value} = {expression}\n")
        return value

    def op(self, target: str, *arguments: object, sizes: Sequence[int] = ()) -> Value:
        """Its sizes are those of its first argument, unless they are given."""
        overload = target if "." in target else f"{target}.default"
        first = arguments[0].sizes if isinstance(arguments[0], Value) else ()
        listed = ", ".join(map(repr, arguments))
        return self.assign(f"torch.ops.aten.{overload}({listed})", sizes or first)

    def items(self, several: Value, count: int) -> list[Value]:
        return [self.assign(f"{several}[{i}]", several.sizes) for i in range(count)]

    def taped(self, result: Value, operands: Sequence[Value], backward: Backward) -> Value:
        self.tape.append((result, operands, backward))
        return result

    def text(self, *results: Value) -> str:
        declared = (f'{value}: "{self.dtype}{list(value.sizes)}"' for value in self.inputs)
        roles = {"p_": "PARAMETER target='{}'", "b_": "BUFFER target='{}' persistent=True"}
        signature = (
            f"    {value}: {roles.get(value.name[:2], 'USER_INPUT').format(value.name[2:])}\n"
            for value in self.inputs
        )
        return (
            "class GraphModule(torch.nn.Module):\n"
            f"    def forward(self, {', '.join(declared)}):\n"
            f"{''.join(self.lines)}        return {results!r}\n"
            f"\nGraph signature:\n{''.join(signature)}"
        )

    def finish(self, output: Value) -> str:
        """In training, the results are the output's mean square and each weight's gradient."""
        if not self.trains:
            return self.text(output)
        loss = self.op("mean", self.op("mul.Tensor", output, output))
        gradients = {output: self.op("mul.Tensor", output, 2 / prod(output.sizes))}
        for result, operands, backward in reversed(self.tape):
            for operand, part in zip(operands, backward(gradients[result]), strict=True):
                known = gradients.get(operand)
                gradients[operand] = self.op("add.Tensor", known, part) if known else part
        return self.text(loss, *(gradients[weight] for weight in self.weights))

    def add(self, x: Value, y: Value) -> Value:
        return self.taped(self.op("add.Tensor", x, y), [x, y], lambda d: [d, d])

    def reshape(self, x: Value, *sizes: int) -> Value:
        y = self.op("reshape", x, list(sizes), sizes=sizes)
        return self.taped(y, [x], lambda d: [self.op("reshape", d, list(x.sizes))])

    def swap(self, x: Value) -> Value:
        """Dimensions 1 and 2."""
        y = self.op("transpose.int", x, 1, 2, sizes=(x.sizes[0], *x.sizes[2:0:-1], *x.sizes[3:]))
        return self.taped(y, [x], lambda d: [self.op("transpose.int", d, 1, 2)])

    def relu(self, x: Value) -> Value:
        y = self.op("relu", x)
        return self.taped(y, [x], lambda d: [self.op("threshold_backward", d, y, 0)])

    def gelu(self, x: Value) -> Value:
        return self.taped(self.op("gelu", x), [x], lambda d: [self.op("gelu_backward", d, x)])

    def linear(self, x: Value, width: int) -> Value:
        weight, bias = self.weight(width, x.sizes[1]), self.weight(width)
        y = self.op("addmm", bias, x, self.op("t", weight), sizes=(x.sizes[0], width))

        def backward(d: Value) -> list[Value]:
            of_weight = self.op("mm", self.op("t", d), x)
            return [self.op("mm", d, weight), of_weight, self.op("sum.dim_IntList", d, [0])]

        return self.taped(y, [x, weight, bias], backward)

    def layer_norm(self, x: Value) -> Value:
        width = [x.sizes[-1]]
        gain, bias = self.weight(*width), self.weight(*width)
        y, *statistics = self.items(self.op("native_layer_norm", x, width, gain, bias, 1e-5), 3)
        saved = (x, width, *statistics, gain, bias, [True] * 3)
        return self.taped(
            y,
            [x, gain, bias],
            lambda d: self.items(self.op("native_layer_norm_backward", d, *saved), 3),
        )

    def convolve(self, x: Value, width: int, taps: int, stride: int = 1, groups: int = 1) -> Value:
        weight = self.weight(width, x.sizes[1] // groups, taps, taps)
        padding = taps // 2 if taps % 2 else 0
        side = (x.sizes[2] + 2 * padding - taps) // stride + 1
        how = ([stride] * 2, [padding] * 2, [1, 1], False, [0, 0], groups)
        y = self.op("convolution", x, weight, None, *how, sizes=(x.sizes[0], width, side, side))
        saved = (x, weight, [0], *how, [True, True, False])
        return self.taped(
            y, [x, weight], lambda d: self.items(self.op("convolution_backward", d, *saved), 2)
        )

    def batch_norm(self, x: Value) -> Value:
        """By its running statistics, in training too."""
        gain, bias = self.weight(x.sizes[1]), self.weight(x.sizes[1])
        statistics = [self.input(name, x.sizes[1]) for name in ("b_running_mean", "b_running_var")]
        target = "_native_batch_norm_legit_no_training"
        (y,) = self.items(self.op(target, x, gain, bias, *statistics, 0.1, 1e-5), 1)
        saved = (x, gain, *statistics, None, None, False, 1e-5, [True] * 3)
        return self.taped(
            y,
            [x, gain, bias],
            lambda d: self.items(self.op("native_batch_norm_backward", d, *saved), 3),
        )

    def max_pool(self, x: Value) -> Value:
        side, how = (x.sizes[2] + 1) // 2, ([3, 3], [2, 2], [1, 1], [1, 1], False)
        both = self.op("max_pool2d_with_indices", x, *how, sizes=(*x.sizes[:2], side, side))
        y, places = self.items(both, 2)
        return self.taped(
            y, [x], lambda d: [self.op("max_pool2d_with_indices_backward", d, x, *how, places)]
        )

    def attend(self, *heads: Value, is_causal: bool) -> Value:
        """Training names the kernel that has a backward pass for the dtype on a GPU."""
        if not self.trains:
            return self.op("scaled_dot_product_attention", *heads, None, 0.0, is_causal)
        saved: tuple[object, ...]
        if self.dtype == "f32":
            target = "_scaled_dot_product_efficient_attention"
            y, *kept = self.items(self.op(target, *heads, None, True, 0.0, is_causal), 4)
            saved = (*heads, None, y, *kept, 0.0, [True, True, True, False], is_causal)
        else:
            target, length = "_scaled_dot_product_flash_attention", heads[0].sizes[2]
            several = self.op(target, *heads, 0.0, is_causal)
            y, sums = self.items(several, 2)
            random = [self.assign(f"{several}[{i}]") for i in (6, 7)]
            saved = (*heads, y, sums, None, None, length, length, 0.0, is_causal, *random)
        return self.taped(
            y, heads, lambda d: self.items(self.op(f"{target}_backward", d, *saved), 3)
        )
