"""Paddle hands row-sparse gradients to some kernels as if they were dense tensors."""

from __future__ import annotations

from typing import Any

import paddle

from paddle_opencl._adapters._patching import Function, holds, wraps

DENSE_OPTIMIZERS = ["ASGD", "Adadelta", "AdamW", "Adamax", "NAdam", "RAdam", "Rprop"]


def is_row_sparse(gradient: Any) -> bool:
    return isinstance(gradient, paddle.Tensor) and gradient.is_selected_rows() and holds(gradient)


def update(original: Function, optimizer: Any, block: Any, given: Any) -> Any:
    """`given` is a parameter and its gradient, alone or in their group."""
    parameter, gradient = given["params"] if isinstance(given, dict) else given
    if not is_row_sparse(gradient):
        return original(optimizer, block, given)
    if getattr(optimizer, "_lazy_mode", False):
        raise NotImplementedError("AdamW has no lazy_mode for row-sparse gradients; Adam has")
    pair = parameter, paddle.add_n([paddle.zeros_like(parameter), gradient])
    return original(optimizer, block, given | {"params": pair} if isinstance(given, dict) else pair)


def clip_by_value(original: Function, clip: Any, pairs: Any) -> Any:
    clipped = []
    for parameter, gradient in pairs:
        if is_row_sparse(gradient) and getattr(parameter, "need_clip", True):
            merged = paddle._C_ops.merge_selected_rows(gradient)
            merged._get_tensor_from_selected_rows().clip_(clip.min, clip.max)
            clipped.append((parameter, merged))
        else:
            clipped += original(clip, [(parameter, gradient)])
    return clipped


def apply() -> None:
    for name in DENSE_OPTIMIZERS:
        wraps(getattr(paddle.optimizer, name), "_append_optimize_op")(update)
    wraps(paddle.nn.ClipGradByValue, "_dygraph_clip")(clip_by_value)
