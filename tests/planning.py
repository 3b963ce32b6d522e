"""Tests the planners of `irwhy --try` with no PyTorch: planners/*.py has the cases.

Each `test_` function there gives `plan` a program and a finding, and checks what comes of them.
"""

import runpy
import sys
import tempfile
import textwrap
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from harness import ROOT, Job, Outcome, Status

sys.path.insert(0, str(ROOT / "cli/python"))

from irscope.trying.draft import Draft
from irscope.trying.edit import Case, Planner
from irscope.trying.run import Call, Compile, Finding, Place, Process, Run
from irscope.trying.source import Source

TALLY = {"calls": 0, "graphs": 1, "operators_run": 1, "uncompiled": 0, "has_run_backward": False}


def marked(source: Source, mark: str) -> list[Place]:
    """The lines whose comment has that word. Each place ends with the line's outermost call."""
    places = []
    for number in range(1, len(source.line_starts)):
        code, _, comment = source.line(number).partition("  # ")
        if mark in comment.split():
            end = (number, len(code[: code.rfind(")") + 1].encode()))
            places.append(Place(source.path, number, end))
    return places


def make_run(source: Source, calls: list[dict[str, Any]], **facts: Any) -> Run:
    """The comments `# compile`, `# compiled` and `# call` mark the use of torch.compile, the first
    line of its function, and the call of that. `calls` has the arguments of each."""
    definition = next((Place(*each[:2]) for each in marked(source, "compiled")), None)
    name = getattr(definition and source.statement_at(definition.line), "name", "forward")
    process = Process(Path("journal"), "MainProcess", events=facts.get("events", []))
    for place in marked(source, "compile"):
        is_module, dynamic = facts.get("is_module", False), facts.get("dynamic")
        process.compiles.append(Compile(name, definition, [place], is_module, dynamic))
    for number, arguments in enumerate(calls, 1):
        tally = TALLY | {"calls": number, "has_run_backward": facts.get("has_run_backward", False)}
        stack = marked(source, "call")
        process.calls.append(Call(name, definition, stack, arguments, {}, False, 0, tally))
    return Run({process.path: process})


def plan(
    planner: Planner,
    program: str,
    finding: dict[str, Any],
    calls: list[dict[str, Any]] | None = None,
    **facts: Any,
) -> list[str]:
    """The finding is on the line marked `# here`. For each edit this gives the lines that its diff
    removes and adds, and for each refusal its clause."""
    with tempfile.TemporaryDirectory() as folder:
        draft = Draft(Path(folder).resolve())
        path = draft.root / "program.py"
        path.write_text(textwrap.dedent(program).lstrip("\n"), encoding="utf-8")
        for name, text in facts.get("files", {}).items():
            path.with_stem(name).write_text(text, encoding="utf-8")
        source = draft.source(path)
        assert source
        location = next((f"{path}:{place.line}" for place in marked(source, "here")), None)
        blank: dict[str, Any] = {
            "function": None,
            "raw": None,
            "records": [],
            "fixes": [],
            "location": location,
        }
        case = Case(Finding(blank | finding), make_run(source, calls or [{}], **facts), draft)
        return [
            each
            if isinstance(each, str)
            else changed_lines(draft.edited(each.splices).diff().decode())
            for each in planner(case)
        ]


def changed_lines(diff: str) -> str:
    lines = [line for line in diff.splitlines() if not line.startswith(("--- a/", "+++ b/"))]
    return "\n".join(line for line in lines if line.startswith(("+", "-")))


def expect(actual: list[str], *expected: str) -> None:
    """Each of `expected` may be an indented block."""
    wanted = [textwrap.dedent(text).strip("\n") for text in expected]
    assert actual == wanted, "\n".join(["it gave:", *(f"{text}\n" for text in actual)])


def run_test(name: str, test: Callable[[], None]) -> Outcome:
    try:
        test()
    except Exception:
        return Outcome(name, Status.FAILED, traceback.format_exc())
    return Outcome(name, Status.PASSED)


def run_file(name: str) -> list[Outcome]:
    tests = runpy.run_path(str(ROOT / name)).items()
    return [run_test(f"{name}: {key}", test) for key, test in tests if key.startswith("test_")]


def jobs() -> Iterator[Job]:
    for path in sorted(ROOT.glob("tests/planners/*.py")):
        name = str(path.relative_to(ROOT))
        yield Job(name, partial(run_file, name))
