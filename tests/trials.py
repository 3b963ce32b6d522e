"""Puts the programs of trials/*.txt through `irwhy --try`, under the PyTorch of TORCH_PYTHON.

A case is `### TITLE`, a program, and after `== patch` the lines that the patch must remove and add.
`tests/run.py --update trials/FILE` writes those.
"""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import HANG_SECONDS, ROOT, Build, Job, Outcome, SkippedError, Status, difference
from planning import changed_lines

CASE = re.compile(r"^### (.*)\n((?:.*\n)*?)== patch\n((?:[-+].*\n)*)", re.MULTILINE)


def patch_for(program: str, build: Build) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "program.py").write_text(program, encoding="utf-8")
        command = ["irwhy", "--try", "--json", "--", os.environ["TORCH_PYTHON"], "program.py"]
        answer = subprocess.check_output(
            command,
            cwd=folder,
            env=build.environment(),
            stderr=subprocess.DEVNULL,
            timeout=3 * HANG_SECONDS,
        )
    lines = changed_lines(json.loads(answer)["trials"]["patch"])
    return lines and f"{lines}\n"


def check_file(name: str, build: Build, update: bool) -> list[Outcome]:
    if not build.provides("torch-python") or build.is_sanitized():
        raise SkippedError("needs TORCH_PYTHON, and no sanitizer")
    outcomes = []

    def check(case: re.Match[str]) -> str:
        patch = patch_for(case[2], build)
        status = Status.PASSED if update or patch == case[3] else Status.FAILED
        outcomes.append(Outcome(f"{name}: {case[1]}", status, difference(case[3], patch)))
        return f"### {case[1]}\n{case[2]}== patch\n{patch}"

    checked = CASE.sub(check, (ROOT / name).read_text(encoding="utf-8"))
    if update:
        (ROOT / name).write_text(checked, encoding="utf-8")
    return outcomes


def jobs(build: Build, update: bool) -> Iterator[Job]:
    for path in sorted(ROOT.glob("tests/trials/*.txt")):
        name = str(path.relative_to(ROOT))
        yield Job(name, partial(check_file, name, build, update))
