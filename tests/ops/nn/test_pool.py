import numpy as np
import paddle
import paddle.nn.functional as F

from harness import N, Op, distinct, fixed, measuring, suite


def over_boxes(x, spans, combine):
    """`spans` has each output's (begin, end) for each spatial axis; `combine` also gets the box's size with padding."""
    y = np.empty((*x.shape[:2], *map(len, spans)))
    for output in np.ndindex(*y.shape[2:]):
        box = [spans[axis][i] for axis, i in enumerate(output)]
        inside = x[(..., *(slice(max(begin, 0), end) for begin, end in box))]
        y[(..., *output)] = combine(inside, tuple(range(2, x.ndim)), np.prod([end - begin for begin, end in box]))
    return y


COMBINE = {
    "max": lambda box, axes, size: box.max(axes),
    "avg": lambda box, axes, size: box.mean(axes),
    "padded": lambda box, axes, size: box.sum(axes) / size,
}


def image_op(name, shape, call, reference, last=False, x=None, **rest):
    """`shape` and `reference` are channels-first."""
    spatial = "DHW"[5 - len(shape) :]
    layout = f"N{spatial}C" if last else f"NC{spatial}"
    laid_out = (lambda x: np.moveaxis(reference(np.moveaxis(x, -1, 1)), 1, -1)) if last else reference
    rest.setdefault("dtypes", ["float32"])
    inputs = [x or distinct((shape[0], *shape[2:], shape[1]) if last else shape)]
    return Op(name, lambda x: call(x, data_format=layout), laid_out, inputs, **rest)


def sliding(case, kind, shape, taps, stride, padding=0, ceil=False, **rest):
    rank = len(shape) - 2
    function = getattr(F, f"{'max' if kind == 'max' else 'avg'}_pool{rank}d")
    options = {"ceil_mode": ceil} | ({"exclusive": False} if kind == "padded" else {})
    starts = [range(-padding, n + padding - taps + (stride if ceil else 1), stride) for n in shape[2:]]
    spans = [[(s, min(s + taps, n + padding)) for s in each] for each, n in zip(starts, shape[2:])]

    def call(x, **layout):
        return function(x, taps, stride, padding, **options, **layout)

    return image_op(f"pool{rank}d/{case}", shape, call, lambda x: over_boxes(x, spans, COMBINE[kind]), **rest)


