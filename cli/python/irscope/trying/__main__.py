"""Started by irwhy, which reads outcome.json and patch.diff from the folder that it names."""

import argparse
import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path

from irscope.trying import keeper, outcome
from irscope.trying.attempts import Step
from irscope.trying.draft import Draft
from irscope.trying.progress import Progress
from irscope.trying.run import Ending, Json, Run
from irscope.trying.runner import Job, Runner
from irscope.trying.search import Search
from irscope.trying.words import count, printable

FIRST_RUNS_SHARE = 1 / 3  # of the budget
ERROR_LINES = 12


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("irwhy", "shield", "folder", "trace"):
        parser.add_argument(name, type=lambda path: Path(path).resolve())
    parser.add_argument("budget", type=float)
    parser.add_argument("topics", type=str.split)
    parser.add_argument("words", nargs=argparse.REMAINDER)
    return parser.parse_args()


def why_unusable(run: Run, program: str) -> str | None:
    if run.processes:
        is_plain = run.is_understood or not run.tally.graphs
        return None if is_plain else f"the trace that {program} wrote could not be read"
    if run.ending == Ending.OUT_OF_TIME:
        return f"no call of compiled code had returned in a third of --budget: give {program} more"
    if run.ending == Ending.INTERRUPTED or run.status:
        how = f"exited with status {run.status}" if run.status else "was interrupted"
        return f"{program} {how}, and had compiled nothing with torch.compile"
    return f"{program} compiled nothing with torch.compile, or its Python ignores PYTHONPATH"


def notes_on(job: Job, run: Run, root: Path) -> list[str]:
    notes = [f"{job.words[0]} exited with status {run.status}"] * bool(run.status)
    if written := sorted(job.written, key=lambda path: (not path.is_relative_to(root), path)):
        first = written[0].relative_to(root) if written[0].is_relative_to(root) else written[0]
        others = f" and {count(len(written) - 1, 'other file')}" * (len(written) > 1)
        notes.append(f"what the program wrote was thrown away: {first}{others}")
    paths = {place.path for use in run.compiles for place in use.stack}
    if not any(Draft(root).source(path) for path in paths):
        notes.append("only files below the working folder are edited, and none calls torch.compile")
    return notes


def try_program(job: Job, budget: float, topics: list[str], progress: Progress) -> Json:
    runner, draft = Runner(job, progress), Draft(Path.cwd().resolve())
    progress.say("Run 1: the program as it is. Files that it writes are thrown away.")
    try:
        run = runner.run_first(draft, budget * FIRST_RUNS_SHARE)
    except OSError as error:
        return {"error": f"cannot run {job.words[0]}: {error.strerror or error}"}
    except ValueError as error:
        return {"error": f"{error}: set TMPDIR to another folder"}
    for line in run.errors.splitlines()[-ERROR_LINES:] if run.status else ():
        print(f"  | {printable(line)}", file=sys.stderr)
    if reason := why_unusable(run, job.words[0]):
        return {"error": reason}
    search = Search(runner, Step(draft, run), topics)
    search.run()
    (job.folder / "patch.diff").write_bytes(search.best.draft.diff())
    return outcome.describe(search) | {
        "status": run.status,
        "notes": notes_on(job, run, draft.root),
    }


def main() -> None:
    options, progress = parse_options(), Progress()
    deadline = time.monotonic() + options.budget
    job = Job(options.words, options.irwhy, options.shield, options.folder, options.trace, deadline)
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: setattr(job, "is_interrupted", True))
    irwhy = os.getppid()
    keeper.call("prctl", keeper.SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
    try:
        answer = try_program(job, options.budget, options.topics, progress)
        progress.close()
        (job.folder / "outcome.json").write_text(json.dumps(answer))
    finally:
        if os.getppid() != irwhy:  # it was killed, and cannot clear up
            shutil.rmtree(job.folder, ignore_errors=True)


main()
