"""The cases of engines.cc and torch_rows.py in PyTorch, which on a GPU means its vendor's libraries.
`torch_rivals.py NAME DEVICE SHRINK` answers as models.py does."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional, grad
from torch.utils.benchmark import Timer

import torch_rows
from serving import THREADS, Job, serve

torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = True


def gpus() -> dict[str, str]:
    """The names of those that PyTorch can use, by its word for their kind. ROCm's is `cuda` too."""
    kinds = {kind: getattr(torch, kind) for kind in ("cuda", "xpu") if hasattr(torch, kind)}
    return {kind: module.get_device_name() for kind, module in kinds.items() if module.is_available()}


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


def seconds(name: str, device: str) -> float | None:
    """`name` is a case and its sizes, such as gemm/n:512/ta:0/tb:1."""
    case, *fields = name.split("/")
    work = work_for(case, {key: int(value) for key, value in (field.split(":") for field in fields)}, device)
    if work is None:
        return None
    timer = Timer("job()", globals={"job": repeated(work, device)}, num_threads=THREADS)
    return float(timer.blocked_autorange().median) / torch_rows.CALLS


def repeated(op: Job, device: str) -> Job:
    def job() -> None:
        for _ in range(torch_rows.CALLS):
            op()
        getattr(torch, device).synchronize()

    return job


def convolution(form: torch_rows.Convolution, shrink: int, device: str) -> Job:
    function = getattr(functional, "conv" + "_transpose" * form.transposed + f"{len(form.x) - 2}d")
    shapes, dtype = (torch_rows.shrunk(form.x, shrink), form.filter), getattr(torch, form.dtype)
    inputs = [torch.randn(shape, dtype=dtype, device=device, requires_grad=True) for shape in shapes]
    forward = partial(function, *inputs, **form.options())
    gradient = torch.ones_like(forward())
    return repeated(lambda: torch.autograd.grad(forward(), inputs, gradient), device)


def attention(form: torch_rows.Attention, shrink: int, device: str) -> Job:
    dtype = getattr(torch, form.dtype)
    inputs = [
        torch.randn(shape, dtype=dtype, device=device, requires_grad=form.backward) for shape in form.shapes(shrink)
    ]

    def forward() -> torch.Tensor:
        by_head = (each.transpose(1, 2) for each in inputs)
        return functional.scaled_dot_product_attention(*by_head, is_causal=form.queries > 1)

    gradient = torch.ones_like(forward())
    return repeated((lambda: torch.autograd.grad(forward(), inputs, gradient)) if form.backward else forward, device)


def training(
    scores: Callable[[], torch.Tensor], labels: torch.Tensor, optimizer: torch.optim.Optimizer, mixed: bool
) -> Job:
    device = labels.device.type
    scaler = torch.amp.GradScaler(device, enabled=mixed)

    def job() -> object:
        for _ in range(2):
            with torch.autocast(device, torch.float16, mixed):
                loss = functional.cross_entropy(scores(), labels)
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        return loss.item()

    return job


def resnet50(shape: list[int], trains: bool, mixed: bool, device: str) -> Job:
    """Inference is eager, from and to the host."""
    from torchvision import models

    model, images = models.resnet50().to(device).train(trains), torch.rand(shape)
    torch.set_grad_enabled(trains)
    if not trains:
        return lambda: model(images.to(device)).cpu()
    images, labels = images.to(device), torch.randint(0, 1000, shape[:1], device=device)
    return training(lambda: model(images), labels, torch.optim.SGD(model.parameters(), 1e-5, momentum=0.9), mixed)


def bert_training(shape: list[int], mixed: bool, device: str) -> Job:
    layer = nn.TransformerEncoderLayer(768, 12, 3072, 0.1, "gelu", batch_first=True)
    model = nn.Sequential(nn.Embedding(30522, 768), nn.TransformerEncoder(layer, 12), nn.Linear(768, 4)).to(device)
    words = torch.randint(0, 30522, shape, device=device)
    return training(lambda: model(words)[:, 0], words[:, 0] % 4, torch.optim.AdamW(model.parameters(), 1e-5), mixed)


def one_op(form: torch_rows.Op, shrink: int, device: str) -> Job:
    x = form.prepare(torch, torch.randn(torch_rows.shrunk(form.shape, shrink), device=device))
    x.requires_grad = form.backward
    forward = partial(form.call, torch, x)
    gradient = torch.ones_like(forward()) if form.backward else None
    return repeated((lambda: torch.autograd.grad(forward(), x, gradient)) if form.backward else forward, device)


def torch_row_job(name: str, device: str, shrink: int) -> Job:
    if name in torch_rows.OPS:
        return one_op(torch_rows.OPS[name], shrink, device)
    if name in torch_rows.PRODUCTS:
        dtype = getattr(torch, torch_rows.dtype_of(name))
        a, b = (torch.randn(shape, dtype=dtype, device=device) for shape in torch_rows.operands(name, shrink))
        return repeated(lambda: a @ b, device)
    if name in torch_rows.ATTENTION:
        return attention(torch_rows.ATTENTION[name], shrink, device)
    if name in torch_rows.CONVOLUTIONS:
        return convolution(torch_rows.CONVOLUTIONS[name], shrink, device)
    shape = torch_rows.shrunk(torch_rows.MODELS[name], shrink)
    mixed = name.endswith("amp")
    if name.startswith("bert"):
        return bert_training(shape, mixed, device)
    return resnet50(shape, "train" in name, mixed, device)


if __name__ == "__main__":
    serve(lambda: torch_row_job(sys.argv[1], sys.argv[2], int(sys.argv[3])))
