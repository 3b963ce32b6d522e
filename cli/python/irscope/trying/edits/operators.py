"""Makes a custom operator of NumPy's or SciPy's work on tensors, so that the graph goes on past it.

The operator must say what it returns before it runs. So it gives one float, or comes of functions
that are known to keep the shape of an array.
"""

import ast
import builtins
import re
import textwrap
from collections.abc import Iterator

from irscope.trying.edit import Case, Edit
from irscope.trying.edits import flow
from irscope.trying.edits.choices import watching
from irscope.trying.edits.conditions import callee
from irscope.trying.edits.effects import calls_in
from irscope.trying.edits.spelling import step_of
from irscope.trying.edits.steps import codes_of, top_line
from irscope.trying.edits.switches import capturing_numbers
from irscope.trying.graphs import Graph, Node, Region, Sight
from irscope.trying.names import Import, fresh_name, full_name, imported_names, module_name
from irscope.trying.source import Source, Splice

KEYS = {"numpy", "native-function", "skipped-function", "float-list", "method", "builtin", "other"}
NUMERIC_PACKAGES = {"numpy", "scipy", "statistics"}
MAKERS = {"torch.from_numpy", "torch.tensor", "torch.as_tensor"}
EXITS = {"numpy", "tolist"}
# Given a float32 or float64 array first, they make a new one like it.
KEEPS_DTYPE = re.compile(
    r"numpy\.(unwrap|sinc|i0|cbrt|tanh|exp|log|sin|cos|sqrt|abs)"
    r"|scipy\.special\.(erf\w*|expit|logit|gamma|gammaln|digamma|ndtri?|[ijky][01]e?|softmax)"
    r"|scipy\.ndimage\.((gaussian|median|uniform|m..imum)_filter(1d)?|laplace|sobel)"
    r"|scipy\.signal\.(medfilt|savgol_filter|detrend)"
)
KEEPS_SHAPE = re.compile(rf"{KEEPS_DTYPE.pattern}|numpy\.interp|scipy\.stats\.zscore")
# They only read their arguments, and draw nothing.
PURE = re.compile(
    rf"{KEEPS_SHAPE.pattern}|(math|statistics|scipy\.special|numpy\.linalg)\.\w+|sum|min|max|len|abs"
    r"|numpy\.(nan)?(median|percentile|quantile|mean|std|var|sum|min|max|trapezoid|array|asarray)"
    r"|scipy\.stats\.(skew|kurtosis|entropy|iqr|trim_mean|[gh]mean)|sorted|float"
)
WRITING_OPTIONS = {"out", "output", "overwrite_input", "overwrite_data", None}
DEFINITION = """\
@{torch}.library.custom_op("{space}::{name}", mutates_args=())
def {name}({parameters}) -> {torch}.Tensor:
{body}


@{name}.register_fake
def _({names}):
{step}return {fake}


"""


