"""What is made anew at each step is made once, unless a step could tell."""

import textwrap

from planning import expect, plan

from irscope.trying.edits.hoisting import plan_hoisting

NEW_CODE = {"topic": "recompile", "key": "identity", "function": "<lambda>"}
NEW_CLASS = {
    "topic": "recompile",
    "key": "type",
    "raw": "___check_type_id(self, 1), type=<class '__main__.make.<locals>.Head'>",
    "records": [{"advice": ["ONE_CLASS"]}],
}
REFUSAL = "what it is made from may change from step to step, so it is not made just once"


def for_code(text: str) -> list[str]:
    edits = plan(plan_hoisting, f"import torch\n{textwrap.dedent(text).lstrip()}", NEW_CODE)
    return [edit.replace("  # compile", "") for edit in edits[:1]]


def test_it_leaves_every_loop_with_what_it_needs() -> None:
    text = """
        for epoch in epochs:
            for x in batches:
                # The formula.
                text = "lambda x: x * 2"
                f = torch.compile(eval(text))  # compile
                f(x)
        """
    expect(
        for_code(text),
        """
        +# The formula.
        +text = "lambda x: x * 2"
        +f = torch.compile(eval(text))
        -        # The formula.
        -        text = "lambda x: x * 2"
        -        f = torch.compile(eval(text))
        """,
    )


def test_several_texts_are_cached() -> None:
    text = """
        for name in ["sin", "cos"] * 4:
            f = torch.compile(eval(f"lambda x: x.{name}()"))  # compile
            f(x)
        """
    expect(
        for_code(text),
        """
        +import functools
        +@functools.cache
        +def compile_text(text):
        +    return torch.compile(eval(text))
        +
        +
        -    f = torch.compile(eval(f"lambda x: x.{name}()"))
        +    f = compile_text(f"lambda x: x.{name}()")
        """,
    )


def test_what_reads_the_step_stays() -> None:
    for made in (
        'eval("lambda x, k=k: x * k")',
        'eval("lambda x: x * k", {"k": k})',
        "eval(input())",
        "torch.nn.Linear(4, 4)",
    ):
        text = f"for k in range(4):\n    f = torch.compile({made})  # compile\n    f(x)\n"
        expect(for_code(text), REFUSAL)


def test_a_class_leaves_its_function_unless_it_has_state() -> None:
    def edits(line: str, after: str = "pass") -> list[str]:
        text = f"""
            import torch
            def make(gain):
                class Head:
                    {line}
                {after}
                return Head()
            torch.compile(make(2))  # compile
            """
        return plan(plan_hoisting, text, NEW_CLASS)

    assert "+class Head:\n+    def f(self): return 2" in edits("def f(self): return 2")[0]
    expect(edits("def f(self): return gain"), REFUSAL)
    expect(edits("seen = []"), REFUSAL)
    expect(edits("pass", "Head.gain = gain"), REFUSAL)
