"""Writes a live model as the files that the tools read."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from irscope.calls import Calls, collect
from irscope.export import exported
from irscope.storage import tensor_file
from irscope.torchscript import scripted
from irscope.values import Model, leaves_of, spell


def save(
    name: str | Path,
    model: Model,
    calls: Calls | Iterable[Sequence[object] | Mapping[str, object]],
    how: Literal["export", "script", "trace"] | None = None,
    tensors: bool = True,
) -> None:
    """Writes NAME.ir, NAME.calls and NAME.safetensors, once all three have been made.

    `calls` comes from `record`, or lists tuples of arguments or dicts of keywords. The tensors of
    the first are saved beside the weights. The model is exported, unless it is TorchScript already.
    """
    model = getattr(model, "_orig_mod", getattr(model, "_torchdynamo_orig_callable", model))
    is_scripted = hasattr(getattr(model, "forward", model), "inlined_graph")
    how = how or ("script" if is_scripted else "export")
    if how not in ("export", "script", "trace"):
        raise ValueError(f"how is 'export', 'script' or 'trace', not {how!r}")
    calls = calls if isinstance(calls, Calls) else collect(calls)
    if not calls:
        raise ValueError("there are no calls; `record` sees module(...), not module.forward(...)")
    for _, leaf in leaves_of("", calls.types):
        spell(leaf)
    saved = exported(model, calls) if how == "export" else scripted(model, calls, how)
    lines = "".join(f"{', '.join(map(spell, call)) or '-'}\n" for call in saved.calls)
    files = {"ir": saved.graph.encode(), "calls": lines.encode()}
    if tensors:
        files["safetensors"] = tensor_file(saved.data)
    for suffix, content in files.items():
        Path(f"{name}.{suffix}").write_bytes(content)
