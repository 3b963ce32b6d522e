"""Runs a draft of the program behind the shield, until it ends or has shown enough."""

import getpass
import json
import math
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from irscope.trying.draft import Draft
from irscope.trying.progress import Progress
from irscope.trying.run import Ending, Finding, Json, Process, Run
from irscope.trying.shield import Shield

POLL_SECONDS = 0.1
# A program that has compiled nothing for this long, and for as long as it took to, is stopped.
QUIET_SECONDS = 15
# With fewer calls than this it may only be loading data, and is given several times as long.
FEW_CALLS, PATIENCE = 20, 8
CALLS_AFTER_COMPILING = 200
ERROR_BYTES = 1 << 16


@dataclass
class Job:
    words: list[str]
    irwhy: Path
    shield: Path
    folder: Path  # for scratch files
    trace: Path  # of the first run, which irwhy goes on to read
    deadline: float
    is_interrupted: bool = False
    written: set[Path] = field(default_factory=set)  # what the shield held back


class Settling:
    """Tells when a first run has stopped compiling, as an endless training loop does."""

    def __init__(self) -> None:
        self.compiles, self.first, self.last = 0, 0.0, 0.0

    def __call__(self, run: Run) -> bool:
        calls = run.calls
        compiles = sum(call.has_compiled for call in calls)
        if compiles != self.compiles:
            self.compiles, self.first, self.last = compiles, self.first or run.seconds, run.seconds
        if not calls or any(process.is_compiling for process in run.journals.values()):
            return False
        quiet = max(QUIET_SECONDS, self.last - self.first)
        return run.seconds - self.last > quiet * (PATIENCE if len(calls) < FEW_CALLS else 1)


def choose_horizons(run: Run) -> dict[str, int]:
    """How far later runs need go: to a call with results, well after the last that compiled."""
    horizons = {}
    for name, process in run.processes.items():
        last = max((call.number for call in process.calls if call.has_compiled), default=0)
        numbers = [call.number for call in process.calls if call.results is not None]
        enough = max(2 * last, last + CALLS_AFTER_COMPILING)
        numbers = numbers or [process.calls[-1].number]  # a fork counts on from its parent
        horizons[name] = next((number for number in numbers if number >= enough), numbers[-1])
    return horizons


def has_reached(run: Run, horizons: dict[str, int]) -> bool:
    reached = {name: process.calls[-1].number for name, process in run.processes.items()}
    return all(reached.get(name, 0) >= horizon for name, horizon in horizons.items())


