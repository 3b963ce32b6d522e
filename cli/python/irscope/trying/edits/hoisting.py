"""Makes once what was made anew for each step: compiled code, a back end, a function or a class.

Only what computes nothing is moved: definitions, and calls that make code or a class.
"""

import ast
import builtins
import textwrap
from collections.abc import Iterator

from irscope.trying.edit import Edit
from irscope.trying.edits import flow, usage
from irscope.trying.edits.cause import Cause, of_recompiles
from irscope.trying.names import fresh_name, full_name, module_name
from irscope.trying.source import Function, Source, Splice

EVALUATORS = {"eval", "exec", "compile"}
CLASS_MAKERS = {
    "type",
    "collections.namedtuple",
    "typing.NamedTuple",
    "dataclasses.make_dataclass",
    "enum.Enum",
}
MAKERS = {
    *EVALUATORS,
    *CLASS_MAKERS,
    *("torch.compile", "functools.partial", "dataclasses.dataclass", "textwrap.dedent", "dict"),
    *("staticmethod", "classmethod", "property", "globals"),
}
Scope = ast.For | ast.While | ast.FunctionDef


def _run_at_once(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes that run when it does, which leaves out the bodies of functions."""
    yield node
    for field, value in ast.iter_fields(node):
        if not (isinstance(node, Function | ast.Lambda) and field == "body"):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from _run_at_once(child)


def _needs(*nodes: ast.AST) -> set[str]:
    names = (each for node in nodes for each in _run_at_once(node) if isinstance(each, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Load)}


def _calls(source: Source, node: ast.AST, names: set[str]) -> list[ast.Call]:
    calls = (each for each in _run_at_once(node) if isinstance(each, ast.Call))
    return [call for call in calls if full_name(source, call.func) in names]


def _definition(source: Source, name: str) -> ast.stmt | None:
    found = [statement for statement in source.tree.body if name in flow.writes(statement)]
    return found[0] if len(found) == 1 else None


def _text_is_closed(source: Source, call: ast.Call) -> bool:
    """Whether the text that it evaluates only defines functions, and reads no variable to do so."""
    texts: list[object] = []
    names: set[str] = set()
    nodes = call.args[:1]
    for node in nodes:  # which grows by what its names are given
        texts += [each.value for each in ast.walk(node) if isinstance(each, ast.Constant)]
        for name in _needs(node) - names:
            names.add(name)
            nodes += _origins(source, name)
    trees = []
    for text in texts:
        try:
            trees += ast.parse(textwrap.dedent(text).strip()).body if isinstance(text, str) else []
        except SyntaxError:
            continue
    bodies = [getattr(tree, "value", tree) for tree in trees]
    functions = [body for body in bodies if isinstance(body, Function | ast.Lambda)]
    is_acting = any(isinstance(body, ast.Call) for body in bodies)
    return bool(functions) and not is_acting and not _needs(*functions) - {"torch"}


def _origins(source: Source, name: str) -> list[ast.expr]:
    """What a name is anywhere assigned from, looped over, or passed."""
    found: list[ast.expr] = []
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Assign) and name in flow.writes(*node.targets):
            found.append(node.value)
        elif isinstance(node, ast.For) and name in flow.writes(node.target):
            found.append(node.iter)
        elif isinstance(node, ast.FunctionDef) and name in flow.parameters(node):
            calls = (each for each in ast.walk(source.tree) if isinstance(each, ast.Call))
            found += [
                each for call in calls if usage.callee(call) == node.name for each in call.args
            ]
    return found


def _only_makes(source: Source, node: ast.AST, depth: int = 3) -> bool:
    """Whether it makes code or a class, and no tensor, module or other state."""
    for each in _run_at_once(node):
        decorators = [d for d in getattr(each, "decorator_list", []) if not isinstance(d, ast.Call)]
        if not all(_is_maker(source, decorator, depth) for decorator in decorators):
            return False
        if isinstance(each, ast.Call):
            if not _is_maker(source, each.func, depth):
                return False
            if full_name(source, each.func) in ("eval", "exec") and not _text_is_closed(
                source, each
            ):
                return False
        elif isinstance(each, ast.List | ast.Set | ast.NamedExpr | ast.AugAssign | ast.Global):
            is_fields = isinstance(source.parents[each], ast.Call) and isinstance(each, ast.List)
            if not is_fields:
                return False
        elif isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store):
            return False
    return True


def _is_maker(source: Source, callee: ast.expr, depth: int) -> bool:
    if isinstance(callee, ast.Call) or full_name(source, callee) in MAKERS:
        return True
    own = _definition(source, callee.id) if isinstance(callee, ast.Name) and depth else None
    if isinstance(own, ast.Assign):  # such as a partial of torch.compile
        return "torch.compile" in ast.unparse(own.value) and "partial" in ast.unparse(own.value)
    return (
        isinstance(own, ast.FunctionDef)
        and all(_only_makes(source, statement, depth - 1) for statement in own.body)
        and not set(flow.reads(own)) & _changing(source, source.tree)
    )


def _changing(source: Source, scope: ast.AST) -> set[str]:
    """The names that may mean another thing from one step to the next."""
    loops = (
        [scope]
        if isinstance(scope, flow.Loop)
        else [node for node in flow.walk_scope(source.tree) if isinstance(node, flow.Loop)]
    )
    names = set(flow.writes(*loops))
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Global | ast.Nonlocal):
            names.update(node.names)
    return names


def _is_changed(source: Source, name: str, moved: list[ast.stmt]) -> bool:
    """Whether code that stays may change the object, by an attribute, an item or a method."""
    own = {node for statement in moved for node in _run_at_once(statement)}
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
        is_exec = isinstance(value, ast.Call) and usage.callee(value) == "exec"
        if is_exec or needed & set(flow.writes(statement)):
            moved.insert(0, statement)
            needed = needed | _needs(statement)
    return moved


def _is_invariant(source: Source, scope: Scope, moved: list[ast.stmt], rest: list[ast.AST]) -> bool:
    """`rest` is moved too, but is only part of a statement."""
    kinds = ast.Assign | ast.Expr | ast.FunctionDef | ast.ClassDef
    if not all(isinstance(each, kinds) and source.stands_alone(each) for each in moved):
        return False
    if not all(_only_makes(source, node) for node in (*moved, *rest)):
        return False
    bound = set(flow.writes(*moved))
    staying = [statement for statement in scope.body if statement not in moved]
    if isinstance(scope, ast.FunctionDef):
        others = set(flow.writes(*staying) + flow.parameters(scope))
        needed = set(flow.reads(*moved, *rest))
        top = next(each for each in (scope, *source.ancestors(scope)) if each in source.tree.body)
        earlier = source.tree.body[: source.tree.body.index(top)]
        known = {*flow.writes(*earlier), *dir(builtins), *bound}
        if _needs(*moved, *rest) - known or bound & {
            *flow.writes(source.tree),
            *flow.reads(source.tree),
        }:
            return False
        others |= _changing(source, scope) & _needs(*moved, *rest) - bound
    else:
        others = set(flow.writes(*staying, *[scope.target] if isinstance(scope, ast.For) else []))
        others |= _changing(source, scope) - bound
        needed = _needs(*moved, *rest)
        if bound & set(flow.inputs(*scope.body)):
            return False
    if others & (needed | bound):
        return False
    return not any(_is_changed(source, name, moved) for name in _needs(*moved, *rest) | bound)


def _move(source: Source, scope: Scope, moved: list[ast.stmt], extra: str) -> list[Splice]:
    """To just above a loop, or to the top level for a function."""
    anchor: ast.stmt = scope
    if isinstance(scope, ast.FunctionDef):
        around = (scope, *source.ancestors(scope))
        anchor = next(each for each in source.tree.body if each in around)
    old, new = source.indent(scope.body[0]), source.indent(anchor)
    quoted = {
        line
        for node in ast.walk(scope)
        if isinstance(node, ast.Constant | ast.JoinedStr)
        for line in range(node.lineno + 1, (node.end_lineno or 0) + 1)
    }
    text, removals = "", []
    for statement in moved:
        first, last = source.first_line(statement), statement.end_lineno or 0
        while source.line(first - 1).startswith(f"{old}#"):
            first -= 1
        while isinstance(statement, flow.Closure) and not source.line(last + 1).strip():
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
    scope = statement and source.parents[statement]
    if not statement or not isinstance(scope, Scope) or statement not in scope.body:
        return []
    if isinstance(scope, ast.FunctionDef) and source.function_of(scope):
        return []
    if isinstance(statement, ast.Assign) and statement.value is seed:
        seed = statement
    moved = _with_needs(scope.body, scope.body.index(statement), _needs(seed))
    if isinstance(scope, ast.FunctionDef):
        moved = _with_needs(scope.body, scope.body.index(statement), set(flow.reads(seed)))
    if isinstance(seed, ast.stmt):
        moved.append(seed)
        is_free = len(moved) < len(scope.body) and _is_invariant(source, scope, moved, [])
        return _move(source, scope, moved, "") if is_free else []
    around = list(source.ancestors(seed))
    if any(isinstance(each, flow.Comprehension | ast.Lambda) for each in around):
        return []
    if not _is_invariant(source, scope, moved, [seed]):
        return []
    name = fresh_name(source, "compiled" if "compile" in source.code(seed) else "function")
    return [
        *_move(source, scope, moved, f"{name} = {source.code(seed)}"),
        source.replace(seed, name),
    ]


def _cache_maker(source: Source, function: Function | None) -> list[Splice]:
    """For a function that only makes code or a class, from arguments that are text or keys."""
    if not isinstance(function, ast.FunctionDef) or function.decorator_list:
        return []
    if function not in source.tree.body or not _is_maker(source, ast.Name(function.name), 3):
        return []
    for name in flow.parameters(function):
        for mention in usage.mentions(function, name):
            parent = source.parents[mention]
            is_key = isinstance(parent, ast.Subscript) and parent.slice is mention
            is_text = isinstance(parent, ast.Call) and usage.callee(parent) in EVALUATORS
            if not is_key and not (is_text and getattr(parent, "args", [])[0] is mention):
                return []
    functools, imports = module_name(source, "functools")
    at = source.line_starts[function.lineno - 1]
    return [*imports, Splice(source.path, at, at, f"@{functools}.cache\n")]


def _cache_by_text(source: Source, call: ast.Call) -> list[Splice]:
    """For torch.compile(eval(TEXT)), where TEXT is one of several."""
    evaluations = _calls(source, call, {"eval"})
    if len(evaluations) != 1 or len(evaluations[0].args) != 1 or not _only_makes(source, call):
        return []
    text = evaluations[0].args[0]
    top = next(each for each in source.tree.body if each in source.ancestors(call))
    start, end = source.span(call)
    before, after = source.span(text)
    code = f"{source.text[start:before]}text{source.text[after:end]}"
    function = source.function_of(call)
    varying = _changing(source, source.tree) | set(flow.local_names(function) if function else ())
    if (_needs(ast.parse(f"({code})")) - {"text"}) & varying:
        return []
    name = fresh_name(source, "compile_text")
    functools, imports = module_name(source, "functools")
    helper = f"@{functools}.cache\ndef {name}(text):\n    return {code}\n\n"
    return [
        *imports,
        source.insert_before(top, helper),
        source.replace(call, f"{name}({source.code(text)})"),
    ]


def _compile_seeds(cause: Cause) -> Iterator[tuple[Source, ast.stmt | ast.expr]]:
    """Where torch.compile is called again and again, and the calls that lead there."""
    name = cause.case.finding.function.split(".")[-1]
    uses = [use for use in cause.case.run.compiles if use.name.split(".")[-1] == name]
    stacks = [tuple(use.stack) for use in uses or cause.case.run.compiles]
    for place in dict.fromkeys(place for stack in stacks for place in stack[:2] if len(stacks) > 1):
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
                and full_name(source, node.func) in CLASS_MAKERS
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
        and _calls(source, node, {"torch._dynamo.reset", "torch.compiler.reset"})
        and source.enclosing(node, ast.For, ast.While, ast.FunctionDef)
        and source.stands_alone(node)
        and len(flow.block_of(source, node)) > 1
    ]
    if splices:
        yield Edit("keep what was compiled, in place of a reset at every step", splices)
