"""On CUDA, `linear` adds its bias in the product, and so stays in 16 bits under auto_cast. On other devices the float32
bias would widen every result."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import paddle
from paddle.base.core import AmpLevel
from paddle.base.framework import _dygraph_tracer

from paddle_opencl import _native
from paddle_opencl._adapters._patching import Function, is_current, lies_here, wraps_everywhere
from paddle_opencl._fusions import fusions

NARROW = (paddle.float16, paddle.bfloat16)
CASTABLE = (paddle.float32, *NARROW)


@cache
def has_kernel() -> bool:
    """It came with Paddle 3.3.1, and needs our patch."""
    return ["the second derivative of linear", "1"] in _native.table("patches")


def is_auto_casting() -> bool:
    return bool(paddle.base.core._get_amp_attrs()._amp_level != AmpLevel.O0)


def auto_cast_dtype() -> Any:
    """The dtype to which auto_cast narrows a linear layer, or None if its lists keep that from it."""
    tracer = _dygraph_tracer()
    allowed, blocked = tracer._get_amp_op_list()
    return getattr(paddle, tracer._amp_dtype) if "matmul_v2" in allowed and "linear_v2" not in blocked else None


@contextmanager
def without_auto_cast() -> Iterator[None]:
    """Far quicker than `auto_cast(enable=False)`."""
    state = paddle.base.core._get_amp_attrs()
    level, state._amp_level = state._amp_level, AmpLevel.O0
    try:
        yield
    finally:
        state._amp_level = level


def narrowed(x: Any, dtype: Any) -> Any:
    return x if x.dtype == dtype or x.dtype not in CASTABLE else paddle._C_ops.cast(x, dtype)


def suits_kernel(x: Any, weight: Any, bias: Any) -> bool:
    """Paddle's own ops raise for shapes that do not fit."""
    if not all(isinstance(each, paddle.Tensor) and each.is_dense() for each in (x, weight, bias)):
        return False
    sizes = weight.shape
    return bool(
        len(sizes) == 2 and x.shape[-1:] == sizes[:1] and bias.shape == sizes[1:] and 0 not in sizes and lies_here(x)
    )


def in_two_ops(x: Any, weight: Any, bias: Any) -> Any:
    product = paddle._C_ops.matmul(x, weight, False, False)
    return paddle._C_ops.add(product, narrowed(bias, product.dtype) if product.dtype in NARROW else bias)


def linear(original: Function, x: Any, weight: Any, bias: Any = None, name: str | None = None) -> Any:
    if bias is None or not is_current():
        return original(x, weight, bias, name)
    casts = is_auto_casting()
    if has_kernel() and "linear" in fusions and paddle.in_dynamic_mode() and suits_kernel(x, weight, bias):
        if not casts and x.dtype == weight.dtype == bias.dtype and x.dtype in (*CASTABLE, paddle.float64):
            return paddle._C_ops.linear_v2(x, weight, bias, False)
        if casts and (dtype := auto_cast_dtype()) and {x.dtype, weight.dtype, bias.dtype} <= {paddle.float32, dtype}:
            with without_auto_cast():  # the kernel reads a float32 bias as it is
                return paddle._C_ops.linear_v2(narrowed(x, dtype), narrowed(weight, dtype), bias, False)
    if casts and (auto_cast_dtype() if paddle.in_dynamic_mode() else paddle.framework.in_pir_mode()):
        return in_two_ops(x, weight, bias)
    return original(x, weight, bias, name)


def apply() -> None:
    wraps_everywhere(paddle.nn.functional.linear)(linear)
