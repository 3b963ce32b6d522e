"""Runs the terminal sessions in a Markdown file. docs/development.md describes the format."""

import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import HANG_SECONDS, ROOT, Build, Outcome, Status, difference

FENCE = re.compile(r"^```(?P<info>.*)\n(?P<body>(?:.*\n)*?)```$", re.MULTILINE)
COMMAND = re.compile(r"^\$ (?P<command>(?:.*\\\n)*.*)\n(?P<output>(?:(?!\$ ).*\n)*)", re.MULTILINE)


def matches(expected: str, actual: str) -> bool:
    """`...` stands for any lines when it is alone on its line, and else for any text in one."""
    patterns = (
        r"(?:.*\n)*?" if line.strip() == "..." else re.escape(line).replace(r"\.\.\.", ".*") + "\n"
        for line in expected.splitlines()
    )
    return re.fullmatch("".join(patterns), actual) is not None


@dataclass
class Session:
    """The commands of one file, which share a scratch folder."""

    path: Path
    build: Build
    folder: Path
    update: bool
    outcomes: list[Outcome]

    def execute(self, command: str) -> str:
        # A golden file tells the two streams apart; the docs show them as a terminal does.
        apart = self.path.is_relative_to(ROOT / "tests")
        done = subprocess.run(
            ["bash", "-c", command],
            cwd=self.folder,
            env=self.build.environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if apart else subprocess.STDOUT,
            timeout=HANG_SECONDS,
        )
        lines = done.stdout.decode(errors="backslashreplace").splitlines()
        if apart:
            lines += [f"! {x}" for x in done.stderr.decode(errors="backslashreplace").splitlines()]
        if done.returncode != 0:
            lines.append(f"[exit {done.returncode}]")
        return "".join(f"{line}\n" for line in lines)

    def check_command(self, name: str, step: re.Match[str]) -> str:
        """Returns the step with the output that it really has."""
        command, expected = step["command"], step["output"]
        actual = self.execute(command)
        # Blank lines may part the commands, and a wildcard must not swallow a failure.
        expected = expected.rstrip("\n") + "\n" if expected.strip() else ""
        same = matches(expected, actual.rstrip("\n") + "\n" if actual.strip() else "")
        same = same and ("[exit " in expected) == ("[exit " in actual)
        status = Status.PASSED if same or self.update else Status.FAILED
        self.outcomes.append(Outcome(name, status, f"$ {command}\n{difference(expected, actual)}"))
        return step[0] if same else f"$ {command}\n{actual}"

    def check_fence(self, fence: re.Match[str]) -> str:
        language, *words = fence["info"].split() or [""]
        options = dict(word.split("=", 1) for word in words if "=" in word)
        if "file" in options:
            (self.folder / options["file"]).write_text(fence["body"], encoding="utf-8")
        if language != "console":
            return fence[0]

        def check(step: re.Match[str]) -> str:
            line = fence.string.count("\n", 0, fence.start("body") + step.start()) + 1
            name = f"{self.path.relative_to(ROOT)}:{line}"
            if "needs" in options and not all(
                map(self.build.provides, options["needs"].split(","))
            ):
                self.outcomes.append(Outcome(name, Status.SKIPPED, f"needs {options['needs']}"))
                return step[0]
            return self.check_command(name, step)

        return f"```{fence['info']}\n{COMMAND.sub(check, fence['body'])}```"


def check_file(path: Path, build: Build, update: bool) -> list[Outcome]:
    text = path.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as scratch:
        session = Session(path, build, Path(scratch), update, [])
        shutil.copytree(ROOT / "samples", session.folder / "samples")
        (session.folder / "fixtures").symlink_to(ROOT / "tests/fixtures")
        (session.folder / "build").symlink_to(build.folder)
        actual = FENCE.sub(session.check_fence, text)
    if update and actual != text:
        path.write_text(actual, encoding="utf-8")
    return session.outcomes
