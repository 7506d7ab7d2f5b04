"""The cases of engines.cc in PyTorch, which on an NVIDIA card means cuBLAS, cuDNN and its own elementwise kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional, grad
from torch.utils.benchmark import Timer

torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = True


def work_for(case: str, size: dict[str, int], device: str) -> Callable[[], Any] | None:
    def random(*shape: int) -> torch.Tensor:
        return torch.rand(shape, device=device)

    if case == "gemm":
        a, b = (random(size["n"], size["n"]).transpose(0, size[flag]) for flag in ("ta", "tb"))
        return lambda: a @ b
    if case.startswith("conv"):
        x = random(size["batch"], size["in"], size["side"], size["side"])
        w = random(size["out"], size["in"] // size["groups"], size["taps"], size["taps"])
        form = (size["stride"], size["taps"] // 2, 1, size["groups"])
        y = functional.conv2d(x, w, None, *form)
        return {
            "conv": lambda: functional.conv2d(x, w, None, *form),
            "conv_input_grad": lambda: grad.conv2d_input(x.shape, w, y, *form),
            "conv_filter_grad": lambda: grad.conv2d_weight(x, w.shape, y, *form),
        }[case]
    x, y = random(4096, 4096), random(4096, 4096)
    return {
        "copy": x.clone,
        "add": lambda: x + y,
        "cast": x.half,
        "tril": x.tril,
        "transpose": lambda: x.T.contiguous(),
        "sum_rows": lambda: x.sum(1),
        "sum_columns": lambda: x.sum(0),
        "softmax": lambda: x.softmax(1),
        "uniform": x.uniform_,
    }.get(case)


def seconds(name: str, device: str = "cuda") -> float | None:
    """`name` is a case and its sizes, such as gemm/n:512/ta:0/tb:1."""
    case, *fields = name.split("/")
    work = work_for(case, {key: int(value) for key, value in (field.split(":") for field in fields)}, device)
    return work and float(Timer("work()", globals={"work": work}).blocked_autorange().median)
