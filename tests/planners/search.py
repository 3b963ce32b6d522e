"""The search, against a made-up program whose every line says what a run finds there."""

import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from planning import TALLY, changed_lines

from irscope.trying import outcome, search, verdicts
from irscope.trying.attempts import Step
from irscope.trying.draft import Draft
from irscope.trying.edit import Edit
from irscope.trying.run import Call, Ending, Finding, Process, Run

# A line `fault = "a b"` is a break, whose edits write a, or else b. These have effects:
CRASH, WRONG, LAZY, NOISY, STOP = "crash", "wrong", "lazy", "noisy", "stop"


def plan(case):
    source, statement = case.statement()
    for word in statement.value.value.split():
        is_fault = word.startswith("fault")
        code = f"fault = {word.partition(':')[2]!r}" if is_fault else f"done = {word!r}"
        splices = [source.replace(statement, code)]
        if word.startswith("fault_below"):
            splices = [source.replace(statement, f"pass\n{code.replace('fault', 'fault2', 1)}")]
        watch = (lambda *_: 1 / 0) if word == "buggy" else None
        yield Edit(f"write {word}", splices, watch=watch, is_last_resort=word == "last")


class FakeRunner:
    def __init__(self, path):
        self.path, self.count = path, 0
        self.job = SimpleNamespace(is_interrupted=False, deadline=float("inf"))
        self.progress = SimpleNamespace(say=lambda text: None)

    def run_again(self, draft, *_):
        self.count += 1
        lines = draft.source(self.path).text.splitlines()
        done = {word for word in (CRASH, WRONG, LAZY, NOISY, STOP) if f"done = '{word}'" in lines}
        if "done = 'full'" in lines:
            raise OSError("No space left on device")
        cost = {"failures": 0, "uncompiled": 0, "compiles": 0, "breaks": 1, "bytes": 0}
        findings = [
            Finding(
                {
                    "topic": "breaks",
                    "key": line.split()[0],
                    "location": f"{self.path}:{number}",
                    "cost": cost,
                }
            )
            for number, line in enumerate(lines, 1)
            if line.startswith("fault")
        ]
        value = 1.0 + (WRONG in done) + self.count * (NOISY in done)
        tally = TALLY | {"calls": 1, "operators_run": 1 if LAZY in done else 10}
        results = {"result": {"kind": "number", "dtype": "float", "numbers": [value]}}
        call = Call("f", None, [], {}, results, True, 0, tally)
        ending = Ending.INTERRUPTED if STOP in done else Ending.EXITED
        journals = {self.path: Process(self.path, "main", calls=[call])}
        return Run(
            journals,
            ending,
            status=int(CRASH in done),
            findings=findings,
            is_understood="done = 'garbled'" not in lines,
        )


def try_lines(*lines):
    """Gives the patch's new lines, the number of runs, and the verdict."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(search, "PLANNERS", [plan]):
        draft = Draft(Path(folder).resolve())
        path = draft.root / "program.py"
        path.write_text("".join(f"{line}\n" for line in lines))
        runner = FakeRunner(path)
        trials = search.Search(runner, Step(draft, runner.run_again(draft)), ["breaks"])
        trials.run()
        changed = changed_lines(trials.best.draft.diff().decode()).splitlines()
        added = [line[1:] for line in changed if line.startswith("+")]
        return added, runner.count, outcome.describe(trials)["verdict"]


def test_independent_edits_take_one_run():
    added, runs, verdict = try_lines("fault = 'a'", "fault = 'b'", "fault = 'c'")
    assert (added, runs) == (["done = 'a'", "done = 'b'", "done = 'c'"], 2)
    assert "3 graph breaks become 0" in verdict and "is the same" in verdict


def test_no_run_is_spent_without_an_edit():
    assert try_lines("fault = ''")[:2] == ([], 1)


def test_an_edit_that_does_harm_gives_way_to_the_next():
    for harm in (CRASH, WRONG, LAZY):
        assert try_lines("fault = 'a'", f"fault = '{harm} b'")[0] == ["done = 'a'", "done = 'b'"]
        assert try_lines(f"fault = '{harm}'", "fault = 'b'")[0] == ["done = 'b'"]


def test_an_edit_that_gains_nothing_is_left_out():
    assert try_lines("fault = 'fault:'", "fault = 'b'")[0] == ["done = 'b'"]


def test_a_fault_that_an_edit_uncovers_is_mended_too():
    assert try_lines("fault = 'fault_below:a'")[:2] == (["pass", "done = 'a'"], 3)


def test_an_edit_that_only_moves_a_fault_is_taken_back():
    assert try_lines("fault = 'fault_below: b'")[0] == ["done = 'b'"]
    assert try_lines("fault = 'a'", "fault = 'fault_below:'")[0] == ["done = 'a'"]
    assert try_lines("fault = 'fault_below:'", "fault = 'a'")[0] == ["done = 'a'"]
    assert try_lines("fault = 'a'", f"fault = 'fault_below:{CRASH}'")[0] == ["done = 'a'"]


def test_runs_that_differ_by_themselves_prove_less():
    added, runs, verdict = try_lines(f"done = '{NOISY}'", "fault = 'a'")
    assert (added, runs) == (["done = 'a'"], 3)
    assert "No values could be compared" in verdict and "already differ" in verdict


def test_an_interruption_keeps_what_is_proved():
    added, _, verdict = try_lines("fault = 'a'", f"fault = 'fault: {STOP}'")
    assert "interrupted" in verdict and f"done = '{STOP}'" not in added
    added, _, verdict = try_lines("fault = 'a'", f"fault = 'fault_below:{STOP}'")
    assert "done = 'a'" in added and "interrupted" in verdict


def test_a_planner_that_fails_costs_only_its_own_edit():
    assert try_lines("fault = 1", "fault = 'b'")[0] == ["done = 'b'"]


def test_an_edit_that_cannot_be_checked_is_not_kept():
    for harm in ("buggy", "garbled"):
        assert try_lines(f"fault = '{harm} b'")[0] == ["done = 'b'"]


def test_a_failure_of_the_search_keeps_what_is_proved():
    added, _, verdict = try_lines("fault = 'a'", "fault = 'fault_below:full'")
    assert "done = 'a'" in added and "No space left" in verdict


def test_a_last_resort_is_tried_alone_after_the_others():
    added, runs, _ = try_lines("fault = 'last'", "fault = 'a'", "fault = 'b'")
    assert (added, runs) == (["done = 'last'", "done = 'a'", "done = 'b'"], 3)


def test_an_exception_of_pytorchs_is_named_whatever_it_is_called():
    error = "torch.fx.shapes.GuardOnData: could not guard"
    crashed = Run(status=1, errors=f"Traceback:\n{error}\ntorch._check(u0)\n")
    assert verdicts.failure(crashed, Run()) == f"it failed with {error}"
