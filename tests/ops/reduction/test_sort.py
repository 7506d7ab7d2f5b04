"""Scans, sorts and counts."""

import numpy as np
import paddle
import pytest
from paddle import _C_ops

from harness import (
    FLOATS,
    N,
    Op,
    assert_same,
    differentiable,
    distinct,
    fixed,
    indices,
    positive,
    suite,
    to_tensor,
    values,
)

ONLY32 = {"dtypes": ["float32"]}
NEAR_ONE = values((N, 5, 7), 0.5, 1.25)


def running(name, x, axis, exclusive=False, reverse=False, **rest):
    kernel = name.split("/")[0]
    combine = {"cumsum": np.add, "cumprod": np.multiply, "logcumsumexp": np.logaddexp}[kernel]

    def reference(x):
        x = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
        x = np.concatenate([np.full_like(x[:1], combine.identity), x[:-1]]) if exclusive else x
        return np.moveaxis(combine.accumulate(x, 0)[:: -1 if reverse else 1], 0, axis)

    def call(x):
        return getattr(_C_ops, kernel)(x, axis, *[False] * (kernel != "cumprod"), exclusive, reverse)

    return Op(name, call, reference, [x], **rest)


def running_extreme(name, x, axis, **rest):
    def reference(x):
        best = (np.maximum if name.startswith("cummax") else np.minimum).accumulate(x, axis)
        return best, np.maximum.accumulate(np.where((x == best) | (x != x), np.indices(x.shape)[axis], 0), axis)

    return Op(name, lambda x: getattr(paddle, name.split("/")[0])(x, axis), reference, [x], **rest)


