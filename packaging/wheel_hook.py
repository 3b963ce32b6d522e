"""Puts the tools in the wheel that Hatchling makes of the Python package.

pip spreads a wheel's scripts and data over the environment as `make install` does over PREFIX, so
the tools start with no launcher, and find their files where they always do.

| Asked by | The tree | Bundled | Runs on |
| --- | --- | --- | --- |
| `make wheel` | is in $IRSCOPE_TREE | all but the C library | any Linux with a glibc as new |
| `pip install` | is built here | what had to be downloaded | this machine |
"""

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).parent))  # Hatchling loads this file by its path

import bundle
from overlay import Overlay, missing_packages

WORK = Path("build/pip")


def build_tree(tree: Path, overlay: Overlay) -> None:
    # A newer compiler's warnings must not stop an installation.
    flags = f"CFLAGS={os.environ.get('CFLAGS', '-O2')} -Wno-error"
    jobs = f"-j{len(os.sched_getaffinity(0))}"
    places = [f"BUILD={WORK}", "DESTDIR=", f"PREFIX={tree}"]
    if (headers := Path(sysconfig.get_path("include"))).joinpath("Python.h").exists():
        places.append(f"PYTHON_INCLUDE={headers}")
    overlay.run("make", jobs, "install", flags, *places)


def drop_links(tree: Path) -> None:
    """A wheel cannot hold them. For the linker, a script that names a library serves as well."""
    for link in [path for path in tree.rglob("*") if path.is_symlink()]:
        target = link.readlink()
        link.unlink()
        if link.suffix == ".so":
            link.write_text(f"INPUT({target})\n")


class ToolsHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return ["patchelf"] if "IRSCOPE_TREE" in os.environ or missing_packages() else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.platform != "linux":
            sys.exit("irscope's tools need Linux.")
        given = os.environ.get("IRSCOPE_TREE")
        tree = Path(given or WORK / "tree").resolve()
        overlay = Overlay((WORK / "overlay").resolve())
        try:
            if not given:
                shutil.rmtree(tree, ignore_errors=True)
                overlay.provide(missing_packages())
                build_tree(tree, overlay)
            drop_links(tree)
            overlay.run("strip", "--strip-unneeded", *bundle.programs(tree, bool(given)))
            bundle.add_libraries(tree, overlay, is_portable=bool(given))
        except subprocess.CalledProcessError as error:
            sys.exit(f"irscope was not built: {error}")

        system = f"manylinux_2_{bundle.glibc_needed(tree)}" if given else "linux"
        build_data.update(
            pure_python=False,
            tag=f"py3-none-{system}_{platform.machine()}",
            shared_scripts={str(tool): tool.name for tool in (tree / "bin").iterdir()},
            shared_data={str(tree / name): name for name in ("include", "lib", "share")},
        )
