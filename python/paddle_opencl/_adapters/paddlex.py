"""PaddleX, and so PaddleOCR, knows its devices from lists, and has a branch for each."""

from importlib import import_module
from typing import Any

import paddle

from paddle_opencl._adapters._patching import DEVICE, Function, use_device, wraps

RUNNERS = "paddlex.inference.models.runners.paddle_static"


def apply() -> None:
    import_module("paddlex.utils.device").SUPPORTED_DEVICE_TYPE.append(DEVICE)
    import_module(f"{RUNNERS}.config.pp_option").PaddlePredictorOption.SUPPORT_DEVICE += (DEVICE,)
    runners = import_module(f"{RUNNERS}.runner")

    @wraps(runners.PaddleStaticRunner, "_create")
    def create(original: Function, runner: Any) -> Any:
        settings = runner._config
        if settings["device_type"] != DEVICE:
            return original(runner)
        if settings["run_mode"] != "paddle":
            raise ValueError(f"run_mode must be 'paddle' on {DEVICE}, but is {settings['run_mode']!r}")
        files = runners.get_model_paths(runner.model_dir, runner.model_file_prefix)
        if "paddle" not in files:
            raise FileNotFoundError(f"{runner.model_dir} holds no Paddle model")
        config = paddle.inference.Config(*map(str, files["paddle"]))
        use_device(config, settings.get("device_id") or 0, settings.get("enable_new_ir", True))
        config.enable_memory_optim()
        config.disable_glog_info()
        for name in settings.get("delete_pass", []):
            config.delete_pass(name)
        return paddle.inference.create_predictor(config)
