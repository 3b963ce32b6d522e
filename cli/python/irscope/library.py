"""irscope.h through ctypes, for PyTorch's tensors."""

import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from ctypes import POINTER, Structure, byref, c_char_p, c_int, c_int64, c_uint8, c_void_p
from typing import Any

import torch

from irscope import installation

_LIBRARY = "libirscope.so.0"
_KINDS = {type(None): 1, bool: 2, int: 3, float: 4}  # of IrscopeKind
_TENSOR, _DL_CPU = 7, 1
_CODES = {  # of DLDataTypeCode
    **dict.fromkeys((torch.int8, torch.int16, torch.int32, torch.int64), 0),
    **dict.fromkeys((torch.float16, torch.float32, torch.float64), 2),
    **{torch.uint8: 1, torch.bfloat16: 4, torch.bool: 6},
}
_DTYPES = {(code, 8 * dtype.itemsize): dtype for dtype, code in _CODES.items()}


class IrscopeError(RuntimeError):
    """What the library, or the binding, refuses."""


def _struct(base: type = Structure, /, **fields: Any) -> Any:
    return type("Struct", (base,), {"_fields_": list(fields.items())})


_Tensor = _struct(
    data=c_void_p,
    device=c_int * 2,
    ndim=c_int,
    dtype=_struct(code=c_uint8, bits=c_uint8, lanes=ctypes.c_uint16),
    shape=POINTER(c_int64),
    strides=POINTER(c_int64),
    byte_offset=ctypes.c_uint64,
)
_Payload = _struct(ctypes.Union, tensor=_Tensor, integer=c_int64, real=ctypes.c_double)
_Value = _struct(kind=c_int, of=_Payload, count=c_int, requires_grad=ctypes.c_bool, device=c_char_p)
_Constant = _struct(name=c_char_p, tensor=_Tensor)
_Options = _struct(
    pipeline=c_char_p,
    settings=c_void_p,
    backend=c_char_p,
    constants=POINTER(_Constant),
    constant_count=c_int,
    cpu=c_char_p,
    modules=c_char_p,
    cache=c_char_p,
)
_Allocate = ctypes.CFUNCTYPE(c_void_p, c_void_p, ctypes.c_size_t)
_Outputs = _struct(allocate=_Allocate, state=c_void_p, tensors=POINTER(_Tensor), count=c_int)
_Error = _struct(line=c_int, column=c_int, message=ctypes.c_char * 1024)


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        beside_tool = str(installation.root() / "lib" / _LIBRARY)
    except FileNotFoundError:
        beside_tool = _LIBRARY
    try:
        library = ctypes.CDLL(os.environ.get("IRSCOPE_LIBRARY") or beside_tool)
    except OSError as error:
        raise IrscopeError(f"{error}. Put the tools on the PATH, or set IRSCOPE_LIBRARY") from None
    library.irscope_compile.restype = c_void_p
    library.irscope_run.restype = ctypes.c_bool
    return library


def _describe(tensor: torch.Tensor, keeps_offset: bool) -> Any:
    if not tensor.is_cpu or tensor.dtype not in _CODES:
        raise IrscopeError(f"the backend takes no tensor of {tensor.dtype} on {tensor.device}")
    width, row = tensor.itemsize, c_int64 * tensor.ndim
    offset = tensor.storage_offset() * width if keeps_offset and tensor.numel() else 0
    dtype, layout = (
        (_CODES[tensor.dtype], 8 * width, 1),
        (row(*tensor.shape), row(*tensor.stride())),
    )
    return _Tensor(tensor.data_ptr() - offset, (_DL_CPU, 0), tensor.ndim, dtype, *layout, offset)


def _adopt(given: Any, storages: Mapping[int, Any]) -> torch.Tensor:
    """`storages` has the blocks that were allocated and the input tensors, by their `data`."""
    dtype = _DTYPES[given.dtype.code, given.dtype.bits]
    shape, strides = given.shape[: given.ndim], given.strides[: given.ndim]
    if 0 in shape:
        return torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    storage = storages[given.data].untyped_storage()
    offset = (given.data + given.byte_offset - storage.data_ptr()) // dtype.itemsize
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, offset, shape, strides)


class CompiledGraph:
    """A model of the library. It reads its inputs and writes its outputs where they are."""

    def __init__(self, text: str, constants: Mapping[str, torch.Tensor]) -> None:
        self._text, self._constants, self._lock = text, constants, threading.Lock()
        # An offset is part of a plan's guard, so it is told only to a graph that may ask for it.
        self._keeps_offsets = "as_strided" in text or "storage_offset" in text
        named = [(name.encode(), _describe(x, True)) for name, x in constants.items()]
        options = _Options(constants=(_Constant * len(named))(*named), constant_count=len(named))
        error = _Error()
        self._model = c_void_p(
            _library().irscope_compile(text.encode(), byref(options), byref(error))
        )
        if not self._model:
            raise self._exception(error)
        weakref.finalize(self, _library().irscope_free, self._model).atexit = False

    def _exception(self, error: Any) -> IrscopeError:
        line = f"\n  {self._text.splitlines()[error.line - 1].strip()}" if error.line else ""
        return IrscopeError(error.message.decode(errors="replace") + line)

    def __call__(self, inputs: Sequence[Any]) -> list[torch.Tensor]:
        values, storages = (_Value * len(inputs))(), {}
        for value, given in zip(values, inputs, strict=True):
            if isinstance(given, torch.Tensor):
                value.kind, value.of.tensor = _TENSOR, _describe(given, self._keeps_offsets)
                storages[value.of.tensor.data] = given
            elif type(given) in _KINDS:
                value.kind = _KINDS[type(given)]
                setattr(value.of, "real" if type(given) is float else "integer", given or 0)
            else:
                raise IrscopeError(f"the backend takes no input of type {type(given).__name__}")

        def allocate(_state: object, size: int) -> int:
            try:
                block = torch.empty(size, dtype=torch.uint8, device="cpu")
            except RuntimeError:
                return 0
            storages[block.data_ptr()] = block
            return int(block.data_ptr())

        outputs, error = _Outputs(_Allocate(allocate)), _Error()
        with self._lock:
            if not _library().irscope_run(
                self._model, values, len(values), byref(outputs), byref(error)
            ):
                raise self._exception(error)
            return [_adopt(outputs.tensors[i], storages) for i in range(outputs.count)]
