"""Patches keep a file's bytes, and apply."""

import subprocess
import tempfile
from pathlib import Path

from irscope.trying.draft import OBSERVED, Draft
from irscope.trying.names import assign_setting
from irscope.trying.run import Place

SETTING = "torch._dynamo.config.limit"


def patched(content, edit, name="my net.py"):
    with tempfile.TemporaryDirectory() as folder:
        draft = Draft(Path(folder).resolve())
        path = draft.root / name
        path.write_bytes(content)
        diff = draft.edited(edit(draft.source(path))).diff()
        subprocess.run(["git", "apply", "--check"], input=diff, cwd=folder, check=True)
        subprocess.run(["patch", "-sp1", "--binary"], input=diff, cwd=folder, check=True)
        return path.read_bytes()


def set_limit(source):
    return assign_setting(source, SETTING, "9")


def test_line_endings_and_marks_stay():
    assert patched(b"\xef\xbb\xbfimport torch\r\nx = 1", set_limit) == (
        b"\xef\xbb\xbfimport torch\r\n\r\ntorch._dynamo.config.limit = 9\r\nx = 1"
    )
    assert (
        patched(b"import torch", set_limit) == b"import torch\n\ntorch._dynamo.config.limit = 9\n"
    )


def test_columns_count_characters_in_any_encoding():
    for head, encoding in (("", "utf-8"), ("# coding: latin-1\n", "latin-1")):
        text = f"{head}f('é',\f 1)  # é\n"
        changed = patched(
            text.encode(encoding),
            lambda source: [source.replace(source.tree.body[0].value.args[1], "2")],
        )
        assert changed == text.replace(" 1)", " 2)").encode(encoding)


def test_a_setting_takes_the_files_own_name_for_torch():
    assert b"\nth._dynamo.config.limit = 9\n" in patched(b"import torch as th\n", set_limit)
    assert patched(b'"""Doc."""\nfrom torch import nn\n', set_limit).split(b"\n")[2:] == [
        b"import torch",
        b"",
        b"torch._dynamo.config.limit = 9",
        b"",
    ]
    old = b"from torch._dynamo import config\nconfig.limit = 4  # why\n"
    assert patched(old, set_limit) == old.replace(b"4", b"9")


def test_the_observer_is_not_in_the_patch():
    def edit(source):
        return [source.insert_before(source.tree.body[0], f"x = 1\n{OBSERVED}")]

    assert patched(b"def f():\n    pass\n", edit) == b"x = 1\ndef f():\n    pass\n"


def test_lines_are_traced_back_and_libraries_are_left():
    with tempfile.TemporaryDirectory() as folder:
        draft = Draft(Path(folder).resolve())
        own, installed = draft.root / "net.py", draft.root / "env/site-packages/net.py"
        installed.parent.mkdir(parents=True)
        for path in (own, installed):
            path.write_text("import torch\nx = 1\n")
        assert not draft.source(installed) and not draft.source(Path(__file__))
        edited = draft.edited(set_limit(draft.source(own)))
        assert [edited.original_place(Place(own, line)).line for line in (1, 4)] == [1, 2]
