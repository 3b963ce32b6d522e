"""Edits for breaks inside an installed library."""

import tempfile
from pathlib import Path

from planning import expect, plan

from irscope.trying.edits import libraries

PROGRAM = """
    import torch
    from zoo import Net

    net = torch.compile(Net())  # compile
    net(x)  # here call
    """
WRAPPER = '''
    class TracedLogger:
        """Gives a once-only message while compiling, so that it does not break the graph."""

        def __init__(self, logger):
            self.logger = logger

        def __getattr__(self, name):
            return getattr(self.logger, name)

        @torch.compiler.assume_constant_result
        def warning_once(self, *args):
            self.logger.warning_once(*args)
    '''
REFUSAL = "the library may log this at every call, and a graph would lose the message"


def plan_for(planner, line, program=PROGRAM, parameters="x", **facts):
    """The graph breaks at that line of a function in the library's zoo.nets."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "zoo", "nets.py")
        path.parent.mkdir()
        path.with_name("__init__.py").touch()
        path.write_text(f"logger = get_logger()\ndef forward({parameters}):\n    {line}\n")
        finding = {"topic": "breaks", "key": "logger", "records": [{"location": f"{path}:3"}]}
        return plan(planner, program, finding | facts)


def added(edit):
    return [line[1:] for line in edit.splitlines() if line != "+"]


def test_a_once_only_message_is_given_while_compiling():
    (edit,) = plan_for(libraries.plan_logger, 'logger.warning_once(f"padded to {x.size(0)}")')
    wrapper = [line[4:] for line in WRAPPER.splitlines() if line.strip()]
    assert added(edit) == [
        "from zoo import nets",
        *wrapper,
        "nets.logger = TracedLogger(nets.logger)",
    ]


def test_the_wrapper_and_the_import_are_not_written_twice():
    program = PROGRAM.replace("import Net\n", f"import Net, nets as layers\n{WRAPPER}\n")
    (edit,) = plan_for(libraries.plan_logger, 'logger.warning_once("a")', program)
    assert added(edit) == ["layers.logger = TracedLogger(layers.logger)"]


def test_a_message_that_may_come_again_is_left():
    for line in ('logger.warning("a")', 'logger.warning_once("%s", x)'):
        expect(plan_for(libraries.plan_logger, line), REFUSAL)


def test_a_logger_that_is_passed_in_is_left():
    expect(plan_for(libraries.plan_logger, 'logger.warning_once("a")', parameters="logger"))


def test_breaks_are_nested_only_if_one_is_met_again():
    setting = "+torch._dynamo.config.nested_graph_breaks = True\n+"
    expect(plan_for(libraries.plan_nested_breaks, "x.item()", count=3), setting)
    expect(plan_for(libraries.plan_nested_breaks, "x.item()", count=1))
