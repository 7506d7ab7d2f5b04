"""What the adapters share."""

import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any

import paddle

DEVICE = "opencl"
Function = Callable[..., Any]


def is_ours(place: Any) -> bool:
    return isinstance(place, paddle.CustomPlace) and place.get_device_type() == DEVICE


def is_current() -> bool:
    return bool(paddle.get_device().startswith(f"{DEVICE}:"))


def holds(tensor: Any) -> bool:
    """A value in a static graph has no place yet, and will be on the current device."""
    if not isinstance(tensor, paddle.Tensor) or not paddle.in_dynamic_mode():
        return is_current()
    return bool(tensor.place.is_custom_place() and tensor.place.custom_device_type() == DEVICE)


def wraps(owner: Any, name: str) -> Callable[[Function], Function]:
    """Puts a function in place of `owner.name`, and passes it the old one first. A string names a module."""
    owner = import_module(owner) if isinstance(owner, str) else owner

    def replace(wrapper: Function) -> Function:
        original = getattr(owner, name)

        @paddle.jit.marker.unified(for_sot=False)
        @functools.wraps(original)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, replacement)
        return wrapper

    return replace
