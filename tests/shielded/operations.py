"""Does seeded random things to the tree that it is run in, and prints what came of each."""

# pathlib would drop a final slash.
# ruff: noqa: PTH102, PTH106, PTH108, PTH115, PTH116, PTH208, PTH211

import ctypes
import errno
import os
import random
import shutil
import stat
import sys
from collections.abc import Callable
from pathlib import Path

NAMES = ("a", "b", "c", "d", "e")
LIBC = ctypes.CDLL(None, use_errno=True)
LIBC.fopen.restype = ctypes.c_void_p
TOP = Path.cwd()


def describe(path: str, follows: bool = False) -> str:
    status = os.stat(path, follow_symlinks=follows)
    if stat.S_ISLNK(status.st_mode):
        return f"-> {os.readlink(path)}".replace(str(TOP), "TOP")
    if stat.S_ISREG(status.st_mode):
        age = status.st_mtime if status.st_mtime < 1e6 else "new"
        return f"{status.st_mode:o} {age} {Path(path).read_bytes()!r}"
    return f"{status.st_mode:o}"


def survey(top: Path) -> list[str]:
    found = [
        (Path(folder, name), name in folders)
        for folder, folders, files in os.walk(top)
        for name in folders + files
    ]
    return sorted(f"{path.relative_to(top)} {kind} {describe(str(path))}" for path, kind in found)


def write(path: str, flags: int) -> None:
    descriptor = os.open(path, flags, 0o640)
    try:
        os.write(descriptor, path.encode())
    finally:
        os.close(descriptor)


def stream(path: str, mode: bytes) -> None:
    if not (file := LIBC.fopen(path.encode(), mode)):
        raise OSError(ctypes.get_errno(), "fopen")
    LIBC.fputs(mode, ctypes.c_void_p(file))
    LIBC.fclose(ctypes.c_void_p(file))


def opened(path: str, action: Callable[[int], object]) -> object:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return action(descriptor)
    finally:
        os.close(descriptor)


def visit(path: str) -> object:
    os.chdir(path)
    try:
        return Path.cwd().relative_to(TOP), sorted(map(str, Path().iterdir()))
    finally:
        os.chdir(TOP)


OPERATIONS: dict[str, Callable[[str, str], object]] = {
    "create": lambda p, _: write(p, os.O_WRONLY | os.O_CREAT | os.O_TRUNC),
    "exclusive": lambda p, _: write(p, os.O_WRONLY | os.O_CREAT | os.O_EXCL),
    "append": lambda p, _: write(p, os.O_WRONLY | os.O_APPEND),
    "update": lambda p, _: write(p, os.O_RDWR | os.O_NOFOLLOW),
    "fopen a": lambda p, _: stream(p, b"a"),
    "fopen r+": lambda p, _: stream(p, b"r+"),
    "truncate": lambda p, _: os.truncate(p, 2),
    "mkdir": lambda p, _: os.mkdir(p),
    "makedirs": lambda p, _: Path(p).mkdir(parents=True, exist_ok=True),
    "rmdir": lambda p, _: os.rmdir(p),
    "unlink": lambda p, _: os.unlink(p),
    "rmtree": lambda p, _: shutil.rmtree(Path(p)) if ".." not in p else None,
    "rename": os.rename,
    "move": lambda p, q: Path(p).replace(q),
    "link": lambda p, q: os.link(p, q, follow_symlinks=False),
    "symlink": lambda p, q: os.symlink(q, p) if ".." not in q else None,
    "absolute symlink": lambda p, q: Path(p).symlink_to(TOP / q),
    "copy": shutil.copy2,
    "chmod": lambda p, _: Path(p).chmod(0o750),
    "utime": lambda p, _: os.utime(p, (5, 7)),
    "fchmod": lambda p, _: opened(p, lambda file: os.fchmod(file, 0o711)),
    "futimens": lambda p, _: opened(p, lambda file: os.utime(file, (8, 9))),
    "mkdirat": lambda p, q: opened(p, lambda folder: os.mkdir(q[0], dir_fd=folder)),
    "unlinkat": lambda p, q: opened(p, lambda folder: os.unlink(q[0], dir_fd=folder)),
    "list": lambda p, _: opened(p, lambda folder: sorted(os.listdir(folder))),
    "stat": lambda p, _: describe(p, follows=True),
    "lstat": lambda p, _: describe(p),
    "access": lambda p, _: os.access(p, os.X_OK),
    "chdir": lambda p, _: visit(p),
}


def choose_path(chance: random.Random) -> str:
    """It stays in the tree: every path and link ends in a name, so none leads to the top."""
    parts = chance.choices(NAMES, k=chance.choice((1, 1, 2, 2, 2, 3)))
    if chance.random() < 0.1:
        parts += ["..", chance.choice(NAMES)]
    return "/".join(parts) + ("/" if chance.random() < 0.05 else "")


def main(seed: int, count: int) -> None:
    chance = random.Random(seed)
    for _ in range(count):
        name = chance.choice(list(OPERATIONS))
        paths = choose_path(chance), choose_path(chance)
        try:
            result = OPERATIONS[name](*paths)
        except OSError as error:
            result = errno.errorcode.get(error.errno or 0, type(error).__name__)
            # Kernels differ in which of a rename's faults they find first.
            if name == "rename" and any(path.endswith("/") for path in paths):
                result = "refused"
        print(name, *paths, result)
    print(*survey(TOP), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
