"""What a function does with an argument, so far as its own text shows."""

import ast

from irscope.trying.edits.cause import Argument, Cause
from irscope.trying.edits.conditions import callee
from irscope.trying.edits.spelling import WIDTH
from irscope.trying.source import Function, Source, Splice

Body = Function | ast.Lambda
# Methods and functions whose result may share memory with what they are given.
VIEWS = {
    *("T", "mT", "data", "real", "detach", "view", "view_as", "reshape", "reshape_as"),
    *("flatten", "unflatten", "squeeze", "unsqueeze", "t", "transpose", "swapaxes", "permute"),
    *("movedim", "expand", "expand_as", "narrow", "select", "split", "chunk", "unbind"),
    *("unfold", "diagonal", "contiguous", "to", "type", "type_as", "float", "double", "half"),
    *("bfloat16", "long", "cpu", "cuda", "numpy", "ravel", "as_tensor", "dropout"),
}
LAYOUT = {
    *("stride", "as_strided", "is_contiguous", "storage_offset", "data_ptr"),
    *("storage", "untyped_storage"),
}


def mentions(function: Body, name: str) -> list[ast.Name]:
    nodes = (node for node in ast.walk(function) if isinstance(node, ast.Name) and node.id == name)
    return sorted(nodes, key=lambda node: (node.lineno, node.col_offset))


def first_uses(source: Source, function: Body, name: str) -> list[ast.Name]:
    """The mentions that may see the argument itself: up to where the name surely means another."""
    found = mentions(function, name)
    for statement in function.body if isinstance(function.body, list) else ():
        if isinstance(statement, ast.Assign) and statement.targets[0] in found:
            end = source.span(statement)[1]
            found = [node for node in found if source.span(node)[0] < end]
            return [node for node in found if node is not statement.targets[0]]
    return found


def _widest_view(source: Source, node: ast.expr) -> ast.expr:
    """The outermost expression around it that may still share its memory."""
    parent = source.parents[node]
    is_view = (
        (isinstance(parent, ast.Attribute) and parent.attr in VIEWS)
        or (isinstance(parent, ast.Call) and callee(parent) in VIEWS)
        or (isinstance(parent, ast.Subscript) and parent.value is node)
        or isinstance(parent, ast.IfExp | ast.Tuple | ast.List | ast.Dict | ast.Starred)
    )
    return _widest_view(source, parent) if is_view and isinstance(parent, ast.expr) else node


def _what_tells(source: Source, function: Body, name: str, seen: tuple[str, ...] = ()) -> str:
    """What would tell a copy of a tensor from the tensor itself; or ""."""
    for mention in first_uses(source, function, name) if not seen else mentions(function, name):
        if (
            seen
            and isinstance(mention.ctx, ast.Store)
            and not isinstance(source.parents[mention], ast.AugAssign)
        ):
            continue
        view = _widest_view(source, mention)
        parent = source.parents[view]
        method = parent.attr if isinstance(parent, ast.Attribute) else ""
        called = callee(parent) if isinstance(parent, ast.Call) else method
        keywords = {each.arg for each in parent.keywords} if isinstance(parent, ast.Call) else set()
        if called in LAYOUT:
            return "reads its layout"
        if (
            (isinstance(parent, ast.AugAssign) and parent.target is view)
            or (isinstance(view, ast.Subscript) and isinstance(view.ctx, ast.Store))
            or (called.endswith("_") and (method or getattr(parent, "args", [None])[0] is view))
            or "inplace" in keywords
            or (isinstance(parent, ast.keyword) and parent.arg == "out")
        ):
            return "writes to it"
        if isinstance(parent, ast.Return | ast.Yield | ast.Lambda) or called == "append":
            return "gives back a view of it"
        if isinstance(parent, ast.Assign | ast.For):
            targets = parent.targets if isinstance(parent, ast.Assign) else [parent.target]
            if view in targets:
                continue
            parts = [part for target in targets for part in getattr(target, "elts", [target])]
            for part in parts:
                if not isinstance(part, ast.Name):
                    return "keeps a view of it"
                if part.id not in seen and (
                    why := _what_tells(source, function, part.id, (*seen, part.id))
                ):
                    return why
    return ""


def why_not_copied(cause: Cause, name: str) -> str:
    why = "writes to it" if cause.is_written(name) else ""
    why = why or (_what_tells(*cause.function, name) if cause.function else "")
    return why and f"a copy of {name} would not do, as the function {why}"


def surround(argument: Argument, before: str, after: str) -> list[Splice]:
    """The call's arguments go on a line of their own if its line would grow too long."""
    source, call = argument.source, argument.call
    start, end = source.span(argument.node)
    texts = [(start, before), (end, after)]
    line = source.line(call.lineno).rstrip()
    opening, closing = source.span(call.func)[1] + 1, source.span(call)[1] - 1
    is_one_line = call.lineno == call.end_lineno and source.text[opening - 1] == "("
    if is_one_line and len(line) <= WIDTH < len(line) + len(before) + len(after):
        indent = line.removesuffix(line.lstrip())
        texts = [(opening, f"\n{indent}    "), *texts, (closing, f"\n{indent}")]
    return [Splice(source.path, at, at, text) for at, text in texts if text]


def append(argument: Argument, suffix: str) -> list[Splice]:
    """Calls a method of it, as in `.contiguous()`."""
    if isinstance(argument.node, ast.Name | ast.Attribute | ast.Subscript | ast.Call):
        return surround(argument, "", suffix)
    return surround(argument, "(", f"){suffix}")


def wrap(source: Source, node: ast.expr, function: str, rest: str = "") -> Splice:
    return source.replace(node, f"{function}({source.code(node)}{rest})")
