"""irstep's screens, as a user sees them in tmux."""

import re
import shlex
from collections.abc import Callable, Iterator
from functools import partial

from harness import ROOT, Build, Job, Outcome, Status
from terminal import running

CELL = "irstep samples/cell.ir"
SCORER = "irstep samples/logs/scorer.trace.log"


def cursor_keeps_its_node(build: Build) -> None:
    with running(build, CELL) as terminal:
        terminal.expect("q quit")
        terminal.enter("/relu_")
        terminal.press("w")
        terminal.expect("[mutation]", "h.relu_()")
        terminal.press("Left", "h")
        terminal.expect("nnc +3 *4", "why  %5 = aten::relu_")
        terminal.press("y")
        terminal.expect("history  %5", "parsed  ")
        terminal.press("d")
        terminal.expect("definition 1 of 1", "history  %h.1")
        terminal.press("u", "n")
        terminal.expect("use 2 of 2", "history  %7")
        terminal.press("Z")
        terminal.expect("folded]", absent="aten::sigmoid")


def setting_shows_its_difference(build: Build) -> None:
    with running(build, CELL) as terminal:
        terminal.expect("q quit")
        terminal.press("o")
        terminal.enter("/gpu_fusion")
        terminal.press("Enter")
        terminal.expect("gpu_fusion=false (was true)", "(sigmoid, mul) disappeared")


def native_pass_says_what_it_did(build: Build) -> None:
    command = "irstep --pipeline native --stage parsed samples/conv_block.ir"
    with running(build, command) as terminal:
        terminal.expect("q quit")
        terminal.enter("/batch_norm")
        terminal.press("w")
        terminal.expect("folded into the convolution before it")


def inductors_stages_follow_a_node(build: Build) -> None:
    with running(build, "irstep samples/export/causal.fx") as terminal:
        terminal.expect("a group for each of Inductor's kernels")
        terminal.enter("/aten::exp(")
        terminal.press("w")
        terminal.expect("computed in reduction kernel 2")
        terminal.press("h")
        terminal.expect("the scheduler makes")
        terminal.press("o")
        terminal.enter("/max_fusion_size")
        terminal.press("Enter", "C-u")
        terminal.enter("1")
        terminal.expect("max_fusion_size=1 (was 64)", "split into kernel 2")


def compilation_opens(build: Build) -> None:
    with running(build, "irstep samples/logs/gate.jit.log") as terminal:
        terminal.expect("graph(")
        terminal.press("c")
        terminal.enter("/plan 1")
        terminal.press("Enter")
        terminal.expect("gate.jit.log  plan 1")


def log_blames_the_nearest_guard(build: Build) -> None:
    lines = (
        "[0/1] [__recompiles] Recompiling function f in f.py:1",
        "[0/1] [__recompiles]     triggered by the following guard failure(s):",
        "[0/1] [__recompiles]     - 0/0: tensor 'x' dtype mismatch. expected Float, actual Double",
        "[0/2] [__recompiles] Recompiling function f in f.py:1",
        "[0/2] [__recompiles]     triggered by the following guard failure(s):",
        "[0/2] [__recompiles]     - 0/1: tensor 'x' dtype mismatch. expected Double, actual Float",
        "[0/2] [__recompiles]     - 0/0: tensor 'x' size mismatch at index 0. expected 4, actual 5",
    )
    write = "printf 'V1225 11:00:12.598000 1 torch/_dynamo/guards.py:1] %s\\n'"
    with running(build, f"{write} {shlex.join(lines)} | irstep -") as terminal:
        terminal.expect("failed guard: x.size(0) is 5, not 4")


def finding_opens_its_guards(build: Build) -> None:
    with running(build, SCORER) as terminal:
        terminal.expect("4 compilations took", "Scorer.forward", "first call; compiled")
        terminal.enter("/scores.size(0)")
        terminal.press("Enter")
        terminal.expect("1/1 report", "! 1/0: scores.size(0) is 5, not 3", "scores: float32[any]")
        terminal.press("c", "j", "j", "Enter")
        terminal.expect("2/0 report, from line 18", "best + 1")
        terminal.press("q", "q")
        terminal.expect("exit 0")


