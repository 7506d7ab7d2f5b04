"""Matrices of float8 with a scale for each block."""

import ml_dtypes
import numpy as np
import paddle
import paddle.incubate.nn.functional as fused
import pytest
from paddle.incubate.nn.functional import fp8
from scipy import special

from harness import (
    N,
    Op,
    assert_close,
    assert_same,
    suite,
    to_numpy,
    to_tensor,
    values,
    wide,
)

pytestmark = pytest.mark.quick

NO_CPU = {"cpu": "the CPU has no such kernel"}
ONLY32 = {"dtypes": ["float32"]}


E4M3 = ml_dtypes.float8_e4m3fn


def drawn(*shape, dtype="bfloat16"):
    """Rows of very different sizes, one of which is zeros."""
    rng = np.random.default_rng(sum(shape))
    x = rng.standard_normal(shape) * 10.0 ** rng.uniform(-3, 3, (*shape[:-1], 1))
    x[..., 1:2, :] = 0
    return x.astype(dtype)


def spread(scales, shape, rows):
    return np.kron(scales, np.ones((rows, 128), scales.dtype))[: shape[0], : shape[1]]


def quantized(x, rows=1, power_of_two=False):
    """In float32, since that is what the bits are defined by."""
    x = x.astype("float32")
    blocks = np.pad(x, [(0, -len(x) % rows), (0, -x.shape[1] % 128)]).reshape(-1, rows, -(-x.shape[1] // 128), 128)
    top = np.abs(blocks).max((1, 3))
    gains = np.float32(448) / np.where(top == 0, np.float32(448), top)
    gains = np.ldexp(np.float32(0.5), np.frexp(gains)[1]) if power_of_two else gains
    return (x * spread(gains, x.shape, rows)).astype(E4M3), 1 / gains


def assert_all_same(found, expected):
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected):
        assert_same(ours, theirs)


@pytest.mark.parametrize(
    ("rows", "power_of_two", "transposed"), [(1, True, True), (1, False, False), (128, False, True)]
)
@pytest.mark.large
def test_blocks_and_their_transposes(rows, power_of_two, transposed):
    x = drawn(128, 256)
    options = {"quant_method": f"{rows}x128", "using_pow2_scale": power_of_two, "output_scale_transpose": transposed}
    pairs = [quantized(each, rows, power_of_two) for each in (x, x.T)]
    expected = [each for values, scales in pairs for each in (values, scales.T if transposed else scales)]
    assert_all_same(fp8.fp8_quant_blockwise(to_tensor(x), input_transpose=True, **options), expected)
    assert_all_same(
        fp8.fp8_quant_blockwise(to_tensor(x), input_transpose=True, return_transpose_only=True, **options), expected[2:]
    )


@pytest.mark.engine
@pytest.mark.parametrize("packed", [False, True])
def test_rows_come_back(packed):
    x = drawn(4, 640)
    found = fp8.fp8_quant_blockwise(to_tensor(x), output_scale_transpose=False, using_ue8m0_scale=packed)
    levels, scales = quantized(x, 1, True)
    exponents = np.pad(np.log2(scales) + 127, [(0, 0), (0, 3)]).astype("uint8").view("int32")
    assert_all_same(found, [levels, exponents if packed else scales])
    assert_same(fp8.fused_act_dequant(*found), (levels.astype("float32") * spread(scales, x.shape, 1)).astype(x.dtype))


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.large
def test_stacked_weights(transpose):
    weights = drawn(2, 128, 256)
    expected = quantized(np.concatenate(weights.swapaxes(1, 2) if transpose else weights), 128)
    assert_all_same(fp8.fused_stack_transpose_quant(list(map(to_tensor, weights)), transpose), expected)


@pytest.mark.parametrize("form", ["plain", "float8", "by_device"])
@pytest.mark.large
def test_each_experts_tokens_transposed(form):
    x, counts = drawn(384, 128), [128, 0, 256]
    if form == "by_device":
        found = fp8.fused_transpose_wlch_split_quant(to_tensor(x.reshape(3, 2, 64, 128).swapaxes(0, 1)), counts, True)
    elif form == "float8":
        levels, scales = quantized(x)
        found, x = (
            fp8.fused_transpose_split_quant(to_tensor(levels), to_tensor(scales), counts, True),
            levels.astype("float32") * scales,
        )
    else:
        found = fp8.fused_transpose_split_quant(to_tensor(x), None, counts, True)
    levels, scales = quantized(x.T, 1, True)
    assert_all_same(found[0], np.split(levels, [128, 128], 1))
    assert_all_same(found[1], np.split(scales.T, [1, 1]))


def test_dispatched_tokens():
    x, gates = to_tensor(drawn(7, 256)), to_tensor(drawn(7, 4, dtype="float32"))
    rows, *rest = map(to_numpy, fused.moe_gate_dispatch(x, gates, None, 2, 4, True))
    assert_all_same(fused.moe_gate_dispatch_and_quant(x, gates, None, 2, 4, True, False), [*quantized(rows), *rest])


def test_weighted_swiglu():
    x, weights = (
        np.random.default_rng(0).uniform(-3, 3, (5, 400)).astype("bfloat16"),
        np.float32([[0.5], [1], [0], [2], [3]]),
    )
    gates, rest = np.split(x.astype("float64"), 2, 1)
    expected = gates * special.expit(gates) * rest * weights
    levels, scales = map(to_numpy, fp8.fused_weighted_swiglu_act_quant(to_tensor(x), to_tensor(weights)))
    assert_close(scales, quantized(expected)[1], floor=0)
    assert_close(levels, expected / spread(scales, expected.shape, 1), 2**-4, floor=2**-6)


@pytest.mark.parametrize(("rows", "dtype"), [((1, 128), "bfloat16"), ((128, 1), "float32"), ((1, 1), "float32")])
@pytest.mark.large
def test_products_of_blocks(rows, dtype):
    rng, given, widened = np.random.default_rng(0), [], []
    for length, block in zip((128, 256), rows):
        levels, scales = quantized(rng.standard_normal((length, 384)), block)
        given += [to_tensor(levels), to_tensor(scales.T if block == 1 else scales)]
        widened.append(levels.astype("float64") * spread(scales, levels.shape, block))
    options = {"is_a_1d_scaled": rows[0] == 1, "is_b_1d_scaled": rows[1] == 1}
    out = fp8.fp8_gemm_blockwise(*given, getattr(paddle, dtype), **options)
    assert_close(out, widened[0] @ widened[1].T)
    expected = to_numpy(out).astype("float64") + widened[0] @ widened[1].T
    fp8.fp8_gemm_blockwise(*given, out.dtype, out, accumulate=True, **options)
    assert_close(out, expected)


@pytest.mark.parametrize(("dtype", "activation"), [("float16", "identity"), ("bfloat16", "relu")])
def test_products_with_a_bias(dtype, activation):
    rng = np.random.default_rng(0)
    x, y, bias = (
        rng.standard_normal((2, 9, 32)).astype(E4M3),
        rng.standard_normal((16, 32)).astype(E4M3),
        rng.standard_normal(16).astype(dtype),
    )
    found = paddle.linalg.fp8_fp8_half_gemm_fused(
        to_tensor(x), to_tensor(y), False, True, to_tensor(bias), 0.5, dtype, activation
    )
    expected = x.astype("float64") @ y.astype("float64").T / 2 + bias.astype("float64")
    assert to_numpy(found).dtype == dtype
    assert_close(found, np.maximum(expected, 0) if activation == "relu" else expected)


def test_the_gelu_after_a_product_is_the_tanh_form():
    x = np.linspace(-4, -2, 16).astype(E4M3)[None]
    found = paddle.linalg.fp8_fp8_half_gemm_fused(
        to_tensor(x), to_tensor(np.eye(16).astype(E4M3)), False, True, output_dtype="float16", act="gelu"
    )
    x = x.astype("float64")
    assert_close(found, x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))), floor=0)


def swiglu_back(x, d, weights):
    gates, rest = np.split(x, 2, -1)
    s = special.expit(gates)
    slopes = np.concatenate([rest * s * (1 + gates * (1 - s)), gates * s], -1)
    return np.tile(d * weights, 2) * slopes, (d * gates * s * rest).sum(-1, keepdims=True), gates * s * rest * weights


TestSwiglu = suite(
    Op(
        "fused_swiglu_weighted_bwd",
        fp8.fused_swiglu_weighted_bwd,
        swiglu_back,
        [values((N, 74)), values(), wide(values((N, 1)))],
        dtypes=["bfloat16"],
        static="bfloat16 cannot be fed, and Paddle refuses the rest",
        **NO_CPU,
    )
)
