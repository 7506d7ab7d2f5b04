"""RapidOCR's Paddle engine has switches for CUDA and NPUs. With both off, it now follows Paddle's current device."""

from typing import Any

import paddle

from paddle_opencl._adapters._patching import Function, is_current, wraps


def apply() -> None:
    from rapidocr.inference_engine.paddle.device_config import DeviceConfig

    @wraps(DeviceConfig, "setup_device")
    def setup_device(original: Function, config: Any) -> Any:
        if config.use_cuda or config.use_npu or not is_current():
            return original(config)
        config.infer_opts.enable_use_gpu(0, int(paddle.get_device().partition(":")[2]))
        return config.infer_opts
