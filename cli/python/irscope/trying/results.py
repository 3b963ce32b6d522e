"""Whether two runs gave the same results: from the compiled functions, and in what they printed."""

import decimal
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from irscope.trying.run import Call, Json, Run
from irscope.trying.words import clipped, count, listed

# Of the largest element. Another fusion rounds in other places.
TOLERANCES = {"float64": 1e-9, "float": 1e-4, "float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}
TOLERANCES |= {"complex64": 1e-4, "complex128": 1e-9}

NUMBER = r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?"
WORD = re.compile(rf"{NUMBER}|[^\W\d]+")
# What differs from run to run by its nature: times, rates, memory and addresses.
PASSING = re.compile(
    rf"{NUMBER} ?(?:[nuµm]?s|secs?|seconds?|mins?|[kKMGT]i?B|\w+/s(?:ec)?|s/it|warnings?)\b"
    r"|\d+:\d\d:\d\d(?:[.,]\d+)?|\d+:[0-5]\d(?!\.?\d)|\d{4}-\d\d-\d\d|0x[0-9a-f]{6,}"
)


class Difference(NamedTuple):
    where: tuple[str | int, ...]  # a process and a call, or a stream, a line and a word
    text: str
    is_of_value: bool  # and not of a shape, a type or a number of calls, which no noise excuses


@dataclass
class Comparison:
    differences: list[Difference] = field(default_factory=list)
    calls: int = 0  # whose values were compared
    lines: int = 0
    is_exact: bool = True
    has_other_dtypes: bool = False

    def summary(self) -> str:
        parts = [f"the results of {count(self.calls, 'call')}"] * bool(self.calls)
        return listed(parts + [f"{count(self.lines, 'printed line')}"] * bool(self.lines))


class Comparer:
    def __init__(self, expected: Run) -> None:
        self.expected = expected
        self.noise: list[Difference] | None = None  # between two unedited runs, once that is known

    def compare(self, actual: Run, any_dtype: bool = False) -> Comparison:
        result = Comparison()
        for name, process in self.expected.processes.items():
            other = actual.processes.get(name)
            ours = _sampled(process.calls, self.expected.horizon(name))
            theirs = _sampled(other.calls if other else [], self.expected.horizon(name))
            if len(ours) != len(theirs):
                text = "the compiled functions were called another number of times"
                result.differences.append(
                    Difference((name, min(len(ours), len(theirs))), text, True)
                )
            for old, new in zip(ours, theirs, strict=False):
                self._compare_call(name, old, new, any_dtype, result)
        for stream in ("printed", "logged"):
            self._compare_text(stream, actual, result)
        result.differences = [each for each in result.differences if not self._is_noise(each)]
        return result

    def _is_noisy_call(self, process: str, number: int) -> bool:
        """From the first that differs on, since later calls take up its results."""
        return any(
            each.where[0] == process and int(each.where[1]) <= number for each in self.noise or ()
        )

    def _has_noisy_calls(self) -> bool:
        return any(each.where[0] not in ("printed", "logged") for each in self.noise or ())

    def _is_noise(self, difference: Difference) -> bool:
        where = difference.where
        if where[0] not in ("printed", "logged"):
            is_shaky = difference.is_of_value or any(
                not each.is_of_value for each in self.noise or ()
            )
            return is_shaky and self._is_noisy_call(str(where[0]), int(where[1]))
        if difference.is_of_value and self._has_noisy_calls():
            return True
        return any(each.where == where[: len(each.where)] for each in self.noise or ())

    def _compare_call(
        self, process: str, old: Call, new: Call, any_dtype: bool, result: Comparison
    ) -> None:
        ours, theirs = old.results or {}, new.results or {}
        has_numbers = any("numbers" in digest for digest in ours.values())
        result.calls += has_numbers and not self._is_noisy_call(process, old.number)
        for path in {**ours, **theirs}:
            result.is_exact &= repr(ours.get(path)) == repr(theirs.get(path))
            dtypes = {each.get(path, {}).get("dtype") for each in (ours, theirs)}
            result.has_other_dtypes |= len(dtypes - {None}) > 1
            if fault := _compare_digests(ours.get(path), theirs.get(path), any_dtype):
                text = f"at call {old.number}, {path} of {old.name} {fault[0]}"
                result.differences.append(Difference((process, old.number), text, fault[1]))
                return

    def _compare_text(self, stream: str, actual: Run, result: Comparison) -> None:
        ours, theirs = (_lines(run, stream) for run in (self.expected, actual))
        if self.expected.horizons and len(self.expected.processes) > 1 and stream == "printed":
            return  # the processes share the stream, and were stopped at no common line
        if not self._has_noisy_calls() and not any(
            each.where == (stream,) for each in self.noise or ()
        ):
            result.lines += len(ours)
        if len(ours) != len(theirs):
            text = f"it {stream} {count(len(theirs), 'line')}, and not {len(ours)}"
            result.differences.append(Difference((stream,), text, False))
            return
        for number, (old, new) in enumerate(zip(ours, theirs, strict=True)):
            for place, (a, b) in enumerate(itertools.zip_longest(_words(old), _words(new))):
                result.is_exact &= a == b
                are_numbers = all(re.fullmatch(NUMBER, word or "") for word in (a, b))
                if a != b and not (are_numbers and _are_close_as_printed(a, b)):
                    text = f"it {stream} {clipped(new, 60)!r}, and not {clipped(old, 60)!r}"
                    result.differences.append(
                        Difference((stream, number, place), text, are_numbers)
                    )


def _sampled(calls: list[Call], horizon: int | None) -> list[Call]:
    return [
        call for call in calls if call.results is not None and call.number <= (horizon or math.inf)
    ]


def _compare_digests(
    old: Json | None, new: Json | None, any_dtype: bool
) -> tuple[str, bool] | None:
    if not old or not new:
        return "is missing" if old else "is new", False
    for key in ("kind", "shape") if any_dtype else ("kind", "shape", "dtype"):
        if old.get(key) != new.get(key):
            return f"is {new.get(key)}, and not {old.get(key)}", False
    ours, theirs = old.get("numbers", []), new.get("numbers", [])
    tolerance = max(TOLERANCES.get(each.get("dtype", "").split(".")[-1], 0) for each in (old, new))
    scale = max((abs(number) for number in ours if math.isfinite(number)), default=0)
    for a, b in zip(ours, theirs, strict=False):
        if repr(a) != repr(b) and not abs(a - b) <= tolerance * scale:
            return f"has {b:.6g} in place of {a:.6g}", True
    return None


def _words(line: str) -> list[str]:
    return WORD.findall(PASSING.sub(" ", line))


def _are_close_as_printed(old: str, new: str) -> bool:
    """A rounding may also tip the last digit that is shown."""
    if not re.search("[.e]", old) or re.search(r"e[-+]?\d{3}", old):  # or a piece of a hash
        return False
    last_digit = 10.0 ** int(decimal.Decimal(old).as_tuple().exponent)
    tipped = last_digit * 1.01 if abs(float(old)) > 100 * last_digit else 0
    return abs(float(old) - float(new)) <= max(tipped, TOLERANCES["float32"] * abs(float(old)))


def _messages(run: Run) -> Iterator[str]:
    for name, process in run.processes.items():
        for event in process.events:
            if event["event"] == "message" and event["calls"] < (run.horizon(name) or math.inf):
                yield event["text"]


def _lines(run: Run, stream: str) -> list[str]:
    if stream == "logged":
        return list(_messages(run))
    sampled = (_sampled(each.calls, run.horizon(name)) for name, each in run.processes.items())
    ends = [calls[-1].printed for calls in sampled if calls]
    output = run.output[: max(ends, default=0)] if run.horizons else run.output
    # A progress bar writes over itself as often as time allows.
    lines = [
        line.rstrip("\r").split("\r")[-1] for line in output.decode(errors="replace").split("\n")
    ]
    lines = [line for line in lines if line.strip()]
    return sorted(lines, key=_words) if len(run.processes) > 1 else lines
