"""Checks the Inductor model against the kernels that PyTorch made of the programs in kernels/*.txt.

A case is a title, a line of options, and the indented body of a function:

    # a short reduction is unrolled
    @ cuda x=f32[?64,4] y=bf16[8,8]T unroll_reductions_threshold=5
        return x.sum(1), y + 1

?64 is a dynamic size, and T reverses the strides. The options may also say `backward`, `2.13`, or
`from-post-grad`, which leaves the user's graph unchecked. record_kernels.py adds the sections that
start with ==.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from harness import ROOT, Build, Job, Outcome, Status, difference

FILES = sorted(ROOT.glob("tests/kernels/*.txt"))
TENSOR = re.compile(r"(\w+)=(\w+)\[([?\d,]*)\](T?)")


@dataclass(frozen=True)
class Case:
    title: str
    options: list[str]
    body: str
    sections: dict[str, str]

    @property
    def release(self) -> str:
        return "2.13" if "2.13" in self.options else "2.16"

    @property
    def settings(self) -> list[str]:
        return [word for word in self.options if "=" in word and not TENSOR.fullmatch(word)]

    def text(self) -> str:
        recorded = "".join(f"== {name}\n{text}" for name, text in self.sections.items())
        return f"# {self.title}\n@ {' '.join(self.options)}\n{self.body}{recorded}"

    def graph(self, name: str) -> str:
        """With its call, where it has symbols."""
        call = self.sections.get(f"{name} call")
        return self.sections[name] + (f"# irscope: call {call}" if call else "")


def read_case(text: str) -> Case:
    head, *parts = re.split(r"(?m)^== (.*)\n", text + "\n")
    title, options, body = head.split("\n", 2)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    return Case(title.removeprefix("# "), options.split()[1:], body, sections)


def read_cases(path: Path) -> list[Case]:
    return [read_case(text) for text in path.read_text(encoding="utf-8").strip().split("\n\n")]


def spell_kernel(kernel: dict[str, Any]) -> str:
    stored = sorted(f"{each['dtype']}:{each['elements']}" for each in kernel.get("stored", []))
    return " ".join(
        [kernel["kind"], *sorted(kernel["stores"]), *(["|", *stored] if stored else [])]
    )


def comparable(lines: list[str], graph: str) -> str:
    """In no order. What irscope makes of the user's graph has names of its own."""
    if graph == "model":
        lines = [re.sub(r" [^|]*", " ", line, count=1).strip() for line in lines]
    return "\n".join(sorted(lines))


def find_fault(build: Build, case: Case, graph: str) -> str:
    options = ["--json", "--pipeline", f"pt{case.release}"]
    options += [f"--set={setting}" for setting in case.settings]
    options += ["--from=post-grad"] if graph == "post-grad" else []
    call = case.sections.get(f"{graph} call")
    options += [f"--call={call.strip()}"] if call else []
    try:
        answer = json.loads(
            build.output("irwhy", "fusion", *options, "-", stdin=case.sections[graph])
        )
    except AssertionError as failure:
        return str(failure)
    predicted = comparable([spell_kernel(kernel) for kernel in answer["kernels"]], graph)
    return difference(comparable(case.sections["kernels"].splitlines(), graph), predicted)


def check(build: Build, path: Path) -> list[Outcome]:
    outcomes = []
    for case in read_cases(path):
        for graph in ["post-grad"] if "from-post-grad" in case.options else ["post-grad", "model"]:
            fault = find_fault(build, case, graph) if case.sections else "it is not recorded yet"
            name = f"{path.relative_to(ROOT)}: {case.title}, from {graph}"
            outcomes.append(Outcome(name, Status.FAILED if fault else Status.PASSED, fault))
    return outcomes


def jobs(build: Build) -> Iterator[Job]:
    for path in FILES:
        yield Job(str(path.relative_to(ROOT)), partial(check, build, path))
