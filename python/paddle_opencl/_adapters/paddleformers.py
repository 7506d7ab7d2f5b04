"""PaddleFormers' command line takes every device that it does not know for NVIDIA's."""

from typing import Any

import paddle

from paddle_opencl._adapters._patching import DEVICE, Function, is_current, wraps


def apply() -> None:
    from paddleformers.cli import cli

    @wraps(cli, "main")
    def main(original: Function) -> Any:
        if is_current():  # it launches a process for each of these
            wraps("GPUtil", "getGPUs")(lambda _: range(paddle.base.core.get_custom_device_count(DEVICE)))
        return original()
