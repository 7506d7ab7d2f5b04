"""Layers wide enough for eager mode to take Winograd's method, in either kernel style."""

import os
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from harness import assert_close, assert_same, has_cpu_style, run_script, to_numpy, to_tensor, tracing
from paddle_opencl._cli.predictor import predictor_for

pytestmark = [pytest.mark.engine, pytest.mark.large]

RECORDED_CALLS = 5e-5  # the large tile, which gradients may take, rounds more than the direct sum


def operands(dtype="float32"):
    """x, the filter and the gradient of y, as float64 values that the dtype holds."""
    rng = np.random.default_rng(0)
    shapes = [(4, 370, 15, 16), (380, 370, 3, 3), (4, 380, 15, 16)]
    return [rng.uniform(-1, 1, shape).astype(dtype).astype("float64") for shape in shapes]


def by_definition(x, w, dy):
    def patches(image):
        return sliding_window_view(np.pad(image, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))

    with np.errstate(invalid="ignore"):
        return (
            np.einsum("nihwab,oiab->nohw", patches(x), w, optimize=True),
            np.einsum("nohwab,oiab->nihw", patches(dy), w[..., ::-1, ::-1], optimize=True),
            np.einsum("nihwab,nohw->oiab", patches(x), dy, optimize=True),
        )


def on_device(x, w, dy, layout="NCHW", dtype="float32"):
    channels = layout.index("C")
    x, dy = (to_tensor(np.moveaxis(image, 1, channels), dtype) for image in (x, dy))
    w = to_tensor(w, dtype)
    x.stop_gradient = w.stop_gradient = False
    y = F.conv2d(x, w, padding=1, data_format=layout)
    y.backward(dy)
    return np.moveaxis(to_numpy(y), channels, 1), np.moveaxis(to_numpy(x.grad), channels, 1), to_numpy(w.grad)


def test_a_layer_takes_it_and_repeats_its_bits():
    first = on_device(*operands())
    with tracing() as trace:
        second = on_device(*operands())
    assert "conv2d/winograd_out" in trace
    assert "conv2d_grad/winograd_out" in trace
    for ours, again in zip(first, second):
        assert_same(ours, again)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("finite", [True, False])
def test_results_and_gradients_follow_the_definition(layout, finite):
    x, w, dy = operands()
    if not finite:
        x[0, 3, 0, 0], x[1, 9, 7, 8], x[1, 200, 8, 9], x[2, 5, 14, 3] = np.inf, np.inf, -np.inf, np.nan
        w[7, 100, 0, 1], dy[2, 259, 14, 15] = -np.inf, np.inf
    (y, *gradients), (expected, *slopes) = on_device(x, w, dy, layout), by_definition(x, w, dy)
    assert_close(y, expected)
    for gradient, wanted in zip(gradients, slopes):
        assert_close(gradient, wanted, RECORDED_CALLS)


def test_narrow_floats_are_rounded_once():
    arrays = operands("float16")
    for ours, expected in zip(on_device(*arrays, dtype="float16"), by_definition(*arrays)):
        assert_close(ours, expected)


def test_volumes_agree_with_their_slices():
    rng = np.random.default_rng(0)
    x, w, dy = (rng.uniform(-1, 1, each) for each in [(1, 32, 12, 24, 24), (48, 32, 3, 3, 3), (1, 48, 12, 24, 24)])
    slices = np.pad(x[0].swapaxes(0, 1), [(1, 1), (0, 0), (0, 0), (0, 0)])
    parts = [by_definition(slices[tap : tap + 12], w[:, :, tap], dy[0].swapaxes(0, 1)) for tap in range(3)]
    w = to_tensor(w, "float32")
    w.stop_gradient = False
    y = F.conv3d(to_tensor(x, "float32"), w, padding=1)
    y.backward(to_tensor(dy, "float32"))
    assert_close(y[0], sum(part[0] for part in parts).swapaxes(0, 1))
    assert_close(w.grad, np.stack([part[2] for part in parts], 2), RECORDED_CALLS)


