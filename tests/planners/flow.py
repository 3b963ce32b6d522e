import ast
import textwrap
from pathlib import Path

from irscope.trying.edits import flow
from irscope.trying.source import Source

PROGRAM = """
    def step(x, layers):
        scale = 2
        if x.dim() > 1:
            wide = both = 1
        else:
            both = [size for size in x.shape]
        for layer in layers:
            y = layer(x) * scale
            x = y + both
            if layer.last:
                break
        return x
"""
SOURCE = Source(Path("program.py"), textwrap.dedent(PROGRAM).encode())
_, BRANCH, LOOP, _ = SOURCE.tree.body[0].body


def test_a_comprehension_keeps_its_names():
    assert flow.reads(BRANCH) == ["x"]
    assert flow.writes(BRANCH) == ["wide", "both"]


def test_a_name_bound_on_one_side_is_not_sure():
    assert flow.bound_before(SOURCE, LOOP) == ["x", "layers", "scale", "both"]


def test_the_next_trip_keeps_a_name_alive():
    assert flow.inputs(LOOP) == ["layers", "x", "scale", "both"]
    live = flow.live_after(SOURCE, LOOP.body[1])
    assert "scale" in live
    assert "y" not in live


def test_a_break_leaves_only_its_own_loop():
    assert flow.jumps(LOOP) == []
    assert [type(node) for node in flow.jumps(*LOOP.body)] == [ast.Break]
