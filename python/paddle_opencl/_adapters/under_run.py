"""What differs under `python -m paddle_opencl run`: a program that asks whether it has CUDA is told that it has."""

import sys
from pathlib import Path
from typing import Any

import paddle

import _paddle_opencl_run
from _paddle_opencl_startup import LIBRARIES
from paddle_opencl._adapters._patching import (
    DEVICE,
    Function,
    device_count,
    ends_graphs,
    is_ours,
    wraps,
    wraps_everywhere,
)

# These know the device by its name, and would call CUDA's own kernels if they were misled.
TOLD_THE_TRUTH = {*LIBRARIES, "paddle_opencl", "_paddle_opencl_hooks"}
# Between two graphs, the default to_static makes a program's calls through this.
SOT_RELAY = ("paddle.jit.sot.opcode_translator.executor.variables.basic", "__call__")


def is_misled(depth: int = 3) -> bool:
    """Whether the caller of a wrapped function is. Its frame lies beyond this, the wrapper's and `disguised`'s."""
    caller = sys._getframe(depth)
    if (caller.f_globals.get("__name__"), caller.f_code.co_name) == SOT_RELAY:
        caller = sys._getframe(depth + 1)
    return caller.f_globals.get("__name__", "").partition(".")[0] not in TOLD_THE_TRUTH


def answering(answer: Any) -> Function:
    return lambda original: answer if is_misled() else original()


def claim_cuda() -> None:
    wraps_everywhere(paddle.is_compiled_with_cuda)(answering(True))
    # Versions older than any real one keep a program away from what only CUDA can do.
    wraps_everywhere(paddle.get_cudnn_version)(answering(0))
    wraps(paddle.version, "cuda")(answering("0.0"))
    wraps(paddle.version, "cudnn")(answering("0.0.0"))

    @wraps_everywhere(paddle.get_device)
    def get_device(original: Function, *args: Any, **kwargs: Any) -> Any:
        device = original(*args, **kwargs)
        return device.replace(DEVICE, "gpu") if isinstance(device, str) and is_misled() else device

    @wraps(paddle.base.core.Place, "is_gpu_place")
    def is_gpu_place(original: Function, place: Any) -> bool:
        return is_ours(place) and is_misled()

    # The default to_static would otherwise ask these for itself, while it builds a graph.
    ends_graphs(paddle.is_compiled_with_cuda, paddle.get_cudnn_version, paddle.get_device)
    paddle.Tensor.is_cuda = property(lambda tensor: is_ours(tensor.place) and is_misled(depth=2))


def with_saved_suffix(original: Function, config: Any, *args: Any) -> None:
    """Suites from before Paddle 3 ask for the `.pdmodel` that their export has saved as `.json`."""
    if args and isinstance(file := args[0], str) and file.endswith(".pdmodel") and not Path(file).exists():
        saved = Path(file).with_suffix(".json")
        args = (str(saved) if saved.exists() else file, *args[1:])
    original(config, *args)


def apply() -> None:
    if _paddle_opencl_run.is_active() and device_count():
        _paddle_opencl_run.record_at_exit()
        claim_cuda()
        wraps(paddle.inference.Config, "__init__")(with_saved_suffix)
