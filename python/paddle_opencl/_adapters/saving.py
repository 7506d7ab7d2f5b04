"""Saved models keep their meaning, and load on a CPU with stock Paddle: fused ops that it lacks are decomposed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import paddle
import paddle.nn.functional as F

from paddle_opencl._adapters._aliases import ops_in, storage_of, written_in
from paddle_opencl._adapters._patching import Function, is_current, wraps
from paddle_opencl._adapters.attention import OPEN


def size_of(value: Any, axis: int) -> Any:
    return paddle.shape(value)[axis].astype("int64") if value.shape[axis] == OPEN else value.shape[axis]


def causal_softmax(scores: Any, from_start: bool = False) -> Any:
    """The last query sees every key, or else the first sees only the first."""
    rows, columns = size_of(scores, -2), size_of(scores, -1)
    queries, keys = (paddle.arange(size, dtype="int64") for size in (rows, columns))
    seen = keys <= (queries if from_start else queries + (columns - rows)).unsqueeze(1)
    weights = F.softmax(paddle.where(seen, scores, paddle.full([], -float("inf"), scores.dtype)))
    return paddle.where(seen, weights, paddle.zeros([], scores.dtype))


def for_each_head(shared: Any, query: Any) -> Any:
    """Keys or values, of which each head serves a group of the query's."""
    if OPEN in (query.shape[1], shared.shape[1]):
        heads = size_of(query, 1)
        return shared.index_select(paddle.arange(heads, dtype="int64") * size_of(shared, 1) // heads, 1)
    group = query.shape[1] // shared.shape[1]
    return shared.repeat_interleave(group, 1) if group > 1 else shared


def attention(op: Any) -> Any:
    *tensors, _, mask = op.operands_source()
    dtype, options = tensors[0].dtype, op.attrs()
    wide = dtype if dtype == paddle.float64 else paddle.float32
    query, key, value = (each.astype(wide).transpose([0, 2, 1, 3]) for each in tensors)
    key, value = for_each_head(key, query), for_each_head(value, query)
    size = size_of(query, -1)
    scores = paddle.matmul(
        query * (size if isinstance(size, int) else size.astype(wide)) ** -0.5, key, transpose_y=True
    )
    from_start = options["causal"] and mask.initialized() and mask.ndim == 0  # as `flash` asks for it
    if mask.initialized() and not from_start:
        scores = scores + mask.astype(wide)
    weights = causal_softmax(scores, from_start) if options["causal"] else F.softmax(scores)
    if options["dropout"] > 0 and not options["is_test"]:
        weights = F.dropout(weights, options["dropout"])
    return paddle.matmul(weights, value).transpose([0, 2, 1, 3]).astype(dtype)


DECOMPOSITIONS: dict[str, Function] = {
    "pd_op.flash_attn": attention,
    "pd_op.fused_softmax_mask_upper_triangle": lambda op: causal_softmax(op.operand_source(0)),
}


def fused_ops(block: Any) -> Iterator[Any]:
    """Without those whose further results are read, as a gradient does."""
    for op in ops_in(block):
        if op.name() in DECOMPOSITIONS and all(result.use_empty() for result in op.results()[1:]):
            yield op


def serialize(original: Function, program: Any, *args: Any, **kwargs: Any) -> Any:
    if (is_current() or paddle.get_device() == "cpu") and any(fused_ops(program.global_block())):
        program = program.clone()
        with paddle.pir_utils.IrGuard(), paddle.static.program_guard(program), paddle.amp.auto_cast(enable=False):
            for op in list(fused_ops(program.global_block())):
                paddle.pir.set_insertion_point(op)
                op.result(0).replace_all_uses_with(DECOMPOSITIONS[op.name()](op))
                op.get_parent_block().remove_op(op)
    return original(program, *args, **kwargs)


def normalize(original: Function, program: Any, feed_vars: Any, fetch_vars: Any, **options: Any) -> Any:
    """On every device, Paddle saves the output `x + 1` as x, if x is an input or a weight. So it does `x * 1`, even if
    x is then written."""
    written = written_in(program)

    def kept(value: Any) -> Any:
        op = value.get_defining_op() if isinstance(value, paddle.pir.Value) else None
        if op is None or op.name() != "pd_op.scale" or not op.operand_source(0).has_name:
            return value
        if op.attrs()["bias"] == 0 and storage_of(op.operand_source(0)) not in written:
            return value
        with paddle.pir_utils.IrGuard(), paddle.static.program_guard(program):
            return paddle.assign(value)

    outputs = fetch_vars if isinstance(fetch_vars, list) else [fetch_vars]
    return original(program, feed_vars, [kept(value) for value in outputs], **options)


def apply() -> None:
    wraps("paddle.static.pir_io", "normalize_pir_program")(normalize)
    wraps(paddle.base.core, "serialize_pir_program")(serialize)
