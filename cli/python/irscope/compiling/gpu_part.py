"""A part on a GPU. The CUDA back end has never run on one, so by default PyTorch checks it."""

import threading
from collections.abc import Sequence
from typing import Any

import torch

from irscope.compiling.agreement import disagreement
from irscope.compiling.gpu import GpuGraph
from irscope.compiling.part import Part
from irscope.library import IrscopeError, Runner


class GpuPart(Part):
    """The first call of each launch plan is checked, and calls 2, 4, 8 and so on after that."""

    def _start(self) -> Runner:
        self._graph: GpuGraph | None = None
        self._calls = 0
        self._failure: IrscopeError | None = None
        self._turn = threading.Lock()
        return self._run_on_gpu

    def run(self, *inputs: Any) -> list[Any]:
        with self._turn:
            return self._run(*inputs)

    def _prepare(self, inputs: Sequence[Any]) -> GpuGraph | None:
        """None while PyTorch captures a CUDA graph, which could outlive the model's memory."""
        recipe = self._recipe
        if self._failure:  # and fallback is off
            raise self._failure
        if torch.are_deterministic_algorithms_enabled():
            raise IrscopeError("deterministic algorithms are on, and its sums may change order")
        self._graph = graph = self._graph or GpuGraph(
            recipe.text, recipe.restorers, self._options.settings, recipe.gpu or 0
        )
        if graph.card.is_capturing():
            return None
        is_planned, is_new = graph.prepare(inputs)
        if not is_planned:
            raise IrscopeError("it has no launch plan, so each kernel would copy through the host")
        self._calls = 1 if is_new else self._calls + 1
        return graph

    def _give_up(self, failure: IrscopeError, what: str = "a part on a GPU") -> None:
        self._graph, self._failure = None, IrscopeError(str(failure), failure.line)
        self._hand_over(what, failure)

    def _run_on_gpu(self, *inputs: Any) -> list[Any]:
        try:
            graph = self._prepare(inputs)
        except IrscopeError as error:
            self._give_up(error)
            graph = None
        if not graph:
            return self._in_pytorch(*inputs)
        if self._options.cuda == "checked" and self._calls.bit_count() == 1:
            with torch.no_grad():
                return self._check(graph, inputs)
        try:
            return graph.run(inputs, draws=self._recipe.draws)
        except IrscopeError as error:
            failure = error
        return self._recover(failure, inputs)

    def _rehearse(self, graph: GpuGraph, inputs: Sequence[Any]) -> list[Any]:
        """The results, and what it wrote to the inputs, which are then as they were."""
        saved = [(inputs[i], inputs[i].clone()) for i in self._recipe.written]
        try:
            return [*graph.run(inputs, draws=False), *(written.clone() for written, _ in saved)]
        finally:
            for written, before in saved:
                written.copy_(before)

    def _check(self, graph: GpuGraph, inputs: Sequence[Any]) -> list[Any]:
        """It gives PyTorch's own results."""
        recipe, ours, failure = self._recipe, [], None
        self._graph = None  # if an exception ends the check, no unchecked plan is left
        try:
            ours = self._rehearse(graph, inputs)
        except IrscopeError as error:
            failure = error
        results = self._in_pytorch(*inputs)
        theirs = [*results, *(inputs[i] for i in recipe.written)]
        if failure:
            self._give_up(failure)
        elif flaw := disagreement(ours, theirs, recipe.undefined, is_narrow=recipe.is_narrow):
            self._give_up(IrscopeError(flaw), "a part that failed its check")
        else:
            self._graph = graph
        return results
