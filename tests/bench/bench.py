"""Measures speed and memory against their targets. docs/development.md gives the method."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from graphs import oversized_graphs, write_edited, write_served_block, write_transformer
from llama import write_llama
from logs import recompile, recompile_among_others, traced_compilation, written
from shapes import SHAPES, dense_graph, write_shape

ROOT = Path(__file__).resolve().parents[2]

# The graphs are on the CPU, and would leave the fuser and the guards with nothing to do.
FUSING = ("--set", "cpu_fusion=true")


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    target: float
    unit: str
    more_is_better: bool = False

    def is_met(self) -> bool:
        return self.value >= self.target if self.more_is_better else self.value <= self.target

    def row(self) -> str:
        target = f"{'>=' if self.more_is_better else '<='} {self.target:g}"
        verdict = "met" if self.is_met() else "MISSED"
        return f"{self.what:<50} {self.value:8.2f} {target:>7}  {self.unit:<10} {verdict}"


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


class SkippedError(Exception):
    """A benchmark's input is not on this machine."""


@dataclass(frozen=True)
class Bench:
    build: Path

    def measure(self, runs: int, *arguments: str | Path) -> Cost:
        """The median time and the largest peak, after one run that warms the file cache."""
        command = [self.build / "bench/measure", *arguments]
        quiet = subprocess.DEVNULL
        subprocess.check_output(command)  # with its notes
        rows = [subprocess.check_output(command, stderr=quiet).split() for _ in range(runs)]
        seconds = statistics.median(float(row[0]) for row in rows)
        return Cost(seconds, max(int(row[1]) for row in rows) / 1e6)

    def growth(
        self, rounds: int, small: Sequence[str | Path], large: Sequence[str | Path]
    ) -> float:
        """A shared machine changes speed from second to second, so the two sizes take turns, and
        the small one is repeated until it has been timed for about as long."""

        def seconds(arguments: Sequence[str | Path]) -> float:
            command = [self.build / "bench/measure", *arguments]
            return float(subprocess.check_output(command, stderr=subprocess.DEVNULL).split()[0])

        def ratio() -> float:
            before = [seconds(small) for _ in range(5)]
            return seconds(large) / statistics.mean(before + [seconds(small) for _ in range(5)])

        return statistics.median(ratio() for _ in range(rounds))

    def command(self, name: str, *arguments: str | Path) -> list[str | Path]:
        return ["run", self.build / "bin" / name, *arguments]

    def tool(self, runs: int, name: str, *arguments: str | Path) -> Cost:
        return self.measure(runs, *self.command(name, *arguments))

    def transformer(self, nodes: int) -> tuple[Path, int]:
        return write_transformer(self.build / "bench", nodes)


def explain_bert(bench: Bench) -> Iterator[Figure]:
    model = "../shared/corpus/fusion/v2.13/model-bert/model.ir"
    if not (ROOT / model).exists():
        raise SkippedError(f"there is no {model}")
    cost = bench.tool(31, "irwhy", "fusion", ROOT / model)
    yield Figure("irwhy fusion on BERT, whole process", cost.seconds * 1e3, 15, "ms")


def predict_llama(bench: Bench) -> Iterator[Figure]:
    small, large = (
        bench.command("irwhy", "fusion", write_llama(bench.build / "bench", layers))
        for layers in (32, 320)
    )
    cost = bench.measure(9, *small)
    yield Figure("irwhy fusion on a Llama of 32 layers, under pt2", cost.seconds, 0.3, "s")
    yield Figure("  the time of 320 layers over that", bench.growth(3, small, large), 15, "times")


def read_large_graph(bench: Bench) -> Iterator[Figure]:
    path, nodes = bench.transformer(100_000)
    rate = nodes / bench.measure(9, "read", path).seconds / 1e6
    yield Figure("reading 100,000 nodes", rate, 1, "M nodes/s", more_is_better=True)


def fuse_large_graph(bench: Bench) -> Iterator[Figure]:
    small, large = (
        bench.command("irdump", "--stage", "fusion", *FUSING, bench.transformer(nodes)[0])
        for nodes in (10_000, 100_000)
    )
    cost = bench.measure(5, *large)
    yield Figure("irdump --stage fusion on 100,000 nodes", cost.seconds, 2, "s")
    yield Figure("  its peak memory", cost.megabytes, 300, "MB")
    yield Figure("  its time over that of 10,000 nodes", bench.growth(5, small, large), 15, "times")


def diff_large_graphs(bench: Bench) -> Iterator[Figure]:
    paths = (bench.transformer(nodes)[0] for nodes in (10_000, 100_000))
    # Without a stage, only the smaller pair would be compiled, which would flatter the ratio.
    irdiff: list[str | Path] = ["differ", bench.build / "bin/irdiff", "--stage", "parsed"]
    small, large = ([*irdiff, path, write_edited(path)] for path in paths)
    yield Figure(
        "irdiff on 100,000 nodes, one of them changed", bench.measure(5, *large).seconds, 2, "s"
    )
    yield Figure("  its time over that of 10,000 nodes", bench.growth(5, small, large), 15, "times")


def grow_each_shape(bench: Bench) -> Iterator[Figure]:
    folder = bench.build / "bench"
    commands: dict[str, tuple[str, list[str | Path]]] = {
        "v2.13": ("irwhy", ["fusion", *FUSING]),
        "native": ("irdump", ["--pipeline", "native", "--stage", "loops"]),
        "HTML": ("irviz", [*FUSING, "-o", folder / "report.html"]),
    }
    for shape in SHAPES:
        paths = [write_shape(folder, shape, count) for count in (2_000, 20_000)]
        ratios = {}
        for what, (tool, arguments) in commands.items():
            ratios[what] = bench.growth(
                1, *(bench.command(tool, *arguments, path) for path in paths)
            )
        worst = max(ratios, key=ratios.__getitem__)
        name = shape.__name__.replace("_", " ")
        # There a merge has ever more dependants to look through and to move.
        target = 40 if shape is dense_graph else 20
        yield Figure(f"{name}, 10 times as large ({worst})", ratios[worst], target, "times")


