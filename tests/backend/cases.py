"""The backend for torch.compile against eager mode. tests/golden/torch_backend.md runs it.

    python tests/backend/cases.py [NAME...]

A case that passes prints only what a user would be told.
"""

import copy
import functools
import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn, randn
from torch._dynamo.utils import counters
from torch.utils.checkpoint import checkpoint

import irscope
from irscope.compiling.layout import Layout
from irscope.library import compile_graph

CASES: dict[str, Callable[[], None]] = {}


def case(function: Callable[[], None]) -> None:
    CASES[function.__name__] = function


def compiled(function: Any, dynamic: bool | None = None, **options: object) -> Any:
    return torch.compile(
        function, backend=irscope.backend, fullgraph=True, dynamic=dynamic, options=options
    )


def agree(got: object, wanted: object, tolerance: float = 1e-4) -> None:
    torch.testing.assert_close(got, wanted, rtol=tolerance, atol=tolerance, check_stride=True)


def check(function: Any, *inputs: object, dynamic: bool | None = None) -> None:
    ours, theirs = copy.deepcopy(inputs), copy.deepcopy(inputs)
    agree((compiled(function, dynamic)(*ours), ours), (function(*theirs), theirs))


def complaint(function: Callable[[], object]) -> None:
    try:
        function()
    except Exception as wrapped:
        error = getattr(wrapped, "inner_exception", wrapped)
        print(f"{type(error).__name__}: {error}")
    else:
        raise AssertionError("nothing was raised")


def small_net() -> Any:
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(2), nn.Linear(16, 5)
    return nn.Sequential(*layers)


@case
def layouts() -> None:
    def views(x: Tensor) -> object:
        y = x * torch.tensor([1.0, 2.0])
        return y, y.t(), y[1:, 1], None, x.size(0) * 2, x > 1, x[:0] + 1, x[1], x.clone()

    def images(x: Tensor, weight: Tensor) -> object:
        y = torch.conv2d(x, weight).relu()
        return y, y[:, 1], y.mean((2, 3), keepdim=True), y.sum(1, True).expand(-1, 3, -1, -1)

    for dynamic in False, True:
        x = torch.arange(10.0).view(5, 2)[2:]
        got = compiled(views, dynamic)(x)
        agree(got, views(x))
        assert got[0].data_ptr() == got[1].data_ptr() == got[2].data_ptr() - 12
        assert got[7].data_ptr() == x[1].data_ptr() and got[8].data_ptr() != x.data_ptr()
        check(images, randn(2, 3, 9, 9), randn(8, 3, 3, 3), dynamic=dynamic)
    odd = torch.frombuffer(bytearray(4 * 64 * 64 + 1), dtype=torch.float32, offset=1).view(64, 64)
    with torch.no_grad():  # as weights lie in an old safetensors file
        agree(compiled(lambda x: (x @ x).tanh() + x)(odd.normal_()), (odd @ odd).tanh() + odd)
    check(lambda unused, x, y: (x * y, 3, y.sum()), randn(1), randn(2), randn(2))
    strided = compiled(lambda x: x.as_strided((2,), (2,), 3) + 1)
    for x in torch.arange(9.0)[1:], torch.arange(9.0)[:8]:
        agree(strided(x), torch.tensor([4.0, 6.0]))


@case
def writes() -> None:
    def update(cache: Tensor, x: Tensor) -> object:
        cache[1:3] += 1
        return cache.sum(), cache[1], x * 2

    check(update, torch.ones(4, 2), randn(2, 2))
    fast = compiled(update)
    for first, then in (0, 1), (1, 2):  # apart at first, or overlapping from the start
        torch._dynamo.reset()
        for start in first, then:
            ours, theirs = torch.arange(8.0).view(4, 2), torch.arange(8.0).view(4, 2)
            shared = [x[start : start + 2] if start else torch.ones(2, 2) for x in (ours, theirs)]
            agree((fast(ours, shared[0]), ours), (update(theirs, shared[1]), theirs))

    def scale(x: Tensor, y: Tensor) -> Tensor:
        return x.mul_(2) + y

    gradients = []
    for function in compiled(scale), scale:
        leaf = torch.arange(3.0, requires_grad=True)
        apart, together = leaf + 1, leaf + 2
        (function(apart, leaf + 3) * apart * function(together, together[:])).sum().backward()
        gradients.append(leaf.grad)
    agree(*gradients)


