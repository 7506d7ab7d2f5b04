import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

from harness import (
    DTYPES,
    FLOATS,
    KERNELS,
    N,
    Op,
    assert_close,
    assert_same,
    differentiable,
    distinct,
    fixed,
    indices,
    mask,
    measuring,
    positive,
    run_static,
    suite,
    to_tensor,
    values,
)

BLOCK = values((N, 5, 7))
TABLE = values((6, 19))
ROWS = fixed([4, 1, 4, -1, 4], "int64")
ONLY32 = {"dtypes": ["float32"]}
BY_SIZE = {"dtypes": ["float32", "uint8", "float16", "int64", "complex64"], "engine": True}
REPEATS = "the CPU gives overwritten values a gradient"


def added(x, index, updates):
    np.add.at(x, index, updates)
    return x


def assigned(x, index, updates):
    x[index] = updates
    return x


def by_axis(index, axis):
    grid = list(np.indices(index.shape))
    grid[axis] = index
    return tuple(grid)


def put(reduce, include_self=True, x=None, updates=None, **rest):
    merge = {"add": np.sum, "mean": np.mean, "mul": np.prod, "amax": np.max, "amin": np.min, "assign": lambda v: v[-1]}

    def reference(x, index, updates):
        for row, column in {(i, k) for i, columns in enumerate(index) for k in columns}:
            x[row, column] = merge[reduce]([x[row, column]] * include_self + [*updates[row][index[row] == column]])
        return x

    def call(x, index, updates):
        return paddle.put_along_axis(x, index, updates, 1, reduce, include_self, broadcast=False)

    inputs = [x or distinct((N, 5)), indices((N, 6), 4), updates or values((N, 6))]
    return Op(f"put_along_axis/{reduce}_{include_self:d}", call, reference, inputs, **(ONLY32 | rest))


def crowded(case, rows, updates, width, **rest):
    """Many updates to few rows, whose runs the engine's chunks cut."""
    inputs = [values((rows, width)), indices((updates,), rows), positive((updates, width))]
    return Op(f"index_add/{case}", lambda x, i, v: x.index_add(i, 0, v), added, inputs, engine=True, **(ONLY32 | rest))


