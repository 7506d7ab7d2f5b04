"""Quantised predictors, beside the same graph in eager mode. With steps that are powers of two both are exact, so that
no tie can fall another way."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn
from paddle.nn.quant.format import LinearDequanter, LinearQuanter
from paddle.quantization import QAT, QuantConfig
from paddle.quantization.quanters import FakeQuanterWithAbsMaxObserver

from harness import assert_close, measuring, old_models, replays
from harness.networks import Savable
from harness.old_models import config_for, op, predict, weight

pytestmark = pytest.mark.engine


def levels(x, zero=0, step=1 / 32):
    return (x * (1 / step) + zero).round().clip(-128, 127).scale(step, -zero, False)


def whole(layer, top=127):
    """Weights of at most 64 can take the bytes of any x86 processor."""
    rng, shape = np.random.default_rng(layer.weight.shape), layer.weight.shape
    layer.weight.set_value(np.float32(rng.integers(-top - 1, top + 1, shape) / 1024))
    layer.bias.set_value(np.float32(rng.integers(-64, 64, layer.bias.shape) / 64))
    return layer


def conv(inputs, outputs, taps=1, top=127, **options):
    return whole(nn.Conv2D(inputs, outputs, taps, **options), top)


@pytest.fixture
def check(tmp_path):
    def run(net, shape, without=(), tolerance=1e-5, spec=None):
        """Returns how often each op ran."""
        x = np.float32(np.random.default_rng(0).integers(-256, 256, shape) / 64)
        expected = paddle.utils.flatten(net.eval()(paddle.to_tensor(x)))
        paddle.jit.save(net, str(tmp_path / "net"), [paddle.static.InputSpec(spec or shape, name="x")])
        config = config_for(tmp_path / "net.json")
        for name in without:
            config.delete_pass(f"opencl_{name}_pass")
        predictor, replayed = paddle.inference.create_predictor(config), replays()
        with measuring() as moved:
            first = predict(predictor, {"x": x})
        for found in first, predict(predictor, {"x": x}):
            for ours, theirs in zip(found, expected, strict=True):
                assert_close(ours, theirs.numpy(), tolerance)
        assert replays() > replayed
        return moved["launches"]

    return run


@pytest.mark.parametrize("top", [63, 127])
@pytest.mark.parametrize(
    ("channels", "options", "zero"),
    [
        ((8, 16), {"taps": 1}, 0),
        ((4, 21), {"taps": 3, "stride": 2, "padding": 1}, -128),
        ((12, 5), {"taps": (2, 3), "dilation": (3, 2), "padding": (4, 1)}, 37),
        ((20, 70), {"taps": (1, 5), "stride": (2, 1), "padding": "SAME"}, -90),
        ((20, 20), {"taps": 3, "padding": 2, "groups": 20}, -100),
        ((18, 18), {"taps": 5, "stride": 2, "padding": 2, "groups": 18}, 127),
    ],
    ids=str,
)
def test_a_convolution_pads_with_the_level_of_zero(check, channels, options, zero, top):
    net = Savable(lambda x, layer: layer(levels(x, zero)), conv(*channels, top=top, **options))
    assert check(net, (2, channels[0], 5, 7), spec=[None, channels[0], None, None])["opencl_int8_conv2d"] == 1


@pytest.mark.large
@pytest.mark.parametrize(("channels", "zero"), [((64, 80), -128), ((66, 70), 37)])
def test_wide_3x3_layers_are_exact_too(check, channels, zero):
    """A CPU with VNNI takes them by Winograd's method, in integers."""
    net = Savable(lambda x, layer: layer(levels(x, zero)), conv(*channels, 3, padding=1))
    check(net, (2, channels[0], 9, 6), without=["winograd"], tolerance=0)


@pytest.mark.large
@pytest.mark.parametrize("channels", [224, 232])
def test_the_largest_sums_of_a_3x3_layer(check, channels):
    """They lie either side of the 26 bits that Winograd's integers have."""
    layer = nn.Conv2D(channels, 64, 3, bias_attr=False)
    layer.weight.set_value(paddle.full_like(layer.weight, -1))
    net = Savable(lambda x, layer: layer(levels(-5 - x.abs())), layer)
    check(net, (1, channels, 6, 7), without=["winograd"], tolerance=0)


