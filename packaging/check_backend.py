"""Uses an installed wheel's backend by its name, beside PyTorch's libraries and Triton's."""

import contextlib
import importlib
import os
import re
import sys
from pathlib import Path

import torch

with contextlib.suppress(ImportError):
    importlib.import_module("triton")

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.GELU(), torch.nn.Linear(14, 4))
x = torch.randn(2, 3, 16, 16)
with torch.no_grad():
    got = torch.compile(model, backend="irscope", options={"fallback": False})(x)
    torch.testing.assert_close(got, model(x), rtol=1e-4, atol=1e-4)

loaded = set(re.findall(r"/\S+", Path("/proc/self/maps").read_text()))
assert {f"{sys.prefix}/lib/irscope/{name}.so" for name in ("llvm", "dnnl", "python")} <= loaded
assert not [path for path in loaded if "libLLVM" in path]
assert len([path for path in loaded if re.search(r"/lib[gi]?omp", path)]) == 1
assert any(Path(os.environ["IRSCOPE_CACHE"]).glob("*/*"))