def order(x, axis, descending):
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return np.flip(x.shape[axis] - 1 - np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


def sorting(case, x, axis=-1, descending=False, **rest):
    def reference(x):
        return np.take_along_axis(x, order(x, axis, descending), axis), order(x, axis, descending)

    return Op(f"argsort/{case}", lambda x: _C_ops.argsort(x, axis, descending, True), reference, [x], **rest)


def top(k, axis, largest):
    def reference(x):
        kept = order(x, axis, largest).take(range(k), axis)
        return np.take_along_axis(x, kept, axis), kept

    return Op(f"topk/{largest}", lambda x: x.topk(k, axis, largest), reference, [distinct((N, 5, 7))])


def unique(case, x, axis=None, **rest):
    def reference(x):
        found, first, inverse, counts = np.unique(x, True, True, True, axis)
        return found, first, inverse.ravel(), counts

    return Op(f"unique/{case}", lambda x: paddle.unique(x, True, True, True, axis), reference, [x], **rest)


def ascending(shape):
    return values(shape)._replace(draw=lambda *arguments: np.sort(values().draw(*arguments)))


def few(shape):
    return values(shape)._replace(draw=lambda rng, shape, dtype: rng.integers(0, 2, shape).astype(dtype))


def histogram(case, inputs, low=0, high=0, density=False, **rest):
    def reference(x, *weights):
        return np.histogram(x, 8, (low, high) if low < high else None, density, *weights)[0]

    return Op(
        f"histogram/{case}",
        lambda x, *w: paddle.histogram(x, 8, low, high, *w, density=density),
        reference,
        inputs,
        **rest,
    )


def accuracy(scores, labels):
    return np.mean((np.argsort(-scores)[:, :2] == labels).any(1))


TestScans = suite(
    running("cumsum", values(), -1, engine=True),
    running("cumsum/columns", values((N, 40, 19)), 1, exclusive=True, reverse=True, engine=True, **ONLY32),
    running("cumsum/long", values((2, 2100)), 1, engine=True, **ONLY32),
    running("cumsum/huge", values((1_100_000,), 0, 1), 0, engine=True, large=True, cpu="the CPU sums badly", **ONLY32),
    Op("cumsum/flat", paddle.cumsum, np.cumsum, **ONLY32),
    running("cumprod", NEAR_ONE, 1),
    running("cumprod/complex", NEAR_ONE, 1, reverse=True, dtypes=["complex64"], engine=True),
    running("cumprod/zeros", differentiable([[2, 0, 3, 0, 5], [1, 2, 3, 4, 0]]), 1, **ONLY32),
    running("cumprod/exclusive", differentiable([[2, 0, 3, 4, 5], [0, 2, 3, 4, 1]]), 1, True, True, **ONLY32),
    running(
        "cumprod/long",
        values((2, 9001), 0.99, 1.01),
        1,
        dtypes=["float32", "float64"],
        grad=False,
        rounds=4,
        cpu="the CPU multiplies badly",
    ),
    running("cumsum/long_exclusive", values((2, 9001)), 1, exclusive=True, engine=True, grad=False, dtypes=["int32"]),
    running("cumsum/long_columns", values((1, 2100, 5)), 1, reverse=True, engine=True, grad=False, dtypes=["int32"]),
    running("logcumsumexp", values(), 1),
    running("logcumsumexp/columns", values((N, 9, 5), -200, 200), 1, reverse=True, rounds=20, **ONLY32),
    running("logcumsumexp/long", values((1, 9001)), 1, engine=True, rounds=4, cpu="the CPU sums badly", **ONLY32),
    running_extreme("cummax", distinct(), 1),
    running_extreme("cummin", distinct((N, 5, 7)), 1),
    running_extreme("cummax/ties", values((2, 9001), -9, 9), 1, dtypes=["int32"], grad=False, engine=True),
    running_extreme("cummin/nan", fixed([[3, 1, 1, np.nan, 0, np.nan, 2]]), 1, **ONLY32),
)

TestSorts = suite(
    sorting("rows", distinct(), engine=True),
    sorting("columns", distinct((N, 5, 7)), 1, descending=True),
    sorting(
        "ties", values((2, 700), -1, 1), descending=True, dtypes=["int64", "int8", "bfloat16"], grad=False, engine=True
    ),
    sorting(
        "special",
        fixed([np.nan, 0.0, np.inf, -0.0, -np.nan, -np.inf, 1e-3, 0.0]),
        dtypes=FLOATS,
        cpu="the CPU's NaNs have no order",
    ),
    sorting("long", values((100_003,)), dtypes=["float32", "float64"], grad=False, engine=True, large=True),
    sorting("several_tiles", values((2, 4500), -99, 99), dtypes=["int16"], grad=False, engine=True),
    top(3, 1, True),
    top(7, -1, False),
    Op("searchsorted", paddle.searchsorted, np.searchsorted, [ascending((19,)), values()], engine=True),
    Op(
        "searchsorted/rows",
        lambda s, v: paddle.searchsorted(s, v, True, True),
        lambda s, v: (s[:, None] <= v[..., None]).sum(-1),
        [ascending((N, 9)), values()],
    ),
    unique("flat", values((3, 37)), dtypes=["int64", "float32", "int32"]),
    unique("far_apart", fixed([2**40, -(2**62), 5, 2**40, 2**32 + 5]), dtypes=["int64"]),
    unique("rows", few((19, 3)), 0, dtypes=["float32", "int64"], cpu="the CPU gives any position, not the first"),
    unique("columns", few((2, 9, 1)), 1, **ONLY32),
)

TestCounts = suite(
    Op(
        "bincount",
        lambda x: paddle.bincount(x, minlength=3),
        lambda x: np.bincount(x, minlength=3),
        [positive((37,))],
        ["int64", "int32"],
    ),
    Op("bincount/weights", paddle.bincount, np.bincount, [indices((37,), 9), values((37,))], **ONLY32),
    Op(
        "bincount/long",
        paddle.bincount,
        np.bincount,
        [indices((9001,), 70), values((9001,))],
        engine=True,
        rounds=4,
        **ONLY32,
    ),
    Op(
        "bincount/many_bins",
        paddle.bincount,
        np.bincount,
        [positive((99,))._replace(draw=lambda rng, shape, dtype: rng.integers(0, 9000, shape))],
        ["int64"],
    ),
    histogram("of_data", [values((3, 37))], dtypes=["float32", "float64", "int64"]),
    histogram("density", [values((3, 37)), positive((3, 37))], -1, 1, True, **ONLY32),
    Op(
        "accuracy",
        lambda x, y: paddle.static.accuracy(x, y, 2),
        accuracy,
        [distinct((19, 5)), indices((19, 1), 5)],
        **ONLY32,
    ),
)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_a_running_product_outlasts_its_parts_leaving_the_range(dtype):
    factors = np.tile([2.0**100, 2.0**100, 2.0**-120, 2.0**-80, 2.0**-100, 2.0**-100, 2.0**120, 2.0**80], 5)
    found = to_tensor(factors.astype(dtype)).cumprod(0).numpy()
    assert found[3::4].tolist() == [1] * 10


@pytest.mark.engine
@pytest.mark.parametrize("shape", [(5000,), (3, 1500), (90, 7, 1, 9)])
@pytest.mark.parametrize("share", [0.002, 0.5, 1])
def test_nonzero_finds_coordinates_across_chunks(shape, share):
    x = np.random.default_rng(0).random(shape) < share
    assert_same(to_tensor(x).nonzero(), np.argwhere(x))


def test_sorting_needs_no_float64_arithmetic():
    array = np.array([3, 1 + 2**-50, 1, -np.inf])
    assert_same(paddle.sort(to_tensor(array)), np.sort(array))


def test_bincount_refuses_negative_values():
    with pytest.raises(ValueError, match="negative"):
        paddle.bincount(paddle.to_tensor([1, -2]))


@pytest.mark.parametrize(
    ("rows", "length", "k"),
    [
        pytest.param(19, 60, 6, marks=pytest.mark.engine),
        pytest.param(2, 1500, 9, marks=pytest.mark.engine),
        pytest.param(2, 70001, 128, marks=pytest.mark.large),
    ],
)
@pytest.mark.parametrize("largest", [False, True])
def test_topk_of_a_few_keeps_ties_in_order(rows, length, k, largest):
    x = np.random.default_rng(0).integers(-length // 4, length // 4, (rows, length)).astype("float32")
    x[0] = np.sort(x[0])
    x[1, length // 2] = np.nan
    keys = np.nan_to_num(x, nan=np.inf) * (-1 if largest else 1)
    assert (
        paddle.to_tensor(x).topk(k, largest=largest)[1].tolist() == np.argsort(keys, 1, kind="stable")[:, :k].tolist()
    )


@pytest.mark.engine
@pytest.mark.parametrize("dtype", ["float32", "float16", "int32"])
@pytest.mark.parametrize(
    ("shape", "axis", "k"),
    [
        ((5, 47), 1, 47),
        ((100, 3), 0, 30),
        ((2, 300), 1, 40),
        *(pytest.param((2, 4700), 1, k, marks=pytest.mark.large) for k in (3, 17, 1024, 1025)),
        pytest.param((1, 150001), 1, 700, marks=pytest.mark.large),
        pytest.param((1, 150001), 1, 150001, marks=pytest.mark.large),
    ],
)
def test_topk_gives_each_element_its_own_bits(dtype, shape, axis, k):
    """A GPU takes them from the keys, which tell neither the zeros apart nor the NaNs."""
    rng = np.random.default_rng(0)
    x = rng.integers(-900, 900, shape).astype(dtype)
    if dtype != "int32":
        odd = rng.random(shape) < 0.1
        x[odd] = rng.choice([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-7], odd.sum())
    for largest in False, True:
        keys = np.where(np.isnan(x), np.inf, np.nan_to_num(x.astype("float64"))) * (-1 if largest else 1)
        order = np.argsort(keys, axis, kind="stable").take(range(k), axis)
        found, positions = to_tensor(x).topk(k, axis, largest)
        assert_same(positions, order)
        assert found.numpy().tobytes() == np.take_along_axis(x, order, axis).tobytes()
