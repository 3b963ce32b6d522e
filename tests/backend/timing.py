"""Times the backend for torch.compile beside Inductor: a first call, and a warm one.

    OMP_NUM_THREADS=1 python tests/backend/timing.py [function|resnet18|distilbert]...

Each backend gets a process with empty caches, and then another that finds them filled. A first call
is in CPU seconds, with those of the compilers that it starts, less what it takes under
backend="eager": Dynamo's time and one run. A warm call is the fastest of several.
"""

import importlib
import multiprocessing
import os
import resource
import sys
import tempfile
import time
import timeit
from collections import Counter
from collections.abc import Callable
from typing import Any

MODELS = ("function", "resnet18", "distilbert")
spent: Counter[str] = Counter()


def timed(label: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def milliseconds() -> int:
        usage = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return round(1000 * sum(x.ru_utime + x.ru_stime for x in usage))

    def call(*arguments: Any) -> Any:
        start, result = milliseconds(), function(*arguments)
        spent[label] += milliseconds() - start
        return result

    return call


def apart(function: Callable[..., None], *arguments: object) -> None:
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(process.exitcode)


def build(name: str) -> tuple[Any, Any]:
    torch = importlib.import_module("torch")
    if name == "function":
        return lambda x: (x * 2 + 1).relu(), torch.randn(8, 8)
    if name == "resnet18":
        net = importlib.import_module("torchvision").models.resnet18()
        return net.eval(), torch.randn(1, 3, 224, 224)
    transformers = importlib.import_module("transformers")
    net = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name))
    return net.eval(), torch.randint(1000, (1, 64))


def first_call(backend: Any, net: Any, x: Any) -> Any:
    torch = importlib.import_module("torch")
    torch._dynamo.reset()
    if backend == "irscope":
        module: Any = importlib.import_module("irscope.compiling.backend")
        module._through_autograd = timed("traced", module._through_autograd)
        module._compile = timed("split", module._compile)
        backend = module.backend
    compiled = torch.compile(net, backend=backend)
    compiled(x)
    return compiled


def measure(backend: str, net: Any, x: Any) -> None:
    compiled = timed("all", first_call)(backend, net, x)
    number, repeat = (200, 200) if x.numel() == 64 and x.is_floating_point() else (1, 5)
    times = timeit.repeat(
        lambda: compiled(x), timer=time.process_time, number=number, repeat=repeat
    )
    warm = min(times) / number
    first = spent["all"] - spent["dynamo"]
    print(f"warm {warm * 1e6:9.1f} us, first {first:6} ms", end="")
    shares = spent["traced"] - spent["split"], spent["split"], first - spent["traced"]
    print(": AOTAutograd {}, splitting {}, the rest {}".format(*shares) if spent["traced"] else "")


def compare(name: str) -> None:
    importlib.import_module("torch").set_grad_enabled(False)
    net, x = build(name)
    first_call("eager", net, x)  # which has Dynamo's imports
    timed("dynamo", first_call)("eager", net, x)
    print(f"{name}: Dynamo and one run take {spent['dynamo']} ms")
    for backend in "irscope", "inductor":
        for state in "empty", "filled":
            print(f"  {backend:8} caches {state:6}", end=" ", flush=True)
            apart(measure, backend, net, x)


def main() -> None:
    for name in sys.argv[1:] or MODELS:
        with tempfile.TemporaryDirectory() as folder:
            # Inductor keeps its precompiled headers in the default temporary folder.
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["IRSCOPE_CACHE"] = folder
            default, tempfile.tempdir = tempfile.tempdir, folder
            apart(compare, name)
            tempfile.tempdir = default


if __name__ == "__main__":
    main()
