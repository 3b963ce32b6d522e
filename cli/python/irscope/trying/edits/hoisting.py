"""Makes once what was made anew for each step: compiled code, a back end, a function or a class.

Only what computes nothing is moved: definitions, and calls that make code or a class.
"""

import ast
import builtins
import itertools
from collections.abc import Iterator

from irscope.trying.edit import Edit
from irscope.trying.edits import flow, makers, usage
from irscope.trying.edits.cause import Cause, of_recompiles
from irscope.trying.edits.conditions import callee
from irscope.trying.names import fresh_name, full_name, module_name
from irscope.trying.source import Function, Source, Splice

Scope = ast.For | ast.While | ast.FunctionDef
Movable = ast.Assign | ast.Expr | ast.FunctionDef | ast.ClassDef


def _is_changed(source: Source, name: str, moved: list[ast.stmt]) -> bool:
    """Whether code that stays may change the object, by an attribute, an item or a method."""
    own = {node for statement in moved for node in makers.run_at_once(statement)}
    for node in ast.walk(source.tree):
        if node in own or not isinstance(node, ast.Attribute | ast.Subscript):
            continue
        if getattr(node.value, "id", None) == name and (
            not isinstance(node.ctx, ast.Load)
            or getattr(node, "attr", "") in ("append", "update", "pop", "insert", "clear")
        ):
            return True
    return False


def _with_needs(block: list[ast.stmt], place: int, needed: set[str]) -> list[ast.stmt]:
    """The statements before a place that make those names, or fill them as exec does."""
    moved: list[ast.stmt] = []
    for statement in reversed(block[:place]):
        value = getattr(statement, "value", None)
        is_exec = isinstance(value, ast.Call) and callee(value) == "exec"
        if is_exec or needed & set(flow.writes(statement)):
            moved.insert(0, statement)
            needed = needed | makers.needs(statement)
    return moved


def _top(source: Source, node: ast.AST) -> ast.stmt:
    around = (node, *source.ancestors(node))
    return next(statement for statement in source.tree.body if statement in around)


def _bound_besides(scope: Scope, moved: list[ast.stmt]) -> set[str]:
    own = {node for statement in moved for node in ast.walk(statement)}
    parts = [scope.target] if isinstance(scope, ast.For) else []
    nodes = [node for node in flow.walk_scope(*parts, *scope.body) if node not in own]
    binders = ast.Name | ast.alias | flow.Closure
    return set(flow.writes(*(node for node in nodes if isinstance(node, binders))))


def _is_invariant(
    source: Source, scope: Scope, moved: list[ast.stmt], rest: list[ast.expr]
) -> bool:
    """`rest` is moved too, but is only part of a statement."""
    bound, needed = set(flow.writes(*moved)), makers.needs(*moved, *rest)
    others = _bound_besides(scope, moved) | makers.declared_outer(source)
    if isinstance(scope, ast.FunctionDef):
        place = source.tree.body.index(_top(source, scope))
        earlier, later = source.tree.body[:place], source.tree.body[place:]
        known = {*flow.always_writes(*earlier), *dir(builtins)} - set(flow.writes(*later))
        known -= makers.changing_globals(source)
        taken = {*flow.writes(source.tree), *flow.reads(source.tree)}
        if source.function_of(scope) or needed - known - bound or bound & taken:
            return False
        # Its locals are out of reach at the top level, for the bodies of functions too.
        others, needed = others | set(flow.parameters(scope)), set(flow.reads(*moved, *rest))
    elif bound & set(flow.inputs(*scope.body)):
        return False
    is_changed = any(
        _is_changed(source, name, moved) for name in makers.needs(*moved, *rest) | bound
    )
    return not is_changed and not others & (needed | bound)


def _scopes(source: Source, statement: ast.stmt) -> list[Scope]:
    """The loops, and the function, at each step of which it always runs. The outermost is first."""
    around = itertools.takewhile(
        lambda node: isinstance(node, Scope | ast.With), source.ancestors(statement)
    )
    scopes = [node for node in around if isinstance(node, Scope)]
    return [
        scope
        for scope in reversed(scopes)
        if scope is source.function_of(statement)
        or source.function_of(scope) is source.function_of(statement)
    ]


