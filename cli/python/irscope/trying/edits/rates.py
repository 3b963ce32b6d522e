"""Makes an optimiser's learning rate a tensor, which a scheduler then changes in place."""

import ast
from collections.abc import Iterator

from irscope.trying.edit import Edit
from irscope.trying.edits import makers, symbols, usage
from irscope.trying.edits.cause import Cause, of_recompiles
from irscope.trying.edits.conditions import callee
from irscope.trying.edits.spelling import UnsafeError
from irscope.trying.names import full_name, module_name
from irscope.trying.source import Source, Splice

# The optimisers that take a tensor, with the rate that they have if none is given.
DEFAULT_RATES = {
    "Adadelta": "1.0",
    "Adagrad": "1e-2",
    "Adam": "1e-3",
    "AdamW": "1e-3",
    "Adamax": "2e-3",
    "ASGD": "1e-2",
    "NAdam": "2e-3",
    "RAdam": "1e-3",
    "RMSprop": "1e-2",
    "Rprop": "1e-2",
    "SGD": "1e-3",
}


def _optimisers(source: Source) -> list[ast.Call]:
    calls = (node for node in ast.walk(source.tree) if isinstance(node, ast.Call))
    return [
        call
        for call in calls
        if (name := full_name(source, call.func)).startswith("torch.optim.")
        and name.rpartition(".")[2] in DEFAULT_RATES
    ]


def _groups(source: Source) -> list[dict[object, ast.expr]]:
    """The parameter groups that the file spells out."""
    tables: list[dict[object, ast.expr]] = []
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Dict):
            keys = (getattr(key, "value", None) for key in node.keys)
            tables.append(dict(zip(keys, node.values, strict=True)))
        elif isinstance(node, ast.Call) and full_name(source, node.func) == "dict":
            tables.append({keyword.arg: keyword.value for keyword in node.keywords})
    return [table for table in tables if "params" in table]


def _may_share(source: Source, call: ast.Call) -> bool:
    """Whether it may have more groups than are spelt out, which would all take its own rate."""
    made = makers.all_origins(source, call.args[0])[:2] if call.args else []
    is_made_elsewhere = any(isinstance(each, ast.Call) and "group" in callee(each) for each in made)
    is_repeated = any(
        source.enclosing(group["params"], ast.For, ast.While, ast.ListComp, ast.GeneratorExp)
        for group in _groups(source)
        if "lr" not in group
    )
    is_added = "add_param_group" in source.text and not all("lr" in g for g in _groups(source))
    return is_repeated or is_added or (is_made_elsewhere and not _groups(source))


def _may_keep_floats(source: Source) -> bool:
    """Whether the optimiser may be of another kind, or get its rate from a checkpoint."""
    known = _optimisers(source)
    assignments = [node for node in ast.walk(source.tree) if isinstance(node, ast.Assign)]
    names = {ast.unparse(each.targets[0]) for each in assignments if each.value in known}
    return any(f"{name}.load_state_dict(" in source.text for name in names) or any(
        ast.unparse(each.targets[0]) in names and each.value not in known
        for each in assignments
        if isinstance(each.value, ast.Call)
    )


def _make_tensors(source: Source, dtype: str) -> list[Splice]:
    torch, splices = module_name(source)
    rest = dtype and f", dtype={torch}.{dtype}"
    groups = _groups(source)
    rates = [group["lr"] for group in groups if "lr" in group]
    for call in _optimisers(source) if len(rates) < len(groups) or not groups else ():
        given = [each.value for each in call.keywords if each.arg == "lr"] + call.args[1:2]
        if len(groups) - len(rates) > 1 or _may_share(source, call):
            raise UnsafeError("its parameter groups would share one tensor for their rates")
        if not given and any(each.arg is None for each in call.keywords):
            raise UnsafeError("the optimiser gets its rate from a dict")
        if not given:
            default = DEFAULT_RATES[full_name(source, call.func).rpartition(".")[2]]
            splices += symbols.add_keyword(source, call, f"lr={torch}.tensor({default}{rest})")
        rates += given
    return splices + [
        usage.wrap(source, rate, f"{torch}.tensor", rest)
        for rate in rates
        if not (isinstance(rate, ast.Call) and callee(rate) == "tensor")
    ]


def _is_rate(source: Source, node: ast.AST) -> bool:
    """Whether it is group["lr"], of a parameter group."""
    if not isinstance(node, ast.Subscript) or getattr(node.slice, "value", None) != "lr":
        return False
    origins = [node.value] + [
        each.value if isinstance(each, ast.Assign) else each.iter
        for each in ast.walk(source.tree)
        if isinstance(each, ast.For | ast.comprehension | ast.Assign)
        and any(
            ast.unparse(name) == ast.unparse(node.value)
            for name in ast.walk(each.targets[0] if isinstance(each, ast.Assign) else each.target)
            if isinstance(name, ast.Name)
        )
    ]
    return any("param_groups" in ast.unparse(origin) for origin in origins)


def _keep_uses(source: Source) -> tuple[list[Splice], bool]:
    """A new rate goes into the tensor, and whoever reads one still gets a float, if any does."""
    writes, reads = [], []
    for node in ast.walk(source.tree):
        parent = source.parents.get(node)
        if isinstance(node, ast.Call) and callee(node) == "get_last_lr":
            if isinstance(parent, ast.Subscript):
                reads.append(usage.wrap(source, parent, "float"))
            else:
                reads.append(source.replace(node, f"[float(lr) for lr in {source.code(node)}]"))
        elif not isinstance(node, ast.Subscript) or not _is_rate(source, node):
            continue
        elif isinstance(parent, ast.Assign) and node in parent.targets:
            if len(parent.targets) > 1:
                raise UnsafeError("one line gives the rate to several names")
            code = f"{source.code(node)}.fill_({source.code(parent.value)})"
            writes.append(source.replace(parent, code))
        elif isinstance(node.ctx, ast.Load):
            reads.append(usage.wrap(source, node, "float"))
    if writes and _may_keep_floats(source):
        raise UnsafeError("the rate may at times be a float, which cannot be filled")
    reads = [read for read in reads if not any(map(read.overlaps, writes))]
    return writes + reads, bool(reads)


@of_recompiles
def plan_rate(cause: Cause) -> Iterator[Edit | str]:
    if not cause.advises("TENSOR_RATE"):
        return
    homes = [source for source in cause.sources() if _optimisers(source)]
    try:
        uses = [_keep_uses(source) for source in cause.sources()]
        kept = [splice for splices, _ in uses for splice in splices]
        # A float32 is what kernels expect, but would print as another number.
        for dtype in ("float64",) if any(is_read for _, is_read in uses) else ("", "float64"):
            if made := [splice for source in homes for splice in _make_tensors(source, dtype)]:
                yield Edit(
                    f"keep the learning rate in a {dtype}{' ' * bool(dtype)}tensor", made + kept
                )
    except UnsafeError as error:
        yield str(error)
    yield from symbols.compile_dynamic(cause)
