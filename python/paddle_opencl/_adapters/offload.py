"""Pinned memory, and offloading to it. Copies pass through pinned memory of the plugin's own, so any CPU tensor will do
for a pinned one."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType
from typing import Any

import paddle
from paddle.base import core

from paddle_opencl._adapters._patching import DEVICE, Function, holds, is_current, wraps

LOADS = "paddle.incubate.tensor.manipulation"
# Their functions take `pin_memory=`.
MAKERS = ("paddle.tensor.creation", "paddle.tensor.random", "paddle.audio.functional.window")


class PinnedPlaces(type):
    def __call__(cls) -> Any:
        return core.CPUPlace()

    def __instancecheck__(cls, place: object) -> bool:
        return is_current() and isinstance(place, core.CPUPlace)


class OurPlaces(type):
    def __instancecheck__(cls, place: object) -> bool:
        return str(place).startswith(f"Place({DEVICE}:")


class Task:
    """An offload has ended when it returns. A reload is queued, and so comes before any use of its result."""

    def is_completed(self) -> bool:
        return True

    def cpu_wait(self) -> None:
        pass

    cuda_wait = cuda_synchronize = wait = synchronize = cpu_wait


class Loader:
    def offload(self, target: Any, source: Any) -> Task:
        source._copy_to(core.CPUPlace(), True)._share_underline_tensor_to(target)
        return Task()

    def reload(self, target: Any, source: Any) -> Task:
        source._copy_to(paddle.framework._current_expected_place(), False)._share_underline_tensor_to(target)
        return Task()

    def offload_with_offset(self, target: Any, source: Any, target_offset: int, source_offset: int, size: int) -> Task:
        for name, tensor, offset in (("source", source, source_offset), ("destination", target, target_offset)):
            if not 0 <= offset <= offset + size <= tensor.size:
                raise ValueError(f"{size} elements from {offset} do not fit a {name} of {tensor.size}")
        if size:
            part = source.detach().reshape([-1])[source_offset : source_offset + size]._copy_to(target.place, True)
            with paddle.base.framework._dygraph_place_guard(target.place):
                paddle.assign(part, target._slice(target_offset, target_offset + size))
        return Task()


def apply() -> None:
    if DEVICE not in paddle.device.get_all_custom_device_type():
        return
    wraps(core.CUDAPinnedPlace, "__new__")(lambda original, cls: core.CPUPlace() if is_current() else original(cls))
    # These know pinned places for two devices. There ours stands in for one that this build of Paddle lacks.
    their_core = ModuleType(core.__name__)
    vars(their_core).update(
        vars(core), XPUPlace=OurPlaces("Place", (), {}), XPUPinnedPlace=PinnedPlaces("Place", (), {})
    )
    for name in MAKERS:
        vars(import_module(name)).update(core=their_core)

    @wraps(paddle.Tensor, "pin_memory")
    def pin_memory(original: Function, tensor: Any, blocking: bool = True) -> Any:
        if not holds(tensor):
            return tensor if is_current() and tensor.place.is_cpu_place() else original(tensor, blocking)
        pinned = tensor._copy_to(core.CPUPlace(), True)
        pinned.stop_gradient, pinned.persistable = tensor.stop_gradient, tensor.persistable
        return pinned

    @wraps(LOADS, "create_async_load")
    def create_async_load(original: Function) -> Any:
        return Loader() if is_current() else original()

    @wraps(LOADS, "async_offload")
    def async_offload(original: Function, src_tensor: Any, async_load: Any) -> Any:
        if not isinstance(async_load, Loader):
            return original(src_tensor, async_load)
        return import_module(LOADS)._load_reload_impl(src_tensor, async_load.offload)
