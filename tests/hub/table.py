"""Puts each script of models/ through `irwhy --try`, and prints what its patch removed.

TORCH_PYTHON names a Python with PyTorch and transformers. It takes minutes, so `make test` does not
run it. A break is a line at which a graph ends, and a recompile a graph beyond its frame's first.
"""

import argparse
import json
import os
import subprocess
from pathlib import Path
from typing import Any

MODELS = Path(__file__).resolve().with_name("models")
COUNTS = ("breaks", "recompiles", "uncompiled", "graphs", "operators_run")
BUDGET_SECONDS = 1800

Json = dict[str, Any]


def try_model(irwhy: Path, name: str) -> Json:
    program = [os.environ["TORCH_PYTHON"], f"{name}.py"]
    command = [str(irwhy), "--try", "--json", "--budget", str(BUDGET_SECONDS), "--", *program]
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    return dict(json.loads(subprocess.check_output(command, cwd=MODELS, env=environment)))


def total(trials: list[Json], when: str, *counts: str) -> int:
    return sum(trial[when][count] for trial in trials for count in counts)


def row(name: str, trials: list[Json]) -> str:
    cells = [f"{total(trials, 'before', n)} to {total(trials, 'after', n)}" for n in COUNTS]
    before, after = (total(trials, when, "breaks", "recompiles") for when in ("before", "after"))
    runs = sum(trial["runs"] for trial in trials)
    return f"| {name} | {' | '.join(cells)} | {1 - after / max(before, 1):.0%} | {runs} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=sorted(p.stem for p in MODELS.glob("*.py")))
    parser.add_argument("--irwhy", type=Path, default=MODELS.parents[2] / "build/bin/irwhy")
    parser.add_argument("--keep", type=Path, help="a folder for the answers, with their patches")
    options = parser.parse_args()
    print("| Model | Breaks | Recompiles | Uncompiled | Graphs | Operators run | Removed | Runs |")
    print("| --- " * 8 + "|")
    trials = []
    for name in options.names:
        answer = try_model(options.irwhy.resolve(), name)
        if options.keep:
            options.keep.mkdir(parents=True, exist_ok=True)
            (options.keep / f"{name}.json").write_text(json.dumps(answer), encoding="utf-8")
        trials.append(answer["trials"])
        print(row(name, trials[-1:]), flush=True)
    print(row("all", trials))


if __name__ == "__main__":
    main()
