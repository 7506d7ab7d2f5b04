"""Faults in Paddle's tensor methods that no kernel can cure."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import paddle

from paddle_opencl import _native
from paddle_opencl._adapters._patching import Function, lies_here, wraps, wraps_everywhere

SMALL_STORAGE = 1 << 16  # bytes that take no longer to read than a copy takes to launch


def is_stored_here(tensor: Any) -> bool:
    is_stored = isinstance(tensor, paddle.Tensor) and tensor.is_dense() and tensor._is_initialized()
    return is_stored and lies_here(tensor) and bool(paddle.in_dynamic_mode())


def numpy(original: Function, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    """Paddle downloads all the storage that a view lies in, and the array keeps it."""
    if not is_stored_here(tensor):
        return original(tensor, *args, **kwargs)
    storage = tensor._holder_size()
    if storage > SMALL_STORAGE and storage > 2 * tensor.size * tensor.element_size():
        tensor = tensor.detach().clone()
    try:
        _native.set_reading_back(True)
        return original(tensor, *args, **kwargs)
    finally:
        _native.set_reading_back(False)


def write_through(original: Function, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    """For functions that hand a tensor new storage, which neither its views nor its base would see."""
    if not is_stored_here(tensor):
        return original(tensor, *args, **kwargs)
    before = tensor.detach()
    result = original(tensor, *args, **kwargs)
    fits = is_stored_here(tensor) and (tensor.shape, tensor.dtype) == (before.shape, before.dtype)
    if fits and tensor.place._equals(before.place):
        is_shared, new = tensor._is_shared_buffer_with(before), tensor.detach()
        if not is_shared or (new.data_ptr(), new.strides) != (before.data_ptr(), before.strides):
            paddle.assign(new.clone() if is_shared else new, before)
            before._share_underline_tensor_to(tensor)
    return result


def initialize(original: Function, initializer: Any, *args: Any, **kwargs: Any) -> Any:
    call = partial(original, initializer)
    return write_through(call, *args, **kwargs) if args else call(**kwargs)


def beside(tensor: Any, source: Any) -> Any:
    """The source, moved to the tensor's place if either is strided. Paddle would copy as if both were in one place."""
    if isinstance(source, np.ndarray):
        is_strided = not tensor.is_contiguous() and is_stored_here(tensor)
        return paddle.to_tensor(source, place=tensor.place) if is_strided else source
    if not isinstance(source, paddle.Tensor) or (tensor.is_contiguous() and source.is_contiguous()):
        return source
    crosses = tensor._is_initialized() and not tensor.place._equals(source.place)
    return source.to(tensor.place) if crosses and (is_stored_here(tensor) or is_stored_here(source)) else source


def copy(original: Function, tensor: Any, other: Any, *args: Any, **kwargs: Any) -> Any:
    return original(tensor, beside(tensor, other), *args, **kwargs)


def set_value(original: Function, tensor: Any, value: Any) -> Any:
    return original(tensor, beside(tensor, value))


def view_dtype(original: Function, tensor: Any, dtype: Any) -> Any:
    """Paddle scales a view's offset as it does its strides, though the offset counts bytes."""
    if not is_stored_here(tensor) or not tensor.offset:
        return original(tensor, dtype)
    from_start = original(paddle._C_ops.as_strided(tensor.detach(), tensor.shape, tensor.strides, 0), dtype)
    if from_start.element_size() == tensor.element_size():
        return original(tensor, dtype)
    if tensor.offset % from_start.element_size():
        raise ValueError(
            f"[view] a tensor that starts at byte {tensor.offset} of its storage cannot be {from_start.dtype}"
        )
    if not tensor.stop_gradient and paddle.is_grad_enabled():
        return original(tensor.clone(), dtype)
    return paddle._C_ops.as_strided(from_start, from_start.shape, from_start.strides, tensor.offset)


def apply() -> None:
    _native.library_path()  # now, as the default to_static would trace the search and fail
    wraps(paddle.Tensor, "numpy")(numpy)
    wraps(paddle.Tensor, "apply_")(write_through)
    wraps(paddle.Tensor, "copy_")(copy)
    wraps(paddle.Tensor, "set_value")(set_value)
    wraps(paddle._C_ops, "view_dtype")(view_dtype)
    for name in ("Initializer", "Dirac", "Orthogonal"):  # the last two have a call of their own
        wraps(getattr(paddle.nn.initializer, name), "__call__")(initialize)
    wraps_everywhere(paddle.nn.init.eye_)(write_through)
