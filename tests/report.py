"""Uses irviz's HTML report in a browser, as a reader would."""

import tempfile
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from browser import Page, new_page
from harness import ROOT, Build, Job, Outcome, Status
from runs import SCORER, chain, record, write_run

SAMPLES = ROOT / "samples"
CELL = [SAMPLES / "cell.ir", "--calls", SAMPLES / "cell.calls"]
Show = Callable[..., None]


def steps_through_the_passes(page: Page, show: Show, scratch: Path) -> None:
    show(*CELL)
    assert "relu_" in page.text("#findings")
    assert "prim::TensorExprGroup" in page.text("#text")
    page.click(".step")
    assert "prim::TensorExprGroup" not in page.text("#text")
    seen = set()
    for _ in range(page.count(".step:not(.idle)")):
        assert page.count(".step.current:not(.idle)") == 1
        seen.add(page.text("#text"))
        if page.count(".step.current .regrouped"):
            assert page.count("#text .regrouped") and page.count("#drawing .regrouped")
        page.press("ArrowRight")
    assert len(seen) > 3
    assert page.count(".step.current:last-child") and not page.count("#drawing svg")
    page.click(".step.idle")
    assert page.text("#step-summary") == "changed nothing" and "aten::relu_" in page.text("#text")


def a_click_gives_the_reason(page: Page, show: Show, scratch: Path) -> None:
    show(*CELL)
    page.click("#zoom-fit")
    page.click("#drawing [data-node]", "relu_")
    assert "cell.py:9" in page.text("#reason") and "[mutation]" in page.text("#reason")
    assert "aten::relu_" in page.text("#text .selected")
    page.click(".line", "aten::tanh")
    assert "fused, in group" in page.text("#reason")
    page.press("ArrowLeft")
    assert "tanh" in page.text("#drawing .selected")


def inductors_stages_are_drawn(page: Page, show: Show, scratch: Path) -> None:
    show(SAMPLES / "export/causal.fx")
    page.click(".line", "aten::exp(")
    assert "computed in reduction kernel 2" in page.text("#reason")
    page.click(".step", "loops")
    assert "op0" in page.text("#text") and "computed again" in page.text("#drawing")


def pans_and_zooms(page: Page, show: Show, scratch: Path) -> None:
    def view() -> list[float]:
        box = page.ask("document.querySelector('#drawing svg').getAttribute('viewBox')")
        return [float(number) for number in box.split()]

    show(*CELL)
    page.click("#zoom-fit")
    whole = view()
    page.press("+")
    near = view()
    assert near[2] < whole[2]
    page.click("#drawing", drag=60)
    assert view()[0] < near[0] and view()[2] == near[2] and not page.count(".selected")
    page.press("0")
    assert view() == whole


def the_timeline_opens_a_plan(page: Page, show: Show, scratch: Path) -> None:
    show(SAMPLES / "bias_gelu.ir", "--calls", SAMPLES / "calls/serving.calls")
    assert "Recompiles" in page.text("#findings")
    assert page.count(".call.compile") == page.count(".plan:enabled") > 1
    first = page.text("#text")
    page.click(".plan", "Plan 1")
    assert "Plan 1" in page.text(".plan.current") and page.text("#text") != first


def shows_logs(page: Page, show: Show, scratch: Path) -> None:
    show(SAMPLES / "logs/serve.log")
    assert "serve.py" in page.text("#findings") and page.count(".plan") > 1
    show(SAMPLES / "logs/gate.jit.log")
    assert page.count(".step") > 3 and page.count("#drawing [data-node]")


