"""Paddle hands row-sparse gradients to some kernels as if they were dense tensors."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import paddle

from paddle_opencl._adapters._patching import Function, holds, wraps, wraps_everywhere

DENSE_OPTIMIZERS = ["ASGD", "Adadelta", "AdamW", "Adamax", "NAdam", "RAdam", "Rprop"]


def is_row_sparse(gradient: Any) -> bool:
    return isinstance(gradient, paddle.Tensor) and gradient.is_selected_rows() and holds(gradient)


def densified(parameter: Any, gradient: Any) -> Any:
    return (
        paddle.add_n([paddle.zeros_like(parameter, gradient.dtype), gradient]) if is_row_sparse(gradient) else gradient
    )


def update(original: Function, optimizer: Any, block: Any, given: Any) -> Any:
    """`given` is a parameter and its gradient, alone or in their group."""
    parameter, gradient = given["params"] if isinstance(given, dict) else given
    if not is_row_sparse(gradient):
        return original(optimizer, block, given)
    if getattr(optimizer, "_lazy_mode", False):
        raise NotImplementedError("AdamW has no lazy_mode for row-sparse gradients; Adam has")
    pair = parameter, densified(parameter, gradient)
    return original(optimizer, block, given | {"params": pair} if isinstance(given, dict) else pair)


def update_many(original: Function, optimizer: Any, block: Any, given: Any, param_group_idx: int) -> Any:
    """With use_multi_tensor. `given` is a list of such pairs, alone or in their group."""
    pairs = [
        (weight, densified(weight, grad)) for weight, grad in (given["params"] if isinstance(given, dict) else given)
    ]
    return original(optimizer, block, given | {"params": pairs} if isinstance(given, dict) else pairs, param_group_idx)


def gradient_dtypes(original: Function, parameters: Any) -> Any:
    """It leaves row-sparse gradients out, and the others are then taken for the wrong parameters'."""
    dtypes = original(parameters)
    if len(dtypes) == len(parameters):
        return dtypes
    return [
        dtype for each in parameters for dtype in ([each.grad.dtype] if is_row_sparse(each.grad) else original([each]))
    ]


def gather_gradients(original: Function, lbfgs: Any) -> Any:
    def dense(parameter: Any) -> Any:
        return (
            SimpleNamespace(grad=densified(parameter, parameter.grad)) if is_row_sparse(parameter.grad) else parameter
        )

    return original(SimpleNamespace(_params=list(map(dense, lbfgs._params))))


def unscale(original: Function, *args: Any) -> Any:
    """The lists among the arguments are the gradients, as inputs and as outputs."""

    def values(gradients: list[Any]) -> list[Any]:
        return [each._get_tensor_from_selected_rows() if is_row_sparse(each) else each for each in gradients]

    return original(*(values(each) if isinstance(each, list) else each for each in args))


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


def with_dense_gradient(parameter: Any) -> Any:
    """The parameter, or a stand-in whose gradient shares the values of the row-sparse one, each row once."""
    if not is_row_sparse(getattr(parameter, "grad_", None)):
        return parameter
    parameter._set_grad_ivar(paddle._C_ops.merge_selected_rows(parameter.grad_))
    values = parameter.grad_._get_tensor_from_selected_rows() if parameter.grad_.rows() else None
    return SimpleNamespace(grad=values, grad_=values)


def clip_in_place(original: Function, parameters: Any, *args: Any, **kwargs: Any) -> Any:
    given = [parameters] if isinstance(parameters, paddle.Tensor) else parameters
    return original([with_dense_gradient(each) for each in given], *args, **kwargs)


def apply() -> None:
    for name in DENSE_OPTIMIZERS:
        wraps(getattr(paddle.optimizer, name), "_append_optimize_op")(update)
    for optimizer in (paddle.optimizer.Adam, paddle.optimizer.Momentum):
        wraps(optimizer, "_append_optimize_multi_tensor_op")(update_many)
    wraps(paddle.base.core.eager, "get_grads_types")(gradient_dtypes)
    wraps(paddle.optimizer.LBFGS, "_gather_flat_grad")(gather_gradients)
    wraps(paddle._legacy_C_ops, "check_finite_and_unscale")(unscale)
    wraps(paddle.nn.ClipGradByValue, "_dygraph_clip")(clip_by_value)
    for clip in (paddle.nn.utils.clip_grad_norm_, paddle.nn.utils.clip_grad_value_):
        wraps_everywhere(clip)(clip_in_place)
