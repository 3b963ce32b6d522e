"""Tries irwhy's advice on recompiles in PyTorch itself, on the programs of recompiles.txt.

    python recompiles.py [--keep FOLDER] [WORDS]

It runs each program whose heading matches WORDS, before and after its edit, and prints what was
compiled. It fails if irwhy, which must be on the path, does not give the heading's advice for the
first run's trace, if that advice does not help, or if a row of advice.def has no program.
"""

import argparse
import atexit
import gc
import json
import logging
import os
import re
import runpy
import subprocess
import sys
import tempfile
import traceback
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch._dynamo.utils import counters
from torch._logging import _internal as logs

HERE = Path(__file__).resolve().parent
ADVICE = HERE.parents[1] / "analysis/explain/recompile/advice.def"
NAMES = {
    "torch": torch,
    "nn": torch.nn,
    "F": torch.nn.functional,
    "compile": partial(torch.compile, backend="eager"),
}


class Counts(NamedTuple):
    """In the order in which they weigh."""

    limits: int
    graphs: int
    compilations: int

    def __str__(self) -> str:
        return f"{self.graphs}{' and the limit' if self.limits else ''}"


def read_advice() -> dict[str, str]:
    rows = re.findall(r'^X\((\w+), \d+,\s*((?:"[^"]*"\s*)+)\)', ADVICE.read_text(), re.MULTILINE)
    return {name: "".join(re.findall(r'"([^"]*)"', words)) for name, words in rows}


def read_trials() -> list[tuple[str, list[str]]]:
    blocks = (HERE / "recompiles.txt").read_text().split("\n== ")[1:]
    return [(block.splitlines()[0], block.splitlines()[1:]) for block in blocks]


def run_logged(script: Path) -> Counts:
    """Leaves its trace and its text log beside it."""
    trace = logging.FileHandler(script.with_suffix(".trace"), "w")
    trace.setFormatter(logs.TorchLogsFormatter(trace=True))
    torch._logging.set_logs(recompiles=True)
    logs.trace_log.handlers = [trace]
    text = script.with_suffix(".log")
    with text.open("w") as file:
        os.dup2(file.fileno(), sys.stderr.fileno())
    os.chdir(script.parent)
    runpy.run_path(script.name, NAMES, "__main__")
    limits = text.read_text().count("hit config.")
    return Counts(limits, counters["stats"]["unique_graphs"], counters["frames"]["total"])


def run_apart(script: Path, lines: list[str], sign: str) -> Counts:
    """A fork keeps each program's settings to itself, without importing PyTorch again."""
    script.write_text("".join(line[1:] + "\n" for line in lines if line[:1] in (" ", sign)))
    answer = script.with_suffix(".json")
    sys.stdout.flush()
    if not (child := os.fork()):
        try:
            answer.write_text(json.dumps(run_logged(script)))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    if os.waitpid(child, 0)[1]:
        sys.exit(f"{script.name} failed:\n{script.with_suffix('.log').read_text()}")
    return Counts(*json.loads(answer.read_text()))


def find_fault(heading: str, trace: Path, helps: bool) -> str | None:
    name, rest = heading.split(" ", 1)
    command = ["irwhy", "recompile", "--json", trace.name]
    said = subprocess.run(command, cwd=trace.parent, capture_output=True, text=True, check=True)
    fixes = " ".join(fix["message"] for fix in json.loads(said.stdout)["fixes"])
    if name == "not":
        return "irwhy advises it" if rest.split(":")[0] in fixes else "it helps" if helps else None
    if name != "remedy" and read_advice()[name] not in fixes:
        return "irwhy does not advise it"
    return None if helps else "it does not help"


def warm_up() -> None:
    """What the first compilation imports is then imported once."""
    torch.set_num_threads(1)
    torch.compile(lambda x: x.sin(), backend="aot_eager", dynamic=True)(torch.ones(3))
    torch.compiler.reset()
    counters.clear()
    gc.freeze()  # or each fork would copy all that a collection visits
    atexit.register(gc.unfreeze)
    warnings.filterwarnings("ignore", ".*fork")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder to leave the programs and logs in")
    parser.add_argument("words", nargs="?", default="")
    options = parser.parse_args()
    trials = read_trials()
    faults = sorted(set(read_advice()) - {heading.split()[0] for heading, _ in trials})
    for name in faults:
        print(f"{name}: NO PROGRAM TRIES IT")
    warm_up()
    with tempfile.TemporaryDirectory() as scratch:
        for heading, lines in trials:
            if not re.search(options.words, heading):
                continue
            stem = Path(options.keep or scratch).resolve() / re.sub(r"\W+", "_", heading).lower()
            before = run_apart(stem.with_suffix(".py"), lines, "-")
            after = run_apart(Path(f"{stem}_after.py"), lines, "+")
            fault = find_fault(heading, stem.with_suffix(".trace"), after < before)
            print(f"{heading}: {before} -> {after}" + (f"  {fault.upper()}" if fault else ""))
            faults += [fault] if fault else []
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
