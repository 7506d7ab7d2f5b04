"""Layers wide enough for eager mode to take Winograd's method, in either kernel style."""

import numpy as np
import paddle.nn.functional as F
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from harness import assert_close, assert_same, to_numpy, to_tensor, tracing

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
