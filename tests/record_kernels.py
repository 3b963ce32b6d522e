"""Records what PyTorch makes of those cases in kernels/*.txt that have no recording yet.

    python record_kernels.py cuda|cpu [FILE...]

It takes the cases for that device and for the release that runs it. Tensors are fake and compiling
stops after the scheduler, so `cuda` needs a CUDA build with Triton, but no GPU: see absent_gpu.py.
"""

import importlib
import json
import math
import re
import sys
import textwrap
import types
from dataclasses import replace
from pathlib import Path
from typing import Any

import absent_gpu
import torch
from predicted import FILES, TENSOR, Case, read_cases, spell_kernel

H100_GBPS = 3350
# As FX abbreviates it, as PyTorch names it, and as a call does.
DTYPES = [
    ("f16", "float16", "Half"),
    ("bf16", "bfloat16", "BFloat16"),
    ("f32", "float32", "Float"),
    ("f64", "float64", "Double"),
    ("c64", "complex64", "ComplexFloat"),
    ("i8", "int8", "Char"),
    ("u8", "uint8", "Byte"),
    ("i32", "int32", "Int"),
    ("i64", "int64", "Long"),
    ("b8", "bool", "Bool"),
]
LIBRARY_CALLS = ("mm", "bmm", "addmm", "baddbmm", "_int_mm", "convolution", "_scaled_dot_product")


class Scheduled(BaseException):
    """Leaves torch.compile, which would wrap an ordinary exception."""


def inductor(name: str) -> Any:
    return importlib.import_module(f"torch._inductor.{name}")


def hint(size: Any) -> int:
    return int(size.node.hint if isinstance(size, torch.SymInt) else size)


def spell_argument(value: Any) -> str:
    if not isinstance(value, torch.Tensor):
        return str(hint(value))
    dtype = next(spelled for _, name, spelled in DTYPES if getattr(torch, name) == value.dtype)
    strides = [hint(stride) for stride in value.stride()]
    words = [*map(hint, value.shape), f"{strides=}", f"device={value.device}"]
    return f"{dtype}({', '.join(map(str, words))})"


def graph_sections(name: str, module: Any) -> dict[str, str]:
    """Its text, less the class, the comments and what frees values; and any symbols' values."""
    text = module.print_readable(print_output=False, include_stride=True, include_device=True)
    lines = [re.sub(r";  .* = None$", "", line[4:]) for line in text.splitlines()[1:]]
    sections = {name: "".join(f"{line}\n" for line in lines if line.lstrip()[:1] not in "#")}
    inputs = [node.meta["val"] for node in module.graph.nodes if node.op == "placeholder"]
    if re.search(r"\bs\d+\b", lines[0]):
        sections[f"{name} call"] = ", ".join(map(spell_argument, inputs)) + "\n"
    return sections


