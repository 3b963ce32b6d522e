"""Runs the programs of recorded/ on every back end, against the results that PyTorch gave.

The interpreter and the kernels share their formulas, their decompositions and their idea of what is
a view, so a fault in those shows only here. To record the results of some files again, under a
Python with PyTorch:

    python tests/edges.py tests/recorded/basics.txt
"""

import importlib
import itertools
import json
import math
import re
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest import mock

from generator.program import ENCODINGS, Data, safetensors
from harness import HANG_SECONDS, ROOT, Build, Job, Outcome, SkippedError, Status

FILES = sorted((ROOT / "tests/recorded").glob("*.txt"))
TENSOR = re.compile(r"(?m)^(\w+) : (\w+)\((.*)\) =(.*)$")
INDUCTOR_OVERFLOWS = "a deviation may fit where its square does not"
REGISTERED_BY = {
    "quantized_decomposed": "torch.ao.quantization.fx._decomposed",
    "torchao": "torchao.quantization",
    "torchvision": "torchvision",
    "transformers": "transformers.integrations.moe",
}
TOLERANCES = {"Double": 1e-7, "Float": 1e-4, "Half": 2e-3, "BFloat16": 2e-2}
TORCH_NAMES = dict(
    zip(
        ENCODINGS,
        [
            "bool",
            "uint8",
            "int8",
            "int16",
            "int32",
            "int64",
            "float16",
            "bfloat16",
            "float32",
            "float64",
        ],
        strict=True,
    )
)


@dataclass(frozen=True)
class Case:
    """A comment, its inputs, the indented body of an FX function, and its outputs."""

    text: str

    @property
    def title(self) -> str:
        return self.text.splitlines()[0].removeprefix("# ")

    def tensors(self, *, outputs: bool) -> dict[str, Data]:
        return {
            name: Data(dtype, json.loads(f"[{sizes}]"), read_elements(dtype, elements))
            for name, dtype, sizes, elements in TENSOR.findall(self.text)
            if name.startswith("output") == outputs
        }

    def function(self) -> str:
        body = "".join(re.findall(r"(?m)^    .*\n", self.text))
        parameters = ", ".join(f'{name}: "Tensor"' for name in self.tensors(outputs=False))
        return f"def forward(self, {parameters}):\n{body}"


def read_elements(dtype: str, text: str) -> list[float]:
    """3*0.5 is three of 0.5."""
    elements: list[float] = []
    for word in text.split():
        count, _, number = word.rpartition("*")
        elements += [float(number) if dtype in TOLERANCES else int(number)] * int(count or 1)
    return elements


def read_cases(path: Path) -> list[Case]:
    return [Case(text + "\n") for text in path.read_text().strip().split("\n\n")]


def read_outputs(path: Path) -> dict[str, Data]:
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    outputs = {}
    for name, entry in json.loads(content[8:start]).items():
        dtype = next(key for key, (brief, _) in ENCODINGS.items() if brief == entry["dtype"])
        raw = content[start:][slice(*entry["data_offsets"])]
        if dtype == "BFloat16":
            raw = b"".join(b"\0\0" + raw[at : at + 2] for at in range(0, len(raw), 2))
        elements = [each for (each,) in struct.iter_unpack("<" + ENCODINGS[dtype][1], raw)]
        outputs[name] = Data(dtype, entry["shape"], elements)
    return outputs


def agrees(got: Data, wanted: Data) -> bool:
    def close(a: float, b: float) -> bool:
        if not math.isfinite(b):
            return a == b or (math.isnan(a) and math.isnan(b))
        return abs(a - b) <= TOLERANCES.get(wanted.dtype, 0) * (1 + abs(b))

    return (got.dtype, got.sizes) == (wanted.dtype, wanted.sizes) and all(
        map(close, got.elements, wanted.elements)
    )


