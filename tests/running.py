"""irrun over sequences of calls, and on a terminal."""

import json
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness import ROOT, Build, Job, Outcome, SkippedError, Status, expect_same
from terminal import running

NNC = ["v2.13", "--set", "cpu_fusion=true"]
PIPELINES = [
    ["v1.5"],
    ["v1.6", "--set", "cpu_fusion=true"],
    ["v2.13"],
    NNC,
    [*NNC, "--set", "fusion_strategy=static:1"],
    [*NNC, "--set", "fusion_strategy=dynamic:3", "--set", "profiled_runs=2"],
    ["pt2"],
    ["pt2", "--set", "dynamic=false", "--set", "recompile_limit=3"],
    ["native"],
]
MATRICES = [
    "Float(6, 8)",
    "Float(7, 8)",
    "Float(9, 8)",
    "Float(1, 8)",
    "Float(5, 8, strides=[1, 5])",
    "Float(4, 8, requires_grad=1)",
    "Float(3, 8, requires_grad=1)",
    "Double(6, 8)",
]
# The arguments of each sample, in terms of one of those.
SAMPLES = {"bias_gelu": "{0}, Float(8)", "cell": "{0}, {0}", "loop": "{0}, {0}, 3"}


def counts_agree(sample: str, pipeline: list[str], build: Build) -> None:
    """Guards that are checked on data lead where irwhy says, and every plan gives the result."""
    calls = [SAMPLES[sample].format(matrix) for matrix in MATRICES for _ in range(3)]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "sequence.calls"
        path.write_text("\n".join([*calls, calls[0]]))
        source: list[str | Path] = ["--json", "--calls", path, "--pipeline", *pipeline]
        source.append(ROOT / f"samples/{sample}.ir")
        answers = [
            build.output("irwhy", "recompile", *source),
            build.output("irrun", "--check", "--seed", "1", *source),
        ]
    explained, ran = (
        "\n".join(
            f"{call['compiles']} {call['plan']} {call['events']}"
            for call in json.loads(answer)["calls"]
        )
        for answer in answers
    )
    expect_same(explained, ran, "each call's compilations, plan and events")


def long_work_shows_progress(build: Build) -> None:
    command = "trap : INT; irrun --seed 1 --repeat 1000000 samples/bias_gelu.ir"
    with running(build, command) as terminal:
        terminal.expect("runs timed: ")
        terminal.press("C-c")
        terminal.expect("exit 130")


def check(name: str, test: Callable[[Build], None], build: Build) -> list[Outcome]:
    if not build.has_module("llvm"):
        raise SkippedError("needs llvm")
    test(build)
    return [Outcome(name, Status.PASSED)]


def jobs(build: Build) -> Iterator[Job]:
    tests: dict[str, Callable[[Build], None]] = {
        f"counts_agree, {sample}, {' '.join(pipeline)}": partial(counts_agree, sample, pipeline)
        for sample in SAMPLES
        for pipeline in PIPELINES
    }
    tests["long_work_shows_progress"] = long_work_shows_progress
    for label, test in tests.items():
        name = f"tests/running.py: {label}"
        yield Job(name, partial(check, name, test, build))
