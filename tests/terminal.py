"""Drives a program in a private tmux server.

As a script: BUILD prints the README's view of irstep, and BUILD GRAPH its times on that graph.
"""

import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT, Build

PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Terminal:
    folder: Path  # where the command runs
    environment: dict[str, str]

    def tmux(self, *arguments: str) -> str:
        command = ["tmux", "-u", "-f", "/dev/null", "-S", str(self.folder / "socket"), *arguments]
        return subprocess.check_output(command, env=self.environment, encoding="utf-8")

    def screen(self, *options: str) -> str:
        return self.tmux("capture-pane", "-p", *options)

    def expect(self, *texts: str, absent: str | None = None) -> str:
        """Waits for a screen that has all the texts."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            screen = self.screen()
            if all(text in screen for text in texts) and not (absent and absent in screen):
                return screen
            if time.monotonic() > deadline:
                raise AssertionError(f"expected {texts} without {absent!r} in\n{screen}")
            time.sleep(0.002)

    def press(self, *keys: str) -> None:
        self.tmux("send-keys", *keys)

    def enter(self, text: str) -> None:
        self.press("-l", text + "\r")


@contextmanager
def running(build: Build, command: str, width: int = 80, height: int = 24) -> Iterator[Terminal]:
    """Runs a shell command beside a link to the samples, and then shows its exit status."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "samples").symlink_to(ROOT / "samples")
        environment = {**build.environment(), "SHELL": "/bin/sh"}
        for name in ("NO_COLOR", "TMUX", "COLUMNS", "LINES"):
            environment.pop(name, None)
        terminal = Terminal(Path(folder), environment)
        script = f"cd {shlex.quote(folder)}; {command}; echo exit $?; exec cat"
        terminal.tmux("new-session", "-d", "-x", str(width), "-y", str(height), script)
        try:
            yield terminal
        finally:
            terminal.tmux("kill-server")


def picture(build: Build) -> str:
    with running(build, "irstep samples/cell.ir", 100, 24) as terminal:
        terminal.expect("q quit")
        terminal.enter("/relu_")
        terminal.press("w")
        return terminal.expect(" why  ", "cell.py:9", "q quit")


def times(build: Build, graph: Path) -> str:
    """Seconds to the first screen and of the slowest step back from it, tmux's own included."""
    with running(build, f"echo ready; read go; irstep {shlex.quote(str(graph))}") as terminal:
        terminal.expect("ready")
        start = time.monotonic()
        terminal.press("Enter")
        screen = terminal.expect("nnc")
        seconds = [time.monotonic() - start]
        for step in range(int(screen.split()[1].split("/")[0]) - 1, 0, -1):
            start = time.monotonic()
            terminal.press("h")
            terminal.expect(f"  {step}/")
            seconds.append(time.monotonic() - start)
    return f"{seconds[0]} {max(seconds[1:])}\n"


if __name__ == "__main__":
    built = Build(Path(sys.argv[1]).resolve())
    sys.stdout.write(times(built, Path(sys.argv[2]).resolve()) if sys.argv[2:] else picture(built))
