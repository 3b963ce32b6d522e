"""Finds a draft that is better than the program, in few runs.

Each round takes the best untried edit for every finding, and runs them together. If that fails,
the edit to blame is dropped, or else fewer are tried at once. An edit may only uncover the next
fault, so a step that gains nothing is followed for as long as it leads on, and then taken back.
"""

import functools
import re
import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from irscope.trying.draft import Draft
from irscope.trying.edit import UNSEEN, Case, Edit, Planner
from irscope.trying.edits import PLANNERS
from irscope.trying.results import Comparer, Comparison
from irscope.trying.run import Ending, Finding, Run
from irscope.trying.runner import Runner
from irscope.trying.words import clipped, count, duration

RUN_LIMIT = 16
LEAST_WORK_KEPT = 0.8  # an edit also removes operators, such as those that fed a branch

Identity = tuple[Hashable, ...]


def identify(finding: Finding, draft: Draft) -> Identity:
    """The same for one fault in the runs of any drafts."""
    if finding.topic == "recompile":
        return finding.topic, finding.key, finding.function, finding.record.get("input")
    return finding.topic, finding.key, finding.place and draft.original_place(finding.place)


@dataclass
class Attempt:
    """An edit, and the findings of one step that it is meant to end."""

    edit: Edit
    findings: list[Finding]
    draft: Draft  # that it changes

    @property
    def key(self) -> Hashable:
        """The same wherever other edits have moved its lines."""
        return self.edit.message, *(splice.text for splice in self.edit.splices), *self.identities

    @property
    def identities(self) -> list[Identity]:
        return [identify(finding, self.draft) for finding in self.findings]

    @property
    def is_for_kernels(self) -> bool:
        return self.findings[0].topic == "fusion"

    def clashes(self, other: "Attempt") -> bool:
        ours, theirs = self.edit.splices, other.edit.splices
        return any(a != b and a.overlaps(b) for a in ours for b in theirs)


@dataclass(eq=False)
class Step:
    draft: Draft
    run: Run
    previous: "Step | None" = None
    attempts: list[Attempt] = field(default_factory=list)  # that led here
    comparison: Comparison = field(default_factory=Comparison)

    def path(self) -> list["Step"]:
        return [*self.previous.path(), self] if self.previous else [self]

    @functools.cached_property
    def doubts(self) -> list[tuple["Step", Attempt, str]]:
        """What its run holds against the edits that led here, with the step that made each."""
        return [
            (step, attempt, why)
            for step in self.path()
            for attempt in step.attempts
            if attempt.edit.watch and (why := attempt.edit.watch(self.run, self.draft))
        ]

    def cost_of(self, identities: list[Identity]) -> tuple[float, ...]:
        found = (each for each in self.run.findings if identify(each, self.draft) in identities)
        return tuple(map(sum, zip((0, 0, 0, 0), *(each.cost for each in found), strict=True)))


class OutOfRunsError(Exception):
    """Its text says why the search ends."""


