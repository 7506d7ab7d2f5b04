"""Groups of ops in a static program that one of Paddle's own ops can replace."""

import math
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any, Optional

import paddle
from paddle import _C_ops
from paddle.pir import Value

from paddle_opencl import _native
from paddle_opencl._adapters.attention import OPEN, flash, suits_mask

FLOATS = (paddle.float32, paddle.float16, paddle.bfloat16)
HEADS_FIRST = [0, 2, 1, 3]
# It gets an op's result, and makes what replaces it. That reads all its inputs where the op stood, so the second
# argument tells whether nothing is written in place between an earlier op and there.
Pattern = Callable[[Value, Callable[[Any], bool]], Optional[Value]]


def writes(op: Any) -> bool:
    return bool(op.name().endswith("_") or any(True for _ in op.blocks()))


def rewrite(program: Any, pattern: Pattern) -> None:
    block = program.global_block()
    ops = block.ops
    writes_before = dict(zip((op.id() for op in ops), accumulate(map(writes, ops), initial=0)))

    def is_undisturbed(last: Any, first: Any) -> bool:
        return writes_before.get(first.id()) == writes_before[last.id()]

    with paddle.static.program_guard(program), paddle.amp.auto_cast(enable=False):
        for op in [each for each in ops if each.name() in ("pd_op.add", "pd_op.matmul")]:
            paddle.pir.set_insertion_point(op)
            if (new := pattern(op.result(0), partial(is_undisturbed, op))) is not None:
                new.stop_gradient = op.result(0).stop_gradient
                op.result(0).replace_all_uses_with(new)
                remove_unread(block, op)
        paddle.pir.reset_insertion_point_to_end()


def remove_unread(block: Any, last: Any) -> None:
    peeled = ("add", "cast", "dropout", "matmul", "scale", "softmax", "transpose")
    waiting = {last.id(): last}
    while waiting:
        op = waiting.popitem()[1]
        if op.name().removeprefix("pd_op.") in peeled and all(each.use_empty() for each in op.results()):
            waiting |= {
                each.get_defining_op().id(): each.get_defining_op() for each in op.operands_source() if made(each)
            }
            block.remove_op(op)


def made(value: Value) -> bool:
    return bool(value.initialized() and value.get_defining_op() is not None)


def maker(value: Value, name: str, private: bool = True) -> Any:
    """The op that makes the value, if it has that name, passes gradients on, and nothing else can see its work."""
    op = value.get_defining_op() if made(value) else None
    if op is None or op.name() != f"pd_op.{name}" or value.dtype not in FLOATS or (private and not value.has_one_use()):
        return None
    inputs = [each for each in op.operands_source() if each.initialized()]
    stops = value.stop_gradient and not all(each.stop_gradient for each in inputs)
    return None if stops or not all(each.use_empty() for each in op.results()[1:]) else op


def is_written(value: Value) -> bool:
    """Whether an op may change it in place, perhaps under another name or in a list."""
    users = value.all_used_ops()
    lists = [user.result(0) for user in users if user.name() == "builtin.combine"]
    return not made(value) or any(map(writes, [value.get_defining_op(), *users])) or any(map(is_written, lists))


def may_change(value: Value) -> bool:
    """Before a gradient reads it. The caller holds the inputs, the weights and the outputs."""
    is_output = any(user.name() in ("builtin.shadow_output", "cf.yield") for user in value.all_used_ops())
    return is_written(value) or is_output or value.get_defining_op().num_operands() == 0


def number(value: Value) -> Optional[float]:
    op = value.get_defining_op() if not is_written(value) else None
    return op.attrs()["value"] if op is not None and op.name() == "pd_op.full" else None


def uncast(value: Value) -> Value:
    return op.operand_source(0) if (op := maker(value, "cast")) else value


def unscaled(value: Value) -> tuple[Value, float]:
    op = maker(value, "scale")
    factor = number(op.operand_source(1)) if op and op.attrs()["bias"] == 0 else None
    return (value, 1) if factor is None else (op.operand_source(0), factor)


def transposes(product: Any) -> tuple[bool, bool]:
    return product.attrs()["transpose_x"], product.attrs()["transpose_y"]


def was_float16(value: Value) -> bool:
    """Whether it is a float16 result, widened and perhaps given a bias, as auto_cast leaves a projection."""
    for name in ("transpose", "reshape", "add", "cast"):
        value = op.operand_source(0) if (op := maker(value, name, private=False)) else value
    return bool(value.dtype == paddle.float16)


def unscaled_query(query: Value) -> tuple[Value, float]:
    """auto_cast narrows it after it is scaled. It may be narrowed before instead, if that cannot overflow."""
    wide, factor = unscaled(uncast(query))
    fits = wide.dtype == query.dtype or query.dtype == paddle.bfloat16 or was_float16(wide)
    return (wide, factor) if fits else (query, 1)


def heads_second(value: Value, is_undisturbed: Callable[[Any], bool]) -> Value:
    op = maker(value, "transpose", private=False)
    undoes = op and op.attrs()["perm"] == HEADS_FIRST and is_undisturbed(op)
    return op.operand_source(0) if undoes else value.transpose(HEADS_FIRST)


