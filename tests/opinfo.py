"""Runs the samples of PyTorch's operator database through irrun, against eager mode.

    python tests/opinfo.py [--build DIR] [--route ROUTE] [--dtype NAME] [--gradients] [PATTERN...]

It needs PyTorch, and is no part of `make test`. A pattern is such as `sort` or `nn.functional.*`.
An operator that does not pass gets a line with its worst sample, which is kept in BUILD/opinfo.
"""

import argparse
import fnmatch
import importlib
import shutil
import subprocess
import sys
import types
import unittest
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_flatten, tree_leaves

TOLERANCES = {"float64": 1e-7, "complex128": 1e-7, "float16": 2e-3, "bfloat16": 2e-2}
ROUTES = {
    "export": "composite operators stay whole, as torch.export leaves them",
    "aten": "as AOTAutograd gives them to a backend",
    "core": "decomposed to core ATen",
    "inductor": "decomposed as torch.compile does it",
}
HANG_SECONDS = 60

Function = Callable[..., list[torch.Tensor]]


class Verdict(IntEnum):
    """From best to worst. UNTESTED is an operator of which PyTorch traced no sample."""

    UNTESTED = 0
    PASSED = 1
    INTERPRETED = 2
    REFUSED = 3
    WRONG = 4


@dataclass(frozen=True)
class Case:
    graph: str
    inputs: dict[str, torch.Tensor]
    expected: list[torch.Tensor]
    is_repeatable: bool  # else only its dtypes and shapes can be compared


def copies(tensors: Any) -> list[torch.Tensor]:
    return [x.detach().resolve_conj().resolve_neg().contiguous().clone() for x in tensors]


def as_function(op: Any, sample: Any) -> tuple[Function, list[torch.Tensor]]:
    leaves, layout = tree_flatten((sample.input, sample.args, sample.kwargs))

    def call(*tensors: torch.Tensor) -> list[torch.Tensor]:
        given = iter(tensors)
        first, rest, named = layout.unflatten(
            next(given) if torch.is_tensor(x) else x for x in leaves
        )
        return [x for x in tree_leaves(op.op(first, *rest, **named)) if torch.is_tensor(x)]

    return call, copies(filter(torch.is_tensor, leaves))


def with_gradients(op: Any, sample: Any) -> tuple[Function, list[torch.Tensor]]:
    """Its inputs gain a gradient for each result that can have one."""
    forward, inputs = as_function(op, sample)
    leaves = tree_leaves((sample.input, sample.args, sample.kwargs))
    needs = [x.requires_grad for x in leaves if torch.is_tensor(x)]

    def differentiable(tensors: Any) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        own = [x.detach().requires_grad_(need) for x, need in zip(tensors, needs, strict=False)]
        return [y for y in forward(*own) if y.requires_grad], [x for x in own if x.requires_grad]

    def call(*tensors: torch.Tensor) -> list[torch.Tensor]:
        results, wanted = differentiable(tensors)
        gradients = torch.autograd.grad(results, wanted, tensors[len(needs) :], allow_unused=True)
        return [*results, *(x for x in gradients if x is not None)]

    return call, inputs + copies(map(torch.randn_like, differentiable(copies(inputs))[0]))


def decompositions(route: str) -> Any:
    if route == "inductor":
        importlib.import_module("torch._inductor.lowering")
        return importlib.import_module("torch._inductor.decomposition").select_decomp_table()
    return torch._decomp.core_aten_decompositions() if route == "core" else None


def record(op: Any, sample: Any, options: argparse.Namespace) -> Case:
    call, inputs = (with_gradients if options.gradients else as_function)(op, sample)
    is_export = options.route == "export" and not options.gradients
    module = make_fx(call, decompositions(options.route), pre_dispatch=is_export)(*copies(inputs))
    names = [node.name for node in module.graph.find_nodes(op="placeholder")]
    held = {x.target: getattr(module, x.target) for x in module.graph.find_nodes(op="get_attr")}
    tags = {tag for node in module.graph.nodes for tag in getattr(node.target, "tags", ())}
    return Case(
        module.print_readable(print_output=False),
        dict(zip([*names, *held], copies([*inputs, *held.values()]), strict=True)),
        copies(call(*copies(inputs))),
        torch.Tag.nondeterministic_seeded not in tags and "empty" not in op.name,
    )


