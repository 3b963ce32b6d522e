"""What a planner is given, and what it gives."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from irscope.trying.draft import Draft
from irscope.trying.names import assign_setting
from irscope.trying.run import Compile, Finding, Place, Run
from irscope.trying.source import Source, Splice

UNSEEN = "the edited lines still did not compile whole, so they could not be checked"


@dataclass(frozen=True)
class Edit:
    """It must be right for inputs that no run has seen. A trial shows only that it helps."""

    message: str  # what it does, as an order with no full stop: "compile for any size"
    splices: Sequence[Splice]
    # Judges the trial, given the draft that ran. It gives a clause if the edit is unsafe after all.
    audit: Callable[[Run, Draft], str | None] | None = None
    changes_dtypes: bool = False  # of results, whose values must still agree
    # As `audit`, for every later trial too. It gives UNSEEN while another fault hides its lines.
    watch: Callable[[Run, Draft], str | None] | None = None
    # It is tried alone, when no other edit is left, and judged by the whole run.
    is_last_resort: bool = False


@dataclass(frozen=True)
class Case:
    """One finding, in the run of a draft."""

    finding: Finding
    run: Run
    draft: Draft

    def statement(self, place: Place | None = None) -> tuple[Source, ast.stmt] | None:
        """That of a place, or else of the finding; None unless it is in the user's own file."""
        place = place or self.finding.place
        source = place and self.draft.source(place.path)
        statement = source.statement_at(place.line) if place and source else None
        return (source, statement) if source and statement else None

    def own_frame(self, stack: Sequence[Place]) -> tuple[Source, Place] | None:
        """The innermost that is in the user's own file."""
        found = ((self.draft.source(place.path), place) for place in stack)
        return next(((source, place) for source, place in found if source), None)

    def compiles(self) -> list[Compile]:
        """The uses of torch.compile that the finding may lie under, the likeliest first."""
        name = self.finding.function.split(".")[-1]
        found = self.statement()
        inner = found and (found[1], found[0].function_of(found[1]))
        lines = {found[0].first_line(node) for node in inner or () if node and found}

        def distance(use: Compile) -> int:
            is_here = found and use.definition and use.definition.path == found[0].path
            if is_here and use.definition and use.definition.line in lines:
                return 0
            return 1 if use.name.split(".")[-1] == name else 2

        by_place = {tuple(use.stack[:1]): use for use in self.run.compiles}
        return sorted(by_place.values(), key=distance)

    def setting(self, message: str, setting: str, value: object = True) -> Iterator[Edit]:
        """Puts it atop the user's file that calls torch.compile, which every process imports."""
        for use in self.compiles():
            if frame := self.own_frame(use.stack):
                if splices := assign_setting(frame[0], setting, str(value)):
                    yield Edit(message, splices)
                return


# It gives the edits that may end a finding, the best first, and nothing for a finding of another
# kind. In place of an edit it may give a clause that says why the obvious one would be wrong.
Planner = Callable[[Case], Iterator[Edit | str]]
