"""Edits for Inductor's kernels. irscope's model of Inductor has found and verified them already."""

import re
from collections.abc import Iterator
from pathlib import Path

from irscope.trying.draft import Draft
from irscope.trying.edit import Case, Edit
from irscope.trying.source import Splice

SETTING = re.compile(r"(torch\._inductor\.config\.[\w.]+) = (\w+)")


def _splices(diff: str, draft: Draft) -> list[Splice]:
    """Empty if it is not of the user's files as the draft has them."""
    splices: list[Splice] = []
    source, number = None, 0
    for line in diff.replace("\ufeff", "").split("\n"):
        if line.startswith("+++ b/"):
            source = draft.source((draft.root / Path(line[6:].rstrip("\t"))).resolve())
        elif hunk := re.match(r"@@ -(\d+)", line):
            number = int(hunk[1])
        elif line[:1] in (" ", "-", "+") and not line.startswith("--- a/"):
            text, is_new = line[1:].rstrip("\r"), line[0] == "+"
            if not source or not (is_new or source.line(number).rstrip("\r\n") == text):
                return []
            start, number = source.line_starts[number - 1], number + (not is_new)
            if line[0] != " ":
                end = source.line_starts[number - 1]
                splices.append(Splice(source.path, start, end, f"{text}\n" * is_new))
    return splices


def _joined(splices: list[Splice]) -> list[Splice]:
    """Neighbours become one, so that their lines keep their order."""
    joined: list[Splice] = []
    for splice in splices:
        if joined and (joined[-1].path, joined[-1].end) == (splice.path, splice.start):
            joined[-1] = joined[-1]._replace(end=splice.end, text=joined[-1].text + splice.text)
        else:
            joined.append(splice)
    return joined


def plan_kernels(case: Case) -> Iterator[Edit | str]:
    for fix in case.finding.json["fixes"] if case.finding.topic == "fusion" else ():
        if not fix["verified"]:
            continue
        if setting := SETTING.fullmatch(fix["python"] or ""):
            yield from case.setting(fix["action"], setting[1], setting[2])
        elif splices := _splices(fix.get("diff", ""), case.draft):
            yield Edit(fix["action"], _joined(splices))