def adaptive(case, shape, size, **rest):
    function = getattr(F, f"adaptive_avg_pool{len(size)}d")
    spans = [[(i * n // m, -(-(i + 1) * n // m)) for i in range(m)] for n, m in zip(shape[2:], size)]

    def call(x, **layout):
        return function(x, size, **layout)

    return image_op(f"pool{len(size)}d/{case}", shape, call, lambda x: over_boxes(x, spans, COMBINE["avg"]), **rest)


def nearest(case, shape, picks, last=False, dtypes=("float32",), engine=False, **options):
    def call(x, **layout):
        return F.interpolate(x, mode="nearest", **options, **layout)

    def reference(x):
        return x[(..., *np.ix_(*picks))]

    return image_op(f"nearest_interp/{case}", shape, call, reference, last, dtypes=dtypes, engine=engine)


IMAGE = (N, 2, 7, 9)
TIES = fixed([[[[1, 1, 2, 2], [1, 1, 2, -np.inf], [-np.inf] * 4, [-np.inf] * 4]]])

TestPooling = suite(
    sliding("max", "max", IMAGE, 3, 2, 1, dtypes=None, engine=True),
    sliding("max_of_pairs", "max", (N, 2, 11, 10), 3, 2, 1, dtypes=["float32", "float16"], engine=True),
    sliding("mean_of_pairs", "avg", (N, 2, 7, 10), 3, 2, 1, ceil=True, engine=True),
    sliding("max_ceil", "max", IMAGE, 2, 2, ceil=True),
    sliding("max_channels_last", "max", (N, 5, 4, 5), 3, 2, 1, last=True, engine=True),
    sliding("max_wide", "max", (N, 1, 10, 11), 8, 2),
    sliding("max_pyramid", "max", (N, 1, 8, 17), 13, 1, 6),
    sliding("max_pyramid_channels_last", "max", (N, 5, 3, 13), 11, 1, 5, last=True),
    sliding("max_ties", "max", (1, 1, 4, 4), 2, 2, x=TIES, cpu="the CPU gives the lowest finite number for -inf"),
    sliding("mean", "avg", IMAGE, 3, 2, 1, dtypes=None, engine=True),
    sliding("mean_of_blocks", "avg", (N, 2, 6, 57), 3, 3, dtypes=["float32", "float16"], engine=True),
    sliding("max_of_all", "max", (N, 2, 5, 5), 5, 1),
    sliding("mean_of_all", "avg", (N, 2, 5, 5), 5, 5),
    adaptive("blocks", (N, 2, 6, 20), (2, 5)),
    sliding("mean_with_padding", "padded", (N, 2, 8, 9), 3, 2, 1, ceil=True),
    sliding("mean_channels_last", "avg", IMAGE, 2, 1, last=True),
    sliding("max", "max", (N, 1, 4, 5, 6), 2, 2, 1, dtypes=None),
    sliding("mean", "avg", (N, 2, 4, 5, 6), 3, 2, 1, last=True),
    adaptive("adaptive", IMAGE, (3, 4), engine=True),
    adaptive("enlarging", (N, 2, 2, 3), (5, 4)),
    adaptive("whole", IMAGE, (1, 1)),
    adaptive("adaptive", (N, 2, 4, 5, 6), (3, 2, 4)),
)


def max_with_index(x):
    spans = [[(start, start + 3) for start in range(-1, n - 1, 2)] for n in x.shape[2:]]
    largest = over_boxes(x, spans, COMBINE["max"])
    planes = x.reshape(*x.shape[:2], 1, np.prod(x.shape[2:]))
    return largest, (planes == largest.reshape(*x.shape[:2], np.prod(largest.shape[2:]), 1)).argmax(-1).reshape(
        largest.shape
    )


def unfolded(x):
    x = np.pad(x, [(0, 0), (0, 0), (1, 0), (2, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(x, (2, 5), (2, 3))[:, :, ::2, :, :, ::2]
    return windows.transpose(0, 1, 4, 5, 2, 3).reshape(len(x), 12, 32)


TestWindows = suite(
    Op(
        "max_pool2d_with_index",
        lambda x: F.max_pool2d(x, 3, 2, 1, True),
        max_with_index,
        [distinct(IMAGE)],
        engine=True,
    ),
    Op("max_pool3d_with_index", lambda x: F.max_pool3d(x, 3, 2, 1, True), max_with_index, [distinct((N, 1, 3, 4, 5))]),
    Op("unfold", lambda x: F.unfold(x, [2, 3], [2, 1], [1, 2, 0, 1], [1, 2]), unfolded, [distinct(IMAGE)]),
)


def blend(mode, shape, size, align_corners=False, align_mode=0, **rest):
    def matrix(inputs, outputs):
        at = (
            np.arange(outputs) * inputs / outputs if align_mode else (np.arange(outputs) + 0.5) * inputs / outputs - 0.5
        )
        at = np.linspace(0, inputs - 1, outputs) if align_corners else at
        taps = np.arange(-2, inputs + 3)
        d = abs(at[:, None] - taps)
        cubic = np.select([d < 1, d < 2], [1.25 * d**3 - 2.25 * d**2 + 1, -0.75 * (d**3 - 5 * d**2 + 8 * d - 4)])
        return (cubic if mode == "bicubic" else np.maximum(1 - d, 0)) @ np.eye(inputs)[taps.clip(0, inputs - 1)]

    def reference(x):
        for axis, outputs in enumerate(size, 2):
            x = np.moveaxis(np.tensordot(matrix(x.shape[axis], outputs), x, (1, axis)), 0, axis)
        return x

    def call(x, data_format):
        return F.interpolate(x, size, None, mode, align_corners, align_mode, data_format)

    return image_op(f"{mode}_interp/{size[0]}", shape, call, reference, **rest)


ONLY64 = {"dtypes": ["float64"], "cpu": "the CPU has float32 coordinates", "static": "the test feeds float32 gradients"}
NARROW = ["float32", "float16", "bfloat16"]

TestBlending = suite(
    blend("linear", (N, 2, 7), [12], dtypes=NARROW),
    blend("bilinear", IMAGE, [12, 5], dtypes=NARROW, engine=True),
    blend("bilinear", IMAGE, [5, 12], **ONLY64),
    blend("bicubic", IMAGE, [5, 12], **ONLY64),
    blend("bilinear", IMAGE, [4, 20], align_corners=True, last=True),
    blend("bilinear", IMAGE, [14, 18], align_mode=1),
    blend("bilinear", (N, 1, 2, 40), [37, 3]),
    blend("bilinear", (N, 1, 1, 5), [6, 1], align_corners=True),
    blend("bicubic", (N, 1, 2, 40), [37, 3]),
    blend("trilinear", (N, 2, 3, 4, 5), [5, 3, 8], dtypes=NARROW),
    blend("bicubic", IMAGE, [12, 5], dtypes=NARROW),
    blend("bicubic", IMAGE, [3, 17], align_corners=True),
)

TestNearest = suite(
    nearest("double", (N, 2, 3, 4), [np.arange(6) // 2, np.arange(8) // 2], scale_factor=2, dtypes=None),
    nearest("wide", (N, 1, 2, 19), [np.arange(4) // 2, np.arange(76) // 4], scale_factor=[2, 4], engine=True),
    nearest("size", IMAGE, [np.arange(4) * 7 // 4, np.arange(16) * 9 // 16], size=[4, 16], engine=True),
    nearest("channels_last", (N, 2, 3, 4), [np.arange(12) // 4, [0, 2]], scale_factor=[4, 0.5], last=True),
    nearest("volume", (N, 1, 2, 2, 2), [np.arange(4) // 2] * 3, scale_factor=2),
)


def test_a_window_that_follows_the_input_builds_no_further_program():
    def pyramid(side):
        x = paddle.ones([1, 2, side, side])
        return [F.max_pool2d(x, side // parts).shape[-1] for parts in (1, 2)]

    pyramid(8)
    with measuring() as moved:
        assert [pyramid(side) for side in (10, 12, 14)] == [[1, 2]] * 3
    assert moved["program_builds"] + moved["program_loads"] == 0
