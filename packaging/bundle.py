"""Copies the libraries that the tools load into their tree, with their licences.

auditwheel would put a Python launcher before each tool, and rename libraries that are opened by
name: libarchive, and Graphviz's plugins, which it looks for beside a file that is called libgvc.
libgomp must keep its name too, so that a process with PyTorch's copy loads no second one.
"""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from overlay import Overlay

BUNDLED = "lib/irscope/bundled"
LICENCES = "share/irscope/licences"
MODULES = ["llvm.so", "dnnl.so"]
PLUGINS = ["core", "dot_layout", "pango"]  # which write SVG, lay out, and write PNG
FONT = "usr/share/fonts/truetype/dejavu/DejaVuSans.ttf"
LLVM_ARCHIVE = "usr/lib/llvm-*/lib/libLLVMCore.a"
GLIBC = re.compile(r"lib(c|m|mvec|dl|rt|pthread|resolv|util)\.so\.\d+")


def programs(tree: Path, is_portable: bool) -> list[Path]:
    """What gets bundled libraries. A module that was built for this machine has the machine's."""
    modules = [tree / "lib/irscope" / name for name in MODULES if is_portable]
    return [*tree.glob("bin/*"), *tree.glob("lib/*.so.*"), *filter(Path.exists, modules)]


def glibc_needed(tree: Path) -> int:
    """The minor version of the oldest glibc that has every symbol which the tree asks for."""
    needed = 17
    for file in [*tree.glob("bin/*"), *tree.glob("lib/**/*.so*")]:
        data = file.read_bytes()
        needed = max(needed, 36 if b"GLIBC_ABI_DT_RELR" in data else 0)
        needed = max([needed, *map(int, re.findall(rb"GLIBC_2\.(\d+)", data))])
    return needed


def loaded_by(files: Iterable[Path], overlay: Overlay) -> dict[str, Path]:
    found = dict(
        re.findall(r"^\t(\S+) => (.+?)(?: \(0x\w+\))?$", overlay.output("ldd", *files), re.M)
    )
    if lost := [name for name, path in found.items() if path == "not found"]:
        sys.exit(f"The loader cannot find {', '.join(lost)}.")
    return {name: Path(path) for name, path in found.items() if not GLIBC.fullmatch(name)}


def needed_files(users: list[Path], overlay: Overlay) -> dict[str, Path]:
    """By their names in the bundle."""
    files = {path.name: path for path in overlay.find("usr/lib/*-linux-gnu/libarchive.so.13")}
    for plugin in PLUGINS:
        for path in overlay.find(f"usr/lib/*-linux-gnu/graphviz/libgvplugin_{plugin}.so.?"):
            files[f"graphviz/{path.name}"] = path
    return files | loaded_by([*users, *files.values()], overlay)


def copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, destination)


def add_licences(files: Iterable[Path], folder: Path, overlay: Overlay) -> None:
    for package in {overlay.owner(file) for file in files}:
        notices = overlay.find(f"usr/share/doc/{package}/copyright")
        if not notices:
            sys.exit(f"{package} cannot be bundled, as this system lacks its copyright file.")
        copy(notices[0], folder / package)
        cited = re.findall(rb"common-licenses/([-\w.]*\w)", notices[0].read_bytes())
        for name in map(os.fsdecode, cited):
            for text in overlay.find(f"usr/share/common-licenses/{name}"):
                copy(text, folder / "common-licenses" / name)


def list_plugins(folder: Path, overlay: Overlay) -> None:
    """Graphviz loads only the plugins that a file beside them lists."""
    listers = overlay.find("usr/sbin/libgvc*-config-update") or overlay.find("usr/bin/dot")
    overlay.run(listers[0], "-c", GVBINDIR=str(folder))


def add_libraries(tree: Path, overlay: Overlay, is_portable: bool) -> None:
    """Unless it is to be portable, the tree gets only what the system lacks."""
    if not is_portable and not overlay.root.exists():
        return
    folder, users = tree / BUNDLED, programs(tree, is_portable)
    files = {
        name: path
        for name, path in needed_files(users, overlay).items()
        if is_portable or path.resolve().is_relative_to(overlay.root)
    }
    for name, path in files.items():
        copy(path, folder / name)
    # An rpath, unlike a run path, comes before LD_LIBRARY_PATH and whatever that may hold.
    for file in [*users, *(folder / name for name in files)]:
        way = os.path.relpath(folder, file.parent)
        overlay.run("patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/{way}", file)
    if (folder / "graphviz").exists():
        list_plugins(folder / "graphviz", overlay)
    fonts = overlay.find(FONT) if "libfontconfig.so.1" in files else []
    for font in fonts:
        copy(font, folder / "fonts" / font.name)
        copy(Path(__file__).with_name("fonts.conf"), folder / "fonts/fonts.conf")
    linked = overlay.find(LLVM_ARCHIVE)[-1:] if tree / "lib/irscope/llvm.so" in users else []
    add_licences([*files.values(), *fonts, *linked], tree / LICENCES, overlay)
