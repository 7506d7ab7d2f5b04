import numpy as np
import paddle
from paddle import _C_ops
from paddle.vision import ops

from harness import N, Op, assert_close, fixed, indices, like_cpu, measuring, suite, to_tensor, values
from harness.inputs import Input

REAL = ["float32", "float64"]


def boxes(shape, room=20.0):
    def draw(rng, shape, dtype):
        corner, size = rng.uniform(0, room, (*shape[:-1], 2)), rng.uniform(room / 20, room / 2, (*shape[:-1], 2))
        return np.concatenate([corner, corner + size], -1).astype(dtype)

    return Input((*shape, 4), draw)


def scores(shape):
    return values(shape, 0, 1, grad=False)


def greedy(corners, threshold=0.3):
    kept, areas = [], np.prod(corners[:, 2:] - corners[:, :2], 1)
    for i, box in enumerate(corners):
        shared = np.prod(
            np.maximum(np.minimum(corners[kept, 2:], box[2:]) - np.maximum(corners[kept, :2], box[:2]), 0), 1
        )
        if not (shared / (areas[kept] + areas[i] - shared) > threshold).any():
            kept.append(i)
    return np.array(kept, "int64")


def multiclass(
    case, inputs, least=0.3, before=20, after=25, threshold=0.3, normalized=True, eta=1.0, background=0, **rest
):
    def call(corners, found, counts=None):
        return _C_ops.multiclass_nms3(
            corners, found, counts, least, before, after, threshold, normalized, eta, background
        )

    return like_cpu(f"multiclass_nms3/{case}", call, inputs, dtypes=REAL, **rest)


def matrix(case, **options):
    def call(corners, found):
        return ops.matrix_nms(corners, found, 0.3, 0.35, 20, 25, return_index=True, **options)

    return like_cpu(f"matrix_nms/{case}", call, SHARED, dtypes=REAL)


def proposals(case, **options):
    def call(*tensors):
        return ops.generate_proposals(
            *tensors, **{"pre_nms_top_n": 40, "post_nms_top_n": 12, "return_rois_num": True} | options
        )

    inputs = [
        scores((2, 3, 4, 5)),
        values((2, 12, 4, 5), -0.5, 0.5, False),
        fixed([[20, 24], [2, 30]]),
        boxes((4, 5, 3)),
        values((4, 5, 3, 4), 0.5, 1, False),
    ]
    return like_cpu(f"generate_proposals/{case}", call, inputs, dtypes=REAL)


def distributed(corners, counts):
    levels, restore, numbers = ops.distribute_fpn_proposals(corners, 2, 5, 4, 56, True, counts)
    return [*levels, restore, *numbers]


SHARED = [boxes((2, 40)), scores((2, 4, 40))]
TestSuppression = suite(
    Op("nms", ops.nms, greedy, [boxes((37,))], REAL, engine=True),
    Op("nms/blocks", ops.nms, greedy, [boxes((700,))], ["float32"], engine=True, large=True),
    multiclass("shared", SHARED, engine=True),
    multiclass("all", SHARED, 0.0, -1, -1, 0.9, False, 0.9, -1),
    multiclass("none", SHARED, 1.0),
    multiclass("own", [boxes((30, 3)), scores((30, 3)), fixed([11, 0, 19], "int32")], after=9),
    matrix("linear"),
    matrix("gaussian", use_gaussian=True, normalized=False, background_label=-1),
    proposals("plain"),
    proposals("one_image_empty", min_size=3.0, pixel_offset=True, eta=0.9, nms_thresh=0.7),
    like_cpu("distribute_fpn_proposals", distributed, [boxes((30,), 200), fixed([13, 17], "int32")], dtypes=REAL),
)


def yolo(case, weighted, **options):
    def call(x, truth, labels, weights):
        return ops.yolo_loss(
            x,
            truth,
            labels,
            [10, 13, 30, 61, 62, 45, 90, 120],
            [1, 2],
            3,
            0.3,
            32,
            weights if weighted else None,
            **options,
        )

    truth = [
        [[0.3, 0.4, 0.25, 0.5], [0.8, 0.6, 0.5, 0.3], [0.1, 0.1, 0.05, 0.1], [0, 0, 0, 0]],
        [[0.55, 0.9, 0.4, 0.4]] + [[0] * 4] * 3,
    ]
    inputs = [values((2, 16, 4, 4), -1, 1), fixed(truth), indices((2, 4), 3, dtype="int32"), scores((2, 4))]
    return like_cpu(f"yolo_loss/{case}", call, inputs, dtypes=REAL)


def correlated(x, y, padding, taps, reach, stride, step):
    radius, shifts = taps // 2, range(-(reach // step) * step, reach + 1, step)
    x, y = (np.pad(each, [(0, 0)] * 2 + [(padding + radius,) * 2] * 2) for each in (x, y))
    rows, columns = (range(reach + radius, size - reach - 3 * radius, stride) for size in x.shape[2:])

    def patch(image, i, j):
        return image[:, :, i - radius : i + radius + 1, j - radius : j + radius + 1]

    found = [
        [[(patch(x, i, j) * patch(y, i + a, j + b)).mean((1, 2, 3)) for j in columns] for i in rows]
        for a in shifts
        for b in shifts
    ]
    return np.moveaxis(found, -1, 0)


RECTANGLES = [
    fixed([[0, 1, 9, 7], [2.4, 3.6, 5.2, 20], [-4, -4, 2, 1], [30, 30, 40, 40], [6, 6, 2, 2]]),
    fixed([2, 3], "int32"),
]
TestPoolingAndLosses = suite(
    like_cpu(
        "roi_pool",
        lambda *x: ops.roi_pool(*x, (2, 4), 0.5),
        [values((2, 3, 6, 7)), *RECTANGLES],
        dtypes=REAL,
        engine=True,
    ),
    like_cpu(
        "psroi_pool", lambda *x: ops.psroi_pool(*x, (2, 4), 0.5), [values((2, 16, 6, 7)), *RECTANGLES], dtypes=REAL
    ),
    yolo("plain", False, use_label_smooth=False),
    yolo("weighted", True, scale_x_y=1.25),
    *(
        Op(
            f"correlation/{options[1]}",
            lambda x, y, options=options: _C_ops.correlation(x, y, *options, 1),
            lambda x, y, options=options: correlated(x, y, *options),
            [values((N, 4, 7, 8))] * 2,
            cpu="the CPU's kernel only raises",
            empty="NumPy has no mean",
        )
        for options in [(2, 1, 2, 1, 1), (3, 3, 2, 2, 2)]
    ),
)


def test_nms_by_category():
    corners = to_tensor([[0, 0, 4, 4], [0, 0, 4, 5], [0, 1, 4, 4], [9, 9, 10, 10]], "float32")
    kept = ops.nms(corners, 0.5, to_tensor([0.5, 0.9, 0.7, 0.1], "float32"), to_tensor([0, 0, 1, 0]), [0, 1])
    assert kept.tolist() == [1, 2, 3]
    assert ops.nms(paddle.zeros([0, 4])).shape == [0]


def test_polygons_go_to_the_host():
    squares = to_tensor([[[0, 0, 4, 0, 4, 4, 0, 4], [0, 0, 4, 0, 4, 5, 0, 5]]], "float32")
    with measuring() as moved:
        found = _C_ops.multiclass_nms3(
            squares, to_tensor([[[0.5, 0.75]]], "float32"), None, 0.0, 9, 9, 0.5, True, 1.0, -1
        )
    assert moved["fallbacks"]
    assert_close(found[0], [[0, 0.75, 0, 0, 4, 0, 4, 5, 0, 5]])
