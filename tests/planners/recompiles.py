"""The edits for recompiles, and the refusals that keep a patch right."""

from typing import Any

from planning import expect, plan

from irscope.trying.edits import dtypes, gradients, limits, lists, rates, scalars, sizes, strides

Json = dict[str, Any]


def recompile(key: str, *advice: str, raw: str = "", compiles: int = 1, **record: Any) -> Json:
    return {
        "topic": "recompile",
        "key": key,
        "function": "f",
        "raw": raw,
        "cost": {"compiles": compiles},
        "records": [{"input": "x", "advice": advice, **record}],
    }


def tensor(*shape: int, dtype: str = "float32", **traits: Any) -> Json:
    strides = [*shape[1:], 1]
    facts = {"type": "Tensor", "dtype": f"torch.{dtype}", "requires_grad": False}
    return facts | {"shape": list(shape), "strides": strides} | traits


def constant(value: object) -> Json:
    return {"type": type(value).__name__, "value": value}


def program(body: str, call: str = "f(x)", parameters: str = "x") -> str:
    lines = ["import torch", "@torch.compile  # compile compiled", f"def f({parameters}):"]
    return "\n".join([*lines, f"    {body}", f"{call}  # call", ""])


GROWING = [{"x": tensor(3, 4)}, {"x": tensor(5, 4)}]


def first_for_sizes(text: str, **facts: Any) -> list[str]:
    edits = plan(sizes.plan_sizes, text, recompile("size", "MARK"), GROWING, **facts)
    return [edit.replace("  # compile", "") for edit in edits[:1]]


def test_dynamic_is_set_in_each_spelling() -> None:
    for old, new in [
        ("g = torch.compile(f)", "g = torch.compile(f, dynamic=True)"),
        ("g = torch.compile(f, dynamic=False)", "g = torch.compile(f, dynamic=True)"),
        ("g = torch.compile(mode='a')(f)", "g = torch.compile(mode='a', dynamic=True)(f)"),
        ("g = torch.compile((f))", "g = torch.compile((f), dynamic=True)"),
        ("net.compile()", "net.compile(dynamic=True)"),
    ]:
        expect(first_for_sizes(f"import torch\n{old}  # compile\n"), f"-{old}\n+{new}")


def test_dynamic_is_set_where_the_options_are() -> None:
    text = """
        import torch
        OPTIONS = {"dynamic": False}
        g = torch.compile(f, **OPTIONS)  # compile
        """
    expect(
        first_for_sizes(text, dynamic=False),
        '-OPTIONS = {"dynamic": False}\n+OPTIONS = {"dynamic": True}',
    )


def test_a_size_is_marked_where_dynamic_is_an_option_of_the_program() -> None:
    text = "import torch\ng = torch.compile(f, dynamic=args.dynamic)  # compile\ng(x)  # call\n"
    expect(first_for_sizes(text, dynamic=False), "+torch._dynamo.maybe_mark_dynamic(x, 0)")


def test_sizes_that_start_equal_get_symbols_of_their_own() -> None:
    text, finding = program("return x @ w"), recompile("size", "MARK")
    calls = [{"x": tensor(4, 4)}, {"x": tensor(5, 4)}]
    setting = "+\n+torch.fx.experimental._config.use_duck_shape = False"
    expect(plan(sizes.plan_duck_sizing, text, finding, calls, dynamic=True), setting)
    expect(plan(sizes.plan_duck_sizing, text, finding, GROWING, dynamic=True))
    both = plan(sizes.plan_sizes, text, finding, calls)[0]
    assert setting in both
    assert "@torch.compile(dynamic=True)" in both


def test_a_batch_of_one_is_unbacked_unless_it_may_be_told_apart() -> None:
    finding = recompile("shape-relation", raw="2 <= x.size()[0]")
    calls = [*GROWING, {"x": tensor(1, 4)}]
    marked = "+torch._dynamo.decorators.mark_unbacked(x, 0)"
    expect(plan(sizes.plan_sizes, program("return x + 1"), finding, calls), marked)
    expect(plan(sizes.plan_sizes, program("return x if len(x) > 1 else -x"), finding, calls))
    expect(plan(sizes.plan_sizes, program("return -x", "y = draw() + f(draw())"), finding, calls))
    pairs = [call | {"y": call["x"]} for call in calls]
    expect(plan(sizes.plan_sizes, program("return x + y", "f(x, y)", "x, y"), finding, pairs))


