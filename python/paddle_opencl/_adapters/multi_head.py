"""Sends eager `MultiHeadAttention` to the flash kernel, which stores no matrix of scores. Graphs have a pass for it."""

from __future__ import annotations

from functools import cache
from typing import Any

import paddle
from paddle import nn
from paddle.nn.layer.transformer import _convert_attention_mask

from paddle_opencl import _native
from paddle_opencl._adapters._patching import Function, lies_here, wraps
from paddle_opencl._adapters.attention import suits_mask
from paddle_opencl._adapters.linear import auto_cast_dtype, is_auto_casting, narrowed, without_auto_cast
from paddle_opencl._fusions import fusions

LARGEST_FUSED_HEAD = 128


@cache
def affords_dropout(device: int) -> bool:
    """The kernel draws each number three times, which only a GPU can afford."""
    return next(each.kernel_style for each in _native.devices() if each.visible_as == device) == "gpu"


def suits_flash(layer: Any, query: Any, key: Any, value: Any, mask: Any, rate: float) -> bool:
    inputs = query, key, value
    if not all(isinstance(each, paddle.Tensor) and each.is_dense() and each.ndim == 3 and each.size for each in inputs):
        return False
    return bool(
        lies_here(query)
        and not layer.need_weights
        and not paddle.base.core._is_eager_prim_enabled()  # which gives the plain ops higher derivatives
        and layer.head_dim <= LARGEST_FUSED_HEAD
        and query.shape[0] == key.shape[0]
        and key.shape[:2] == value.shape[:2]
        and suits_mask(mask, [query.shape[0], layer.num_heads, query.shape[1], key.shape[1]])
        and (rate == 0 or (0 < rate < 1 and affords_dropout(query.place.custom_device_id())))
    )


def is_plain(projection: Any) -> bool:
    return type(projection) is nn.Linear and not projection._forward_pre_hooks and not projection._forward_post_hooks


def forward(
    original: Function,
    layer: Any,
    query: Any,
    key: Any = None,
    value: Any = None,
    attn_mask: Any = None,
    cache: Any = None,
) -> Any:
    inputs = query, query if key is None else key, query if value is None else value
    rate = layer.dropout if layer.training and layer.dropout else 0.0
    is_eager = paddle.in_dynamic_mode() and "attention" in fusions and cache is None
    dtype = auto_cast_dtype() if is_eager and is_auto_casting() else None
    # A subclass, or another projection, may give other shapes or dtypes.
    is_stock = type(layer) is nn.MultiHeadAttention and all(map(is_plain, (layer.q_proj, layer.k_proj, layer.v_proj)))
    if not (
        is_eager and is_stock and (dtype or not is_auto_casting()) and suits_flash(layer, *inputs, attn_mask, rate)
    ):
        return original(layer, query, key, value, attn_mask, cache)
    once = {id(each): each for each in inputs}
    once = {name: narrowed(each, dtype) if dtype else each for name, each in once.items()}
    q, k, v = (
        projection(once[id(each)]).reshape([0, 0, layer.num_heads, layer.head_dim])
        for projection, each in zip((layer.q_proj, layer.k_proj, layer.v_proj), inputs)
    )
    mask = _convert_attention_mask(attn_mask, q.dtype)
    with without_auto_cast():
        mixed = paddle._C_ops.flash_attn(q, k, v, None, mask, float(rate), False, False, False, "")[0]
    return layer.out_proj(mixed.reshape([0, 0, layer.num_heads * layer.head_dim]))


def apply() -> None:
    wraps(nn.MultiHeadAttention, "forward")(forward)
