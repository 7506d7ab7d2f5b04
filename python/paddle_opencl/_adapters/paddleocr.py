"""PaddleOCR reads its `precision` only for TensorRT."""

from typing import Any

from paddle_opencl._adapters._patching import DEVICE, Function, wraps


def apply() -> None:
    @wraps("paddleocr._common_args", "_build_paddle_static_engine_config")
    def engine_config(original: Function, arguments: dict[str, Any], device_type: str) -> Any:
        is_half = device_type == DEVICE and arguments["pptrt_precision"] == "fp16"
        return original(arguments, device_type) | ({"run_mode": "paddle_fp16"} if is_half else {})
