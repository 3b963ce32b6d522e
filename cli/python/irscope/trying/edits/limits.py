"""Raises the limit on recompiles, for cases that the run shows to be finite."""

import ast
import collections
import itertools
from collections.abc import Hashable, Iterator

from irscope.trying.draft import Draft
from irscope.trying.edit import Edit
from irscope.trying.edits import libraries, symbols
from irscope.trying.edits.cause import Cause, of_recompiles
from irscope.trying.run import Json, Run
from irscope.trying.source import Splice

NAMES = ("recompile_limit", "cache_size_limit")
DEFAULT_ACCUMULATED = 256
ENDLESS = "its cases do not come round again, so a higher limit would only be hit later"


def _kind(value: Json) -> Hashable:
    """What a guard may tell it by."""
    is_object = not {"value", "dtype", "items"} & set(value)
    items = tuple((key, _kind(item)) for key, item in value.get("items", {}).items())
    traits = (repr(value.get(key)) for key in ("type", "value", "dtype", "shape", "length"))
    return *traits, items, is_object and value["id"]


def _cases(cause: Cause) -> list[Hashable]:
    """That of each call, by the argument to blame, or else by all."""
    names = [cause.input] if cause.input in cause.values else list(cause.values)
    return [
        tuple(_kind(call.arguments[name]) for name in names if name in call.arguments)
        for call in cause.calls
    ]


def _come_round(cases: list[Hashable]) -> bool:
    """Whether at least half of them return, after some other."""
    visits = collections.Counter(case for case, _ in itertools.groupby(cases))
    return 2 * sum(count > 1 for count in visits.values()) >= len(visits)


def _raise_to(cause: Cause, hit: int, limit: int) -> list[Splice]:
    given = [
        source.replace(node.value, str(limit))
        for source in cause.sources()
        for node in ast.walk(source.tree)
        if isinstance(node, ast.keyword)
        and node.arg in NAMES
        and getattr(node.value, "value", None) == hit
    ]
    settings: dict[str, object] = {}
    for prefix, default in (("", 0), ("accumulated_", DEFAULT_ACCUMULATED)):
        names = [f"{symbols.CONFIG}.{prefix}{name}" for name in NAMES]
        own = {
            name: getattr(value, "value", 0)
            for source in cause.sources()
            for name in names
            for value in symbols.assigned_values(source, name)
        }
        name, value = next(iter(own.items()), (names[0], default))
        if not isinstance(value, int) or value < limit:
            settings[name] = limit
    return given or symbols.assign_settings(cause, settings)


@of_recompiles
def plan_limit(cause: Cause) -> Iterator[Edit | str]:
    hit = cause.case.finding.record.get("limit")
    if not hit or not cause.uses:
        return
    cases = _cases(cause)
    count = len(set(cases))
    is_in_arguments = count > hit and cause.input.partition("[")[0] in cause.values
    if is_in_arguments and not _come_round(cases):
        yield ENDLESS
        return
    if not is_in_arguments and cause.advises("MODULE_INTS", "MODULE_SIZES", "APPEND_OUTSIDE"):
        return
    definition = cause.uses[0].definition

    def audit(run: Run, _: Draft) -> str | None:
        """Where no argument shows the cases, a long calm after the last compilation does."""
        name = cause.uses[0].name if definition else None
        compiled = [call.has_compiled for call in run.calls if name in (None, call.name)]
        calm = len(list(itertools.takewhile(lambda has: not has, reversed(compiled))))
        is_finite = is_in_arguments or 2 * calm >= sum(compiled)
        return None if is_finite else "it still compiled to the end, so its cases may be endless"

    least = max(count if is_in_arguments else 4 * hit, hit + 1, 8)
    # A break makes a library's shared wrappers compile once for each module, until it is mended.
    is_last_resort = libraries.has_breaks(cause.case)
    first = 1 << (least - 1).bit_length()
    for limit in (first, 4 * first):
        if splices := _raise_to(cause, hit, limit):
            message = f"raise the limit to {limit}, as its cases come round again"
            yield Edit(message, splices, audit, is_last_resort=is_last_resort)
