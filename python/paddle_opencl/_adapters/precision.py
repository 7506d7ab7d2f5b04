"""Paddle allows bfloat16 auto_cast on four custom devices by name, quantised weights on some NVIDIA cards, and loss
scaling only after a float16 auto_cast."""

from typing import Any

import paddle
from paddle.amp.auto_cast import amp_global_state

from paddle_opencl._adapters._patching import DEVICE, Function, holds, is_current, wraps


def on_the_device(original: Function, x: Any, *args: Any) -> Any:
    """The CPU would quantise into CUDA's layout, which our kernels cannot read, and it cannot unpack ours."""
    if holds(x) or not is_current():
        return original(x, *args)
    results = original(x.to(paddle.get_device()), *args)
    return paddle.utils.map_structure(lambda each: each.to(x.place), results)


def scale(original: Function, scaler: Any, var: Any) -> Any:
    """Paddle would turn the scaler off for good, and so apply the steps that overflow, as a float16 model's do."""
    state = amp_global_state()
    if state.amp_dtype != "float32" or not holds(var):
        return original(scaler, var)
    state.amp_dtype = "float16"
    try:
        return original(scaler, var)
    finally:
        state.amp_dtype = "float32"


def apply() -> None:
    wraps(paddle.amp.AmpScaler, "scale")(scale)

    @wraps("paddle.amp.auto_cast", "_is_custom_device_bfloat16_supported")
    def supported(original: Function) -> bool:
        return is_current() or original()

    # The kernels ignore it, but Paddle refuses their gradient for most values.
    @wraps("paddle.nn.quant.quantized_linear", "_get_arch_info")
    def architecture(original: Function) -> int:
        return 80 if is_current() else original()

    # Every to_static under auto_cast would warn of these two, which Paddle calls only under CUDA.
    @wraps("paddle.static.amp.fp16_lists", "_get_sys_unsupported_list")
    def unsupported(original: Function, dtype: str) -> Any:
        device, lacking, known = original(dtype)
        return device, lacking - {"linear_v2", "resnet_unit"} if device == DEVICE else lacking, known

    for name in ("weight_quantize", "weight_dequantize"):
        wraps(paddle._C_ops, name)(on_the_device)