def for_a_float(body: str) -> list[str]:
    finding = recompile("value", "AS_TENSOR", raw="t == 0.5", compiles=3, input="t")
    calls = [{"x": tensor(4), "t": constant(value)} for value in (0.5, 0.25)]
    return plan(scalars.plan_numbers, program(body, "f(x, t=1 / n)", "x, t"), finding, calls)[:1]


def test_a_float_becomes_a_tensor_only_for_arithmetic() -> None:
    passed = "-f(x, t=1 / n)  # call\n+f(x, t=torch.tensor(1 / n))  # call"
    expect(for_a_float("u = 1 - t; return x.clamp(min=-t) * u"), passed)
    refusal = "t is used for more than arithmetic on tensors, so it stays a number"
    for body in ("return x if t > 1 else -x", "u = t * 2; return x[: int(u)]", "return x, t"):
        expect(for_a_float(body), refusal)


def test_an_attribute_becomes_a_tensor_at_every_assignment() -> None:
    finding = recompile("value", "BUFFER", raw="o.gain == 0.5", compiles=3, input="o.gain")
    text = program("return x ** o.gain") + "o.gain = 0.5\no.gain *= 0.9\n"
    expect(
        plan(scalars.plan_numbers, text, finding, GROWING)[:1],
        "-o.gain = 0.5\n+o.gain = torch.tensor(0.5)",
    )
    expect(
        plan(scalars.plan_numbers, f"{text}seen.append(o.gain)\n", finding, GROWING)[:1],
        "gain is used for more than arithmetic on tensors, so it stays a number",
    )


def test_a_global_int_joins_the_dynamic_sources() -> None:
    finding = recompile("value", "AS_TENSOR", raw="G['N'] == 2", input="G['N']")
    setting = "torch.compiler.config.dynamic_sources = "
    text = program("return x + N") + f"{setting}\"L['y']\"\n"
    expect(
        plan(scalars.plan_numbers, text, finding, GROWING),
        f"-{setting}\"L['y']\"\n+{setting}\"L['y'],G['N']\"",
    )


def for_a_rate(lines: str) -> list[str]:
    text = program("optimiser.step()") + lines
    return plan(rates.plan_rate, text, recompile("value", "TENSOR_RATE"))[:1]


def test_a_rate_is_filled_in_place_and_read_as_a_float() -> None:
    lines = """optimiser = torch.optim.SGD(weights, 0.1)
for group in optimiser.param_groups:
    seen.append(group['lr'])
    group['lr'] = config['lr'] / step
"""
    expect(
        for_a_rate(lines),
        """
        -optimiser = torch.optim.SGD(weights, 0.1)
        +optimiser = torch.optim.SGD(weights, torch.tensor(0.1, dtype=torch.float64))
        -    seen.append(group['lr'])
        -    group['lr'] = config['lr'] / step
        +    seen.append(float(group['lr']))
        +    group['lr'].fill_(config['lr'] / step)
        """,
    )


def test_groups_do_not_share_a_rate() -> None:
    expect(
        for_a_rate("torch.optim.Adam([{'params': a}, {'params': b}], lr=0.1)\n"),
        "its parameter groups would share one tensor for their rates",
    )


def test_a_copy_is_passed_only_if_nothing_can_tell() -> None:
    calls = [{"x": tensor(4, 4)}, {"x": tensor(4, 4, strides=[1, 4])}]

    def edits(body: str) -> list[str]:
        return plan(strides.plan_strides, program(body, "f(a + b)"), recompile("stride"), calls)

    expect(
        edits("x = x * 2; x += 1; return x"), "-f(a + b)  # call\n+f((a + b).contiguous())  # call"
    )
    for body, why in [
        ("x.t().add_(1)", "writes to it"),
        ("row = x[0]; row[1] = 0", "writes to it"),
        ("return x.flatten()", "gives back a view of it"),
        ("cache.last = x", "keeps a view of it"),
        ("return x.stride(0) * 2", "reads its layout"),
    ]:
        expect(edits(body), f"a copy of x would not do, as the function {why}")


