"""Runs the cases of a corpus on the emulator, and compares their outputs with PyTorch's.

A case may interpret only what the llvm back end does, and differ from PyTorch only as that does.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from corpus import DEVICES, SUITES, find_cases
from edges import agrees, read_outputs
from generator.program import Data
from harness import HANG_SECONDS, ROOT, Build

PASSED, FAILED = "pass", "FAIL"
INTERPRETS, DIFFERS = "pass, but interpret what llvm does", "differ from PyTorch as llvm does"


@dataclass
class Run:
    outputs: dict[str, Data]
    complaint: str  # empty if it ran


def run(build: Build, case: Path, device: str, backend: str, *options: str) -> Run:
    command: list[str | Path] = [build.folder / "emulator/emulate"] if backend == "cuda" else []
    command += [build.folder / "bin/irrun", "--backend", backend, "--device", device, *options]
    command += ["--tensors", case / "inputs.safetensors", next(case.glob("model.*"))]
    with tempfile.NamedTemporaryFile() as out:
        command += ["--out", out.name]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=HANG_SECONDS)
        if done.returncode != 0:
            return Run({}, f"exit {done.returncode}: {done.stderr}")
        return Run(read_outputs(Path(out.name)), "")


def find_difference(got: Run, wanted: dict[str, Data]) -> str:
    if got.complaint or got.outputs.keys() != wanted.keys():
        return got.complaint or f"it gives {len(got.outputs)} outputs, not {len(wanted)}"
    return ", ".join(
        f"{name} differs" for name in wanted if not agrees(got.outputs[name], wanted[name])
    )


def judge(build: Build, device: str, case: Path) -> tuple[str, str]:
    on = partial(run, build, case, device)
    got, verdict = on("cuda", "--no-fallback"), PASSED
    if got.complaint and got.complaint == on("llvm", "--no-fallback").complaint:
        got, verdict = on("cuda"), INTERPRETS
    difference = find_difference(got, read_outputs(case / "expected.safetensors"))
    if not difference:
        return verdict, ""
    is_shared = not find_difference(got, on("llvm").outputs)
    return DIFFERS if is_shared else FAILED, difference


def check(suite: str, cases: list[Path], judged: Iterable[tuple[str, str]]) -> bool:
    verdicts: Counter[str] = Counter()
    for case, (verdict, why) in zip(cases, judged, strict=True):
        verdicts[verdict] += 1
        if verdict == FAILED:
            print(f"FAILED {case}: {why}", flush=True)
    counts = "; ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    print(f"{suite}, {len(cases)} cases: {counts}", flush=True)
    return not verdicts[FAILED]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with SUITE/CASE")
    parser.add_argument("suites", nargs="*", default=SUITES, help="all, unless some are named")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build to test")
    parser.add_argument("--device", default="cpu", choices=DEVICES, help="that the tensors name")
    parser.add_argument("--jobs", type=int, default=1, help="cases to run at once")
    options = parser.parse_args()
    build = Build(options.build.resolve())
    suites = {suite: find_cases(options.corpus, suite) for suite in options.suites}
    for suite, cases in suites.items():
        if not cases:
            parser.error(f"there are no cases in {options.corpus / suite}")
    if not build.provides("emulator"):
        parser.error("the emulator needs the CUDA Toolkit, and g++ with AddressSanitizer")
    with ThreadPoolExecutor(options.jobs) as pool:
        results = [
            check(suite, cases, pool.map(partial(judge, build, options.device), cases))
            for suite, cases in suites.items()
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
