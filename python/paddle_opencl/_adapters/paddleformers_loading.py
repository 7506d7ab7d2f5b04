"""Loading a model leaves most of its size again in free blocks, in Paddle's pool and on the host's heap. On a device
that shares the host's memory, a long text needs them back."""

import ctypes
from typing import Any

import paddle

from paddle_opencl._adapters._patching import Function, disguised, is_current


def from_pretrained(original: Function, *args: Any, **kwargs: Any) -> Any:
    model = original(*args, **kwargs)
    if is_current():
        paddle.device.empty_cache()
        ctypes.CDLL(None).malloc_trim(0)
    return model


def apply() -> None:
    from paddleformers.transformers.model_utils import PretrainedModel

    PretrainedModel.from_pretrained = classmethod(disguised(from_pretrained, PretrainedModel.from_pretrained.__func__))
