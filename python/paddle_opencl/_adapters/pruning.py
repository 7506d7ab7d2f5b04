"""When it saves a model, Paddle drops each op whose result nothing reads. So `paddle.assign(new, cache)` is lost,
though the cache is read later, or by the next run."""

from __future__ import annotations

from typing import Any

from paddle.autograd.backward_utils import ValueSet, get_real_op_inputs

from paddle_opencl._adapters._aliases import storage_of, written_by, written_in
from paddle_opencl._adapters._patching import Function, is_current, wraps


def ops_of_inference(ops: list[Any], feeds: ValueSet) -> list[Any]:
    """Without those that need a gradient or an input that is not saved, as a metric's do, and without the optimizer
    and all that follows it."""
    kept, unknown, gradients = [], ValueSet(), ValueSet()
    for op in ops:
        operands = get_real_op_inputs(op)
        is_other_input = op.name() == "pd_op.data" and op.result(0) not in feeds and not op.result(0).persistable
        if op.name().endswith("_grad") or any(each in gradients for each in operands):
            if any(each.persistable for each in written_by(op)):
                break
            gradients.update(op.results())
        elif is_other_input or any(each in unknown for each in operands):
            unknown.update(op.results())
        else:
            kept.append(op)
    return kept


def needed_ops(ops: list[Any], feeds: ValueSet, targets: list[Any]) -> set[int]:
    writes = {op.id(): list(written_by(op)) for op in ops_of_inference(ops, feeds)}
    lasting = ValueSet(feeds)  # storage that the caller or the next run reads
    while True:
        needed, values, read = set(), ValueSet(targets), ValueSet([*lasting, *map(storage_of, targets)])
        for op in reversed(ops):
            if any(each in values for each in op.results()) or any(each in read for each in writes.get(op.id(), ())):
                needed.add(op.id())
                values.update(operands := [each for each in get_real_op_inputs(op) if each.initialized()])
                read.update([storage_of(each) for each in operands])
        if not (state := [each for each in read if each.persistable and each not in lasting]):
            return needed
        lasting.update(state)


def prune(original: Function, program: Any, feed_vars: list[Any], target_vars: list[Any]) -> None:
    ops, feeds = program.global_block().ops, ValueSet(feed_vars)
    if not is_current() or len(written_in(program)) == 0:
        original(program, feed_vars, target_vars)
        return
    needed = needed_ops(ops, feeds, target_vars)
    for op in reversed(ops):
        if op.id() not in needed and not any(each in feeds for each in op.results()):
            program.global_block().remove_op(op)


def apply() -> None:
    wraps("paddle.static.pir_io", "pir_prune_with_input")(prune)
