"""Predictors that are asked for a 16-bit precision."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

from harness import assert_close, has_cpu_style, measuring, old_models
from harness.networks import Savable
from harness.old_models import config_for, op, predict, weight

pytestmark = [pytest.mark.engine, pytest.mark.large]
TOLERANCES = {"Half": 4e-3, "Bfloat16": 3e-2}


@pytest.fixture
def run(tmp_path):
    def run(net, shape, precision, adjust=lambda config: None):
        """Gives the relative error of each result beside float32's, and the ops that the precision adds."""
        paddle.jit.save(net.eval(), str(tmp_path / "net"), [paddle.static.InputSpec([None, *shape[1:]], name="x")])
        results, launches = [], []
        for each in "Float32", precision:
            config = config_for(tmp_path / "net.json", precision=each)
            adjust(config)
            predictor = paddle.inference.create_predictor(config)
            with measuring() as moved:
                results.append(predict(predictor, {"x": np.random.default_rng(0).standard_normal(shape, "float32")}))
            launches.append(moved["launches"].total())
        assert all(found.dtype == "float32" for found in results[1])
        errors = [np.linalg.norm(found - exact) / np.linalg.norm(exact) for exact, found in zip(*results)]
        return errors, launches[1] - launches[0]

    return run


def pyramid(x, stem, norm, depthwise, gate, grouped, wide, up, head):
    x = F.max_pool2d(F.hardswish(norm(stem(x))), 2)
    inner = depthwise(x)
    left, right = (inner * F.sigmoid(gate(F.adaptive_avg_pool2d(inner, 1))) + x).split(2, 1)
    joined = paddle.concat([F.relu(right), left], 1)
    return head(F.interpolate(wide(grouped(joined)), scale_factor=2) + up(x)).flatten(1)


def pyramid_net():
    depthwise, grouped = (nn.Conv2D(16, 16, 3, padding=1, groups=groups) for groups in (16, 2))
    layers = nn.Conv2D(3, 16, 3, padding=1), nn.BatchNorm2D(16), depthwise, nn.Conv2D(16, 16, 1), grouped
    return Savable(
        pyramid, *layers, nn.Conv2D(16, 16, 3, padding=1), nn.Conv2DTranspose(16, 16, 2, 2), nn.Conv2D(16, 4, 1)
    )


def encoder_net():
    return nn.Sequential(
        nn.Linear(4, 32), nn.TransformerEncoderLayer(32, 4, 64, activation="gelu"), nn.Linear(32, 6), nn.Softmax()
    )


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize(("net", "shape"), [(pyramid_net, (2, 3, 8, 12)), (encoder_net, (2, 9, 4))])
def test_a_network_needs_no_casts(run, net, shape, precision):
    (error,), added = run(net(), shape, precision)
    assert added == 0
    assert error < TOLERANCES[precision]
    if not has_cpu_style or precision == "Half":  # in bfloat16 it depends on the processor
        assert (error == 0) == has_cpu_style


@pytest.mark.parametrize("precision", TOLERANCES)
def test_a_pdmodel_needs_no_casts(tmp_path, precision):
    def build(x):
        for channels in 4, 16, 16:
            x = op("relu", X=op("conv2d", Input=x, Filter=weight((16, channels, 1, 1))))
        return x

    file, inputs = old_models.save(build, tmp_path), old_models.examples(build)
    predictors = [
        paddle.inference.create_predictor(config_for(file, precision=each)) for each in ("Float32", precision)
    ]
    (exact,) = predict(predictors[0], inputs)
    with measuring() as moved:
        (found,) = predict(predictors[1], inputs)
    assert (moved["launches"]["opencl_conv2d"], moved["launches"]["cast"]) == (3, 0)
    assert_close(found, exact, TOLERANCES[precision])


@pytest.mark.parametrize("channels", [9, 10])
def test_odd_and_even_depths(run, channels):
    def function(x, first, second, up, last):
        return last(up(F.relu(second(F.relu(first(x))))).transpose([0, 2, 3, 1]).tanh())

    layers = (
        nn.Conv2D(8, channels, 1),
        nn.Conv2D(channels, channels, 3, 2, 1),
        nn.Conv2DTranspose(channels, channels, 2, 2),
    )
    assert (
        run(Savable(function, *layers, nn.Linear(channels, 3)), (2, 8, 5, 6), "Bfloat16")[0][0] < TOLERANCES["Bfloat16"]
    )


def residual_net():
    def function(x, stem, first, second):
        x = F.relu(stem(x))
        return F.relu(second(F.relu(first(x))) + x)

    layers = nn.Conv2D(3, 80, 7, 2, 3), nn.Conv2D(80, 64, 3, padding=1), nn.Conv2D(64, 80, 3, padding=1)
    return Savable(function, *layers)


def test_wide_layers_and_a_large_first_window(run):
    (error,), added = run(residual_net(), (2, 3, 21, 26), "Bfloat16")
    assert added <= 0
    assert error < TOLERANCES["Bfloat16"] / 3


