"""Programs where the obvious edit would pass its trial, and be wrong for what the run never saw."""

import textwrap
from pathlib import Path
from types import SimpleNamespace
from unittest import TestCase

from planning import expect, plan

from irscope.trying.edits import (
    branches,
    deferral,
    hoisting,
    items,
    lists,
    moves,
    rates,
    scalars,
    strides,
)
from irscope.trying.edits.gradients import plan_gradients
from irscope.trying.edits.numbers import number_faults
from irscope.trying.edits.respellings import plan_one_hot
from irscope.trying.edits.updates import judge_unguarded
from irscope.trying.graphs import Graph, Node
from irscope.trying.names import module_name
from irscope.trying.run import Run
from irscope.trying.source import Source


def compiled(body, rest="", parameters="x, m"):
    head = f"import torch\n@torch.compile  # compile compiled\ndef f({parameters}):\n"
    return head + textwrap.indent(textwrap.dedent(body).strip(), "    ") + f"\n{rest}\n"


def broke(key):
    return {"topic": "breaks", "key": key}


def recompile(key, advice):
    records = [{"input": "x", "advice": [advice]}]
    return {"topic": "recompile", "key": key, "function": "f", "raw": "", "records": records}


def tensor(**traits):
    facts = {"type": "Tensor", "dtype": "torch.float32", "requires_grad": False}
    return {"x": facts | {"shape": [2, 3], "strides": [3, 1]} | traits}


def added(plans):
    return "\n".join(line for each in plans for line in each.splitlines() if line[0] == "+")


def for_branch(body, rest=""):
    return plan(branches.plan_branch, compiled(body, rest), broke("branch"))


def test_an_exception_that_steers_the_program_is_no_check():
    for error in ("StopIteration", "SystemExit(0)", "optuna.TrialPruned()", "KeyboardInterrupt"):
        assert not added(for_branch(f"if x.sum() > 0:  # here\n    raise {error}\nreturn x"))


def test_what_follows_an_early_return_has_no_effect():
    for line in ("m += [x]", "assert m is not None"):
        body = f"if x.sum() > 0:  # here\n    return x\n{line}\ny = x * 2\nreturn y"
        assert not added(for_branch(body))


def test_a_closure_sees_what_a_side_assigns():
    body = "s = 1\ng = lambda v: v * s\nif x.sum() > 0:  # here\n    s = m\n    x = g(x)\nreturn x"
    assert not added(for_branch(body))


def test_gradients_are_guarded_if_another_run_would_train():
    body = "s = x.norm()\nif s > 1:  # here\n    x = x / s\nreturn x"
    assert "torch.where(condition, s, 1.0)" in for_branch(body, "if a: f(x, m).backward()")[0]


def test_a_number_stays_one_in_text_lists_and_sets():
    for use, edited in {
        'print("%.2f" % n)': 'print("%.2f" % n.item())',
        "x = x.view([1] * n)": "x = x.view([1] * n.item())",
        "x = x * (n in m)": "x = x * (n.item() in m)",
    }.items():
        body = f"n = x.max().item()  # here\nx = x + 1 if n > 1 else x\nif m:\n    {use}\nreturn x"
        assert edited in plan(items.plan_tensor, compiled(body), broke("item"))[0]


def test_a_number_whose_error_is_caught_stays_one():
    body = "s = x.sum().item()  # here\ntry:\n    k = 1 / s\nexcept ZeroDivisionError:\n    k = 0"
    assert not added(plan(items.plan_tensor, compiled(f"{body}\nreturn x * k"), broke("item")))


def test_an_argument_that_may_be_none_gets_no_method():
    finding, calls = recompile("stride", "CONTIGUOUS"), [tensor(), tensor(strides=[1, 2])]
    for caller, is_edited in {
        "def g(v):\n    f(v)  # call": True,
        "def g(v=None):\n    f(v)  # call": False,
        "v = load() if masked else None\nf(v)  # call": False,
        "f(a if masked else None)  # call": False,
        "def g(v=None):\n    if v is None:\n        v = load()\n    f(v)  # call": True,
    }.items():
        program = compiled("return 0 if x is None else x + 1", caller, "x")
        assert bool(plan(strides.plan_strides, program, finding, calls)) == is_edited, caller


