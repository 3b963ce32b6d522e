"""Breaks inside an installed library. Its files stay as they are, so the cure is in the user's."""

import ast
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from irscope.trying.edit import Case, Edit
from irscope.trying.edits import flow
from irscope.trying.names import Import, fresh_name, full_name, imported_names, module_name
from irscope.trying.run import Place, read_place
from irscope.trying.source import Source, Splice

NESTED = "torch._dynamo.config.nested_graph_breaks"
WRAPPER = "TracedLogger"
WRAPPER_BODY = '''
    """Gives a once-only message while compiling, so that it does not break the graph."""

    def __init__(self, logger):
        self.logger = logger

    def __getattr__(self, name):
        return getattr(self.logger, name)

    @{torch}.compiler.assume_constant_result
    def {method}(self, *args):
        self.logger.{method}(*args)'''


def _origin(case: Case) -> Place | None:
    """The line at which the graph breaks, if that is not the user's."""
    place = case.finding.topic == "breaks" and read_place(case.finding.record.get("location"))
    return place if place and not case.draft.source(place.path) else None


def has_breaks(case: Case) -> bool:
    return any(_origin(replace(case, finding=each)) for each in case.run.findings)


def _module_path(path: Path) -> list[str]:
    packages = itertools.takewhile(lambda folder: (folder / "__init__.py").exists(), path.parents)
    names = [*(folder.name for folder in packages)][::-1]
    return names if path.stem == "__init__" else [*names, path.stem]


def _logging_call(place: Place) -> tuple[str, str, ast.Call] | None:
    """The logger and its method, if the line is only a call of one that its module holds."""
    try:
        library = Source(place.path, place.path.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return None
    match statement := library.statement_at(place.line):
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(logger), method)) as call):
            function = library.function_of(statement)
            is_global = function and logger not in flow.local_names(function)
            if is_global and logger in flow.writes(library.tree):
                return logger, method, call
    return None


def _is_once_only(method: str, call: ast.Call) -> bool:
    """Dynamo guards what a text is made of, so each new message is traced, and thereby given."""
    is_text = all(isinstance(each, ast.Constant | ast.JoinedStr) for each in call.args)
    return method.endswith("_once") and is_text and not call.keywords


def _is_preamble(source: Source, statement: ast.stmt) -> bool:
    target = statement.targets[0] if isinstance(statement, ast.Assign) else None
    is_setting = target and full_name(source, target).startswith("torch.")
    return isinstance(statement, Import) or bool(is_setting)


def _wrap_logger(source: Source, module: list[str], logger: str, method: str) -> list[Splice]:
    body = source.tree.body
    start = next((at for at, each in enumerate(body) if isinstance(each, Import)), len(body))
    preamble = list(itertools.takewhile(lambda each: _is_preamble(source, each), body[start:]))
    rest = body[start + len(preamble) :]
    if not rest:
        return []
    torch, splices = module_name(source)
    known = {meaning: name for name, meaning in imported_names(source).items()}
    name = known.get(".".join(module))
    if name not in flow.writes(*preamble):
        name = fresh_name(source, module[-1])
        origin = f"from {'.'.join(module[:-1])} " * (len(module) > 1)
        line = f"{origin}import {module[-1]}{f' as {name}' * (name != module[-1])}"
        last_import = [each for each in preamble if isinstance(each, Import)][-1]
        splices.append(source.insert_after(last_import, line))
    members = WRAPPER_BODY.format(torch=torch, method=method)
    classes = (each for each in rest if isinstance(each, ast.ClassDef))
    made = next((each for each in classes if source.code(each).endswith(members)), None)
    wrapper = made.name if made else fresh_name(source, WRAPPER)
    wrapping = f"{name}.{logger} = {wrapper}({name}.{logger})"
    if wrapping in source.text:
        return []
    if made:
        return [*splices, source.insert_before(rest[rest.index(made) + 1], wrapping)]
    definition = source.insert_before(rest[0], f"\nclass {wrapper}:{members}\n\n")
    return [*splices, definition, source.insert_before(rest[0], f"{wrapping}\n")]


def plan_logger(case: Case) -> Iterator[Edit | str]:
    place = _origin(case) if case.finding.key == "logger" else None
    found = place and _logging_call(place)
    if not place or not found:
        return
    logger, method, call = found
    if not _is_once_only(method, call):
        yield "the library may log this at every call, and a graph would lose the message"
        return
    frames = (case.own_frame(use.stack) for use in case.compiles())
    for source, _ in itertools.islice(filter(None, frames), 1):
        if splices := _wrap_logger(source, _module_path(place.path), logger, method):
            yield Edit("give the library's once-only messages while compiling", splices)


def plan_nested_breaks(case: Case) -> Iterator[Edit | str]:
    """A break that stays also cuts each function on the way down to it, unless this is set."""
    if _origin(case) and case.finding.json["count"] > 1:
        for edit in case.setting("resume inside the function that breaks", NESTED):
            yield Edit(edit.message, edit.splices, is_last_resort=True)
