"""Which programs mean the same in the new IR. What is not known to survive stays in the old one."""

from __future__ import annotations

from collections.abc import Callable

from paddle_opencl._pdmodel.known_forms import KNOWN
from paddle_opencl._pdmodel.program import Op, Program, attributes_of
from paddle_opencl._pdmodel.upgrade import has_exact_value

# These speak to other libraries than ours, or say only where a result lies.
IGNORED = {"force_cpu", "force_fp32_output", "mkldnn_data_type", "use_cudnn", "use_mkldnn", "use_quantizer"}
IGNORED |= {"Scale_out", "Scale_x", "Scale_y"}


def infers(op: Op) -> bool:
    known = op.attributes()
    return bool(known.get("use_global_stats") or (known.get("is_test") and not known.get("trainable_statistics")))


def counts_boxes(op: Op) -> bool:
    """Otherwise the counts travel beside the tensor, which only the old IR does."""
    return "RoisNum" in op.inputs


# What a default value, or an absent input, would break.
CONDITIONS: dict[str, Callable[[Op], bool]] = {
    **dict.fromkeys(["batch_norm", "dropout"], infers),
    **dict.fromkeys(["distribute_fpn_proposals", "roi_align", "roi_pool"], counts_boxes),
    **dict.fromkeys(["fill_constant", "fill_constant_batch_size_like"], has_exact_value),
    "conditional_block": lambda op: op["is_scalar_condition"],
    "feed": lambda op: op.block.variable(op.outputs["Out"][0]).type.dense_tensor.legacy_lod_level == 0,
    "multiclass_nms3": lambda op: len(op.shape("Scores")) == 3 or counts_boxes(op),
    "rnn": lambda op: op["is_test"] or op["dropout_prob"] == 0,
    "unique": lambda op: op["is_sorted"],
}


def features(op: Op) -> set[str]:
    """In the words of `KNOWN`."""
    defined = attributes_of(op.kind)
    found = {name for name, value in op.attributes().items() if value != defined[name].default} - IGNORED
    for slot, names in op.inputs.items():
        found.discard(slot.removeprefix("@"))
        has_array = any(op.block.variable(name).type.HasField("tensor_array") for name in names)
        found.add(f"{slot}[]" if has_array else slot)
    return found | {"in_place"} if op.reads() & op.writes() else found


def op_survives(op: Op) -> bool:
    return (
        op.kind in KNOWN and features(op) <= KNOWN[op.kind] and (op.kind not in CONDITIONS or CONDITIONS[op.kind](op))
    )


def keeps_state(ops: list[Op]) -> bool:
    """The new IR forgets what a run writes to a weight. The ops inside a block answer for it."""
    writers = (op for op in ops if op.kind not in ("while", "conditional_block") and not infers(op))
    written = {name for op in writers for name in op.writes() if op.block.variable(name).persistable}
    return any(written & op.reads() for op in ops)


def writes_through_an_alias(ops: list[Op]) -> bool:
    """`share_data` gives memory a second name, and the new IR does not carry a later write from one to the other."""
    shared: set[str] = set()
    for op in ops:
        if op.writes() & shared:
            return True
        if op.kind == "share_data":
            shared |= op.reads() | op.writes()
    return False


def survives(program: Program) -> bool:
    ops = list(program.ops())
    return all(map(op_survives, ops)) and not keeps_state(ops) and not writes_through_an_alias(ops)
