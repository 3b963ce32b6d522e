"""Finds a draft that is better than the program, in few runs.

Each round takes the best untried edit for every finding, and runs them together. If that fails,
the edit to blame is dropped, or else fewer are tried at once. An edit may only uncover the next
fault, so a step that gains nothing is followed for as long as it leads on, and then taken back.
"""

import time
from collections.abc import Hashable, Iterator

from irscope.trying import verdicts
from irscope.trying.attempts import Attempt, Identity, Step, identify
from irscope.trying.draft import Draft
from irscope.trying.edit import UNSEEN, Case, Edit, Planner
from irscope.trying.edits import PLANNERS
from irscope.trying.results import Comparer
from irscope.trying.run import Ending, Finding, Run
from irscope.trying.runner import Runner
from irscope.trying.words import clipped, count, duration

RUN_LIMIT = 16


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
        except Exception as error:  # such as a full disk, which must not cost what is proved
            self.cut_short = f"irwhy failed with {clipped(repr(error))}"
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
                elif not step.doubts and verdicts.is_better(step, self.best):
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
        for finding in sorted(self._open_findings(step), key=lambda each: each.topic == "fusion"):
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
        return [each for each in chosen if not each.edit.is_last_resort] or chosen[:1]

    def _open_findings(self, step: Step) -> list[Finding]:
        """A step that gained nothing must not be kept for the cure of an older fault."""
        if step is self.best or step.doubts:
            return step.run.findings
        found = ((each, [identify(each, step.draft)]) for each in step.run.findings)
        return [each for each, own in found if step.cost_of(own) > self.best.cost_of(own)]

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
        if (diff := draft.diff()) in (each.draft.diff() for each in step.path()):
            return self._blame(attempts, "the program was as it had been before")
        if diff not in self.runs:
            self.runs[diff] = self._run(draft, clipped(what))
        trial = Step(draft, self.runs[diff], step, attempts)
        if fault := verdicts.failure(trial.run, self.comparer.expected):
            named = [each for each in attempts if verdicts.is_in_traceback(each, trial)]
            return self._blame(named if len(named) == 1 else attempts, fault)
        alone = [(each, verdicts.judge_alone(each, step, trial)) for each in attempts]
        for attempt, verdict in alone:
            if verdict:
                self._drop(attempt, verdict)
        if any(verdict for _, verdict in alone):
            return None
        if any(why != UNSEEN for _, _, why in trial.doubts):
            return trial  # to be taken back, with the blame where it belongs
        if fault := verdicts.loss(step, trial, self.start) or self._compare(trial):
            return self._blame(attempts, fault)
        return None if self._may_hide_an_idler(trial) else trial

    def _blame(self, suspects: list[Attempt], fault: str) -> Step | None:
        if len(suspects) == 1:
            self._drop(suspects[0], fault)
        else:
            self.runner.progress.say(f"  {fault}, so fewer are tried at once")
        return None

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
        if not all(verdicts.is_lessened(attempt, step, trial) for attempt in trial.attempts):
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
