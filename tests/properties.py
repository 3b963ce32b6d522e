"""What must hold for every sample."""

import itertools
import json
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness import ROOT, Build, Job, Outcome, Status, expect_same

GRAPH_STAGES = ["parsed", "cleanup", "profile", "fusion", "guards"]

Property = Callable[[Build, Path, Path], None]


def parsing_changes_nothing(build: Build, sample: Path, scratch: Path) -> None:
    """A sample is PyTorch's own print of a graph."""
    printed = build.output("irdump", "--stage", "parsed", sample)
    expect_same(sample.read_text(), printed, "printed as it was read")


def stages_resume(build: Build, sample: Path, scratch: Path) -> None:
    direct = {stage: build.output("irdump", "--stage", stage, sample) for stage in GRAPH_STAGES}
    for first, second in itertools.combinations_with_replacement(GRAPH_STAGES, 2):
        # `parsed` has no trailer to carry the calls.
        calls = ["--calls", str(sample.with_suffix(".calls"))] if first == "parsed" else []
        resumed = build.output("irdump", "--stage", second, *calls, "-", stdin=direct[first])
        expect_same(direct[second], resumed, f"{second}, resumed from {first}")


def passes_resume(build: Build, sample: Path, scratch: Path) -> None:
    """From the dump after each pass, every later pass gives the same dump again."""
    build.output("irdump", "--dump-dir", scratch / "direct", sample)
    dumps = sorted((scratch / "direct").iterdir())
    assert len(dumps) > len(GRAPH_STAGES), "--dump-dir wrote too few dumps"
    for index, start in enumerate(dumps):
        build.output("irdump", "--dump-dir", scratch / start.stem, start)
        for later in dumps[index:]:
            resumed = (scratch / start.stem / later.name).read_text()
            expect_same(later.read_text(), resumed, f"{later.stem}, resumed from {start.stem}")


def json_has_every_node(build: Build, sample: Path, scratch: Path) -> None:
    nodes: list[dict[str, object]] = []
    answer = build.output("irdump", "--stage", "guards", "--json", sample)
    json.loads(answer, object_hook=lambda item: nodes.append(item) if "op" in item else None)
    text = build.output("irdump", "--stage", "guards", sample)
    printed = re.findall(r"^ .*= (\w+::\w+?)(?:_\d+)?[\[(]", text, re.MULTILINE)
    in_json = [str(node["op"]) for node in nodes]
    expect_same("\n".join(sorted(printed)), "\n".join(sorted(in_json)), "operators in the JSON")


PROPERTIES: list[Property] = [
    parsing_changes_nothing,
    stages_resume,
    passes_resume,
    json_has_every_node,
]


def check(name: str, holds: Property, build: Build, sample: Path) -> list[Outcome]:
    with tempfile.TemporaryDirectory() as scratch:
        holds(build, sample, Path(scratch))
    return [Outcome(name, Status.PASSED)]


def jobs(build: Build) -> Iterator[Job]:
    for sample, holds in itertools.product(sorted(ROOT.glob("samples/*.ir")), PROPERTIES):
        name = f"{sample.relative_to(ROOT)}: {holds.__name__}"
        yield Job(name, partial(check, name, holds, build, sample))
