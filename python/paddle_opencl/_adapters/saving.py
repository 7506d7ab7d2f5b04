"""Saved models keep their meaning, and load on a CPU with stock Paddle: fused ops that it lacks are spelled out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import paddle
import paddle.nn.functional as F

from paddle_opencl._adapters._patching import Function, is_current, wraps


def causal_softmax(scores: Any) -> Any:
    """The last query sees every key."""
    sizes = paddle.shape(scores)
    queries, keys = (paddle.arange(sizes[axis], dtype="int64") - sizes[axis].astype("int64") for axis in (-2, -1))
    seen = keys <= queries.unsqueeze(1)
    weights = F.softmax(paddle.where(seen, scores, paddle.full([], -float("inf"), scores.dtype)))
    return paddle.where(seen, weights, paddle.zeros([], scores.dtype))


def attention(op: Any) -> Any:
    *tensors, _, mask = op.operands_source()
    dtype, options = tensors[0].dtype, op.attrs()
    wide = dtype if dtype == paddle.float64 else paddle.float32
    query, key, value = (each.astype(wide).transpose([0, 2, 1, 3]) for each in tensors)
    if (group := query.shape[1] // key.shape[1]) > 1:
        key, value = (each.repeat_interleave(group, 1) for each in (key, value))
    scores = paddle.matmul(query * query.shape[-1] ** -0.5, key, transpose_y=True)
    if mask.initialized():
        scores = scores + mask.astype(wide)
    weights = causal_softmax(scores) if options["causal"] else F.softmax(scores)
    if options["dropout"] > 0 and not options["is_test"]:
        weights = F.dropout(weights, options["dropout"])
    return paddle.matmul(weights, value).transpose([0, 2, 1, 3]).astype(dtype)


SPELLINGS: dict[str, Function] = {
    "pd_op.flash_attn": attention,
    "pd_op.fused_softmax_mask_upper_triangle": lambda op: causal_softmax(op.operand_source(0)),
}


def fused_ops(block: Any) -> Iterator[Any]:
    """Without those whose further results are read, as a gradient does."""
    for op in block.ops:
        for inner in op.blocks():
            yield from fused_ops(inner)
        if op.name() in SPELLINGS and all(result.use_empty() for result in op.results()[1:]):
            yield op


def serialize(original: Function, program: Any, *args: Any, **kwargs: Any) -> Any:
    if (is_current() or paddle.get_device() == "cpu") and any(fused_ops(program.global_block())):
        program = program.clone()
        with paddle.pir_utils.IrGuard(), paddle.static.program_guard(program), paddle.amp.auto_cast(enable=False):
            for op in list(fused_ops(program.global_block())):
                paddle.pir.set_insertion_point(op)
                op.result(0).replace_all_uses_with(SPELLINGS[op.name()](op))
                op.get_parent_block().remove_op(op)
    return original(program, *args, **kwargs)


def normalize(original: Function, program: Any, feed_vars: Any, fetch_vars: Any, **options: Any) -> Any:
    """On every device, Paddle saves the output `x + 1` as x, if x is an input or a weight."""

    def kept(value: Any) -> Any:
        op = value.get_defining_op() if isinstance(value, paddle.pir.Value) else None
        if op is None or op.name() != "pd_op.scale" or op.attrs()["bias"] == 0 or not op.operand_source(0).has_name:
            return value
        with paddle.pir_utils.IrGuard(), paddle.static.program_guard(program):
            return paddle.assign(value)

    outputs = fetch_vars if isinstance(fetch_vars, list) else [fetch_vars]
    return original(program, feed_vars, [kept(value) for value in outputs], **options)


def apply() -> None:
    wraps("paddle.static.pir_io", "normalize_pir_program")(normalize)
    wraps(paddle.base.core, "serialize_pir_program")(serialize)