def run_beside_busy_process(bench: Bench) -> Iterator[Figure]:
    if not (bench.build / "lib/irscope/llvm.so").exists():
        raise SkippedError("the LLVM module was not built")
    command: list[str | Path] = [bench.build / "bin/irrun", "--json", "--seed", "1"]
    command += ["--repeat", "500", ROOT / "samples/bias_gelu.ir"]

    def kernel_ms() -> float:
        answers = (subprocess.check_output(command, stderr=subprocess.DEVNULL) for _ in range(5))
        return statistics.median(float(json.loads(answer)["median_ms"]) for answer in answers)

    quiet = kernel_ms()
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            busy = kernel_ms()
        finally:
            neighbour.kill()
    yield Figure("a bias and GELU kernel, alone", quiet, 1, "ms")
    yield Figure("  its time beside one busy process, over that", busy / quiet, 3, "times")


def replay_many_calls(bench: Bench) -> Iterator[Figure]:
    for shapes in (1_000, 100_000):
        path = write_served_block(bench.build / "bench", 100_000, shapes)
        for pipeline in ("v2.13", "pt2"):
            command: list[str | Path] = ["recompile", "--pipeline", pipeline, *FUSING, path]
            cost = bench.tool(5, "irwhy", *command)
            yield Figure(f"100,000 calls of {shapes:,} shapes, {pipeline}", cost.seconds, 1, "s")
            answer = subprocess.check_output([bench.build / "bin/irwhy", *command])
            yield Figure("  its answer", len(answer.splitlines()), 24, "lines")


def refuse_oversized_graphs(bench: Bench) -> Iterator[Figure]:
    """Running out of memory ends with status 2 as well, which the peak would show."""
    for what, text in oversized_graphs():
        with tempfile.NamedTemporaryFile("w", suffix=".ir") as file:
            file.write(text)
            file.flush()
            cost = bench.measure(5, "refuse", bench.build / "bin/irdump", file.name)
        yield Figure(f"refusing {what}", cost.seconds, 2, "s")
        yield Figure("  its peak memory", cost.megabytes, 100, "MB")


def read_large_logs(bench: Bench) -> Iterator[Figure]:
    for what, piece in (("mixed lines", recompile_among_others), ("recompiles", recompile)):
        with written(bench.build / "bench/torch.log", piece, 1000) as path:
            cost = bench.tool(1, "irwhy", "recompile", path)
        yield Figure(f"a 1 GB log of {what}", 1000 / cost.seconds, 100, "MB/s", more_is_better=True)
        yield Figure("  its peak memory", cost.megabytes, 256, "MB")


def read_trace_log(bench: Bench) -> Iterator[Figure]:
    tlparse = shutil.which("tlparse")
    with written(bench.build / "bench/trace.log", traced_compilation, 1000) as path:
        ours = bench.tool(1, "irwhy", path)
        yield Figure("the overview of a 1 GB trace, peak memory", ours.megabytes, 200, "MB")
        if not tlparse:
            raise SkippedError("tlparse is not on PATH")
        with tempfile.TemporaryDirectory() as out:
            command = (tlparse, path, "--no-browser", "--overwrite", "-o", out)
            ratio = bench.measure(1, "run", *command).seconds / ours.seconds
    yield Figure("  its speed over tlparse's", ratio, 15, "times", more_is_better=True)


def draw_mask_rcnn(bench: Bench) -> Iterator[Figure]:
    model = "../shared/corpus/wild/maskrcnn-large.ir"
    if not (ROOT / model).exists():
        raise SkippedError(f"there is no {model}")
    cost = bench.tool(5, "irviz", *FUSING, ROOT / model, "-o", bench.build / "bench/drawing.svg")
    yield Figure("irviz on Mask R-CNN, as SVG", cost.seconds, 2, "s")


def step_through_large_graph(bench: Bench) -> Iterator[Figure]:
    words = [sys.executable, ROOT / "tests/terminal.py", bench.build, bench.transformer(10_000)[0]]
    first, slowest = map(float, subprocess.check_output(list(map(str, words))).split())
    yield Figure("irstep on 10,000 nodes, first screen", first * 1e3, 300, "ms")
    yield Figure("  its slowest step between graphs", slowest * 1e3, 50, "ms")


BENCHMARKS: list[Callable[[Bench], Iterator[Figure]]] = [
    explain_bert,
    predict_llama,
    read_large_graph,
    fuse_large_graph,
    diff_large_graphs,
    grow_each_shape,
    run_beside_busy_process,
    replay_many_calls,
    refuse_oversized_graphs,
    read_large_logs,
    read_trace_log,
    step_through_large_graph,
    draw_mask_rcnn,
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="run those with this in their name")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build to measure")
    options = parser.parse_args()
    chosen = [benchmark for benchmark in BENCHMARKS if options.only in benchmark.__name__]
    if not chosen:
        parser.error(f"no benchmark has '{options.only}' in its name")

    print(f"{'':<50} {'measured':>8} {'target':>7}")
    all_met = True
    for benchmark in chosen:
        try:
            for figure in benchmark(Bench(options.build.resolve())):
                print(figure.row(), flush=True)
                all_met &= figure.is_met()
        except SkippedError as reason:
            print(f"{benchmark.__name__} is skipped: {reason}")
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
