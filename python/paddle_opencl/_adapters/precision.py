"""Paddle allows bfloat16 auto_cast on four custom devices by name, and quantised weights on some NVIDIA cards."""

from paddle_opencl._adapters._patching import Function, is_current, wraps


def apply() -> None:
    @wraps("paddle.amp.auto_cast", "_is_custom_device_bfloat16_supported")
    def supported(original: Function) -> bool:
        return is_current() or original()

    # The kernels ignore it, but Paddle refuses their gradient for most values.
    @wraps("paddle.nn.quant.quantized_linear", "_get_arch_info")
    def architecture(original: Function) -> int:
        return 80 if is_current() else original()
