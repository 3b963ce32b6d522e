"""Edits for calls that differ in gradients which nothing uses."""

import ast
from collections.abc import Iterator

from irscope.trying.edit import Edit
from irscope.trying.edits import flow, usage
from irscope.trying.edits.cause import Cause, of_recompiles
from irscope.trying.edits.conditions import callee
from irscope.trying.names import full_name, module_name
from irscope.trying.source import Source, Splice


def _is_under_no_grad(source: Source, call: ast.Call) -> bool:
    """By a `with` or a decorator, in the function that makes the call."""
    modes: list[ast.expr] = []
    for node in source.ancestors(call):
        modes += [item.context_expr for item in getattr(node, "items", [])]
        modes += getattr(node, "decorator_list", [])
        if isinstance(node, usage.Body):
            break
    names = [full_name(source, getattr(mode, "func", mode)) for mode in modes]
    names = [name for name in names if "grad" in name or "inference_mode" in name]
    return names[:1] == ["torch.no_grad"]


def _minds_gradients(cause: Cause) -> bool:
    """Whether the function may take some, or turn them on, whatever its caller does."""
    code = cause.function[0].code(cause.function[1]) if cause.function else ""
    return "grad" in code or "backward" in code


@of_recompiles
def plan_gradients(cause: Cause) -> Iterator[Edit | str]:
    if cause.key != "requires-grad" and not cause.advises("ONE_FORM"):
        return
    is_trained = cause.case.run.has_run_backward or cause.case.run.horizons is not None
    is_trained |= any(
        "grad" in source.text.replace("requires_grad", "").replace("no_grad", "")
        or "backward" in source.text
        for source in cause.sources()
    )
    splices: list[Splice] = []
    for name in cause.tensors_that_vary(lambda value: value["requires_grad"]):
        odd = [
            each for each in cause.arguments(name) if any(v["requires_grad"] for v in each.values)
        ]
        is_off = all(_is_under_no_grad(each.source, each.call) for each in odd)
        if is_trained and (not is_off or _minds_gradients(cause)):
            yield f"gradients may have to flow through {name}"
        else:
            splices += [splice for each in odd for splice in usage.append(each, ".detach()")]
    if splices:
        yield Edit("pass it detached, as no gradient flows through it", splices)


def _is_forgetful_evaluation(source: Source, call: ast.Call, statement: ast.stmt) -> bool:
    """Whether it follows eval(), and its result goes straight into a Python number."""
    block = flow.block_of(source, statement)
    earlier = (node for each in block[: block.index(statement)] for node in ast.walk(each))
    called = [callee(node) for node in earlier if isinstance(node, ast.Call)]
    modes = [name for name in called if name in ("train", "eval")]
    around = [callee(node) for node in source.ancestors(call) if isinstance(node, ast.Call)]
    is_number = around[-1:] in (["item"], ["float"]) and "grad" not in around
    is_simple = isinstance(statement, ast.Assign | ast.AugAssign) and source.stands_alone(statement)
    calls = [node for node in ast.walk(statement) if isinstance(node, ast.Call)]
    is_alone = len(calls) == len(around) + sum(
        isinstance(each, ast.Call) for each in ast.walk(call)
    )
    return modes[-1:] == ["eval"] and is_number and is_simple and is_alone


@of_recompiles
def plan_no_grad(cause: Cause) -> Iterator[Edit | str]:
    # The graph that goes is put down to eval mode, since the first such call had gradients.
    function = cause.case.finding.function
    own = [each for each in cause.others() if each.case.finding.function == function]
    is_advised = any(each.advises("NO_GRAD") for each in (cause, *own))
    if not is_advised or not cause.input.endswith(".training") or not cause.function:
        return
    if _minds_gradients(cause):
        return
    splices: list[Splice] = []
    for place in dict.fromkeys(call.stack[0] for call in cause.calls if call.stack):
        found = cause.case.statement(place)
        if not found or not (call := found[0].call_at(place)):
            continue
        source, statement = found
        if _is_forgetful_evaluation(source, call, statement) and not _is_under_no_grad(
            source, call
        ):
            torch, imports = module_name(source)
            inner = f"\n{source.code(statement)}".replace("\n", "\n    ")
            inner = inner.replace("\n", f"\n{source.indent(statement)}", 1)
            splices += [*imports, source.replace(statement, f"with {torch}.no_grad():{inner}")]
    if splices:
        yield Edit("evaluate without gradients here too", splices)
