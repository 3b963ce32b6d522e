"""Compares the tools with what PyTorch did, as tests/agreement/record.py wrote it down."""

import json
import math
import struct
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import ROOT, Build, Job, Outcome, Status


def compiles(build: Build, graph: Path) -> list[int]:
    answer = build.output("irwhy", "recompile", "--json", "--pipeline", "pt2", graph)
    return [call["compiles"] for call in json.loads(answer)["calls"]]


def groups(build: Build, graph: Path) -> list[list[str]]:
    answer = json.loads(
        build.output("irwhy", "fusion", "--json", "--set", "cpu_fusion=true", graph)
    )
    kinds = (group["ops"] for group in answer["groups"])
    return sorted(sorted(kind for kind in group if kind.startswith("aten::")) for group in kinds)


def output(build: Build, graph: Path, backend: str) -> list[float]:
    with tempfile.NamedTemporaryFile() as file:
        tensors = graph.with_suffix(".safetensors")
        build.output("irrun", "--backend", backend, "--tensors", tensors, "--out", file.name, graph)
        content = Path(file.name).read_bytes()
    (header,) = struct.unpack_from("<Q", content)
    return [x for (x,) in struct.iter_unpack("<f", content[8 + header :])]


def check(build: Build, name: str, graph: Path) -> list[Outcome]:
    facts = json.loads(graph.with_suffix(".json").read_text(encoding="utf-8"))

    def outcome(what: str, agrees: bool, got: object, wanted: object) -> Outcome:
        status = Status.PASSED if agrees else Status.FAILED
        return Outcome(f"{name}: {what}", status, "" if agrees else f"{got}, PyTorch {wanted}")

    outcomes = []
    for what, find in (("compiles", compiles), ("groups", groups)):
        if facts[what] is not None:
            found = find(build, graph)
            outcomes.append(outcome(what, found == facts[what], found, facts[what]))
    is_close = partial(math.isclose, rel_tol=1e-4, abs_tol=1e-4)
    for backend in ["interp"] + ["llvm"] * build.has_module("llvm"):
        got, wanted = output(build, graph, backend), facts["output"]
        agrees = len(got) == len(wanted) and all(map(is_close, got, wanted))
        outcomes.append(outcome(backend, agrees, got, wanted))
    return outcomes


def jobs(build: Build) -> Iterator[Job]:
    for graph in sorted(ROOT.glob("tests/agreement/corpus/*.ir")):
        name = f"tests/agreeing.py: {graph.stem}"
        yield Job(name, partial(check, build, name, graph))
