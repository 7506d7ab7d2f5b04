"""What the ops of a static program share and write."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import paddle
from paddle.autograd.backward_utils import ValueSet


def ops_in(block: Any) -> Iterator[Any]:
    """With those in the blocks of its branches and loops."""
    for op in block.ops:
        yield op
        for inner in op.blocks():
            yield from ops_in(inner)


def shared_operands(op: Any) -> dict[int, int]:
    """For each result that lies in an operand's storage, the position of that operand."""
    if op.name() == "pd_op.share_data_":
        return {0: 0}
    return dict(paddle.base.core.pir.get_op_inplace_info(op)) if op.name().endswith("_") else {}


def storage_of(value: Any) -> Any:
    if not value.initialized() or (op := value.get_defining_op()) is None:
        return value
    for result, operand in shared_operands(op).items():
        if op.result(result).is_same(value):
            return storage_of(op.operand_source(operand))
    return value


def written_by(op: Any) -> Iterator[Any]:
    for block in op.blocks():
        written = ValueSet([each for inner in block.ops for each in written_by(inner)])
        yield from written
        for position, variable in enumerate(block.args(), 1):  # a loop's variables start as the operands after its test
            if variable in written:
                yield storage_of(op.operand_source(position))
    if op.name() not in ("pd_op.share_data_", "pd_op.batch_norm_"):  # only batch norm reads its statistics
        yield from (storage_of(op.operand_source(operand)) for operand in shared_operands(op).values())


def written_in(program: Any) -> ValueSet:
    return ValueSet([each for op in program.global_block().ops for each in written_by(op)])