def test_a_cast_loses_nothing() -> None:
    def edits(body: str, *names: str) -> list[str]:
        calls = [{"x": tensor(4, dtype=name)} for name in names]
        found = plan(dtypes.plan_dtypes, program(body), recompile("dtype"), calls)
        return [edit.rpartition("+")[2].removesuffix("  # call") for edit in found]

    expect(edits("return x.to(torch.float).sin()", "float32", "float64"), "f(x.float())")
    expect(edits("return x.to(w.dtype) @ w", "float32", "float64"), "f(x.to(w.dtype))")
    expect(edits("return x.sin()", "float32", "float64"), "f(x.double())")
    expect(edits("return x / 255", "float32", "uint8"), "f(x.float())")
    expect(edits("return x.sin()", "float32", "float16"), "f(x.float())")
    narrows = "float() would narrow x if it ever came as a double"
    expect(edits("return x.sin() + torch.load(path)", "float32", "float16"), narrows)
    refusal = "no one dtype for x is sure to give the results that each gives now"
    expect(edits("return x * 2", "float32", "uint8"), refusal)
    expect(edits("return x + torch.finfo(x.dtype).eps", "float32", "float64"), refusal)


def test_no_gradient_is_cut_off() -> None:
    calls = [{"x": tensor(4)}, {"x": tensor(4, requires_grad=True)}]

    def edits(call: str) -> list[str]:
        text, finding = program("return -x", call), recompile("requires-grad")
        return plan(gradients.plan_gradients, text, finding, calls, has_run_backward=True)

    expect(edits("f(x)"), "gradients may have to flow through x")
    expect(
        edits("with torch.no_grad():\n    f(x)"), "-    f(x)  # call\n+    f(x.detach())  # call"
    )


def test_a_list_is_stacked_by_its_callers() -> None:
    def edits(body: str, more: str = "") -> list[str]:
        finding, calls = recompile("length", "STACK"), [{"x": {"type": "list"}}]
        return plan(lists.plan_lists, program(body, "f(parts)") + more, finding, calls)

    expect(
        edits("return torch.cat(x, dim=1).sum()"),
        """
        -    return torch.cat(x, dim=1).sum()
        -f(parts)  # call
        +    return x.sum()
        +f(torch.cat(parts, dim=1))  # call
        """,
    )
    more = "the function does more with x than stack or join its tensors"
    expect(edits("return torch.cat(x) / len(x)"), more)
    expect(edits("return torch.stack(x) if flag else 0"), more)
    expect(
        edits("return torch.stack(x)", "if rare: f([])\n"),
        "other code may call it too, and would still pass x as a list",
    )


def test_the_limit_is_raised_only_for_cases_that_come_round() -> None:
    def edits(values: list[int], more: str = "") -> list[str]:
        calls = [{"x": constant(str(value))} for value in values]
        finding = recompile("value", limit=8)
        return plan(limits.plan_limit, program("return g(x)") + more, finding, calls)[:1]

    expect(edits([*range(12)] * 2), "+\n+torch._dynamo.config.recompile_limit = 16")
    old = "torch._dynamo.config.cache_size_limit = "
    expect(edits([*range(12)] * 2, f"{old}8\n"), f"-{old}8\n+{old}16")
    assert "accumulated_recompile_limit = 512" in edits([*range(300)] * 2)[0]
    expect(edits([step // 3 for step in range(36)]), limits.ENDLESS)
    expect(edits([step * (step % 2) for step in range(36)]), limits.ENDLESS)


def test_a_call_that_grows_too_long_is_folded() -> None:
    calls, name = [{"x": tensor(4, 4)}, {"x": tensor(4, 4, strides=[1, 4])}], "x" * 85
    expect(
        plan(strides.plan_strides, program("return -x", f"f({name})"), recompile("stride"), calls),
        f"-f({name})  # call\n+f(\n+    {name}.contiguous()\n+)  # call",
    )


def test_an_evaluation_gets_no_grad_if_its_result_is_only_a_number() -> None:
    def edits(lines: str) -> list[str]:
        finding = recompile("value", "NO_GRAD", input="self.training")
        return plan(gradients.plan_no_grad, program("return net(x)", lines), finding, GROWING)

    expect(
        edits("net.eval()\nloss = float(\n    f(x)  # call\n).real"),
        """
        -loss = float(
        -    f(x)  # call
        -).real  # call
        +with torch.no_grad():
        +    loss = float(
        +        f(x)  # call
        +    ).real  # call
        """,
    )
    expect(edits("net.eval()\nloss = f(x)"))
    expect(edits("net.train()\nloss = float(\n    f(x)  # call\n).real"))
