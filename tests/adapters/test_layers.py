"""Eager `linear` and `MultiHeadAttention` take fused kernels, and keep their meaning."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

from harness import assert_close, has_cpu_style, launching, measuring, to_numpy
from harness.networks import unfused

has_linear_kernel = pytest.mark.skipif(not hasattr(paddle._C_ops, "linear_v2"), reason="it came with Paddle 3.3.1")


def variables(*shapes):
    rng = np.random.default_rng(0)
    return [paddle.to_tensor(rng.uniform(-1, 1, shape).astype("float32"), stop_gradient=False) for shape in shapes]


def derivatives(function, inputs, order):
    """The result, and then the gradients of each order."""
    paddle.seed(1)
    found = level = [function(*inputs)]
    for left in reversed(range(order)):
        total = sum(each.astype("float32").sin().sum() for each in level)
        level = paddle.grad(total, inputs, create_graph=left > 0)
        found = found + level
    return found


def assert_like_unfused(function, inputs, kernel, order=1, tolerance=2e-5):
    with launching(kernel):
        found = derivatives(function, inputs, order)
    with unfused(), measuring() as moved:
        expected = derivatives(function, inputs, order)
    assert kernel not in moved["launches"]
    for ours, plain in zip(found, expected):
        assert ours.dtype == plain.dtype
        assert_close(ours, to_numpy(plain), tolerance)


@has_linear_kernel
@pytest.mark.quick
@pytest.mark.parametrize("shape", [[5], [3, 5], [2, 3, 5]])
def test_linear_has_three_derivatives(shape):
    assert_like_unfused(F.linear, variables(shape, [5, 4], [4]), "linear_v2", order=3)


@has_linear_kernel
@pytest.mark.parametrize("shape", [[5], [2, 3, 5]])
def test_weights_learn_from_a_gradient_by_the_input_alone(shape):
    def slope(x, weight, bias):
        return paddle.grad(F.linear(x, weight, bias).sin().sum(), x, create_graph=True)[0]

    assert_like_unfused(slope, variables(shape, [5, 4], [4]), "linear_v2")


@has_linear_kernel
def test_linear_of_views():
    def function(x, w, b):
        return F.linear(x.transpose([1, 0, 2])[:, ::2], w.T, b[::2])

    assert_like_unfused(function, variables([4, 3, 5], [4, 5], [8]), "linear_v2")


@has_linear_kernel
@pytest.mark.engine
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_linear_under_auto_cast(dtype):
    layer = paddle.amp.auto_cast(dtype=dtype)(F.linear)
    assert_like_unfused(layer, variables([2, 9, 16], [16, 12], [12]), "linear_v2", order=2, tolerance=5e-2)


@pytest.mark.parametrize(
    "wrap", [lambda f: f, paddle.jit.to_static, lambda f: paddle.jit.to_static(f, full_graph=True)]
)
def test_linear_has_the_dtype_of_cuda(wrap):
    layer, x = nn.Linear(4, 3), paddle.ones([2, 4])

    def function(x):
        return layer(x) * 2

    with paddle.amp.auto_cast():
        y = wrap(function)(x)
    y.backward()
    assert (y.dtype, layer.weight.grad.dtype, layer.bias.grad.tolist()) == (paddle.float16, paddle.float32, [4] * 3)


@pytest.mark.parametrize("name", ["matmul_v2", "linear_v2"])
def test_a_black_list_keeps_linear_wide(name):
    with paddle.amp.auto_cast(custom_black_list=[name]):
        assert nn.Linear(4, 3)(paddle.ones([2, 4])).dtype == paddle.float32


@pytest.mark.parametrize(
    "shapes", [[[3, 5], [5, 4], [3, 4]], [[3, 5], [5, 4], [1]], [[3, 5], [2, 5, 4], [4]], [[3, 0], [0, 4], [4]]]
)
def test_linear_broadcasts_as_before(shapes):
    x, weight, bias = variables(*shapes)
    assert_close(F.linear(x, weight, bias), x.numpy() @ weight.numpy() + bias.numpy())


def test_linear_of_no_rows():
    x, weight, bias = variables([0, 5], [5, 4], [4])
    F.linear(x, weight, bias).sum().backward()
    assert (weight.grad.tolist(), bias.grad.tolist()) == ([[0] * 4] * 5, [0] * 4)


KEPT = np.arange(14).reshape([2, 1, 1, 7]) % 3 > 0
MASKS = {"none": None, "bool": KEPT, "float": np.where(KEPT, 0.5, -1e4).astype("float32"), "matrix": np.tri(5, 7) > 0}


@pytest.mark.parametrize("mask", MASKS)
def test_attention_with_a_mask(mask):
    layer = nn.MultiHeadAttention(16, 2, kdim=6, vdim=3)
    mask = None if MASKS[mask] is None else paddle.to_tensor(MASKS[mask])
    inputs = variables([2, 5, 16], [2, 7, 6], [2, 7, 3])
    assert_like_unfused(lambda *all: layer(*all, mask), inputs, "flash_attn")


def test_attention_under_auto_cast_casts_its_input_once():
    layer = paddle.amp.auto_cast()(nn.MultiHeadAttention(16, 2))
    assert_like_unfused(layer, variables([2, 5, 16]), "flash_attn", tolerance=2e-2)
    with measuring() as moved:
        layer(*variables([2, 5, 16]))
    assert moved["launches"]["cast"] == (5 if hasattr(paddle._C_ops, "linear_v2") else 9)


@pytest.mark.engine
def test_attention_with_dropout():
    layer, inputs = nn.MultiHeadAttention(16, 2, dropout=0.4), variables([2, 5, 16])
    with measuring() as moved:
        y, gradient = derivatives(layer, inputs, 1)
    assert ("flash_attn" in moved["launches"]) != has_cpu_style
    step = 1e-2 * gradient / gradient.norm()
    after, before = (derivatives(layer, [inputs[0] + each], 0)[0].sin().sum() for each in (step, -step))
    assert (after - before).item() == pytest.approx(2e-2 * gradient.norm().item(), rel=1e-2)
    assert not paddle.allclose(y, layer.eval()(*inputs))


def test_attention_keeps_the_second_derivative_that_primitives_give():
    paddle.base.core.set_prim_eager_enabled(True)
    try:
        assert derivatives(nn.MultiHeadAttention(16, 2), variables([2, 5, 16]), 2)[2].abs().sum() > 0
    finally:
        paddle.base.core.set_prim_eager_enabled(False)


def test_attention_with_frozen_parts():
    layer, x = nn.MultiHeadAttention(16, 2), paddle.rand([2, 5, 16])
    layer.q_proj.weight.stop_gradient = layer.q_proj.bias.stop_gradient = True
    layer(x).square().sum().backward()
    assert layer.q_proj.weight.grad is None
    assert layer.k_proj.weight.grad.abs().sum() > 0


class Halved(nn.MultiHeadAttention):
    def compute_kv(self, key, value):
        return super().compute_kv(key[:, ::2], value[:, ::2])


def with_hook(layer):
    layer.k_proj.register_forward_pre_hook(lambda _, inputs: inputs[0][:1])
    return layer


@pytest.mark.parametrize(
    "call",
    [
        lambda x: nn.MultiHeadAttention(16, 2, need_weights=True)(x),
        lambda x: nn.MultiHeadAttention(16, 2)(x, attn_mask=variables([5, 5])[0]),
        lambda x: nn.MultiHeadAttention(16, 2)(x, x[:1], x[:1]),
        lambda x: nn.MultiHeadAttention(16, 2)(x[:1], attn_mask=paddle.zeros([2, 1, 5, 5])),
        lambda x: (layer := nn.MultiHeadAttention(16, 2))(x, cache=layer.gen_cache(x)),
        lambda x: Halved(16, 2)(x),
        lambda x: with_hook(nn.MultiHeadAttention(16, 2))(x),
        lambda x: paddle.amp.auto_cast(custom_black_list=["matmul_v2"])(nn.MultiHeadAttention(16, 2))(x),
    ],
    ids=["weights", "learned_mask", "broadcast_keys", "widening_mask", "cache", "subclass", "hook", "black_list"],
)
def test_attention_steps_aside(call):
    with measuring() as moved:
        call(paddle.rand([2, 5, 16]))
    assert "flash_attn" not in moved["launches"]
