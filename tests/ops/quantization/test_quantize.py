import numpy as np
import paddle
import pytest
from paddle import _C_ops, _legacy_C_ops
from paddle.nn import quant

from harness import (
    N,
    Op,
    assert_close,
    assert_same,
    fixed,
    indices,
    launching,
    positive,
    suite,
    to_numpy,
    to_tensor,
    values,
    wide,
)

pytestmark = pytest.mark.quick

NO_CPU = {"cpu": "the CPU has no such kernel"}
ONLY32 = {"dtypes": ["float32"]}


def unpacked(packed, scales, bits, group):
    """The documented layout, as a matrix [depth, columns]."""
    whole = packed if bits == 8 else np.stack([(packed << 4) >> 4, packed >> 4], 1).reshape(-1, packed.shape[1])
    return whole.T * (scales if group < 0 else np.repeat(scales, group, 0)[: packed.shape[1]])


def linear(bits, group, rows, depth=208, columns=96, **rest):
    scales = (columns,) if group < 0 else (-(-depth // group), columns)
    return Op(
        f"weight_only_linear/int{bits}_group{group}_rows{rows}_depth{depth}",
        lambda x, packed, scales, bias: quant.weight_only_linear(x, packed, bias, scales, f"int{bits}", None, group),
        lambda x, packed, scales, bias: x @ unpacked(packed, scales, bits, group) + bias,
        [
            values((rows, depth)),
            indices((columns * bits // 8, depth), 128, -128, "int8"),
            values(scales, 0.01, 0.02, grad=False),
            values((columns,), grad=False),
        ],
        grad=group < 0,  # Paddle refuses the others
        **NO_CPU,
        **rest,
    )


TestWeightOnly = suite(
    linear(8, -1, 1, engine=True, dtypes=["float32", "float16"]),
    linear(4, 64, 1, engine=True, **ONLY32),
    linear(4, -1, N, dtypes=["float32", "bfloat16"]),
    linear(8, 128, 1, depth=4112, columns=16, **ONLY32),
    linear(8, 64, 13, depth=720, engine=True, **ONLY32),
    linear(4, 128, 13, engine=True, dtypes=["float16"]),
    Op(
        "llm_int8_linear",
        quant.llm_int8_linear,
        lambda x, packed, bias, scales: x @ unpacked(packed, scales, 8, -1) + bias,
        [values((N, 64), -9, 9), indices((32, 64), 128, -128, "int8"), values((32,)), wide(values((32,), 0.01, 0.02))],
        dtypes=["float16"],
        **NO_CPU,
    ),
    Op(
        "apply_per_channel_scale",
        quant.apply_per_channel_scale,
        np.multiply,
        [values((N, 32)), values((32,))],
        dtypes=["float16"],
        **NO_CPU,
    ),
)


@pytest.mark.parametrize(
    ("bits", "group", "dtype"), [(8, -1, "float16"), (4, -1, "float32"), (8, 128, "bfloat16"), (4, 64, "float32")]
)
def test_weights_round_to_the_nearest_level_and_come_back(bits, group, dtype):
    weights = np.random.default_rng(0).standard_normal((192, 32)).astype(dtype)
    weights[:, 5] = 0
    algorithm, exact = f"weight_only_int{bits}", weights.astype("float64")
    packed, scales = quant.weight_quantize(to_tensor(weights), algorithm, 80, group)
    largest = np.maximum.reduceat(np.abs(exact), np.arange(0, 192, group if group > 0 else 192))
    plain_steps, steps = largest.reshape(scales.shape) / (2 ** (bits - 1) - 1), to_numpy(scales).astype("float64")
    restored = unpacked(packed.numpy(), steps, bits, group)
    step, plain_step = (unpacked(np.ones((32, 192), "int8"), each, 8, group) for each in (steps, plain_steps))
    ends = np.sort([step * -(2 ** (bits - 1)), step * (2 ** (bits - 1) - 1)], 0)
    assert np.all(np.abs(restored - exact.clip(*ends)) <= 0.501 * np.abs(step))
    if bits == 8:
        assert_close(scales, plain_steps)
    else:
        plain = np.rint(exact / np.maximum(plain_step, 1e-30)) * plain_step
        assert np.square(restored - exact).sum() < 0.8 * np.square(plain - exact).sum()
    assert_close(quant.weight_dequantize(packed, scales, algorithm, dtype, group), restored)


@pytest.mark.parametrize("algorithm", ["weight_only_int8", "weight_only_int4"])
@pytest.mark.parametrize("options", [{}, {"arch": 80, "group_size": 64}])
def test_weights_on_the_cpu_get_our_layout_and_stay_there(algorithm, options):
    weights = paddle.randn([128, 64]).astype("float16")
    found, expected = (quant.weight_quantize(each, algorithm, **options) for each in (weights.cpu(), weights))
    assert [(each.place.is_cpu_place(), each.tolist()) for each in found] == [
        (True, each.tolist()) for each in expected
    ]
    group = options.get("group_size", -1)
    unpacked = [quant.weight_dequantize(*each, algorithm, group_size=group).tolist() for each in (found, expected)]
    assert unpacked[0] == unpacked[1]


def test_scales_of_the_wrong_shape_are_refused():
    packed, scales = quant.weight_quantize(paddle.ones([128, 16]), group_size=64)
    with pytest.raises(ValueError, match="scale"):
        quant.weight_only_linear(paddle.ones([1, 128]), packed, None, scales[:1], group_size=64)


def levels(x, scale, top=127):
    return np.clip(np.rint(x / scale * top), -top - 1, top)


def faked(x, scale):
    return levels(x, scale, 7) * scale / 7


def averaged(x, total, count, rate=0.5):
    total, count = rate * total + np.abs(x).max(), rate * count + 1
    return total / count, count, total


def by_average(x, scale, total, count):
    return _C_ops.fake_quantize_dequantize_moving_average_abs_max(x, scale, total, count, 0.5, 4, False, 0)


ONE = positive((1,), grad=False)
FAKE = {"grad": False, "empty": "it has no largest size", **ONLY32}
LEGACY = {"static": "it is a legacy op", **FAKE}
ZERO = fixed([0])

TestFake = suite(
    Op(
        "fake_quantize_dequantize_abs_max",
        lambda x: _C_ops.fake_quantize_dequantize_abs_max(x, 4, 1),
        lambda x: (faked(x, np.abs(x).max()), np.abs(x).max()[None]),
        **FAKE,
    ),
    Op(
        "fake_channel_wise_quantize_dequantize_abs_max",
        lambda x: _C_ops.fake_channel_wise_quantize_dequantize_abs_max(x, 4, 0, 1),
        lambda x: (faked(x, np.abs(x).max(0)), np.abs(x).max(0)),
        **FAKE,
    ),
    Op(
        "fake_quantize_dequantize_moving_average_abs_max",
        by_average,
        lambda x, _, *state: (faked(x, averaged(x, *state)[0]), *averaged(x, *state)),
        [values(), ONE, ONE, ONE],
        **FAKE,
    ),
    Op(
        "quantize_linear_deprecated_infer",
        lambda *x: _legacy_C_ops.quantize_linear(*x, "quant_axis", 1, "qmax", 127),
        lambda x, scale, _: levels(x, scale),
        [values(), positive((37,)), ZERO],
        **LEGACY,
    ),
    Op(
        "quantize_linear_deprecated_train",
        lambda *x: _legacy_C_ops.quantize_linear(*x, "quant_axis", 1, "qmax", 127, "is_test", False),
        lambda x, *_: levels(x, np.abs(x).max(0)),
        [values(), positive((37,)), ZERO],
        cpu="the CPU needs outputs that Python does not give",
        **LEGACY,
    ),
    Op(
        "dequantize_linear_deprecated",
        lambda *x: _legacy_C_ops.dequantize_linear(*x, "quant_axis", 0, "qmax", 127),
        lambda x, scale, _: x * scale[:, None] / 127,
        [values(), positive((3,)), ZERO],
        **LEGACY,
    ),
)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: _C_ops.fake_quantize_dequantize_abs_max(x, 4, 1),
        lambda x: _C_ops.fake_channel_wise_quantize_dequantize_abs_max(x, 4, 1, 0),
        lambda x: by_average(x, *[paddle.ones([1]) for _ in range(3)]),
    ],
)
def test_the_gradient_goes_straight_through(call):
    x = paddle.to_tensor([[0.1, -2.0]], stop_gradient=False)
    (call(x)[0] * paddle.to_tensor([3.0, 5.0])).sum().backward()
    assert x.grad.tolist() == [[3, 5]]


def test_observing_a_scale():
    x, observer = (
        paddle.to_tensor([0.5, -4.0], stop_gradient=False),
        quant.quant_layers.MovingAverageAbsMaxScale(moving_rate=0.5),
    )
    with launching("moving_average_abs_max_scale", "straight_through_estimator_grad"):
        observer(x).sum().backward()
    assert (observer._scale.item(), x.grad.tolist()) == (4, [1, 1])


@pytest.mark.parametrize(
    ("top", "axis", "is_test"), [(127, -1, False), (127, 0, False), (448, -1, True), (57344, 0, True)]
)
def test_quantize_linear_in_a_graph_answers_as_the_cpu(top, axis, is_test):
    def run(place):
        with paddle.pir_utils.IrGuard(), paddle.static.program_guard(paddle.static.Program()):
            x, one = paddle.static.data("x", [3, 37]), paddle.ones([1])
            scale, form = paddle.full([1 if axis < 0 else 3], 1.5), (axis, 8, -top - 1, top, 0)
            whole = _C_ops.quantize_linear(x, scale, one * 0, one * 2, one * 3, *form, is_test, False)[0]
            feed = {"x": np.random.default_rng(0).standard_normal((3, 37), "float32")}
            return paddle.static.Executor(place).run(feed=feed, fetch_list=[whole])[0]

    with launching("quantize_linear"):
        ours = run(paddle.CustomPlace("opencl", 0))
    assert_same(ours, run(paddle.CPUPlace()))
