"""Passes a tensor contiguous, where it arrives in several layouts."""

from collections.abc import Callable, Iterator

from irscope.trying.edit import Edit
from irscope.trying.edits import usage
from irscope.trying.edits.cause import Argument, Cause, of_recompiles
from irscope.trying.names import module_name
from irscope.trying.run import Json
from irscope.trying.source import Splice


def _is_contiguous(value: Json, minds_ones: bool = False) -> bool:
    """contiguous() passes over the stride of a size of 1, but a guard does not."""
    expected = 1
    for size, stride in reversed(list(zip(value["shape"], value["strides"], strict=True))):
        if stride != expected and (size != 1 or minds_ones):
            return False
        expected *= max(size, 1)
    return True


def _at_calls(
    cause: Cause, name: str, is_odd: Callable[[Json], bool], suffix: Callable[[Argument], str]
) -> list[Splice]:
    """Only where an odd one was passed."""
    odd = [argument for argument in cause.arguments(name) if any(map(is_odd, argument.values))]
    return [splice for argument in odd for splice in usage.append(argument, suffix(argument))]


@of_recompiles
def plan_strides(cause: Cause) -> Iterator[Edit | str]:
    is_about_strides = cause.key == "stride" or ".stride()" in cause.guard
    if not is_about_strides and not cause.advises("CONTIGUOUS", "FRESH_COPY", "ONE_FORM"):
        return

    def is_odd(value: Json) -> bool:
        return not _is_contiguous(value, minds_ones=True)

    def suffix(argument: Argument) -> str:
        if not any(is_odd(value) and _is_contiguous(value) for value in argument.values):
            return ".contiguous()"
        return f".clone(memory_format={module_name(argument.source)[0]}.contiguous_format)"

    splices: list[Splice] = []
    for name in cause.tensors_that_vary(lambda value: tuple(value["strides"])):
        own = _at_calls(cause, name, is_odd, suffix)
        if own and (why := usage.why_not_copied(cause, name)):
            yield why
        else:
            splices += own
    if splices:
        yield Edit("pass it contiguous", splices)
