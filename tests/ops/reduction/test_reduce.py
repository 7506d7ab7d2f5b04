import numpy as np
import paddle
import pytest
from paddle import _C_ops
from scipy import special

from harness import FLOATS, N, Op, assert_close, differentiable, distinct, fixed, has_float64, suite, to_tensor, values

DIVIDES = "the CPU divides by the zeros"
LOSES_NAN = "the CPU loses NaN"
UNCONJUGATED = "the CPU's gradient leaves out the conjugate"
WITH_NAN = fixed([[1, np.nan, 3, np.nan], [np.inf, 2, np.inf, 0], [-np.inf] * 4])


def log_sum_exp(x, axis, keepdims):
    return np.log(np.exp(x).sum(axis, keepdims=keepdims))


def p_norm(order, x=None, **rest):
    def reference(x):
        return np.linalg.norm(x, order, axis=1)

    return Op(f"p_norm/{order}", lambda x: paddle.linalg.vector_norm(x, order, 1), reference, [x or values()], **rest)


def clipped(x, limit, axis=None):
    return x * np.minimum(limit / np.linalg.norm(x, axis=axis, keepdims=True), 1)


def along(name, call, reference, axis, x=values((N, 5, 37)), keep=False, **rest):  # noqa: B008
    return Op(name, lambda x: call(x, axis, keepdim=keep), lambda x: reference(x, axis, keepdims=keep), [x], **rest)


def walk(case, shape, axis, **rest):
    """One way for the engine to go through a tensor."""
    return along(f"sum/{case}", paddle.sum, np.sum, axis, values(shape), dtypes=["float32"], engine=True, **rest)


TestSums = suite(
    along("sum", paddle.sum, np.sum, -1, engine=True),
    along("sum/columns", paddle.sum, np.sum, 1, keep=True, engine=True, dtypes=["float32", "float16", "int64"]),
    walk("all", (N, 5, 37), None),
    walk("0-d", (), None),
    walk("interleaved", (2, N, 2, 3, 2, 5), (0, 2, 4)),
    walk("outer_and_inner", (N, 5, 37), (0, 2)),
    walk("split_row", (9001,), None),
    walk("split_columns", (1500, 3), 0),
    walk("long_row", (2, 400_003), 1, large=True),
    walk("long_columns", (70_001, 21), 0, large=True),
    walk("many_rows", (70_001, 3), 1, large=True),
    *[Op("sum/as_float64", lambda x: x.sum(1, dtype="float64"), lambda x: x.sum(1), dtypes=["float32"])] * has_float64,
    along("mean", paddle.mean, np.mean, (0, -1), dtypes=[*FLOATS, "complex64"]),
    Op("mean_all", _C_ops.mean_all, np.mean),
    along("prod", paddle.prod, np.prod, 1, dtypes=[*FLOATS, "int32", "int64"]),
    along("prod/complex", paddle.prod, np.prod, (0, 2), values((N, 5, 2)), dtypes=["complex64"], cpu=UNCONJUGATED),
    along(
        "prod/zeros", paddle.prod, np.prod, 1, differentiable([[2, 0, 3], [0, 5, 0]]), dtypes=["float32"], cpu=DIVIDES
    ),
    along("logsumexp", paddle.logsumexp, log_sum_exp, (1, 2)),
    along("logsumexp/masked", paddle.logsumexp, special.logsumexp, 1, WITH_NAN, dtypes=["float32"], cpu=LOSES_NAN),
)

TestExtremes = suite(
    along("max", paddle.max, np.max, 1, distinct((N, 5, 7)), engine=True),
    along("min", paddle.min, np.min, -1, distinct()),
    along("amax", paddle.amax, np.max, 1, distinct((N, 5, 7))),
    along("amin", paddle.amin, np.min, -1, distinct(), keep=True),
    along("max/nan", paddle.max, np.max, 1, WITH_NAN, dtypes=["float32"], cpu=LOSES_NAN),
    along("min/nan", paddle.min, np.min, 1, WITH_NAN, dtypes=["float32"], cpu=LOSES_NAN),
    along("argmax", paddle.argmax, np.argmax, 1),
    along("argmax/flat", paddle.argmax, np.argmax, None, values((9001,)), dtypes=["float32", "int8"], engine=True),
    along("argmin", paddle.argmin, np.argmin, -1, keep=True),
    along("argmax/nan", paddle.argmax, np.argmax, 1, WITH_NAN, dtypes=["float32"], cpu=LOSES_NAN),
    along("argmin/nan", paddle.argmin, np.argmin, 1, WITH_NAN, dtypes=["float32"], cpu=LOSES_NAN),
    along("any", paddle.any, np.any, 1, fixed([[0, 0, 0], [0, 2, 0], [1, 1, 1]])),
    along("all", paddle.all, np.all, 1, fixed([[0, 0, 0], [0, 2, 0], [1, 1, 1]])),
)


TestNorms = suite(
    p_norm(2),
    p_norm(2.5),
    *(p_norm(order, dtypes=["float32"]) for order in (0, 1)),
    *(p_norm(order, values(low=0.1), dtypes=["float32"]) for order in (np.inf, -np.inf)),
    Op(
        "norm", lambda x: _C_ops.norm(x, 1, 0.25, False)[0], lambda x: x / np.sqrt((x * x).sum(1, keepdims=True) + 0.25)
    ),
    Op("squared_l2_norm", _C_ops.squared_l2_norm, lambda x: np.array([(x * x).sum()])),
    Op("clip_by_norm", lambda x: _C_ops.clip_by_norm(x, 2), lambda x: clipped(x, 2)),
    Op("renorm", lambda x: paddle.renorm(x, 2, 1, 2), lambda x: clipped(x, 2, 0)),
)


@pytest.mark.parametrize("name", ["max", "min", "amax", "amin"])
def test_ties_get_the_gradient_that_the_cpu_gives_them(name):
    gradients = []
    for device in ("cpu", "opencl"):
        paddle.set_device(device)
        x = paddle.to_tensor([1.0, 1.0, 3.0, 3.0], stop_gradient=False)
        gradients.append(paddle.grad(getattr(paddle, name)(x), x)[0].tolist())
    assert gradients[0] == gradients[1]


@pytest.mark.engine
@pytest.mark.large
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_long_sums_keep_their_precision(dtype):
    count = 4_000_000
    tenth = np.array(0.1, dtype)
    assert_close(paddle.full([count], float(tenth), dtype).mean(), tenth)


def test_an_empty_axis_has_no_largest_element():
    with pytest.raises(ValueError, match=r"size of 0|empty axis"):
        to_tensor(np.empty((3, 0), "float32")).max(1)
