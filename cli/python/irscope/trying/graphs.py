"""The graphs that Dynamo captured in a run, and the part of them that some lines made."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from irscope.trying.draft import Draft
from irscope.trying.run import Json, Place, Run
from irscope.trying.source import Source

STANDARD_LIBRARY = re.compile(r"<|.*/lib(64)?/python3[^/]*/(?!.*-packages)")


@dataclass(eq=False)
class Node:
    kind: str  # as in FX: placeholder, call_function, output
    name: str
    lines: list[tuple[str, int]]  # the user's frames, the outermost first
    inputs: list["Node"]
    operands: list["Node | str"]  # a constant is given by its repr
    options: dict[str, "Node | str"]
    dtype: str | None = None  # None unless it is a tensor
    shape: list[str] | None = None
    requires_grad: bool = False
    is_view: bool = False
    is_weight: bool = False
    users: list["Node"] = field(default_factory=list)

    @property
    def is_floating(self) -> bool:
        return "float" in (self.dtype or "")

    @property
    def is_unsized(self) -> bool:
        """Whether a size depends on data. PyTorch calls those u0, u1 and so on."""
        return any("u" in size for size in self.shape or ())


@dataclass
class Graph:
    nodes: list[Node]
    is_cut: bool  # by a graph break


def read_graph(event: Json) -> Graph:
    nodes: list[Node] = []

    def operand(value: int | str) -> Node | str:
        return nodes[value] if isinstance(value, int) else value

    for facts in event["nodes"]:
        links = {
            "inputs": [nodes[number] for number in facts["inputs"]],
            "operands": [operand(each) for each in facts["operands"]],
            "options": {key: operand(each) for key, each in facts["options"].items()},
        }
        nodes.append(Node(**(facts | links)))
        for each in nodes[-1].inputs:
            each.users.append(nodes[-1])
    return Graph(nodes, event["is_cut"])


def ancestry(roots: Iterable[Node | str], passes: Callable[[Node], bool] = bool) -> set[Node]:
    """The roots and what they are computed from, by way of the nodes that pass."""
    found: set[Node] = set()
    waiting = [root for root in roots if isinstance(root, Node)]
    while waiting:
        if (node := waiting.pop()) not in found and passes(node):
            found.add(node)
            waiting += node.inputs
    return found


@dataclass(frozen=True)
class Region:
    """Lines of the unedited program. They stand for the same code in every draft."""

    places: frozenset[Place]

    @staticmethod
    def of(draft: Draft, source: Source, *statements: ast.stmt) -> "Region":
        spans = (range(each.lineno, (each.end_lineno or 0) + 1) for each in statements)
        lines = (line for span in spans for line in span)
        return Region(frozenset(draft.original_place(Place(source.path, n)) for n in lines))


class Sight:
    """What a run shows of a region."""

    def __init__(self, region: Region, run: Run, draft: Draft) -> None:
        self.region, self.run, self.draft = region, run, draft
        self.known: dict[tuple[str, int], bool] = {}

    def has(self, lines: Iterable[tuple[str, int]]) -> bool:
        for path, line in lines:
            if (path, line) not in self.known:
                place = self.draft.original_place(Place(Path(path).resolve(), line))
                self.known[path, line] = place in self.region.places
            if self.known[path, line]:
                return True
        return False

    def graphs(self) -> Iterator[tuple[Graph, list[Node]]]:
        """Those that it has a part in, each with the operators that it or its callees made."""
        for graph in map(read_graph, self.run.events("graph")):
            made = (node for node in graph.nodes if node.kind.startswith("call_"))
            if inside := [node for node in made if self.has(node.lines)]:
                yield graph, inside

    @property
    def has_effect(self) -> bool:
        """Whether a function that it calls prints, or changes a Python object."""
        for event in self.run.events("effect"):
            frames = [each for each in event["lines"] if not STANDARD_LIBRARY.match(each[0])]
            if self.has(frames[:-1]):
                return True
        return False

    @property
    def has_break(self) -> bool:
        breaks = (each for each in self.run.findings if each.topic == "breaks")
        records = (record for each in breaks for record in each.json["records"])
        texts = (each.get(key) for each in records for key in ("location", "user_location"))
        places = (text.rpartition(":") for text in texts if isinstance(text, str))
        return self.has((path, int(line)) for path, _, line in places if line.isdigit())