def test_a_function_may_turn_gradients_on_again():
    body = "with torch.enable_grad():\n    return x * 2"
    program = compiled(body, "with torch.no_grad():\n    f(v)  # call", "x")
    finding, calls = recompile("requires-grad", "ONE_FORM"), [tensor(), tensor(requires_grad=True)]
    expect(plan(plan_gradients, program, finding, calls), "gradients may have to flow through x")


def test_a_list_stays_one_for_callers_that_the_run_did_not_see():
    def edits(rest="", **files):
        program = compiled("return torch.stack(x).sum()", f"f(v)  # call\n{rest}", "x")
        finding, calls = recompile("length", "STACK"), [{"x": {"type": "list"}}]
        return added(plan(lists.plan_lists, program, finding, calls, files=files))

    assert edits(other="def f(x): pass")
    assert not edits(other="from program import f")
    assert not edits("totals = map(f, batches)")


def test_a_rate_is_no_tensor_where_some_group_would_not_have_its_own():
    setting = 'for group in opt.param_groups:\n    group["lr"] = rate()'
    made = "opt = torch.optim.Adam(net.parameters(), lr=0.1)"
    for program, is_edited in {
        f"{made}\n{setting}": True,
        f"{made}\nif lion:\n    opt = Lion(net.parameters())\n{setting}": False,
        f"{made}\nopt.load_state_dict(saved)\n{setting}": False,
        f'{made}\nopt.add_param_group({{"params": more, "weight_decay": 0}})': False,
        'opt = torch.optim.Adam([{"params": p} for p in parts], lr=0.1)': False,
        "opt = torch.optim.Adam(decay_groups(net), lr=0.1)": False,
    }.items():
        text = f"import torch\n{program}\ng = torch.compile(opt.step)  # compile\n"
        edits = added(plan(rates.plan_rate, text, recompile("value", "TENSOR_RATE")))
        assert ("torch.tensor" in edits) == is_edited, program


def test_nothing_is_made_at_the_top_from_what_changes_later():
    finding = {"topic": "recompile", "key": "identity", "function": "<lambda>"}
    step = "def step(x):\n    g = torch.compile(lambda v, k=K: v * k)  # compile\n    return g(x)\n"
    for before, after, is_edited in [
        ("K = 1", "", True),
        ("K = 1", "if double:\n    K = 2", False),
        ("if scaled:\n    K = 1", "", False),
    ]:
        edits = plan(hoisting.plan_hoisting, f"import torch\n{before}\n{step}{after}\n", finding)
        assert bool(added(edits)) == is_edited, (before, after)


def test_a_maker_is_not_cached_if_its_table_changes():
    finding = {"topic": "recompile", "key": "identity", "function": "<lambda>"}
    program = 'import torch\nTEXTS = {"a": "lambda x: x"}\ndef make(name):\n'
    program += "    return torch.compile(eval(TEXTS[name]))  # compile\n"
    assert "compile_text" not in added(plan(hoisting.plan_hoisting, program, finding))
    changed = f'{program}TEXTS["a"] = "lambda x: -x"\n'
    assert "compile_text(TEXTS[name])" in added(plan(hoisting.plan_hoisting, changed, finding))


def test_nothing_is_queued_that_some_compiled_caller_would_never_run():
    helper = "def g(x):\n    print(x.sum())  # here\n    return x * 2\n"
    for rest, is_edited in {"": True, "if a:\n    h = torch.compile(g)": False}.items():
        program = compiled("return g(x) + 1", helper + rest, "x")
        edits = plan(deferral.plan_deferral, program, broke("print"), [tensor()])
        assert bool(added(edits)) == is_edited


def test_indices_that_are_all_zero_are_no_empty_mask():
    sight = SimpleNamespace(has_effect=False, run=Run())
    for dtype, is_wrong in {"bool": False, "int64": True}.items():
        x = Node("placeholder", "x", [], [], [], {}, "float32", ["4"])
        picker = Node("placeholder", "m", [], [], [], {}, dtype, ["u0"])
        write = Node("call_function", "setitem", [], [x, picker], [x, picker, "0"], {})
        assert (
            any(judge_unguarded(True, sight, Graph([x, picker, write], False), [write])) == is_wrong
        )


def test_torch_is_not_loaded_before_the_environment_is_set():
    program = 'import os\nos.environ["OMP_NUM_THREADS"] = "1"\nfrom torch import compile\n'
    source = Source(Path("program.py"), program.encode())
    assert source.spliced(module_name(source)[1]).text == f"{program}import torch\n"