def find_fault(build: Build, case: Case, backend: str, *options: str, graph: str = "") -> str:
    is_emulated = backend == "emulator"
    command = [build.folder / "emulator/emulate"] if is_emulated else []
    command.append(build.folder / "bin/irrun")
    options += ("--backend", "cuda" if is_emulated else backend, "--tensors", "in", "--out", "out")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "in").write_bytes(safetensors(case.tensors(outputs=False)))
        done = subprocess.run(
            [*command, *options, "-"],
            input=graph or case.function(),
            cwd=scratch,
            capture_output=True,
            encoding="utf-8",
            timeout=HANG_SECONDS,
        )
        if done.returncode != 0:
            return f"exit {done.returncode}\n{done.stderr}"
        got, wanted = read_outputs(Path(scratch, "out")), case.tensors(outputs=True)
    if got.keys() != wanted.keys():
        return f"it gives {len(got)} outputs, and PyTorch {len(wanted)}"
    return "\n".join(
        f"{spell(name, got[name])}\n  instead of\n{spell(name, data)}"
        for name, data in wanted.items()
        if not agrees(got[name], data)
    )


def check(build: Build, path: Path, backend: str) -> list[Outcome]:
    if backend != "interp" and not build.provides(backend):
        raise SkippedError(f"needs {backend}")
    faults = {}
    for case in read_cases(path):
        if backend == "interp" or not case.title.startswith("decomposition"):
            faults[case.title] = find_fault(build, case, backend)
            continue
        # All of it must be in kernels. Under jit it is spelled out with no types to go by.
        faults[case.title] = find_fault(build, case, backend, "--no-fallback")
        if backend == "llvm":
            faults[f"{case.title}, under jit"] = find_fault(build, case, backend, "--pipeline=jit")
    return [
        Outcome(
            f"recorded/{path.stem}: {backend}: {title}",
            Status.FAILED if fault else Status.PASSED,
            fault,
        )
        for title, fault in faults.items()
    ]


def check_decomposed(build: Build, path: Path) -> list[Outcome]:
    """What the pt2 pipeline hands to Inductor means the same as the user's graph."""
    outcomes = []
    for case in read_cases(path):
        inputs = case.tensors(outputs=False).values()
        call = ", ".join(f"{each.dtype}({', '.join(map(str, each.sizes))})" for each in inputs)
        options = ["--pipeline=pt2", "--stage=decompose-for-inductor", "--device=cpu"]
        dump = build.output("irdump", *options, f"--call={call}", "-", stdin=case.function())
        if case.title == INDUCTOR_OVERFLOWS:
            continue
        fault = find_fault(build, case, "interp", graph=dump.partition("# irscope:")[0])
        status = Status.FAILED if fault else Status.PASSED
        outcomes.append(Outcome(f"recorded/{path.stem}: decomposed: {case.title}", status, fault))
    return outcomes


def jobs(build: Build) -> Iterator[Job]:
    for path in FILES:
        yield Job(f"recorded/{path.stem}: decomposed", partial(check_decomposed, build, path))
        for backend in ("interp", "llvm", "emulator"):
            yield Job(f"recorded/{path.stem}: {backend}", partial(check, build, path, backend))


def spell(name: str, data: Data) -> str:
    style = {"Double": ".10g"}.get(data.dtype, ".6g" if data.dtype in TOLERANCES else "d")
    words = []
    for word, run in itertools.groupby(format(each, style) for each in data.elements):
        count = len(list(run))
        words.append(f"{count}*{word}" if count > 1 else word)
    return f"{name} : {data.dtype}({', '.join(map(str, data.sizes))}) = {' '.join(words)}"


@cache
def add_fused_cells(torch: Any) -> Any:
    """PyTorch has these only on a GPU. Its plain cells stand in, for a batch of one."""

    def call(cell: Any, inputs: Any, hidden: Any, state: Any) -> Any:
        width = inputs.shape[1]
        none = torch.zeros(width, (state[0] if isinstance(state, tuple) else state).shape[1])
        return cell(inputs, state, torch.eye(width), none, torch.zeros(width), hidden[0])

    library = torch.library.Library("aten", "IMPL")
    library.impl(
        "_thnn_fused_lstm_cell", lambda x, h, c: (*call(torch.lstm_cell, x, h, (c, c)), x), "CPU"
    )
    library.impl("_thnn_fused_gru_cell", lambda x, h, s: (call(torch.gru_cell, x, h, s), x), "CPU")
    return library


