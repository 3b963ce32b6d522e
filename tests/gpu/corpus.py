"""Compiles every kernel of a corpus under NVRTC. Those of its networks may not spill."""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness import HANG_SECONDS, ROOT, Build

ARCHITECTURES = ("sm_80", "sm_90", "sm_100")
DEVICES = ("cpu", "cuda")
NETWORKS = ("run", "zoo", "train")
SUITES = ("ops", "edges", *NETWORKS)
SAMPLE = 6  # unless the check is full, each architecture takes another sixth of the kernels
BATCH = 50  # kernels in one program, which then share the cost of the prelude
FUNCTION = re.compile(r'(?ms)^extern "C" __global__ .*?^}\n')
RESOURCES = re.compile(r"(?m)^//   kernel_(\d+): (\d+) registers, .* (\d+) B spilled$")


@dataclass
class Kernel:
    source: str
    cases: list[Path] = field(default_factory=list)

    def network(self) -> Path | None:
        return next((case for case in self.cases if case.parent.name in NETWORKS), None)


def find_cases(corpus: Path, suite: str) -> list[Path]:
    return sorted(corpus.glob(f"{suite}/*/"))


def list_source(build: Build, case: Path) -> str:
    """Some passes go by the device that the tensors name, and a GPU runs either kind."""
    model, tensors = next(case.glob("model.*")), case / "inputs.safetensors"
    options = ("--stage", "cuda", "--pipeline", "native", "--tensors", str(tensors))
    return "".join(build.output("irdump", *options, "--device", on, model) for on in DEVICES)


def without_names(function: str) -> str:
    """Kernels that differ only in their comments and names need compiling once."""
    function = re.sub(r"(?m)^ *//.*\n", "", function)
    return re.sub(r"\b(b\d+)_\w+", r"\1", re.sub(r"\bkernel_\w+", "kernel_NUMBER", function))


def gather(cases: list[Path], sources: list[str]) -> list[Kernel]:
    kernels: dict[str, Kernel] = {}
    for case, source in zip(cases, sources, strict=True):
        for function in map(without_names, FUNCTION.findall(source)):
            kernels.setdefault(function, Kernel(function)).cases.append(case)
    return list(kernels.values())


@dataclass
class Report:
    failures: list[str] = field(default_factory=list)
    registers: list[int] = field(default_factory=list)
    spills: int = 0


def compile_batch(build: Build, prelude: str, architecture: str, batch: list[Kernel]) -> Report:
    functions = (kernel.source.replace("NUMBER", str(i)) for i, kernel in enumerate(batch))
    done = subprocess.run(
        [build.folder / "gpu/translate", architecture],
        input=prelude + "".join(functions),
        capture_output=True,
        encoding="utf-8",
        timeout=HANG_SECONDS,
    )
    figures = RESOURCES.findall(done.stdout)
    if done.returncode != 0 or len(figures) != len(batch):
        if len(batch) == 1:
            return Report([f"{batch[0].cases[0]}: {done.stderr or 'no figures from ptxas'}"])
        alone = [compile_batch(build, prelude, architecture, [kernel]) for kernel in batch]
        failures = [failure for report in alone for failure in report.failures]
        return Report(failures or [f"a batch, but none of its kernels: {done.stderr}"])
    report = Report()
    for number, registers, spilled in figures:
        report.registers.append(int(registers))
        report.spills += spilled != "0"
        if spilled != "0" and (network := batch[int(number)].network()):
            report.failures.append(f"{network}: a kernel spills {spilled} B on {architecture}")
    return report


def check(build: Build, cases: list[Path], pool: ThreadPoolExecutor, *, is_full: bool) -> bool:
    sources = list(pool.map(partial(list_source, build), cases))
    kernels = gather(cases, sources)
    if not kernels:
        print("FAILED: no kernels were found")
        return False
    prelude = next(
        source[: found.start()] for source in sources if (found := FUNCTION.search(source))
    )
    passed = True
    for turn, architecture in enumerate(ARCHITECTURES):
        share = kernels if is_full else kernels[turn::SAMPLE]
        batches = [share[first : first + BATCH] for first in range(0, len(share), BATCH)]
        reports = list(pool.map(partial(compile_batch, build, prelude, architecture), batches))
        registers = [count for report in reports for count in report.registers]
        for failure in (failure for report in reports for failure in report.failures):
            passed = False
            print(f"FAILED {failure}")
        print(
            f"{architecture}: {len(registers)} of {len(kernels)} distinct kernels from "
            f"{len(cases)} cases compiled, with at most {max(registers, default=0)} registers; "
            f"{sum(report.spills for report in reports)} spill"
        )
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with SUITE/CASE")
    parser.add_argument(
        "--full",
        action="store_true",
        help="compile all kernels for each architecture, not a sample",
    )
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build to test")
    options = parser.parse_args()
    build = Build(options.build.resolve())
    cases = [case for suite in SUITES for case in find_cases(options.corpus, suite)]
    if not build.has_module("cuda") or not cases:
        print(f"skipped, since there is no {'CUDA Toolkit' if cases else options.corpus}")
        return 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return 0 if check(build, cases, pool, is_full=options.full) else 1


if __name__ == "__main__":
    sys.exit(main())
