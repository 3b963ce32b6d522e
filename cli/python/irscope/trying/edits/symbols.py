"""The options and settings by which a size or a number becomes a symbol. None changes a result."""

import ast
import re
from collections.abc import Iterator

from irscope.trying.edit import Edit
from irscope.trying.edits.cause import Cause
from irscope.trying.edits.spelling import WIDTH
from irscope.trying.names import assign_setting, full_name
from irscope.trying.run import Compile
from irscope.trying.source import Source, Splice

COMPILERS = ("torch.compile", "torch._dynamo.optimize")
# An index into a tensor may be a symbol, though one into a list may not.
NUMBER_ADVICE = ("AS_TENSOR", "BUFFER", "FEW_VALUES", "INDEX_OUTSIDE", "MODULE_INTS")
CONFIG = "torch._dynamo.config"
DYNAMIC_SOURCES = "torch.compiler.config.dynamic_sources"


def assigned_values(source: Source, name: str) -> list[ast.expr]:
    """What the file assigns to a name, or to a dotted one."""
    return [
        node.value
        for node in ast.walk(source.tree)
        if isinstance(node, ast.Assign) and full_name(source, node.targets[0]) == name
    ]


def _sole_value(source: Source, node: ast.expr) -> ast.expr:
    """What a name stands for if it is bound once, or else the node itself."""
    if not isinstance(node, ast.Name):
        return node
    bindings = [
        each
        for each in ast.walk(source.tree)
        if (isinstance(each, ast.Name) and each.id == node.id and isinstance(each.ctx, ast.Store))
        or (isinstance(each, ast.arg) and each.arg == node.id)
    ]
    values = assigned_values(source, node.id)
    return values[0] if len(values) == len(bindings) == 1 else node


def add_keyword(source: Source, call: ast.Call, code: str) -> list[Splice]:
    """In the layout that its arguments have."""
    arguments: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    last = max(arguments, key=source.span, default=None)
    closing = source.span(call)[1] - 1
    if not last:
        return [Splice(source.path, closing, closing, code)]
    start, end = source.span(last)
    if ")" in re.sub(r"#.*", "", source.text[end:closing]):
        end = source.text.rindex(")", end, closing) + 1
    lead = source.text[source.line_starts[last.lineno - 1] : start]
    is_long = len(source.line(source.line_of(end)).rstrip()) + len(code) + 2 > WIDTH
    column = arguments[0].col_offset
    gap = f"\n{lead}" if not lead.strip() else f"\n{' ' * column}" if is_long else " "
    return [Splice(source.path, end, end, f",{gap}{code}")]


def _options_of(source: Source, use: Compile) -> ast.expr | None:
    """The call that gives torch.compile its options, or a decorator that gives it none."""
    place = use.stack[0]
    decorators = getattr(source.statement_at(place.line), "decorator_list", [])
    node = next((each for each in decorators if each.lineno == place.line), source.call_at(place))
    callee = node.func if isinstance(node, ast.Call) else node
    maker = callee and _sole_value(source, callee)
    # torch.compile(backend=...) makes a decorator, which takes no options of its own.
    if isinstance(maker, ast.Call) and full_name(source, maker.func) in COMPILERS:
        return maker
    return node


def _set_dynamic(source: Source, node: ast.expr) -> list[Splice]:
    if not isinstance(node, ast.Call):
        end = source.span(node)[1]
        return [Splice(source.path, end, end, "(dynamic=True)")]
    given = [keyword.value for keyword in node.keywords if keyword.arg == "dynamic"]
    for keyword in node.keywords:
        options = _sole_value(source, keyword.value) if keyword.arg is None else None
        if isinstance(options, ast.Dict):
            pairs = zip(options.keys, options.values, strict=True)
            given += [value for key, value in pairs if getattr(key, "value", None) == "dynamic"]
        elif isinstance(options, ast.Call) and full_name(source, options.func) == "dict":
            given += [each.value for each in options.keywords if each.arg == "dynamic"]
        elif options:
            return []
    if not given:
        return add_keyword(source, node, "dynamic=True")
    value = _sole_value(source, given[0])
    return [source.replace(value, "True")] if isinstance(value, ast.Constant) else []


def dynamic_true(cause: Cause, use: Compile) -> list[Splice]:
    """Wherever that function is compiled. Empty if it is so already, or cannot be set there."""
    splices: list[Splice] = []
    for each in cause.uses:
        source = cause.case.draft.source(each.stack[0].path) if each.stack else None
        is_wanted = each.definition == use.definition and not each.dynamic
        if source and is_wanted and (node := _options_of(source, each)):
            splices += _set_dynamic(source, node)
    return list(dict.fromkeys(splices))


def compile_dynamic(cause: Cause) -> Iterator[Edit]:
    for use in list({use.definition: use for use in cause.uses}.values())[:2]:
        if splices := dynamic_true(cause, use):
            yield Edit("compile for any size and number from the start", splices)
        elif use.dynamic is None:
            setting = f"{CONFIG}.assume_static_by_default"
            yield from cause.case.setting("take no size or number for a constant", setting, False)


def home_of_settings(cause: Cause, *settings: str) -> Source | None:
    """The file that has one of them, or else that which compiles."""
    frames = (cause.case.own_frame(use.stack) for use in cause.uses)
    having = [each for each in cause.sources() for name in settings if assigned_values(each, name)]
    return next(iter(having + [frame[0] for frame in frames if frame]), None)


def assign_settings(cause: Cause, values: dict[str, object]) -> list[Splice]:
    """New ones stand together."""
    source = home_of_settings(cause, *values)
    splices: list[Splice] = []
    has_new = False
    for name, value in values.items() if source else ():
        assert source
        own = assign_setting(source, name, str(value))
        if own and not assigned_values(source, name):
            own[-1] = own[-1]._replace(text=own[-1].text.lstrip("\n")) if has_new else own[-1]
            has_new = True
        splices += own
    return splices


def _source_name(guarded: str) -> str:
    """L['self'].step for self.step."""
    return guarded if guarded.startswith("G[") else re.sub(r"^\w+", r"L['\g<0>']", guarded)


def needs_listing(cause: Cause) -> bool:
    """Whether it is what even dynamic=True leaves a constant: a global int, or a module's size."""
    is_global_int = cause.is_int and cause.input.startswith("G[") and cause.advises(*NUMBER_ADVICE)
    return is_global_int or cause.advises("MODULE_SIZES")


def list_as_dynamic(cause: Cause) -> Iterator[Edit]:
    """There is one such setting, so the edit of each finding lists the inputs of all."""
    source = home_of_settings(cause, DYNAMIC_SOURCES)
    old = assigned_values(source, DYNAMIC_SOURCES) if source else []
    if not source or not all(isinstance(node, ast.Constant) for node in old):
        return
    names = [name for node in old for name in ast.literal_eval(node).split(",") if name]
    if _source_name(cause.input) in names:
        return
    others = cause.others()
    names += sorted(_source_name(each.input) for each in (cause, *others) if needs_listing(each))
    splices = assign_setting(source, DYNAMIC_SOURCES, f'"{",".join(dict.fromkeys(names))}"')
    yield Edit("list it among the inputs that are always symbols", splices)