def cases(op: Any, dtype: torch.dtype, options: argparse.Namespace) -> Iterator[Case]:
    samples = list(op.sample_inputs("cpu", dtype, requires_grad=options.gradients))
    for sample in samples[:: max(1, -(-len(samples) // options.samples))]:
        try:
            case = record(op, sample, options)
        except Exception:  # what PyTorch cannot trace or run says nothing of irscope
            continue
        dtypes = {x.dtype for x in (*case.inputs.values(), *case.expected)}
        if case.expected and not dtypes & {torch.complex32, torch.complex128}:  # no file holds them
            yield case


def difference(case: Case, outputs: dict[str, torch.Tensor]) -> str:
    if len(outputs) != len(case.expected):
        return f"it gives {len(outputs)} outputs, and PyTorch {len(case.expected)}"
    for number, wanted in enumerate(case.expected):
        got, dtype = outputs[f"output{number}"], str(wanted.dtype).removeprefix("torch.")
        is_inexact = wanted.is_floating_point() or wanted.is_complex()
        tolerance = TOLERANCES.get(dtype, 1e-4) if is_inexact else 0
        if not case.is_repeatable:
            got, wanted = torch.zeros_like(got), torch.zeros_like(wanted)
        try:
            torch.testing.assert_close(got, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)
        except AssertionError as error:
            return f"output{number}: {' '.join(str(error).split())}"
    return ""


def judge(case: Case, folder: Path, options: argparse.Namespace) -> tuple[Verdict, str]:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.fx").write_text(case.graph)
    save_file(case.inputs, folder / "inputs.safetensors")
    save_file(
        {f"output{i}": x for i, x in enumerate(case.expected)}, folder / "expected.safetensors"
    )
    command = [options.build.resolve() / "bin/irrun", "--backend", options.backend, "--seed", "1"]
    command += ["--tensors", "inputs.safetensors", "--out", "out.safetensors", "model.fx"]
    done = subprocess.run(
        ["timeout", str(HANG_SECONDS), *command], cwd=folder, capture_output=True, text=True
    )
    said = done.stderr.splitlines()
    if done.returncode:
        cause = next((x for x in said if "error:" in x), f"exit {done.returncode}")
        return Verdict.REFUSED if done.returncode == 2 else Verdict.WRONG, cause
    if fault := difference(case, load_file(folder / "out.safetensors")):
        return Verdict.WRONG, fault
    interpreted = [x for x in said if "interpreted" in x]
    return (Verdict.INTERPRETED, interpreted[0]) if interpreted else (Verdict.PASSED, "")


def check(op: Any, dtype: torch.dtype, options: argparse.Namespace) -> Verdict:
    kept = options.build / "opinfo" / f"{op.full_name}-{str(dtype).removeprefix('torch.')}"
    scratch, worst, cause = options.build / "opinfo/scratch", Verdict.UNTESTED, ""
    shutil.rmtree(kept, ignore_errors=True)
    for case in cases(op, dtype, options):
        verdict, said = judge(case, scratch, options)
        if verdict > max(worst, Verdict.PASSED):
            shutil.copytree(scratch, kept, dirs_exist_ok=True)
        worst, cause = max((worst, cause), (verdict, said), key=lambda pair: pair[0])
    if worst > Verdict.PASSED:
        print(f"{worst.name.lower():11} {kept.name}: {cause[:200]}", flush=True)
    return worst


def database() -> list[Any]:
    # It asks for this package, and needs only a base class of it.
    stand_in: Any = types.SimpleNamespace(TestCase=unittest.TestCase)
    sys.modules.setdefault("expecttest", stand_in)
    return list(importlib.import_module("torch.testing._internal.common_methods_invocations").op_db)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--backend", default="llvm")
    parser.add_argument("--route", choices=ROUTES, default="export", help=str(ROUTES))
    parser.add_argument("--dtype", action="append", help="it repeats; float32 by default")
    parser.add_argument("--gradients", action="store_true", help="trace the backward pass too")
    parser.add_argument("--samples", type=int, default=6, help="at most, for each operator")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    tally = Counter(
        check(op, dtype, options)
        for op in database()
        if any(
            fnmatch.fnmatch(name, x) for name in (op.name, op.full_name) for x in options.patterns
        )
        for dtype in (getattr(torch, name) for name in options.dtype or ["float32"])
        if dtype in op.supported_dtypes("cpu") and (op.supports_autograd or not options.gradients)
    )
    print(", ".join(f"{tally[verdict]} {verdict.name.lower()}" for verdict in Verdict))
    return int(max(tally, default=Verdict.UNTESTED) != Verdict.PASSED)


if __name__ == "__main__":
    sys.exit(main())
