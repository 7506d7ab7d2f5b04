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
    if case == "gemm_float16":
        a, b = (random(size["n"], size["n"]).half() for _ in range(2))
        return lambda: a @ b
    if case == "attention":
        q, k, v = (random(1, size["length"], 16, 64).transpose(1, 2) for _ in range(3))
        return lambda: functional.scaled_dot_product_attention(q, k, v, is_causal=True)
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
        "layer_norm": lambda: functional.layer_norm(x, [4096], y[0], y[1]),
        "uniform": x.uniform_,
    }.get(case)


def seconds(name: str, device: str = "cuda") -> float | None:
    """`name` is a case and its sizes, such as gemm/n:512/ta:0/tb:1."""
    case, *fields = name.split("/")
    work = work_for(case, {key: int(value) for key, value in (field.split(":") for field in fields)}, device)
    return work and float(Timer("work()", globals={"work": work}).blocked_autorange().median)


def resnet50_job(shape: list[int], training: bool, device: str = "cuda") -> Callable[[], object]:
    """The work of models.py: one eager inference from and to the host, or two training steps."""
    from torchvision.models import resnet50

    model, images = resnet50().to(device).train(training), torch.rand(shape)
    torch.set_grad_enabled(training)
    if not training:
        return lambda: model(images.to(device)).cpu()
    images, labels = images.to(device), torch.randint(0, 1000, shape[:1], device=device)
    optimizer = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9, weight_decay=1e-4)

    def job() -> object:
        for _ in range(2):
            optimizer.zero_grad()
            (loss := functional.cross_entropy(model(images), labels)).backward()
            optimizer.step()
        return loss.item()

    return job
