import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import _C_ops, incubate
from scipy import special

from harness import N, Op, assert_close, fixed, indices, suite, values

MASKED = fixed([[0, -np.inf, 0], [-1e4, 3, -200], [1e30, 1e30, -1e30]])
CLIPS = "the CPU clips logits at -64"


def along(name, axis, x, **rest):
    call, reference = getattr(F, name.split("/")[0]), getattr(special, name.split("/")[0])
    return Op(name, lambda x: call(x, axis), lambda x: reference(x, axis) if x.size else x, [x], **rest)


def causal(x):
    return special.softmax(np.where(np.tri(x.shape[-1]), x, -np.inf), -1)


def cross_entropy(case, x, labels, axis=-1, logits=True, ignored=-100, **rest):
    soft = x.shape == labels.shape

    def reference(x, labels):
        logs = x - np.log(np.exp(x).sum(axis, keepdims=True)) if logits else np.log(x)
        if soft:
            return -(labels * logs).sum(axis, keepdims=True)
        return np.where(labels == ignored, 0, -np.take_along_axis(logs, labels, axis))

    def call(x, labels):
        return _C_ops.cross_entropy_with_softmax(x, labels, soft, logits, True, ignored, axis)[1]

    return Op(f"cross_entropy_with_softmax/{case}", call, reference, [x, labels], **rest)


ONLY32 = {"dtypes": ["float32"]}
SCORES = values((2, 3, 4, 32))
SHARES = values((N, 7), 0.1, 0.9)

TestSoftmax = suite(
    along("softmax", -1, values(), engine=True),
    along("softmax/middle_axis", 1, values((N, 5, 19)), engine=True, **ONLY32),
    along("softmax/split_rows", -1, values((2, 9001)), engine=True, **ONLY32),
    along("softmax/held_rows", -1, values((3, 1000)), engine=True, **ONLY32),
    along("softmax/online", -1, values((1, 140_001), -30, 30, grad=False), grad=False, large=True, cpu=CLIPS, **ONLY32),
    along(
        "log_softmax/online", -1, values((1, 140_001), -30, 30, grad=False), grad=False, large=True, cpu=CLIPS, **ONLY32
    ),
    along("softmax/0-d", 0, values(()), **ONLY32),
    along("softmax/masked", -1, MASKED, cpu=CLIPS, **ONLY32),
    Op(
        "fused_softmax_mask",
        incubate.softmax_mask_fuse,
        lambda x, m: special.softmax(x + m, -1),
        [SCORES, values((2, 1, 4, 32), grad=False)],
    ),
    Op(
        "fused_softmax_mask_upper_triangle",
        incubate.softmax_mask_fuse_upper_triangle,
        causal,
        [values((1, 2, 37, 37))],
        cpu="the CPU only raises",
    ),
    along("log_softmax", -1, values()),
    along("log_softmax/masked", -1, MASKED, cpu=CLIPS, **ONLY32),
)

TestCrossEntropy = suite(
    cross_entropy("labels", values(), indices((N, 1), 37), engine=True),
    cross_entropy(
        "online", values((1, 140_001)), indices((1, 1), 140_001), large=True, cpu="the CPU sums badly", **ONLY32
    ),
    cross_entropy("ignored", values((N, 3, 5)), indices((N, 1, 5), 3, dtype="int32"), axis=1, ignored=1, **ONLY32),
    cross_entropy("soft", values((2, 4)), fixed([[0.25] * 4, [0, 0.5, 0.5, 0]])._replace(shape=(2, 4))),
    cross_entropy("probabilities", SHARES, indices((N, 1), 7), logits=False, **ONLY32),
    cross_entropy("soft_probabilities", SHARES, values((N, 7), 0, 1, grad=False), logits=False, **ONLY32),
)


@pytest.mark.engine
@pytest.mark.parametrize("label", [3, -1])
def test_a_label_out_of_range_raises_at_the_next_read(label):
    logits = paddle.zeros([2, 3])
    with pytest.raises(IndexError, match=rf"\[cross_entropy_with_softmax\] index {label} .* size 3"):
        F.cross_entropy(logits, paddle.to_tensor([0, label])).numpy()
    assert F.cross_entropy(logits, paddle.to_tensor([0, 2])).item() == pytest.approx(np.log(3))


@pytest.mark.parametrize("length", [5, 140_001])
def test_long_rows_treat_infinities_as_short_ones_do(length):
    x = np.full((4, length), -np.inf, "float32")
    x[1:, -1], x[2, 0], x[3, 1] = 0, np.inf, np.nan
    y = paddle.nn.functional.softmax(paddle.to_tensor(x)).numpy()
    assert np.isnan(y[[0, 2, 3]]).all()
    assert y[1].tolist() == [0] * (length - 1) + [1]


def test_many_pixels_of_a_few_classes():
    rng = np.random.default_rng(0)
    x, labels = rng.standard_normal((4099, 3), "float32"), rng.integers(0, 3, 4099)
    expected = np.log(np.exp(x.astype("float64")).sum(1)) - x[np.arange(4099), labels]
    assert_close(F.cross_entropy(paddle.to_tensor(x), paddle.to_tensor(labels), reduction="none"), expected)
    assert paddle.to_tensor(x).argmax(1).tolist() == x.argmax(1).tolist()