def _move(source: Source, scope: Scope, moved: list[ast.stmt], extra: str) -> list[Splice]:
    """To just above a loop, or to the top level for a function."""
    anchor = _top(source, scope) if isinstance(scope, ast.FunctionDef) else scope
    new = source.indent(anchor)
    quoted = {
        line
        for node in ast.walk(scope)
        if isinstance(node, ast.Constant | ast.JoinedStr)
        for line in range(node.lineno + 1, (node.end_lineno or 0) + 1)
    }
    text, removals = "", []
    for statement in moved:
        old = source.indent(statement)
        first, last = source.first_line(statement), statement.end_lineno or 0
        while source.line(first - 1).startswith(f"{old}#"):
            first -= 1
        while isinstance(statement, flow.Closure) and source.line(last + 1).isspace():
            last += 1
        for number in range(first, last + 1):
            line = source.line(number).replace(source.newline, "\n")
            text += line if number in quoted or not line.strip() else new + line.removeprefix(old)
        removals.append(
            Splice(source.path, source.line_starts[first - 1], source.line_starts[last], "")
        )
    text += extra and f"{new}{extra}\n"
    if isinstance(scope, ast.FunctionDef):
        text = text.rstrip("\n") + "\n\n\n"
    return [source.insert_before(anchor, "")._replace(text=text), *removals]


def _hoist(source: Source, seed: ast.stmt | ast.expr) -> list[Splice]:
    statement = seed if isinstance(seed, ast.stmt) else source.enclosing(seed, ast.stmt)
    is_inner = any(isinstance(n, ast.Lambda | flow.Comprehension) for n in source.ancestors(seed))
    if not statement or is_inner:
        return []
    is_whole = isinstance(statement, ast.Assign) and statement.value is seed
    rest = [seed] if isinstance(seed, ast.expr) and not is_whole else []
    block = flow.block_of(source, statement)
    for scope in _scopes(source, statement):
        needed = set(flow.reads(seed)) if isinstance(scope, ast.FunctionDef) else makers.needs(seed)
        moved = _with_needs(block, block.index(statement), needed) + [statement] * (not rest)
        is_movable = len(moved) < len(block) and all(
            isinstance(each, Movable) and source.stands_alone(each) for each in moved
        )
        is_movable = is_movable and all(makers.only_makes(source, node) for node in (*moved, *rest))
        if not is_movable or not _is_invariant(source, scope, moved, rest):
            continue
        if not rest:
            return _move(source, scope, moved, "")
        name = fresh_name(source, "compiled" if "compile" in source.code(seed) else "function")
        named = f"{name} = {source.code(seed)}"
        return [*_move(source, scope, moved, named), source.replace(seed, name)]
    return []


def _is_always_text(source: Source, name: str) -> bool:
    """Whether all that it is ever given are strings, which a cache can tell apart."""
    nodes = [
        each
        for origin in makers.all_origins(source, ast.Name(name, ast.Load()))
        for each in ast.walk(origin)
    ]
    constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
    return any(isinstance(value, str) for value in constants) and not any(
        isinstance(value, float) for value in constants
    )


def _cache_maker(source: Source, function: Function | None) -> list[Splice]:
    """For a function that only makes code or a class, from arguments that are text or keys."""
    if not isinstance(function, ast.FunctionDef) or function.decorator_list:
        return []
    if function not in source.tree.body or not makers.is_maker(source, ast.Name(function.name)):
        return []
    if any(_is_changed(source, name, []) for name in flow.reads(function)):
        return []
    for name in flow.parameters(function):
        for mention in usage.mentions(function, name):
            parent = source.parents[mention]
            is_key = isinstance(parent, ast.Subscript) and parent.slice is mention
            is_evaluated = (
                isinstance(parent, ast.Call)
                and parent.args[:1] == [mention]
                and callee(parent) in makers.EVALUATORS
            )
            is_spelt = isinstance(parent, ast.FormattedValue | ast.BinOp) and _is_always_text(
                source, name
            )
            if not (is_key or is_evaluated or is_spelt):
                return []
    functools, imports = module_name(source, "functools")
    at = source.line_starts[function.lineno - 1]
    return [*imports, Splice(source.path, at, at, f"@{functools}.cache\n")]