def names_stay_text(page: Page, show: Show, scratch: Path) -> None:
    markup = "</script><!--<script>console.error(1)</script><img src=x>&amp;@SCRIPT@'"
    graph = scratch / '<img src=x>"\\\x1b[31m.ir'
    graph.write_text(
        "graph(%x : Float(4, strides=[1], requires_grad=0, device=cpu)):\n"
        f'  %s : str = prim::Constant[value="{markup}\\"\\\\"]()\n'
        "  %y : Tensor = aten::gelu(%x, %s) # <b>\x1b[31m.py:1:0\n"
        "  return (%y)\n"
    )
    show(graph)
    assert page.text("#name").endswith('<img src=x>"\\\\x1b[31m.ir')
    page.click(".step")
    assert markup[:-1] in page.text("#text") and "</script>" in page.text("#drawing")
    page.click(".line", "aten::gelu")
    assert "<b>\\x1b[31m.py:1" in page.text("#reason")
    assert page.count("script") == 2 and page.count("img, b") == 0


def trail(page: Page) -> dict[str, str]:
    """What the followed node is at each step."""
    columns = page.ask("""[...document.querySelectorAll("#trail > div")].map(
        (column) => [...column.children].map((part) => part.textContent).join(" ")).join("\\n")""")
    return dict(column.split(" ", 1) for column in columns.splitlines())


def a_finding_leads_to_its_compilation(page: Page, show: Show, scratch: Path) -> None:
    show(SCORER)
    assert page.count(".plan") == 4 and page.count(".track button") == 5
    assert "resumed after a graph break" in page.text(".plan.resumed")
    page.click("#findings button", "1/1")
    assert page.text("#step-name") == "guards" and "1/1" in page.text(".plan.current")
    assert "scores.size(0) is 5, not 3" in page.text(".line.failed")
    assert "scores: float32[any]" in page.text("#text") and "L['" not in page.text("#text")
    page.press("[")
    assert "2/0" in page.text("#compilation") and page.text("#step-name") == "guards"
    page.press("Escape")
    page.click(".track .backward")
    assert page.text("#step-name") == "bwd-aot"
    page.click("#filter")
    page.call("Input.insertText", text="failed guard")
    assert page.count(".plan:not([hidden])") == 1


def follows_a_line_to_its_kernel_and_back(page: Page, show: Show, scratch: Path) -> None:
    show(SCORER, "--plan", "0", "--stage", "source")
    page.click(".line", "h.sigmoid() * 2")
    assert trail(page)["dynamo"] == "sigmoid h_1"
    page.click("#trail button", "h_1")
    page.click("#zoom-fit")
    page.click("#drawing [data-node]", "•, 2")
    found = trail(page)
    assert found["dynamo"] == "h_1" and found["joint"] == found["post-grad"] == "mul"
    assert found["kernels"] == "cpp_fused_mul_sigmoid_sum_0"
    assert found["bwd-post-grad"].endswith("by line only")
    page.click("#trail button", "cpp_fused_mul_sigmoid_sum_0")
    assert "async_compile" in page.text("#text .selected")
    page.click("#kernels button", "extern_kernels.mm")
    assert trail(page)["source"] == "scorer.py:10  h = x @ self.weight"
    page.press("ArrowLeft")
    assert "aten.mm" in page.text("#text .selected") and "mm" in page.text("#drawing .selected")


def follows_a_node_into_triton(page: Page, show: Show, scratch: Path) -> None:
    captured = [
        *chain(0)[:2],
        "        # File: net.py:15 in rotate, code: pairs = ...",
        "        unflatten = v0.unflatten(-1, (-1, 2))",
        "        pairs = torch.view_as_complex(unflatten)",
        "        return (pairs,)",
    ]
    lowered = (ROOT / "tests/fixtures/inductor/gpu.trace.log").read_text()
    (scratch / "gpu.log").write_text(
        record(0, "dynamo_output_graph", {}, 0, captured).replace(
            " 7 ", f" {lowered.split()[2]} ", 1
        )
        + lowered
    )
    show(scratch / "gpu.log", "--plan", "0")
    page.click(".line", "pairs = torch")
    assert trail(page)["kernels"] == "torch.ops.aten.view_as_complex.default"
    page.click(".line", "v0.unflatten")
    assert trail(page)["post-grad"] == "view"
    page.click("#trail button", "triton_poi_fused_relu_view_view_as_complex_0")
    marked = page.ask(
        "[...document.querySelectorAll('#text .selected')].map((line) => line.textContent)"
    )
    assert marked.count("tl.store(") == 1 and ".run(" in marked


