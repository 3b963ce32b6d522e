"""Records PyTorch's schemas, and which are core ATen, so that the tests need no PyTorch.

Run it under the newest PyTorch. It takes every operator of ATen and TorchScript, and not just those
of the table, so a new row needs no new recording. Those that the release has dropped are kept.
"""

import importlib
from pathlib import Path

SCHEMAS = Path(__file__).with_name("schemas.txt")
CORE = Path(__file__).with_name("core.txt")
NAMESPACES = ("aten::", "prim::", "prims::", "quantized_decomposed::")


def main() -> None:
    torch = importlib.import_module("torch")
    importlib.import_module("torch._inductor.inductor_prims")
    importlib.import_module("torch.ao.quantization.fx._decomposed")
    found = {str(schema) for schema in torch._C._jit_get_all_schemas()}
    # An out= form is derived from its row.
    kept = {each for each in found if each.startswith(NAMESPACES) and not writes_out(each)}
    names = {name_of(each) for each in kept}
    earlier = SCHEMAS.read_text().splitlines() if SCHEMAS.exists() else []
    kept |= {each for each in earlier if name_of(each) not in names}
    SCHEMAS.write_text("".join(f"{each}\n" for each in sorted(kept)))
    core = sorted(each.partition("(")[0] for each in kept if is_core(each))
    CORE.write_text("".join(f"{each}\n" for each in core))


def is_core(schema: str) -> bool:
    torch = importlib.import_module("torch")
    name, _, overload = schema.partition("(")[0].partition(".")
    operator = getattr(torch.ops.aten, name.removeprefix("aten::"), None)
    return torch.Tag.core in getattr(getattr(operator, overload or "default", None), "tags", ())


def name_of(schema: str) -> str:
    return schema.partition("(")[0].partition(".")[0]


def writes_out(schema: str) -> bool:
    return "!)" in schema.partition(", *, ")[2].partition(") -> ")[0]


if __name__ == "__main__":
    main()
