"""Runs random programs through every pipeline, and compares them with the interpreter."""

import argparse
import random
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from generator import generate
from generator.program import Program
from harness import HANG_SECONDS, ROOT, Build, Job, Outcome, SkippedError, Status

SEED = 1
COUNT = 400
SANITIZED_COUNT = 60
EMULATED_COUNT = 60
BATCH = 20
SHRINK_RUNS = 200


@dataclass(frozen=True)
class Case:
    program: Program
    options: list[str]
    is_emulated: bool = False

    def write(self, build: Build, folder: Path) -> list[str]:
        """Returns the command that checks it."""
        graph, tensors = folder / "program.ir", folder / "program.safetensors"
        graph.write_text(self.program.text())
        tensors.write_bytes(self.program.safetensors())
        command = [str(build.folder / "bin/irrun"), "--check", *self.options]
        if self.is_emulated:
            command.insert(0, str(build.folder / "emulator/emulate"))
        for call in self.program.calls():
            command += ["--call", call]
        return [*command, "--tensors", str(tensors), str(graph)]


@dataclass(frozen=True)
class Failure:
    status: int | None  # None if irrun hung
    output: str


def list_pipelines(build: Build) -> list[str]:
    listing = build.output("irdump", "--list-pipelines")
    return [line.split()[0] for line in listing.split("\n\n")[0].splitlines()]


def pipeline_options(chance: random.Random, pipelines: list[str]) -> list[str]:
    name = "native" if "native" in pipelines and chance.random() < 0.7 else chance.choice(pipelines)
    if name == "native":
        level, freezing = chance.choice([0, 1, 2, 2, 3, 3]), chance.choice(["true", "false"])
        settings = [f"opt_level={level}", f"freezing={freezing}"]
    elif name.startswith("pt2"):
        settings = [f"dynamic={chance.choice(['auto', 'true'])}"]
    else:
        variants = [[], ["fusion_strategy=dynamic:2"], ["profiling=true"]]
        settings = ["cpu_fusion=true", *chance.choice(variants)]
    return ["--pipeline", name, *(word for setting in settings for word in ("--set", setting))]


def run(build: Build, case: Case) -> Failure | None:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            done = subprocess.run(
                case.write(build, Path(scratch)),
                capture_output=True,
                errors="backslashreplace",
                timeout=HANG_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return Failure(None, f"no answer in {HANG_SECONDS} s")
    if done.returncode == 0:
        return None
    return Failure(done.returncode, re.sub(r"(?m)^output\d+ : .*\n", "", done.stdout) + done.stderr)


def shrink(build: Build, case: Case, failure: Failure) -> tuple[Case, Failure]:
    """Drops statements and calls for as long as irrun still ends the same way."""
    candidates = case.program.smaller()
    for _ in range(0 if failure.status is None else SHRINK_RUNS):
        if (program := next(candidates, None)) is None:
            break
        smaller = replace(case, program=program)
        if (found := run(build, smaller)) and found.status == failure.status:
            case, failure, candidates = smaller, found, program.smaller()
    return case, failure


def make_cases(build: Build, seed: int, numbers: range, backend: str) -> Iterator[tuple[int, Case]]:
    pipelines = list_pipelines(build)
    for number in numbers:
        chance = random.Random(f"{seed} {number}")
        program = generate(chance)
        is_emulated = backend == "emulator"
        options = ["--backend", "cuda" if is_emulated else backend, "--seed", str(number)]
        if "cuda" in options:
            options += ["--repeat", "1"]  # the last call is then replayed as a CUDA graph
        yield number, Case(program, options + pipeline_options(chance, pipelines), is_emulated)


def export(build: Build, case: Case, folder: Path) -> None:
    """For another machine: command.sh runs in its folder, with irrun on the path."""
    folder.mkdir(parents=True)
    words = [word.removeprefix(f"{folder}/") for word in case.write(build, folder)[1:]]
    (folder / "command.sh").write_text(shlex.join(["irrun", *words]) + "\n")


def check(build: Build, seed: int, numbers: range, backend: str) -> Iterator[Outcome]:
    for number, case in make_cases(build, seed, numbers, backend):
        name = f"tests/differential.py: {backend}, seed {seed}, program {number}"
        if (failure := run(build, case)) is None:
            yield Outcome(name, Status.PASSED)
            continue
        case, failure = shrink(build, case, failure)
        folder = build.folder / "differential" / f"{seed}-{number}"
        folder.mkdir(parents=True, exist_ok=True)
        command = shlex.join(case.write(build, folder))
        (folder / "command.sh").write_text(command + "\n")
        detail = f"{command}\n{case.program.text()}{failure.output}[exit {failure.status}]"
        yield Outcome(name, Status.FAILED, detail)


def check_batch(build: Build, numbers: range, backend: str) -> list[Outcome]:
    if not build.provides(backend):
        raise SkippedError(f"needs {backend}")
    return list(check(build, SEED, numbers, backend))


def jobs(build: Build) -> Iterator[Job]:
    counts = {
        "llvm": SANITIZED_COUNT if build.is_sanitized() else COUNT,
        "emulator": EMULATED_COUNT,
    }
    for backend, count in counts.items():
        for first in range(0, count, BATCH):
            name = f"tests/differential.py: {backend}, programs from {first}"
            yield Job(name, partial(check_batch, build, range(first, first + BATCH), backend))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=SEED, help="which series of programs")
    parser.add_argument("--count", type=int, default=COUNT, help="how many of them")
    parser.add_argument("--backend", default="llvm", help="irrun's back end, or emulator")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build to test")
    parser.add_argument("--write", type=Path, help="write them into this folder, and run none")
    options = parser.parse_args()
    build, failed = Build(options.build.resolve()), 0
    if options.write:
        for number, case in make_cases(build, options.seed, range(options.count), options.backend):
            export(build, case, options.write / str(number))
        return 0
    for outcome in check(build, options.seed, range(options.count), options.backend):
        if outcome.status is Status.FAILED:
            failed += 1
            print(f"FAILED {outcome.name}\n{outcome.detail}\n", flush=True)
    print(f"{options.count - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
