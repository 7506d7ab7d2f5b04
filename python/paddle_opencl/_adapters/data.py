"""DataLoader workers are forked, and so cannot use the device. They work on the CPU, and hand back arrays."""

from typing import Any

import paddle

from paddle_opencl._adapters._patching import Function, is_current, wraps


def apply() -> None:
    @wraps("paddle.io.dataloader.dataloader_iter", "_worker_loop")
    def work(original: Function, *args: Any, **kwargs: Any) -> None:
        if is_current():
            paddle.set_device("cpu")
            wraps("paddle.io.dataloader.worker", "_flatten_batch")(as_arrays)
        original(*args, **kwargs)


def as_arrays(flatten: Function, batch: Any) -> Any:
    fields, structure = flatten(batch)
    return [each.numpy() if isinstance(each, paddle.Tensor) else each for each in fields], structure
