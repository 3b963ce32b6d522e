"""A shielded program sees what it would on a real copy of a tree, and the real one is unchanged.

The programs are in tests/shielded. Most run twice: under the preloaded layer alone, and with
Landlock beneath it.
"""

import os
import py_compile
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import HANG_SECONDS, ROOT, Build, Job, Outcome, SkippedError, Status, expect_same

sys.path.append(str(ROOT / "cli/python"))
from irscope.trying.shield import Shield

PROGRAMS = ROOT / "tests/shielded"
PYTHON = (sys.executable, "-S")
SEEDS, STEPS = int(os.environ.get("SHIELD_SEEDS", "12")), 400
# A child, a daemon whose parent is gone, and the program: all hold the output open.
FAMILY = "sleep 999 & (setsid sh -c 'echo ready; exec sleep 999' &); sleep 999"


@dataclass(frozen=True)
class Bench:
    build: Build
    folder: Path
    has_landlock: bool

    @property
    def tree(self) -> Path:
        return self.folder / "tree"

    @property
    def module(self) -> Path:
        return self.build.folder / "lib/irscope/shield.so"

    @contextmanager
    def shield(self, replaced: Mapping[Path, bytes] | None = None) -> Iterator[Shield]:
        before, layer = fingerprint(self.tree), self.folder / "layer"
        with Shield(self.module, layer, replaced or {}, [self.folder / "shared"]) as shield:
            if self.has_landlock and not shield.is_enforced:
                raise SkippedError("needs Landlock")
            shield.is_enforced = self.has_landlock
            yield shield
        expect_same(before, fingerprint(self.tree), "the real tree changed")
        assert not layer.exists()

    def run(self, shield: Shield | None, *words: str, tree: Path | None = None) -> str:
        command = ["env", "-C", str(tree or self.tree), *words]
        environment = self.build.environment()
        with tempfile.TemporaryFile("a+b") as output:
            if shield:
                program = shield.start(command, environment, output, output)
            else:
                program = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
            status = program.wait(HANG_SECONDS)
            output.seek(0)
            text = output.read().decode()
        assert status == 0, f"exit {status}\n{text}"
        return text


def plant(tree: Path) -> Path:
    for name in ("a/a", "a/b", "a/c/a", "a/c/b", "b", "d/a", "d/b/c"):
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(f"real {name}\n")
        os.utime(tree / name, (1, 2))
    (tree / "d/d").mkdir()
    for name, target in {"c": "a/b", "a/d": f"{tree}/d", "d/c": "missing", "d/e": "b"}.items():
        (tree / name).symlink_to(target)
    return tree


def fingerprint(tree: Path) -> str:
    """Any change to a file or a folder moves its ctime."""
    paths = sorted([tree, *tree.rglob("*")])
    stamps = ((path, path.lstat(), path.is_file() and path.read_bytes()[:99]) for path in paths)
    return "\n".join(f"{path} {s.st_mode} {s.st_ctime_ns} {start!r}" for path, s, start in stamps)


def compare(bench: Bench, *words: str) -> None:
    """A second program looks at the tree afterwards, so they must share the layer."""
    survey = (*PYTHON, str(PROGRAMS / "operations.py"), "0", "0")
    copy = plant(bench.folder / "copy")
    expected = bench.run(None, *words, tree=copy) + bench.run(None, *survey, tree=copy)
    shutil.rmtree(copy)
    with bench.shield() as shield:
        actual = bench.run(shield, *words) + bench.run(shield, *survey)
    expect_same(expected, actual, " ".join(words))


def random_operations(bench: Bench) -> None:
    for seed in range(bench.has_landlock, SEEDS, 2):
        compare(bench, *PYTHON, str(PROGRAMS / "operations.py"), str(seed), str(STEPS))


def python_library(bench: Bench) -> None:
    compare(bench, *PYTHON, str(PROGRAMS / "library.py"))


def shell_tools(bench: Bench) -> None:
    compare(bench, "bash", str(PROGRAMS / "tools.sh"))


def written_paths(bench: Bench) -> None:
    script = """echo >c; rm -r d/b; mkdir new __pycache__; echo >__pycache__/x; chmod 700 a/c
                echo >brief; rm brief; cat a/a b; echo kept >../shared/x; echo >>d/a; chmod 0 new"""
    with bench.shield({bench.tree / "b": b"", bench.tree / "d/a": b""}) as shield:
        bench.run(shield, "sh", "-ec", script)
        written = [str(path.relative_to(bench.tree)) for path in shield.written()]
    assert written == ["a/b", "a/c", "d/a", "d/b", "d/b/c", "new"], written
    assert (bench.folder / "shared/x").read_text() == "kept\n"


def replaced_sources(bench: Bench) -> None:
    source = bench.tree / "model.py"
    for mode in py_compile.PycInvalidationMode:
        source.write_text("print('old')")
        py_compile.compile(str(source), invalidation_mode=mode)
        with bench.shield({source: b"print('new')"}) as shield:
            expect_same("new\n", bench.run(shield, *PYTHON, "-m", "model"), mode.name)


