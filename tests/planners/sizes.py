from planning import expect, plan

from irscope.trying.edits.sizes import plan_dynamic


def test_static_sizes_are_made_dynamic():
    program = """
        import torch

        @torch.compile(dynamic=False)  # compile compiled here
        def pool(x):
            return x.sum(-1)
    """
    expect(
        plan(plan_dynamic, program, {"topic": "recompile", "key": "size"}, dynamic=False),
        """
        -@torch.compile(dynamic=False)  # compile compiled here
        +@torch.compile(dynamic=True)  # compile compiled here
        """,
    )
