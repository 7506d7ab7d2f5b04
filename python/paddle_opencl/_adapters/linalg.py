"""lstsq refuses to run while a custom device is current. It runs on the CPU, as ops without a kernel do."""

from typing import Any

import paddle

from paddle_opencl._adapters._patching import Function, is_current, wraps


def lstsq(original: Function, x: Any, y: Any, *args: Any, **kwargs: Any) -> Any:
    if not is_current():
        return original(x, y, *args, **kwargs)
    with paddle.device.device_guard("cpu"):
        if not paddle.in_dynamic_mode():
            return original(x, y, *args, **kwargs)
        results = original(x.cpu(), y.cpu(), *args, **kwargs)
    return tuple(each.to(x.place) if each._is_initialized() else each for each in results)


def apply() -> None:
    for owner in (paddle.linalg, paddle.tensor, paddle.tensor.linalg, paddle.Tensor):
        wraps(owner, "lstsq")(lstsq)
