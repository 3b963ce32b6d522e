"""What a file calls PyTorch and other modules, and where its settings go."""

import ast
import functools
import itertools
from collections.abc import Iterator

from irscope.trying.source import Source, Splice

Import = ast.Import | ast.ImportFrom


@functools.lru_cache(maxsize=64)
def imported_names(source: Source) -> dict[str, str]:
    """From each name that an import binds anywhere to what it is: F to torch.nn.functional."""
    names: dict[str, str] = {}
    for node in ast.walk(source.tree):
        if isinstance(node, Import):
            names |= dict(_bindings(node))
    return names


def _bindings(node: Import) -> Iterator[tuple[str, str]]:
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            yield alias.asname or alias.name, f"{node.module}.{alias.name}"
        else:
            top = alias.name.split(".")[0]
            yield alias.asname or top, alias.name if alias.asname else top


def full_name(source: Source, node: ast.expr) -> str:
    """torch.nn.functional.relu for F.relu, print for print, and "" for what is no dotted name."""
    if isinstance(node, ast.Attribute):
        owner = full_name(source, node.value)
        return owner and f"{owner}.{node.attr}"
    return imported_names(source).get(node.id, node.id) if isinstance(node, ast.Name) else ""


def used_names(tree: ast.AST) -> set[str]:
    fields = (getattr(node, key, None) for node in ast.walk(tree) for key in ("id", "arg", "name"))
    return {name for name in fields if isinstance(name, str)}


def fresh_name(source: Source, wanted: str) -> str:
    attributes = {node.attr for node in ast.walk(source.tree) if isinstance(node, ast.Attribute)}
    taken = used_names(source.tree) | set(imported_names(source)) | attributes
    numbered = (f"{wanted}_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([wanted], numbered) if name not in taken)


def _head(source: Source) -> list[ast.stmt]:
    """The docstring and the imports, up to the first definition."""
    statements = itertools.takewhile(
        lambda node: not isinstance(node, ast.FunctionDef | ast.ClassDef), source.tree.body
    )
    has_docstring = ast.get_docstring(source.tree) is not None
    return [
        node
        for place, node in enumerate(statements)
        if isinstance(node, Import) or (place == 0 and has_docstring)
    ]


def _first_imports(source: Source, module: str) -> ast.stmt | None:
    """The last line of the block of imports that has the module, or else of the first block."""
    head, body = _head(source), source.tree.body
    starts = [
        node
        for node in head
        if isinstance(node, Import) and module in dict(_bindings(node)).values()
    ] or [  # what the file does before it first loads the module must stay before
        node
        for node in head
        if isinstance(node, Import)
        and any(meaning.startswith(f"{module}.") for _, meaning in _bindings(node))
    ]
    if not head:
        return None
    block = itertools.takewhile(head.__contains__, body[body.index((starts or head)[0]) :])
    return list(block)[-1]


def _add_below_imports(source: Source, module: str, code: str) -> Splice:
    last = _first_imports(source, module)
    if last:
        return source.insert_after(last, code)
    return source.insert_before(source.tree.body[0], f"{code.lstrip()}\n")


@functools.lru_cache(maxsize=64)
def _variables(source: Source) -> set[str]:
    return {
        getattr(node, "arg", None) or getattr(node, "id", "")
        for node in ast.walk(source.tree)
        if isinstance(node, ast.arg) or isinstance(getattr(node, "ctx", None), ast.Store)
    }


def module_name(source: Source, module: str = "torch") -> tuple[str, list[Splice]]:
    """A name for a top-level module that holds in all the file, and any import that it takes."""
    rebound = _variables(source)
    for node in _head(source):
        for name, meaning in _bindings(node) if isinstance(node, Import) else ():
            if meaning == module and name not in rebound:
                return name, []
    is_free = module not in rebound and imported_names(source).get(module, module) == module
    name = module if is_free else fresh_name(source, module)
    return name, [
        _add_below_imports(source, module, f"import {module}{f' as {name}' * (not is_free)}")
    ]


def assign_setting(source: Source, setting: str, value: str) -> list[Splice]:
    """For "torch._dynamo.config.x". There is nothing to do if the file gives it that value."""
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Assign) and full_name(source, node.targets[0]) == setting:
            return [source.replace(node.value, value)] if source.code(node.value) != value else []
    torch, imports = module_name(source)
    line = f"{torch}{setting.removeprefix('torch')} = {value}"
    return [*imports, _add_below_imports(source, "torch", f"\n{line}")]
