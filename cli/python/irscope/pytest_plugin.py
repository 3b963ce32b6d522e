"""The `irwhy` fixture. pytest loads this at every start, so PyTorch is imported only by its use."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest


class Checker:
    def __init__(self) -> None:
        self.was_used = False

    @contextmanager
    def __call__(
        self,
        *,
        max_recompiles: int | None = None,
        max_breaks: int | None = None,
        no_eager: bool = False,
        require_fused: bool = False,
    ) -> Iterator[None]:
        from irscope.gates import Gates
        from irscope.tracing import recording

        self.was_used = True
        gates = Gates(max_recompiles, max_breaks, no_eager, require_fused)
        with tempfile.TemporaryDirectory(prefix="irscope-") as folder:
            with recording(Path(folder), with_decisions=require_fused) as record:
                yield
            if failure := gates.failure(record):
                pytest.fail(failure, pytrace=False)


@pytest.fixture
def irwhy() -> Checker:
    """`with irwhy(max_recompiles=1, max_breaks=0, no_eager=True, require_fused=True):` fails the
    test unless torch.compile makes a graph in the block, and passes each check that is given."""
    return Checker()


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """This is reached only by a test that would pass."""
    checker = getattr(item, "funcargs", {}).get("irwhy")
    if isinstance(checker, Checker) and not checker.was_used:
        pytest.fail("irwhy checked nothing: use `with irwhy(max_breaks=0):`", pytrace=False)
