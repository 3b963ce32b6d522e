"""What the tests share: where things are, how a test reports, and how to run a tool."""

import difflib
import importlib.util
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HANG_SECONDS = 300


class Status(Enum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


class SkippedError(Exception):
    """What the test needs is not on this machine."""


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Status
    detail: str = ""


@dataclass(frozen=True)
class Job:
    """Tests that run one after another. Jobs run side by side."""

    name: str
    run: Callable[[], list[Outcome]]


@dataclass(frozen=True)
class Build:
    folder: Path

    def has_module(self, name: str) -> bool:
        return (self.folder / "lib/irscope" / f"{name}.so").exists()

    def is_sanitized(self) -> bool:
        return b"__asan_init" in (self.folder / "bin/irrun").read_bytes()

    def provides(self, need: str) -> bool:
        if need == "torch":
            return all(importlib.util.find_spec(name) for name in ("torch", "safetensors"))
        if need == "torchscript":
            return self.provides("torch") and hasattr(__import__("torch").jit, "script")
        if need == "torch-python":
            return bool(os.environ.get("TORCH_PYTHON"))
        if need == "plain":
            return not self.is_sanitized()
        if need == "emulator":
            return (self.folder / "emulator/emulate").exists()
        return self.has_module(need)

    def environment(self) -> dict[str, str]:
        path = f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
        python = {
            "PYTHON": sys.executable,
            "PYTHONPATH": str(ROOT / "cli/python"),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        # Tests run side by side, so a thread that spins would take another's core.
        threads = {"OMP_WAIT_POLICY": "passive"}
        return {**os.environ, **python, **threads, "PATH": path, "LC_ALL": "C.UTF-8"}

    def output(self, tool: str, *arguments: str | Path, stdin: str = "") -> str:
        """The standard output of a tool, which must succeed."""
        command = [str(self.folder / "bin" / tool), *map(str, arguments)]
        done = subprocess.run(
            command, input=stdin, capture_output=True, encoding="utf-8", timeout=HANG_SECONDS
        )
        if done.returncode != 0:
            raise AssertionError(f"{' '.join(command)}: exit {done.returncode}\n{done.stderr}")
        return done.stdout


def difference(expected: str, actual: str) -> str:
    lines = difflib.unified_diff(
        expected.splitlines(), actual.splitlines(), "expected", "actual", lineterm=""
    )
    return "\n".join(lines)


def expect_same(expected: str, actual: str, what: str) -> None:
    if expected != actual:
        raise AssertionError(f"{what}\n{difference(expected, actual)}")