def gpu_gradients(torch: Any) -> dict[str, Any]:
    """The same for the GPU's attentions, and for a norm's gradient. Autograd stands in."""

    def attend(q: Any, k: Any, v: Any, bias: Any, is_causal: bool, scale: float | None) -> Any:
        call = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        return call(q, k, v, 0.0, is_causal, attn_mask=bias, scale=scale)

    def slopes(g: Any, *inputs: Any, is_causal: bool, scale: float | None) -> Any:
        def call(*tensors: Any) -> Any:
            math_kernel = torch.ops.aten._scaled_dot_product_attention_math
            return math_kernel(*tensors, is_causal=is_causal, scale=scale)[0]

        return torch.func.vjp(call, *inputs)[1](g)

    def rms_slopes(g: Any, x: Any, shape: list[int], rstd: Any, weight: Any, _: Any) -> Any:
        eps = (rstd.flatten()[0] ** -2 - x.flatten()[: math.prod(shape)].square().mean()).item()
        return torch.func.vjp(lambda x, w: torch.rms_norm(x, shape, w, eps), x, weight)[1](g)

    seeds = (torch.zeros(()), torch.zeros(()))
    rest = (None, None, 0, 0, *seeds, None)
    return {
        "_fused_rms_norm_backward": rms_slopes,
        "_scaled_dot_product_flash_attention": lambda q, k, v, _, is_causal: (
            attend(q, k, v, None, is_causal, None) + rest
        ),
        "_scaled_dot_product_flash_attention_backward": lambda *given: slopes(
            *given[:4], is_causal=given[11], scale=None
        ),
        "_scaled_dot_product_cudnn_attention": lambda q, k, v, bias, _: (
            (both := attend(q, k, v, bias, False, None))[0],
            both[1].unsqueeze(3),
            *rest,
        ),
        "_scaled_dot_product_cudnn_attention_backward": lambda *given: slopes(
            *given[:4], given[8], is_causal=given[14], scale=None
        )[:3],
        "_scaled_dot_product_efficient_attention": lambda q, k, v, bias, _, scale: (
            attend(q, k, v, bias, False, scale) + seeds
        ),
        "_scaled_dot_product_efficient_attention_backward": lambda *given, scale: slopes(
            *given[:5], is_causal=False, scale=scale
        ),
    }


def record(case: Case) -> str:
    torch = importlib.import_module("torch")
    importlib.import_module("torch._inductor.inductor_prims")
    for namespace, module in REGISTERED_BY.items():
        if f"torch.ops.{namespace}" in case.text:
            importlib.import_module(module)
    add_fused_cells(torch)
    dtypes = {dtype: getattr(torch, name) for dtype, name in TORCH_NAMES.items()}
    scope: dict[str, Any] = {"torch": torch, "math": math, "inf": math.inf, "nan": math.nan}
    exec(case.function(), scope)
    inputs = [
        torch.tensor(data.elements, dtype=dtypes[data.dtype]).reshape(data.sizes)
        for data in case.tensors(outputs=False).values()
    ]
    text = re.sub(r"(?m)^output\d+ : .*\n", "", case.text)
    with mock.patch.multiple(torch.ops.aten, **gpu_gradients(torch)):
        results = scope["forward"](None, *inputs)
    for number, result in enumerate(results):
        dtype = next(name for name, each in dtypes.items() if each == result.dtype)
        text += spell(f"output{number}", Data(dtype, list(result.shape), result.flatten().tolist()))
        text += "\n"
    return text


if __name__ == "__main__":
    for file in map(Path, sys.argv[1:]):
        file.write_text("\n".join(map(record, read_cases(file))))
