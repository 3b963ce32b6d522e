"""Finding the tools and libraries that belong with this package."""

import importlib.metadata
import shutil
from collections.abc import Iterator
from pathlib import Path

_TOOL = "irwhy"


def _candidates() -> Iterator[Path]:
    """The PATH comes last: a notebook's kernel often runs without its environment on it."""
    site = Path(__file__).resolve().parent.parent
    for distribution in importlib.metadata.distributions(name="irscope", path=[str(site)]):
        yield from (Path(file.locate()) for file in distribution.files or () if file.name == _TOOL)
    yield site / "bin" / _TOOL  # pip install --target
    if site.match("share/irscope/python"):
        yield site.parents[2] / "bin" / _TOOL
    if found := shutil.which(_TOOL):
        yield Path(found)


def root() -> Path:
    """The folder that has bin/ and lib/."""
    for tool in _candidates():
        if tool.parent.name == "bin" and tool.is_file():
            return tool.resolve().parent.parent
    raise FileNotFoundError("irscope's tools are missing: install it with pip, or put them on PATH")
