"""Every tool on every kind of input: each answers, or says why not and exits 2.

As a script it takes a build, and then any other files or folders to go through.
"""

import contextlib
import os
import pty
import re
import shlex
import subprocess
import sys
import tempfile
import termios
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness import HANG_SECONDS, ROOT, Build, Job, Outcome, Status

FOLDERS = ["samples", "tests/fixtures"]
COMMANDS = [
    "irdump {}",
    "irdump --json --stage parsed {}",
    "irdump --list-graphs {}",
    "irdump --list-stages {}",
    "irdump --graph 2 --stage loops {}",
    "irdiff {} {}",
    f"irdiff {{}} {shlex.quote(str(ROOT / 'samples/cell.ir'))}",
    "irdiff v1.6 v2.13 {}",
    "irdiff --stages parsed,fusion {}",
    "irwhy {}",
    "irwhy --json --all {}",
    "irwhy fusion --all {}",
    "irwhy fusion --json --require-fused {}",
    "irwhy recompile --all {}",
    "irwhy recompile --json --max-recompiles 0 {}",
    "irwhy breaks --all {}",
    "irwhy schedule {}",
    "irstep {}",
    "irviz {}",
    "irviz {} -o out.svg",
    "irviz {} -o out.png",
    "irviz {} -o out.html",
    "irrun --seed 1 --set opt_level=0 {}",
    "irtune --seed 1 --budget 0 {} -o out.jsonl",
]
# The calls beside a sample are large, and take the interpreter seconds. Other tests run those.
INTERPRETING = [
    "irrun --seed 1 --backend interp {}",
    "irbench --seed 1 --accuracy --backend interp {}",
]
TOO_LARGE_TO_RUN = {
    ROOT / "samples" / name for name in ("export", "export/causal.fx", "logs/tagger.log")
}
# Through the passes, the panes and each view, opening two compilations; then quit.
IRSTEP_KEYS = b"hwjylszc\ncG\nco?Q"
MAY_FIND_FAULT = re.compile(r"irdiff|irbench|--require-fused|--max-recompiles")
SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")
LEAKED_NULL = "(null)"


def drain(terminal: int) -> None:
    """Types once something has been drawn, and then reads until the program has gone."""
    with contextlib.suppress(OSError):
        os.read(terminal, 1)
        os.write(terminal, IRSTEP_KEYS)
        while os.read(terminal, 1 << 16):
            pass


def run(build: Build, words: list[str], folder: str) -> subprocess.CompletedProcess[str]:
    start = partial(
        subprocess.run,
        cwd=folder,
        env={**build.environment(), "TERM": "xterm"},
        stderr=subprocess.PIPE,
        errors="backslashreplace",
        timeout=HANG_SECONDS,
    )
    if words[0] != "irstep":
        return start(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    typist = threading.Thread(target=drain, args=(ours,))
    typist.start()
    try:
        return start(["setsid", "--ctty", "--wait", *words], stdin=theirs, stdout=theirs)
    finally:
        os.close(theirs)
        typist.join()
        os.close(ours)


def fault_of(command: str, done: subprocess.CompletedProcess[str], written: bool) -> str | None:
    if SANITIZER_REPORT.search(done.stderr):
        return "a sanitizer's report"
    if LEAKED_NULL in done.stderr + (done.stdout or ""):
        return "a null pointer was printed"
    if done.returncode == 2:
        if "error: " not in done.stderr:
            return "no reason is given"
        return "it failed, and wrote all the same" if done.stdout or written else None
    if done.returncode != 0 and not (done.returncode == 1 and MAY_FIND_FAULT.search(command)):
        return f"exit {done.returncode}"
    if command == "irdiff {} {}" and done.returncode != 0:
        return "it differs from itself"
    return None if done.stdout != "" or written or done.stderr else "it said nothing"


def check(name: str, path: Path, build: Build) -> list[Outcome]:
    faults = []
    has_calls = path.suffix == ".ir" and path.with_suffix(".calls").exists()
    for command in COMMANDS if has_calls else COMMANDS + INTERPRETING:
        if path in TOO_LARGE_TO_RUN and command.startswith(("irrun", "irtune", "irbench")):
            continue
        words = [str(path) if word == "{}" else word for word in shlex.split(command)]
        with tempfile.TemporaryDirectory() as folder:
            done = run(build, words, folder)
            fault = fault_of(command, done, written=any(Path(folder).iterdir()))
        if fault:
            faults.append(f"{shlex.join(words)}: {fault}\n{done.stderr}")
    return [Outcome(name, Status.FAILED if faults else Status.PASSED, "\n".join(faults))]


def inputs(folder: Path) -> list[Path]:
    """Its files and its folders, or a file alone."""
    found = sorted(folder.rglob("*")) if folder.is_dir() else [folder]
    return [path for path in found if "__pycache__" not in path.parts]


def jobs(build: Build) -> Iterator[Job]:
    for folder in FOLDERS:
        for path in inputs(ROOT / folder):
            name = f"tests/every_input.py: {path.relative_to(ROOT)}"
            yield Job(name, partial(check, name, path, build))


def main(build: Build, paths: list[Path]) -> int:
    failures = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for [outcome] in pool.map(lambda path: check(str(path), path, build), paths):
            if outcome.status is Status.FAILED:
                print(outcome.detail, flush=True)
                failures += 1
    print(f"{len(paths) - failures} passed, {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    given = [path for word in sys.argv[2:] for path in inputs(Path(word).resolve())]
    sys.exit(main(Build(Path(sys.argv[1]).resolve()), given))
