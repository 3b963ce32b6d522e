"""Uses irviz's HTML report in a browser, as a reader would."""

import tempfile
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from browser import Page, new_page
from harness import ROOT, Build, Job, Outcome, Status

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


CHECKS = [
    steps_through_the_passes,
    a_click_gives_the_reason,
    pans_and_zooms,
    the_timeline_opens_a_plan,
    shows_logs,
    names_stay_text,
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
