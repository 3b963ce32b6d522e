"""Runs the fuzz targets of tests/fuzz under libFuzzer. As tests, they replay their seeds."""

import argparse
import ast
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import predicted
from harness import HANG_SECONDS, ROOT, Build, Job, Outcome, Status
from transcript import FENCE

FOLDER = ROOT / "tests/fuzz"
C_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"')
C_STRINGS = re.compile(rf"(?:{C_STRING.pattern}\s*)+")
LOG_PIECE = 6000
INDUCTOR_FILES = [path for path in ROOT.glob("tests/fixtures/inductor/**/*") if path.is_file()]

# A text of the project's seeds each target whose pattern it has.
PATTERNS = {
    "pipelines": r"\A\s*(graph\(|def forward\(|class )",
    "torchscript": r"graph\((%|\):\n  %)",
    "fx": r"def forward\(|graph\(\):\n    %",
    "logs": r"(?m)^(\[rank\d+\]:)?[VIW]\d{4} |^\[(DUMP|UPDATE|DEBUG) |_dynamo|^Graph [bB]reak",
    "calls": r"\A(#.*\n)*[\[(]?(Float|Half|Long|Double)\(",
    "safetensors": r'"data_offsets"',
    "export_json": r'"graph_module"',
    "pipeline_file": r'"extends"',
    "tuning_log": r'"tactics"',
    "results": r"irbench_version",
    "peers": r'"\w+_ms"',
}


def sample_texts() -> Iterator[str]:
    for graph in sorted(ROOT.glob("samples/*.ir")):
        calls = graph.with_suffix(".calls").read_text(encoding="utf-8")
        lines = [line for line in calls.splitlines() if line and not line.startswith("#")]
        yield calls
        text = graph.read_text(encoding="utf-8") + "".join(f"# irscope: call {x}\n" for x in lines)
        yield text
        yield text + "# irscope: set cpu_fusion=true\n"  # which wakes PyTorch's fusers
    for graph in sorted(ROOT.glob("cli/bench/suite/*/*.fx")):
        yield graph.read_text(encoding="utf-8")
    for path in predicted.FILES:
        for case in predicted.read_cases(path):
            yield from (
                case.graph(name) for name in ("model", "post-grad") if name in case.sections
            )
    for archive in sorted(ROOT.glob("tests/fixtures/*.pt2")):
        yield zipfile.Path(archive, f"{archive.stem}/models/model.json").read_text(encoding="utf-8")
    for log in sorted(ROOT.glob("samples/logs/*.log")) + sorted(INDUCTOR_FILES):
        text = log.read_text(encoding="utf-8")
        yield text
        yield from (text[at : at + LOG_PIECE] for at in range(0, len(text), LOG_PIECE))


def test_texts() -> Iterator[str]:
    for page in sorted([*ROOT.glob("tests/golden/*.md"), *ROOT.glob("docs/*.md")]):
        fences = FENCE.finditer(page.read_text(encoding="utf-8"))
        yield from (fence["body"] for fence in fences if "file=" in fence["info"])
    for unit in sorted(ROOT.glob("tests/unit/test_*.c")):
        for strings in C_STRINGS.findall(unit.read_text(encoding="utf-8")):
            yield "".join(map(ast.literal_eval, C_STRING.findall(strings)))


@cache
def project_texts() -> list[str]:
    return list(dict.fromkeys([*sample_texts(), *test_texts()]))


def write_seeds(target: str, folder: Path) -> list[Path]:
    """The project's texts that suit it, and its cases in tests/fuzz/cases.md."""
    texts = [text for text in project_texts() if re.search(PATTERNS[target], text)]
    cases = FENCE.finditer((FOLDER / "cases.md").read_text(encoding="utf-8"))
    texts += [case["body"] for case in cases if case["info"] == target]
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"seed-{number}" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        data = text.encode()
        if target == "safetensors":
            data = len(data).to_bytes(8, "little") + data + bytes(64)
        path.write_bytes(data)
    return paths


def replay(build: Build, target: str) -> list[Outcome]:
    with tempfile.TemporaryDirectory() as scratch:
        seeds = write_seeds(target, Path(scratch))
        done = subprocess.run(
            [build.folder / "tests/replay", *seeds],
            env={**os.environ, "FUZZ_TARGET": target, "TMPDIR": scratch},
            capture_output=True,
            errors="backslashreplace",
            timeout=HANG_SECONDS,
        )
        if done.returncode == 0 and seeds:
            return [Outcome(f"fuzz {target}", Status.PASSED)]
        last, _, report = done.stderr.rpartition("Running: ")[2].partition("\n")
        seed = Path(last).read_text(errors="backslashreplace") if Path(last).is_file() else ""
        detail = f"exit {done.returncode} after {len(seeds)} seeds, at\n{seed}\n{report}"
        return [Outcome(f"fuzz {target}", Status.FAILED, detail)]


def target_names() -> list[str]:
    return re.findall(r"(?m)^X\((\w+)\)", (FOLDER / "targets.def").read_text(encoding="utf-8"))


def jobs(build: Build) -> Iterator[Job]:
    for target in target_names():
        yield Job(f"fuzz {target}", partial(replay, build, target))


def write_dictionary(seeds: list[Path], path: Path) -> None:
    """The seeds' own words, so that it never falls behind the formats."""
    text = "".join(seed.read_text(errors="ignore") for seed in seeds)
    words = set(re.findall(r"[A-Za-z_][A-Za-z_:.]{2,40}[=(\[]?", text))
    path.write_text("".join(f"{json.dumps(word)}\n" for word in sorted(words)))


def fuzz(build: Path, target: str, seconds: int) -> bool:
    folder = build / target
    write_dictionary(write_seeds(target, folder / "seeds"), folder / "dictionary")
    (folder / "corpus").mkdir(exist_ok=True)
    limits = [f"-max_total_time={seconds}", "-timeout=25", "-max_len=8192", "-len_control=0"]
    flags = ["-dict=dictionary", "-print_final_stats=1", *limits]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with (folder / "log").open("w") as log:
        done = subprocess.run(
            [build / "fuzzer", *flags, "corpus", "seeds"],
            cwd=folder,
            env={"UBSAN_OPTIONS": "print_stacktrace=1", **os.environ, "FUZZ_TARGET": target},
            stderr=log,
        )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    spent = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    runs = re.findall(r"executed_units: (\d+)", (folder / "log").read_text(errors="replace"))
    verdict = "no finding" if done.returncode == 0 else f"FOUND SOMETHING: see {folder / 'log'}"
    print(f"{target}: {runs[-1] if runs else 0} runs in {spent:.0f} CPU seconds, {verdict}")
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", choices=target_names(), help="the only one to run")
    parser.add_argument("--build", type=Path, default=ROOT / "build/fuzz", help="with `fuzzer`")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    options = parser.parse_args()
    targets = [options.target] if options.target else target_names()
    passed = [fuzz(options.build.resolve(), target, options.seconds) for target in targets]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
