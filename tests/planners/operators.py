"""NumPy's and SciPy's work in the middle of a graph."""

import textwrap

from planning import expect, plan

from irscope.trying.edits.items import plan_tensor
from irscope.trying.edits.operators import plan_operator


def edits(body, planner=plan_operator, key="numpy"):
    program = "import numpy as np, torch\ndef f(x, n):\n" + textwrap.indent(body, "    ")
    return plan(planner, f"{program}\n", {"topic": "breaks", "key": key})


def test_an_array_of_the_same_shape():
    body = "a = x.detach().numpy()  # here\na = np.unwrap(a * 2)\nreturn torch.from_numpy(a) + n"
    expect(
        edits(body),
        """
        -def f(x, n):
        +@torch.library.custom_op("program::unwrap_of_x", mutates_args=())
        +def unwrap_of_x(x: torch.Tensor) -> torch.Tensor:
        -    return torch.from_numpy(a) + n
        +    return torch.from_numpy(a).contiguous()
        +
        +
        +@unwrap_of_x.register_fake
        +def _(x):
        +    return torch.empty(x.shape, dtype=x.dtype)
        +
        +
        +def f(x, n):
        +    return unwrap_of_x(x.detach()) + n
        """,
    )


def test_a_float_stays_a_float():
    (edit,) = edits("m = float(np.median(x.tolist()))  # here\nreturn x - m", key="float-list")
    assert "return torch.tensor(float(np.median(x.tolist())), dtype=torch.float64)" in edit
    assert "m = median_of_x(x.detach()).item()" in edit and "capture_scalar_outputs" in edit


def test_what_may_not_be_an_operator():
    for array in [
        "np.unique(x.numpy())",  # another shape
        "np.interp(x.numpy(), [0, 1], [1, 2])",  # another dtype
        "np.random.permutation(x.numpy())",
        "np.sin(x.numpy(), out=x.numpy())",
        "np.sin(x.numpy(), x.numpy())",
        "np.unwrap(x.numpy() * n)",
        "x.numpy()",  # it shares the tensor's memory
    ]:
        assert not edits(f"y = torch.from_numpy({array})  # here\nreturn y + 1"), array


def test_an_array_that_is_used_again_stays():
    expect(edits("a = np.unwrap(x.numpy())  # here\nreturn torch.from_numpy(a), a"))


def test_a_number_that_is_only_printed_is_left_to_a_split():
    expect(edits("m = float(np.median(x.tolist()))  # here\nprint(m)\nreturn x"))


def test_numpys_number_is_not_taken_for_a_tensor():
    for body in ("m = float(np.median(x.tolist()))", "a = x.numpy()\nm = a.max().item()"):
        expect(
            edits(f"{body}  # here\nreturn x - m", plan_tensor, "item"),
            "the number is worked out by NumPy or Python, and not by PyTorch",
        )
