import textwrap

from planning import expect, plan

from irscope.trying.edits.deferral import plan_deferral
from irscope.trying.edits.moves import plan_decorator_order, plan_loop_body, plan_split

IMPORTS = "import random, time, numpy as np, torch\n"
CALLS = [{"x": {"dtype": "torch.float32"}}]


def broke(key, **record):
    return {"topic": "breaks", "key": key, "records": [record]}


def changed(name):
    return {"topic": "recompile", "key": "value", "records": [{"input": name}]}


def best(program, finding, planner=plan_split, **facts):
    return plan(planner, IMPORTS + textwrap.dedent(program), finding, CALLS, **facts)[:1]


def best_for_body(body, finding, planner=plan_split):
    head = "@torch.compile  # compile compiled\ndef f(x, label):"
    return best(head + textwrap.indent(textwrap.dedent(body), "    "), finding, planner)


def test_a_timer_stays_around_the_work():
    body = """
        start = time.time()  # here
        y = x.sin()
        spent.append(time.time() - start)
        return y
    """
    expect(
        best_for_body(body, broke("clock")),
        """
        +def _f_compiled(x):
        +    return x.sin()
        +
        -    y = x.sin()
        +    y = _f_compiled(x)
        """,
    )


def test_timers_of_stages_keep_their_stages():
    body = """
        a = time.time()  # here
        x = x.sin()
        b = time.time()
        x = x.cos()
        spent.append((b - a, time.time() - b))
        return x
    """
    expect(
        best_for_body(body, broke("clock")),
        """
        +def _f_compiled(x):
        +    return x.sin()
        +
        +@torch.compile  # compile compiled
        +def _f_compiled_2(x):
        +    return x.cos()
        +
        -    x = x.sin()
        +    x = _f_compiled(x)
        -    x = x.cos()
        +    x = _f_compiled_2(x)
        """,
    )


def test_a_stored_label_stays_outside():
    body = """
        seen[label] = True  # here
        return x.sin()
    """
    expect(
        best_for_body(body, changed("label")),
        """
        +def _f_compiled(x):
        +    return x.sin()
        +
        -    return x.sin()
        +    return _f_compiled(x)
        """,
    )


def test_a_value_that_the_work_needs_is_left():
    body = """
        seen[label] = True  # here
        return x * label
    """
    expect(best_for_body(body, changed("label")))


def test_a_cache_is_filled_outside():
    body = """
        if label not in cache:  # here
            cache[label] = torch.ones(4)
        return x * cache[label]
    """
    expect(
        best_for_body(body, changed("label")),
        """
        +def _f_compiled(x, entry):
        +    return x * entry
        +
        -    return x * cache[label]
        +    entry = cache[label]
        +    return _f_compiled(x, entry)
        """,
    )


def test_a_print_keeps_the_value_that_it_saw():
    body = """
        x = x.sin()
        print(x, x.mean().item())  # here
        x = x * 2
        return x
    """
    expect(
        best_for_body(body, broke("print")),
        """
        +def _f_compiled(x):
        +    x = x.sin()
        +    x_mean = x.mean()
        +    earlier_x = x
        +    x = x * 2
        +    return x, x_mean, earlier_x
        +
        -    x = x.sin()
        -    print(x, x.mean().item())  # here
        -    x = x * 2
        +    x, x_mean, earlier_x = _f_compiled(x)
        +    print(earlier_x, x_mean.item())  # here
        """,
    )


def test_a_print_does_not_pass_a_write():
    body = """
        y = x.sin()
        print(y)  # here
        return y.mul_(2)
    """
    expect(
        best_for_body(body, broke("print")),
        """
        +def _f_compiled(x):
        +    return x.sin()
        +
        +@torch.compile  # compile compiled
        +def _f_compiled_2(y):
        +    return y.mul_(2)
        +
        -    y = x.sin()
        +    y = _f_compiled(x)
        -    return y.mul_(2)
        +    return _f_compiled_2(y)
        """,
    )


def test_a_counter_does_not_pass_its_reader():
    body = """
        y = x * stats.calls
        stats.calls += 1
        print(label)  # here
        return y
    """
    expect(
        best_for_body(body, broke("print")),
        """
        +def _f_compiled(x):
        +    return x * stats.calls
        +
        -    y = x * stats.calls
        +    y = _f_compiled(x)
        """,
    )


def test_a_loop_collects_what_it_prints():
    body = """
        for layer in layers:
            x = layer(x)
            print(x.std().item())  # here
        return x
    """
    expect(
        best_for_body(body, broke("print")),
        """
        -def f(x, label):
        +def _f_compiled(x):
        +    records = []
        -        print(x.std().item())  # here
        +        x_std = x.std()
        +        records.append(x_std)
        +    return records, x
        +
        +def f(x, label):
        +    records, x = _f_compiled(x)
        +    for x_std in records:
        +        print(x_std.item())  # here
        """,
    )


def test_a_number_that_feeds_the_work_is_left():
    body = """
        peak = x.max().item()  # here
        return x / peak
    """
    expect(best_for_body(body, broke("item")))


def test_a_drawn_number_goes_in_as_a_tensor():
    body = """
        y = x.sin()
        return y * random.gauss(0, 1)  # here
    """
    expect(
        best_for_body(body, broke("python-random")),
        """
        +def _f_compiled(x, drawn):
        +    y = x.sin()
        +    return y * drawn  # here
        +
        -    y = x.sin()
        -    return y * random.gauss(0, 1)  # here
        +    drawn = random.gauss(0, 1)
        +    return _f_compiled(x, torch.tensor(drawn, dtype=torch.float64))
        """,
    )


