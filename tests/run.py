"""Runs the unit tests, the golden files, the sessions in the docs and the checks on samples."""

import argparse
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import agreeing
import differential
import edges
import every_input
import fuzzing
import operator_table
import planning
import predicted
import properties
import refusals
import report
import running
import shield
import stepping
import transcript
import trials
from harness import HANG_SECONDS, ROOT, Build, Job, Outcome, SkippedError, Status

CMOCKA_RESULT = re.compile(r"^\[ +(OK|FAILED|SKIPPED) +\] (\w+)$", re.MULTILINE)
CMOCKA_STATUS = {"OK": Status.PASSED, "FAILED": Status.FAILED, "SKIPPED": Status.SKIPPED}


def run_unit(name: str, program: Path) -> list[Outcome]:
    done = subprocess.run(
        [program], cwd=ROOT, capture_output=True, errors="backslashreplace", timeout=HANG_SECONDS
    )
    results = {test: CMOCKA_STATUS[word] for word, test in CMOCKA_RESULT.findall(done.stdout)}
    outcomes = [
        Outcome(f"{name}: {test}", status, done.stderr if status is Status.FAILED else "")
        for test, status in results.items()
    ]
    # A crash or a leak fails the program, though no test in it failed.
    if not results or (done.returncode != 0 and Status.FAILED not in results.values()):
        outcomes.append(Outcome(name, Status.FAILED, f"exit {done.returncode}\n{done.stderr}"))
    return outcomes


def all_jobs(build: Build, update: bool) -> Iterator[Job]:
    for source in sorted(ROOT.glob("tests/unit/test_*.c")):
        name = str(source.relative_to(ROOT))
        yield Job(name, partial(run_unit, name, build.folder / "tests" / source.stem))
    for pattern in ("tests/golden/**/*.md", "README.md", "docs/**/*.md", "samples/README.md"):
        for path in sorted(ROOT.glob(pattern)):
            name = str(path.relative_to(ROOT))
            yield Job(name, partial(transcript.check_file, path, build, update))
    yield from report.jobs(build)
    yield from properties.jobs(build)
    yield from differential.jobs(build)
    yield from agreeing.jobs(build)
    yield from edges.jobs(build)
    yield from predicted.jobs(build)
    yield from operator_table.jobs(build, update)
    yield from refusals.jobs(build)
    yield from planning.jobs()
    yield from trials.jobs(build, update)
    yield from fuzzing.jobs(build)
    yield from running.jobs(build)
    yield from stepping.jobs(build)
    yield from shield.jobs(build)
    yield from every_input.jobs(build)


def run_job(job: Job) -> list[Outcome]:
    try:
        return job.run()
    except SkippedError as reason:
        return [Outcome(job.name, Status.SKIPPED, str(reason))]
    except Exception as error:
        return [Outcome(job.name, Status.FAILED, f"{type(error).__name__}: {error}")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="run the tests with this in their name")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build to test")
    parser.add_argument("--update", action="store_true", help="rewrite expected output")
    options = parser.parse_args()
    build = Build(options.build.resolve())
    jobs = [job for job in all_jobs(build, options.update) if options.only in job.name]
    if not jobs:
        parser.error(f"no test has '{options.only}' in its name")

    counts: Counter[Status] = Counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for outcomes in pool.map(run_job, jobs):
            for outcome in outcomes:
                counts[outcome.status] += 1
                if outcome.status is not Status.PASSED:
                    print(f"{outcome.status.name} {outcome.name}\n{outcome.detail}", flush=True)
    skipped = f"{counts[Status.SKIPPED]} skipped, " if counts[Status.SKIPPED] else ""
    print(f"{skipped}{counts[Status.PASSED]} passed, {counts[Status.FAILED]} failed")
    return 1 if counts[Status.FAILED] else 0


if __name__ == "__main__":
    sys.exit(main())
