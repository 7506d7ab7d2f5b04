"""`python -m paddle_opencl selftest`: a check of every engine against Paddle's CPU in float64."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle.nn import functional

from paddle_opencl._cli.predictor import predictor_for


class Check(NamedTuple):
    engine: str
    work: Callable[..., paddle.Tensor]
    shapes: list[tuple[int, ...]]
    gradients: bool = True
    tolerance: float = 1e-4
    reference: Callable[..., paddle.Tensor] | None = None  # if the CPU cannot do the same work


def attention(query: Any, key: Any, value: Any) -> Any:
    scores = paddle.einsum("bqhd,bkhd->bhqk", query, key) / query.shape[-1] ** 0.5
    hidden = paddle.full_like(scores, -np.inf).triu(1)
    return paddle.einsum("bhqk,bkhd->bqhd", functional.softmax(scores + hidden), value)


def causal(*tensors: Any) -> Any:
    return functional.scaled_dot_product_attention(*tensors, is_causal=True)


def in_float16(work: Callable[..., Any]) -> Callable[..., Any]:
    """Which takes the matrix units, if there are any."""
    return lambda *tensors: work(*(each.astype("float16") for each in tensors)).astype("float32")


def network(x: Any, first: Any, second: Any, third: Any) -> Any:
    x = functional.relu(functional.conv2d(x, first, padding=1))
    return functional.conv2d(functional.conv2d(x, second, padding=1, groups=32), third) + x


class Network(paddle.nn.Layer):  # type: ignore[misc]
    def __init__(self, filters: Any) -> None:
        super().__init__()
        self.filters = paddle.nn.ParameterList([paddle.nn.Parameter(each) for each in filters])

    def forward(self, x: Any) -> Any:
        return network(x, *self.filters)


def predicted(x: Any, *filters: Any) -> Any:
    return predictor_for(Network(filters), x).run([x])[0].clone()


def quantized(x: Any, weights: Any) -> Any:
    values, scales = paddle.nn.quant.weight_quantize(weights, arch=80)
    return paddle.nn.quant.weight_only_linear(x, values, weight_scale=scales, arch=80)


def moments(x: Any) -> Any:
    drawn = paddle.randn([10**6])
    return x + paddle.stack([drawn.mean(), drawn.square().mean() - 1])


PICKS = np.arange(900) ** 2 % 50
IMAGES = (2, 12, 19, 37)
CHECKS = [
    Check("map", lambda x, y: functional.gelu(x) * y.sin(), [(37, 1001), (1001,)]),
    Check(
        "map, 16-bit floats", lambda x: x.astype("float16").astype("bfloat16").astype(x.dtype), [(999,)], False, 1e-2
    ),
    Check("copy", lambda x: paddle.concat([x.T, x.T[::-1]]), [(301, 263)], False),
    Check("reduce", lambda x: x.sum(0) + x.max() + x.mean(1)[:300], [(1001, 300)], False),
    Check("row", lambda x, y: functional.softmax(functional.layer_norm(x, 777, y)), [(33, 777), (777,)]),
    Check("scan", lambda x: x.cumsum(1), [(3, 50_000)], False),
    Check("sort", lambda x: x.sort(), [(2, 20_000)], False),
    Check("gather and scatter", lambda x: x.gather(paddle.to_tensor(PICKS)), [(50, 70)]),
    Check("gemm", paddle.matmul, [(150, 517), (517, 131)]),
    Check("gemm, one row", paddle.matmul, [(1, 517), (517, 1031)], False),
    Check("gemm, int8 weights", quantized, [(3, 256), (256, 64)], False, 3e-2, paddle.matmul),
    Check("convolution", lambda x, w: functional.conv2d(x, w, padding=1), [IMAGES, (20, 12, 3, 3)]),
    Check("window, depthwise", lambda x, w: functional.conv2d(x, w, padding=1, groups=12), [IMAGES, (12, 1, 3, 3)]),
    Check("window, pooling", lambda x: functional.max_pool2d(x, 3, 2), [IMAGES]),
    Check("attention", causal, [(2, 150, 3, 32)] * 3, reference=attention),
    Check("gemm, float16", in_float16(paddle.matmul), [(152, 520), (520, 136)], True, 5e-3, paddle.matmul),
    Check("attention, float16", in_float16(causal), [(2, 150, 3, 32)] * 3, True, 5e-3, attention),
    Check("random", moments, [(2,)], False, 2e-2, lambda x: x),
    Check(
        "predictor", predicted, [(1, 32, 40, 40), (32, 32, 3, 3), (32, 1, 3, 3), (32, 32, 1, 1)], False, 1e-4, network
    ),
]


def results(check: Check, place: str) -> list[Any]:
    paddle.set_device(place)
    rng, dtype = np.random.default_rng(0), "float64" if place == "cpu" else "float32"

    def drawn(shape: Any) -> Any:
        return paddle.to_tensor(rng.standard_normal(shape, "float32").astype(dtype), stop_gradient=not check.gradients)

    inputs = [drawn(shape) for shape in check.shapes]
    output = (check.reference if place == "cpu" and check.reference else check.work)(*inputs)
    gradients = paddle.grad(output, inputs, drawn(output.shape)) if check.gradients else []
    return [each.numpy() for each in (output, *gradients)]


def passes(check: Check, place: str) -> bool:
    """Prints a line of the report."""
    print(f"    {check.engine:22}", end="", flush=True)  # so that a crash shows where it was
    start = time.perf_counter()
    try:
        pairs = zip(results(check, place), results(check, "cpu"))
        error = np.max([np.abs(ours - exact).max() / np.abs(exact).max() for ours, exact in pairs])
    except Exception as failure:
        print(f"FAILED  {type(failure).__name__}: {failure}")
        return False
    right = bool(error <= check.tolerance)
    seconds = time.perf_counter() - start
    print(f"{'passed' if right else 'FAILED'}  error {error:.0e}, limit {check.tolerance:.0e}, {seconds:.1f} s")
    return right


def selftest(place: str) -> bool:
    paddle.seed(0)
    failures = [check for check in CHECKS if not passes(check, place)]
    print(f"    {len(CHECKS) - len(failures)} of {len(CHECKS)} checks passed")
    return not failures
