"""A file of events for each process, one JSON object a line."""

import json
import multiprocessing
import os
import time
from pathlib import Path

_folder = os.environ.get("IRSCOPE_JOURNALS")  # a program may clear its environment, or a child's
_files: dict[int, int] = {}  # by process id, since a fork inherits this


def write(event: str, **facts: object) -> None:
    if not _folder:
        return
    process = os.getpid()
    if process not in _files:
        path = Path(_folder, f"{time.time_ns()}-{process}")
        _files[process] = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        write("process", name=os.environ.get("RANK") or multiprocessing.current_process().name)
    line = json.dumps({"event": event, **facts}, default=str)  # a size may be a symbol
    os.write(_files[process], f"{line}\n".encode())
