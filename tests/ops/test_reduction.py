import numpy as np
import paddle
import pytest
from paddle import _C_ops

from harness import N, Op, assert_close, distinct, fixed, suite, to_tensor, values

LOSES_NAN = "the CPU loses NaN"
WITH_NAN = fixed([[1, np.nan, 3, np.nan], [np.inf, 2, np.inf, 0], [-np.inf] * 4])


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
    Op("sum/as_float64", lambda x: x.sum(1, dtype="float64"), lambda x: x.sum(1), dtypes=["float32"]),
    along("mean", paddle.mean, np.mean, (0, -1)),
    Op("mean_all", _C_ops.mean_all, np.mean),
)

TestExtremes = suite(
    along("max", paddle.max, np.max, 1, distinct((N, 5, 7)), engine=True),
    along("min", paddle.min, np.min, -1, distinct()),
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
