"""A file of events for each process, one JSON object a line."""

import json
import multiprocessing
import os
import time
from pathlib import Path

_files: dict[int, int] = {}  # by process id, since a fork inherits this


def write(event: str, **facts: object) -> None:
    process = os.getpid()
    if process not in _files:
        path = Path(os.environ["IRSCOPE_JOURNALS"], f"{time.time_ns()}-{process}")
        _files[process] = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        write("process", name=os.environ.get("RANK") or multiprocessing.current_process().name)
    os.write(_files[process], json.dumps({"event": event, **facts}).encode() + b"\n")
