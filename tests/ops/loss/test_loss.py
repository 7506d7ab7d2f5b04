import itertools

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import _C_ops
from scipy import special

from harness import N, Op, assert_close, fixed, indices, like_cpu, positive, suite, values
from harness.records import run_eager, run_on_cpu

SHARES = values(low=0.1, high=0.9)
LABELS = values(low=0, high=1, grad=False)
ONLY32 = {"dtypes": ["float32"]}


def log_loss(p, y, epsilon=0.0):
    return -y * np.log(p + epsilon) - (1 - y) * np.log(1 - p + epsilon)


def counted_loss(x, y):
    return np.where(y == -1, 0, log_loss(special.expit(x), y)) / (y != -1).sum()


def weighted_loss(x, y, w):
    return -w * y * special.log_expit(x) - (1 - y) * special.log_expit(-x)


def kldiv(reduction, log_target=False, **rest):
    def reference(x, y):
        terms = np.exp(y) * (y - x) if log_target else special.xlogy(y, y) - x * y
        return {"none": terms, "sum": terms.sum(), "mean": terms.mean(), "batchmean": terms.sum() / 3}[reduction]

    inputs = [values((3, 37)), values((3, 37), 0, 1, grad=False)]
    return Op(
        f"kldiv_loss/{reduction}",
        lambda x, y: _C_ops.kldiv_loss(x, y, reduction, log_target),
        reference,
        inputs,
        **rest,
    )


def nll(reduction, shape, weighted=True, **rest):
    def reference(x, labels, *weights):
        w = (weights[0][labels] if weights else 1) * (labels != 1)
        terms = -np.take_along_axis(x, labels[:, None], 1)[:, 0] * w
        return {"none": terms, "sum": terms.sum(), "mean": terms.sum() / np.sum(w)}[reduction]

    inputs = [values(shape), indices((shape[0], *shape[2:]), shape[1])] + [positive(shape[1:2], grad=False)] * weighted
    return Op(
        f"nll_loss/{reduction}",
        lambda x, y, *w: F.nll_loss(x, y, *w, ignore_index=1, reduction=reduction),
        reference,
        inputs,
        cpu="with an ignored class the CPU writes outside its tensors",
        **rest,
    )


PATHS = {steps: list(itertools.product(range(3), repeat=steps)) for steps in range(6)}


def ctc(logits, labels, steps, lengths):
    """Sums over every path. Class 1 is the blank."""
    chances, losses = special.softmax(logits, -1), []
    for i, (count, length) in enumerate(zip(steps, lengths)):
        wanted = labels[i, :length].tolist()
        paths = [p for p in PATHS[count] if [k for k, _ in itertools.groupby(p) if k != 1] == wanted]
        losses.append([-np.log(chances[range(count), i, paths].prod(-1).sum()) if paths else 0])
    return np.array(losses)


TRANSCRIPTS = [
    fixed([[0, 0, 2], [2, 0, 7], [0, 0, 0], [2, 2, 2]], "int32"),
    fixed([5, 3, 2, 4], "int64"),
    fixed([3, 2, 0, 3], "int64"),  # the last does not fit
]

TestLosses = suite(
    Op("bce_loss", _C_ops.bce_loss, log_loss, [SHARES, LABELS]),
    Op(
        "log_loss",
        lambda p, y: F.log_loss(p, y, 0.125),
        lambda p, y: log_loss(p, y, 0.125),
        [SHARES._replace(shape=(N, 1)), LABELS._replace(shape=(N, 1))],
    ),
    Op("huber_loss", lambda x, y: _C_ops.huber_loss(x, y, 0.5), lambda x, y: special.huber(0.5, x - y), [values()] * 2),
    Op("label_smooth", lambda y: F.label_smooth(y, epsilon=0.25), lambda y: 0.75 * y + 0.25 / 37),
    Op(
        "label_smooth/prior",
        lambda y, p: F.label_smooth(y, p, 0.25),
        lambda y, p: 0.75 * y + p / 4,
        [values(), values((1, 37), grad=False)],
        **ONLY32,
    ),
    kldiv("none"),
    kldiv("mean", log_target=True),
    kldiv("batchmean", **ONLY32),
    Op(
        "sigmoid_cross_entropy_with_logits",
        lambda x, y, w: F.binary_cross_entropy_with_logits(x, y, None, "none", w),
        weighted_loss,
        [values(), LABELS, positive(grad=False)],
        rounds=2,
    ),
    Op(
        "sigmoid_cross_entropy_with_logits/normalised",
        lambda x, y: _C_ops.sigmoid_cross_entropy_with_logits(x, y, None, True, -1),
        counted_loss,
        [values((4,)), fixed([0, 1, -1, 0.5])],
        **ONLY32,
    ),
    nll("mean", (19, 5)),
    nll("none", (N, 3, 2, 4), **ONLY32),
    nll("sum", (19, 5), weighted=False, **ONLY32),
    Op("warpctc", lambda *x: _C_ops.warpctc(*x, 1, False), ctc, [values((5, 4, 3)), *TRANSCRIPTS]),
)


