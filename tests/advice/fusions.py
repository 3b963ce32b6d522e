"""Tries irwhy's fixes for Inductor's kernels in PyTorch itself, on the programs of fusions.txt.

    python fusions.py [WORDS]

It needs a CUDA build of PyTorch 2.16 with Triton, but no GPU, and irwhy on the path. Each program
whose title has WORDS is exported, and irwhy must offer the fix that its case names. That fix is
made in the source, and torch.compile must then give the very kernels that were promised. Where the
fix is called verified, the two programs must also agree in eager mode.
"""

import json
import re
import runpy
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import absent_gpu
import torch
from predicted import TENSOR, Case, comparable, read_cases, spell_kernel
from record_kernels import Recorder, inductor, make_module, make_tensor

HEAD = "import torch\nimport torch.nn.functional as F\n\n\nclass Program(torch.nn.Module):\n"
MARK = "  # replace\n"


def specs_of(options: list[str]) -> list[tuple[str, ...]]:
    return TENSOR.findall(" ".join(options))


def export(case: Case, folder: Path) -> None:
    """Writes model.py, and the model.fx that a user would print."""
    specs = specs_of(case.options)
    signature = f"    def forward(self, {', '.join(spec[0] for spec in specs)}):\n"
    body = textwrap.indent(case.body.replace(MARK, "\n"), "    ")
    (folder / "model.py").write_text(HEAD + signature + body)
    with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True):
        tensors = tuple(make_tensor(spec, case.options[0], False) for spec in specs)
    module = runpy.run_path(str(folder / "model.py"))["Program"]()
    graph = torch.export.export(module, tensors).graph_module
    text = graph.print_readable(print_output=False, include_stride=True, include_device=True)
    (folder / "model.fx").write_text(text)


def find_fix(case: Case, folder: Path) -> dict[str, Any]:
    command = ["irwhy", "fusion", "--json", "model.fx"]
    answer = json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)
    words = case.sections["fix"].strip()
    for entry in answer["unfused"]:
        for fix in entry["fixes"]:
            if words in fix["message"] and "kernels" in fix:
                return dict(fix)
    raise AssertionError(f"no fix that was tried says '{words}'")


def follow(case: Case, fix: dict[str, Any], folder: Path) -> tuple[Case, str]:
    """Gives the changed program, and how it was changed."""
    options = [*case.options, "from-post-grad"]
    if "by hand" in case.sections:
        arguments, body = case.sections["by hand"].split("\n", 1)
        return Case(case.title, [options[0], *arguments.split(), options[-1]], body, {}), "by hand"
    if setting := re.fullmatch(r"torch\._inductor\.config\.(\S+) = (\w+)", fix["python"]):
        changed = f"{setting[1]}={setting[2].lower()}"
        return Case(case.title, [*options, changed], case.body, {}), "setting"
    if MARK in case.body:
        pasted = textwrap.indent(fix["python"], "    ") + "\n"
        body = re.sub(f"(?:.*{MARK})+", lambda _: pasted, case.body)
        return Case(case.title, options, body, {}), "pasted"
    assert "diff" in fix, f"it has no edit: {fix['message']}"
    subprocess.run(["patch", "-sp1"], cwd=folder, input=fix["diff"], text=True, check=True)
    patched = (folder / "model.py").read_text().removeprefix(HEAD).split("\n", 1)[1]
    return Case(case.title, options, textwrap.indent(textwrap.dedent(patched), "    "), {}), "patch"


def run_eagerly(case: Case) -> object:
    torch.manual_seed(0)
    specs = specs_of(case.options)
    tensors = [make_tensor(spec, "cpu", False) for spec in specs]
    for tensor in tensors:
        if tensor.is_floating_point() or tensor.is_complex():
            tensor.normal_()
        else:
            tensor.random_(2 if tensor.dtype == torch.bool else 100)
    wide = [tensor.float() if tensor.is_floating_point() else tensor for tensor in tensors]
    return make_module([spec[0] for spec in specs], case.body)(*wide)


def check(case: Case, recorder: Recorder, folder: Path) -> str:
    export(case, folder)
    fix = find_fix(case, folder)
    changed, way = follow(case, fix, folder)
    kernels = recorder.record(changed, case.options[0]).sections["kernels"].splitlines()
    promised = comparable([spell_kernel(kernel) for kernel in fix["kernels"]], "model")
    recorded = comparable(kernels, "model")
    assert promised == recorded, f"promised:\n{promised}\nPyTorch gave:\n{recorded}"
    if fix["verified"]:
        torch.testing.assert_close(run_eagerly(changed), run_eagerly(case), rtol=1e-3, atol=1e-3)
    return f"{'verified' if fix['verified'] else 'may change results'}, {way}"


def main(words: str) -> int:
    absent_gpu.install()
    inductor("config").fx_graph_cache = False
    torch._functorch.config.enable_autograd_cache = False
    recorder, failures = Recorder(), 0
    for case in read_cases(Path(__file__).with_suffix(".txt")):
        if words not in case.title:
            continue
        with tempfile.TemporaryDirectory() as folder:
            try:
                outcome = check(case, recorder, Path(folder))
            except (AssertionError, RuntimeError, subprocess.CalledProcessError) as fault:
                outcome, failures = f"FAILED: {fault}", failures + 1
        print(f"{case.title}: {outcome}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(" ".join(sys.argv[1:])))