@case
def training() -> None:
    for is_mixed in False, True:
        ours = small_net()
        theirs, fast = copy.deepcopy(ours), compiled(ours)
        first, second = (torch.optim.SGD(x.parameters(), 0.05, 0.9) for x in (ours, theirs))
        step = torch.compile(first.step, backend=irscope.backend)
        for batch in 4, 4, 6, 3:
            x, losses = randn(batch, 3, 6, 6), []
            for net, advance in (fast, step), (theirs, second.step):
                net.zero_grad()
                with torch.autocast("cpu", enabled=is_mixed):
                    losses.append(net(x).float().square().mean())
                losses[-1].backward()
                advance()
                net.get_parameter("4.bias" if net is theirs else "_orig_mod.4.bias").data += 0.1
            agree(losses[0], losses[1], 2e-2 if is_mixed else 1e-4)
        agree(ours.state_dict(), theirs.state_dict(), 2e-2 if is_mixed else 1e-4)


@case
@torch.no_grad()
def weights() -> None:
    x = randn(2, 3, 6, 6)
    for is_frozen in False, True:
        for net in small_net().eval(), small_net().eval():  # which share one graph
            fast = compiled(net, freezing=is_frozen)
            agree(fast(x), net(x))
            net[0].weight.mul_(-2)
            net[4].weight.data = randn(5, 16)
            agree(fast(x), net(x))
            net[1].running_var.data.mul_(3)
            assert torch.allclose(fast(x), net(x), atol=1e-4) != is_frozen


@case
def seeds() -> None:
    def noisy(x: Tensor) -> Any:
        return checkpoint(lambda y: torch.dropout(y, 0.5, True) * y, x, use_reentrant=False)

    draw, x = compiled(lambda x: x + torch.rand_like(x)), torch.ones(99, requires_grad=True)
    runs = []
    for seed in 1, 1, 2:
        torch.manual_seed(seed)
        runs.append(torch.stack([draw(x), draw(x)]))
    assert runs[0].equal(runs[1]) and not runs[0].equal(runs[2]) and not torch.equal(*runs[0])
    assert not irscope.fallbacks().counts
    y = compiled(noisy)(x)  # whose backward pass must draw the same mask again
    for keeps in True, False:
        agree(torch.autograd.grad(y.sum(), x, retain_graph=keeps)[0], 2 * y.detach())
    with torch._functorch.config.patch(activation_memory_budget=0):  # which saves only inputs
        y = compiled(lambda x: torch.dropout(x, 0.5, True) * torch.rand(99))(x)
    agree(torch.autograd.grad(y.sum(), x)[0], y.detach())
    assert set(irscope.fallbacks().counts) == {"aten::native_dropout", "aten::rand"}


@torch.library.custom_op("cases::bump", mutates_args=["counter"])
def bump(counter: Tensor, x: Tensor) -> Tensor:
    return x + counter.add_(1)


@torch.library.custom_op("cases::twice", mutates_args=[])
def twice(x: Tensor) -> Tensor:
    return (x.view(-1) * 2).view(x.shape)


bump.register_fake(lambda _counter, x: torch.empty_like(x))
twice.register_fake(torch.empty_like)
twice.register_autograd(lambda _context, gradient: twice(gradient))


@case
def fallback() -> None:
    def mixed(counter: Tensor, x: Tensor, weight: Tensor) -> Tensor:
        y = twice(torch.conv2d(x, weight)) + counter
        return bump(counter, bump(counter, y).sin()) * counter

    for dynamic in False, True:
        check(mixed, torch.zeros(1), randn(2, 3, 5, 5), randn(4, 3, 2, 2), dynamic=dynamic)
    print(irscope.fallbacks())
    complaint(lambda: compiled(lambda x: twice(x), fallback=False)(randn(2)))

    logging.disable()  # irscope may come to compile these
    x = randn(4, requires_grad=True)
    compiled(lambda x: twice(x.sin()).exp())(x).sum().backward()
    agree(x.grad, (2 * x.sin()).exp() * 2 * x.cos())
    check(lambda x: (x * 2).to(torch.float8_e4m3fn).float() + 1, randn(4))
    check(lambda x: torch.view_as_real((x * 2j).conj() + 1), randn(4))
    check(lambda x: x[x > 0].sum() + x.argmax().item(), randn(9))
    agree(compiled(lambda x, y: (x + 1, (y + 1).shape))(x, randn(2, device="meta"))[0], x + 1)
    for sign in 1, -1:
        check(lambda x: torch.cond(x.sum() > 0, Tensor.sin, Tensor.cos, [x]) + 1, sign * x.detach())
    logging.disable(logging.NOTSET)


