"""Flags that only Paddle's CUDA builds have, and by which its attention functions choose their kernels."""

from __future__ import annotations

import os
from typing import Any

import paddle

from paddle_opencl._adapters._patching import Function, is_current, wraps_everywhere

VERSION = "FLAGS_flash_attn_version"


def apply() -> None:
    # Our kernels are always deterministic, but Paddle refuses some of them if asked to be.
    known = {"FLAGS_cudnn_deterministic": False, VERSION: 3 if os.environ.get(VERSION, "").strip() == "3" else 2}

    def get_flags(original: Function, flags: Any) -> Any:
        names = [flags] if isinstance(flags, str) else flags
        if not is_current() or not isinstance(names, (list, tuple)) or known.keys().isdisjoint(names):
            return original(flags)
        return {name: known[name] if name in known else original(name)[name] for name in names}

    def set_flags(original: Function, flags: Any) -> None:
        if is_current() and isinstance(flags, dict):
            known.update({name: value for name, value in flags.items() if name in known})
            flags = {name: value for name, value in flags.items() if name not in known}
        original(flags)

    wraps_everywhere(paddle.get_flags)(get_flags)
    wraps_everywhere(paddle.set_flags)(set_flags)
