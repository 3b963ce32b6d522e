"""Asking irwhy about logs that this process has recorded. Nothing here needs PyTorch."""

import html
import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from irscope import cells, installation

_STYLE = re.compile(r"\x1b\[([\d;]*)m")
_CSS = {  # which suit a light page and a dark one
    "1": "font-weight:bold",
    "2": "opacity:0.7",
    "31": "color:#d9534f",
    "32": "color:#2e9147",
    "36": "color:#1b8fa6",
}


@dataclass(frozen=True)
class Reply:
    status: int
    answer: str
    notes: str


class Recording:
    """A folder for a trace and, if they are wanted, Inductor's decisions."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.trace, self.decisions = folder / "trace.log", folder / "inductor.log"
        self._cells: list[str] = []

    def finish(self) -> None:
        logs = [log for log in (self.trace, self.decisions) if log.exists()]
        self._cells = cells.save_beside(logs, self.folder)

    def has(self, kind: str) -> bool:
        """Whether the trace has a record of that kind."""
        start = re.compile(rb'\S[^]]*] \{"%s": ' % kind.encode())
        with self.trace.open("rb") as lines:
            return any(map(start.match, lines))

    def ask(self, log: Path, *arguments: str) -> Reply:
        command = [str(installation.root() / "bin/irwhy"), *arguments, str(log)]
        folder = self.folder if self._cells else None  # whose files the logs name without a path
        done = subprocess.run(
            command, capture_output=True, cwd=folder, encoding="utf-8", errors="replace"
        )
        return Reply(done.returncode, self._tidy(done.stdout, log), self._tidy(done.stderr, log))

    def _tidy(self, text: str, log: Path) -> str:
        """The folder is about to go, so nothing in it is called by its file's name."""
        text = text.replace(str(log), "this run")
        for cell in self._cells:
            text = text.replace(f"{cell}.py", cell)
        return text.rstrip("\n")


def _as_html(styled: str) -> str:
    plain, *runs = _STYLE.split(styled)
    parts = [html.escape(plain)]
    for codes, text in zip(runs[::2], runs[1::2], strict=True):
        css = ";".join(_CSS[code] for code in codes.split(";") if code in _CSS)
        parts.append(
            f'<span style="{css}">{html.escape(text)}</span>' if css else html.escape(text)
        )
    return f'<pre style="font-family:monospace;white-space:pre-wrap">{"".join(parts)}</pre>'


class Explanation:
    """irwhy's overview of a run. It prints as in a terminal."""

    def __init__(self) -> None:
        self.summary: list[str] = []
        self.findings: list[dict[str, Any]] = []  # as in `irwhy --json`, the costliest first
        self.result: Any = None  # what the function returned
        self._brief = self._full = "Nothing is explained until the block has ended."

    def read(self, recording: Recording) -> None:
        def ask(*arguments: str) -> Reply:
            reply = recording.ask(recording.trace, *arguments)
            if reply.status != 0:
                raise RuntimeError(reply.notes or f"irwhy ended with status {reply.status}")
            return reply

        data = json.loads(ask("--json").answer)
        self.summary, self.findings = data["summary"], data["findings"]
        self._brief, self._full = (
            f"{reply.answer}\n{reply.notes}".rstrip("\n")
            for reply in (ask("--color=always"), ask("--color=always", "--all"))
        )

    @property
    def full_text(self) -> str:
        """What `--all` shows."""
        return _STYLE.sub("", self._full)

    def __repr__(self) -> str:
        return _STYLE.sub("", self._brief)

    def _repr_html_(self) -> str:
        page = _as_html(self._brief)
        if self._full != self._brief:
            page += f"<details><summary>Show all</summary>{_as_html(self._full)}</details>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{page}</div>'  # a $ is no formula