def node_is_followed_to_its_kernel(build: Build) -> None:
    with running(build, f"{SCORER} --plan 0") as terminal:
        terminal.expect("dynamo", "h = x @ self.weight")
        terminal.enter("/h_1:")
        terminal.press("l")
        terminal.expect("following h_1: * marks it", "*  mul: f32[6, 4] = aten.mul.Tensor")
        terminal.press("l", "l", "l")
        terminal.expect("*cpp_fused_mul_sigmoid_sum_0 = ")
        terminal.press("l")
        terminal.expect("by source line only", "?  mul_1:")
        terminal.press("u", "y")
        terminal.expect("trail", "scorer.py:11  h = h.sigmoid() * 2", "by line only: sigmoid, h_1")


def ranks_take_turns(build: Build) -> None:
    with running(build, f"irstep {ROOT}/tests/fixtures/tagger_ranks") as terminal:
        terminal.expect("in rank 0 (1 of 2")
        terminal.press("Tab", "l")
        terminal.expect("in rank 1 (2 of 2", "failed guard: tokens.size(1) is 7, not 5")


def drawing_asks_before_replacing(build: Build) -> None:
    with running(build, f"echo mine >cell.nnc.svg; {CELL} --stage nnc") as terminal:
        terminal.expect("q quit")
        for reply, said, kept in (("n", "nothing was", "mine"), ("y", "wrote cell", "<svg")):
            terminal.press("e", "Enter", reply, "Enter")
            terminal.expect(said)
            assert kept in (terminal.folder / "cell.nnc.svg").read_text()


def piped_graph_without_colour(build: Build) -> None:
    graph = r"sed 's/cell.py/\x1b[31m猫/' samples/cell.ir"
    with running(build, f"{graph} | NO_COLOR=1 irstep --stage parsed -", 120) as terminal:
        terminal.expect("aten::sigmoid", r"\x1b[31m猫")
        assert not re.search(r"\x1b\[3[1-6]m", terminal.screen("-e"))


def help_scrolls_and_resizes(build: Build) -> None:
    with running(build, CELL) as terminal:
        terminal.expect("q quit")
        terminal.press("?")
        terminal.expect("Marks:", absent="previous match")
        is_sgr = terminal.tmux("display", "-p", "#{mouse_sgr_flag}").strip() == "1"
        terminal.press("-l", "\x1b[<65;5;5M" if is_sgr else "\x1b[Ma%%")  # the wheel, down
        terminal.expect("export the view", absent="Marks:")
        terminal.tmux("resize-window", "-x", "100", "-y", "50")
        terminal.expect("Marks:", "previous match")


def terminal_is_restored(build: Build) -> None:
    command = f'trap : INT; was=$(stty -g); {CELL}; echo status $?; test "$was" = "$(stty -g)"'
    for key, status in (("q", 0), ("C-c", 130)):
        with running(build, command) as terminal:
            terminal.expect("q quit")
            terminal.press(key)
            terminal.expect(f"status {status}", "exit 0", absent="q quit")


def pipe_is_refused(build: Build) -> None:
    with running(build, f"{CELL} >out") as terminal:
        terminal.expect("there is no terminal", "exit 2")


def check(name: str, test: Callable[[Build], None], build: Build) -> list[Outcome]:
    test(build)
    return [Outcome(name, Status.PASSED)]


def jobs(build: Build) -> Iterator[Job]:
    for test in (
        cursor_keeps_its_node,
        setting_shows_its_difference,
        native_pass_says_what_it_did,
        inductors_stages_follow_a_node,
        compilation_opens,
        log_blames_the_nearest_guard,
        finding_opens_its_guards,
        node_is_followed_to_its_kernel,
        ranks_take_turns,
        drawing_asks_before_replacing,
        piped_graph_without_colour,
        help_scrolls_and_resizes,
        terminal_is_restored,
        pipe_is_refused,
    ):
        name = f"tests/stepping.py: {test.__name__}"
        yield Job(name, partial(check, name, test, build))
