"""What a run showed: the probe's journals, irwhy's findings, and what it printed."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]


class Place(NamedTuple):
    path: Path
    line: int
    end: tuple[int, int] | None = None  # of a call: its last line, and the column in bytes


def read_place(text: str | None) -> Place | None:
    path, _, line = (text or "").rpartition(":")
    return Place(Path(path).resolve(), int(line)) if path and line.isdigit() else None


def _place(facts: Json) -> Place:
    end = facts.get("end")
    return Place(Path(facts["path"]).resolve(), facts["line"], end and tuple(end))


@dataclass(frozen=True, eq=False)
class Finding:
    """An entry of `irwhy --json`."""

    json: Json

    @property
    def topic(self) -> str:
        """Under fullgraph=True a break is a failure, and has the same cures."""
        return "breaks" if self.json["topic"] == "failures" else str(self.json["topic"])

    @property
    def key(self) -> str:
        return self.json["key"] or ""

    @property
    def function(self) -> str:
        """One that is expected names it only in its record."""
        return self.json["function"] or self.record.get("function") or ""

    @property
    def place(self) -> Place | None:
        return read_place(self.json["location"])

    @property
    def record(self) -> Json:
        """Its entry in its own question's JSON."""
        return dict(self.json["records"][0]) if self.json["records"] else {}

    @property
    def cost(self) -> tuple[float, ...]:
        cost = self.json["cost"]
        return (
            cost["failures"],
            cost["uncompiled"],
            cost["compiles"] + cost["breaks"],
            cost["bytes"],
        )


@dataclass(frozen=True)
class Compile:
    """A use of torch.compile."""

    name: str
    definition: Place | None  # of the function, or of a module's forward
    stack: list[Place]  # the innermost first, without PyTorch's frames
    is_module: bool
    dynamic: bool | None


@dataclass(frozen=True)
class Call:
    """An outermost call of a compiled function."""

    name: str
    definition: Place | None
    stack: list[Place]
    arguments: dict[str, Json]  # as irscope_probe.values.describe gives them
    results: dict[str, Json] | None  # digests; None for most of the later calls
    has_compiled: bool
    printed: int  # bytes of standard output, by its end
    tally: Json  # of its process, by its end

    @property
    def number(self) -> int:
        return int(self.tally["calls"])


@dataclass
class Process:
    path: Path
    name: str = ""
    compiles: list[Compile] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    events: list[Json] = field(default_factory=list)  # of all other kinds
    bytes_read: int = 0

    def catch_up(self) -> None:
        """Reads the lines that have been finished since it last did."""
        with self.path.open("rb") as file:
            file.seek(self.bytes_read)
            text = file.read()
        whole = text[: text.rfind(b"\n") + 1]
        self.bytes_read += len(whole)
        for line in whole.splitlines():
            self._take(json.loads(line))

    def _take(self, facts: Json) -> None:
        if facts["event"] == "process":
            self.name = facts["name"]
        elif facts["event"] in ("compile", "call"):
            is_call = facts.pop("event") == "call"
            facts["definition"] = facts["definition"] and _place(facts["definition"])
            facts["stack"] = [_place(frame) for frame in facts["stack"]]
            if is_call:
                self.calls.append(Call(**facts))
            else:
                self.compiles.append(Compile(**facts))
        else:
            self.events.append(facts)

    @property
    def is_compiling(self) -> bool:
        """Whether a call that began to compile has yet to return."""
        begun = [event["calls"] for event in self.events if event["event"] == "compiling"]
        return bool(begun) and begun[-1] > (self.calls[-1].number if self.calls else 0)

    def tally_at(self, horizon: int | None) -> Json:
        if horizon is None:
            ends = [event["tally"] for event in self.events if event["event"] == "end"]
            return dict(ends[-1] if ends else self.calls[-1].tally)
        return [call for call in self.calls if call.number <= horizon][-1].tally


class Ending(Enum):
    EXITED = auto()
    SHOWN_ENOUGH = auto()
    OUT_OF_TIME = auto()
    INTERRUPTED = auto()


class Tally(NamedTuple):
    failures: int
    uncompiled: int
    graphs: int
    breaks: int
    bytes: float  # that Inductor's kernels move, in one call of each graph
    operators_run: int

    @property
    def rank(self) -> tuple[int, int, int]:
        """The lower the better. Compiling what ran uncompiled is worth more graphs."""
        return self.failures, self.uncompiled, self.graphs + self.breaks


@dataclass
class Run:
    journals: dict[Path, Process] = field(default_factory=dict)
    ending: Ending = Ending.EXITED
    status: int = 0
    seconds: float = 0
    output: bytes = b""
    errors: str = ""
    findings: list[Finding] = field(default_factory=list)
    kernel_bytes: float = 0
    is_understood: bool = True  # or else irwhy could not read its trace, and faults may be missing
    # If it is judged only so far, the number of a call in each process.
    horizons: dict[str, int] | None = None

    @property
    def processes(self) -> dict[str, Process]:
        """Those that called compiled code, under names that hold from run to run."""
        named: dict[str, Process] = {}
        for _, process in sorted(self.journals.items()):
            name = process.name
            while name in named:
                name += "'"
            if process.calls:
                named[name] = process
        return dict(sorted(named.items()))

    @property
    def compiles(self) -> list[Compile]:
        return [each for process in self.journals.values() for each in process.compiles]

    @property
    def calls(self) -> list[Call]:
        return [each for process in self.processes.values() for each in process.calls]

    def events(self, kind: str) -> Iterator[Json]:
        for process in self.journals.values():
            yield from (event for event in process.events if event["event"] == kind)

    def horizon(self, process: str) -> int | None:
        return None if self.horizons is None else self.horizons.get(process)

    def _tallies(self) -> list[Json]:
        return [process.tally_at(self.horizon(name)) for name, process in self.processes.items()]

    @property
    def has_run_backward(self) -> bool:
        return any(each.tally_at(None)["has_run_backward"] for each in self.processes.values())

    @property
    def tally(self) -> Tally:
        def found(topic: str, cost: str) -> Any:
            return sum(each.json["cost"][cost] for each in self.findings if each.topic == topic)

        def counted(key: str) -> int:
            return sum(tally[key] for tally in self._tallies())

        return Tally(
            found("breaks", "failures"),
            counted("uncompiled"),
            counted("graphs"),
            found("breaks", "breaks"),
            self.kernel_bytes,
            counted("operators_run"),
        )
