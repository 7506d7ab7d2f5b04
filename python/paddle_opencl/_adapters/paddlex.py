"""PaddleX, and so PaddleOCR, knows its devices from lists, and has a branch for each. Ours takes the GPU's."""

import sys
from importlib import import_module
from typing import Any
from unittest.mock import patch

import paddle

from paddle_opencl._adapters._patching import DEVICE, Function, place_at, wraps, wraps_everywhere

RUNNERS = "paddlex.inference.models.runners.paddle_static"
RUN_MODES = ("paddle", "paddle_fp32", "paddle_fp16")


def adapt_inference() -> None:
    import_module(f"{RUNNERS}.config.pp_option").PaddlePredictorOption.SUPPORT_DEVICE += (DEVICE,)

    @wraps(import_module(f"{RUNNERS}.runner").PaddleStaticRunner, "_create")
    def create(original: Function, runner: Any) -> Any:
        settings = runner._config
        if settings["device_type"] not in (DEVICE, "gpu"):
            return original(runner)
        place_at(settings.get("device_id") or 0)  # raises if there is none
        if settings["run_mode"] not in RUN_MODES:
            raise ValueError(f"run_mode must be one of {RUN_MODES} on {DEVICE}, but is {settings['run_mode']!r}")
        with patch.dict(settings, device_type="gpu"):
            return original(runner)

    @wraps_everywhere(import_module("paddlex.inference.utils.misc").is_bfloat16_available)
    def is_bfloat16_available(original: Function, device: Any) -> Any:
        return original((device or paddle.get_device()).replace(DEVICE, "gpu"))


def adapt_training() -> None:
    """PaddleX starts a suite's own tools, which then have to take this device for a GPU."""
    on_gpu = False

    def get_device(original: Function, self: Any, using_device_number: Any = None) -> str:
        nonlocal on_gpu
        device: str = original(self, using_device_number).lower().replace(DEVICE, "gpu")
        on_gpu = device.startswith("gpu")
        return device

    base = import_module("paddlex.modules.base")
    for kind in (base.BaseTrainer, base.BaseEvaluator, base.BaseExportor):
        wraps(kind, "get_device")(get_device)

    @wraps(import_module("paddlex.repo_apis.base").BaseRunner, "run_cmd")
    def run_cmd(original: Function, self: Any, cmd: list[Any], *args: Any, **kwargs: Any) -> Any:
        if on_gpu and cmd[0] == sys.executable:
            cmd = [sys.executable, "-m", "paddle_opencl", "run", *cmd[1:]]
        return original(self, cmd, *args, **kwargs)


def apply() -> None:
    import_module("paddlex.utils.device").SUPPORTED_DEVICE_TYPE.append(DEVICE)
    adapt_inference()
    adapt_training()
