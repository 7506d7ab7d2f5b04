"""Inputs at the edges, on which a plain implementation gives a plausible answer that is wrong."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

from harness import assert_close, assert_same, measuring, run_static, to_numpy, to_tensor


@pytest.mark.engine
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize(
    "changes",
    [
        {0: 0, range(1, 2500): 2},
        {0: 1e-30, 1100: 1e30, 1101: 1e30},
        {0: 1e30, 1100: 1e-30, 1101: 1e-30, 2200: 1e30},
        {1100: np.inf},
    ],
    ids=["zero", "overflow", "underflow", "infinite"],
)
def test_cumprod_where_a_part_leaves_the_range_of_floats(changes, dtype):
    x = np.ones((2500, 3), dtype)
    for where, value in changes.items():
        x[where, 1] = value
    with np.errstate(all="ignore"):
        expected = x.cumprod(0)
    assert_close(paddle.cumprod(to_tensor(x), 0), expected, floor=0)
    assert_close(paddle.cumprod(to_tensor(x[:, 1]), 0), expected[:, 1], floor=0)


def test_tanh_reaches_one():
    x = to_tensor([10, 20, 1e4, np.inf, -np.inf], "float32")
    assert paddle.tanh(x).tolist() == [1, 1, 1, 1, -1]
    assert paddle.stanh(x, 1, 1).tolist() == [1, 1, 1, 1, -1]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-2, -1), (0.1, 0.7), (-1, 0)])
def test_narrow_uniform_numbers_stay_within_their_bounds(dtype, low, high):
    x = paddle.uniform([1 << 17], dtype, low, high).astype("float32")
    assert low <= x.min().item() < low + 0.01
    assert high - 0.01 < x.max().item() < high


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_attention_does_not_round_the_query_for_its_scale(dtype):
    query, key, value = np.zeros((1, 1, 1, 8)), np.zeros((1, 2, 1, 8)), np.zeros((1, 2, 1, 8))
    query[..., :2], key[0, 0, 0, :2], value[0, 0] = [3, 7], [224, -96], 1  # both scores are 0
    out = F.scaled_dot_product_attention(*(to_tensor(x, dtype) for x in (query, key, value)), scale=1.0)
    assert_same(out, np.full(query.shape, 0.5, dtype))


USES = {
    "plain": lambda w: w * w,
    "transposed": lambda w: w.T * paddle.arange(6.0).reshape([3, 2]),
    "summed": lambda w: w.T.sum(),
    "sliced": lambda w: w[:, ::2].exp(),
}


@pytest.mark.parametrize("second", USES)
@pytest.mark.parametrize("first", USES)
def test_gradients_that_are_views_accumulate(first, second):
    def gradient(device):
        paddle.set_device(device)
        weights = paddle.nn.Parameter(paddle.arange(6.0).reshape([2, 3]))
        for name in (first, second, first):
            USES[name](weights).sum().backward()
        return weights.grad.numpy()

    assert_close(gradient("opencl"), gradient("cpu"))


INDEX, MASK = np.array([1, 0]), np.arange(12).reshape(3, 4) % 3 == 0


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    "subscript",
    [
        np.s_[None, :, INDEX],
        np.s_[:, None, INDEX],
        np.s_[..., None, INDEX],
        np.s_[None, ..., INDEX, None],
        np.s_[None, 1:, [1, 2]],
        np.s_[INDEX, None, INDEX],
        np.s_[None, :, MASK],
        np.s_[:, INDEX],
        np.s_[:, :, INDEX],
    ],
    ids=str,
)
def test_arrays_in_subscripts(subscript, transposed):
    array = np.arange(1, 37, dtype="float32").reshape(3, 3, 4)
    x = to_tensor(array.transpose(2, 0, 1)).transpose([1, 2, 0]) if transposed else to_tensor(array)
    parts = tuple(to_tensor(part) if isinstance(part, np.ndarray) else part for part in subscript)
    assert_same(x[parts], array[subscript])
    x[parts] = -x[parts]
    array[subscript] *= -1
    assert_same(x, array)


def test_a_write_with_an_array_goes_through_a_diagonal():
    x = paddle.zeros([3, 5, 4])
    x.diagonal(1)[0, to_tensor(np.array([2, 1]))] = 2
    assert x.nonzero().tolist() == [[1, 2, 0], [2, 3, 0]]


@pytest.mark.parametrize("read", [lambda row: row.numpy(), np.asarray, lambda row: row.tolist(), lambda row: row.cpu()])
@pytest.mark.parametrize("where", [np.s_[7], np.s_[:, 7]], ids=str)
def test_reading_a_slice_moves_only_the_slice(read, where):
    array = np.arange(250_000, dtype="float32").reshape(500, 500)
    x = to_tensor(array)
    with measuring() as moved:
        found = read(x[where])
    np.testing.assert_array_equal(found, array[where])
    assert moved["bytes_to_host"] < 4096


@pytest.mark.parametrize(
    "call",
    [
        lambda: paddle.zeros([2**31, 2**31]),
        lambda: paddle.zeros([2**32, 2**32], "int8"),
        lambda: paddle.ones([1]).expand([2**31, 2**31]).sum(),
        lambda: paddle.ones([2**10, 2**10]).tile([2**20, 2**22]),
        lambda: paddle.empty([2**31, 2**31]) + 1,
        lambda: paddle.rand([2**62]),
    ],
)
def test_a_size_that_overflows_is_refused(call):
    with pytest.raises((ValueError, MemoryError)):
        call()


def look_up(last):
    paddle.set_device("opencl")
    return F.embedding(paddle.to_tensor([1, last]), paddle.ones([10, 4]))


def test_a_bad_index_is_raised_in_its_own_thread():
    launched, read = threading.Event(), threading.Event()

    def at_fault():
        rows = look_up(77)
        launched.set()
        read.wait(60)
        return rows.numpy()

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(at_fault)
        launched.wait(60)
        try:
            assert to_numpy(look_up(2)).sum() == 8
        finally:
            read.set()
        with pytest.raises(IndexError, match="index 77"):
            result.result()


def test_a_bad_index_in_an_executors_thread_reaches_the_caller():
    @paddle.jit.to_static(full_graph=True)
    def lookup(ids, table):
        return F.embedding(ids, table) * 2 + ids.sum()

    for _ in range(5):
        with pytest.raises(IndexError, match="index 77"):
            lookup(paddle.to_tensor([1, 77]), paddle.ones([10, 4])).numpy()
        with pytest.raises(IndexError, match="index 78"):
            run_static(lambda ids, table: [F.embedding(ids, table)], np.array([78]), np.ones((10, 4), "float32"))