TestGathering = suite(
    Op("gather", paddle.gather, lambda x, i: x[i], [TABLE, ROWS], **BY_SIZE),
    Op(
        "gather/0-d",
        lambda x, i: x.gather(i, 1),
        lambda x, i: x[:, i],
        [BLOCK, indices((), 5)],
        cpu="the CPU's gradient writes to wrong places",
        **ONLY32,
    ),
    Op(
        "index_select",
        lambda x, i: x.index_select(i, -1),
        lambda x, i: x[..., i],
        [BLOCK, indices((19,), 7, dtype="int32")],
    ),
    Op(
        "gather_nd",
        paddle.gather_nd,
        lambda x, i: x[i[..., 0], i[..., 1]],
        [values((4, 5, 3)), indices((N, 2, 2), 4, -4)],
    ),
    Op("gather_nd/whole", paddle.gather_nd, lambda x, i: np.stack([x] * 2), [TABLE, indices((2, 0), 1)], **ONLY32),
    Op(
        "take_along_axis",
        lambda x, i: x.take_along_axis(i, 1),
        lambda x, i: np.take_along_axis(x, i, 1),
        [BLOCK, indices((N, 9, 7), 5)],
        **BY_SIZE,
    ),
    Op("index_sample", paddle.index_sample, lambda x, i: np.take_along_axis(x, i, 1), [values(), indices((N, 5), 37)]),
    Op("embedding", F.embedding, lambda i, w: w[i], [indices((N, 4), 6), TABLE]),
    Op(
        "embedding/padded",
        lambda i, w: F.embedding(i, w, 1),
        lambda i, w: w[i] * (i != 1)[..., None],
        [indices((N, 4), 3), TABLE],
        **ONLY32,
    ),
    Op(
        "repeat_interleave_with_tensor_index",
        lambda x, n: x.repeat_interleave(n, 1),
        lambda x, n: x.repeat(n, 1),
        [BLOCK, fixed([2, 0, 1, 3, 0], "int64")],
    ),
    Op(
        "multiplex",
        lambda x, y, i: paddle.multiplex([x, y], i),
        lambda x, y, i: np.where(i, y, x),
        [values((3, 37))] * 2 + [indices((3, 1), 2, dtype="int32")],
    ),
    Op("one_hot", lambda i: F.one_hot(i, 19), lambda i: np.eye(19)[i], [indices((N, 2), 19)], ["int64"]),
    Op(
        "shard_index",
        lambda i: paddle.shard_index(i, 20, 3, 1),
        lambda i: np.where(i // 7 == 1, i - 7, -1),
        [indices((37, 1), 20)],
        ["int64"],
    ),
)

TestScattering = suite(
    Op("scatter", paddle.scatter, assigned, [TABLE, fixed([4, 1, 0], "int64"), values((3, 19))], **BY_SIZE),
    Op(
        "scatter/last_wins",
        paddle.scatter,
        assigned,
        [TABLE, indices((700,), 5), values((700, 19))],
        grad=False,
        engine=True,
        **ONLY32,
    ),
    Op(
        "scatter/adding",
        lambda *x: paddle.scatter(*x, overwrite=False),
        lambda x, i, v: added(assigned(x, i, 0), i, v),
        [TABLE, ROWS, values((5, 19))],
        FLOATS,
    ),
    Op(
        "scatter_nd_add",
        paddle.scatter_nd_add,
        lambda x, i, v: added(x, tuple(i.T), v),
        [values((2, 3, 5)), indices((9, 2), 2), values((9, 5))],
    ),
    Op(
        "index_add",
        lambda x, i, v: x.index_add(i, 1, v),
        lambda x, i, v: added(x, (slice(None), i), v),
        [BLOCK, indices((8,), 5), values((N, 8, 7))],
        engine=True,
    ),
    crowded("crowded", 3, 1200, 5, dtypes=["float32", "bfloat16"]),
    crowded("one_row", 1, 300_000, 1, large=True, cpu="the CPU sums badly"),
    crowded("many_rows", 70_000, 100_000, 3, large=True),
    crowded("wide_rows", 4, 600, 2100, large=True),
    Op(
        "index_put",
        lambda x, i, j, v: x.index_put((i, j), v, True),
        lambda x, i, j, v: added(x, (i, j), v),
        [values((4, 5, 3)), indices((6, 1), 4), indices((2,), 5, -5), values((3,))],
        [*FLOATS, "int32"],
    ),
    Op("index_put/mask", lambda x, m, v: x.index_put((m,), v), assigned, [BLOCK, mask((N, 5)), values((7,))]),
    put("assign", cpu=REPEATS),
    put("add", dtypes=[*FLOATS, "int64"]),
    put("add", False),
    put("mean"),
    put("mean", False),
    put("mul"),
    put(
        "mul",
        False,
        updates=differentiable([[0, 2, 3, 0, 1, 2]] * 3),
        x=values((3, 5)),
        empty="fixed",
        cpu="the CPU divides by zeros",
    ),
    put("amax"),
    put("amin", False),
)


def setitem(key):
    def call(x, *value):
        value = value[0] if value else 1
        if isinstance(x, paddle.pir.Value):
            return paddle.static.setitem(x, key, value)
        return assigned(x.copy() if isinstance(x, np.ndarray) else x.clone(), key, value)

    return call, call


LISTS = (slice(1, None), [1, -1, 1], slice(None, None, 2))
DISTINCT = (slice(None), [4, 0], [-1, 2])
EAGER = {"static": "graphs index with other ops"}
WITHOUT_SCALARS = ["uint32", "uint64", "float8_e4m3fn", "float8_e5m2"]
WITH_SCALARS = [dtype for dtype in KERNELS["index_elementwise_put"].dtypes if dtype not in WITHOUT_SCALARS]

TestSubscripts = suite(
    Op(
        "index_elementwise_get",
        lambda x: x[LISTS],
        lambda x: x[LISTS],
        [values((3, 5, 7))],
        dtypes=[each for each in DTYPES if each not in ("uint32", "uint64")],  # Paddle passes no real offset for these
        views="Paddle indexes a transposed view wrongly on every device",
        **EAGER,
    ),
    Op("index_elementwise_put", *setitem(DISTINCT), [values((3, 5, 7))], WITH_SCALARS, **EAGER),
    Op(
        "index_elementwise_put_with_tensor",
        *setitem(DISTINCT),
        [values((3, 5, 7)), values((2,))],
        cpu="the CPU's gradient of the value is garbage in wide dtypes",
        **EAGER,
    ),
)


@pytest.mark.parametrize("dtype", WITHOUT_SCALARS)
@pytest.mark.parametrize("key", [(slice(None), [0, 2]), (slice(None), 1), 0, ...], ids=str)
def test_a_number_is_written_in_dtypes_that_paddle_skips(key, dtype):
    array = np.arange(6).reshape(2, 3).astype(dtype)
    tensor = to_tensor(array)
    array[key] = tensor[key] = 7
    assert_same(tensor, array)


TestMasks = suite(
    Op("where", paddle.where, np.where, [mask(), values(), values()]),
    Op(
        "masked_fill",
        paddle.masked_fill,
        lambda x, m, v: np.where(m, v, x),
        [values(), mask((37,)), values(())],
        cpu="the CPU ignores dy in the value's gradient",
    ),
    Op(
        "masked_select",
        paddle.masked_select,
        lambda x, m: x[m],
        [values(), mask()],
        static="the gradient's size is not known",
    ),
    Op(
        "masked_select/broadcast",
        paddle.masked_select,
        lambda x, m: np.broadcast_to(x, m.shape)[m],
        [values((37,)), mask()],
        static="as above",
        **ONLY32,
    ),
    Op(
        "nonzero",
        paddle.nonzero,
        np.argwhere,
        [values((N, 5, 7), 0, 0.4)._replace(draw=lambda rng, shape, dtype: (rng.random(shape) < 0.5).astype(dtype))],
    ),
    Op("nonzero/long", paddle.nonzero, np.argwhere, [mask((2, 2100))], ["bool"], engine=True),
)


@pytest.mark.parametrize("value", [2.0, [[1.0], [2.0]], "tensor"])
def test_set_value_in_a_static_graph(value):
    key, array = (slice(None, None, -2), 1, None, slice(1, None)), np.zeros((3, 4, 5), "float32")

    def build(x, weights):
        x.stop_gradient = False
        given = paddle.full([4], 3.0) if value == "tensor" else np.float32(value)[..., None] if value != 2 else value
        y = paddle.static.setitem(x, key, given)
        return [y, *paddle.static.gradients([y], [x], [weights])]

    y, gradient = run_static(build, array, array + 1)
    assert_same(y, assigned(array.copy(), key, 3 if value == "tensor" else np.float32(value)[..., None]))
    if value == "tensor":  # for constants, Paddle's graph passes the whole gradient on
        assert_same(gradient, assigned(array + 1, key, 0))


def test_eight_index_tensors_at_once():
    array = np.arange(2.0**8, dtype="float32").reshape([2] * 8)
    index = np.random.default_rng(0).integers(-2, 2, (5, 8))
    assert_same(paddle.gather_nd(to_tensor(array), to_tensor(index)), array[tuple(index.T)])
    assert_same(to_tensor(array)[tuple(map(to_tensor, index.T))], array[tuple(index.T)])


@pytest.mark.large
@pytest.mark.engine
def test_repeated_indices_add_up_to_the_same_bits_every_time():
    rng = np.random.default_rng(0)
    index, updates = rng.integers(0, 7, 200_000), rng.standard_normal(200_000, "float32")
    first, second = (paddle.zeros([7]).index_add(to_tensor(index), 0, to_tensor(updates)).numpy() for _ in range(2))
    assert_same(first, second)
    assert_close(first, np.bincount(index, updates))


BAD_INDEX = {
    "index_elementwise_get": lambda x, i: x[:, i],
    "index_elementwise_put": lambda x, i: x.__setitem__((slice(None), i), -1),
    "gather": lambda x, i: x.gather(i, 1),
    "index_add": lambda x, i: x.index_add_(i, 1, paddle.ones([2, 1])),
    "put_along_axis": lambda x, i: paddle._C_ops.put_along_axis_(x, i[None], paddle.ones([1, 1]), 1, "assign", True),
    "embedding": lambda x, i: F.embedding(i, x.T),
    "one_hot": lambda x, i: F.one_hot(i, 3),
}


@pytest.mark.engine
@pytest.mark.parametrize("index", [3, -4, 2**40])
@pytest.mark.parametrize("op", BAD_INDEX)
def test_an_index_out_of_range_raises_and_touches_nothing(op, index):
    whole = paddle.zeros([4, 3])

    def attempt():
        BAD_INDEX[op](whole[1:3], paddle.to_tensor([index]))
        whole.numpy()

    with pytest.raises(IndexError, match=rf"\[{op}\] index {index} is out of range for an axis of size 3"):
        attempt()
    assert_same(whole + 1, np.ones((4, 3), "float32"))


def test_an_empty_index_writes_nothing_and_passes_the_gradient():
    leaf = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    x = leaf.clone()
    x[paddle.zeros([0], "int64")] = 9
    x.backward(paddle.to_tensor([4.0, 5.0]))
    assert (x.tolist(), leaf.grad.tolist()) == ([1, 2], [4, 5])


@pytest.mark.quick
def test_an_embeddings_gradient_by_frequency():
    table = paddle.to_tensor(np.zeros((4, 1), "float32"), stop_gradient=False)
    rows = paddle.nn.functional.embedding(paddle.to_tensor([2, 0, 2, 1]), table, 1, scale_grad_by_freq=True)
    assert paddle.grad(rows, table, paddle.to_tensor([[1.0], [2], [4], [8]]))[0].tolist() == [[2], [0], [2.5], [0]]


@pytest.mark.quick
def test_an_embeddings_gradient_added_in_place():
    sums = paddle.ones([3, 1])
    paddle._C_ops.embedding_grad_add_to_(
        paddle.to_tensor([2, 0, 2]), sums, paddle.to_tensor([[1], [2], [4]], "bfloat16")
    )
    assert sums.tolist() == [[3], [1], [6]]


def test_the_gradient_of_masked_select_reads_nothing_back():
    x = paddle.to_tensor([[1.0], [2.0]], stop_gradient=False)
    y = paddle.masked_select(x, paddle.to_tensor([[True, False, True], [False, True, False]]))
    with measuring() as moved:
        (y * y).sum().backward()
    assert (x.grad.tolist(), moved["read_backs"]) == ([[4], [4]], 0)
