"""A predictor that asks for a GPU, or for TensorRT on one, gets this device and its passes."""

from __future__ import annotations

import weakref
from dataclasses import dataclass, replace
from typing import Any

from paddle.inference import Config, PrecisionType

from paddle_opencl._adapters._patching import DEVICE, Function, device_count, place_at, wraps

NARROW = (PrecisionType.Half, PrecisionType.Bfloat16)
# Our kernels take any shape, and need none of these.
TENSORRT_OPTIONS = [
    "collect_shape_range_info",
    "enable_tensorrt_memory_optim",
    "enable_tuned_tensorrt_dynamic_shape",
    "set_trt_dynamic_shape_info",
]


@dataclass(frozen=True)
class Request:
    index: int
    precision: Any


# A Config cannot leave a custom device as it can a GPU, so it is given this one only when a predictor is made.
requests: weakref.WeakKeyDictionary[Any, Request] = weakref.WeakKeyDictionary()


def granted(config: Any) -> Any:
    if (request := requests.get(config)) is None:
        return config
    config = Config(config)
    config.enable_custom_device(DEVICE, request.index, request.precision)
    config.disable_onednn()
    return config


def narrow_or(precision: Any, otherwise: Any) -> Any:
    """A quantised model brings its own scales, so int8 asks for nothing."""
    return precision if precision in NARROW else otherwise


def apply() -> None:
    if not device_count():
        return

    @wraps(Config, "__init__")
    def copy(original: Function, self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        if args and isinstance(args[0], Config) and args[0] in requests:
            requests[self] = requests[args[0]]

    @wraps(Config, "enable_use_gpu")
    def enable_use_gpu(
        original: Function, self: Any, memory_pool_init_size_mb: int, device_id: int = 0, precision_mode: Any = None
    ) -> None:
        requests[self] = Request(place_at(device_id).get_device_id(), narrow_or(precision_mode, PrecisionType.Float32))

    @wraps(Config, "enable_tensorrt_engine")
    def enable_tensorrt_engine(original: Function, self: Any, *args: Any, **kwargs: Any) -> None:
        if (request := requests.get(self)) is None:
            return original(self, *args, **kwargs)  # type: ignore[no-any-return]
        precision = args[3] if len(args) > 3 else kwargs.get("precision_mode")
        requests[self] = replace(request, precision=narrow_or(precision, request.precision))
        return None

    def withdraw(original: Function, self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        requests.pop(self, None)

    def ignore(original: Function, self: Any, *args: Any, **kwargs: Any) -> None:
        if self not in requests:
            original(self, *args, **kwargs)

    for name in ("disable_gpu", "enable_custom_device"):
        wraps(Config, name)(withdraw)
    for name in TENSORRT_OPTIONS:
        wraps(Config, name)(ignore)
    wraps(Config, "use_gpu")(lambda original, self: self in requests)
    wraps(Config, "gpu_device_id")(lambda original, self: requests[self].index if self in requests else original(self))