@pytest.mark.parametrize("value", [np.nan, np.inf, -3e35])
@pytest.mark.parametrize(("channels", "taps"), [(3, 7), (64, 3)])
def test_a_bad_pixel_stays_in_its_windows(tmp_path, channels, taps, value):
    layer = nn.Conv2D(channels, 80, taps, padding=taps // 2)
    layer.weight.set_value(layer.weight.abs() + 0.02)
    x = np.random.default_rng(0).standard_normal((1, channels, 13, 14), "float32")
    expected = layer(paddle.to_tensor(x)).numpy()
    x[0, 1, 6, 7] = value
    paddle.jit.save(layer, str(tmp_path / "net"), [paddle.static.InputSpec(x.shape, name="x")])
    predictor = paddle.inference.create_predictor(config_for(tmp_path / "net.json", precision="Bfloat16"))
    (found,) = predict(predictor, {"x": x})
    reached = np.s_[0, :, 6 - taps // 2 : 7 + taps // 2, 7 - taps // 2 : 8 + taps // 2]
    np.testing.assert_allclose(found[reached], layer.weight.numpy()[:, 1, ::-1, ::-1] * value, rtol=0.1)
    found[reached] = expected[reached]
    assert_close(found, expected, TOLERANCES["Bfloat16"])


def test_what_follows_the_last_layer_keeps_float32(run):
    def function(x, first, second):
        boxes = (second(F.relu(first(x))) + 4096).reshape([-1, 4]).transpose([1, 0])
        return boxes[2:] - boxes[:2], boxes.cumsum(0)

    errors, _ = run(Savable(function, nn.Linear(8, 8), nn.Linear(8, 8)), (5, 8), "Bfloat16")
    assert max(errors) < TOLERANCES["Bfloat16"]


@pytest.mark.parametrize("size", [1e-9, 1e7])
def test_weights_beyond_float16_keep_float32(run, size):
    net = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8, bias_attr=False))
    net[2].weight.set_value(net[2].weight * size)
    assert run(net, (5, 8), "Half")[0][0] < TOLERANCES["Half"]


def test_squares_and_masks_keep_float32(run):
    def function(x, first, second):
        large = F.relu(first(x)) * 500
        normed = large * paddle.rsqrt(large.square().mean(-1, True) + 1)
        return second(F.softmax(normed + (x * 0 - 1) * 1e5))

    assert run(Savable(function, nn.Linear(8, 8), nn.Linear(8, 8)), (5, 8), "Half")[0][0] < 1e-2


def test_a_loop_and_a_write_meet_float32(run):
    def function(x, first, inner, last):
        state = F.relu(first(x))
        _, state = paddle.static.nn.while_loop(
            lambda i, _: i < paddle.shape(x)[0],
            lambda i, state: (i + 1, paddle.tanh(inner(F.relu(inner(state)))) + state),
            (paddle.zeros([], "int64"), state),
        )
        state[:, 0] = 1
        return last(state)

    assert run(Savable(function, *(nn.Linear(8, 8) for _ in range(3))), (3, 8), "Half")[0][0] < TOLERANCES["Half"]


def test_ops_that_are_to_be_spared_keep_the_model_in_float32(run):
    spare = lambda config: config.exp_disable_mixed_precision_ops({"softmax"})  # noqa: E731
    assert run(encoder_net(), (2, 9, 4), "Half", spare)[0] == [0]


def test_a_saved_optimised_model_serves_only_its_own_precision(tmp_path):
    net, x = residual_net().eval(), np.random.default_rng(0).standard_normal((1, 3, 9, 9), "float32")
    paddle.jit.save(net, str(tmp_path / "net"), [paddle.static.InputSpec(x.shape, name="x")])

    def result(precision, switch=None):
        config = config_for(tmp_path / "net.json", precision=precision)
        if switch:
            getattr(config, switch)(True)
        return predict(paddle.inference.create_predictor(config), {"x": x})[0].tolist()

    narrow = result("Bfloat16", "enable_save_optim_model")
    assert (tmp_path / "_optimized_bfloat16/_optimized.json").exists()
    assert result("Float32", "use_optimized_model") == result("Float32")
    assert result("Bfloat16", "use_optimized_model") == narrow


def test_int8_layers_beside_16_bit_ones(run):
    def function(x, first, second, third):
        levels = (F.relu(first(x)) * 32).round().clip(-128, 127)
        return third(F.relu(second(levels * (1 / 32))))

    net = Savable(function, *(nn.Linear(16, 16) for _ in range(3)))
    net.parts[1].weight.set_value((net.parts[1].weight * 256).round() / 256)
    assert run(net, (40, 16), "Half")[0][0] < 1e-2


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("without", [None, "opencl_fuse_epilogue_pass"])
def test_the_sums_of_int8_layers_that_meet_are_not_stored_in_16_bits(run, precision, without):
    """They pass float16's range, and in bfloat16 the share of the zero point would drown them."""

    def function(x, left, right, last):
        levels = (x * 32).round().clip(-128, 127) * (1 / 32)
        return last(F.relu(left(levels) + right(levels)))

    net = Savable(function, nn.Linear(64, 16), nn.Linear(64, 16), nn.Linear(16, 4))
    for layer in net.parts[:2]:
        layer.weight.set_value(paddle.randint(90, 128, [64, 16]).astype("float32") / 1024)
    adjust = lambda config: without and config.delete_pass(without)  # noqa: E731
    assert run(net, (40, 64), precision, adjust)[0][0] < TOLERANCES[precision] / 3