@pytest.mark.parametrize("top", [63, 127])
def test_extreme_levels_do_not_saturate(check, top):
    layer = conv(16, 16)
    layer.weight.set_value(np.float32(np.resize([-top - 1] * 16 + [top] * 16, (16, 16, 1, 1)) / 1024))
    assert check(Savable(lambda x, layer: layer(levels(x * 64)), layer), (1, 16, 6, 6))["opencl_int8_conv2d"] == 1


@pytest.mark.parametrize("shape", [(1, 12), (2, 19, 12), pytest.param((3, 1200), marks=pytest.mark.large)], ids=str)
def test_products(check, shape):
    def function(x, first, second):
        hidden = F.relu(first(levels(x, 5)))
        return paddle.matmul(levels(hidden, -128), second.weight, transpose_y=True) + x[..., :7]

    net = Savable(function, whole(nn.Linear(shape[-1], 24), 7), whole(nn.Linear(7, 24)))
    assert check(net, shape)["opencl_int8_matmul"] == 2


def block(x, first, depthwise, last, head):
    x = levels(x)
    inner = F.relu(depthwise(levels(F.relu(first(x)), -128)))
    return head(levels(F.relu(last(levels(inner, -128)) + x), -128))


def block_net():
    return Savable(block, conv(16, 24), conv(24, 24, 3, padding=1, groups=24), conv(24, 16), conv(16, 3))


def test_a_block_passes_levels_from_layer_to_layer(check):
    launches = check(block_net(), (2, 16, 5, 6))
    assert launches["opencl_int8_conv2d"] == 4
    assert launches.keys() <= {"opencl_int8_conv2d", "opencl_elementwise", "transpose", "assign_raw"}
    assert launches["opencl_elementwise"] <= 2  # for the input


@pytest.mark.large
@pytest.mark.parametrize("without", ["int8", "store_levels", "fuse_epilogue", "fuse_elementwise", "channels_last"])
def test_each_pass_can_be_deleted(check, without):
    launches = check(block_net(), (2, 16, 5, 6), [without])
    assert ("opencl_int8_conv2d" in launches) == (without not in ("int8", "channels_last"))


@pytest.mark.large
@pytest.mark.parametrize(
    "maker",
    [
        lambda: conv(16, 16, 3, padding=1),
        lambda: conv(16, 16, 3, padding=1, groups=4),
        lambda: whole(nn.Conv2DTranspose(16, 16, 2, 2), 7),
        lambda: nn.MaxPool2D(2),
    ],
    ids=["3x3", "groups", "transposed", "pool"],
)
def test_other_layers_give_and_take_levels(check, maker):
    """A bias of a third keeps Winograd's rounding from meeting ties."""
    net = Savable(lambda x, a, b, c: c(levels(b(levels(a(levels(x)))) + 1 / 3)), conv(16, 16), maker(), conv(16, 8))
    assert check(net, (1, 16, 4, 6))["opencl_int8_conv2d"] >= 2


@pytest.mark.parametrize(
    ("gain", "zero"), [(1, -128), (1, -127), (-1, -128), (-1, 127)], ids=["lowest", "higher", "negative", "top"]
)
def test_a_relu_holds_wherever_the_level_of_zero_lies(check, gain, zero):
    def function(x, left, right, last):
        x = levels(x, 3)
        return last(levels(F.relu(left(x) - 0.25 + (right(x) * 2 + x * 0.5)) * gain, zero))

    launches = check(Savable(function, conv(8, 8), conv(8, 8), conv(8, 8)), (2, 8, 3, 5), tolerance=0)
    assert launches["opencl_int8_conv2d"] == 3
    assert launches["opencl_elementwise"] <= 2  # for the input


@pytest.mark.parametrize(
    ("channels", "pool", "gain", "takes_levels"),
    [
        (20, {"kernel_size": 3, "stride": 2, "padding": 1}, 1, True),
        (16, {"kernel_size": (2, 3), "stride": 1, "padding": "SAME"}, 1, True),
        (16, {"kernel_size": 2}, -1, False),
        (16, {"kernel_size": 2, "ceil_mode": True}, 1, False),
        (8, {"kernel_size": 2}, 1, False),
    ],
    ids=str,
)
def test_a_max_pool_between_layers(check, channels, pool, gain, takes_levels):
    def function(x, first, pool, last):
        return last(levels(pool(first(levels(x))) * gain, 9))

    launches = check(Savable(function, conv(4, channels), nn.MaxPool2D(**pool), conv(channels, 8)), (2, 4, 7, 21))
    assert ("opencl_max_pool" in launches) == takes_levels


