"""What paddle.device and tensors offer for CUDA: it works here too, or says that it does not."""

from __future__ import annotations

import ctypes
from typing import Any

import paddle

from paddle_opencl import _native
from paddle_opencl._adapters._patching import DEVICE, Function, is_current, lies_here, refuses, wraps, wraps_everywhere
from paddle_opencl._adapters.cuda import meant, named


def index_of(device: Any) -> int | None:
    """Of one of our devices, from any of Paddle's names for it."""
    if isinstance(device, int):
        return device if is_current() else None
    place = named(paddle.get_device() if device is None else device)
    return None if place is None else int(place.get_device_id())


def adapt_device_class() -> None:
    """`paddle.device(...)` and `Tensor.device` know a list of devices, and ask other places for methods they lack."""
    device = paddle.device.get_device_properties.__globals__.get("Device")
    if device is None or not hasattr(device, "_to_place"):
        return
    device._SUPPORTED_TYPES.add(DEVICE)
    core = paddle.base.core

    @wraps(device, "__new__")
    def new(original: Function, cls: Any, type: Any = None, index: int | None = None) -> Any:
        ours = index_of(type) if isinstance(type, core.Place) else None
        return original(cls, type, index) if ours is None else original(cls, DEVICE, ours)

    @wraps(device, "_to_place")
    def to_place(original: Function, self: Any) -> Any:
        return core.CustomPlace(DEVICE, self.index) if self.type == DEVICE else original(self)


def apply() -> None:
    if DEVICE not in paddle.device.get_all_custom_device_type():
        return
    adapt_device_class()

    def properties(original: Function, device: Any = None) -> Any:
        index = index_of(device)
        return original(device) if index is None else paddle.base.core.get_device_properties(DEVICE, index)

    wraps_everywhere(paddle.device.get_device_properties)(properties)
    wraps(paddle.device.cuda, "get_device_properties")(
        lambda original, device=None: properties(original, meant(device))
    )

    @wraps(paddle.device.Event, "__init__")
    def timed_event(original: Function, event: Any, *args: Any, **kwargs: Any) -> None:
        """Paddle does not pass `enable_timing` on, and its own examples time events without it."""
        original(event, *args, **kwargs)
        if index_of(event.device) is not None:
            _native.table("keep_time", ctypes.c_void_p(event.event_base.raw_event))

    @wraps(paddle.device.Event, "elapsed_time")
    def elapsed_time(original: Function, start: Any, end_event: Any) -> float:
        events = start, end_event
        if any(index_of(event.device) is None for event in events):
            return float(original(*events))
        return float(_native.table("elapsed", *(ctypes.c_void_p(event.event_base.raw_event) for event in events))[0][0])

    def is_held(tensor: Any, *_: Any, **__: Any) -> bool:
        return lies_here(tensor)

    no_export = BufferError(f"DLPack cannot describe a tensor on {DEVICE}; export its .cpu(), or use paddle_opencl.h")
    for name in ("__dlpack__", "__dlpack_device__"):
        refuses(paddle.Tensor, name, no_export, is_held)
    refuses(
        paddle.base.core.DenseTensor,
        "_to_dlpack",
        no_export,
        lambda tensor, *_, **__: index_of(tensor._place()) is not None,
    )