def test_a_class_out_of_range_raises():
    with pytest.raises(IndexError, match=r"\[nll_loss\] index 5"):
        F.nll_loss(paddle.zeros([1, 3]), paddle.to_tensor([5])).item()


def arc_face(x, labels):
    chosen = np.arange(x.shape[1]) == labels[:, None]
    logits = special.log_softmax(4 * np.where(chosen, np.cos(1.25 * np.arccos(x) + 0.5) - 0.125, x), 1)
    return -logits[chosen][:, None]


def transducer(fast_emit, **rest):
    def call(*tensors):
        return F.rnnt_loss(*tensors, blank=1, fastemit_lambda=fast_emit, reduction="none")

    inputs = [
        values((3, 5, 4, 6), -3, 0),
        indices((3, 3), 6, 2, "int32"),
        fixed([5, 2, 4], "int32"),
        fixed([3, 3, 0], "int32"),
    ]
    return like_cpu(f"warprnnt/{fast_emit}", call, inputs, dtypes=["float32", "float64"], **rest)


def tagged(with_ends):
    inputs = [values((4, 6, 11)), values((11, 11)), fixed([5, 1, 3, 5], "int64")]
    return like_cpu(
        f"viterbi_decode/{with_ends:d}",
        lambda *x: paddle.text.viterbi_decode(*x, with_ends),
        inputs,
        dtypes=["float32", "float64"],
        engine=with_ends,
    )


TREE = [values((4, 9)), fixed([0, 5, 3, 2], "int64"), values((5, 9)), values((5, 1))]
BRANCHES = [
    fixed([[0, 2, -1], [0, 1, 3], [4, -1, -1], [0, 1, 4]], "int64"),
    fixed([[0, 1, -1], [1, 0, 1], [1, -1, -1], [1, 1, 0]], "int64"),
]
TestStructured = suite(
    Op(
        "margin_cross_entropy",
        lambda x, labels: F.margin_cross_entropy(x, labels, 1.25, 0.5, 0.125, 4.0, False, reduction=None),
        arc_face,
        [values((3, 37), -0.9, 0.9), indices((3,), 37)],
        cpu="the CPU's kernel only raises",
        rounds=2,
    ),
    like_cpu("hsigmoid_loss", lambda x, labels, w, b: F.hsigmoid_loss(x, labels, 6, w, b), TREE),
    like_cpu(
        "hsigmoid_loss/own_tree",
        lambda x, labels, w, b, *paths: F.hsigmoid_loss(x, labels, 6, w, b, *paths),
        TREE + BRANCHES,
    ),
    transducer(0.0, engine=True),
    tagged(True),
    tagged(False),
    Op(
        "cross_entropy_with_softmax_bwd_w_downcast",
        paddle._C_ops.cross_entropy_with_softmax_bwd_w_downcast,
        lambda labels, p, d: d * (p - (np.arange(37) == labels)),
        [indices((3, 1), 37), values((3, 37), 0, 1), values((3, 1))],
        ["float32"],
        cpu="the CPU has no such kernel",
        rounds_to="bfloat16",
        static="fetching gives the bits of bfloat16",
    ),
)


def test_fast_emit_is_the_cpus():
    op = transducer(0.25)
    found, expected = run_eager(op, op.arrays()), run_on_cpu(op, op.arrays())
    for ours, theirs in zip(found[0] + found[1], expected[0] + expected[1]):
        assert_close(ours, theirs)
