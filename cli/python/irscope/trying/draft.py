"""The user's files with some edits made. It lives in memory: the files are only read."""

import contextlib
import difflib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from irscope.trying.run import Place
from irscope.trying.source import Source, Splice

# Goes above a function that an edit takes torch.compile off. Runs have it, and patches do not.
OBSERVED = '@__import__("irscope_probe").observed'
IMPORTS = ("import ", "from ")
INSTALLED = {"site-packages", "dist-packages"}


class Draft:
    def __init__(self, root: Path, parent: "Draft | None" = None) -> None:
        self.root, self.parent = root, parent
        self.splices: list[Splice] = []  # that made it of its parent, in order
        self.sources: dict[Path, Source | None] = {}

    def source(self, path: Path) -> Source | None:
        """None unless it is the user's own Python, below the working folder."""
        if path not in self.sources:
            self.sources[path] = self.parent.source(path) if self.parent else self._read(path)
        return self.sources[path]

    def _read(self, path: Path) -> Source | None:
        if not path.is_relative_to(self.root) or INSTALLED & set(path.relative_to(self.root).parts):
            return None
        try:
            return Source(path, path.read_bytes())
        except (OSError, SyntaxError, ValueError):
            return None

    def importers(self, source: Source) -> Iterator[Source]:
        """The user's other files that may import it, whether or not a run came by them."""
        name = source.path.parent.name if source.path.stem == "__init__" else source.path.stem
        pattern = re.compile(rf"^[ \t]*(from|import) .*\b{re.escape(name)}\b".encode(), re.M)
        for folder, inner, names in os.walk(self.root):
            inner[:] = [each for each in inner if each[0] != "." and each not in INSTALLED]
            for path in (Path(folder, each) for each in names if each.endswith(".py")):
                with contextlib.suppress(OSError):
                    is_importer = path != source.path and pattern.search(path.read_bytes())
                    if is_importer and (other := self.source(path)):
                        yield other

    def edited(self, splices: Iterable[Splice]) -> "Draft":
        """Equal splices count once. Raises SyntaxError or ValueError if they make no Python."""
        draft = Draft(self.root, self)
        imports_first = sorted(splices, key=lambda each: not each.text.startswith(IMPORTS))
        draft.splices = sorted(dict.fromkeys(imports_first), key=lambda splice: splice[:3])
        for path, own in itertools.groupby(draft.splices, lambda splice: splice.path):
            source = self.source(path)
            assert source
            draft.sources[path] = source.spliced(list(own))
        return draft

    def _history(self) -> Iterator["Draft"]:
        draft: Draft | None = self
        while draft:
            yield draft
            draft = draft.parent

    def changed_files(self) -> dict[Path, bytes]:
        paths = sorted({splice.path for draft in self._history() for splice in draft.splices})
        return {path: source.content for path in paths if (source := self.source(path))}

    def lines_of(self, splice: Splice) -> range:
        """Where the text of one of its splices has come to lie."""
        source = self.source(splice.path)
        assert source
        start = next(start for own, start, _ in self._landings(source) if own == splice)
        end = start + len(splice.text.rstrip("\n").replace("\n", source.newline))
        return range(source.line_of(start), source.line_of(end) + 1)

    def _landings(self, source: Source) -> Iterator[tuple[Splice, int, int]]:
        growth = 0
        for splice in self.splices:
            if splice.path == source.path:
                length = len(splice.text.replace("\n", source.newline))
                yield splice, splice.start + growth, splice.start + growth + length
                growth += length - (splice.end - splice.start)

    def original_place(self, place: Place) -> Place:
        """New text is taken to be where it was put in."""
        source = self.source(place.path)
        older = self.parent and self.parent.source(place.path)
        if not self.parent or not source or not older or place.line >= len(source.line_starts):
            return place
        line = source.line(place.line)
        offset = earlier = source.line_starts[place.line] - len(line.lstrip())
        for splice, start, end in self._landings(source):
            if start <= offset:
                earlier = splice.start if offset < end else splice.end + offset - end
        return self.parent.original_place(Place(place.path, older.line_of(earlier)))

    def diff(self) -> bytes:
        """For `patch -p1` or `git apply` in the working folder."""
        *_, original = self._history()
        lines: list[bytes] = []
        for path, content in self.changed_files().items():
            before = original.source(path)
            assert before
            name = bytes(path.relative_to(self.root)) + b"\t" * (" " in str(path))
            after = [line for line in _lines(content) if line.strip() != OBSERVED.encode()]
            lines += difflib.diff_bytes(
                difflib.unified_diff, _lines(before.content), after, b"a/" + name, b"b/" + name
            )
        unended = b"\n\\ No newline at end of file\n"
        return b"".join(line if line.endswith(b"\n") else line + unended for line in lines)


def _lines(content: bytes) -> list[bytes]:
    *whole, rest = content.split(b"\n")
    return [line + b"\n" for line in whole] + [rest] * bool(rest)
