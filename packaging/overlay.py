"""Building without root where Debian packages are missing: apt-get downloads them, from the
system's own sources, and they are unpacked in a folder that is searched before the system's."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

APT_SETTINGS = """
Dir::State::Lists "{folder}/lists";
Dir::Cache "{folder}";
Debug::NoLocking "true";
APT::Install-Recommends "false";
APT::Get::Download-Only "true";
// The system's hooks write to the system's folders.
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


def missing_packages() -> list[str]:
    return subprocess.check_output(["sh", "packages.sh", "list", "build"], text=True).split()


def download(packages: list[str], folder: Path) -> list[Path]:
    """They come with all that they depend on and the system lacks."""
    for name in ("lists", "archives"):
        (folder / name / "partial").mkdir(parents=True, exist_ok=True)
    settings = folder / "apt.conf"
    settings.write_text(APT_SETTINGS.format(folder=folder))
    apt = ["apt-get", "-c", str(settings), "-q", "-y"]
    subprocess.run([*apt, "update"], check=False)  # a source that is down may not be needed
    subprocess.run([*apt, "install", *packages], check=True)
    return sorted((folder / "archives").glob("*.deb"))


class Overlay:
    """A folder that stands for / . Until it provides something, it changes nothing."""

    def __init__(self, folder: Path) -> None:
        self.root = folder / "root"
        self.environment = dict(os.environ)
        self._downloads = folder / "apt"
        self._owners: dict[Path, str] = {}

    def run(self, *command: str | Path, **variables: str) -> None:
        subprocess.run(command, env=self.environment | variables, check=True)

    def output(self, *command: str | Path) -> str:
        return subprocess.check_output(command, env=self.environment, text=True)

    def find(self, pattern: str) -> list[Path]:
        """The matches of a pattern here, or else on the system."""
        return sorted(self.root.glob(pattern)) or sorted(Path("/").glob(pattern))

    def provide(self, packages: list[str]) -> None:
        shutil.rmtree(self.root.parent, ignore_errors=True)
        if not packages:
            return
        if not shutil.which("apt-get"):
            sys.exit(
                "There is no apt-get to download what the build needs. Install irscope's wheel, "
                f"or your system's equals of: {' '.join(packages)}"
            )
        self.root.mkdir(parents=True)
        for archive in download(packages, self._downloads):
            self._unpack(archive)
        for path in self._owners:
            self._relocate(path)
        self._join_search_paths()

    def owner(self, path: Path) -> str:
        """The package that a file is from."""
        path = path.resolve()
        if path in self._owners:
            return self._owners[path]
        # Where /lib links to /usr/lib, dpkg may know the file by either name.
        found = self.output("dpkg-query", "--search", "*" + str(path).removeprefix("/usr"))
        return found.partition(":")[0]

    def _unpack(self, archive: Path) -> None:
        package = archive.name.partition("_")[0]
        if package != "libc6":  # an upgrade of it would not suit the system's loader
            names = self.output("dpkg-deb", "--vextract", archive, self.root).splitlines()
            self._owners |= dict.fromkeys((self.root / name for name in names), package)

    def _place(self, absolute: str) -> str:
        here = self.root / absolute.lstrip("/")
        return str(here) if os.path.lexists(here) else absolute

    def _relocate(self, path: Path) -> None:
        """Links, pkg-config's files and linker scripts may each lead here or to the system."""
        if path.is_symlink():
            target = os.path.normpath("/" / path.parent.relative_to(self.root) / path.readlink())
            path.unlink()
            path.symlink_to(self._place(target))
        elif path.suffix in (".pc", ".so") and path.is_file():
            text = path.read_bytes()
            if not text.startswith(b"\x7fELF"):
                absolute = re.compile(r"(?:(?<=[=\s(])|(?<=-[IL]))/(?:usr|lib)[^\s)]*")
                moved = absolute.sub(lambda found: self._place(found[0]), os.fsdecode(text))
                path.write_bytes(os.fsencode(moved))

    def _join_search_paths(self) -> None:
        libraries = ["usr/lib/*-linux-gnu", "lib/*-linux-gnu", "usr/lib"]
        for variable, patterns in {
            "PATH": ["usr/bin"],
            "C_INCLUDE_PATH": ["usr/include", "usr/include/*-linux-gnu"],
            "LIBRARY_PATH": libraries,
            "LD_LIBRARY_PATH": libraries,
            "PKG_CONFIG_PATH": ["usr/lib/*/pkgconfig", "usr/share/pkgconfig"],
        }.items():
            folders = [str(folder) for pattern in patterns for folder in self.root.glob(pattern)]
            self.environment[variable] = ":".join(filter(None, [*folders, os.getenv(variable)]))
        if (self.root / "usr/bin/gcc").exists():
            self.environment["CC"] = "gcc"  # cc is a link that only installing makes
