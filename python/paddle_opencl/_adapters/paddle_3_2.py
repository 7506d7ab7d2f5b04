"""What Paddle 3.2 needs and later releases do not."""

from __future__ import annotations

import os
from importlib import import_module
from typing import Any

import paddle

from paddle_opencl._adapters._patching import DEVICE, Function, device_count, holds, wraps, wraps_everywhere
from paddle_opencl._adapters.attention import flash, select_flash_while, suits_flash
from paddle_opencl._adapters.device import index_of


def apply() -> None:
    adapt_attention()
    if device_count():
        os.environ.setdefault("PADDLE_XCCL_BACKEND", DEVICE)  # the launcher finds no plugin by itself

    @wraps("paddle.device", "extract_device_id")
    def index_for_memory_figures(original: Function, device: Any, op_name: str) -> Any:
        index = index_of(device)
        return original(device, op_name) if index is None else index


def adapt_attention() -> None:
    module = import_module("paddle.nn.functional.flash_attention")

    def flash_is_on() -> bool:
        return module.g_enable_flash is not False

    select_flash_while(flash_is_on)

    @wraps_everywhere(module.scaled_dot_product_attention)
    def with_a_mask(
        original: Function,
        query: Any,
        key: Any,
        value: Any,
        attn_mask: Any = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        training: bool = True,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """Without one it calls flash_attention, whose diagonal ends at the last key, and forgets `training`. A causal
        call ignores its mask."""
        if not training and holds(key):
            dropout_p = 0.0
        if is_causal and attn_mask is None and holds(key):
            attn_mask = paddle.empty([], query.dtype)
        return original(query, key, value, attn_mask, dropout_p, is_causal, training, *args, **kwargs)

    # Calls with a mask come here.
    @wraps(module, "_math_attention")
    def attend(
        original: Function,
        query: Any,
        key: Any,
        value: Any,
        mask: Any = None,
        dropout_rate: float = 0.0,
        causal: bool = False,
        return_softmax: bool = False,
        training: bool = True,
    ) -> Any:
        if holds(key) and flash_is_on() and not return_softmax and suits_flash(query, key, value, mask, causal):
            return flash(query, key, value, mask, dropout_rate if training else 0.0, causal), None
        return original(query, key, value, mask, dropout_rate, causal, return_softmax, training)
