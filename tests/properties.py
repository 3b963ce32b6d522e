"""What must hold for every sample."""

import itertools
import json
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import ROOT, Build, Job, Outcome, SkippedError, Status, expect_same

GRAPH_STAGES = ["parsed", "cleanup", "profile", "fusion", "symbolic", "guards"]
OLD_RELEASES = [
    ["--pipeline", "v1.5", "--set", "profiling=true", "--set", "cpu_fusion=true"],
    ["--pipeline", "v1.6", "--set", "cpu_fusion=true"],
]
STRATEGIES = {
    "": ["--set", "cpu_fusion=true"],
    ", dynamic": ["--set", "cpu_fusion=true", "--set", "fusion_strategy=dynamic:2"],
    ", native": ["--pipeline", "native"],
}


@dataclass(frozen=True)
class Case:
    sample: Path
    settings: list[str]  # for a command that starts from the sample: a dump carries its own
    scratch: Path

    @property
    def source(self) -> list[str | Path]:
        return [*self.settings, self.sample]


Property = Callable[[Build, Case], None]


def parsing_changes_nothing(build: Build, case: Case) -> None:
    """A sample is PyTorch's own print of a graph."""
    printed = build.output("irdump", "--stage", "parsed", *case.source)
    expect_same(case.sample.read_text(), printed, "printed as it was read")


def stages_resume(build: Build, case: Case) -> None:
    direct = {
        stage: build.output("irdump", "--stage", stage, *case.source) for stage in GRAPH_STAGES
    }
    for first, second in itertools.combinations_with_replacement(GRAPH_STAGES, 2):
        # `parsed` has no trailer to carry the calls and the settings.
        calls = case.sample.with_suffix(".calls")
        flags = ["--calls", str(calls), *case.settings] if first == "parsed" else []
        resumed = build.output("irdump", "--stage", second, *flags, "-", stdin=direct[first])
        expect_same(direct[second], resumed, f"{second}, resumed from {first}")


def old_releases_resume(build: Build, case: Case) -> None:
    """The trailer carries the pipeline, so only the first command names it."""
    for flags in OLD_RELEASES:
        last = build.output("irdump", "--stage", "guards", *flags, *case.source)
        for stage in ("cleanup", "profile", "fusion"):
            dump = build.output("irdump", "--stage", stage, *flags, *case.source)
            resumed = build.output("irdump", "--stage", "guards", "-", stdin=dump)
            expect_same(last, resumed, f"{' '.join(flags)}, resumed from {stage}")


def passes_resume(build: Build, case: Case) -> None:
    """From the dump after each pass, every later pass gives the same dump again."""
    build.output("irdump", "--dump-dir", case.scratch / "direct", *case.source)
    dumps = sorted((case.scratch / "direct").iterdir())
    assert len(dumps) > len(GRAPH_STAGES), "--dump-dir wrote too few dumps"
    for index, start in enumerate(dumps):
        build.output("irdump", "--dump-dir", case.scratch / start.stem, start)
        for later in dumps[index:]:
            resumed = (case.scratch / start.stem / later.name).read_text()
            expect_same(later.read_text(), resumed, f"{later.stem}, resumed from {start.stem}")


def json_has_every_node(build: Build, case: Case) -> None:
    nodes: list[dict[str, object]] = []
    answer = build.output("irdump", "--stage", "guards", "--json", *case.source)
    json.loads(answer, object_hook=lambda item: nodes.append(item) if "op" in item else None)
    text = build.output("irdump", "--stage", "guards", *case.source)
    printed = re.findall(r"^ .*= (\w+::\w+?)(?:_\d+)?[\[(]", text, re.MULTILINE)
    in_json = [str(node["op"]) for node in nodes]
    expect_same("\n".join(sorted(printed)), "\n".join(sorted(in_json)), "operators in the JSON")


def explanation_has_the_dumps_groups(build: Build, case: Case) -> None:
    """Whether irwhy compiles the graph itself, or is given a symbolic dump or the finished plan."""
    plan = build.output("irdump", "--stage", "guards", *case.source)
    sections = re.split(r"^with ", plan, flags=re.MULTILINE)[1:]
    dumped = [re.findall(r"= (aten::\w+|prim::ConstantChunk)", text) for text in sections]
    symbolic = build.output("irdump", "--stage", "symbolic", *case.source)
    for source, dump in ((case.source, ""), (["-"], symbolic), (["-"], plan)):
        answer = json.loads(build.output("irwhy", "fusion", "--json", *source, stdin=dump))
        explained = [group["ops"] for group in answer["groups"]]
        expect_same(repr(dumped), repr(explained), f"the groups of {source}")


def kernels_agree_with_interpreter(build: Build, case: Case) -> None:
    if not build.has_module("llvm"):
        raise SkippedError("needs llvm")

    def shrink(number: re.Match[str]) -> str:
        size = int(number[0])
        return str(size // 512 * 9 if size >= 512 else size)

    call = re.sub(r"\d+", shrink, case.sample.with_suffix(".calls").read_text())
    build.output("irrun", "--check", "--seed", "1", "--call", call, *case.source)


PROPERTIES: list[Property] = [
    parsing_changes_nothing,
    stages_resume,
    old_releases_resume,
    passes_resume,
    json_has_every_node,
    explanation_has_the_dumps_groups,
    kernels_agree_with_interpreter,
]


def check(
    name: str, holds: Property, build: Build, sample: Path, settings: list[str]
) -> list[Outcome]:
    with tempfile.TemporaryDirectory() as scratch:
        holds(build, Case(sample, settings, Path(scratch)))
    return [Outcome(name, Status.PASSED)]


def jobs(build: Build) -> Iterator[Job]:
    for sample, holds in itertools.product(sorted(ROOT.glob("samples/*.ir")), PROPERTIES):
        for label, settings in STRATEGIES.items():
            name = f"{sample.relative_to(ROOT)}: {holds.__name__}{label}"
            yield Job(name, partial(check, name, holds, build, sample, settings))