class Recorder:
    """Hooks into Inductor for the life of the process."""

    def __init__(self) -> None:
        self.sections: dict[str, str] = {}
        self.wants_backward = False
        self.ir, self.current = inductor("ir"), inductor("virtualized").V
        lowering, driver = inductor("graph").GraphLowering, inductor("compile_fx")
        self.after(self.ir.IRNode, "__post_init__", self.stamp)
        self.after(lowering, "register_operation", lambda _, operation: self.stamp(operation))
        passes = driver._recursive_post_grad_passes

        def watch_passes(module: Any, **options: Any) -> None:
            self.sections = graph_sections("model", module)
            passes(module, **options)
            self.sections |= graph_sections("post-grad", module)

        driver._recursive_post_grad_passes = watch_passes
        lowering.compile_to_module = lambda graph: self.schedule(graph)

    @staticmethod
    def after(owner: Any, name: str, action: Any) -> None:
        method = getattr(owner, name)

        def hooked(*arguments: Any) -> Any:
            result = method(*arguments)
            action(*arguments)
            return result

        setattr(owner, name, hooked)

    def stamp(self, node: Any) -> None:
        """Notes which node of the graph is being lowered."""
        vars(node)["lowering"] = getattr(self.current.graph, "current_node", None)

    def describe(self, graph: Any, kernel: Any) -> dict[str, Any]:
        operations = [part.node for part in kernel.get_nodes()]
        if kernel.is_extern():
            call = operations[0].lowering
            is_library = str(call.target).removeprefix("aten.").startswith(LIBRARY_CALLS)
            return {"kind": "library" if is_library else "fallback", "stores": [call.name]}
        stays_inside = graph.scheduler.can_buffer_be_removed_through_fusion
        names = kernel.get_operation_names()
        kept = [each for each in operations if not stays_inside(each.get_name(), names)]
        count = graph.sizevars.optimization_hint
        reduces = any(each.get_reduction_type() for each in operations)
        return {
            "kind": "reduction" if reduces else "pointwise",
            "stores": {each.data.lowering.name for each in kept},
            "stored": [
                {
                    "dtype": str(each.get_dtype()).removeprefix("torch."),
                    "elements": int(count(math.prod(each.data.get_size()))),
                }
                for each in kept
            ],
        }

    def schedule(self, graph: Any) -> Any:
        graph.init_wrapper_code()
        graph._update_scheduler()
        if graph.is_backward != self.wants_backward:
            vars(graph).update(cache_key="", cache_path="/dev/null", cache_linemap=[])
            return types.SimpleNamespace(call=print)
        silent = (self.ir.MultiOutput, self.ir.NopKernel)
        launches = [
            node
            for node in graph.scheduler.nodes
            if not isinstance(node.node, silent) and "Nop" not in type(node).__name__
        ]
        self.sections["kernels"] = "".join(
            spell_kernel(self.describe(graph, node)) + "\n" for node in launches
        )
        raise Scheduled

    def record(self, case: Case, device: str) -> Case:
        self.wants_backward = "backward" in case.options
        specs = TENSOR.findall(" ".join(case.options))
        module = make_module([name for name, *_ in specs], case.body)
        with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True):
            tensors = tuple(make_tensor(spec, device, self.wants_backward) for spec in specs)
        open_sizes = [
            {
                at: torch.export.Dim.DYNAMIC
                for at, size in enumerate(spec[2].split(","))
                if "?" in size
            }
            for spec in specs
        ]
        torch._dynamo.reset()
        users = {}
        keeps_model = "from-post-grad" not in case.options
        if keeps_model and not self.wants_backward:
            shapes = open_sizes if any(open_sizes) else None
            exported = torch.export.export(module, tensors, dynamic_shapes=shapes)
            users = graph_sections("model", exported.graph_module)
        for tensor, dimensions in zip(tensors, open_sizes, strict=True):
            torch._dynamo.mark_dynamic(tensor, list(dimensions))
        changes = dict(setting.split("=") for setting in case.settings)
        # Inductor weighs a launch only if it knows the bandwidth, and no setting says so.
        bandwidth = H100_GBPS if changes.pop("reindexing_weighs_launch", "") == "true" else 0
        vars(inductor("scheduler"))["get_gpu_dram_gbps"] = lambda: bandwidth
        patch = inductor("config").patch({key: json.loads(text) for key, text in changes.items()})
        try:
            with patch, torch.set_grad_enabled(self.wants_backward):
                torch.compile(module, fullgraph=True)(*tensors)
        except Scheduled:
            if users or not keeps_model:
                del self.sections["model"]
                self.sections.pop("model call", None)
            return replace(case, sections=users | self.sections)
        raise RuntimeError(f"{case.title}: nothing reached the scheduler")


def make_module(names: list[str], body: str) -> Any:
    scope = {"torch": torch, "F": torch.nn.functional, "__name__": __name__}
    exec(f"def forward(self, {', '.join(names)}):\n{textwrap.indent(body, ' ')}", scope)
    return type("Program", (torch.nn.Module,), {"forward": scope["forward"]})()


def make_tensor(spec: tuple[str, ...], device: str, wants_gradient: bool) -> Any:
    name, brief, written, transposed = spec
    dtype = next(getattr(torch, whole) for short, whole, _ in DTYPES if short == brief)
    sizes = [int(size) for size in re.findall(r"\d+", written)]
    inner = [sizes[:at] if transposed else sizes[at + 1 :] for at in range(len(sizes))]
    tensor = torch.empty_strided(sizes, list(map(math.prod, inner)), dtype=dtype, device=device)
    is_learnt = dtype.is_floating_point and not name.startswith("running")
    return tensor.requires_grad_(wants_gradient and is_learnt)


def main(device: str, paths: list[Path]) -> None:
    if device == "cuda":
        absent_gpu.install()
    inductor("config").fx_graph_cache = False
    torch._functorch.config.enable_autograd_cache = False
    torch._functorch.config.force_non_lazy_backward_lowering = True
    recorder = Recorder()
    for path in paths:
        cases = read_cases(path)
        for at, case in enumerate(cases):
            is_ours = case.options[0] == device and torch.__version__.startswith(case.release)
            if is_ours and not case.sections:
                cases[at] = recorder.record(case, device)
                path.write_text("\n".join(each.text() for each in cases), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1], [Path(name) for name in sys.argv[2:]] or FILES)