@case
def errors() -> None:
    pick = compiled(lambda x, i: x.index_select(0, i) + 1)
    complaint(lambda: pick(randn(3), torch.tensor([7])))
    agree(pick(torch.arange(3.0), torch.tensor([2])), torch.tensor([3.0]))
    checked = compiled(lambda x: (torch._assert_async(x), x + 1)[1])
    agree(checked(torch.ones(1)), torch.tensor([2.0]))
    complaint(lambda: checked(torch.zeros(1)))
    for chances in torch.bernoulli, lambda p: nn.functional.binary_cross_entropy(p, p / 4):
        complaint(functools.partial(compiled(chances), torch.tensor([0.5, 2.0])))
    assert not irscope.fallbacks().counts
    complaint(lambda: compiled(lambda x: x + 1, opt_levle=1)(randn(2)))
    complaint(lambda: torch.compile(torch.sin, backend=irscope.backend, mode="fast")(randn(2)))


@case
def keeping() -> None:
    net = compiled(nn.Sequential(nn.Linear(4, 4), nn.Tanh()), True, keep="kept", opt_level=2)
    for batch in 2, 3, 2:
        net(randn(batch, 4)).sum().backward()
    for graph in sorted(Path("kept").glob("*.fx")):
        print(graph.name, len(graph.with_suffix(".calls").read_text().splitlines()), "calls")
        for tool in ["irwhy", "fusion"], ["irdump", "--stage", "loops"], ["irrun", "--seed", "1"]:
            subprocess.run([*tool, "--pipeline", "native", graph], check=True, capture_output=True)


@case
def caching() -> None:
    net, x = small_net(), randn(2, 3, 6, 6)
    wanted = torch.autograd.grad(net(x).square().sum(), net[4].weight)
    for hits in 0, 1:
        torch._dynamo.reset()
        counters.clear()
        agree(torch.autograd.grad(compiled(net)(x).square().sum(), net[4].weight), wanted, 1e-3)
        assert counters["aot_autograd"]["autograd_cache_hit"] == hits


@case
@torch.no_grad()
def sharing() -> None:
    net, batches = small_net().eval(), [randn(2, 3, 6, 6) for _ in range(200)]
    fast = compiled(net)
    for twin in fast, copy.deepcopy(fast), pickle.loads(pickle.dumps(fast)):
        agree(twin(batches[0]), net(batches[0]))
    with ThreadPoolExecutor(4) as pool:
        agree(list(pool.map(torch.no_grad()(fast), batches)), list(map(net, batches)))
    threads, large, square = torch.get_num_threads(), randn(512, 512), compiled(lambda x: x * x)
    square(large)
    torch.set_num_threads(1)
    with ThreadPoolExecutor(1) as pool:  # whose thread must start no others
        pool.submit(int).result()
        before = set(Path("/proc/self/task").iterdir())
        pool.submit(torch.no_grad()(square), large).result()
        assert set(Path("/proc/self/task").iterdir()) <= before
    torch.set_num_threads(threads)
    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05, 5)  # again, should Dynamo's guards swallow it
        while True:
            fast(batches[0])
    except KeyboardInterrupt:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, usual)
        agree(fast(batches[1]), net(batches[1]))


@case
def forking() -> None:
    """Dynamo is left out, since a fork can catch another thread holding the lock of its guards."""
    text = "graph(%x : Tensor):\n  %y : Tensor = aten::exp(%x)\n  return (%y)\n"
    graph, x, done = compile_graph(text, [Layout([1])], {}), torch.zeros(9999), threading.Event()

    def call_until_done() -> None:
        while not done.is_set():
            graph(x)

    threading.Thread(target=call_until_done, daemon=True).start()
    for _ in range(10):
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(int(graph(x)[0][-1]) + 6)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    done.set()


def main() -> None:
    logging.basicConfig(stream=sys.stdout, format="%(message)s")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["IRSCOPE_CACHE"] = folder
        for name in sys.argv[1:] or CASES:
            print(f"# {name}", flush=True)
            torch.manual_seed(0)
            torch._dynamo.reset()
            irscope.fallbacks(reset=True)
            CASES[name]()


if __name__ == "__main__":
    main()
