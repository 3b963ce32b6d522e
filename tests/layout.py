"""Fails on an include cycle between folders, on a type that two headers define, and on lowering
that reads a size's value where it should ask a question that records a guard.

It takes the top folders to look at, which are relative to the root of the includes.
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

INCLUDE = re.compile(r'^#include "(.*)"', re.MULTILINE)
# `typedef struct X X;` only declares it.
DEFINITION = re.compile(
    r"^\} (\w+);|^typedef [^;({]*\(\*(\w+)\)|^typedef (?!struct \w+ \w+;).*[ *](\w+);", re.MULTILINE
)
LOWERING = ("codegen/lower/*", "codegen/loops/index.*", "codegen/loops/schedule.c")


def cycles(texts: dict[Path, str]) -> Iterator[str]:
    users: dict[Path, dict[Path, str]] = defaultdict(dict)
    for path, text in texts.items():
        for header in map(Path, INCLUDE.findall(text)):
            if header.parent != path.parent:
                users[header.parent][path.parent] = f"{path} includes {header}"
    try:
        graphlib.TopologicalSorter(users).prepare()
    except graphlib.CycleError as error:
        links = [users[header][user] for user, header in pairwise(error.args[1])]
        yield "folders include each other: " + "; ".join(sorted(links))


def twins(texts: dict[Path, str]) -> Iterator[str]:
    homes = defaultdict(set)
    for path, text in texts.items():
        for names in DEFINITION.findall(text) if path.suffix == ".h" else ():
            homes["".join(names)].add(str(path))
    for name, paths in homes.items():
        if len(paths) > 1:
            yield f"{name} is defined in {' and '.join(sorted(paths))}"


def unguarded(texts: dict[Path, str]) -> Iterator[str]:
    for path, text in texts.items():
        lines = text.splitlines() if any(map(path.match, LOWERING)) else []
        for number, line in enumerate(lines, 1):
            if re.search(r"(\.|->)value\b", line):
                yield f"{path}:{number}: ask with size_is, size_lt or size_fix, which record guards"


def main(folders: list[str]) -> int:
    paths = sorted(path for folder in folders for path in Path(folder).rglob("*.[ch]"))
    texts = {path: path.read_text(encoding="utf-8") for path in paths}
    faults = [*cycles(texts), *twins(texts), *unguarded(texts)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