class Search:
    def __init__(self, runner: Runner, start: Step, topics: list[str]) -> None:
        self.runner, self.start, self.topics = runner, start, topics
        self.best = start
        self.comparer = Comparer(start.run)
        self.dropped: set[Hashable] = set()
        self.failed: set[Identity] = set()  # the findings that those edits were for
        self.remarks: dict[Identity, list[str]] = {}  # on what was not kept, or never tried
        self.cut_short: str | None = None
        self.runs: dict[bytes, Run] = {}  # by the diff that they ran

    def run(self) -> None:
        proved = None
        try:
            if first := self._choose(self.start):
                self._announce(len(first))
                self._find_expected_results()
            self._descend()
            # A fault that was uncovered may since have turned out to have no cure.
            if any(self._may_hide_an_idler(step) for step in self.best.path()):
                proved, self.best = self.best, self.start
                self._descend()
        except OutOfRunsError as reason:
            self.cut_short = str(reason)
        if proved and proved.run.tally.rank < self.best.run.tally.rank:
            self.best = proved

    def _descend(self) -> None:
        step, width = self.start, None
        while (attempts := self._choose(step)[:width]) or step is not self.best:
            if not attempts:
                step = self._take_back(step)
                continue
            dropped = len(self.dropped)
            if reached := self._try(step, attempts):
                step = reached
                if any(why != UNSEEN for _, _, why in step.doubts):
                    step = self._take_back(step)
                elif not step.doubts and _is_better(step, self.best):
                    self.best = step
            is_unexplained = not reached and len(self.dropped) == dropped
            width = max(len(attempts) // 2, 1) if is_unexplained else None

    def _announce(self, edits: int) -> None:
        seconds = duration(self.start.run.seconds)
        runs = count(1 + self._has_inductors_draws() + self._fails_to_compile(), "more run")
        self.runner.progress.say(
            f"{count(edits, 'edit')} to try: {runs} of about {seconds} if all goes well,"
            f" and at most {RUN_LIMIT - 1}. Ctrl-C keeps what is proved."
        )

    def _find_expected_results(self) -> None:
        # Inductor's own random numbers hang on where its graphs begin and end.
        if self._has_inductors_draws():
            self.runner.variables["IRSCOPE_EAGER_RANDOM"] = "1"
            again = self._run(self.start.draft, "unedited, with eager mode's random numbers")
            again.ending = self.start.run.ending
            self.start = self.best = Step(self.start.draft, again)
            self.comparer = Comparer(again)
        # A program that torch.compile stops has results only without it.
        if self._fails_to_compile():
            self.comparer = Comparer(
                self._run(self.start.draft, "without compiling", is_eager=True)
            )

    def _has_inductors_draws(self) -> bool:
        return any(self.start.run.events("inductor_draws"))

    def _fails_to_compile(self) -> bool:
        return bool(self.start.run.status and self.start.run.tally.failures)

    # Planning.

    def _remark(self, identities: list[Identity], text: str) -> None:
        for identity in identities:
            if text not in (remarks := self.remarks.setdefault(identity, [])):
                remarks.append(text)

    def _plan(self, step: Step, finding: Finding) -> Iterator[Attempt]:
        for planner in PLANNERS if finding.topic in self.topics else ():
            for plan in _plans(planner, Case(finding, step.run, step.draft)):
                if isinstance(plan, str):
                    self._remark([identify(finding, step.draft)], f"Not edited: {plan}.")
                elif (attempt := Attempt(plan, [finding], step.draft)).key not in self.dropped:
                    yield attempt

    def _choose(self, step: Step) -> list[Attempt]:
        """The best edit for each finding, the costliest first, so far as they fit together."""
        chosen: list[Attempt] = []
        for finding in sorted(step.run.findings, key=lambda each: each.topic == "fusion"):
            if chosen and chosen[0].is_for_kernels != (finding.topic == "fusion"):
                break  # kernels wait until the graphs are settled
            if not (attempt := next(self._plan(step, finding), None)):
                continue
            twin = next(
                (each for each in chosen if each.edit.splices == attempt.edit.splices), None
            )
            if twin:
                twin.findings.append(finding)
            elif not any(attempt.clashes(other) for other in chosen):
                chosen.append(attempt)
        return chosen

    def _drop(self, attempt: Attempt, why: str) -> None:
        for finding in attempt.findings:
            self.dropped.add(Attempt(attempt.edit, [finding], attempt.draft).key)
        self.failed.update(attempt.identities)
        self._remark(attempt.identities, f"Tried, and dropped: {attempt.edit.message}. Then {why}.")
        self.runner.progress.say(f"  dropped: {attempt.edit.message}. Then {why}")

    def _take_back(self, step: Step) -> Step:
        unproved = step.path()[len(self.best.path()) :]
        doubts = [each for each in step.doubts if each[0] in unproved]
        if doubts := [each for each in doubts if each[2] != UNSEEN] or doubts:
            for _, attempt, why in doubts:
                self._drop(attempt, why)
            return doubts[0][0].previous or self.best
        assert step.previous
        for attempt in step.attempts:
            self._drop(attempt, "another fault took its place")
        return step.previous

    # Trying.

    def _run(self, draft: Draft, what: str, is_eager: bool = False) -> Run:
        runner = self.runner
        if runner.count == RUN_LIMIT:
            raise OutOfRunsError(f"the limit of {RUN_LIMIT} runs was reached")
        if runner.job.is_interrupted:
            raise OutOfRunsError("it was interrupted")
        runner.progress.say(f"Run {runner.count + 1}: {what}")
        run = runner.run_again(
            draft, self.start.run if is_eager else self.comparer.expected, is_eager
        )
        if run.ending == Ending.INTERRUPTED:
            raise OutOfRunsError("it was interrupted")
        if run.ending == Ending.OUT_OF_TIME and time.monotonic() > runner.job.deadline:
            raise OutOfRunsError("the time of --budget ran out")
        return run

    def _try(self, step: Step, attempts: list[Attempt]) -> Step | None:
        """The next step, if every edit has earned its place. Any that is to blame is dropped."""
        try:
            draft = step.draft.edited(splice for each in attempts for splice in each.edit.splices)
        except (SyntaxError, ValueError):
            return self._blame(attempts, "the file was not valid Python")
        what = "; ".join(dict.fromkeys(each.edit.message for each in attempts))
        if (diff := draft.diff()) not in self.runs:
            self.runs[diff] = self._run(draft, clipped(what))
        trial = Step(draft, self.runs[diff], step, attempts)
        if fault := self._failure(trial.run):
            named = [each for each in attempts if _is_in_traceback(each, trial)]
            return self._blame(named if len(named) == 1 else attempts, fault)
        verdicts = [(each, _judge_alone(each, step, trial)) for each in attempts]
        for attempt, verdict in verdicts:
            if verdict:
                self._drop(attempt, verdict)
        if any(verdict for _, verdict in verdicts):
            return None
        if any(why != UNSEEN for _, _, why in trial.doubts):
            return trial  # to be taken back, with the blame where it belongs
        if fault := _loss(step, trial, self.start) or self._compare(trial):
            return self._blame(attempts, fault)
        return None if self._may_hide_an_idler(trial) else trial

    def _blame(self, suspects: list[Attempt], fault: str) -> Step | None:
        if len(suspects) == 1:
            self._drop(suspects[0], fault)
        else:
            self.runner.progress.say(f"  {fault}, so fewer are tried at once")
        return None

    def _failure(self, run: Run) -> str | None:
        expected = self.comparer.expected
        if run.ending == Ending.OUT_OF_TIME:
            return f"the program had not got as far after {duration(run.seconds)}"
        is_short = expected.horizons is not None and run.ending == Ending.EXITED
        if run.status == expected.status and not is_short:
            return None
        errors = re.findall(
            r"^(?:\[rank\d+\]: |E +)?([\w.]*(?:Error|Exception|Unsupported)\b.*)", run.errors, re.M
        )
        return (
            f"it failed with {clipped(errors[-1])}"
            if errors
            else f"it ended with status {run.status}"
        )

    def _compare(self, trial: Step) -> str | None:
        any_dtype = any(each.edit.changes_dtypes for step in trial.path() for each in step.attempts)
        trial.comparison = self.comparer.compare(trial.run, any_dtype)
        if trial.comparison.differences and self.comparer.noise is None:
            is_eager = self.comparer.expected is not self.start.run
            again = self._run(self.start.draft, "unedited again, as the results differ", is_eager)
            self.comparer.noise = self.comparer.compare(again).differences
            trial.comparison = self.comparer.compare(trial.run, any_dtype)
        return next((each.text for each in trial.comparison.differences), None)

    def _may_hide_an_idler(self, trial: Step) -> bool:
        """Whether one of several edits may have brought as many new faults as it ended."""
        if not (step := trial.previous) or len(trial.attempts) == 1:
            return False
        if not all(_is_lessened(attempt, step, trial) for attempt in trial.attempts):
            return True  # an edit for kernels may save bytes elsewhere
        known = {identify(finding, step.draft) for finding in step.run.findings}
        lasting = [
            identify(finding, trial.draft)
            for finding in trial.run.findings
            if identify(finding, trial.draft) not in known
            and not next(self._plan(trial, finding), None)
        ]
        gains = [step.cost_of(attempt.identities) for attempt in trial.attempts]
        return bool(lasting) and min(gains) <= trial.cost_of(lasting)


def _plans(planner: Planner, case: Case) -> Iterator[Edit | str]:
    """Code that one planner cannot read must not cost the edits that others have proved."""
    try:
        yield from planner(case)
    except Exception as error:
        yield f"irwhy could not read this code ({planner.__name__} raised {error!r})"


def _is_better(step: Step, best: Step) -> bool:
    """Bytes count only for an edit that was made for them, since any edit may save a few."""
    is_for_kernels = step.attempts[0].is_for_kernels and step.previous is best
    return is_for_kernels or step.run.tally.rank < best.run.tally.rank


def _is_lessened(attempt: Attempt, step: Step, trial: Step) -> bool:
    return trial.cost_of(attempt.identities) < step.cost_of(attempt.identities)


def _judge_alone(attempt: Attempt, step: Step, trial: Step) -> str | None:
    if not attempt.is_for_kernels and not _is_lessened(attempt, step, trial):
        return "nothing was gained"
    return attempt.edit.audit(trial.run, trial.draft) if attempt.edit.audit else None


def _loss(step: Step, trial: Step, start: Step) -> str | None:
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


def _is_in_traceback(attempt: Attempt, trial: Step) -> bool:
    frames = re.findall(r'File "(.+)", line (\d+)', trial.run.errors)
    return any(
        Path(path).resolve() == splice.path and int(line) in trial.draft.lines_of(splice)
        for splice in attempt.edit.splices
        for path, line in frames
    )
