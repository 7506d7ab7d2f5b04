"""Attention in graphs and saved files means what it does eagerly, whatever their open sizes turn out to be."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn
from paddle.static import InputSpec

from harness import assert_close, launching, measuring, to_numpy, to_tensor


def drawn(*shapes, dtype="float32"):
    """The fourth is a mask, which has no gradient."""
    rng = np.random.default_rng(0)
    tensors = [to_tensor(rng.standard_normal(shape), dtype) for shape in shapes]
    for each in tensors[:3]:
        each.stop_gradient = False
    return tensors


def static(function, *shapes):
    specs = [InputSpec(list(shape), name=f"x{i}", stop_gradient=i > 2) for i, shape in enumerate(shapes)]
    return paddle.jit.to_static(function, specs or None, full_graph=True)


def outcome(function, shapes):
    paddle.seed(1)
    inputs = drawn(*shapes)
    out = function(*inputs)
    return [to_numpy(each) for each in (out, *paddle.grad(out.sin().sum(), inputs[:3]))]


def check(graph, function, shapes):
    for found, expected in zip(outcome(graph, shapes), outcome(function, shapes)):
        assert_close(found, expected, 2e-5, floor=0.1)  # a query that sees one key has a gradient of mere rounding


def causal(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def masked(q, k, v, mask):
    return F.scaled_dot_product_attention(q, k, v, mask)


def products(q, k, v, mask):
    return F.softmax(paddle.matmul(q, k, transpose_y=True) * 0.25 + mask) @ v


def dropped(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, dropout_p=0.5)


OPEN, OPEN_MASK = [None, None, 2, 8], [None, 1, None, None]
# The batches of q, k, v and the mask, and the lengths of q, k and the mask's rows.
SIZES = [(2, 2, 2, 2, 5, 5, 5), (2, 2, 2, 1, 3, 6, 1), (2, 1, 1, 2, 6, 3, 6), (1, 2, 2, 1, 4, 4, 4)]
SIZES += [(1, 1, 2, 1, 4, 4, 4), (1, 1, 1, 2, 1, 4, 3)]


def shapes_of(qs, ks, vs, masks, queries, keys, rows):
    return [qs, queries, 2, 8], [ks, keys, 2, 8], [vs, keys, 2, 8], [masks, 1, rows, keys]


@pytest.mark.engine
@pytest.mark.parametrize(("function", "declared"), [(causal, [OPEN] * 3), (masked, [*[OPEN] * 3, OPEN_MASK])])
def test_open_sizes_under_to_static_and_in_a_saved_file(function, declared, tmp_path):
    graph = static(function, *declared)
    for sizes in SIZES:
        with launching("flash_attn"):
            graph(*drawn(*shapes_of(*sizes)[: len(declared)]))
        check(graph, function, shapes_of(*sizes)[: len(declared)])
    paddle.jit.save(graph, str(tmp_path / "net"))
    paddle.set_device("cpu")
    loaded = paddle.jit.load(str(tmp_path / "net"))
    for sizes in SIZES:
        inputs = [each.cpu().detach() for each in drawn(*shapes_of(*sizes)[: len(declared)])]
        assert_close(loaded(*inputs), to_numpy(function(*inputs)), 2e-5)


def test_open_heads_may_be_grouped_in_a_saved_file(tmp_path):
    paddle.jit.save(static(causal, *[[1, None, None, 8]] * 3), str(tmp_path / "net"))
    paddle.set_device("cpu")
    inputs = [each.cpu() for each in drawn([1, 3, 4, 8], [1, 3, 2, 8], [1, 3, 2, 8])]
    assert_close(paddle.jit.load(str(tmp_path / "net"))(*inputs), to_numpy(causal(*inputs)), 2e-5)


def test_open_sizes_in_fused_products():
    graph = static(products, *[[None, 2, None, 8]] * 3, OPEN_MASK)
    for sizes in [*SIZES, (0, 0, 0, 1, 3, 3, 3)]:
        *tensors, mask = shapes_of(*sizes)
        with launching("flash_attn"):
            check(graph, products, [*([batch, 2, length, 8] for batch, length, *_ in tensors), mask])


@pytest.mark.parametrize("declared", [[1, 2, 3, 8], [1, None, 3, 8]], ids=["batch", "heads"])
def test_a_mask_that_may_widen_the_declared_result_is_not_fused(declared):
    graph = static(products, declared, declared, declared, [None, None, 3, 3])
    heads = declared[1] or 1
    with measuring() as moved:
        check(graph, products, [*[[1, heads, 3, 8]] * 3, [2, 2, 3, 3]])
    assert "flash_attn" not in moved["launches"]


def test_values_that_share_their_weights_share_their_dropout():
    q, k, v = drawn(*[[1, 4, 2, 8]] * 3)
    graph = static(dropped, *[OPEN] * 3)
    paddle.seed(1)
    both = graph(q, k, paddle.concat([v, 2 * v]))
    paddle.seed(1)
    one = graph(q, k, v)
    assert_close(both, to_numpy(paddle.concat([one, 2 * one])))
    assert_close(paddle.grad(both.sum(), q)[0], 3 * to_numpy(paddle.grad(one.sum(), q)[0]), 2e-5)


def scaled(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, scale=1.0)


def unscaled_products(q, k, v):
    q, k, v = (each.transpose([0, 2, 1, 3]) for each in (q, k, v))
    return (F.softmax(paddle.matmul(q, k, transpose_y=True)) @ v).transpose([0, 2, 1, 3])


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("form", ["eager", "static", "fused"])
def test_a_scale_does_not_overflow_a_float16_query(form, dtype):
    q, k, v = np.zeros((3, 1, 2, 1, 64))
    q[..., 0], k[0, 0, 0, 0], v[0, 0] = 2**15, 2**-14, 1
    function = {"eager": scaled, "static": static(scaled), "fused": static(unscaled_products)}[form]
    with paddle.amp.auto_cast(dtype == "float32"), launching("flash_attn"):
        out = function(*(to_tensor(each, dtype) for each in (q, k, v)))
    assert out.dtype == paddle.float16
    assert_close(out, np.full(q.shape, 1 / (1 + np.exp(-2))))


def test_auto_cast_leaves_a_layers_attention_in_float16():
    layer, x = nn.MultiHeadAttention(32, 2), paddle.randn([2, 5, 32])
    with paddle.amp.auto_cast():
        expected = to_numpy(layer(x))
        graph = paddle.jit.to_static(layer, full_graph=True)
        with measuring() as moved:
            assert_close(graph(x), expected, 2**-8)
    assert (moved["launches"]["flash_attn"], moved["launches"]["scale"]) == (1, 0)


def plain_attention(q, k, v, mask):
    q, k, v = (each.transpose([0, 2, 1, 3]) for each in (q, k, v))
    return (F.softmax(paddle.matmul(q * 0.25, k, transpose_y=True) + mask) @ v).transpose([0, 2, 1, 3])


@pytest.mark.parametrize("attention", [plain_attention, masked])
def test_the_flash_gradient_reads_nothing_that_the_caller_may_change(attention):
    def gradients(function):
        *leaves, mask = drawn(*[[1, 4, 2, 16]] * 3, [1, 1, 4, 4])
        q = leaves[0] * 1
        out = function(q, *leaves[1:], mask)
        for each in (q, mask, out):
            each.scale_(3.0)
        return paddle.grad(out.sum(), leaves)

    with launching("flash_attn"):
        found = gradients(static(attention))
    for ours, expected in zip(found, gradients(plain_attention)):
        assert_close(ours, to_numpy(expected), 2e-5)


def keys_change(q, k, v):
    k = k * 1
    alias = k.detach()
    scores = paddle.matmul(q, k, transpose_y=True)
    alias.scale_(3.0)
    return F.softmax(scores) @ v


def rows_change(x, weights, bias):
    x = x * 1
    alias = x.detach()
    product = x @ weights
    alias.scale_(3.0)
    return product + bias


@pytest.mark.parametrize(
    ("function", "shapes"), [(keys_change, [[1, 2, 4, 8]] * 3), (rows_change, [[3, 8], [8, 5], [5]])]
)
def test_an_operand_is_not_read_after_it_is_overwritten(function, shapes):
    inputs = [each.detach() for each in drawn(*shapes)]
    assert_close(static(function)(*inputs), to_numpy(function(*inputs)), 2e-5)


def linear(x, weights, bias):
    return x @ weights + bias


@pytest.mark.parametrize("weights", [[8, 5], [8, None]])
@pytest.mark.parametrize(("columns", "biases"), [(5, 5), (5, 1), (1, 5)])
def test_an_open_bias_may_broadcast(weights, columns, biases):
    check(static(linear, [None, 8], weights, [None]), linear, [[3, 8], [8, weights[1] or columns], [biases]])
