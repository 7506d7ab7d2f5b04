"""Paddle lets a tensor of one element become a number, and GradScaler relies on that. NumPy 2.4, through which it goes,
allows it only without axes."""

from functools import partial
from typing import Any

import paddle

from paddle_opencl._adapters._patching import Function, lies_here, wraps

KINDS = {"__complex__": complex, "__float__": float, "__index__": int, "__int__": int}


def convert(kind: Function, original: Function, var: Any) -> Any:
    return kind(var.item()) if set(var.shape) == {1} and lies_here(var) else original(var)


def apply() -> None:
    for name, kind in KINDS.items():
        wraps(paddle.Tensor, name)(partial(convert, kind))
