"""Holds the operator table to PyTorch's schemas and results, and makes docs/operators.md of it."""

import itertools
import json
import re
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import edges
from harness import ROOT, Build, Job, Outcome, Status, difference

Row = dict[str, Any]

SCHEMAS = ROOT / "tests/operators/schemas.txt"
CORE = ROOT / "tests/operators/core.txt"
PAGE = ROOT / "docs/operators.md"
HEADING = "| Operator | Shapes | Reference | CPU | GPU | Fusers |\n"
PARAMETER = re.compile(r"(?P<type>.*?)(?: (?P<name>\w+)(?:=(?P<default>.*))?)?")
ALIAS = re.compile(r"\((~?)([a-z*][^(),]*)\)")

# schemas.txt has only what PyTorch itself registers.
OTHER_NAMESPACES = ("irscope::", "torchao::", "torchvision::", "transformers::")
WITHOUT_SCHEMA = {
    # Releases before 1.2 printed these.
    "prim::Bool",
    "prim::Float",
    "prim::ImplicitTensorToNum",
    "prim::Int",
    "prim::TensorToBool",
    "prim::TensorToNum",
    "prim::shape",
    # Python's functions, as FX text calls them.
    "aten::sym_ite",
    "log2(Scalar a) -> float",
    "trunc(Scalar a) -> int",
    "python::normalize",
    "python::complex",
    # Half of an overload: with None for its mode, a division is promoted otherwise.
    "div(Tensor self, Operand other, str rounding_mode) -> Tensor",
    # What irscope says random operators and assertions with.
    "prim::check",
    "prim::reseed",
    "prim::seed",
    "prim::stream",
    # It takes any number of arguments.
    "aten::format",
}

# Core operators that the FX reader takes for others.
RENAMED = {
    "aten::sym_is_contiguous": "aten::is_contiguous",
    "aten::sym_numel": "aten::numel",
    "aten::sym_storage_offset": "aten::storage_offset",
    "aten::sym_stride": "aten::stride",
}

# The table's word for each of PyTorch's types, and for each word those that take in more.
SPELLINGS = {"SymInt": "int", "t": "Any", "t1": "Any", "t2": "Any"}
WIDER = {
    "Tensor": {"Operand"},
    "Scalar": {"Operand", "OperandReal"},
    "int": {"Scalar", "Operand", "ScalarType"},
    "float": {"Scalar", "Operand"},
    "bool": {"Scalar", "Operand"},
    "Layout": {"int"},
}


@dataclass(frozen=True)
class Parameter:
    type: str  # without its alias mark and the length of a list
    name: str
    default: object
    length: str
    effect: str  # after a ~ if it is only for irscope's own analysis


def split(text: str) -> list[str]:
    """At the commas outside brackets."""
    parts = re.findall(r"(?:[^,(\[]|\([^)]*\)|\[[^]]*\])+", text)
    return [part.strip() for part in parts if part.strip() != "*"]


def read_default(text: str | None) -> object:
    """A list of equal items is as good as one of them, and 1 as 1.0."""
    if text is None or not re.match(r"[-\d[]", text):
        return text and text.replace('"', "'")
    numbers = {float(each) for each in split(text.strip("[]"))}
    return numbers.pop() if len(numbers) == 1 else text


def read_parameter(text: str) -> Parameter:
    mark = ALIAS.search(text)
    effect = "" if not mark else mark[1] + ("!" if "!" in mark[2] else "shared")
    parts = PARAMETER.fullmatch(re.sub(r"Dict\([^)]*\)", "Dict", ALIAS.sub("", text)))
    assert parts
    length = re.search(r"\[(\d+)\]", parts["type"])
    kind = re.sub(r"\w+", lambda word: SPELLINGS.get(word[0], word[0]), parts["type"])
    return Parameter(
        re.sub(r"\[\d+\]", "[]", kind),
        parts["name"] or "",
        read_default(parts["default"]),
        length[1] if length and length[1] != "1" else "",
        effect,
    )


