"""Tries the advice on graph breaks and failures in PyTorch.

    TORCH_TRACE=FOLDER python breaks.py

A trial is a function that has its fault unless `fixed`, and then follows the advice. Each is
compiled with the fault, and irwhy must put it in the trial's class. Following the advice must then
give one graph with the same result, and so must the Python that irwhy prints, if it prints any.
"""

import contextlib
import contextvars
import copy
import inspect
import io
import json
import logging
import os
import random
import subprocess
import sys
import threading
import time
import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np  # type: ignore[import-not-found]
import torch
from torch import Tensor, nn
from torch._dynamo.utils import counters
from torch.utils.checkpoint import checkpoint

Body = Callable[[Tensor, bool], Tensor]


@dataclass
class Trial:
    key: str
    body: Body
    is_random: bool = False
    has_rewrite: bool = True
    keeps_break: bool = False  # the advice only keeps the function from being skipped
    fullgraph: bool = False
    backend: Any = "aot_eager"


TRIALS: list[Trial] = []


def trial(key: str, **options: Any) -> Callable[[Body], Body]:  # noqa: ANN401
    def add(body: Body) -> Body:
        TRIALS.append(Trial(key, body, **options))
        return body

    return add


LOG = logging.getLogger("trials")
LAYER, HOOKED, GRU = nn.Linear(4, 4), nn.Linear(4, 4), nn.GRU(4, 4)
HOOKED.load_state_dict(LAYER.state_dict())
HOOKED.register_full_backward_hook(lambda *_: None)
OPTIMISER = torch.optim.SGD(LAYER.parameters(), lr=0.0)
SCHEDULER = torch.optim.lr_scheduler.StepLR(OPTIMISER, 1)
WEIGHT = torch.ones(4, 4, requires_grad=True)
SPARSE, DENSE = torch.eye(4).to_sparse(), torch.eye(4)
ROWS = [torch.ones(2), torch.ones(3)]
STRIDED = torch.nested.nested_tensor(ROWS)
JAGGED = torch.nested.nested_tensor(ROWS, layout=torch.jagged)
TENSOR_SET, TENSOR_LIST = {DENSE}, [DENSE]
LOCK, GENERATOR = threading.Lock(), torch.Generator()
VARIABLE: contextvars.ContextVar[int] = contextvars.ContextVar("variable")
SEEN: list[Tensor] = []
uncompiled_sum = torch.compiler.disable(lambda x: x.cumsum(0))


