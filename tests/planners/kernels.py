from planning import expect, plan

from irscope.trying.edits.kernels import plan_kernels

PROGRAM = """
    import torch

    @torch.compile  # compile compiled
    def top(x):
        order = x.sort().values
        return order[:2]  # here
"""
DIFF = """--- a/program.py
+++ b/program.py
@@ -4,3 +4,2 @@
 def top(x):
-    order = x.sort().values
-    return order[:2]  # here
+    return x.topk(2, largest=False).values
"""


def plan_for(program=PROGRAM, **fix):
    fix = {"verified": True, "action": "do so", "python": None} | fix
    return plan(plan_kernels, program, {"topic": "fusion", "key": "copy", "fixes": [fix]})


def test_a_verified_diff_becomes_an_edit():
    expect(plan_for(diff=DIFF), "\n".join(DIFF.splitlines()[4:]))


def test_a_diff_that_is_unsure_or_of_other_lines_does_not():
    expect(plan_for(diff=DIFF, verified=False))
    expect(plan_for(PROGRAM.replace("sort()", "sort(0)"), diff=DIFF))


def test_a_setting_goes_below_the_imports():
    setting = "torch._inductor.config.max_fusion_size = 128"
    [edit] = plan_for(python=setting)
    assert f"+{setting}" in edit.splitlines()
