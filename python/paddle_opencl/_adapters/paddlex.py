"""PaddleX, and so PaddleOCR, knows its devices from lists, and has a branch for each. Ours takes the GPU's."""

from importlib import import_module
from typing import Any
from unittest.mock import patch

import paddle

from paddle_opencl._adapters._patching import DEVICE, Function, place_at, wraps, wraps_everywhere

RUNNERS = "paddlex.inference.models.runners.paddle_static"
# Our passes take the place of TensorRT's. A quantised model needs no mode to run in int8.
RUN_MODES = dict.fromkeys(["paddle", "paddle_fp32", "trt_fp32", "trt_int8"], "paddle")
RUN_MODES |= dict.fromkeys(["paddle_fp16", "trt_fp16"], "paddle_fp16")


def apply() -> None:
    import_module("paddlex.utils.device").SUPPORTED_DEVICE_TYPE.append(DEVICE)
    import_module(f"{RUNNERS}.config.pp_option").PaddlePredictorOption.SUPPORT_DEVICE += (DEVICE,)

    @wraps(f"{RUNNERS}.runner", "resolve_paddle_static_engine_config")
    def resolve(original: Function, model_name: str, config: dict[str, Any]) -> Any:
        if config.get("device_type") in (DEVICE, "gpu") and config.get("run_mode") in RUN_MODES:
            config = config | {"run_mode": RUN_MODES[config["run_mode"]]}
        return original(model_name, config)

    @wraps(import_module(f"{RUNNERS}.runner").PaddleStaticRunner, "_create")
    def create(original: Function, runner: Any) -> Any:
        settings = runner._config
        if settings["device_type"] not in (DEVICE, "gpu"):
            return original(runner)
        place_at(settings.get("device_id") or 0)  # raises if there is none
        if settings["run_mode"] not in RUN_MODES:
            raise ValueError(f"run_mode must be one of {list(RUN_MODES)} on {DEVICE}, but is {settings['run_mode']!r}")
        with patch.dict(settings, device_type="gpu"):
            return original(runner)

    @wraps_everywhere(import_module("paddlex.inference.utils.misc").is_bfloat16_available)
    def is_bfloat16_available(original: Function, device: Any) -> Any:
        return original((device or paddle.get_device()).replace(DEVICE, "gpu"))
