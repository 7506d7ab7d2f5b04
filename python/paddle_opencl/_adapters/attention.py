"""Sends scaled_dot_product_attention and flash_attention to the flash kernel.

Programs may have imported those two already, so the choice is made in the helpers that they look up.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import paddle

from paddle_opencl._adapters._patching import Function, device_of, holds, is_current, wraps, wraps_everywhere

LARGEST_HEAD = 576
OPEN = -1  # a size that only the run will tell
SDPA = "paddle.nn.functional.sdpa"


def suits_mask(mask: Any, scores: list[int]) -> bool:
    """The kernel has no gradient for a mask. One that widens the scores would change the result's declared shape."""
    if mask is None:
        return True
    if not mask.stop_gradient or mask.ndim > 4:
        return False
    sizes = [1] * (4 - mask.ndim) + list(mask.shape)
    fits = all(
        given in (1, needed) or (needed != 1 and OPEN in (given, needed)) for given, needed in zip(sizes, scores)
    )
    return fits and (sizes[1] == 1 or scores[1] != OPEN)


def suits_flash(query: Any, key: Any, value: Any, mask: Any, causal: bool) -> bool:
    """Open sizes that match here may differ in a run. The kernel then broadcasts, and `flash` fixes the diagonal."""
    batch, queries, heads, _ = query.shape
    return (
        query.dtype == key.dtype == value.dtype
        and 0 not in (*query.shape, *key.shape, *value.shape)
        and all(0 < each.shape[-1] <= LARGEST_HEAD for each in (query, value))
        and batch == key.shape[0] == value.shape[0]
        and (queries == key.shape[1] if causal else suits_mask(mask, [batch, heads, queries, key.shape[1]]))
    )


def flash(query: Any, key: Any, value: Any, mask: Any, dropout: float, causal: bool, factor: float = 1.0) -> Any:
    """The kernel's scale is fixed, so a further factor goes into the query, which must neither round nor overflow."""
    if causal:  # a mask without axes tells the kernel that the first query sees only the first key
        mask = paddle.zeros([], query.dtype) if query.shape[1] == OPEN else None
    if math.isclose(factor, 1, rel_tol=1e-7):
        return paddle._C_ops.flash_attn(query, key, value, None, mask, dropout, causal, False, False, "")[0]
    dtype = query.dtype
    if dtype == paddle.float32 and paddle.amp.is_autocast_enabled():
        dtype = getattr(paddle, paddle.amp.get_autocast_dtype())
    if dtype != paddle.float16 and (dtype != paddle.bfloat16 or math.frexp(factor)[0] == 0.5):
        return flash(query * factor, key, value, mask, dropout, causal)
    with paddle.amp.auto_cast(enable=False):
        wide = [each if each is None else each.astype("float32") for each in (query, key, value, mask)]
        return flash(wide[0], wide[1], wide[2], wide[3], dropout, causal, factor).astype(dtype)


def on_its_device(original: Function, query: Any, *args: Any, **kwargs: Any) -> Any:
    with device_of(query):
        return original(query, *args, **kwargs)


def select_flash_while(flash_is_on: Callable[[], bool]) -> None:
    module = import_module("paddle.nn.functional.flash_attention")
    wraps_everywhere(module.flash_attention)(on_its_device)
    wraps_everywhere(paddle.nn.functional.scaled_dot_product_attention)(on_its_device)

    @wraps(module, "_select_sdp")
    def select(original: Function, head_size: int) -> str:
        return "flash_attn" if is_current() and flash_is_on() and head_size <= LARGEST_HEAD else original(head_size)


def apply() -> None:
    backends = import_module("paddle.nn.attention.sdpa")
    backends._backend_enabled[backends.SDPBackend.FLASH_ATTENTION] = True
    repeat_heads = import_module(SDPA)._repeat_kv

    def flash_is_on() -> bool:
        return bool(backends._backend_enabled[backends.SDPBackend.FLASH_ATTENTION])

    select_flash_while(flash_is_on)

    # Only the math route is handed the scale and the mask itself, so the real choice is made there.
    @wraps(SDPA, "select_sdp_for_sdpa")
    def select_later(original: Function, param: Any) -> str:
        return "math" if is_current() and flash_is_on() else original(param)

    @wraps(SDPA, "_repeat_kv")
    def repeat_later(original: Function, key: Any, value: Any, times: int) -> Any:
        return (key, value) if holds(key) else original(key, value, times)

    @wraps(SDPA, "_math_attention")
    def attend(
        original: Function,
        query: Any,
        key: Any,
        value: Any,
        mask: Any,
        dropout: float,
        causal: bool,
        with_weights: bool,
        training: bool,
        scale: float | None,
    ) -> Any:
        if holds(key) and flash_is_on() and suits_flash(query, key, value, mask, causal):
            factor = scale * query.shape[-1] ** 0.5 if scale else 1.0
            return flash(query, key, value, mask, dropout if training else 0.0, causal, factor), None
        if holds(key):
            key, value = repeat_heads(key, value, query.shape[2] // key.shape[2] if key.shape[2] else 1)
        return original(query, key, value, mask, dropout, causal, with_weights, training, scale)
