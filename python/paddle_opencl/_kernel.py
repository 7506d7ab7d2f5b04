"""Users' own OpenCL C, launched on Paddle's tensors."""

from __future__ import annotations

import ctypes
import math
import operator
import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import paddle

from paddle_opencl import _native

NUMPY_NAMES = {"char": "int8", "uchar": "uint8", "short": "int16", "ushort": "uint16", "int": "int32", "uint": "uint32"}
NUMPY_NAMES |= {"long": "int64", "ulong": "uint64", "half": "float16", "float": "float32", "double": "float64"}
# OpenCL C has no types for these.
STORED_AS = {"bool": "uint8", "bfloat16": "uint16", "complex64": "float32", "complex128": "float64"}


class Argument(ctypes.Structure):
    _fields_ = (("address", ctypes.c_void_p), ("bytes", ctypes.c_int64))


class Parameter(NamedTuple):
    name: str
    type: str
    is_local: bool

    def element(self) -> tuple[str | None, int]:
        """NumPy's name for its scalar type, if that is a built-in one, and the lanes of a vector."""
        scalar, lanes = re.findall(r"(.*?)(\d*)\**$", self.type.replace("unsigned ", "u").replace(" ", ""))[0]
        return NUMPY_NAMES.get(scalar), int(lanes or 1)


@cache
def build(device: int, source: str, name: str) -> tuple[ctypes.c_void_p, list[Parameter]]:
    (address,), *rows = _native.table("build", device, source.encode(), name.encode())
    return ctypes.c_void_p(int(address, 16)), [Parameter(row[0], row[1], row[2] == "1") for row in rows]


def device_of(place: Any) -> int | None:
    found = re.search(r"opencl:(\d+)", str(place))
    return int(found[1]) if found else None


def tensor_argument(parameter: Parameter, value: Any, device: int) -> Argument:
    if not isinstance(value, paddle.Tensor):
        raise TypeError(f"needs a tensor, but got {type(value).__name__}")
    dtype, (wanted, _) = str(value.dtype).removeprefix("paddle."), parameter.element()
    if wanted not in (None, STORED_AS.get(dtype, dtype)):
        raise TypeError(f"needs a tensor of {wanted}, but got {dtype}")
    if device_of(value.place) != device:
        raise ValueError(f"needs a tensor on opencl:{device}, but got one on {value.place}")
    if not value.is_contiguous():
        raise ValueError("needs a contiguous tensor, but got a strided view")
    size = math.prod(value.shape) * value.element_size()
    return Argument(value.data_ptr() if size else None, size)


def as_array(parameter: Parameter, value: Any) -> np.typing.NDArray[Any]:
    dtype, lanes = parameter.element()
    if isinstance(value, paddle.Tensor):
        raise TypeError("needs a number, but got a tensor")
    given = np.ascontiguousarray(value)
    if dtype is None:
        if not isinstance(value, (np.generic, np.ndarray)):
            raise TypeError("needs a NumPy value with that layout")
        return given
    if given.size != lanes or given.dtype.kind not in ("biuf" if dtype.startswith("float") else "biu"):
        raise TypeError(f"needs {lanes} {dtype}, but got {value!r}")
    if not dtype.startswith("float") and not all(
        np.iinfo(dtype).min <= each <= np.iinfo(dtype).max for each in given.ravel().tolist()
    ):
        raise ValueError(f"cannot hold {value}")
    return np.resize(given.astype(dtype), 4 if lanes == 3 else lanes)


def sizes(name: str, given: int | Sequence[int]) -> list[int]:
    found = [operator.index(size) for size in (given if isinstance(given, Sequence) else [given])]
    if not 1 <= len(found) <= 3 or min(found) < 0:
        raise ValueError(f"{name} needs one to three sizes from 0, but got {given}")
    return found


class Kernel:
    """Made by `paddle_opencl.kernel`."""

    def __init__(self, source: str, name: str) -> None:
        self._source, self._name = source.removeprefix("\ufeff"), name
        self._device = device_of(paddle.get_device()) or 0
        build(self._device, self._source, name)

    def __call__(
        self, *arguments: Any, global_size: int | Sequence[int], local_size: int | Sequence[int] | None = None
    ) -> None:
        """Queues it on the current stream of its tensors' device. A `global` or `constant` pointer takes a tensor, and
        a `local` one a number of bytes. Sizes count work-items."""
        places = [device_of(each.place) for each in arguments if isinstance(each, paddle.Tensor)]
        device = next((place for place in places if place is not None), self._device)
        handle, parameters = build(device, self._source, self._name)
        if len(arguments) != len(parameters):
            names = ", ".join(each.name for each in parameters)
            raise TypeError(f"{self._name}({names}) takes {len(parameters)} arguments, but got {len(arguments)}")
        packed, arrays = (Argument * len(parameters))(), []
        for i, (parameter, value) in enumerate(zip(parameters, arguments)):
            try:
                if parameter.is_local:
                    packed[i] = Argument(None, operator.index(value))
                elif parameter.type.endswith("*"):
                    packed[i] = tensor_argument(parameter, value, device)
                else:
                    arrays.append(as_array(parameter, value))
                    packed[i] = Argument(arrays[-1].ctypes.data, arrays[-1].nbytes)
            except (TypeError, ValueError) as error:
                raise type(error)(f"[{self._name}] {parameter.type} {parameter.name}: {error}") from None

        whole = sizes("global_size", global_size)
        group = [] if local_size is None else sizes("local_size", local_size)
        if group and (len(group) != len(whole) or 0 in group or any(a % b for a, b in zip(whole, group))):
            raise ValueError(f"local_size {group} does not divide global_size {whole}")
        if 0 not in whole:
            triple = ctypes.c_size_t * 3
            _native.table(
                "launch", handle, device, packed, len(whole), triple(*whole), triple(*group) if group else None
            )


def kernel(source: str, name: str) -> Kernel:
    """Builds one kernel of an OpenCL C 1.2 program. Raises ValueError with the driver's log if that fails."""
    return Kernel(source, name)
