"""Tells on standard error how the trials go."""

import sys

from irscope.trying.run import Run
from irscope.trying.words import count, duration, printable

QUIET_SECONDS = 30  # between lines, where they cannot be written over


class Progress:
    def __init__(self) -> None:
        self.is_live = sys.stderr.isatty()
        self.told = 0.0

    def say(self, text: str) -> None:
        self.told = 0
        print("\r\033[K" * self.is_live + printable(text), file=sys.stderr, flush=True)

    def update(self, run: Run) -> None:
        if run.seconds - self.told < (1 if self.is_live else QUIET_SECONDS):
            return
        self.told = run.seconds
        tallies = [process.calls[-1].tally for process in run.processes.values()]
        calls, graphs = (sum(tally[key] for tally in tallies) for key in ("calls", "graphs"))
        text = f"  {duration(run.seconds)}: {count(calls, 'call')}, {count(graphs, 'graph')}"
        print(f"\r{text}\033[K" if self.is_live else f"{text}\n", end="", file=sys.stderr)
        sys.stderr.flush()

    def close(self) -> None:
        print("\r\033[K" * self.is_live, end="", file=sys.stderr, flush=True)