def heads_first(fused: Value, out: Value) -> Value:
    """What replaces `out`. If that is only transposed back, `fused` serves as it is."""
    readers = out.all_used_ops()
    if len(readers) == 1 and readers[0].name() == "pd_op.transpose" and readers[0].attrs()["perm"] == HEADS_FIRST:
        back = readers[0]
        if maker(back.result(0), "transpose", private=False):
            back.result(0).replace_all_uses_with(fused)
            back.get_parent_block().remove_op(back)
            return fused
    return fused.transpose(HEADS_FIRST)


def reader_of(value: Value, op: Any) -> Any:
    """The op that reads it, on the way back from `op` through first operands."""
    while not op.operand_source(0).is_same(value):
        op = op.operand_source(0).get_defining_op()
    return op


def suits_kernel(q: Value, k: Value, v: Value, mask: Optional[Value], scores: Value) -> bool:
    """An open batch or length may be 1 in one of them only, and the kernel then broadcasts it. Heads must be known."""
    return (
        q.ndim == k.ndim == v.ndim == 4
        and q.shape[:2] == k.shape[:2]
        and k.shape == v.shape
        and q.shape[1] != OPEN
        and 0 < q.shape[3] == k.shape[3] <= 128
        and scores.dtype == k.dtype == v.dtype
        and (mask is None or (mask.ndim == 4 and mask.dtype == k.dtype))
        and suits_mask(mask, [*q.shape[:3], k.shape[2]])
    )


def draws_slowly() -> bool:
    index = int(paddle.get_device().partition(":")[2])
    return any(each.visible_as == index and each.kernel_style == "cpu" for each in _native.devices())


def attention(out: Value, is_undisturbed: Callable[[Any], bool]) -> Optional[Value]:
    """dropout(softmax(q k' * scale + mask)) v, on [batch, heads, tokens, size]."""
    if not (second := maker(out, "matmul", private=False)) or any(transposes(second)):
        return None
    weights, v, dropout = uncast(second.operand_source(0)), second.operand_source(1), 0.0
    if op := maker(weights, "dropout"):
        form, p = op.attrs(), number(op.operand_source(2))
        if p is None or form["fix_seed"] or op.operand_source(1).initialized() or form["mode"] != "upscale_in_train":
            return None
        weights, dropout = uncast(op.operand_source(0)), 0.0 if form["is_test"] else p
    if not (softmax := maker(weights, "softmax")) or softmax.attrs()["axis"] not in (-1, 3):
        return None
    scores, mask = uncast(softmax.operand_source(0)), None
    if op := maker(scores, "add"):
        scores, mask = op.operands_source()
    scores, outer = unscaled(scores)
    if not (first := maker(scores, "matmul")) or transposes(first) != (False, True):
        return None
    (q, inner), k = unscaled_query(first.operand_source(0)), first.operand_source(1)
    if not (is_undisturbed(reader_of(q, first)) and suits_kernel(q, k, v, mask, scores)):
        return None
    if dropout >= 1 or (dropout > 0 and draws_slowly()):  # the fused op draws each number three times
        return None
    factor = inner * outer * math.sqrt(q.shape[3])
    factor = 1 if math.isclose(factor, 1, rel_tol=1e-6) else factor
    q, k, v = (heads_second(each, is_undisturbed) for each in (q, k, v))
    return heads_first(flash(q.astype(k.dtype), k, v, mask, dropout, False, factor), out)


def linear(out: Value, is_undisturbed: Callable[[Any], bool]) -> Optional[Value]:
    """x w + bias."""
    if not (add := maker(out, "add", private=False)) or not (product := maker(add.operand_source(0), "matmul")):
        return None
    (x, weights), bias = product.operands_source(), add.operand_source(1)
    fits = x.ndim >= 2 and weights.ndim == 2 and bias.shape == out.shape[-1:] == product.result(0).shape[-1:]
    if not fits or transposes(product)[0] or min(weights.shape) <= 0 or not x.dtype == weights.dtype == bias.dtype:
        return None
    if not is_undisturbed(product):
        return None
    fused: Any = _C_ops.fused_gemm_epilogue
    return fused(x, weights, bias, False, transposes(product)[1], "none")[0]


def guard_attention(program: Any) -> None:
    """The flash gradient reads its operands and its result, where that of products reads only copies. So it gets copies
    of those that may change before it runs."""
    ops = [
        op for op in program.global_block().ops if op.name() == "pd_op.flash_attn" and not op.result(0).stop_gradient
    ]
    with paddle.static.program_guard(program), paddle.amp.auto_cast(enable=False):
        for op in ops:
            paddle.pir.set_insertion_point(op)
            for operand in op.operands():
                if operand.source().initialized() and may_change(operand.source()):
                    operand.set_source(paddle.assign(operand.source()))
            if may_change(out := op.result(0)):
                paddle.pir.set_insertion_point_after(op)
                copy = paddle.assign(out)
                out.replace_all_uses_with(copy)
                copy.get_defining_op().operand(0).set_source(out)
        paddle.pir.reset_insertion_point_to_end()