class Excursion:
    """An expression that leaves PyTorch and comes back, with the statements that only feed it."""

    def __init__(self, source: Source, statement: ast.stmt, call: ast.Call) -> None:
        self.source, self.call = source, call
        self.feeders: list[ast.Assign] = []
        block = flow.block_of(source, statement)
        for each in reversed(block[: block.index(statement)]):
            if not isinstance(each, ast.Assign) or not self._is_feeder(each):
                break
            self.feeders.insert(0, each)
        self.parts = [*(each.value for each in self.feeders), call.args[0]]
        self.own = set(flow.writes(*self.feeders))
        self.exits = [
            (node.func.value, node)
            for part in self.parts
            for node in ast.walk(part)
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
            if node.func.attr in EXITS and not node.args
        ]
        self.tensors = list(dict.fromkeys(_bare(tensor) for tensor, _ in self.exits))

    def _is_feeder(self, each: ast.Assign) -> bool:
        name = getattr(each.targets[0], "id", None)
        is_foreign = any(
            callee(call) in EXITS or PURE.fullmatch(full_name(self.source, call.func))
            for call in calls_in(each)
        )
        is_plain = len(each.targets) == 1 and self.source.stands_alone(each)
        return is_foreign and is_plain and name in flow.reads(*self.feeders, self.call)

    def is_pure(self, node: ast.AST) -> bool:
        """Whether its value hangs on the tensors alone, and it changes nothing."""
        if any(node is each for _, each in self.exits):
            return True
        match node:
            case ast.Call(func=function, args=given, keywords=options):
                is_known = PURE.fullmatch(full_name(self.source, function))
                arrays = [each for each in given[1:] if flow.reads(each)]  # one may be an `out`
                is_safe = not arrays and not WRITING_OPTIONS & {each.arg for each in options}
                parts = [*given, *(each.value for each in options)]
                return bool(is_known) and is_safe and all(map(self.is_pure, parts))
            case ast.Name(id=name):
                return name in self.own
            case ast.BinOp() | ast.UnaryOp() | ast.List() | ast.Tuple():
                parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
                return all(map(self.is_pure, parts))
        return isinstance(node, ast.Constant)

    def keeps(self, node: ast.expr, functions: re.Pattern[str]) -> bool:
        """Whether it is made from the one tensor by those functions, and arithmetic."""
        match node:
            case ast.Call(args=[first, *_]) if "axis=None" not in ast.unparse(node):
                is_known = functions.fullmatch(full_name(self.source, node.func))
                return bool(is_known) and self.keeps(first, functions)
            case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div()):
                sides = [each for each in (node.left, node.right) if not _is_real(each)]
                return bool(sides) and all(self.keeps(each, functions) for each in sides)
            case ast.Name(id=name):
                values = [each.value for each in self.feeders if flow.writes(each) == [name]]
                earlier = [each for each in values if (each.end_lineno or 0) < node.lineno]
                return bool(earlier) and self.keeps(earlier[-1], functions)
        return callee(node) == "numpy"

    def is_closed(self) -> bool:
        """Whether it means the same at the top of the file."""
        known = {*imported_names(self.source), *vars(builtins)}
        inner = (each for each in self.source.tree.body if not isinstance(each, Import))
        rebound = {name for each in inner for node in ast.walk(each) for name in _binds(node)}
        free = set(flow.reads(*self.feeders, self.call)) - self.own - set(self.tensors)
        function = self.source.function_of(self.call)
        assert function
        others = set(ast.walk(function)) - set(flow.walk_scope(*self.feeders, self.call))
        return (
            bool(self.tensors)
            and self.own <= set(flow.local_names(function))
            and not any(getattr(node, "id", None) in self.own for node in others)
            and all(name.isidentifier() and name not in self.own for name in self.tensors)
            and free <= known - rebound
            and all(map(self.is_pure, self.parts))
        )

    def fake(self, torch: str) -> str | None:
        """Code for an empty tensor like the one that it makes."""
        options = {each.arg: each.value for each in self.call.keywords}
        if len(self.tensors) != 1 or not set(options) <= {"dtype", "device"}:
            return None
        array, tensor = self.call.args[0], self.tensors[0]
        keepers = KEEPS_SHAPE if "dtype" in options else KEEPS_DTYPE
        if not self.functions() or not self.keeps(array, keepers):
            return None
        given = {"dtype": f"{tensor}.dtype"} | {k: self.source.code(v) for k, v in options.items()}
        return f"{torch}.empty({tensor}.shape, {', '.join(f'{k}={v}' for k, v in given.items())})"

    def functions(self) -> list[str]:
        """The names of those that it applies, the last first."""
        calls = calls_in(*reversed(self.parts))
        return [callee(each) for each in calls if PURE.fullmatch(full_name(self.source, each.func))]


def _binds(node: ast.AST) -> list[str]:
    if isinstance(node, ast.arg):
        return [node.arg]
    return flow.writes(node) if isinstance(node, ast.Name | ast.alias | flow.Closure) else []


def _is_real(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float)


