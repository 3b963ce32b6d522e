"""Uses files as programs do, through Python's library and through libc's less known names."""

import ctypes
import importlib
import mmap
import multiprocessing.connection
import os
import platform
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

LIBC = ctypes.CDLL(None, use_errno=True)
AT_FDCWD = -100
RENAMEAT = {"x86_64": 264, "aarch64": 38}[platform.machine()]


def use_database() -> None:
    for journal in ("delete", "wal"):
        database = sqlite3.connect("a/runs.db", isolation_level=None)
        database.execute(f"pragma journal_mode={journal}")
        database.execute("create table if not exists runs(name)")
        database.execute("insert into runs values (?)", [journal])
        print(database.execute("select * from runs").fetchall())
        database.close()
    Path("a/runs.db").unlink()


def use_mapping_and_temporaries() -> None:
    with Path("b").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:1] = b"M"
    with tempfile.TemporaryDirectory(dir="a") as folder, tempfile.TemporaryFile(dir="a") as unnamed:
        print(unnamed.write(b"unnamed"), shutil.disk_usage(folder).total > 0)
        shutil.copytree("d", Path(folder, "copy"), symlinks=True)
        shutil.move(Path(folder, "copy"), "moved")
    pattern = ctypes.create_string_buffer(b"a/draftXXXXXX")
    os.write(LIBC.mkstemp64(pattern), b"draft")
    Path(pattern.value.decode()).replace("a/a")


def use_other_names() -> None:
    os.write(LIBC["__open_2"](b"a/b", os.O_WRONLY | os.O_APPEND), b"fortified")
    os.write(LIBC.creat64(b"made", 0o600), b"large")
    status = ctypes.create_string_buffer(256)
    for name in ("__xstat", "__xstat64", "__lxstat64"):
        # A glibc that has them only for old programs does not give them by name.
        print(LIBC[name](1, b"made", status) if hasattr(LIBC, name) else 0)
    # As safetensors saves.
    print(LIBC.syscall(RENAMEAT, AT_FDCWD, b"made", AT_FDCWD, b"d/a"))
    print(LIBC.syscall(RENAMEAT, AT_FDCWD, b"made", AT_FDCWD, b"d/a"), ctypes.get_errno())


def use_new_code() -> None:
    sys.path.insert(0, str(Path.cwd()))
    print(list(Path().glob("fresh*")))
    Path("fresh.py").write_text("VALUE = 7")
    importlib.invalidate_caches()
    print(importlib.import_module("fresh").VALUE)
    Path("tools").mkdir()
    Path("tools/greet").write_text("#!/bin/sh\necho hello $1 >>b\n")
    Path("tools/greet").chmod(0o755)
    subprocess.run(["./greet", "there"], cwd="tools", check=True)
    subprocess.run(["greet", "bare"], env={"PATH": "tools"}, check=True)
    log = (os.POSIX_SPAWN_OPEN, 1, "a/b", os.O_WRONLY | os.O_APPEND, 0)
    os.waitpid(os.posix_spawnp("echo", ["echo", "spawned"], {}, file_actions=[log]), 0)


def use_socket() -> None:
    Path("sockets").mkdir()
    for path in ("sockets/short", "sockets/" + "long" * 15):
        with multiprocessing.connection.Listener(path) as listener:
            multiprocessing.connection.Client(listener.address).send("through a socket")
            print(listener.accept().recv())


def append(_: int) -> None:
    with Path("a/c/a").open("a") as file:
        file.write("+")


def main() -> None:
    use_database()
    use_mapping_and_temporaries()
    use_other_names()
    use_new_code()
    use_socket()
    with ProcessPoolExecutor(4) as pool:
        list(pool.map(append, range(40)))
    os.environ.clear()
    os.system("echo cleared >>b")


if __name__ == "__main__":
    main()
