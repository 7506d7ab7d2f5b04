"""Paddle's names for a GPU, and its functions for CUDA, mean this device."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from itertools import product
from typing import Any

import paddle
from paddle.base import core, framework

from paddle_opencl._adapters._patching import (
    DEVICE,
    Function,
    device_count,
    is_current,
    place_at,
    refuses,
    wraps,
    wraps_everywhere,
)

NAME = re.compile(rf"(?:Place\()?(?:gpu|cuda|{DEVICE})(?::(\d+))?\)?", re.IGNORECASE)
# Each has a form for the memory that is allocated, and one for what is reserved.
MEMORY_FIGURES = {
    "memory": core.device_memory_stat_current_value,
    "max_memory": core.device_memory_stat_peak_value,
    "reset_max_memory": core.device_memory_stat_reset_peak_value,
}


def own_index() -> int:
    """Of the device that the launcher has given this rank."""
    return int(os.environ.get(f"FLAGS_selected_{DEVICE}s", "0").partition(",")[0])


def named(device: Any) -> Any:
    """The place that a name such as "gpu:1" means, or None if that is not one of ours."""
    match = NAME.fullmatch(str(device).strip())
    return match and place_at(int(match[1]) if match[1] else own_index())


def meant(device: Any = None) -> Any:
    """The place that the `device` of a CUDA function means. Without one that is a GPU, even if the CPU is current."""
    if device is None:
        return framework._current_expected_place_() if is_current() else place_at(own_index())
    if place := place_at(device) if isinstance(device, int) else named(device):
        return place
    raise ValueError(f"{device} is not a GPU. Give an index, or a name such as 'gpu:0' or '{DEVICE}:0'")


def adapt_places() -> None:
    def from_name(original: Function, name: Any) -> Any:
        if not isinstance(name, str):
            return original(name)
        return paddle.CUDAPinnedPlace() if name == "gpu_pinned" and is_current() else named(name) or original(name)

    wraps_everywhere(paddle.device._convert_to_place)(from_name)
    wraps_everywhere(framework._get_paddle_place)(from_name)
    wraps(core.CUDAPlace, "__new__")(lambda original, cls, index: place_at(index))

    @wraps_everywhere(paddle.static.cuda_places)
    def cuda_places(original: Function, device_ids: Sequence[int] | int | None = None) -> list[Any]:
        indices = framework._custom_device_ids(DEVICE) if device_ids is None else device_ids
        return [place_at(index) for index in ([indices] if isinstance(indices, int) else indices)]

    @wraps(paddle.Tensor, "cuda")
    def tensor_cuda(original: Function, tensor: Any, device_id: int | None = None, blocking: bool = True) -> Any:
        return tensor.to(meant(device_id), blocking=blocking)


def adapt_memory() -> None:
    def figure(read: Function, kind: str) -> Function:
        return lambda original, device=None: read(kind, meant(device).get_device_id())

    # Those of paddle.device are for the first device, whichever is current.
    for (prefix, read), kind in product(MEMORY_FIGURES.items(), ["Allocated", "Reserved"]):
        name = f"{prefix}_{kind.lower()}"
        wraps(paddle.device.cuda, name)(figure(read, kind))
        if name in vars(paddle.device):
            wraps_everywhere(getattr(paddle.device, name))(figure(read, kind))


def adapt_streams() -> None:
    cuda = paddle.device.cuda
    cuda.Stream, cuda.Event = paddle.device.Stream, paddle.device.Event
    wraps(cuda, "current_stream")(lambda original, device=None: paddle.device.current_stream(meant(device)))
    wraps(cuda, "stream_guard")(lambda original, stream: paddle.device.stream_guard(stream))
    wraps(cuda, "synchronize")(lambda original, device=None: paddle.device.synchronize(meant(device)))


def adapt_generators() -> None:
    def generators() -> list[Any]:
        return [core.default_custom_device_generator(place_at(index)) for index in range(device_count())]

    wraps_everywhere(paddle.get_cuda_rng_state)(lambda original: [each.get_state() for each in generators()])

    @wraps_everywhere(paddle.set_cuda_rng_state)
    def set_cuda_rng_state(original: Function, state_list: Sequence[Any]) -> None:
        if len(state_list) != device_count():
            raise ValueError(f"There are {len(state_list)} states for {device_count()} devices")
        for generator, state in zip(generators(), state_list):
            generator.set_state(state)


def adapt_since_3_3() -> None:
    """paddle.cuda, and what came with it."""
    wraps(paddle.nn.Layer, "cuda")(lambda original, layer, device=None: layer._to_impl(device=meant(device)))
    wraps(paddle.device.cuda, "empty_cache")(lambda original: paddle.device.empty_cache())
    for name in ("get_rng_state", "set_rng_state", "manual_seed"):
        setattr(paddle.device.cuda, name, getattr(paddle.device, name))
    for name in ("cudart", "get_stream_from_external"):
        error = NotImplementedError(f"{name} is CUDA's own. paddle_opencl.h lends {DEVICE}'s queues and buffers")
        refuses(paddle.cuda, name, error, lambda *_, **__: True)

    @wraps(paddle.cuda, "mem_get_info")
    def mem_get_info(original: Function, device: Any = None) -> tuple[int, int]:
        """OpenCL does not tell what other processes hold."""
        total = paddle.device.get_device_properties(place := meant(device)).total_memory
        return max(total - paddle.device.cuda.memory_reserved(place), 0), total

    ranges: list[Any] = []

    def push(name: str) -> None:
        ranges.append(paddle.profiler.RecordEvent(name))
        ranges[-1].begin()

    vars(core).update(nvprof_nvtx_push=push, nvprof_nvtx_pop=lambda: ranges.pop().end())


def apply() -> None:
    if not device_count():
        return
    adapt_places()
    adapt_memory()
    adapt_streams()
    adapt_generators()
    wraps(paddle.device.cuda, "device_count")(lambda original: device_count())
    if hasattr(paddle, "cuda"):
        adapt_since_3_3()