def test_changes_that_overlap_are_refused():
    source = Source(Path("program.py"), b"y = f(f(x))\n")
    outer = source.tree.body[0].value.args[0]
    with TestCase().assertRaisesRegex(ValueError, "overlap"):
        source.spliced([source.replace(outer, "a"), source.replace(outer.args[0], "b")])


def for_print(body, rest="", key="print"):
    return plan(moves.plan_split, compiled(body, rest), broke(key), [tensor()])[:1]


def test_a_print_stays_ahead_of_what_may_write_to_its_tensor():
    for write in ("other.scale(y)", "y = torch.nn.functional.relu(y, True)"):
        body = f"y = x * 2\nprint(y)  # here\nif m:\n    {write}\nreturn y + 1"
        assert "_f_compiled_2" in for_print(body, "import other")[0]


def test_a_list_of_tensors_is_filled_outside():
    edit = for_print("y = x * 2\nprint(y.sum())  # here\nseen.append(y)\nreturn y + 1")[0]
    assert "y_append" not in edit


def test_no_side_runs_needlessly_under_a_handler():
    body = "try:\n    if x.sum() > 0:  # here\n        x = x * m['k']\nexcept KeyError:\n    x = -x"
    assert "torch.where" not in added(for_branch(f"{body}\nreturn x"))


def test_an_integer_is_no_exponent():
    count = Node("call_method", "sum", [], [], [], {}, "int64", [])
    power = Node("call_function", "pow", [], [count], ["2", count], {}, "int64", [])
    assert any(number_faults(Graph([count, power], False), [count]))


def test_classes_are_not_counted_ahead_of_a_generator():
    program = compiled("return sum(F.one_hot(x) for x in m)  # here")
    expect(plan(plan_one_hot, program, broke("one-hot")))


def test_what_may_run_uncompiled_still_does():
    function = "import torch\ndef f(x):  # compiled\n    print(x.sum())  # here\n    return x + 1\n"
    for use, is_moved in {
        "g = torch.compile(f)  # compile": True,
        "g = torch.compile(f) if args.compile else None  # compile": False,
        "if args.compile:\n    f = torch.compile(f)  # compile": False,
        "g = torch.compile(f)  # compile\nreference = f(x)": False,
    }.items():
        edit = plan(moves.plan_split, f"{function}{use}\n", broke("print"), [tensor()])[0]
        assert ("+@torch.compile\n" in edit) == is_moved, use


def test_nothing_is_recorded_ahead_of_a_check():
    body = "y = x * 2\nif m is None:\n    raise ValueError\nout.write('ok')  # here\nreturn y + 1"
    assert "= _f_compiled(x, m)\n" in for_print(body, key="file")[0]  # and not returned


def test_a_field_that_prints_its_own_name_keeps_it():
    edit = for_print("y = x * 2\nprint(f'{y.sum()=} {y.max() = :.2f}')  # here\nreturn y + 1")[0]
    assert "f'y.sum()={y_sum!r} y.max() = {y_max:.2f}'" in edit


def test_a_comment_may_speak_of_return():
    edit = for_print("y = x * 2\nprint(y.sum())  # here\n# return it\nreturn y + 1")[0]
    assert "_f_compiled_2" not in edit


def test_a_number_that_python_needs_is_not_passed_as_a_tensor():
    program = compiled("if m:\n    print(round(x * STEPS))\nreturn m * x", "f(0.5, v)  # call")
    finding = recompile("value", "AS_TENSOR") | {"cost": {"compiles": 1}}
    calls = [{"x": {"type": "float", "value": 0.5}, "m": tensor()["x"]}]
    assert "torch.tensor" not in added(plan(scalars.plan_numbers, program, finding, calls))


def test_a_call_whose_result_is_unused_is_not_dropped():
    assert not added(for_branch("if x.sum() > 0:  # here\n    _ = check(x)\n    x = -x\nreturn x"))


def test_a_function_that_empties_the_queue_keeps_its_name():
    program = compiled(
        "return g(x) + 1", "def g(x):\n    print(x.sum())  # here\n    return -x", "x"
    )
    edit = plan(deferral.plan_deferral, program, broke("print"), [tensor()])[0]
    assert "+import functools" in edit and "@functools.wraps(compiled, updated=())" in edit
