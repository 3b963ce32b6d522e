"""A notebook's cells are in no file, and irwhy quotes lines from files."""

import linecache
import re
import sys
from collections.abc import Sequence
from pathlib import Path

# PyTorch cuts the start off some paths, so a cell is known by its last part.
_FOLDERS = r"(?:(?<![-\w./\\])|(?<=\\n))[-\w./]*?"  # which in JSON may follow a \n
_CELL = re.compile(rf"<ipython-input-[-\w]+>|{_FOLDERS}((?:ipykernel_\d+/|ipython-input-)\d+\.py)")


def _key(found: re.Match[str]) -> str:
    return found[1] or found[0]


def _label(filename: str, serial: int) -> str:
    """In[3], as the notebook shows it. IPython can tell from version 8 on."""
    try:
        return str(sys.modules["IPython"].get_ipython().compile.format_code_name(filename)[1])
    except (AttributeError, KeyError, TypeError):
        return f"cell{serial}"


def save_beside(logs: Sequence[Path], folder: Path) -> list[str]:
    """Writes each cell that the logs name as LABEL.py, points them at it, and gives the labels."""
    cells = {_key(found): name for name in list(linecache.cache) if (found := _CELL.search(name))}
    labels: dict[str, str] = {}

    def save(found: re.Match[str]) -> str:
        if not (filename := cells.get(_key(found))):
            return found[0]
        if filename not in labels:
            labels[filename] = _label(filename, len(labels) + 1)
            source = "".join(linecache.getlines(filename))
            (folder / f"{labels[filename]}.py").write_text(source, encoding="utf-8")
        return f"{labels[filename]}.py"

    for log in logs if cells else ():
        log.write_text(_CELL.sub(save, log.read_text(encoding="utf-8")), encoding="utf-8")
    return list(labels.values())
