"""Paddle's distributed engine lists devices by name in a few places."""

from importlib import import_module
from typing import Any

import paddle

from paddle_opencl import _native
from paddle_opencl._adapters._patching import DEVICE, Function, holds, is_current, wraps, wraps_everywhere

ALIGNMENT = 256  # of Paddle's pool, in bytes
NCCL_WITH_AVERAGES = 21000
FLEET = "paddle.distributed.fleet"
SHARDING = f"{FLEET}.meta_parallel.sharding"


def to_device(original: Function, x: Any, dev_id: int, blocking: bool = True) -> Any:
    return x._copy_to(paddle.CustomPlace(DEVICE, dev_id), blocking) if is_current() else original(x, dev_id, blocking)


def clip(original: Function, clipper: Any, pairs: list[tuple[Any, Any]]) -> Any:
    """It has no factor for bfloat16 gradients, so it is given them as float32."""
    narrow = [grad is not None and grad.dtype == paddle.bfloat16 and holds(grad) for _, grad in pairs]
    if not any(narrow):
        return original(clipper, pairs)
    clipped = original(
        clipper, [(weight, grad.astype("float32") if widen else grad) for (weight, grad), widen in zip(pairs, narrow)]
    )
    for (_, grad), (_, wide), widened in zip(pairs, clipped, narrow):
        if widened:
            paddle.assign(wide.astype("bfloat16"), grad)
    return pairs


def with_averages(original: Function, group: Any, *args: Any, **kwargs: Any) -> Any:
    """Paddle hands custom devices no average, so it travels as a sum."""
    ops = paddle.base.core.ReduceOp

    def as_sum(value: Any) -> Any:
        return ops.SUM if isinstance(value, ops) else value

    if not is_current() or not any(isinstance(each, ops) and each == ops.AVG for each in (*args, *kwargs.values())):
        return original(group, *args, **kwargs)
    _native.table("average", 1)
    try:
        return original(group, *map(as_sum, args), **{name: as_sum(value) for name, value in kwargs.items()})
    finally:
        _native.table("average", 0)


def nccl_version() -> int:
    """Averages are offered by NCCL's version, which this build cannot even be asked for."""
    return NCCL_WITH_AVERAGES if is_current() else 0


def apply() -> None:
    for name in dir(paddle.base.core.ProcessGroupCustom):
        if name.startswith(("reduce", "all_reduce")):
            wraps(paddle.base.core.ProcessGroupCustom, name)(with_averages)
    paddle.base.core.nccl_version = nccl_version
    wraps("paddle.distributed.communication.reduce", "is_avg_reduce_op_supported")(
        lambda original: is_current() or original()
    )
    for module in (
        "paddle.optimizer.fusion_utils",
        f"{FLEET}.utils.tensor_fusion_helper",
        f"{SHARDING}.group_sharded_stage3",
    ):
        import_module(module).alignment[DEVICE] = ALIGNMENT
    wraps_everywhere(import_module(f"{SHARDING}.group_sharded_utils").cvt_to_device)(to_device)
    optimizers = import_module(f"{FLEET}.meta_optimizers.dygraph_optimizer.hybrid_parallel_optimizer")
    wraps(optimizers.HybridParallelClipGrad, "_dygraph_clip")(clip)