def truncation_copies_nothing(bench: Bench) -> None:
    (bench.tree / "b").write_bytes(bytes(1 << 20))
    with bench.shield() as shield:
        # With files limited to one block, a copy would be killed.
        expect_same("3 b\n", bench.run(shield, "sh", "-ec", "ulimit -f 1; echo hi >b; wc -c b"), "")


def writes_round_the_layer(bench: Bench) -> None:
    """The program has libc's own functions, as a statically linked one would."""
    script = """if True:
        import ctypes, errno, os
        libc = ctypes.CDLL("libc.so.6", use_errno=True)
        for name, *rest in [("open", b"b", os.O_WRONLY), ("creat", b"new", 0o600),
                            ("unlink", b"b"), ("mkdir", b"new", 0o700), ("rmdir", b"d/d")]:
            print(libc[name](*rest), errno.errorcode[ctypes.get_errno()])"""
    with bench.shield() as shield:
        expect_same("-1 EACCES\n" * 5, bench.run(shield, *PYTHON, "-c", script), "")


def endings(bench: Bench) -> None:
    with bench.shield() as shield, tempfile.TemporaryFile() as output:
        start = partial(shield.start, output=output, errors=output)
        for script, status in {"exit 3": 3, "kill -SEGV $$": -11, "read line": 1}.items():
            assert start(["/bin/sh", "-c", script], {}).wait(HANG_SECONDS) == status, script
        sleeper = start(["sleep", "999"], os.environ)
        assert os.getsid(sleeper.pid) != os.getsid(0)
        sleeper.terminate()
        assert sleeper.wait(HANG_SECONDS) == -signal.SIGTERM
        start(["printenv", "LD_PRELOAD"], {**os.environ, "LD_PRELOAD": "libm.so.6"}).wait()
        output.seek(0)
        assert output.read().startswith(b"libm.so.6:")
        expect_refusal(FileNotFoundError, lambda: start(["no-such-program"], os.environ))


def unloadable_module(bench: Bench) -> None:
    shield = Shield(bench.tree / "b", bench.folder / "layer", {}, [])
    with shield, tempfile.TemporaryFile() as output:
        words = ["touch", str(bench.tree / "new")]
        expect_refusal(OSError, lambda: shield.start(words, os.environ, output, output))
    assert not (bench.tree / "new").exists()


def expect_refusal(kind: type[Exception], action: Callable[[], object]) -> None:
    try:
        action()
    except kind:
        return
    raise AssertionError(f"no {kind.__name__}")


def expect_no_writer(pipe: int, seconds: float) -> None:
    assert select.select([pipe], [], [], seconds)[0] and not os.read(pipe, 9), "a process is left"


def stopping(bench: Bench) -> None:
    reader, writer = os.pipe()
    with bench.shield() as shield:
        with os.fdopen(writer, "wb") as output:
            programs = []
            for _ in range(2):
                programs.append(shield.start(["sh", "-c", FAMILY], os.environ, output, output))
                assert os.read(reader, 9) == b"ready\n"
        programs[0].kill()
        assert programs[0].wait(HANG_SECONDS) == -signal.SIGKILL
        assert programs[1].poll() is None
        shield.stop()
        expect_no_writer(reader, 0)
    os.close(reader)


def being_killed(bench: Bench) -> None:
    script = f"""if True:
        import os, sys, pathlib
        from irscope.trying.shield import Shield
        shield = Shield(*map(pathlib.Path, sys.argv[1:]), {{}}, [])
        shield.start(["sh", "-c", {FAMILY!r}], os.environ, sys.stdout, sys.stdout).wait()"""
    words = [*PYTHON, "-c", script, str(bench.module), str(bench.folder / "layer")]
    with subprocess.Popen(words, env=bench.build.environment(), stdout=subprocess.PIPE) as owner:
        assert owner.stdout and os.read(owner.stdout.fileno(), 9) == b"ready\n"
        owner.kill()
        expect_no_writer(owner.stdout.fileno(), HANG_SECONDS)


def check(name: str, test: Callable[[Bench], None], build: Build, landlock: bool) -> list[Outcome]:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(build, Path(folder).resolve(), landlock)
        plant(bench.tree)
        test(bench)
    return [Outcome(name, Status.PASSED)]


def jobs(build: Build) -> Iterator[Job]:
    both = [random_operations, python_library, shell_tools, written_paths]
    alone = [replaced_sources, truncation_copies_nothing, endings, unloadable_module, stopping]
    for landlock, tests in {False: [*alone, being_killed], True: [writes_round_the_layer]}.items():
        for test in both + tests:
            name = f"shield: {test.__name__.replace('_', ' ')}{', with Landlock' * landlock}"
            yield Job(name, partial(check, name, test, build, landlock))
