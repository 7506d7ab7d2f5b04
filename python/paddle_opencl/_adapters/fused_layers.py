"""Paddle's CPU wheel has no kernel for three fused layers, and no eager form. Here they are made of plain ops, when
they are called and when a program that holds them is loaded."""

from __future__ import annotations

import functools
from typing import Any

import paddle
from paddle.nn import functional

from paddle_opencl._adapters._aliases import ops_in
from paddle_opencl._adapters._patching import DEVICE, Function, holds, is_current, wraps

Attributes = dict[str, Any]
# In the order in which the static ops take them.
STATIC_ATTRIBUTES = {
    "fused_attention": """num_heads transpose_qkv_wb pre_layer_norm epsilon attn_dropout_rate is_test
        attn_dropout_fix_seed attn_dropout_seed attn_dropout_implementation dropout_rate dropout_fix_seed dropout_seed
        dropout_implementation ln_epsilon add_residual ring_id""",
    "fused_feedforward": """pre_layer_norm ln1_epsilon ln2_epsilon act_method dropout1_rate dropout2_rate
        dropout1_implementation dropout2_implementation is_test dropout1_fix_seed dropout2_fix_seed dropout1_seed
        dropout2_seed add_residual ring_id""",
}


def dropout(x: Any, options: Attributes, name: str) -> Any:
    mode = options[f"{name}_implementation"].replace("downgrade", "downscale")
    return functional.dropout(x, options[f"{name}_rate"], training=not options["is_test"], mode=mode)


def framed(x: Any, inner: Function, options: Attributes, first: list[Any], last: list[Any]) -> Any:
    """`first` and `last` are the scale, the bias and the epsilon of the norm before, and of that after."""
    if options["ring_id"] != -1:
        raise NotImplementedError("ring_id is not supported; fleet's parallel layers share a model out")
    y = inner(functional.layer_norm(x, x.shape[-1:], *first) if options["pre_layer_norm"] else x)
    y = x + y if options["add_residual"] else y
    return y if options["pre_layer_norm"] else functional.layer_norm(y, y.shape[-1:], *last)


def fused_feedforward(tensors: list[Any], options: Attributes) -> list[Any]:
    x, _, _, weight1, bias1, weight2, bias2, *norms = tensors
    if (name := options["act_method"]) not in ("relu", "gelu"):
        raise ValueError(f"act_method must be relu or gelu, but is '{name}'")

    def inner(x: Any) -> Any:
        hidden = dropout(getattr(functional, name)(functional.linear(x, weight1, bias1)), options, "dropout1")
        return dropout(functional.linear(hidden, weight2, bias2), options, "dropout2")

    out = framed(x, inner, options, [*norms[:2], options["ln1_epsilon"]], [*norms[2:], options["ln2_epsilon"]])
    return [out] + [None] * 10


