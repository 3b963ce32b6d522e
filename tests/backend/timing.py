"""Times the backend for torch.compile beside Inductor: a first call, and a warm one.

    python tests/backend/timing.py [function|resnet18|distilbert]...

Each backend has a process of its own with empty caches, and then another that finds them filled.
A first call is given in CPU seconds, those of compilers that it starts included, less what it takes
under backend="eager": Dynamo's time and one run.
"""

import os
import resource
import subprocess
import sys
import tempfile
import timeit
from typing import Any

MODELS = ("function", "resnet18", "distilbert")


def cpu_seconds() -> float:
    spent = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(x.ru_utime + x.ru_stime for x in spent)


def build(name: str) -> tuple[Any, Any]:
    import torch

    if name == "function":
        return lambda x: (x * 2 + 1).relu(), torch.randn(8, 8)
    if name == "resnet18":
        import torchvision

        return torchvision.models.resnet18().eval(), torch.randn(1, 3, 224, 224)
    import transformers

    net = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name))
    return net.eval(), torch.randint(1000, (1, 64))


def measure(name: str, backend: str) -> None:
    import torch

    import irscope

    def first_call(chosen: Any) -> tuple[Any, float]:
        torch._dynamo.reset()
        start = cpu_seconds()
        compiled = torch.compile(net, backend=chosen())
        compiled(x)
        return compiled, cpu_seconds() - start

    torch.set_grad_enabled(False)
    net, x = build(name)
    dynamo = [first_call(lambda: "eager")[1] for _ in range(2)][-1]  # the first has its imports
    compiled, first = first_call(lambda: irscope.backend if backend == "irscope" else backend)
    number = 200 if name == "function" else 1
    warm = min(timeit.repeat(lambda: compiled(x), number=number, repeat=number + 9)) / number
    print(f"first call {first - dynamo:6.2f} s (and Dynamo {dynamo:.2f}), warm {warm * 1e6:.1f} us")


def main() -> None:
    if sys.argv[1:2] == ["--measure"]:
        return measure(*sys.argv[2:])
    for name in sys.argv[1:] or MODELS:
        for backend in "irscope", "inductor":
            with tempfile.TemporaryDirectory() as folder:
                # Inductor keeps its precompiled headers under TMPDIR.
                caches = dict.fromkeys(
                    ("TORCHINDUCTOR_CACHE_DIR", "IRSCOPE_CACHE", "TMPDIR"), folder
                )
                for state in "empty", "filled":
                    print(f"{name:10} {backend:8} caches {state:6}", end=" ", flush=True)
                    command = [sys.executable, __file__, "--measure", name, backend]
                    subprocess.run(command, env=os.environ | caches, check=True)


if __name__ == "__main__":
    main()
