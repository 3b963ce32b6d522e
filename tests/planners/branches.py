"""Branches, checks, loops and numbers that depend on a tensor's data."""

import textwrap
from typing import Any

from planning import expect, plan

from irscope.trying.edit import Planner
from irscope.trying.edits import branches, items, purity
from irscope.trying.edits.numbers import number_faults
from irscope.trying.graphs import Graph, Node


def edits(
    body: str, key: str = "branch", planner: Planner = branches.plan_branch, **facts: Any
) -> list[str]:
    program = "import torch\ndef f(x, m):\n" + textwrap.indent(
        textwrap.dedent(body).strip(), "    "
    )
    plans = plan(planner, f"{program}\n", {"topic": "breaks", "key": key}, **facts)
    added = (
        textwrap.dedent("\n".join(line[1:] for line in each.splitlines() if line[0] == "+"))
        for each in plans
    )
    return [lines or each for lines, each in zip(added, plans, strict=True)]


def kept(body: str) -> list[str]:
    return edits(body, "item", items.plan_tensor)


def test_where_comes_before_cond() -> None:
    expect(
        edits("if 0 < x.sum() < 1:  # here\n    x = x * 2\nreturn x"),
        "# here\nx = torch.where((0 < x.sum()) & (x.sum() < 1), x * 2, x)",
        "# here\nx = torch.cond((0 < x.sum()) & (x.sum() < 1), lambda: x * 2, lambda: x.clone())",
    )


def test_python_still_decides_its_part() -> None:
    found = edits("if m is not None and m.any():  # here\n    x = x * m\nreturn x")
    expect(found[:1], "# here\nif m is not None:\n    x = torch.where(m.any(), x * m, x)")


def test_variables_change_together() -> None:
    found = edits("if x.sum() > 0:  # here\n    x, m = m, x\nreturn x - m")
    assert "x, m = torch.where(condition, m, x), torch.where(condition, x, m)" in found[0]


def test_divisor_is_guarded_for_backward() -> None:
    body = "s = x.norm()\nif s > 1:  # here\n    x = x / s\nreturn x"
    assert "x / torch.where(condition, s, 1.0)" in edits(body, has_run_backward=True)[0]
    assert "x / s" in edits(body)[0]


def test_write_in_place_stays_one() -> None:
    found = edits("if x.sum() > 0:  # here\n    x *= 2\nreturn x")
    assert "x *= torch.where(x.sum() > 0, 2, 1)" in found[0]
    assert found[1:] == ["x is changed in place, and others may share it"]


def test_random_side_takes_cond() -> None:
    why, edit = edits("if x.sum() > 0:  # here\n    x = torch.rand_like(x)\nreturn x")
    assert "random numbers" in why
    assert "torch.cond" in edit


def test_refusals() -> None:
    for side, why in {
        "m.append(x)": "a side of the branch calls append(), which has an effect",
        "m[0] = x": "a side of the branch writes to m[0]",
        "y = x": "only one side of the branch gives y a value",
        "x = None": "a side of the branch gives what is neither tensor nor number",
    }.items():
        expect(edits(f"if x.sum() > 0:  # here\n    {side}\nreturn x, y"), why)


def test_needless_guard() -> None:
    expect(edits("if m.any():  # here\n    x[m] = 0\nreturn x")[:1], "# here\nx[m] = 0")


def test_check_keeps_nan_passing() -> None:
    found = edits("if x.min() < 0:  # here\n    raise ValueError(f'low: {x}')\nreturn x")
    expect(found, "# here\ntorch._assert_async(~(x.min() < 0), 'low: ...')")


def test_caught_check_stays() -> None:
    body = "try:\n    assert x.any(), f'{x}'  # here\nexcept AssertionError:\n    pass"
    expect(edits(body, "assert"), "the program may catch this AssertionError, at line 3")


def test_loop_holds_its_results() -> None:
    body = "for i in range(5):\n    x = x / 2\n    if x.max() < 1:  # here\n        break\nreturn x"
    assert "x = torch.where(done, x, x / 2)" in edits(body)[0]
    assert "torch.while_loop" in edits(body.replace("5", "5000"))[0]
    expect(edits(f"{body}, i"), "i is needed after the loop, and has no value before it")


def test_number_is_detached() -> None:
    found = kept("p = x.max().item()  # here\np += 1\nreturn x / max(p, 2)")
    expect(found, "p = x.max().detach()  # here\np = p + 1\nreturn x / p.clamp(min=2)")


def test_number_that_escapes() -> None:
    found = kept("p = x.max().item()  # here\nreturn x, p + 1")
    expect(found, "line 4 needs the value as a Python number")


def test_number_and_its_branch() -> None:
    found = kept("p = x.max().item()  # here\nif p > 1:\n    x = x / p\nreturn x")
    expect(found[:1], "p = x.max().detach()  # here\nx = torch.where(p > 1, x / p, x)")


def node(name: str, dtype: str | None, *inputs: Node) -> Node:
    return Node(name if name == "output" else "call", name, [], [*inputs], [*inputs], {}, dtype, [])


def test_graph_shows_what_became_of_a_number() -> None:
    number, half = node("detach", "float32"), node("x", "float16")
    for user, faults in [
        (node("mul", "float16", half, number), []),
        (node("mul", "float32", half, number), ["mul gave float32, and not float16"]),
        (node("output", None, number), ["a tensor left the graph in place of a number"]),
    ]:
        assert list(number_faults(Graph([number, half, user], False), [number])) == faults


def test_graph_shows_hazards() -> None:
    x, index = node("x", "float32"), node("index", "int64")
    assert purity.hazard(node("getitem", "float32", x, index), set())
    assert purity.hazard(node("floordiv", "int64", index, index), set())
    assert purity.hazard(node("iadd", "float32", x), set())
    assert purity.hazard(node("batch_norm", "float32", x), set())
    assert not purity.hazard(node("linear", "float32", x), set())
