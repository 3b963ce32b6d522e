"""Breaks that one of Dynamo's settings ends, wherever they are."""

from collections.abc import Iterator

from irscope.trying.edit import Case, Edit
from irscope.trying.names import assign_setting, module_name
from irscope.trying.source import Source, Splice

NUMBERS = "let the graph hold numbers that are read from tensors", "capture_scalar_outputs"
SIZES = "let the graph hold sizes that depend on data", "capture_dynamic_output_shape_ops"
AUTOGRAD = "have autograd's own functions traced", "trace_autograd_ops"
SWITCHES = {
    "item": NUMBERS,
    "data-slice": NUMBERS,
    "mask": SIZES,
    "repeats": SIZES,
    "data-size": SIZES,
    "rnn": ("have recurrent layers traced", "allow_rnn"),
    "autograd-grad": AUTOGRAD,
    "backward": AUTOGRAD,
}


def capturing_numbers(source: Source) -> list[Splice]:
    """For an edit that calls item(), and names torch."""
    setting = assign_setting(source, f"torch._dynamo.config.{NUMBERS[1]}", "True")
    return [*module_name(source)[1], *setting]


def capturing_sizes(source: Source) -> list[Splice]:
    return assign_setting(source, f"torch._dynamo.config.{SIZES[1]}", "True")


def plan_switch(case: Case) -> Iterator[Edit | str]:
    if case.finding.topic == "breaks" and case.finding.key in SWITCHES:
        message, setting = SWITCHES[case.finding.key]
        yield from case.setting(message, f"torch._dynamo.config.{setting}")
