"""Arguments and values at the edge of what an op takes."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle.incubate.nn.functional import swiglu
from paddle.vision import ops

from harness import assert_close, to_tensor

RNG = np.random.default_rng(0)


def with_gradients(call, *arrays):
    inputs = [paddle.to_tensor(np.asarray(x, "float32"), stop_gradient=False) for x in arrays]
    result = call(*inputs)
    weights = paddle.to_tensor(np.random.default_rng(0).uniform(1, 2, result.shape).astype("float32"))
    return [each.numpy() for each in (result, *paddle.grad(result, inputs, weights))]


def assert_like_cpu(call, *arrays, tolerance=1e-5):
    found = with_gradients(call, *arrays)
    paddle.set_device("cpu")
    for ours, expected in zip(found, with_gradients(call, *arrays)):
        assert_close(ours, expected, tolerance)


@pytest.mark.parametrize(
    "activation",
    [
        F.gelu,
        lambda x: F.gelu(x, True),
        F.silu,
        F.swish,
        F.mish,
        F.softplus,
        F.hardswish,
        lambda x: swiglu(x, paddle.ones_like(x)),
    ],
)
def test_slopes_far_out_are_those_of_relu(activation):
    sizes = np.float32([200, 1e13, 1e25, 3e38, np.inf])
    x = paddle.to_tensor(np.stack([-sizes, sizes]), stop_gradient=False)
    assert paddle.grad(activation(x), x)[0].tolist() == [[0] * 5, [1] * 5]


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_the_slopes_of_atan2_where_squares_leave_the_range(size):
    y, x = (paddle.to_tensor([side * size], stop_gradient=False) for side in (3, 4))
    assert_close(paddle.concat(paddle.grad(paddle.atan2(y, x), [y, x])), [0.16 / size, -0.12 / size])


def test_hardtanh_with_crossed_bounds():
    assert_like_cpu(lambda x: F.hardtanh(x, 2, -1), [-4, -1, 0, 2, 4])


@pytest.mark.parametrize(("pool", "shape"), [(F.lp_pool1d, (2, 3, 8)), (F.lp_pool2d, (2, 3, 8, 7))])
def test_pooling_by_an_infinite_norm(pool, shape):
    assert_like_cpu(lambda x: pool(x, np.inf, 3, 2, 1, ceil_mode=True), RNG.standard_normal(shape))


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(
    ("mode", "size"),
    [("bilinear", [1, 3]), ("bilinear", [8, 1]), ("bicubic", [1, 3]), ("bicubic", [1, 1]), ("trilinear", [1, 3, 1])],
)
def test_resizing_to_one(mode, size, align_corners):
    x = RNG.standard_normal([2, 2] + [5] * len(size))
    assert_like_cpu(lambda x: F.interpolate(x, size, mode=mode, align_corners=align_corners), x)


def test_deformable_taps_on_whole_pixels_around_the_image():
    offsets, mask = RNG.integers(-2, 3, (1, 18, 4, 5)) / 2, RNG.uniform(0, 1, (1, 9, 4, 5))
    x, weights = RNG.standard_normal((1, 2, 4, 5)), RNG.standard_normal((3, 2, 3, 3))
    assert_like_cpu(lambda x, o, w, m: ops.deform_conv2d(x, o, w, padding=1, mask=m), x, offsets, weights, mask)


@pytest.mark.parametrize(
    "box", [[0, 0, 9000, 4], [-5000, 2, 9000, 7], [3, -20000, 5, 9.3], [-300, -200, 500, 400], [9000, 0, 20000, 9]]
)
def test_roi_align_of_a_box_far_beyond_the_image(box):
    def pooled(x):
        return ops.roi_align(x, paddle.to_tensor([[1.0, 1, 5, 5], box]), paddle.to_tensor([2], "int32"), 3)[1]

    assert_like_cpu(pooled, RNG.uniform(1, 2, (1, 2, 8, 9)), tolerance=1e-3)  # coordinates have few digits left


def test_roi_align_of_boxes_without_end_leaves_the_others_alone():
    boxes = to_tensor([[1, 1, 5, 5], [0, 0, 1e30, 1e30], [0, 0, np.inf, 4], [np.nan, 0, 4, 4]], "float32")
    assert_close(ops.roi_align(paddle.ones([1, 1, 8, 8]), boxes, to_tensor([4], "int32"), 2)[0], np.ones((1, 2, 2)))


def test_roi_align_of_a_box_that_is_sampled_bin_by_bin():
    def pooled(x):
        return ops.roi_align(x, paddle.to_tensor([[-700.3, -90.2, 700, 500]]), paddle.to_tensor([1], "int32"), (2, 3))

    assert_like_cpu(pooled, RNG.uniform(1, 2, (1, 1, 300, 310)), tolerance=1e-3)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_the_middle_of_large_integers(dtype):
    top = np.iinfo(dtype).max
    x = to_tensor([[top, top - 3], [-top, 3 - top], [-top, top - 3], [-2, 5]], dtype)
    assert paddle.nanmedian(x, 1).tolist() == x.mean(1).tolist() == [top - 2, 2 - top, -1, 1]


@pytest.mark.parametrize("mode", ["truncated", "non-truncated"])
@pytest.mark.quick
def test_top_p_of_a_row_that_holds_less_than_p(mode):
    row = np.float32([0.05, 0, 0.3, 0.15])
    ids = paddle.tensor.top_p_sampling(to_tensor(np.tile(row, (2000, 1))), paddle.full([2000], 0.9), mode=mode)[1]
    np.testing.assert_allclose(np.bincount(ids.numpy().ravel(), minlength=4) / 2000, row / row.sum(), atol=0.04)


@pytest.mark.parametrize("subscript", [[], np.s_[[], []], np.s_[[], 1:], np.s_[0, []]], ids=str)
def test_an_empty_list_selects_nothing(subscript):
    array = RNG.standard_normal((2, 3, 4)).astype("float32")
    selected, gradient = with_gradients(lambda x: x[subscript], array)
    assert selected.shape == array[subscript].shape
    assert_close(gradient, np.zeros_like(array))
    x = to_tensor(array)
    x[subscript] = 7
    assert_close(x, array, 0)


@pytest.mark.parametrize("accumulate", [False, True])
def test_a_mask_that_is_all_false_puts_nothing(accumulate):
    def put(x, value):
        return paddle.index_put(x, (paddle.zeros([2], "bool"), paddle.to_tensor([0, 2, 1])), value, accumulate)

    assert_like_cpu(put, RNG.standard_normal((2, 3)), [4, 5, 6])
