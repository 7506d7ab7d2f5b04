import numpy as np
import paddle
import paddle.nn.functional as F
from paddle.vision import ops
from scipy.special import expit

from harness import N, Op, assert_close, fixed, positive, suite, values

ONLY32 = {"dtypes": ["float32"]}


def sampled(image, *points, nearest=False):
    """[channels, spatial...] at points, with zeros around it. Each pixel's weight is a product of hat functions."""
    weights = 1
    for axis, (at, size) in enumerate(zip(np.broadcast_arrays(*points), image.shape[1:])):
        hats = np.maximum(1 - abs((np.rint(at) if nearest else at)[..., None] - np.arange(size)), 0)
        weights = np.expand_dims(weights, -1) * hats.reshape(*at.shape, *[1] * axis, size)
    return np.tensordot(image, weights, (range(1, image.ndim), range(-len(points), 0)))


def grid_sample(mode, padding, align_corners, shape, **rest):
    def pixels(g, size):
        g = abs((g - 1) % 4 - 2) - 1 if padding == "reflection" else g
        at = (g + 1) * (size - 1) / 2 if align_corners else ((g + 1) * size - 1) / 2
        return at if padding == "zeros" else at.clip(0, size - 1)

    def reference(x, grid):
        points = [pixels(g, size) for g, size in zip(np.moveaxis(grid, -1, 0)[::-1], x.shape[2:])]
        images = [sampled(image, *at, nearest=mode == "nearest") for image, *at in zip(x, *points)]
        return np.reshape(images, (*x.shape[:2], *grid.shape[1:-1]))

    rank = len(shape) - 2
    inputs = [values(shape), values((N, *[4, 3, 2][:rank], rank), -1.6, 1.6)]
    name = f"grid_sample/{mode}_{padding}_{rank}d"
    return Op(name, lambda x, grid: F.grid_sample(x, grid, mode, padding, align_corners), reference, inputs, **rest)


def affine_grid(sizes, align_corners, **rest):
    def reference(theta):
        lines = [np.linspace(-1, 1, n) * (1 if align_corners else (n - 1) / n) for n in sizes]
        points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(sizes)], -1)
        return np.einsum("...k,njk->n...j", points, theta)

    inputs = [values((2, len(sizes), len(sizes) + 1))]
    return Op(
        f"affine_grid/{len(sizes)}d",
        lambda theta: F.affine_grid(theta, [2, 1, *sizes], align_corners),
        reference,
        inputs,
        **rest,
    )


def deformed(x, offsets, w, mask=None):
    """Stride 2, padding 1, two groups of offsets and two of channels."""
    offsets = offsets.reshape(len(x), 2, 2, 3, 2, 3, 2)
    rows = offsets[:, :, :, :, 0] + np.arange(2)[:, None, None, None] + 2 * np.arange(3)[:, None] - 1
    columns = offsets[:, :, :, :, 1] + np.arange(3)[:, None, None] + 2 * np.arange(2) - 1
    taps = np.array(
        [[sampled(x[n, 2 * g : 2 * g + 2], rows[n, g], columns[n, g]) for g in range(2)] for n in range(len(x))]
    )
    taps = taps if mask is None else taps * mask.reshape(len(x), 2, 1, 2, 3, 3, 2)
    return np.einsum("ngcijyx,gocij->ngoyx", taps, w.reshape(2, 3, 2, 2, 3)).reshape(len(x), 6, 3, 2)


def deform(x, offsets, w, mask=None):
    return ops.deform_conv2d(x, offsets, w, None, 2, 1, 1, 2, 2, mask)


def roi_align(ratio, aligned, **rest):
    def reference(x, boxes, counts):
        pooled = []
        for image, box in zip(np.repeat(x, counts, 0), boxes / 2 - aligned / 2):
            points = []
            for bins, size, start, end in zip((2, 3), x.shape[2:], box[1::-1], box[:1:-1]):
                extent = end - start if aligned else max(end - start, 1)
                count = bins * (ratio if ratio > 0 else int(np.ceil(extent / bins)))
                at = start + (np.arange(count) + 0.5) * extent / count
                points.append(np.where((at < -1) | (at > size), -9, at.clip(0, size - 1)).reshape(bins, -1))
            pooled.append(sampled(image, points[0][:, None, :, None], points[1][:, None]).mean((3, 4)))
        return np.array(pooled)

    boxes = fixed([[1, 2, 9, 7.5], [-6, 0.5, 20, 15], [3, 3, 3.5, 4]])
    inputs = [values((2, 3, 6, 7)), boxes, fixed([1, 2], "int32")]
    return Op(
        f"roi_align/{ratio}", lambda *x: ops.roi_align(*x, (2, 3), 0.5, ratio, aligned), reference, inputs, **rest
    )


IMAGE = (N, 2, 5, 7)
DEFORMABLE = [values((2, 4, 4, 3)), values((2, 24, 3, 2)), values((6, 2, 2, 3))]

