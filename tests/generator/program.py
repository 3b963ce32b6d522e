"""A generated program: its text, its calls, its data, and its smaller relatives."""

import json
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

NAME = re.compile(r"%\w+")
ENCODINGS = {
    "Bool": ("BOOL", "?"),
    "Byte": ("U8", "B"),
    "Char": ("I8", "b"),
    "Short": ("I16", "h"),
    "Int": ("I32", "i"),
    "Long": ("I64", "q"),
    "Half": ("F16", "e"),
    "BFloat16": ("BF16", "f"),
    "Float": ("F32", "f"),
    "Double": ("F64", "d"),
}


@dataclass(frozen=True)
class Data:
    dtype: str
    sizes: list[int]
    elements: Sequence[float]

    def encode(self) -> bytes:
        code = ENCODINGS[self.dtype][1]
        packed = struct.pack(f"<{len(self.elements)}{code}", *self.elements)
        if self.dtype == "BFloat16":
            return b"".join(packed[at + 2 : at + 4] for at in range(0, len(packed), 4))
        return packed


def safetensors(tensors: dict[str, Data]) -> bytes:
    header, body = {}, b""
    for name, data in tensors.items():
        encoded = data.encode()
        header[name] = {
            "dtype": ENCODINGS[data.dtype][0],
            "shape": data.sizes,
            "data_offsets": [len(body), len(body) + len(encoded)],
        }
        body += encoded
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + body


@dataclass(frozen=True)
class Input:
    name: str
    type: str
    arguments: list[str]  # one for each call; a module's weight has none
    data: Data | None = None  # without it, a tensor is filled by `irrun --seed`


@dataclass(frozen=True)
class Statement:
    """One step of the generator: an operator or a few, with their constants."""

    text: str
    results: list[str]
    returned: bool  # even if later statements use the results

    @property
    def names(self) -> set[str]:
        return set(NAME.findall(self.text))


@dataclass(frozen=True)
class Program:
    candidates: list[Input]
    statements: list[Statement]
    call_numbers: list[int]

    @property
    def inputs(self) -> list[Input]:
        used = {name for statement in self.statements for name in statement.names}
        return [item for item in self.candidates if item.name in used]

    def outputs(self) -> list[str]:
        outputs: list[str] = []
        for statement in self.statements:
            outputs += statement.results if statement.returned else []
        unread: list[str] = []
        for statement in self.statements:
            names = statement.names
            unread = [name for name in unread if name not in names] + statement.results
        return list(dict.fromkeys(outputs + unread))

    def text(self) -> str:
        parameters = [f"{item.name} : {item.type}" for item in self.inputs if item.arguments]
        weights = [
            f'  {item.name} : Tensor = prim::GetAttr[name="{item.name[1:]}"](%self)\n'
            for item in self.inputs
            if not item.arguments
        ]
        if weights:
            parameters.insert(0, "%self : __torch__.Net")
        outputs = self.outputs()
        types = ", ".join(["Tensor"] * len(outputs))
        return (
            f"graph({', '.join(parameters)}):\n"
            + "".join(weights + [statement.text for statement in self.statements])
            + f"  %outputs : ({types}) = prim::TupleConstruct({', '.join(outputs)})\n"
            + "  return (%outputs)\n"
        )

    def calls(self) -> list[str]:
        given = [item.arguments for item in self.inputs if item.arguments]
        return [", ".join(each[number] for each in given) for number in self.call_numbers if given]

    def safetensors(self) -> bytes:
        return safetensors({item.name[1:]: item.data for item in self.inputs if item.data})

    def without(self, dropped: Statement) -> "Program":
        """Whatever depends on the statement goes with it."""
        lost: set[str] = set()
        kept = []
        for statement in self.statements:
            if statement is dropped or statement.names & lost:
                lost.update(statement.results)
            else:
                kept.append(statement)
        return replace(self, statements=kept)

    def smaller(self) -> Iterator["Program"]:
        for statement in self.statements:
            if (program := self.without(statement)).statements:
                yield program
        for number in self.call_numbers:
            if others := [other for other in self.call_numbers if other != number]:
                yield replace(self, call_numbers=others)