def read_schema(schema: str) -> tuple[list[Parameter], list[Parameter]]:
    """Its arguments and its results."""
    arguments, _, results = schema.partition("(")[2].rpartition(") -> ")
    results = results[1:-1] if results.startswith("(") and results.endswith(")") else results
    return [*map(read_parameter, split(arguments))], [*map(read_parameter, split(results))]


def takes_in(ours: str, theirs: str) -> bool:
    own, other = (re.split(r"\b(?=[?[]|$)", each, maxsplit=1) for each in (ours, theirs))
    fits = own[0] in {other[0], "Any", *WIDER.get(other[0], ())}
    return ours == "Any" or (fits and own[-1] in {other[-1], other[-1] + "?"})


def admits(ours: str, theirs: str) -> bool:
    """PyTorch declares the writes to running statistics in only some of its batch norms."""
    return theirs in ({"", "!"} if ours == "~!" else {""} if ours.startswith("~") else {ours})


def agrees(row: Row, schema: str) -> bool:
    """A row may take more than one overload does, and so stand for several, or for older ones.

    TorchScript's operators on numbers and lists are never called by keyword, and their overloads
    do not agree on names.
    """
    (arguments, results), (wanted, given) = read_schema(row["schema"]), read_schema(schema)
    if len(arguments) != len(wanted) or len(results) != len(given):
        return False
    pairs = list(zip(arguments, wanted, strict=True))
    if not all(takes_in(a.type, b.type) and b.default in {None, a.default} for a, b in pairs):
        return False
    if not row["on_tensors"]:
        return True
    is_in_place = schema.partition("(")[0].partition(".")[0] != row["name"]
    return all((a.name, a.length) == (b.name, b.length) for a, b in pairs) and all(
        (is_in_place or admits(a.effect, b.effect)) and takes_in(a.type, b.type)
        for a, b in pairs + list(zip(results, given, strict=True))
    )


@cache
def read_rows(build: Build) -> list[Row]:
    text = subprocess.run([build.folder / "operators/rows"], check=True, capture_output=True).stdout
    rows: list[Row] = json.loads(text)["rows"]
    return rows


def outcome(name: str, fault: str) -> list[Outcome]:
    return [Outcome(name, Status.FAILED if fault else Status.PASSED, fault)]


def check_schemas(name: str, build: Build) -> list[Outcome]:
    schemas = defaultdict(list)
    for schema in SCHEMAS.read_text().splitlines():
        schemas[re.split(r"[.(]", schema)[0]].append(schema)
    faults = []
    for row in read_rows(build):
        # Some have only an in-place form, which is derived from the row.
        candidates = schemas[row["name"]] + schemas[row["name"] + "_"]
        is_exempt = {row["name"], row["schema"]} & WITHOUT_SCHEMA or " spare" in row["schema"]
        is_exempt = is_exempt or row["name"].startswith(OTHER_NAMESPACES)
        if not is_exempt and not any(agrees(row, each) for each in candidates):
            faults.append("\n    ".join([f"{row['schema']} is none of", *candidates]))
    return outcome(name, "\n".join(faults))


def covers(row: Row, schema: str) -> bool:
    """It agrees, but for last arguments of its own that have defaults."""
    head, _, results = row["schema"].rpartition(") -> ")
    name, _, arguments = head.partition("(")
    count, own = len(read_schema(schema)[0]), split(arguments)
    shortened = {**row, "schema": f"{name}({', '.join(own[:count])}) -> {results}"}
    return all("=" in each for each in own[count:]) and agrees(shortened, schema)


