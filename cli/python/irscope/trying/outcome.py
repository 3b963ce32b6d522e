"""What came of the trials, as the JSON from which irwhy words its answer (cli/why_try.c)."""

import textwrap

from irscope.trying.attempts import Attempt, Step, identify
from irscope.trying.draft import OBSERVED
from irscope.trying.run import Ending, Finding, Json, Run, Tally
from irscope.trying.search import Search
from irscope.trying.words import count, duration, listed

LINES_SHOWN = 6


def _new_lines(attempt: Attempt) -> str:
    """The lines that the edit writes, as they stand if it is made alone."""
    draft = attempt.draft.edited(attempt.edit.splices)
    shown: list[str] = []
    for splice in draft.splices:
        source = draft.source(splice.path)
        if source and splice.text.strip():
            block = textwrap.dedent("".join(map(source.line, draft.lines_of(splice))))
            lines = [line for line in block.splitlines() if line.strip() not in ("", OBSERVED)]
            shown += [line for line in lines if line not in shown]
    return "\n".join(shown[:LINES_SHOWN]) + "\n..." * (len(shown) > LINES_SHOWN)


def _saving(before: Tally, after: Tally) -> str:
    share = 1 - after.bytes / before.bytes
    return f"{share:.0%}" if share >= 0.01 else "slightly"


def _changes(best: Step) -> str:
    before, after = best.path()[0].run.tally, best.run.tally
    unfused = [step.previous for step in best.path()[1:] if step.attempts[0].is_for_kernels]
    saving = _saving(unfused[0].run.tally, after) if unfused and unfused[0] else None

    def change(old: int, new: int, noun: str) -> list[str]:
        return [f"{count(old, noun)} become{'s' * (old == 1)} {new:,}"] * (old != new)

    return listed(
        change(before.failures, after.failures, "failure")
        + change(before.uncompiled, after.uncompiled, "uncompiled frame")
        + change(before.graphs, after.graphs, "graph")
        + change(before.breaks, after.breaks, "graph break")
        + [f"its kernels move {saving} fewer bytes"] * bool(saving)
    )


def _verdict(search: Search) -> list[str]:
    start, best, noise = search.start.run, search.best, search.comparer.noise
    judged = search.comparer.expected  # that is the run without compiling, if the first failed
    runs = count(search.runner.count, "run")
    if best is search.start:
        sentences = [f"No edit worked, in {runs}." if search.dropped else "No edit was tried."]
        if not any(finding.topic in search.topics for finding in start.findings):
            sentences = ["There is nothing to fix."]
    else:
        sentences = [f"With the patch, {_changes(best)} ({runs})."]
        same = "the same" if best.comparison.is_exact else "the same up to rounding"
        if compared := best.comparison.summary():
            sentences.append(f"What was compared is {same}: {compared}.")
        else:
            sentences.append("No values could be compared, so check its results yourself.")
        if best.comparison.has_other_dtypes:
            sentences.append("Some results now have another dtype.")
    if best is not search.start and any(start.events("inductor_draws")):
        sentences.append(
            "That was under fallback_random: without it, a seed may draw other numbers."
        )
    if noise:
        sentences.append(f"Two unedited runs already differ, which was left out: {noise[0].text}.")
    if judged.horizons:
        why = "it had stopped compiling" if judged.ending == Ending.SHOWN_ENOUGH else "time was up"
        why = "it was interrupted" if judged.ending == Ending.INTERRUPTED else why
        sentences.append(
            f"The program was stopped after {duration(judged.seconds)}, as {why}: its first"
            f" {count(max(judged.horizons.values()), 'call')} of compiled code were judged."
        )
    if search.cut_short:
        sentences.append(f"Not all was tried, since {search.cut_short}.")
    return sentences


def _fix(attempt: Attempt, finding: Finding, best: Step) -> Json:
    is_left = any(best.cost_of([identify(finding, attempt.draft)]))
    return {
        "message": attempt.edit.message,
        "python": _new_lines(attempt) or None,
        "effect": "That lessens it" if is_left else None,
        "is_compared": bool(best.comparison.summary()),
    }


def _entries(search: Search) -> list[Json]:
    """The first run's findings, and then those that edits uncovered."""
    entries: dict[object, Json] = {}
    fixes = [
        (identify(finding, attempt.draft), _fix(attempt, finding, search.best))
        for step in search.best.path()
        for attempt in step.attempts
        for finding in attempt.findings[:1]
    ]
    for step in search.best.path():
        seen = {entry["identity"] for entry in entries.values()}
        for finding in step.run.findings:
            identity = identify(finding, step.draft)
            own = [fix for mended, fix in fixes if mended == identity]
            if identity in seen or (
                step is not search.start and not own and step is not search.best
            ):
                continue
            place = finding.place and step.draft.original_place(finding.place)
            location = f"{place.path}:{place.line}" if place and step.previous else None
            entries[finding] = finding.json | {
                "identity": identity,
                "topic": finding.topic,
                "location": location or finding.json["location"],
                "is_uncovered": step is not search.start,
                "is_gone": not any(search.best.cost_of([identity])) and any(finding.cost),
                "fixes": own,
                "has_failed": identity in search.failed,
                "remarks": search.remarks.get(identity, []),
            }
    return [entry | {"identity": None} for entry in entries.values()]


def _figures(run: Run) -> Json:
    """A recompile is a graph beyond the first of its frame."""
    frames = [
        (path, event["frame"])
        for path, process in run.journals.items()
        for event in process.events
        if event["event"] == "graph"
    ]
    return run.tally._asdict() | {"recompiles": len(frames) - len(set(frames))}


def describe(search: Search) -> Json:
    return {
        "verdict": " ".join(_verdict(search)),
        "runs": search.runner.count,
        "before": _figures(search.start.run),
        "after": _figures(search.best.run),
        "findings": _entries(search),
    }