def test_levels_that_are_an_output_stay_floats(check):
    def function(x, first, second):
        rounded = (first(levels(x)) * 32).round().clip(-128, 127)
        return rounded, second(rounded * 0.25), rounded.sum()

    assert check(Savable(function, conv(8, 8), conv(8, 8)), (1, 8, 3, 3))["opencl_int8_conv2d"] == 2


@pytest.mark.parametrize(
    ("rounding", "layer"),
    [
        (levels, lambda: nn.Conv2D(8, 8, 1)),
        (levels, lambda: conv(8, 8, top=255)),
        (lambda x: (x * 64).round().clip(-200, 127) * 0.5, lambda: conv(8, 8)),
        (lambda x: (x * 64).round().clip(-100.5, 127) * 0.5, lambda: conv(8, 8)),
        (lambda x: (x * 20).clip(-128, 127) * 0.5, lambda: conv(8, 8)),
        (lambda x: (x * 16).round().clip(-128, 127).scale(1, 0.5), lambda: conv(8, 8, 3, padding=1)),
        (lambda x: paddle.round(x * 8, 1).clip(-128, 127) * 0.5, lambda: conv(8, 8)),
    ],
    ids=["float weights", "9-bit weights", "9-bit levels", "a bound", "no rounding", "a zero point", "decimals"],
)
def test_what_is_not_int8_stays_in_floats(check, rounding, layer):
    assert "opencl_int8_conv2d" not in check(Savable(lambda x, layer: layer(rounding(x)), layer()), (1, 8, 3, 3))


def test_an_encoder_that_is_saved_with_its_trained_quantisers(tmp_path):
    quantizer = QAT(QuantConfig(activation=FakeQuanterWithAbsMaxObserver(), weight=FakeQuanterWithAbsMaxObserver()))
    net, x = quantizer.quantize(nn.Sequential(nn.TransformerEncoderLayer(8, 2, 16, 0))), paddle.rand([2, 3, 8])
    net(x)
    expected = net.eval()(x).numpy()
    paddle.jit.save(net, str(tmp_path / "net"), [paddle.static.InputSpec([None, 3, 8], name="x")])
    predictor = paddle.inference.create_predictor(config_for(tmp_path / "net.json"))
    with measuring() as moved:
        assert_close(predict(predictor, {"x": x.numpy()})[0], expected, 1e-5)
    assert moved["launches"]["opencl_int8_matmul"] == 6


def test_paddles_linear_quantisers(check):
    def function(x, layer, there, back, weights_there, weights_back):
        return F.conv2d(back(there(x)), weights_back(weights_there(layer.weight)), padding=1, stride=2)

    layer = nn.Conv2D(4, 6, 3)
    scales = layer.weight.abs().max([1, 2, 3]).tolist()
    schemes = [([127 / 64], [-20.0], -1), (scales, [0.0] * 6, 0)]
    net = Savable(function, layer, *(each(*scheme) for scheme in schemes for each in (LinearQuanter, LinearDequanter)))
    assert check(net, (2, 4, 5, 5))["opencl_int8_conv2d"] == 1


@pytest.mark.parametrize(
    "weights", ["fake_quantize_dequantize_abs_max", "fake_channel_wise_quantize_dequantize_abs_max"]
)
def test_a_pdmodel_that_was_trained_quantised(tmp_path, weights):
    """As PaddleSlim writes them, its quantisers store their scales."""

    def build(x):
        scale, scales = weight([127 / 64]), weight(np.ones(6 if "channel" in weights else 1))
        levels = op("fake_quantize_dequantize_moving_average_abs_max", X=x, InScale=scale, OutScale=scale, is_test=True)
        y = op("conv2d", Input=levels, Filter=op(weights, X=weight((6, 4, 1, 1)), OutScale=scales))
        return op("moving_average_abs_max_scale", "Out", X=y, OutScale=weight([1]), is_test=True)

    file, inputs = old_models.save(build, tmp_path), old_models.examples(build)
    with measuring() as moved:
        (found,) = predict(paddle.inference.create_predictor(config_for(file)), inputs)
    assert moved["launches"]["opencl_int8_conv2d"] == 1
    assert_close(found, predict(paddle.inference.create_predictor(config_for(file, "cpu")), inputs)[0], 1e-5)
