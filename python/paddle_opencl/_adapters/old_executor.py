"""The old IR's `Executor` orders ops by the names that they use, so a read may overtake a write through an alias."""

from typing import Any

import paddle

from paddle_opencl._adapters._patching import DEVICE, Function, wraps

IN_ORDER = "FLAGS_new_executor_sequential_run"


def run(original: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
    if not (isinstance(self.place, paddle.CustomPlace) and self.place.get_device_type() == DEVICE):
        return original(self, *args, **kwargs)
    flags = paddle.base.core.globals()
    before, flags[IN_ORDER] = flags[IN_ORDER], True
    try:
        return original(self, *args, **kwargs)
    finally:
        flags[IN_ORDER] = before


def apply() -> None:
    wraps(paddle.static.Executor, "_run_impl")(run)
