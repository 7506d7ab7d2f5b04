import numpy as np
import paddle
import pytest
from paddle import _C_ops

from harness import DTYPES, Op, assert_same, launching, run_static, suite, to_tensor, values

REALS = ["float32", "float64", "float16", "int32", "int64"]
EAGER = "graphs make this another way"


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


def made(name, call, expected, **rest):
    """An op without inputs, told the dtype by a tensor."""
    return Op(name, lambda x: call(x.dtype), lambda x: np.asarray(expected).astype(x.dtype), [values((1,))], **rest)


def tensors(dtype, *numbers):
    return [paddle.full([], number, dtype) for number in numbers]


def like_batch(x):
    return _C_ops.full_batch_size_like(x, [2, -1], x.dtype, 1.0, 0, 1, x.place)


SCALARS = [dtype for dtype in DTYPES if not dtype.startswith(("float8", "uint32", "uint64"))]  # no number to Paddle

TestCreation = suite(
    made("eye", lambda dtype: paddle.eye(3, 5, dtype), np.eye(3, 5)),
    made("arange", lambda dtype: paddle.arange(40, 1, -3, dtype), np.arange(40, 1, -3), dtypes=REALS),
    made("arange/fractions", lambda dtype: paddle.arange(0, 1, 0.1, dtype), np.arange(10) / 10, dtypes=["float32"]),
    made(
        "arange_tensor",
        lambda dtype: paddle.arange(*tensors(dtype, 1, 9, 2), dtype),
        [1, 3, 5, 7],
        dtypes=REALS,
        static=EAGER,
    ),
    made("linspace", lambda dtype: paddle.linspace(-2, 9, 23, dtype), np.linspace(-2, 9, 23), dtypes=REALS),
    Op(
        "full_with_tensor",
        lambda x: paddle.full([2, 3], x, x.dtype),
        lambda x: np.full((2, 3), x),
        [values(())],
        SCALARS,
    ),
    Op("full_batch_size_like", like_batch, lambda x: np.ones((2, len(x)), x.dtype), dtypes=REALS, static=EAGER),
    Op("npu_identity", lambda x: _C_ops.npu_identity(x, -1), np.copy, cpu="the CPU leaves it unset"),
)


@pytest.mark.quick
def test_an_empty_complex_tensor():
    assert paddle.empty([2], "complex64").fill_(1).tolist() == [1, 1]


def test_arange_of_large_integers_is_exact():
    assert paddle.arange(2**60, 2**60 + 3).tolist() == [2**60, 2**60 + 1, 2**60 + 2]


@pytest.mark.quick
def test_coalesced_tensors_become_parts_of_one():
    parts = [paddle.full([3], 1.0), paddle.full([2, 2], 2.0)]
    whole = paddle.empty([0])
    attributes = ("copy_data", True, "use_align", False, "dtype", paddle.base.core.VarDesc.VarType.FP32)
    paddle._legacy_C_ops.coalesce_tensor(parts, parts, whole, *attributes)
    assert whole.tolist() == [1] * 3 + [2] * 4
    whole.fill_(5)
    assert parts[1].tolist() == [[5, 5], [5, 5]]


@pytest.mark.quick
def test_lists_of_tensors_in_a_static_graph():
    def build(x):
        array = paddle.tensor.create_array("float32")
        for i in range(4):
            paddle.tensor.array_write(x + i, paddle.full([1], i, "int64"), array)
        popped = paddle._pir_ops.array_pop(array, 1)
        stacked, sizes = paddle.tensor.manipulation.tensor_array_to_tensor(paddle.assign(array), 0, use_stack=True)
        joined = [paddle.concat(each) for each in (array[1:], paddle._pir_ops.create_array_like(array, 7.0))]
        return [
            popped,
            stacked,
            sizes,
            *joined,
            array[-1],
            paddle.tensor.array_read(array, paddle.full([1], 1, "int64")),
        ]

    with launching("create_array", "array_write", "array_read", "array_pop", "array_to_tensor", "slice_array"):
        results = [each.tolist() for each in run_static(build, np.float32([0, 10]))]
    assert results == [[1, 11], [[0, 10], [2, 12], [3, 13]], [2, 2, 2], [2, 12, 3, 13], [7] * 6, [3, 13], [2, 12]]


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


def test_results_too_large_for_the_cache():
    array = np.arange(2051 * 4099, dtype="int32").reshape(2051, 4099)
    x, order = to_tensor(array), np.random.default_rng(0).permutation(len(array))
    assert_same(x + x, array + array)
    assert_same(x.T.contiguous(), array.T)
    assert_same(paddle.scatter(x, to_tensor(order), x[to_tensor(order)] + 1), array + 1)


@pytest.mark.quick
def test_gradients_through_a_list_of_tensors():
    def build(x):
        x.stop_gradient = False
        array = paddle.tensor.create_array("float32")
        for i in range(2):
            paddle.tensor.array_write(x * (i + 1), paddle.full([1], i, "int64"), array)
        joined = [
            paddle.tensor.manipulation.tensor_array_to_tensor(array, 0, use_stack=stacks)[0] for stacks in (True, False)
        ]
        return [
            paddle.tensor.array_length(array),
            *paddle.static.gradients([each.square().sum() for each in joined], x),
        ]

    with launching("tensor_to_array", "add_n_array"):
        assert [each.tolist() for each in run_static(build, np.float32([1, 2]))] == [[2], [20, 40]]
