"""Has the kernel refuse all writes but those to a few places. It needs no privilege."""

import ctypes
import os
import stat
import struct
from collections.abc import Iterable
from pathlib import Path

# From linux/landlock.h. The calls have the same numbers on x86-64 and ARM.
CREATE_RULESET, ADD_RULE = 444, 445
ASK_VERSION = RULE_PATH_BENEATH = 1
WRITE_FILE = 1 << 1
CHANGE_ENTRIES = sum(1 << bit for bit in range(4, 14))  # remove, make of each kind, and move
TRUNCATE = 1 << 14
# The first version refuses every move between folders, which ordinary programs make.
FIRST_WITH_MOVES, FIRST_WITH_TRUNCATE = 2, 3


def _call(*arguments: int | bytes) -> int:
    words = (ctypes.c_long(word) if isinstance(word, int) else word for word in arguments)
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result


def rights() -> int:
    """The ways of writing that this kernel can refuse: none, if it has no Landlock of use."""
    try:
        version = _call(CREATE_RULESET, 0, 0, ASK_VERSION)
    except OSError:
        return 0
    if version < FIRST_WITH_MOVES:
        return 0
    return WRITE_FILE | CHANGE_ENTRIES | (TRUNCATE if version >= FIRST_WITH_TRUNCATE else 0)


def ruleset(folders: Iterable[Path], open_files: Iterable[int]) -> int:
    """A descriptor for the keeper. The open files may be opened again, as /dev/stdout is."""
    handled = rights()
    rules = _call(CREATE_RULESET, struct.pack("=Q", handled), 8, 0)

    def allow(descriptor: int) -> None:
        mode = os.fstat(descriptor).st_mode
        allowed = handled if stat.S_ISDIR(mode) else handled & ~CHANGE_ENTRIES
        _call(ADD_RULE, rules, RULE_PATH_BENEATH, struct.pack("=Qi", allowed, descriptor), 0)

    for folder in folders:
        descriptor = os.open(folder, os.O_PATH)
        allow(descriptor)
        os.close(descriptor)
    for descriptor in open_files:
        status = os.fstat(descriptor)
        # Landlock ignores pipes and files in memory, and takes no rule for them.
        is_in_memory = str(Path(f"/proc/self/fd/{descriptor}").readlink()).startswith("/memfd:")
        if stat.S_ISREG(status.st_mode) and not is_in_memory:
            allow(descriptor)
    return rules
