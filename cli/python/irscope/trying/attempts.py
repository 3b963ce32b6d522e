"""What the search keeps track of: edits that it attempts, and the steps to which they lead."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from irscope.trying.draft import Draft
from irscope.trying.edit import Edit
from irscope.trying.results import Comparison
from irscope.trying.run import Finding, Run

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
            if (why := self.objection(attempt.edit.watch))
        ]

    def objection(self, judge: Callable[[Run, Draft], str | None] | None) -> str | None:
        """An edit whose own check fails is not proved."""
        try:
            return judge(self.run, self.draft) if judge else None
        except Exception as error:
            return f"irwhy could not check it ({error!r})"

    def cost_of(self, identities: list[Identity]) -> tuple[float, ...]:
        found = (each for each in self.run.findings if identify(each, self.draft) in identities)
        return tuple(map(sum, zip((0, 0, 0, 0), *(each.cost for each in found), strict=True)))
