"""Splits that are last resorts: loops and lists that keep changing, and timers in helpers."""

import textwrap

from planning import expect, plan

from irscope.trying.edits.moves import plan_helper_split, plan_split, plan_walks
from irscope.trying.edits.scalars import plan_numbers

CALLS = [{"x": {"dtype": "torch.float32"}}]
HEAD = "@torch.compile  # compile compiled\ndef f(x, n):\n"


def edits(program, finding, planner):
    return plan(planner, f"import json, math, time, torch\n{program}\n", finding, CALLS)[:1]


def walked(body, name="n", compiles=7, **facts):
    finding = {"topic": "recompile", "key": "value", "records": [{"input": name}]}
    finding |= {"cost": {"compiles": compiles}, **facts}
    return edits(HEAD + textwrap.indent(body, "    "), finding, plan_walks)


def test_a_counted_loop_calls_its_body():
    body = "for _ in range(n):  # here\n    x = x.sin()\nreturn x"
    expect(
        walked(body),
        """
        +def _f_compiled(x):
        +    return x.sin()
        +
        -        x = x.sin()
        +        x = _f_compiled(x)
        """,
    )
    expect(walked(body, compiles=1))


def test_a_list_is_gone_through_and_counted_outside():
    (edit,) = walked("for v in n:  # here\n    x = x + v\nreturn x / len(n)")
    assert "x = _f_compiled(x, v)" in edit and "+    the_len = len(n)" in edit


def test_a_growing_list_is_joined_after_it_has_grown():
    body = "past.append(x)  # here\nreturn x - torch.stack(past).mean(0)"
    expect(
        walked(body, "G['past']"),
        """
        +def _f_compiled(x, the_stack):
        +    return x - the_stack.mean(0)
        +
        -    return x - torch.stack(past).mean(0)
        +    the_stack = torch.stack(past)
        +    return _f_compiled(x, the_stack)
        """,
    )


def test_a_timer_in_a_helper_times_only_the_helper():
    helper = "def g(x):\n    t = time.time()  # here\n    y = x.sin()\n    log(time.time() - t)\n"
    program = f"{helper}    return y\n{HEAD}    return g(x).cos()"
    (edit,) = edits(program, {"topic": "breaks", "key": "clock"}, plan_helper_split)
    assert "+    y = _g_compiled(x)" in edit
    assert edit.endswith("+    x_g = g(x)\n+    return _f_compiled(x_g)"), edit


def test_a_method_without_self_calls_through_its_class():
    for binding, first, call in [("staticmethod", "", "A"), ("classmethod", "cls, ", "cls")]:
        program = (
            f"class A:\n    @{binding}  # compiled\n    @torch.compile  # compile\n"
            f"    def f({first}x):\n        print(1)  # here\n        return x.sin()"
        )
        (edit,) = edits(program, {"topic": "breaks", "key": "print"}, plan_split)
        assert f"@{binding}\n+    @torch.compile  # compile\n+    def _f_compiled({first}x)" in edit
        assert edit.endswith(f"return {call}._f_compiled(x)")


def test_a_break_of_no_known_class_may_be_an_untraceable_call():
    program = f"{HEAD}    gain = json.loads(n)  # here\n    return x * gain"
    (edit,) = edits(program, {"topic": "breaks", "key": "other"}, plan_split)
    assert edit.endswith("return _f_compiled(x, gain)")


def test_a_function_of_a_changing_number_goes_in_as_a_tensor():
    body = "return x * math.exp(-n / 10)  # here"
    expect(walked(body, key="shape-relation", raw="n.size()[0] == 2"))
    (edit,) = walked(body, key="shape-relation", raw="(-n / 10) == -0.1")
    assert edit.endswith("return _f_compiled(x, torch.tensor(the_exp, dtype=torch.float64))")


def test_a_generator_draws_outside():
    for draw in ("torch.randn(4, generator=n)", "torch.tensor(n.normal(size=4))"):
        program = f"{HEAD}    noise = {draw}  # here\n    return x + noise"
        (edit,) = edits(program, {"topic": "breaks", "key": "generator-argument"}, plan_split)
        assert "return _f_compiled(x, " in edit and "float64" not in edit, edit


def test_work_on_a_helpers_result_stays_compiled():
    helper = "def g(x):\n    return x / x.max().item()\n"
    program = f"{helper}{HEAD}    print(n)  # here\n    return g(x).tanh()"
    (edit,) = edits(program, {"topic": "breaks", "key": "print"}, plan_split)
    assert "+    return g(x).tanh()" in edit


def test_a_changing_alpha_becomes_a_factor():
    finding = {"topic": "recompile", "key": "value", "raw": "n == 0.5"}
    finding |= {"records": [{"input": "n", "advice": ["AS_TENSOR"]}], "cost": {"compiles": 7}}
    program = f"{HEAD}    return x.sub(x + 1, alpha=n / 2)  # here"
    assert edits(program, finding, plan_numbers)[0].endswith("x.sub((x + 1) * (n / 2))  # here")