TestSampling = suite(
    grid_sample("bilinear", "zeros", False, IMAGE, engine=True),
    grid_sample("bilinear", "border", True, IMAGE, **ONLY32),
    grid_sample("bilinear", "reflection", False, IMAGE, **ONLY32),
    grid_sample("nearest", "reflection", True, IMAGE, **ONLY32),
    grid_sample("bilinear", "zeros", True, (N, 2, 3, 4, 5), **ONLY32),
    affine_grid([3, 5], False),
    affine_grid([2, 3, 4], True, **ONLY32),
    Op("deformable_conv/modulated", deform, deformed, [*DEFORMABLE, positive((2, 12, 3, 2))], rounds=2),
    Op("deformable_conv", deform, deformed, DEFORMABLE, **ONLY32),
    roi_align(-1, True, cpu="the CPU's gradient widens boxes below one pixel"),
    roi_align(2, False, **ONLY32),
)

PRIORS = fixed([[0, 1, 4, 3], [2, 2, 3, 7], [-1, 0, 5, 5]])
VARIANCES = [0.125, 0.25, 0.5, 0.25]


def centres_and_sizes(boxes):
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def corners(centres, sizes):
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)


def encoded(priors, targets):
    (centres, sizes), (target_centres, target_sizes) = centres_and_sizes(priors), centres_and_sizes(targets[:, None])
    return np.concatenate([(target_centres - centres) / sizes, np.log(target_sizes / sizes)], -1) / VARIANCES


def decoded(priors, variances, codes):
    (centres, sizes), codes = centres_and_sizes(priors[:, None]), codes * variances[:, None]
    return corners(centres + 0.5 + codes[..., :2] * (sizes + 1), np.exp(codes[..., 2:]) * (sizes + 1)) - [0, 0, 1, 1]


def priors(features, image):
    sizes = np.array([[4, 4], [8, 2], [2, 8], [6, 6]])
    centres = (np.stack(np.meshgrid(range(3), range(2)), -1)[:, :, None] + 0.5) * [4, 5]
    boxes = (corners(centres, sizes) / [12, 10, 12, 10]).clip(0, 1)
    return boxes, np.broadcast_to(VARIANCES, boxes.shape)


def yolo(x, image_sizes):
    iou, x = x[:, :2], np.moveaxis(x[:, 2:].reshape(len(x), 2, 8, 4, 4), 2, -1)
    confidence = (expit(x[..., 4]) ** 0.75 * expit(iou) ** 0.25)[..., None]
    sides = image_sizes[:, None, None, None, ::-1]
    centres = (np.stack(np.meshgrid(range(4), range(4)), -1) + expit(x[..., :2]) * 1.5 - 0.25) / 4 * sides
    boxes = corners(centres, np.exp(x[..., 2:4]) * np.array([[3, 5], [8, 6]])[:, None, None] / 32 * sides)
    boxes = np.concatenate([np.maximum(boxes[..., :2], 0), np.minimum(boxes[..., 2:], sides - 1)], -1)
    return [(each * (confidence >= 0.375)).reshape(len(x), 32, -1) for each in (boxes, confidence * expit(x[..., 5:]))]


TestBoxes = suite(
    Op(
        "box_coder/encode",
        lambda p, t: ops.box_coder(p, VARIANCES, t),
        encoded,
        [PRIORS, fixed([[1, 1, 2, 4], [0, 3, 6, 5]])],
    ),
    Op(
        "box_coder/decode",
        lambda *x: ops.box_coder(*x, "decode_center_size", False, 1),
        decoded,
        [PRIORS, values((3, 4), 0.1, 0.5), values((3, 2, 4))],
    ),
    Op(
        "prior_box",
        lambda *x: ops.prior_box(*x, [4.0], [9.0], [4.0], VARIANCES, True, True),
        priors,
        [values((1, 1, 2, 3)), values((1, 3, 10, 12))],
    ),
    Op(
        "yolo_box",
        lambda x, s: ops.yolo_box(x, s, [3, 5, 8, 6], 3, 0.375, 8, True, None, 1.5, True, 0.25),
        yolo,
        [values((2, 18, 4, 4)), fixed([[30, 50], [64, 40]], "int32")],
    ),
)


def test_one_large_box_does_not_make_roi_align_sample_the_others_as_finely():
    x, counts = paddle.randn([1, 1, 100, 100]), paddle.to_tensor([41], "int32")
    boxes = paddle.to_tensor([[10.0, 10, 24, 20 + i % 9] for i in range(20)] * 2 + [[0.0, 0, 99, 99]]).roll(7, 0)
    before = paddle.device.memory_allocated()
    paddle.device.reset_max_memory_allocated()
    together = ops.roi_align(x, boxes, counts, 7)
    assert paddle.device.max_memory_allocated() - before < 2 << 20  # 20 MB with 15 by 15 samples for each
    assert_close(together, np.concatenate([ops.roi_align(x, box[None], counts - 40, 7).numpy() for box in boxes]))


def test_grid_sample_takes_nothing_from_outside_or_from_unweighted_pixels():
    image = paddle.to_tensor([[[[np.nan, 2], [3, 4]]]], "float32")
    points = [[1, 1], [1, 0], [2, 1], [1, 3], [-9, 1], [np.nan, 1], [1, np.inf], [1e30, -1e30]]
    samples = F.grid_sample(image, paddle.to_tensor([[points]], "float32"))
    assert samples.flatten().tolist() == [4, 3, 2, 0, 0, 0, 0, 0]
