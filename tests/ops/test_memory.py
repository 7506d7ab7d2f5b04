import numpy as np
import paddle
import pytest
from paddle import _C_ops

from harness import DTYPES, Op, assert_same, launching, run_static, suite, to_tensor, values


def sample(dtype, shape=(6, 5)):
    return values(shape).make(np.random.default_rng(0), dtype, 0)


def columns(x):
    if x.dtype in (paddle.uint32, paddle.uint64):
        pytest.skip("Paddle makes no views of this dtype")
    return x[:, 1:4]


def filled(x):
    return x.clone().fill_(3)


TestMemory = suite(
    Op("assign", paddle.assign, np.copy, grad=True, static="graphs call assign_raw"),
    Op("full_like", lambda x: paddle.full_like(x, 1), np.ones_like),
    Op("fill", filled, lambda x: np.full_like(x, 3), static="fill_ is eager only"),
)


@pytest.mark.engine
@pytest.mark.parametrize("dtype", DTYPES)
class TestEveryDtype:
    """These run on devices without float64 too."""

    def test_full(self, dtype):
        assert_same(
            _C_ops.full([3, 7], 3.0, getattr(paddle, dtype), paddle.CustomPlace("opencl", 0)), np.full((3, 7), 3, dtype)
        )

    def test_fill_through_a_view(self, dtype):
        array = sample(dtype)
        x = to_tensor(array)
        columns(x).fill_(3)
        array[:, 1:4] = 3
        assert_same(x, array)

    def test_contiguous(self, dtype):
        array = sample(dtype)
        view = columns(to_tensor(array))
        with launching("contiguous"):
            assert_same(view.contiguous(), array[:, 1:4])

    def test_add_through_a_view(self, dtype):
        array, other = sample(dtype), sample(dtype, (6, 3))
        x = to_tensor(array)
        with launching("add", "strided_copy"):
            columns(x).add_(to_tensor(other))
        array[:, 1:4] += other
        assert_same(x, array)


@pytest.mark.parametrize("dtype", DTYPES)
def test_share_data_aliases(dtype):
    x = to_tensor(sample(dtype))
    with launching("share_data"):
        alias = _C_ops.share_data(x)
    assert alias.data_ptr() == x.data_ptr()
    x.fill_(1)
    assert_same(alias, np.ones((6, 5), dtype))


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (2**53 + 1, "int64"),
        (2**63 - 1, "int64"),
        (-(2**63), "int64"),
        (0.1, "float64"),
        (1 + 2**-11 + 2**-40, "float16"),
        (-np.inf, "bfloat16"),
        (np.nan, "float32"),
    ],
)
def test_fill_values_are_exact(value, dtype):
    assert_same(paddle.zeros([2], dtype).fill_(value), np.full(2, value, dtype))


@pytest.mark.parametrize("dtype", ["bool", "int32", "int64", "float32"])
def test_constants_of_a_static_graph(dtype):
    array = sample(dtype)
    with launching("assign_value", "assign_raw"):
        results = run_static(lambda x: [paddle.assign(array), paddle.assign(x)], array)
    for result in results:
        assert_same(result, array)


def test_overlapping_views_read_before_they_are_written():
    array = np.arange(100, dtype="float32")
    x = to_tensor(array)
    x[1:].add_(x[:-1])
    array[1:] += array[:-1]
    assert_same(x, array)
