"""Whether a trial ran as it should, and whether its edits gained anything."""

import re
from pathlib import Path

from irscope.trying.attempts import Attempt, Step
from irscope.trying.run import Ending, Run
from irscope.trying.words import clipped, duration

LEAST_WORK_KEPT = 0.8  # an edit also removes operators, such as those that fed a branch
ERROR = re.compile(
    r"^(?:\[rank\d+\]: |E +)?"
    r"((?:[\w.]*(?:Error|Exception|Unsupported)\b|torch[\w.]+\.[A-Z]\w+: ).*)",
    re.M,
)


def failure(run: Run, expected: Run) -> str | None:
    if run.ending == Ending.OUT_OF_TIME:
        return f"the program had not got as far after {duration(run.seconds)}"
    is_short = expected.horizons is not None and run.ending == Ending.EXITED
    if run.status == expected.status and not is_short:
        return None if run.is_understood else "its trace could not be read"
    errors = ERROR.findall(run.errors)
    return (
        f"it failed with {clipped(errors[-1])}" if errors else f"it ended with status {run.status}"
    )


def is_better(step: Step, best: Step) -> bool:
    """Bytes count only for an edit that was made for them, since any edit may save a few."""
    is_for_kernels = step.attempts[0].is_for_kernels and step.previous is best
    return is_for_kernels or step.run.tally.rank < best.run.tally.rank


def is_lessened(attempt: Attempt, step: Step, trial: Step) -> bool:
    if attempt.edit.is_last_resort:
        return trial.run.tally.rank < step.run.tally.rank
    return trial.cost_of(attempt.identities) < step.cost_of(attempt.identities)


def judge_alone(attempt: Attempt, step: Step, trial: Step) -> str | None:
    if not attempt.is_for_kernels and not is_lessened(attempt, step, trial):
        return "nothing was gained"
    return trial.objection(attempt.edit.audit)


def loss(step: Step, trial: Step, start: Step) -> str | None:
    before, after = step.run.tally, trial.run.tally
    if after.rank > before.rank:
        return (
            "more was left uncompiled" if after.rank[:2] > before.rank[:2] else "it compiled more"
        )
    if trial.attempts[0].is_for_kernels:  # one operator may stand for many
        return None if after.bytes < before.bytes else "its kernels moved no fewer bytes"
    if after.operators_run < LEAST_WORK_KEPT * start.run.tally.operators_run:
        return "less of its work was compiled"
    return None


def is_in_traceback(attempt: Attempt, trial: Step) -> bool:
    frames = re.findall(r'File "(.+)", line (\d+)', trial.run.errors)
    return any(
        Path(path).resolve() == splice.path and int(line) in trial.draft.lines_of(splice)
        for splice in attempt.edit.splices
        for path, line in frames
    )
