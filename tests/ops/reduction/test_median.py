"""Order statistics, norms and metrics."""

import numpy as np
import paddle
import pytest
from paddle import _C_ops
from paddle.amp import debugging

from harness import (
    FLOATS,
    N,
    Op,
    assert_close,
    distinct,
    fixed,
    indices,
    like_cpu,
    run_static,
    suite,
    to_tensor,
    values,
)

REAL = ["float32", "float64"]
NO_CPU = "the CPU has no such kernel"
NAN = np.nan
HOLES = fixed([[3, NAN, 1, 2, 5], [NAN] * 5, [4, 1, 3, 2, 0]])


def kth(x):
    where = np.argsort(x, 1)[:, 2]
    return np.take_along_axis(x, where[:, None], 1)[:, 0], where


def lower_median(x):
    where = np.argsort(x, 1)[:, [(x.shape[1] - 1) // 2]]
    return np.take_along_axis(x, where, 1), where


def runs(x):
    starts = np.flatnonzero([True, *(x[:, 1:] != x[:, :-1]).any(0)])
    counts = np.diff([*starts, x.shape[1]])
    return x[:, starts], np.repeat(np.arange(len(starts)), counts), counts


TestOrder = suite(
    Op("kthvalue", lambda x: paddle.kthvalue(x, 3, 1), kth, [distinct((N, 7, 5))]),
    Op(
        "mode",
        paddle.mode,
        lambda x: [x[[0, 1], [4, 2]], np.array([4, 2])],
        [fixed([[2, 1, 2, 3, 1, 0], [5, 7, 7, 4, 6, 0]])],
    ),
    Op(
        "mode/no_repeats",
        lambda x: paddle.mode(x, 0, True)[0],
        lambda x: x.min(0, keepdims=True),
        [distinct((5, 4))],
        REAL,
    ),
    Op("median", lambda x: paddle.median(x, 1), lambda x: np.median(x, 1), [distinct((N, 6, 5))], REAL),
    Op("median/lower", lambda x: paddle.median(x, 1, True, "min"), lower_median, [distinct((4, 6))]),
    Op("median/all", paddle.median, np.median, [distinct((5, 7))], REAL),
    Op("median/nan", lambda x: paddle.median(x, 1), lambda x: np.median(x, 1), [HOLES], REAL, cpu="the CPU may crash"),
    Op(
        "nanmedian",
        lambda x: paddle.nanmedian(x, [0, 2]),
        lambda x: np.median(x, (0, 2)),
        [distinct((2, 4, 5))],
        FLOATS,
    ),
    Op(
        "nanmedian/holes",
        lambda x: paddle.nanmedian(x, 1, mode="min"),
        lambda _: [np.array([2, NAN, 2]), np.array([3, -1, 3])],
        [HOLES],
        REAL,
    ),
    *(
        Op(
            f"{name}_with_index",
            lambda x, name=name: getattr(_C_ops, f"{name}_with_index")(x, 1, False, False),
            lambda x, name=name: [getattr(x, name)(1), getattr(x, f"arg{name}")(1)],
            [distinct((N, 7, 5))],
            cpu=NO_CPU,
        )
        for name in ("max", "min")
    ),
    Op(
        "unique_consecutive",
        lambda x: paddle.unique_consecutive(x, True, True, 1),
        runs,
        [fixed([[1, 1, 1, 0, 0, 1], [0, 0, 1, 1, 1, 0]])],
    ),
    Op(
        "unique_consecutive/flat",
        paddle.unique_consecutive,
        lambda x: runs(x.reshape(1, -1))[0][0],
        [indices((3, 37), 2)],
        ["int64"],
    ),
)


def renormed(x):
    norms = np.linalg.norm(x, 3, axis=1, keepdims=True)
    return np.where(norms > 2.5, x * 2.5 / norms, x)


def spectral(w, u, v):
    matrix = np.moveaxis(w, 1, 0).reshape(len(u), -1)
    return w / (u @ matrix @ v)


TestNorms = suite(
    *(
        Op(
            f"dist/{p}",
            lambda x, y, p=p: paddle.dist(x, y, p),
            lambda x, y, p=p: np.linalg.norm((x - y).ravel(), p),
            [values((3, 1, 5)), values((4, 5))],
            dtypes,
        )
        for p, dtypes in [(2, None), (3, REAL), (np.inf, REAL)]
    ),
    Op(
        "frobenius_norm",
        lambda x: _C_ops.frobenius_norm(x, [0, 2], False, False),
        lambda x: np.linalg.norm(x, axis=(0, 2)),
        [values((4, N, 5))],
        cpu="the CPU squares complex numbers",
    ),
    Op("renorm/gradient", lambda x: paddle.renorm(x, 3, 0, 2.5), renormed, [values((N, 7))]),
    Op(
        "reduce_as",
        paddle.reduce_as,
        lambda x, _: x.sum((0, 2))[:, None],
        [values((N, 4, 5)), values((4, 1), grad=False)],
        [*FLOATS, "int64", "complex64"],
    ),
    *(
        Op(
            f"identity_loss/{name}",
            lambda x, name=name: paddle.incubate.identity_loss(x, name),
            function,
            [values((3, 37))],
            REAL,
        )
        for name, function in {"sum": np.sum, "mean": np.mean, "none": np.asarray}.items()
    ),
    Op(
        "spectral_norm",
        lambda *x: _C_ops.spectral_norm(*x, 1, 0, 1e-12),
        spectral,
        [values((2, 3, 4), 0, 2), values((3,), 0, 1, False), values((8,), 0, 1, False)],
        cpu="the CPU's gradient is wrong",
    ),
    like_cpu(
        "spectral_norm/iterated",
        lambda *x: _C_ops.spectral_norm(*x, 0, 3, 1e-12),
        [values((5, 4)), values((5,)), values((4,))],
        grad=False,
    ),
    Op("angle", paddle.angle, np.angle, [values()]),
)


def test_tied_medians_share_the_gradient():
    x = paddle.to_tensor([2.0, 1, 2, 3, 2, 2], stop_gradient=False)
    assert paddle.grad(paddle.median(x), x)[0].tolist() == [0.25, 0, 0.25, 0, 0.25, 0.25]


def areas(device, slides):
    rng, size = np.random.default_rng(0), (slides + 1) * 16 + (slides > 0)
    paddle.set_device(device)
    counts, found = [paddle.zeros([1, size], "int64") for _ in range(2)], []
    for _ in range(3):
        scores = rng.random((50, 2), "float32")
        area, *counts = _C_ops.auc(
            to_tensor(scores), to_tensor(rng.random((50, 1)) < scores[:, 1:], "int64"), *counts, None, "ROC", 15, slides
        )
        found.append(area.item())
    return found, [each.tolist() for each in counts]


def area_by_pairs(batches):
    rng, bins, labels = np.random.default_rng(0), [], []
    for _ in range(3):
        scores = rng.random((50, 2), "float32")
        bins.append(np.floor(scores[:, 1] * 15))
        labels.append(rng.random(50) < scores[:, 1])
    bins, labels = np.concatenate(bins[-batches:]), np.concatenate(labels[-batches:])
    return (np.sign(bins[labels][:, None] - bins[~labels]).mean() + 1) / 2


@pytest.mark.parametrize("slides", [0, 2])
@pytest.mark.quick
def test_auc(slides):
    assert areas("opencl", slides)[0][-1] == pytest.approx(area_by_pairs(slides or 3), 1e-6)


@pytest.mark.engine
@pytest.mark.quick
def test_edit_distance():
    def build(*tensors):
        return _C_ops.edit_distance(*tensors, False)

    words = [
        [list(word.ljust(80).encode()) for word in side]
        for side in (["kitten", "", "ab" * 40], ["sitting", "abc", "ba" * 39])
    ]
    count, distances = run_static(build, *map(np.int64, [*words, [6, 0, 80], [7, 3, 78]]))
    assert (count.tolist(), distances.tolist()) == ([3], [[3], [3], [2]])


@pytest.mark.quick
def test_check_numerics():
    x = paddle.to_tensor([1, 0, np.inf, -2])
    counts, found = debugging.check_numerics(x, "op", "x", debugging.DebugMode.CHECK_NAN_INF)
    assert counts.tolist() == [0, 1, 1]
    assert_close(found, [np.inf, -2, np.inf])
    assert debugging.check_numerics(x[:2], "op", "x")[1].tolist() == [1, 0, 0.5]
    with pytest.raises(ValueError, match="NAN or INF"):
        debugging.check_numerics(x, "op", "x")