def each_rank_has_a_lane(page: Page, show: Show, scratch: Path) -> None:
    show(ROOT / "tests/fixtures/tagger_ranks")
    assert page.count(".track") == page.count("#lane option") == 2
    page.click("#findings button", "rank 1")
    assert "rank 1" in page.text("#compilation") and page.count(".plan.again:not([hidden])")


def an_unreadable_graph_is_text(page: Page, show: Show, scratch: Path) -> None:
    show(write_run(scratch / "odd.log", [chain(2, "lambda: {} <> ?")]))
    assert not page.count("#drawing svg") and "only as text" in page.text("#step-notes")
    page.click(".line", "lambda")
    assert trail(page)["source"] == "net.py:2  step(1)"


def a_large_run_says_what_is_left_out(page: Page, show: Show, scratch: Path) -> None:
    show(write_run(scratch / "large.log", [chain(3000), *[chain(600)] * 179]), "--budget", "8")
    assert page.count(".plan") == 180 > page.count(".plan:enabled") > 50
    assert "of 180 compilations open" in page.text("#notes")
    assert "at 0:29:50" in page.text(".plan:last-child"), "the run goes past midnight"
    assert page.count(".line") <= 2000 and "v1500:" not in page.text("#text")
    page.click("#text button", "later lines")
    page.click(".line", "v1500:")
    assert page.count("#drawing .selected") == 1, "its folded box"


def a_runs_names_stay_text(page: Page, show: Show, scratch: Path) -> None:
    markup = "<img src=x onerror=console.error(1)></script><b>"
    text = SCORER.read_text().replace("h = h.sigmoid() * 2", markup)
    text = text.replace("report", markup).replace("scorer.py", "<i>.py").replace("scores", "<u>")
    (scratch / "hostile.log").write_text(text)
    show(scratch / "hostile.log")
    assert markup in page.text("#plans")
    for plan in range(1, page.count(".plan") + 1):
        page.click(f".plan:nth-child({plan})")
        for _ in range(page.count(".step")):
            assert page.count("script") == 2 and page.count("img, b, i, u") == 0
            page.press("ArrowRight")
    page.click(".plan")
    page.click(".line", "sigmoid:")
    assert markup in trail(page)["source"] and page.count("img, b, i, u") == 0


CHECKS = [
    steps_through_the_passes,
    a_click_gives_the_reason,
    inductors_stages_are_drawn,
    pans_and_zooms,
    the_timeline_opens_a_plan,
    shows_logs,
    names_stay_text,
    a_finding_leads_to_its_compilation,
    follows_a_line_to_its_kernel_and_back,
    follows_a_node_into_triton,
    each_rank_has_a_lane,
    an_unreadable_graph_is_text,
    a_large_run_says_what_is_left_out,
    a_runs_names_stay_text,
]


def check_all(build: Build) -> list[Outcome]:
    outcomes = []
    with tempfile.TemporaryDirectory() as scratch, new_page() as page:

        def show(*arguments: str | Path) -> None:
            path = Path(scratch, f"{page.sent}.html")
            build.output("irviz", *arguments, "-o", path)
            page.open(path)

        for check in CHECKS:
            name = f"tests/report.py: {check.__name__}"
            try:
                check(page, show, Path(scratch))
                outcomes.append(Outcome(name, Status.PASSED))
            except AssertionError:
                outcomes.append(Outcome(name, Status.FAILED, traceback.format_exc()))
    return outcomes


def jobs(build: Build) -> Iterator[Job]:
    yield Job("tests/report.py", partial(check_all, build))
