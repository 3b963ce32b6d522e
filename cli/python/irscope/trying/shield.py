"""Runs programs so that they change none of the user's files, and leave no process behind.

cli/shield/layer.h describes the layer that takes their writes. Landlock refuses those that go round
it, and keeper.py ends the processes.
"""

import contextlib
import glob
import os
import pickle
import shutil
import signal
import socket
import stat
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from irscope.trying import landlock

SYSTEM_FOLDERS = (Path("/dev"), Path("/proc"), Path("/sys"))


class _Keeper(subprocess.Popen[bytes]):
    """Stands for the program: it passes signals on, and ends in the same way."""

    line: socket.socket

    def send_signal(self, sig: int) -> None:
        if sig != signal.SIGKILL:
            super().send_signal(sig)
            return
        # Unlike closing, this works though a fork of ours holds the socket too.
        with contextlib.suppress(OSError):
            self.line.shutdown(socket.SHUT_RDWR)


class Shield:
    """`module` is shield.so, and `folder` a new one for the layer. Programs see the content that
    `replaced` gives for a real path, and really write to the `shared` folders."""

    def __init__(
        self, module: Path, folder: Path, replaced: Mapping[Path, bytes], shared: Sequence[Path]
    ) -> None:
        self.is_enforced = landlock.rights() != 0
        self._folder = folder.resolve()
        self._preload = self._folder / "shield.so"
        self._shared = [path.resolve() for path in shared]
        self._keepers: list[_Keeper] = []
        passing = [*SYSTEM_FOLDERS, *self._shared]
        if set(str(self._folder)) & set(": $"):
            raise ValueError(f"LD_PRELOAD cannot name a file in '{self._folder}'")
        for path in replaced:
            if any(path.is_relative_to(other) for other in passing):
                raise ValueError(f"{path} is in a folder that is not shielded")
        module = module.resolve(strict=True)

        for path in self._shared:
            path.mkdir(parents=True, exist_ok=True)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._folder.chmod(stat.S_IRWXU)
        for part in ("upper", "marks", "work"):
            (self._folder / part).mkdir()
        self._preload.symlink_to(module)
        (self._folder / "shared").write_bytes(b"".join(bytes(path) + b"\0" for path in passing))
        self._planted = {path: self._plant(path, content) for path, content in replaced.items()}

    def __enter__(self) -> "Shield":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        list(self._walk("upper"))  # for its unlocking
        shutil.rmtree(self._folder)

    def start(
        self,
        words: Sequence[str],
        environment: Mapping[str, str],
        output: IO[bytes],
        errors: IO[bytes],
    ) -> subprocess.Popen[bytes]:
        """Raises OSError if it cannot be started. When it ends, so does all that it began."""
        preload = ":".join(filter(None, [environment.get("LD_PRELOAD"), str(self._preload)]))
        with contextlib.ExitStack() as stack:
            rules = None
            if self.is_enforced:
                writable = [self._folder, *self._shared, Path("/dev"), Path("/proc")]
                rules = landlock.ruleset(writable, [output.fileno(), errors.fileno()])
                stack.callback(os.close, rules)
            line, far_end = socket.socketpair()
            keeper = _Keeper(
                [sys.executable, "-I", "-S", "-B", Path(__file__).with_name("keeper.py")],
                env={**os.environ, "LD_PRELOAD": str(self._preload)},
                stdin=stack.enter_context(far_end).fileno(),
                stdout=output,
                stderr=errors,
                pass_fds=[] if rules is None else [rules],
                start_new_session=True,
            )
        keeper.line = line
        self._keepers.append(keeper)
        line.sendall(pickle.dumps((list(words), {**environment, "LD_PRELOAD": preload}, rules)))
        with line.makefile("rb") as answer:
            try:
                failure = pickle.load(answer)
            except EOFError:
                failure = OSError(f"cannot run Python with {self._preload.resolve()} preloaded")
        if failure:
            raise failure
        return keeper

    def stop(self) -> None:
        """Kills all that `start` began, with their descendants, and waits for them."""
        for keeper in self._keepers:
            keeper.kill()
            keeper.line.close()
        for keeper in self._keepers:
            keeper.wait()
        self._keepers.clear()

    def written(self) -> list[Path]:
        """The real paths that the programs wrote or removed, but for Python's caches."""
        paths = {path for path, status in self._walk("upper") if self._is_changed(path, status)}
        paths |= {path for path, status in self._walk("marks") if status.st_mode & stat.S_ISVTX}
        return sorted(path for path in paths if "__pycache__" not in path.parts)

    def _twin(self, part: str, path: Path) -> Path:
        return self._folder / part / path.relative_to("/")

    def _mirror(self, folder: Path) -> None:
        for real in (*reversed(folder.parents), folder):
            twin = self._twin("upper", real)
            twin.mkdir(exist_ok=True)
            if real.exists():
                twin.chmod(real.stat().st_mode | stat.S_IRWXU)

    def _plant(self, path: Path, content: bytes) -> tuple[int, ...]:
        self._mirror(path.parent)
        twin = self._twin("upper", path)
        twin.write_bytes(content)
        # A .pyc knows its source by the size and the second, wherever it is kept...
        seconds = int(time.time()) - 1
        if path.exists():
            shutil.copymode(path, twin)
            seconds -= seconds == int(path.stat().st_mtime)
        os.utime(twin, (seconds, seconds))
        # ...but one beside it may have been made to be taken unchecked.
        for cached in path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*.pyc"):
            self._mirror(cached.parent.resolve())
            mark = self._twin("marks", cached.resolve())
            mark.mkdir(parents=True, exist_ok=True)
            mark.chmod(stat.S_ISVTX | stat.S_IRWXU)
        return _version(twin.stat())

    def _is_changed(self, path: Path, status: os.stat_result) -> bool:
        if not stat.S_ISDIR(status.st_mode):
            return self._planted.get(path) != _version(status)
        return not path.is_dir() or status.st_mode != path.stat().st_mode | stat.S_IRWXU

    def _walk(self, part: str) -> Iterator[tuple[Path, os.stat_result]]:
        """What a part of the layer holds, by real path. It unlocks folders that programs locked."""
        pending = [Path("/")]
        while pending:
            folder = pending.pop()
            # A program that still runs may remove things meanwhile.
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                twin = self._twin(part, folder)
                if not os.access(twin, os.R_OK | os.W_OK | os.X_OK):
                    twin.chmod(twin.stat().st_mode | stat.S_IRWXU)
                for entry in list(twin.iterdir()):
                    with contextlib.suppress(FileNotFoundError):
                        status = entry.lstat()
                        yield folder / entry.name, status
                        if stat.S_ISDIR(status.st_mode):
                            pending.append(folder / entry.name)


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_mode, status.st_mtime_ns
