"""Runs one program for a Shield, and sees that nothing of it outlives it, or the Shield.

This is a script, run with the layer preloaded. Its standard input is a socket, which brings the
request and takes the answer. The socket's end, however it comes, is the order to kill. Orphans
become this process's children, so not even a daemon gets away. It ends as the program did.
Meanwhile it makes the renames that cli/shield/bypass.c holds up.
"""

import contextlib
import ctypes
import os
import pickle
import resource
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

SET_PDEATHSIG, SET_CHILD_SUBREAPER, SET_NO_NEW_PRIVS = 1, 36, 38
LANDLOCK_RESTRICT_SELF = 446
FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
LIBC = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int) -> None:
    if LIBC[function](*map(ctypes.c_long, arguments)) != 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def confine(rules: int | None) -> int:
    """Binds this process and all that it starts. Gives the descriptor of held renames, or -1."""
    # The loader only warns of a library that it cannot preload.
    if not hasattr(LIBC, "irscope_hold_renames"):
        raise OSError(f"cannot preload {Path(os.environ['LD_PRELOAD']).resolve()}")
    call("prctl", SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    call("prctl", SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    if rules is not None:
        call("syscall", LANDLOCK_RESTRICT_SELF, rules, 0)
    return int(LIBC.irscope_hold_renames())


def begin(words: list[str], environment: dict[str, str]) -> int:
    def prepare() -> None:
        os.setpgid(0, 0)
        call("prctl", SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)

    program = subprocess.Popen(words, env=environment, stdin=subprocess.DEVNULL, preexec_fn=prepare)
    program.returncode = 0  # or subprocess would wait for it, and take its status
    return program.pid


def watch(program: int, line: socket.socket, signals: int, renames: int) -> int:
    """Waits for the program's end or the line's, and gives the exit code."""
    sources = [source for source in (line.fileno(), signals, renames) if source >= 0]
    while line.fileno() not in (ready := select.select(sources, [], [])[0]):
        if renames in ready:
            LIBC.irscope_serve_rename(renames)
        for number in os.read(signals, 256) if signals in ready else b"":
            if number in FORWARDED:
                os.kill(program, number)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == program:
                return os.waitstatus_to_exitcode(ended[1])
    return -signal.SIGKILL


def children() -> list[int]:
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            if int((path / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(path.name))
    return found


def kill_descendants() -> None:
    """A generation at a time: a child's number cannot be reused before it is waited for."""
    while generation := children():
        for child in generation:
            with contextlib.suppress(PermissionError):
                os.kill(child, signal.SIGKILL)
        for child in generation:
            os.waitpid(child, 0)


def end_with(code: int) -> None:
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    sys.exit(code)


def main() -> None:
    line = socket.socket(fileno=0)
    signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wakeup)
    for number in (*FORWARDED, signal.SIGCHLD):
        signal.signal(number, lambda *_: None)
    try:
        words, environment, rules = pickle.load(line.makefile("rb"))
        renames = confine(rules)
        program = begin(words, environment)
    except (OSError, ValueError, EOFError) as error:
        with contextlib.suppress(OSError):
            line.sendall(pickle.dumps(error))
        sys.exit(127)
    try:
        with contextlib.suppress(OSError):
            line.sendall(pickle.dumps(None))
        code = watch(program, line, signals, renames)
    finally:
        kill_descendants()
    end_with(code)


if __name__ == "__main__":
    main()