@trial("assert")
def asserts(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    if fixed:
        assert y.sum() > -99, "too small"
    else:
        assert y.sum() > -99, f"too small: {y}"
    return y.cos()


@trial("branch")
def branches(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    if fixed:
        y = torch.where(y.sum() > 0, y + 1, y)
    elif y.sum() > 0:
        y = y + 1
    return y.cos()


@trial("branch")
def branches_on_number(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    if fixed:
        y = torch.cond(y.sum() > 0, lambda a: a + 1, lambda a: a.clone(), (y,))
    elif y.sum().item() > 0:
        y = y + 1
    return y.cos()


@trial("random-branch", is_random=True)
def drops_layer(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    if fixed:
        y = torch.where(torch.rand(()) > 0.5, y + 1, y)
    elif random.random() > 0.5:
        y = y + 1
    return y.cos()


@trial("trip-count")
def loops(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    if fixed:
        for i in range(4):
            y = torch.where(i < x[0].argmax(), y + 1, y)
    else:
        for _ in range(x[0].argmax()):
            y = y + 1
    return y.cos()


@trial("data-guard", fullgraph=True)
def guards(x: Tensor, fixed: bool) -> Tensor:
    count = (x >= 0).sum().item()
    if fixed:
        torch._check(count > 3)
    return x + 1 if count > 3 else x


@trial("constraint")
def fixes_size(x: Tensor, fixed: bool) -> Tensor:
    return x + DENSE


@trial("sort")
def sorts(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    if fixed:
        y = y * torch.stack([x.sum(), y.sum()]).sort().values[0]
    else:
        y = y * sorted([x.sum(), y.sum()])[0]
    return y.cos()


@trial("float-list")
def lists(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = y * x[0].unbind()[1] if fixed else y * x[0].tolist()[1]
    return y.cos()


@trial("numpy-random", is_random=True)
def draws_with_numpy(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = y * torch.rand(()) if fixed else y * np.random.rand()
    return y.cos()


@trial("item")
def reads_number(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = y * x.sum() if fixed else y * x.sum().item()
    return y.cos()


@trial("comparison")
def compares(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = y * (x == y).all() if fixed else y * torch.equal(x, y)
    return y.cos()


@trial("item")
def slices(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = (x[0] * (torch.arange(4) < x[0].argmax())).sum() if fixed else x[0][: x[0].argmax()].sum()
    return y.cos()


@trial("one-hot")
def encodes(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = nn.functional.one_hot(y.long(), num_classes=1) if fixed else nn.functional.one_hot(y.long())
    return y.cos()


@trial("repeats")
def repeats(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    if fixed:
        y = y.repeat_interleave(x[0].long() + 1, 0, output_size=4)
    else:
        y = y.repeat_interleave(x[0].long() + 1, 0)
    return y.cos()


@trial("mask")
def masks(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = torch.where(y > 0.5, y, 0).sum() if fixed else y[y > 0.5].sum()
    return y.cos()


@trial("data-size")
def counts(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    if not fixed:
        y = y + 0 * y.unique().sum()
    return y.cos()


@trial("print")
def prints(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    if not fixed:
        print(y)
    return y.cos()


@trial("print-options")
def flushes(x: Tensor, fixed: bool) -> Tensor:
    if fixed:
        print(x)
    else:
        print(x, flush=True)
    return x.cos()


@trial("logger")
def logs(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    if fixed:
        if not torch.compiler.is_compiling():
            LOG.info("%s", y)
    else:
        LOG.info("%s", y)
    return y.cos()


@trial("warning")
def warns(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    if not fixed:
        warnings.warn("careful")  # noqa: B028
    return y.cos()


@trial("generator-argument", is_random=True)
def draws(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = y + torch.randn(4) if fixed else y + torch.randn(4, generator=GENERATOR)
    return y.cos()


@trial("python-random", is_random=True)
def draws_with_python(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = y * torch.randn(()) if fixed else y * random.gauss(0, 1)
    return y.cos()


@trial("random-in-place", is_random=True)
def fills(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = torch.randint_like(y, 3) if fixed else y.random_(3)
    return y.cos()


@trial("autograd-grad")
def differentiates(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    if fixed:
        y = y + torch.func.grad(lambda w: (w * x).sum())(DENSE)
    else:
        y = y + torch.autograd.grad((WEIGHT * x).sum(), WEIGHT)[0]
    return y.cos()


@trial("requires-grad")
def makes_leaf(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = y * WEIGHT if fixed else y * torch.ones(4, 4, requires_grad=True)
    return y.cos()


@trial("backward-hook")
def hooks(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = LAYER(y * WEIGHT) if fixed else HOOKED(y * WEIGHT)
    return y.cos()


class Double(torch.autograd.Function):
    @staticmethod
    def forward(context: object, x: Tensor) -> Tensor:
        return x * 2

    @staticmethod
    def backward(context: object, gradient: Tensor) -> Tensor:
        return gradient * 2


class DoubleWithJvp(Double):
    @staticmethod
    def jvp(context: object, tangent: Tensor) -> Tensor:
        return tangent * 2


@trial("custom-jvp")
def applies(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = Double.apply(y * WEIGHT) if fixed else DoubleWithJvp.apply(y * WEIGHT)
    return y.cos()


@trial("side-effect")
def checkpoints(x: Tensor, fixed: bool) -> Tensor:
    def remember(a: Tensor) -> Tensor:
        SEEN.append(a)
        return a.tanh()

    y = x.sin()
    if fixed:
        y = checkpoint(torch.tanh, y * WEIGHT, use_reentrant=False)
        SEEN.append(y)
    else:
        y = checkpoint(remember, y * WEIGHT, use_reentrant=False)
    return y.cos()


@trial("aliasing")
def chooses(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    if fixed:
        y = torch.cond(y.sum() > 0, lambda a: a.clone(), lambda a: a + 1, (y,))
    else:
        y = torch.cond(y.sum() > 0, lambda a: a, lambda a: a + 1, (y,))
    return y.cos()


@trial("rnn", has_rewrite=False)
def recurs(x: Tensor, fixed: bool) -> Tensor:
    return GRU(x.sin())[0].cos()


@trial("new-parameter", is_random=True)
def builds_module(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = LAYER(y) if fixed else nn.Linear(4, 4)(y)
    return y.cos()


@trial("sparse")
def multiplies_sparse(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = DENSE @ y if fixed else torch.sparse.mm(SPARSE, y)
    return y.cos()


@trial("nested")
def nests(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = y + (JAGGED * 2).values().sum() if fixed else y + (STRIDED * 2).values().sum()
    return y.cos()


@trial("tensor-set")
def adds_all(x: Tensor, fixed: bool) -> Tensor:
    for each in TENSOR_LIST if fixed else TENSOR_SET:
        x = x + each
    return x


@trial("deepcopy")
def copies(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = y.detach().clone() if fixed else copy.deepcopy(y)
    return y.cos()


@trial("resize")
def resizes(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = y.reshape(16) if fixed else y.resize_(16)
    return y.cos()


@trial("data-attribute")
def replaces_data(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    if fixed:
        with torch.no_grad():
            y.copy_(x * 2)
    else:
        y.data = x * 2
    return y.cos()


@trial("out-argument")
def writes_out(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = torch.add(x, y) if fixed else torch.add(x, y, out=torch.empty(0))
    return y.cos()


@trial("numpy")
def convolves(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = torch.trapezoid(y, dim=1) if fixed else torch.from_numpy(np.trapezoid(y.numpy(), axis=1))
    return y.cos()


def increment(x: Tensor) -> Tensor:
    return x + 1


without_fake = torch.library.custom_op("trials::without_fake", increment, mutates_args=())
with_fake = torch.library.custom_op("trials::with_fake", increment, mutates_args=())
torch.library.register_fake("trials::with_fake", lambda x: torch.empty_like(x))


def scale_by_checksum(x: Tensor) -> Tensor:
    return x * (zlib.crc32(b"a") % 7)


checksum = torch.library.custom_op("trials::checksum", scale_by_checksum, mutates_args=())
checksum.register_fake(lambda x: torch.empty_like(x))


@trial("no-fake")
def calls_operator(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = with_fake(y) if fixed else without_fake(y)
    return y.cos()


@trial("native-function")
def calls_c(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = checksum(y) if fixed else y * (zlib.crc32(b"a") % 7)
    return y.cos()


# These are meant, or are to be moved out, which leaves only the class to be checked.
MOVED_OUT: dict[str, Callable[[Tensor], object]] = {
    "disable-inside": lambda x: torch.compiler.disable(increment),
    "zero-grad": lambda x: OPTIMISER.zero_grad(),
    "scheduler": lambda x: SCHEDULER.step(),
    "optimiser": lambda x: OPTIMISER.step(),
    "asked": lambda x: torch._dynamo.graph_break(),
    "disabled": lambda x: uncompiled_sum(x),
    "text": lambda x: repr(x),
    "clock": lambda x: time.perf_counter(),
    "file": lambda x: open(os.devnull).close(),  # noqa: PTH123
    "lock": lambda x: LOCK.acquire(False),
    "context-variable": lambda x: VARIABLE.set(1),
    "seed": lambda x: torch.manual_seed(0),
    "backward": lambda x: (WEIGHT * x).sum().backward(),
    "retain-grad": lambda x: (WEIGHT * x).retain_grad(),
    "packed-sequence": lambda x: nn.utils.rnn.pack_padded_sequence(x, [4, 3, 2, 1]),
    "method": lambda x: sys.stdout.flush(),
}


def step(x: Tensor) -> Tensor:
    print(end="")
    return x + 1


@contextlib.contextmanager
def timer() -> Iterator[None]:
    yield


@trial("print", keeps_break=True)
def breaks_in_loop(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    if fixed:
        for _ in range(2):
            y = step(y)
    else:
        for _ in range(2):
            print(end="")
            y = y + 1
    return y.cos()


@trial("print", keeps_break=True)
def breaks_in_with(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    if fixed:
        print(end="")
        with timer():
            y = y + 1
    else:
        with timer():
            print(end="")
            y = y + 1
    return y.cos()


@trial("print", keeps_break=True)
def breaks_in_try(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    if fixed:
        print(end="")
        try:
            y = y + 1
        finally:
            y = y * 2
    else:
        try:
            print(end="")
            y = y + 1
        finally:
            y = y * 2
    return y.cos()


def picky(graph: torch.fx.GraphModule, inputs: list[Tensor]) -> torch.fx.GraphModule:
    if "cumsum" in graph.code:
        raise NotImplementedError("no cumsum")
    return graph


@trial("backend", keeps_break=True, backend=picky)
def upsets_backend(x: Tensor, fixed: bool) -> Tensor:
    y = x.sin()
    y = uncompiled_sum(y) if fixed else y.cumsum(0)
    return y.cos()


X = torch.linspace(0, 0.9, 16).reshape(4, 4)


def quietly(call: Callable[..., Tensor], *arguments: object) -> Tensor:
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return call(*arguments)


def run(each: Trial, fixed: bool) -> Tensor:
    compiled = torch.compile(each.body, backend=each.backend, fullgraph=each.fullgraph)
    x = X.clone()
    if each.key == "constraint":
        (torch._dynamo.maybe_mark_dynamic if fixed else torch._dynamo.mark_dynamic)(x, 0)
    if each.key == "print-options":
        with torch._dynamo.config.patch(reorderable_logging_functions={print}):
            return quietly(compiled, x, fixed)
    return quietly(compiled, x, fixed)


def findings_in(function: Callable[..., Any], findings: list[Any]) -> list[Any]:
    lines, first = inspect.getsourcelines(function)
    places = {f"{__file__}:{first + i}" for i in range(len(lines))}
    return [finding for finding in findings if finding["location"] in places]


def check_cure(each: Trial, fixed: bool, expected: Tensor | None) -> None:
    torch._dynamo.reset()
    counters.clear()
    result = run(each, fixed)
    graphs, name = counters["stats"]["unique_graphs"], each.body.__name__
    if each.keeps_break:
        assert graphs >= 1, name
    else:
        assert (graphs, counters["graph_break"], counters["unimplemented"]) == (1, {}, {}), name
    if expected is not None:
        torch.testing.assert_close(result, expected, msg=name)


def try_advice(each: Trial, findings: list[Any]) -> None:
    found = [finding for finding in findings_in(each.body, findings) if finding["key"] == each.key]
    assert found, (each.body.__name__, [f["key"] for f in findings_in(each.body, findings)])
    assert not each.keeps_break or found[0]["cost"]["uncompiled"] + found[0]["cost"]["failures"]
    expected = None if each.is_random else quietly(each.body, X, each.key == "aliasing")
    if each.has_rewrite:
        check_cure(each, True, expected)
    python = found[0]["fixes"][0]["python"]
    if python and not each.keeps_break:
        saved = torch._dynamo.config.get_config_copy()
        exec(python)
        check_cure(each, False, expected)
        quietly(torch._dynamo.config.load_config, saved)
    print(each.key, each.body.__name__, *[python] * bool(python and not each.keeps_break))


def main() -> None:
    for each in TRIALS:
        with contextlib.suppress(RuntimeError):
            run(each, False)
    for action in MOVED_OUT.values():
        quietly(torch.compile(action, backend="eager"), X)
    command = ["irwhy", "--json", "--all", os.environ["TORCH_TRACE"]]
    findings = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[
        "findings"
    ]
    for each in TRIALS:
        try_advice(each, findings)
    for key, action in MOVED_OUT.items():
        keys = [finding["key"] for finding in findings_in(action, findings)]
        assert key in keys, (key, keys)


if __name__ == "__main__":
    main()
