"""Every refusal that an installed PyTorch's scheduler can log is one that irwhy knows.

The PyTorch is that of the Python which TORCH_PYTHON names. Its source is read, and not imported.
"""

import ast
import json
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import HANG_SECONDS, Build, Job, Outcome, SkippedError, Status

NAME = "refusals: Inductor's are all known"
FIND_TORCH = "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
PLACEHOLDER = re.compile(r"%[sd]")
# What else the fusion channel says. Combo kernels are launched together, and share no data.
NO_REFUSAL = re.compile(
    r"^(=====|  %s|completed fusion|can fuse|fusing %s|fuse_nodes_once|found %d|Shared memory"
    r"|Exception in compiling|ComboKernel|NVGEMM|nested reduction: |fusion memory simulation"
    r"|cannot fuse \(benchmark\): fusing causes)"
)
FEWEST_REFUSALS = 20


def spell(message: ast.expr) -> str | None:
    if isinstance(message, ast.JoinedStr):
        return "".join(spell(part) or "%s" for part in message.values)
    return str(message.value) if isinstance(message, ast.Constant) else None


def logged_lines(source: str) -> Iterator[str]:
    """Each refusal in a file, as the line that would be logged for op0 and op1."""
    for call in ast.walk(ast.parse(source)):
        if not isinstance(call, ast.Call) or not call.args or not (text := spell(call.args[0])):
            continue
        callee = ast.unparse(call.func)
        if callee == "why" or callee.startswith("WhyNoFuse("):
            yield "cannot fuse op0 with op1: " + PLACEHOLDER.sub("7", text)
        elif callee.startswith("fusion_log.") and not NO_REFUSAL.match(text):
            names = ["{'op0'}", "{'op1'}"] if "benchmark" in text else ["op0", "op1"]
            for name in names:
                text = PLACEHOLDER.sub(name, text, count=1)
            yield PLACEHOLDER.sub("7", text)


def is_known(build: Build, line: str) -> bool:
    log = f"===== attempting fusion (1/10): 2 nodes =====\n{line}\n"
    found = json.loads(build.output("irwhy", "fusion", "--json", "-", stdin=log))["unfused"]
    return len(found) == 1 and found[0]["cause"] != "unknown"


def check(build: Build) -> list[Outcome]:
    if not (python := os.environ.get("TORCH_PYTHON")):
        raise SkippedError("needs TORCH_PYTHON")
    folder = subprocess.check_output([python, "-c", FIND_TORCH], text=True, timeout=HANG_SECONDS)
    sources = (path.read_text("utf-8") for path in Path(folder.strip()).glob("_inductor/**/*.py"))
    lines = {
        line
        for source in sources
        if "WhyNoFuse" in source or "fusion_log" in source
        for line in logged_lines(source)
    }
    faults = [f"unknown: {line}" for line in sorted(lines) if not is_known(build, line)]
    if len(lines) < FEWEST_REFUSALS:
        faults.append(f"only {len(lines)} were found: has the way of logging them changed?")
    return [Outcome(NAME, Status.FAILED if faults else Status.PASSED, "\n".join(faults))]


def jobs(build: Build) -> Iterator[Job]:
    yield Job(NAME, lambda: check(build))