def _bare(tensor: ast.expr) -> str:
    """x for x.detach().cpu()."""
    return re.sub(r"(\.(detach|cpu)\(\))+$", "", ast.unparse(tensor))


def _excursions(source: Source, first: ast.stmt) -> Iterator[tuple[ast.stmt, Excursion]]:
    """Those that the statement has a part in."""
    block = flow.block_of(source, first)
    for statement in block[block.index(first) :]:
        if not isinstance(statement, ast.Assign | ast.AugAssign | ast.Return):
            return
        for node in ast.walk(statement):
            if not isinstance(node, ast.Call) or len(node.args) != 1:
                continue
            is_once = not any(isinstance(each, flow.Conditional) for each in source.ancestors(node))
            if is_once and full_name(source, node.func) in MAKERS | {"float"}:
                excursion = Excursion(source, statement, node)
                if first in (statement, *excursion.feeders) and excursion.is_closed():
                    yield statement, excursion


def _edit(case: Case, statement: ast.stmt, excursion: Excursion) -> Edit | None:
    source, call, tensors = excursion.source, excursion.call, excursion.tensors
    torch, imports = module_name(source)
    is_number = callee(call) == "float"
    options = f"dtype={torch}.float64"
    fake = f"{torch}.empty((), {options})" if is_number else excursion.fake(torch)
    if not fake:
        return None
    value = source.code(call)
    value = f"{torch}.tensor({value}, {options})" if is_number else f"{value}.contiguous()"
    name = fresh_name(source, f"{(excursion.functions() or ['number'])[0]}_of_{tensors[0]}")
    step = step_of(source, statement)
    lines = [*(code.strip("\n") for code in codes_of(source, excursion.feeders)), f"return {value}"]
    definition = DEFINITION.format(
        torch=torch,
        space=re.sub(r"\W", "_", "_".join(source.path.relative_to(case.draft.root).parts)[:-3]),
        name=name,
        parameters=", ".join(f"{each}: {torch}.Tensor" for each in tensors),
        names=", ".join(tensors),
        body=textwrap.indent("\n".join(lines), step),
        step=step,
        fake=fake,
    )
    # No gradient came back through NumPy, and the operator has no formula for one.
    use = f"{name}({', '.join(f'{each}.detach()' for each in tensors)}){'.item()' * is_number}"
    top = [statement, *source.ancestors(statement)][-2]
    assert isinstance(top, ast.stmt)
    splices: list[Splice] = [
        *(capturing_numbers(source) if is_number else imports),
        source.insert_before(top, definition[:-1]),
        *(
            source.remove(each)._replace(start=source.line_starts[top_line(source, each) - 1])
            for each in excursion.feeders
        ),
        source.replace(call, use),
    ]

    def judge(_sight: Sight, _graph: Graph, inside: list[Node]) -> Iterator[str]:
        given = [node for node in inside if node.name == "detach"]
        if not is_number and any(node.dtype not in ("float32", "float64") for node in given):
            yield "the array held no floats, so the result's dtype was not known"

    region = Region.of(case.draft, source, statement)
    return Edit("make a custom operator of it", splices, watch=watching(region, judge, False))


def _is_only_reported(source: Source, statement: ast.stmt) -> bool:
    """Then it had better leave the graph, with the print or append that takes it."""
    if not isinstance(statement, ast.Assign):
        return False
    block, names = flow.block_of(source, statement), set(flow.writes(statement))
    readers = [each for each in block[block.index(statement) + 1 :] if names & {*flow.reads(each)}]
    return not names or (bool(readers) and all(isinstance(each, ast.Expr) for each in readers))


def plan_operator(case: Case) -> Iterator[Edit | str]:
    found = case.finding.topic == "breaks" and case.finding.key in KEYS and case.statement()
    if found and found[0].function_of(found[1]):
        for statement, excursion in _excursions(*found):
            if _is_only_reported(found[0], statement):
                continue
            if edit := _edit(case, statement, excursion):
                yield edit