def test_a_lock_is_held_over_the_work():
    body = """
        with lock:  # here
            y = x.sin()
        return y
    """
    expect(
        best_for_body(body, broke("lock")),
        """
        +def _f_compiled(x):
        +    return x.sin()
        +
        -        y = x.sin()
        +        y = _f_compiled(x)
        """,
    )


def test_an_unknown_call_keeps_its_place():
    body = """
        y = x.sin()
        np.secret(label)  # here
        return y * 2
    """
    expect(
        best_for_body(body, broke("numpy")),
        """
        +def _f_compiled(x):
        +    return x.sin()
        +
        +@torch.compile  # compile compiled
        +def _f_compiled_2(y):
        +    return y * 2
        +
        -    y = x.sin()
        +    y = _f_compiled(x)
        -    return y * 2
        +    return _f_compiled_2(y)
        """,
    )


def test_an_early_return_is_not_lost():
    body = """
        if label:
            return x * 2
        y = x.sin()
        print(y)  # here
        return y
    """
    expect(
        best_for_body(body, broke("print")),
        "the tensor work may return early, past what must follow it",
    )


def test_a_name_that_may_be_unbound_is_not_passed():
    body = """
        if label:
            start = time.time()
        print(label)  # here
        return x * start if label else x + 1
    """
    expect(
        best_for_body(body, broke("print")),
        "`start` may have no value where the function would split",
    )


def test_a_guarded_print_stays_guarded():
    body = """
        print(label)  # here
        y = x.sin()
        if not torch.compiler.is_compiling():
            print(y)
        return y
    """
    expect(
        best_for_body(body, broke("print")),
        """
        -def f(x, label):
        -    print(label)  # here
        +def _f_compiled(x):
        +
        +def f(x, label):
        +    print(label)  # here
        +    return _f_compiled(x)
        """,
    )


def test_a_loop_that_must_break_calls_its_body():
    body = """
        for _ in range(9):
            x = x.sin()
            if x.max() < 0.5:  # here
                break
        return x
    """
    expect(
        best_for_body(body, broke("branch", uncompiled="loop"), plan_loop_body),
        """
        +def _f_compiled(x):
        +    x = x.sin()
        +    condition_value = x.max() < 0.5
        +    return x, condition_value
        +
        -        x = x.sin()
        -        if x.max() < 0.5:  # here
        +        x, condition_value = _f_compiled(x)
        +        if condition_value:  # here
        """,
    )


def test_a_module_compiles_a_method():
    program = """
        class Net(torch.nn.Module):
            def forward(self, x):  # compiled
                self.calls += 1  # here
                return self.linear(x)

        model = torch.compile(Net(), backend="eager")  # compile
    """
    expect(
        best(program, changed("self.calls"), is_module=True),
        """
        +    @torch.compile(backend="eager")
        +    def _forward_compiled(self, x):
        +        return self.linear(x)
        +
        -        return self.linear(x)
        +        return self._forward_compiled(x)
        -model = torch.compile(Net(), backend="eager")  # compile
        +model = Net()  # compile
        """,
    )


def test_a_saved_module_keeps_its_wrapper():
    program = """
        class Net(torch.nn.Module):
            def forward(self, x):  # compiled
                self.calls += 1  # here
                return self.linear(x)

        model = torch.compile(Net(), backend="eager")  # compile
        torch.save(model.state_dict(), path)
    """
    expect(
        best(program, changed("self.calls"), is_module=True),
        """
        +    def _forward_compiled(self, x):
        +        return self.linear(x)
        +
        +    @torch.compiler.disable(recursive=False)
        -        return self.linear(x)
        +        return self._forward_compiled(x)
        """,
    )


def test_a_helper_prints_after_the_call():
    program = """
        def act(x):
            print(x.mean().item())  # here
            return x.relu()

        @torch.compile  # compile compiled
        def f(x):
            return act(x.sin())
    """
    expect(
        best(program, broke("print"), plan_deferral),
        '''
        +import functools
        +
        +_deferred = []
        +
        +
        +def _defer(function, *args):
        +    """Compiled code leaves the call for _run_deferred."""
        +    if torch.compiler.is_compiling():
        +        _deferred.append((function, args))
        +    else:
        +        function(*args)
        +
        +
        +def _run_deferred(*_):
        +    while _deferred:
        +        function, args = _deferred.pop(0)
        +        function(*args)
        +
        +
        +def _with_deferred(compiled):
        +    @functools.wraps(compiled, updated=())
        +    def call(*args, **kwargs):
        +        try:
        +            return compiled(*args, **kwargs)
        +        finally:
        +            _run_deferred()
        +
        +    return call
        +
        +
        +def _report_act(x_mean):
        +    print(x_mean.item())  # here
        +
        -    print(x.mean().item())  # here
        +    x_mean = x.mean()
        +    _defer(_report_act, x_mean)
        +@_with_deferred
        ''',
    )


def test_a_helper_does_not_put_off_what_is_written():
    program = """
        def act(x):
            print(x)  # here
            return x.relu_()

        @torch.compile  # compile compiled
        def f(x):
            return act(x.sin())
    """
    expect(
        best(program, broke("print"), plan_deferral),
        "what it reads or changes is used by the work that follows",
    )


def test_a_timing_decorator_goes_outside():
    program = """
        def timed(function):
            def call(x):
                print(time.time())  # here
                return function(x)
            return call

        @torch.compile  # compile
        @timed
        def f(x):
            return x.sin()
    """
    expect(
        best(program, broke("clock"), plan_decorator_order),
        """
        -@torch.compile  # compile
        -@timed
        +@timed  # compile
        +@torch.compile
        """,
    )