def share_caches(temporary: Path) -> list[Path]:
    """Runs use and fill the caches of compiled kernels as any run would, or each would be cold."""
    user = re.sub(r'[\\/:*?"<>|]', "_", _user_name())
    default = Path(tempfile.gettempdir(), f"torchinductor_{user}")
    (temporary / default.name).symlink_to(default)
    named = (os.environ.get(name) for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"))
    caches = [Path(path).resolve() for path in (default, *named) if path]
    caches = [cache for cache in caches if not Path.cwd().resolve().is_relative_to(cache)]
    for cache in caches:
        cache.mkdir(parents=True, exist_ok=True)
    return caches


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # as in a container, under a number that has no name
        return f"uid_{os.getuid()}"


class Runner:
    def __init__(self, job: Job, progress: Progress) -> None:
        self.job, self.progress, self.count = job, progress, 0
        self.variables: dict[str, str] = {}  # of the environment, for the probe

    def run_first(self, draft: Draft, seconds: float) -> Run:
        run = self._run(draft, Settling(), seconds, self.job.trace, {})
        if run.ending != Ending.EXITED:
            run.horizons = choose_horizons(run)
        return run

    def run_again(self, draft: Draft, first: Run, is_eager: bool = False) -> Run:
        """It goes as far as the first went, or as a first would if torch.compile stopped that."""
        variables, horizons = {"IRSCOPE_EAGER": "1"} if is_eager else {}, first.horizons
        if is_eager and first.status:
            run = self._run(draft, Settling(), math.inf, None, variables)
            run.horizons = None if run.ending == Ending.EXITED else choose_horizons(run)
            return run

        def is_enough(run: Run) -> bool:
            return horizons is not None and has_reached(run, horizons)

        # An edit may compile what ran uncompiled, but one that takes far longer has hung.
        seconds = math.inf if first.status else 120 + 5 * first.seconds
        run = self._run(draft, is_enough, seconds, None, variables)
        run.horizons = horizons
        if run.ending == Ending.EXITED and is_enough(run):
            run.ending, run.status = Ending.SHOWN_ENOUGH, 0
        return run

    def _environment(self, folder: Path, trace: Path) -> dict[str, str]:
        paths = [str(Path(__file__).with_name("probe-path")), os.environ.get("PYTHONPATH")]
        return {
            "PYTHONHASHSEED": "0",
            **{name: value for name, value in os.environ.items() if name != "TORCH_LOGS_OUT"},
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "PYTHONUNBUFFERED": "1",
            "IRSCOPE_JOURNALS": str(folder / "journals"),
            "TMPDIR": str(folder / "tmp"),
            "TORCH_TRACE": str(trace),
            "WANDB_MODE": "disabled",
        }

    def _run(
        self,
        draft: Draft,
        is_enough: Callable[[Run], bool],
        seconds: float,
        trace: Path | None,
        variables: dict[str, str],
    ) -> Run:
        self.count += 1
        job, run = self.job, Run()
        folder = job.folder / "run"
        trace = trace or folder / "trace"
        for path in (folder / "journals", folder / "tmp"):
            path.mkdir(parents=True)
        caches = share_caches(folder / "tmp")
        environment = self._environment(folder, trace) | self.variables | variables
        trace.mkdir(exist_ok=True)
        shared = [folder, trace, *caches]
        with Shield(job.shield, job.folder / "upper", draft.changed_files(), shared) as shield:
            with (folder / "out").open("wb") as output, (folder / "err").open("wb") as errors:
                program = shield.start(job.words, environment, output, errors)
            self._follow(run, program, folder / "journals", is_enough, seconds)
            shield.stop()
            self._catch_up(run, folder / "journals")
            job.written.update(shield.written())
            overview = self._ask_irwhy(shield, folder / "answer", trace)
            kernels = self._ask_irwhy(shield, folder / "answer", "fusion", trace)
        run.findings = [Finding(each) for each in overview.get("findings", [])]
        run.is_understood = bool(overview)
        run.kernel_bytes = sum(group.get("bytes") or 0 for group in kernels.get("groups", []))
        run.output = (folder / "out").read_bytes()
        run.errors = (folder / "err").read_bytes()[-ERROR_BYTES:].decode(errors="replace")
        shutil.rmtree(folder)
        return run

    def _catch_up(self, run: Run, journals: Path) -> None:
        for path in journals.iterdir():
            run.journals.setdefault(path, Process(path)).catch_up()

    def _follow(
        self,
        run: Run,
        program: "subprocess.Popen[bytes]",
        journals: Path,
        is_enough: Callable[[Run], bool],
        seconds: float,
    ) -> None:
        started = time.monotonic()
        while (status := program.poll()) is None:
            time.sleep(POLL_SECONDS)
            self._catch_up(run, journals)
            run.seconds = time.monotonic() - started
            self.progress.update(run)
            if self.job.is_interrupted:
                run.ending = Ending.INTERRUPTED
            elif is_enough(run):
                run.ending = Ending.SHOWN_ENOUGH
            elif run.seconds > seconds or time.monotonic() > self.job.deadline:
                run.ending = Ending.OUT_OF_TIME
            if run.ending != Ending.EXITED:
                return
        run.status = status

    def _ask_irwhy(self, shield: Shield, answer: Path, *words: str | Path) -> Json:
        """Behind the shield, where it sees the lines that ran. Empty if the trace has no answer."""
        command = [str(self.job.irwhy), "--json", *map(str, words)]
        with answer.open("wb") as output, Path(os.devnull).open("wb") as errors:
            status = shield.start(command, os.environ, output, errors).wait()
        return {} if status else dict(json.loads(answer.read_text("utf-8", "replace")))