def fused_attention(tensors: list[Any], options: Attributes) -> list[Any]:
    x, scale1, shift1, qkv_weight, qkv_bias, cache, mask, weight, bias, scale2, shift2 = tensors
    flat, rate = options["transpose_qkv_wb"], options["attn_dropout_rate"]
    heads = options["num_heads"] if flat else qkv_weight.shape[1]

    def inner(x: Any) -> Any:
        nonlocal cache
        qkv = paddle.matmul(x, qkv_weight if flat else qkv_weight.flatten(0, 2), transpose_y=not flat)
        qkv = qkv if qkv_bias is None else qkv + qkv_bias.flatten()
        q, k, v = qkv.reshape([0, 0, 3, heads, qkv.shape[2] // (3 * heads)]).unbind(2)
        if cache is not None:
            cache = paddle.concat([cache, paddle.stack([k, v]).transpose([0, 1, 3, 2, 4])], 3)
            k, v = cache.transpose([0, 1, 3, 2, 4]).unbind()
        mixed = functional.scaled_dot_product_attention(q, k, v, mask, rate, training=not options["is_test"])
        mixed = mixed if options["attn_dropout_implementation"] == "upscale_in_train" else mixed * (1 - rate)
        return dropout(functional.linear(mixed.flatten(2), weight, bias), options, "dropout")

    out = framed(x, inner, options, [scale1, shift1, options["epsilon"]], [scale2, shift2, options["ln_epsilon"]])
    return [None] * 18 + [cache, out]


def fused_gate_attention(tensors: list[Any], options: Attributes) -> list[Any]:
    query, key, *weights, merged, shared_bias, mask, gate_weight, gate_bias, weight, bias = tensors
    if options["merge_qkv"]:
        key, weights = None, merged.transpose([0, 3, 1, 2]).unbind()
    key = query if key is None else key
    q, k, v = (paddle.einsum("nbta,ahc->nbhtc", *pair) for pair in zip((query, key, key), weights))
    scores = sum((each for each in (shared_bias, mask) if each is not None), q @ k.mT * q.shape[-1] ** -0.5)
    mixed = (functional.softmax(scores) @ v).transpose([0, 1, 3, 2, 4]).flatten(3)
    if options["has_gating"]:
        mixed = mixed * functional.sigmoid(functional.linear(query, gate_weight.flatten(1), gate_bias.flatten()))
    return [None] * 8 + [functional.linear(mixed, weight.flatten(0, 1), bias)]


LAYERS = {f"pd_op.{layer.__name__}": layer for layer in (fused_attention, fused_feedforward, fused_gate_attention)}


def expand(op: Any) -> None:
    """Puts plain ops in place of a loaded op. Its layer gives None for the results that only its gradient reads."""
    tensors = [each if each.initialized() else None for each in op.operands_source()]
    results = LAYERS[op.name()](tensors, {name.replace("_prob", "_rate"): value for name, value in op.attrs().items()})
    for old, new in zip(op.results(), results):
        if new is not None:
            old.replace_all_uses_with(new)
    if all(each.use_empty() for each in op.results()):
        op.get_parent_block().remove_op(op)


def expand_all(program: Any) -> None:
    if not (ops := [op for op in ops_in(program.global_block()) if op.name() in LAYERS]):
        return
    with paddle.pir_utils.IrGuard(), paddle.static.program_guard(program), paddle.amp.auto_cast(enable=False):
        for op in ops:
            paddle.pir.set_insertion_point(op)
            expand(op)


def call(op: Function, *arguments: Any) -> Any:
    """A legacy op takes its tensors, and then the name and the value of each attribute."""
    if not holds(arguments[0]):
        raise NotImplementedError(f"{op.__name__} runs only on {DEVICE} in this build of Paddle")
    count = next(i for i, each in enumerate(arguments) if isinstance(each, str))
    return op(list(arguments[:count]), dict(zip(arguments[count::2], arguments[count + 1 :: 2])))


def trace(layer: Function, attributes: list[str], original: Function, *arguments: Any) -> Any:
    """A static op takes its tensors, and then the value of each attribute."""
    if not is_current():
        return original(*arguments)
    count = len(arguments) - len(attributes)
    return layer(list(arguments[:count]), dict(zip(attributes, arguments[count:])))


def apply() -> None:
    for op in LAYERS.values():
        if not hasattr(paddle._legacy_C_ops, op.__name__):
            setattr(paddle._legacy_C_ops, op.__name__, functools.partial(call, op))

    for name, attributes in STATIC_ATTRIBUTES.items():
        wraps(paddle._C_ops, name)(functools.partial(trace, LAYERS[f"pd_op.{name}"], attributes.split()))

    @wraps(paddle.base.core, "deserialize_pir_program")
    def load(original: Function, path: str, program: Any, *args: Any, **kwargs: Any) -> Any:
        is_trainable = original(path, program, *args, **kwargs)
        if is_current():
            expand_all(program)
        return is_trainable
