"""What the adapters share."""

import functools
import inspect
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib import import_module
from typing import Any

import paddle
import wrapt

DEVICE = "opencl"
SOT_LISTS = "paddle.jit.sot.utils.paddle_api_config"  # the default to_static imports them on its first use
Function = Callable[..., Any]


def is_current() -> bool:
    return bool(paddle.get_device().startswith(f"{DEVICE}:"))


def device_count() -> int:
    is_loaded = DEVICE in (paddle.device.get_all_custom_device_type() or ())
    return int(paddle.base.core.get_custom_device_count(DEVICE)) if is_loaded else 0


def place_at(index: int) -> Any:
    if not 0 <= index < (count := device_count()):
        raise ValueError(
            f"There is no {DEVICE}:{index}; {count} devices are visible. Run `python -m paddle_opencl` for help."
        )
    return paddle.CustomPlace(DEVICE, index)


def is_ours(place: Any) -> bool:
    return bool(place.is_custom_place() and place.custom_device_type() == DEVICE)


def lies_here(tensor: Any) -> bool:
    return is_ours(tensor.place)


def holds(tensor: Any) -> bool:
    """A value in a static graph has no place yet, and will be on the current device."""
    return lies_here(tensor) if isinstance(tensor, paddle.Tensor) and paddle.in_dynamic_mode() else is_current()


def device_of(tensor: Any) -> AbstractContextManager[Any]:
    """Makes the CPU current for a tensor of its own, as some of Paddle's functions ask the current device alone."""
    if holds(tensor) or not is_current():
        return nullcontext()
    guard: AbstractContextManager[Any] = paddle.base.framework._dygraph_place_guard(paddle.CPUPlace())
    return guard


def ends_graphs(*functions: Function) -> None:
    """Makes the default to_static leave each call of these to Python."""
    wrapt.register_post_import_hook(lambda lists: lists.break_graph_functions.update(functions), SOT_LISTS)


def disguised(wrapper: Function, original: Function) -> Any:
    """A function that passes `original` to `wrapper`, and that `inspect` and `to_static` take for the original."""

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    with suppress(ValueError):  # native functions have none
        vars(replacement)["__signature__"] = inspect.signature(original)
    if not inspect.isfunction(original):  # a graph ends before a native function
        ends_graphs(replacement)
    return paddle.jit.marker.unified(replacement, for_sot=False)


def name_for_pickle(function: Any, owner: Any, name: str) -> None:
    """A function is pickled as its name, so if that leads to another, it takes the one that it has in `owner`."""
    found = sys.modules.get(function.__module__)
    for part in function.__qualname__.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if found is function or "<locals>" in function.__qualname__:
        return
    if inspect.isclass(owner):
        function.__module__, function.__qualname__ = owner.__module__, f"{owner.__qualname__}.{name}"
    else:  # the __name__ of paddle._C_ops is another module's
        keys = (key for key, module in sys.modules.copy().items() if module is owner)
        function.__module__, function.__qualname__ = next(keys, function.__module__), name


def wraps(owner: Any, name: str) -> Callable[[Function], Function]:
    """Puts a function in place of `owner.name`, and passes it the old one first. A string names a module."""
    owner = import_module(owner) if isinstance(owner, str) else owner

    def replace(wrapper: Function) -> Function:
        replacement = disguised(wrapper, getattr(owner, name))
        setattr(owner, name, replacement)
        name_for_pickle(replacement, owner, name)
        return wrapper

    return replace


def wraps_everywhere(original: Any) -> Callable[[Function], Function]:
    """The same for a function that several of Paddle's modules have, or its tensors too. It stays one function."""

    def replace(wrapper: Function) -> Function:
        replacement = disguised(wrapper, original)
        scopes = [vars(module) for key, module in sys.modules.copy().items() if key.startswith("paddle") and module]
        name = replacement.__name__
        for scope in (*scopes, original.__globals__):  # paddle.device is a proxy for the module with those globals
            if scope.get(name) is original:
                scope[name] = replacement
        for kind in (paddle.Tensor, paddle.pir.Value):
            for alias in [alias for alias, method in vars(kind).items() if method is original]:
                setattr(kind, alias, replacement)
        return wrapper

    return replace


def refuses(owner: Any, name: str, error: Exception, applies: Callable[..., bool]) -> None:
    """Makes a function raise for the arguments that `applies` to."""

    @wraps(owner, name)
    def refusing(original: Function, *args: Any, **kwargs: Any) -> Any:
        if applies(*args, **kwargs):
            raise type(error)(*error.args)
        return original(*args, **kwargs)


class StandIn:
    """An object, but for some attributes. A library's methods can run on it while other threads use the object."""

    def __init__(self, original: Any, /, **attributes: Any) -> None:
        vars(self).update(attributes, _stands_for=original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stands_for, name)