NO_DATA = [-3e35, -32768]


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("huge", NO_DATA)
def test_a_huge_number_stays_in_its_windows(layout, huge):
    x, w, dy = operands()
    x[1, :, 5, 6] = dy[2, :, 9, 10] = huge
    (y, dx, _), (expected, slopes, _) = on_device(x, w, dy, layout), by_definition(x, w, dy)
    y[1, :, 4:7, 5:8] = expected[1, :, 4:7, 5:8] = dx[2, :, 8:11, 9:12] = slopes[2, :, 8:11, 9:12] = 0
    assert_close(y, expected)
    assert_close(dx, slopes, RECORDED_CALLS)


def test_a_huge_pixel_that_the_loss_ignores_leaves_the_filters_gradient_alone():
    x, w, dy = operands()
    x[1, :5, 5, 6], dy[1, :, 4:7, 5:8] = -3e35, 0
    assert_close(on_device(x, w, dy)[2], by_definition(x, w, dy)[2], RECORDED_CALLS)


def test_a_predictor_keeps_bad_pixels_in_their_windows():
    script = f"""
        import runpy
        paddle.set_device("opencl")
        for activation in paddle.nn.functional.relu, paddle.nn.functional.sigmoid:
            for channels in 20, 100:  # with few, a CPU takes one kernel for it all
                runpy.run_path({__file__!r})["predict_with_bad_pixels"](activation, channels)
    """
    override = ",".join(filter(None, [os.environ.get("PADDLE_OPENCL_OVERRIDE"), "winograd=2"]))
    run_script(script, PADDLE_OPENCL_OVERRIDE=override, PYTHONPATH=Path(__file__).parents[2])


def takes_winograd(trace):
    return "opencl_conv2d/winograd" in trace or "opencl_conv2d/winograd_out" in trace


@pytest.mark.parametrize(("channels", "side", "pays_on_a_gpu"), [(32, 8, False), (160, 64, True)])
def test_a_gpus_predictor_takes_it_only_for_large_layers(channels, side, pays_on_a_gpu):
    layer, x = paddle.nn.Conv2D(channels, channels, 3, padding=1), paddle.rand([1, channels, side, side])
    predictor = predictor_for(layer, x)
    with tracing() as trace:
        (found,) = predictor.run([x])
    assert takes_winograd(trace) == (pays_on_a_gpu or has_cpu_style)
    assert_close(found, to_numpy(layer(x)), RECORDED_CALLS)


def predict_with_bad_pixels(activation, channels):
    class Block(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.conv = paddle.nn.Conv2D(channels, 70, 3, padding=1, bias_attr=paddle.nn.initializer.Uniform())

        def forward(self, x):
            return activation(self.conv(x))

    paddle.seed(0)  # as in the tests' own process
    block, clean = Block(), np.random.default_rng(0).standard_normal((2, channels, 14, 17)).astype("float32")
    w, bias = block.conv.weight.numpy(), block.conv.bias.numpy()
    w[:, 7, 1, 1] = 0
    block.conv.weight.set_value(w)
    predictor = predictor_for(block, to_tensor(clean))
    for value in [*NO_DATA, np.nan, np.inf]:
        x = clean.copy()
        x[0, 7, 6, 6] = x[0, 19, 13, 16] = x[1, 3, :, :6] = value
        with np.errstate(invalid="ignore"):
            sums = by_definition(x.astype("float64"), w, np.zeros((2, 70, 14, 17)))[0] + bias[:, None, None]
        with tracing() as trace:
            (found,) = predictor.run([to_tensor(x)])
        assert takes_winograd(trace)
        expected = activation(to_tensor(sums, "float32")).numpy()
        # Within a window, huge terms may cancel.
        near = sliding_window_view(np.pad(x != clean, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3)).any((1, 4, 5))
        near[0, 6, 6] = False
        ours, wanted = np.moveaxis(found.numpy(), 1, 3), np.moveaxis(expected, 1, 3)
        assert_close(ours[~near], wanted[~near], RECORDED_CALLS)
        assert_close(ours[near], wanted[near], 1e-2 if np.isfinite(value) else 0)
