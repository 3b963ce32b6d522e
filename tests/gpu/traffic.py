"""Counts the launches and bytes of `native` and of Inductor, for recorded networks on a GPU.

A launch is a generated kernel, a stage of a split reduction, or a call of one of NVIDIA's routines.
It reads each element that it needs once, and writes each once. A recording lists Inductor's kernels
but not what they read, so their bytes are those of irscope's model of Inductor, which has to give
the recorded kernels exactly.
"""

import argparse
import json
import math
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import ROOT, Build

WIDTHS = {"f16": 2, "bf16": 2, "f32": 4, "f64": 8}
BOTH_GRADIENTS = re.compile(r"convolution_backward\.default\((\w+), .*\[True, True, \w+\]\)")


@dataclass
class Traffic:
    launches: int
    bytes: float

    def exceeds(self, other: "Traffic") -> bool:
        return self.launches > other.launches or self.bytes > other.bytes

    def cells(self) -> str:
        return f"{self.launches} | {self.bytes / 1e6:,.1f}"


def tensor_bytes(graph: str, name: str) -> int:
    found = re.search(rf'\b{name}: "(\w+)\[([\d, ]*)\]', graph)
    if not found:
        sys.exit(f"{name} has no sizes")
    return WIDTHS[found[1]] * math.prod(map(int, found[2].split(",")))


def stores(kernels: list[dict[str, Any]]) -> list[tuple[str, list[str]]]:
    return sorted((kernel["kind"], sorted(kernel["stores"])) for kernel in kernels)


def of_inductor(build: Build, case: Path) -> Traffic:
    recorded, graph = json.loads((case / "case.json").read_text()), case / "post_grad.fx"
    options = ("--json", "--pipeline", recorded["pipeline"], "--from", "post-grad")
    model = json.loads(build.output("irwhy", "fusion", *options, graph))
    if stores(model["kernels"]) != stores(recorded["kernels"]):
        sys.exit(f"{case}: the model's kernels are not the recorded ones")
    # One such call is two of cuDNN's, as it is under `native`, and each reads the gradient.
    text = graph.read_text()
    twice = [tensor_bytes(text, name) for name in BOTH_GRADIENTS.findall(text)]
    moved = sum(group["bytes"] or 0 for group in model["groups"])
    return Traffic(len(recorded["kernels"]) + len(twice), moved + sum(twice))


def of_native(build: Build, case: Path, *options: str) -> tuple[Traffic, Traffic]:
    """All of it, and what its routines add to one call on their operands."""
    answer = build.output("irwhy", "schedule", "--json", *options, case / "model.fx")
    estimate = json.loads(answer)["estimate"]
    if estimate["operators_left_out"]:
        sys.exit(f"{case}: some operators have no kernel")
    routines = [row for row in estimate["kernels"] if row["name"] == "library"]
    return Traffic(estimate["launches"], estimate["bytes"]), Traffic(
        sum(row["count"] * (row["launches"] - 1) for row in routines),
        sum(row["count"] * row["bytes_staged"] for row in routines),
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path, help="folders that each hold a recording")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    build, behind = Build(arguments.build.resolve()), 0
    print("| Network | Inductor | MB | `native` | MB | Staging | MB | `freezing=false` | MB |")
    print("| --- |" + " ---: |" * 8)
    for case in arguments.cases:
        theirs, (ours, staging) = of_inductor(build, case), of_native(build, case)
        unfrozen, _ = of_native(build, case, "--set", "freezing=false")
        behind += ours.exceeds(theirs)
        name = case.name.removeprefix("net-") + (" (behind)" if ours.exceeds(theirs) else "")
        cells = " | ".join(each.cells() for each in (theirs, ours, staging, unfrozen))
        print(f"| {name} | {cells} |", flush=True)
    return 1 if behind else 0


if __name__ == "__main__":
    sys.exit(main())
