"""Which runs count as having the same results."""

import math
from pathlib import Path

from planning import TALLY

from irscope.trying.results import Comparer
from irscope.trying.run import Call, Process, Run


def run_of(*results, printed="", dtype="float32", logged=()):
    process = Process(Path("journal"), "main")
    for number, numbers in enumerate(results or [[0.0]], 1):
        digest = {"kind": "tensor", "dtype": f"torch.{dtype}", "shape": [len(numbers)]}
        digests = {"result": digest | {"numbers": numbers}}
        process.calls.append(Call("f", None, [], {}, digests, False, 0, TALLY | {"calls": number}))
    process.events = [{"event": "message", "text": text, "calls": 0} for text in logged]
    return Run({process.path: process}, output=printed.encode())


def differences(old, new, again=None, **options):
    comparer = Comparer(old)
    comparer.noise = again and comparer.compare(again).differences
    return [each.text for each in comparer.compare(new, **options).differences]


def test_rounding_is_judged_by_the_dtype():
    assert not differences(run_of([100.0, 0.0]), run_of([100.001, 0.001]))
    assert differences(run_of([100.0]), run_of([100.5])) == [
        "at call 1, result of f has 100.5 in place of 100"
    ]
    assert not differences(run_of([100.0], dtype="bfloat16"), run_of([100.5], dtype="bfloat16"))
    assert differences(run_of([1e6], dtype="int64"), run_of([1e6 + 1], dtype="int64"))


def test_nans_and_infinities_must_stay():
    odd = [math.nan, math.inf, 1.0]
    assert not differences(run_of(odd), run_of(odd))
    assert differences(run_of(odd), run_of([0.0, math.inf, 1.0]))
    assert differences(run_of(odd), run_of([math.nan, math.inf, 2.0]))
    assert differences(run_of([1.0]), run_of([math.nan]))


def test_shapes_dtypes_and_calls_must_stay():
    assert differences(run_of([1.0]), run_of([1.0, 1.0]))
    assert differences(run_of([1.0]), run_of([1.0], [1.0]))
    assert differences(run_of([1.0]), run_of([1.0], dtype="float64"))
    assert not differences(run_of([1.0]), run_of([1.0], dtype="float64"), any_dtype=True)


def test_printed_times_may_differ_and_values_may_not():
    old = run_of(printed="12:00:01 loss 0.6931 in 3.2 s, 41 it/s\n")
    assert not differences(old, run_of(printed="12:07:59 loss 0.6932 in 0.4 s, 307 it/s\n"))
    assert differences(old, run_of(printed="12:00:01 loss 0.6941 in 3.2 s, 41 it/s\n"))
    assert differences(old, run_of(printed=""))
    assert differences(run_of(printed="100000 right"), run_of(printed="100001 right"))


def test_a_message_that_is_no_longer_logged_is_missed():
    assert differences(run_of(logged=["step 1"]), run_of()) == ["it logged 0 lines, and not 1"]


def test_only_what_differs_by_itself_is_excused():
    old, again = run_of(printed="took 5\nloss 1.5\n"), run_of(printed="took 6\nloss 1.5\n")
    assert not differences(old, run_of(printed="took 7\nloss 1.5\n"), again)
    assert differences(old, run_of(printed="took 7\nloss 2.5\n"), again)
    old, again = run_of([1.0], [2.0], [3.0]), run_of([1.0], [5.0], [3.0])
    assert not differences(old, run_of([1.0], [6.0], [7.0]), again)
    assert differences(old, run_of([9.0], [2.0], [3.0]), again)
    assert differences(old, run_of([1.0], [2.0, 2.0], [3.0]), again)


def test_what_only_looks_like_a_number_or_a_time():
    assert differences(run_of(printed="run 3e512"), run_of(printed="run 7e940"))
    assert differences(run_of(printed="top1:45.3"), run_of(printed="top1:52.8"))
    assert not differences(run_of(printed="[00:03<00:09]"), run_of(printed="[00:01<00:04]"))


def test_a_dtype_that_may_change_is_still_noted():
    comparer = Comparer(run_of([1.0], dtype="float16"))
    assert comparer.compare(run_of([1.0]), any_dtype=True).has_other_dtypes
    assert not comparer.compare(run_of([1.0], dtype="float16"), any_dtype=True).has_other_dtypes
