import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

from harness import N, Op, suite, values


def tap_slices(taps, outputs, stride, dilation):
    """For each tap, where it meets the padded image."""
    for tap in np.ndindex(*taps):
        spans = zip(tap, outputs, stride, dilation)
        yield (..., *tap), (..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, n, s, d in spans))


def convolve(x, w, stride, padding, dilation, groups):
    x = np.pad(x, [(0, 0), (0, 0), *padding])
    outputs = [(n - (k - 1) * d - 1) // s + 1 for n, k, s, d in zip(x.shape[2:], w.shape[2:], stride, dilation)]
    x = x.reshape(len(x), groups, w.shape[1], *x.shape[2:])
    w = w.reshape(groups, -1, *w.shape[1:])
    terms = tap_slices(w.shape[3:], outputs, stride, dilation)
    y = sum(np.einsum("ngi...,goi->ngo...", x[at], w[tap], optimize=x.size > 1e4) for tap, at in terms)
    return y.reshape(len(x), groups * w.shape[1], *outputs)


def convolve_transposed(x, w, stride, padding, dilation, groups, extra):
    sizes = [(n - 1) * s + (k - 1) * d + 1 + extra for n, k, s, d in zip(x.shape[2:], w.shape[2:], stride, dilation)]
    y = np.zeros((len(x), groups, w.shape[1], *sizes))
    x = x.reshape(len(x), groups, len(w) // groups, *x.shape[2:])
    w = w.reshape(groups, -1, *w.shape[1:])
    for tap, at in tap_slices(w.shape[3:], x.shape[3:], stride, dilation):
        y[at] += np.einsum("ngi...,gio->ngo...", x, w[tap])
    y = y.reshape(len(x), groups * w.shape[2], *sizes)
    return y[(..., *(slice(before, size - after) for size, (before, after) in zip(sizes, padding)))]


def conv(name, x, w, stride=1, padding=0, dilation=1, groups=1, last=False, same=False, extra=0, **rest):
    """`x` is the channels-first shape. With `same`, Paddle is to work `padding` out by itself."""
    rank, transposed = len(x) - 2, "transpose" in name
    stride, dilation = (np.broadcast_to(each, rank).tolist() for each in (stride, dilation))
    padding = np.broadcast_to(padding, (rank, 2))
    spatial = {1: "L", 2: "HW", 3: "DHW"}[rank]
    options = {"stride": stride, "dilation": dilation, "groups": groups}
    options["padding"] = "SAME" if same else padding.ravel().tolist()
    options["data_format"] = f"N{spatial}C" if last else f"NC{spatial}"
    options |= {"output_padding": extra} if transposed else {}
    function = getattr(F, f"conv{rank}d" + "_transpose" * transposed)

    def reference(x, w):
        arguments = (np.moveaxis(x, -1, 1) if last else x, w, stride, padding, dilation, groups)
        y = convolve_transposed(*arguments, extra) if transposed else convolve(*arguments)
        return np.moveaxis(y, 1, -1) if last else y

    inputs = [values((x[0], *x[2:], x[1]) if last else x), values(w)]
    rest.setdefault("dtypes", ["float32"])
    return Op(name, lambda x, w: function(x, w, **options), reference, inputs, **rest)


IMAGE = (N, 4, 7, 9)
HEAVY = {"engine": True, "large": True}

TestConvolution = suite(
    conv("conv2d", IMAGE, (5, 4, 3, 3), padding=1, dtypes=None, engine=True),
    conv("conv2d/pointwise", IMAGE, (7, 4, 1, 1)),
    conv("conv2d/strided_pointwise", IMAGE, (7, 4, 1, 1), stride=2),
    conv("conv2d/everything", IMAGE, (6, 2, 2, 3), (2, 3), [(0, 2), (3, 1)], (3, 2), groups=2, engine=True),
    conv("conv2d/stride_meets_dilation", IMAGE, (3, 4, 3, 2), 2, 2, (2, 4)),
    conv("conv2d/channels_last", IMAGE, (6, 2, 3, 3), 2, 1, groups=2, last=True, engine=True),
    conv("conv2d/same", IMAGE, (5, 4, 2, 4), 2, [(0, 1), (1, 2)], same=True),
    conv("conv2d/mostly_padding", (N, 2, 1, 1), (3, 2, 3, 3), padding=3),
    conv(
        "conv2d/few_outputs",
        (2, 26, 19, 33),
        (4, 13, 3, 2),
        1,
        [(2, 0), (1, 3)],
        groups=2,
        dtypes=["float32", "float16"],
    ),
    conv("conv2d/narrow_groups", (2, 24, 27, 43), (21, 8, 3, 2), 1, [(2, 0), (1, 3)], (1, 2), groups=3),
    conv("conv2d/few_inputs", (2, 3, 47, 50), (20, 3, 4, 3), 2, 1, last=True),
    conv("conv2d/one_axis", (N, 4, 21), (6, 4, 5), 2, 2),
    conv("conv2d/large", (2, 40, 61, 45), (70, 40, 3, 3), padding=1, **HEAVY),
    conv("conv2d/large_channels_last", (2, 40, 61, 45), (70, 40, 3, 3), 2, 1, last=True, **HEAVY),
    conv("conv2d/groups_of_4", (N, 12, 11, 9), (12, 4, 3, 3), 1, 1, groups=3, dtypes=None, engine=True),
    conv("conv2d/groups_of_3", (N, 6, 13, 9), (6, 3, 5, 2), (2, 3), 2, (1, 2), groups=2, engine=True),
    conv("conv2d/groups_in_one_row", (N, 4, 3, 29), (4, 2, 1, 5), 1, (0, 2), groups=2, engine=True),
    conv("conv3d", (N, 4, 4, 5, 6), (6, 2, 2, 3, 2), (1, 2, 2), 1, (2, 1, 1), groups=2, dtypes=None),
    conv("conv3d/channels_last", (N, 3, 4, 5, 6), (4, 3, 2, 2, 2), last=True),
)

TestDepthwise = suite(
    conv("depthwise_conv2d", (N, 3, 7, 21), (3, 1, 3, 3), 1, 1, groups=3, dtypes=["float32", "float16"], engine=True),
    conv("depthwise_conv2d/strided", (N, 3, 11, 37), (3, 1, 3, 3), 2, 1, groups=3, dtypes=None),
    conv("depthwise_conv2d/dilated", IMAGE, (4, 1, 2, 3), (1, 3), [(2, 0), (1, 4)], 2, groups=4),
    conv("depthwise_conv2d/channels_last", (N, 19, 5, 4), (19, 1, 3, 3), 1, 1, groups=19, last=True, engine=True),
    conv("depthwise_conv2d/multiplier", IMAGE, (8, 1, 3, 3), groups=4),
    conv("depthwise_conv2d/wide_window", (N, 2, 9, 9), (2, 1, 9, 9), padding=4, groups=2),
    conv("depthwise_conv2d/one_row", (N, 3, 1, 45), (3, 1, 1, 15), 1, [(0, 0), (7, 7)], groups=3, engine=True),
    conv(
        "depthwise_conv2d/vectors", (N, 36, 6, 5), (36, 1, 5, 5), 2, 2, groups=36, last=True, dtypes=None, engine=True
    ),
    conv("depthwise_conv2d/large", (2, 5, 150, 131), (5, 1, 3, 3), 1, 1, groups=5, **HEAVY),
)

TestTransposed = suite(
    conv("conv2d_transpose", IMAGE, (4, 3, 2, 2), 2, dtypes=None),
    conv("conv2d_transpose/everything", IMAGE, (4, 3, 3, 2), (2, 3), [(1, 0), (2, 1)], (1, 2), 2, extra=1, engine=True),
    conv("conv2d_transpose/channels_last", IMAGE, (4, 3, 3, 3), 2, 1, last=True),
    conv("depthwise_conv2d_transpose", IMAGE, (4, 1, 4, 4), 2, 1, groups=4, dtypes=None),
    conv("conv3d_transpose", (N, 2, 3, 4, 3), (2, 3, 2, 3, 2), 2, [(0, 0), (1, 1), (0, 0)], dtypes=None),
)


def test_a_filter_for_other_channels_is_refused():
    with pytest.raises(ValueError, match="channels"):
        F.conv2d(paddle.ones([1, 3, 8, 8]), paddle.ones([4, 16, 3, 3]))


@pytest.mark.engine
@pytest.mark.parametrize("stride", [1, 2])
def test_an_infinite_input_reaches_only_the_depthwise_taps_that_meet_it(stride):
    """The last row lies under the first taps of outputs that do not exist."""
    x = np.ones((1, 3, 5, 5), "float32")
    x[..., -1, -1] = np.inf
    w = paddle.ones([3, 1, 3, 3])
    w.stop_gradient = False
    y = F.conv2d(paddle.to_tensor(x), w, stride=stride, groups=3)
    expected = np.full(w.shape, y.shape[2] * y.shape[3], "float32")
    expected[..., -1, -1] = np.inf
    np.testing.assert_array_equal(paddle.grad(y.sum(), w)[0].numpy(), expected)
    np.testing.assert_array_equal(y.numpy(), convolve(x, w.numpy(), [stride] * 2, [(0, 0)] * 2, [1, 1], 3))


@pytest.mark.engine
def test_an_infinite_depthwise_weight_skips_the_gaps_of_a_stride():
    w = np.ones((3, 1, 3, 3), "float32")
    w[..., 1, 1] = np.inf
    y = F.conv2d_transpose(paddle.ones([1, 3, 4, 4]), paddle.to_tensor(w), stride=2, groups=3)
    expected = convolve_transposed(np.ones((1, 3, 4, 4)), w, [2, 2], [(0, 0)] * 2, [1, 1], 3, 0)
    np.testing.assert_array_equal(y.numpy(), expected)
