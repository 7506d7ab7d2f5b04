"""Flags that only Paddle's CUDA builds have. Training scripts set them, and attention chooses its kernels by two."""

from __future__ import annotations

import os
from typing import Any

import paddle

import _paddle_opencl_run
from paddle_opencl._adapters._patching import Function, is_current, wraps_everywhere

VERSION = "FLAGS_flash_attn_version"
DEFAULTS = {
    "FLAGS_conv2d_disable_cudnn": False,
    "FLAGS_conv_workspace_size_limit": 512,
    "FLAGS_cublaslt_exhaustive_search_times": 0,
    "FLAGS_cudnn_batchnorm_spatial_persistent": False,
    "FLAGS_cudnn_deterministic": False,  # our kernels always are, but Paddle refuses some of them if asked to be
    "FLAGS_cudnn_exhaustive_search": False,
    "FLAGS_cudnn_exhaustive_search_times": -1,
    "FLAGS_embedding_deterministic": 0,
    "FLAGS_enable_cublas_tensor_op_math": False,
    "FLAGS_enable_cudnn_frontend": False,
    "FLAGS_gemm_use_half_precision_compute_type": False,
    "FLAGS_selected_gpus": "",
    "FLAGS_sync_nccl_allreduce": True,
}


def has_them() -> bool:
    return is_current() or _paddle_opencl_run.is_active()


def apply() -> None:
    known = DEFAULTS | {VERSION: 3 if os.environ.get(VERSION, "").strip() == "3" else 2}

    def get_flags(original: Function, flags: Any) -> Any:
        names = [flags] if isinstance(flags, str) else flags
        if not isinstance(names, (list, tuple)) or known.keys().isdisjoint(names) or not has_them():
            return original(flags)
        return {name: known[name] if name in known else original(name)[name] for name in names}

    def set_flags(original: Function, flags: Any) -> None:
        if isinstance(flags, dict) and has_them():
            known.update({name: value for name, value in flags.items() if name in known})
            flags = {name: value for name, value in flags.items() if name not in known}
        original(flags)

    wraps_everywhere(paddle.get_flags)(get_flags)
    wraps_everywhere(paddle.set_flags)(set_flags)
