"""Edits that keep an assert, or an `if bad: raise`, as a check inside the graph."""

import ast
import builtins
import json
import re
from collections.abc import Iterator

from irscope.trying.edit import Case, Edit
from irscope.trying.edits import flow, purity
from irscope.trying.edits.choices import watching
from irscope.trying.edits.conditions import Conditions, callee, is_either, is_symbolic, split
from irscope.trying.edits.spelling import UnsafeError, dedented, restate, step_of
from irscope.trying.graphs import Graph, Node, Region, Sight
from irscope.trying.names import module_name
from irscope.trying.run import Place
from irscope.trying.source import Source

EXPECTERS = {"raises", "assertRaises", "assertRaisesRegex", "suppress"}
# Python itself catches these, from such methods as __getitem__.
SIGNALS = {"IndexError", "KeyError", "AttributeError"}
FAULT = re.compile(r"\w*(Error|Exception)")


def _raise_of(statement: ast.stmt) -> ast.Raise | None:
    sides = [statement.body, statement.orelse] if isinstance(statement, ast.If) else []
    return next((side[0] for side in sides if side and isinstance(side[0], ast.Raise)), None)


def is_check(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assert) or bool(_raise_of(statement))


def _catchers(source: Source) -> Iterator[tuple[ast.stmt, list[str]]]:
    for node in ast.walk(source.tree):
        kinds: list[ast.AST] = []
        if isinstance(node, ast.Try):
            kinds = [each.type or ast.Name("BaseException") for each in node.handlers]
        elif isinstance(node, ast.With):
            kinds = [each for each in node.items if callee(each.context_expr) in EXPECTERS]
        parts = (part for kind in kinds for part in ast.walk(kind))
        if kinds and isinstance(node, ast.stmt):
            yield node, [getattr(part, "attr", None) or getattr(part, "id", "") for part in parts]


def _refuse_if_caught(case: Case, source: Source, statement: ast.stmt, error: str) -> None:
    """The graph raises RuntimeError, and on a GPU one from which there is no going on."""
    function = source.function_of(statement)
    is_own = any(getattr(node, "name", "") == error for node in source.tree.body)
    is_signal = error in SIGNALS and function and function.name.startswith("__")
    if is_signal or not (is_own or FAULT.fullmatch(error)):
        raise UnsafeError(f"its {error or 'exception'} may be meant for a caller to catch")
    places = {place for call in case.run.calls for place in call.stack}
    places |= {call.definition for call in case.run.calls if call.definition}
    places.add(Place(source.path, statement.lineno))
    bases = [kind.__name__ for kind in getattr(getattr(builtins, error, Exception), "__mro__", ())]
    for each in filter(None, map(case.draft.source, {place.path for place in places})):
        for node, names in _catchers(each):
            lines = range(node.lineno, (node.end_lineno or 0) + 1)
            is_around = any(place.path == each.path and place.line in lines for place in places)
            is_around |= bool(each.function_of(node)) and each is source
            is_wide = bool({*bases, "RuntimeError"} & set(names))
            if error in names or (is_around and is_wide) or (error not in bases and is_around):
                raise UnsafeError(f"the program may catch this {error}, at line {node.lineno}")


def _constant_text(source: Source, message: ast.expr | None, default: str) -> str:
    """The graph can hold no message that is made of values."""
    if message and isinstance(getattr(message, "value", None), str):
        code = source.code(message)
        return f"({code})" if "\n" in code else code
    parts = message.values if isinstance(message, ast.JoinedStr) else []
    texts = [str(part.value) if isinstance(part, ast.Constant) else "..." for part in parts]
    nodes = flow.walk_scope(message) if message else ()
    strings = (node.value for node in nodes if isinstance(node, ast.Constant))
    text = "".join(texts) or next((each for each in strings if isinstance(each, str)), default)
    is_single = message and source.code(message).lstrip("fr(").startswith("'")
    return repr(text) if is_single else json.dumps(text, ensure_ascii=False)


def _judge_operands(sight: Sight, graph: Graph, inside: list[Node]) -> Iterator[str]:
    """`and` and `or` no longer skip their second operands."""
    computed = [node for node in inside if node.dtype]
    yield from purity.speculation_faults(sight, graph, computed, set())


def check_edit(case: Case, source: Source, statement: ast.stmt) -> Edit | None:
    assert isinstance(statement, ast.If | ast.Assert)
    test, thrown, (torch, imports) = statement.test, _raise_of(statement), module_name(source)
    static, dynamic = split(source, test)
    if not dynamic:
        return None
    conditions, lines = Conditions(source), []
    if isinstance(statement, ast.Assert):
        error, message, is_negated = "AssertionError", statement.msg, False
    else:
        assert thrown
        error = callee(thrown.exc) if isinstance(thrown.exc, ast.Call) else ast.unparse(thrown)[6:]
        error = error.rpartition(".")[2]
        message = next(iter(getattr(thrown.exc, "args", [])), None)
        is_negated = thrown is statement.body[0]
    _refuse_if_caught(case, source, statement, error)
    text = _constant_text(source, message, error)
    if not static and all(is_symbolic(source, part) for part in dynamic) and not dynamic[1:]:
        code = f"{torch}.sym_not({source.code(test)})" if is_negated else source.code(test)
        lines = [f"{torch}._check({code}, lambda: {text})"]
    elif isinstance(statement, ast.Assert):
        lines = [f"assert {conditions.tensor(test)}{f', {text}' * bool(message)}"]
    elif static and is_negated and not is_either(test):
        check = f"{torch}._assert_async({conditions.joined(dynamic, False, True)}, {text})"
        lines = [f"if {conditions.python(static, False)}:", step_of(source, statement) + check]
    else:
        lines = [f"{torch}._assert_async({conditions.tensor(test, is_negated)}, {text})"]
    if isinstance(statement, ast.If):
        lines += dedented(source, statement.orelse if is_negated else statement.body)
    if lines == [source.code(statement)]:
        return None
    watch = None
    if dynamic[1:]:
        purity.refuse_speculation(source, *dynamic[1:])
        watch = watching(Region.of(case.draft, source, statement), _judge_operands, False)
    splices = [*imports, restate(source, [statement], lines)]
    return Edit("let the graph make the check, and raise RuntimeError", splices, watch=watch)
