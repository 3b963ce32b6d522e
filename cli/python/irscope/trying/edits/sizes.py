"""Edits for sizes that change from call to call."""

import ast
from collections.abc import Iterator

from irscope.trying.edit import Case, Edit


def plan_dynamic(case: Case) -> Iterator[Edit | str]:
    if case.finding.topic != "recompile" or case.finding.key != "size":
        return
    for use in case.compiles()[:1]:
        frame = case.own_frame(use.stack)
        call = frame and frame[0].call_at(frame[1])
        if frame and call and not use.dynamic:
            for keyword in call.keywords:
                if keyword.arg == "dynamic" and isinstance(keyword.value, ast.Constant):
                    yield Edit("compile for any size", [frame[0].replace(keyword.value, "True")])