def check_core(name: str, build: Build) -> list[Outcome]:
    """Each overload of core ATen has a row that fits it, and that row is compiled."""
    schemas = {each.partition("(")[0]: each for each in SCHEMAS.read_text().splitlines()}
    names, faults = rewritten(), []
    for overload in CORE.read_text().split():
        operator = overload.partition(".")[0]
        wanted = {operator, operator.removesuffix("_")}
        rows = [x for x in read_rows(build) if x["name"] in wanted and covers(x, schemas[overload])]
        rows += [x for x in read_rows(build) if x["name"] == RENAMED.get(operator)]
        codes = {describe(x, x["name"] in names)[2] if x["on_tensors"] else "number" for x in rows}
        if not codes - {"", "interpreted"}:
            faults.append(f"{overload} is {'interpreted' if any(codes) else 'missing'}")
    return outcome(name, "\n".join(faults))


def rewritten() -> set[str]:
    """The operators that some pipeline decomposes."""
    text = (ROOT / "analysis/passes/decompositions.def").read_text()
    return set(re.findall(r'"(aten::\w+)"', text))


def check_recordings(name: str, build: Build) -> list[Outcome]:
    """The interpreter shares a decomposition with the kernels, so only PyTorch can fault it."""
    missing = {row["name"] for row in read_rows(build) if row["decomposition"]} | rewritten()
    # PyTorch cannot call irscope's own, which are recorded through the operators that use them.
    missing = {each for each in missing if not each.startswith("irscope::")}
    for case in itertools.chain(*map(edges.read_cases, edges.FILES)):
        graph = build.output("irdump", "--stage", "parsed", "-", stdin=case.function())
        missing -= set(re.findall(r"\w+::\w+", graph))
    return outcome(name, "\n".join(f"tests/recorded/ has no {each}" for each in sorted(missing)))


def describe(row: Row, is_rewritten: bool) -> list[str]:
    reference = next((key for key in ("view", "formula", "decomposition") if row[key]), "")
    reference = "kernel" if row["reference"] and not row["view"] else reference
    if row["view"] or row["lowering"]:
        code = "view" if row["view"] else "library" if row["product"] else "loops"
    elif row["decomposition"] or row["literal"]:
        code = "decomposition" if row["decomposition"] else "literal"
    else:
        code = "rewritten" if is_rewritten else "interpreted" if reference else ""
    is_native = code in {"view", "loops", "library", "decomposition"} or (
        is_rewritten and reference
    )
    fusers = {"NNC": row["nnc"], "legacy": row["legacy"], "native": is_native}
    return [
        "rule" if row["rule"] else "decomposition",
        reference or ("rewritten" if is_rewritten else ""),
        code,
        "on the host" if code == "interpreted" else code,
        ", ".join(fuser for fuser, takes in fusers.items() if takes),
    ]


def tabulate(rows: list[Row]) -> str:
    """Operators that are alike share a line."""
    lines: dict[tuple[str, ...], set[str]] = defaultdict(set)
    names = rewritten()
    for row in rows:
        if row["on_tensors"]:
            lines[tuple(describe(row, row["name"] in names))].add(
                row["name"].removeprefix("aten::")
            )
    return "| --- | --- | --- | --- | --- | --- |\n" + "".join(
        f"| {', '.join(f'`{each}`' for each in sorted(lines[cells]))} | "
        f"{' | '.join(cell or 'none' for cell in cells)} |\n"
        for cells in sorted(lines, key=lambda cells: (not cells[2], cells[2], cells))
    )


def check_page(name: str, build: Build, update: bool) -> list[Outcome]:
    text = PAGE.read_text()
    wanted = text.partition(HEADING)[0] + HEADING + tabulate(read_rows(build))
    if update:
        PAGE.write_text(wanted)
    return outcome(name, "" if update else difference(text, wanted))


def jobs(build: Build, update: bool) -> Iterator[Job]:
    checks: dict[str, Callable[[str, Build], list[Outcome]]] = {
        "tests/operator_table.py: schemas": check_schemas,
        "tests/operator_table.py: recordings": check_recordings,
        "tests/operator_table.py: core ATen": check_core,
        "docs/operators.md: the table": partial(check_page, update=update),
    }
    for name, check in checks.items():
        yield Job(name, partial(check, name, build))
