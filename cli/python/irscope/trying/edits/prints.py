"""Has prints, log calls and warnings run after the graph, wherever compiled code makes them."""

import ast
import re
from collections.abc import Iterator
from itertools import takewhile

from irscope.trying.edit import Case, Edit
from irscope.trying.edits import flow
from irscope.trying.edits.effects import LOG_METHODS, METADATA, Scope, calls_in, holder
from irscope.trying.edits.moves import changing_name, compiled_function, scope_of
from irscope.trying.edits.steps import FRESH, UnsafeError, outermost
from irscope.trying.names import Import, module_name
from irscope.trying.source import Source, Splice

SETTING = "_dynamo.config.reorderable_logging_functions"
REDUCTIONS = {"mean", "sum", "std", "var", "norm", "max", "min", "argmax", "argmin", "any", "all"}


def _reorderable(scope: Scope, call: ast.Call) -> str | None:
    """The function to list in the setting."""
    name = scope.name(call.func)
    if name in ("print", "warnings.warn", *(f"logging.{level}" for level in LOG_METHODS)):
        return name
    is_method = isinstance(call.func, ast.Attribute) and holder(call) in LOG_METHODS
    return f"logging.Logger.{holder(call)}" if is_method and "log" in name.lower() else None


def _scalar_of(node: ast.AST) -> ast.expr | None:
    """`t` for `t.item()`, if it has no dimensions, and so is formatted as its number is."""
    match node:
        case ast.Call(
            func=ast.Attribute(value=ast.Call(args=[], keywords=[]) as whole, attr="item")
        ):
            return whole if holder(whole) in REDUCTIONS else None
    return None


def _respelled(scope: Scope, call: ast.Call) -> Iterator[Splice]:
    """Its arguments as what Dynamo can put off: tensors, constants and f-strings."""
    source, is_print = scope.source, scope.name(call.func) == "print"
    if call.keywords:
        raise UnsafeError("a call with keywords cannot be put off until after the graph")
    first = call.args[0].value if call.args and isinstance(call.args[0], ast.Constant) else ""
    codes = [code for code in re.findall(r"%[-+ #\d.]*(.)", str(first)) if code != "%"]
    for place, argument in enumerate(call.args):
        code = "s" if is_print else dict(enumerate(codes, 1)).get(place)
        parts = [each for each in ast.walk(argument) if isinstance(each, ast.FormattedValue)]
        scalars = {e.value: _scalar_of(e.value) for e in parts if e.conversion == -1}
        if scalar := _scalar_of(argument):
            scalars = {argument: scalar}
        readbacks = [node for node in ast.walk(argument) if scope.is_readback(node)]
        if not all(scalars.get(node) for node in readbacks):  # type: ignore[call-overload]
            raise UnsafeError("it shows a number of a tensor that may have dimensions")
        is_size = holder(argument) in ("shape", "size")
        if (scalar or is_size) and code == "s":
            yield source.replace(argument, _as_text(source, scalar or argument))
        elif not scalar or code in ("f", "e", "g", "d"):
            yield from (
                source.replace(old, source.code(new)) for old, new in scalars.items() if new
            )


def _as_text(source: Source, node: ast.expr) -> str:
    quote = "'" if '"' in source.code(node) else '"'
    return f"f{quote}{{{source.code(node)}}}{quote}"


def _shows_live_value(call: ast.Call) -> bool:
    """Whether a later write into a tensor could change what it shows."""

    def is_settled_or_name(node: ast.expr) -> bool:
        is_new = isinstance(node, ast.Call) and bool(FRESH.fullmatch(holder(node)))
        return is_new or holder(node) in METADATA or isinstance(node, ast.Name)

    found = (each for argument in call.args for each in outermost(argument, is_settled_or_name))
    return any(isinstance(each, ast.Name) for each in found)


def _listing(source: Source, function: str) -> list[Splice]:
    torch, imports = module_name(source)
    module, dot, rest = function.partition(".")
    name, more = module_name(source, module) if dot else (module, [])
    line = f"{torch}.{SETTING}.add({name}{dot}{rest})"
    if line in source.text:
        return []
    top = takewhile(lambda each: not isinstance(each, flow.Closure), source.tree.body)
    needed = [
        each for each in top if isinstance(each, Import) and {torch, name} & {*flow.writes(each)}
    ]
    if not needed:
        return []
    block = takewhile(
        lambda each: isinstance(each, Import),
        source.tree.body[source.tree.body.index(needed[-1]) :],
    )
    return [*imports, *more, source.insert_after(list(block)[-1], f"\n{line}")]


def _put_off(case: Case, only_if_plain: bool) -> Iterator[Edit | str]:
    is_ours = case.finding.key in ("print", "print-options", "logger", "warning", "item")
    found = case.statement() if is_ours and case.finding.topic != "recompile" else None
    call = found[1].value if found and isinstance(found[1], ast.Expr) else None
    function = found and found[0].function_of(found[1])
    if not found or not function or not isinstance(call, ast.Call):
        return
    scope, entry = Scope(found[0], function, set()), compiled_function(case)
    if not (name := _reorderable(scope, call)):
        return
    whole = scope_of(case, *entry) if entry else scope
    try:
        respelled = list(_respelled(scope, call))
    except UnsafeError as reason:
        yield from [str(reason)] * (not only_if_plain)
        return
    if only_if_plain and not _is_plain(case, whole):
        return
    shown = [each for each in calls_in(function, whole.function) if _reorderable(scope, each)]
    writes = any(each.footprint(*each.function.body).writes_tensors for each in (scope, whole))
    if writes and any(map(_shows_live_value, shown)):
        yield from ["a tensor that it shows may be written before the graph ends"] * (
            not only_if_plain
        )
    elif splices := _listing(found[0], name) + respelled:
        yield Edit(f"have {name} run after the graph", splices)


def _is_plain(case: Case, scope: Scope) -> bool:
    """Whether the setting alone ends all of the function's trouble."""
    effects = [call for call in calls_in(scope.function) if scope.effect(call)]
    return (
        not any(map(changing_name, case.run.findings))
        and not any(map(scope.is_readback, ast.walk(scope.function)))
        and all(
            _reorderable(scope, call)
            and not call.keywords
            and isinstance(scope.source.parents[call], ast.Expr)
            and not scope.source.enclosing(call, ast.If)
            and all(isinstance(each, ast.Constant | ast.JoinedStr) for each in call.args)
            for call in effects
        )
    )


def plan_setting_alone(case: Case) -> Iterator[Edit | str]:
    return _put_off(case, only_if_plain=True)


def plan_putting_off(case: Case) -> Iterator[Edit | str]:
    return _put_off(case, only_if_plain=False)
