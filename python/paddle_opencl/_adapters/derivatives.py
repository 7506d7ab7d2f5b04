"""In a graph, the second derivative of `abs` has no term for its input, which a complex one needs."""

from typing import Any

import paddle

from paddle_opencl._adapters._patching import Function, is_current, wraps


def apply() -> None:
    @wraps(paddle.framework.core, "call_vjp")
    def gradient(original: Function, op: Any, inputs: Any, outputs: Any, gradients: Any, unwanted: Any) -> Any:
        if op.name() != "pd_op.abs" or not paddle.is_complex(inputs[0][0]) or unwanted[0][0] or not is_current():
            return original(op, inputs, outputs, gradients, unwanted)
        [[z]], [[size]], [[dy]] = inputs, outputs, gradients
        ops: Any = paddle._C_ops
        nonzero = ops.add(size, ops.cast(ops.logical_not(size), size.dtype))
        return [[ops.multiply(ops.divide(z, ops.cast(nonzero, z.dtype)), ops.cast(dy, z.dtype))]]