def _cache_by_text(source: Source, call: ast.Call) -> list[Splice]:
    """For torch.compile(eval(TEXT)), where TEXT is one of several."""
    evaluations = makers.calls_of(source, call, {"eval"})
    if (
        len(evaluations) != 1
        or len(evaluations[0].args) != 1
        or not makers.only_makes(source, call)
    ):
        return []
    text = evaluations[0].args[0]
    start, end = source.span(call)
    before, after = source.span(text)
    code = f"{source.text[start:before]}text{source.text[after:end]}"
    function = source.function_of(call)
    varying = makers.changing_globals(source) | set(flow.local_names(function) if function else ())
    if (makers.needs(ast.parse(f"({code})")) - {"text"}) & varying:
        return []
    name = fresh_name(source, "compile_text")
    functools, imports = module_name(source, "functools")
    helper = f"@{functools}.cache\ndef {name}(text):\n    return {code}\n\n"
    return [
        *imports,
        source.insert_before(_top(source, call), helper),
        source.replace(call, f"{name}({source.code(text)})"),
    ]


def _compile_seeds(cause: Cause) -> Iterator[tuple[Source, ast.stmt | ast.expr]]:
    """Where torch.compile is called again and again, and the calls that lead there."""
    name = cause.case.finding.function.split(".")[-1]
    uses = [use for use in cause.case.run.compiles if use.name.split(".")[-1] == name]
    stacks = [tuple(use.stack) for use in uses or cause.case.run.compiles]
    for place in dict.fromkeys(place for stack in stacks for place in stack[:2]):
        if found := cause.case.statement(place):
            source, statement = found
            is_decorated = isinstance(statement, Function) and place.line <= statement.lineno
            if seed := statement if is_decorated else source.call_at(place):
                yield source, seed


def _class_seeds(cause: Cause) -> Iterator[tuple[Source, ast.stmt | ast.expr]]:
    name = cause.guard.rstrip("'>").rpartition(".")[2]
    for source in cause.sources():
        for node in ast.walk(source.tree):
            is_named = (
                isinstance(node, ast.Call)
                and node.args
                and getattr(node.args[0], "value", None) == name
            )
            if (isinstance(node, ast.ClassDef) and node.name == name) or (
                is_named
                and isinstance(node, ast.Call)
                and full_name(source, node.func) in makers.CLASS_MAKERS
            ):
                yield source, node


def _argument_seeds(cause: Cause) -> Iterator[tuple[Source, ast.stmt | ast.expr]]:
    for source, call, node, _ in cause.arguments(cause.input.partition(".")[0]):
        if isinstance(node, ast.Call):
            yield source, node
        elif isinstance(node, ast.Name):
            statement = source.enclosing(call, ast.stmt)
            block = flow.block_of(source, statement) if statement else []
            yield from ((source, each) for each in block if node.id in flow.writes(each))


@of_recompiles
def plan_hoisting(cause: Cause) -> Iterator[Edit | str]:
    is_new_code = cause.key == "identity" and not cause.case.finding.json["records"]
    if is_new_code or cause.advises("COMPILE_ONCE"):
        seeds = list(_compile_seeds(cause))
    elif cause.advises("ONE_CLASS"):
        seeds = list(_class_seeds(cause))
    elif cause.advises("MAKE_ONCE", "OBJECT_OUTSIDE"):
        seeds = list(_argument_seeds(cause))
    else:
        return
    edits = [Edit("make it once, not at every step", _hoist(*seed)) for seed in seeds]
    for source, seed in seeds:
        cached = _cache_maker(source, source.function_of(seed))
        cached = cached or (_cache_by_text(source, seed) if isinstance(seed, ast.Call) else [])
        edits.append(Edit("make it once for each case, and keep it", cached))
    yield from (edit for edit in edits if edit.splices)
    if is_new_code:
        yield from _drop_resets(cause)
    if seeds and not any(edit.splices for edit in edits) and not cause.advises("OBJECT_OUTSIDE"):
        yield "what it is made from may change from step to step, so it is not made just once"


def _drop_resets(cause: Cause) -> Iterator[Edit]:
    """Guards tell when a graph is out of date, so none need be thrown away."""
    splices = [
        source.remove(node)
        for source in cause.sources()
        for node in ast.walk(source.tree)
        if isinstance(node, ast.Expr)
        and makers.calls_of(source, node, {"torch._dynamo.reset", "torch.compiler.reset"})
        and source.enclosing(node, ast.For, ast.While, ast.FunctionDef)
        and source.stands_alone(node)
        and not {"time", "timeit"} & set(flow.reads(source.tree))  # it may be timing compilation
        and len(flow.block_of(source, node)) > 1
    ]
    if splices:
        yield Edit("keep what was compiled, in place of a reset at every step", splices)
