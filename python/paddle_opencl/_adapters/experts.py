"""On CUDA, moe_combine_grad leaves the features of the weights' gradient for its caller to sum, and ERNIE's layers
call it by hand. Our kernel sums them, or else the gradient of moe_combine would have the wrong shape."""

from typing import Any

import paddle

from paddle_opencl._adapters._patching import Function, holds, wraps


def combine_grad(original: Function, x: Any, combine_weights: Any, scatter_index: Any, y_grad: Any) -> Any:
    results = original(x, combine_weights, scatter_index, y_grad)
    if not holds(x):
        return results
    with paddle.no_grad(), paddle.amp.auto_cast(enable=False):
        rows = paddle.gather_nd(x, scatter_index.reshape([*combine_weights.shape, 1]))
        return results[0], rows * y_grad.unsqueeze(1)


def apply() -> None:
    wraps(paddle._C_ops, "moe_combine_grad")(combine_grad)
