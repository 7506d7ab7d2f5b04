import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import _C_ops

from harness import N, Op, assert_same, indices, launching, run_static, suite, to_tensor, values

BLOCK = values((N, 5, 7))
EAGER = "only a method in place"
BY_SIZE = ["float32", "uint8", "float16", "int64", "complex64"]


def shuffled(x):
    n, c, h, w = x.shape
    return x.reshape(n, c // 4, 2, 2, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(n, c // 4, 2 * h, 2 * w)


def shifted_in_time(x):
    clips = np.pad(x.reshape(2, 3, *x.shape[1:]), [(0, 0), (1, 1), (0, 0), (0, 0), (0, 0)])
    return np.concatenate([clips[:, :-2, :2], clips[:, 2:, 2:4], clips[:, 1:-1, 4:]], 2).reshape(x.shape)


def filled_diagonal(x):
    np.fill_diagonal(x, 1, wrap=True)
    return x


def with_diagonal(x, y):
    x[:, range(5), range(1, 6)] = y
    return x


def pad_volume(mode, numpy_mode, layout, **rest):
    widths = [(0, 0), (1, 0), (0, 2), (2, 1)]
    widths.insert(layout.index("C"), (0, 0))

    def call(x):
        return F.pad(x, [2, 1, 0, 2, 1, 0], mode, data_format=layout)

    return Op(f"pad3d/{mode}", call, lambda x: np.pad(x, widths, numpy_mode), [values((N, 2, 3, 4, 3))], **rest)


def transpose(case, shape, order, dtypes=("float32",), **rest):
    return Op(
        f"transpose/{case}",
        lambda x: x.transpose(order).contiguous(),
        lambda x: x.transpose(order),
        [values(shape)],
        dtypes,
        engine=True,
        **rest,
    )


TestMoves = suite(
    transpose("tiles", (N, 37, 41), [0, 2, 1], BY_SIZE),
    transpose("runs", (N, 36, 68), [0, 2, 1], ["float16", "int8"]),
    transpose("runs_in", (N, 49, 68), [0, 2, 1], ["float16"]),
    transpose("runs_out", (N, 36, 49), [0, 2, 1], ["float16"]),
    transpose("rows", (N, 5, 19), [1, 0, 2]),
    transpose("many_axes", (5, 2, 3, 2, 6), [4, 2, 0, 3, 1]),
    transpose("large", (3, 301, 203), [2, 0, 1], large=True),
    Op("squeeze", lambda x: x.squeeze(1), lambda x: x.squeeze(1), [values((N, 1, 7))]),
    Op("unsqueeze", lambda x: x.unsqueeze([0, -1]), lambda x: x[None, ..., None]),
    Op("slice", lambda x: paddle.slice(x, [1, 2], [1, -4], [99, -1]), lambda x: x[:, 1:, -4:-1], [BLOCK]),
    Op("slice/dropping", lambda x: x[:, -1, 2:], lambda x: x[:, -1, 2:], [BLOCK]),
    Op("concat", lambda *x: paddle.concat(x, -2), lambda *x: np.concatenate(x, -2), [BLOCK, values((N, 2, 7)), BLOCK]),
    Op("strided_slice", lambda x: x[:, ::-2, 1:-1:3], lambda x: x[:, ::-2, 1:-1:3], [BLOCK]),
    Op("flip", lambda x: x.flip([0, -1]), lambda x: x[::-1, :, ::-1], [BLOCK], grad=True),
    Op("roll", lambda x: x.roll([2, -9], [1, 2]), lambda x: np.roll(x, [2, -9], [1, 2]), [BLOCK]),
    Op("roll/flat", lambda x: x.roll(40), lambda x: np.roll(x, 40)),
    Op("expand", lambda x: x.expand([2, -1, 4, 7]), lambda x: np.tile(x, [2, 1, 4, 1]), [values((N, 1, 7))]),
    Op(
        "expand_as",
        paddle.expand_as,
        lambda x, y: np.broadcast_to(x, y.shape),
        [values((5, 1)), values((N, 5, 7), grad=False)],
    ),
    Op("tile", lambda x: x.tile([2, 1, 3, 2]), lambda x: np.tile(x, [2, 1, 3, 2]), [BLOCK]),
    Op("repeat_interleave", lambda x: x.repeat_interleave(3, 1), lambda x: x.repeat(3, 1), [BLOCK]),
    Op(
        "as_complex",
        paddle.as_complex,
        lambda x: x[..., 0] + 1j * x[..., 1],
        [values((N, 5, 2))],
        ["float32"],
        grad=True,
        views="Paddle wants the pairs side by side",
    ),
    Op("as_real", paddle.as_real, lambda z: np.stack([z.real, z.imag], -1), grad=True),
    Op("pixel_shuffle", lambda x: F.pixel_shuffle(x, 2), shuffled, [values((N, 8, 3, 5))]),
    Op(
        "pixel_shuffle/channels_last",
        lambda x: F.pixel_shuffle(x, 2, "NHWC"),
        lambda x: np.moveaxis(shuffled(np.moveaxis(x, 3, 1)), 1, 3),
        [values((N, 3, 5, 8))],
        ["float32"],
    ),
    Op("pixel_unshuffle", lambda x: F.pixel_unshuffle(F.pixel_shuffle(x, 2), 2), np.copy, [values((2, 8, 3, 5))]),
    Op("temporal_shift", lambda x: F.temporal_shift(x, 3, 0.25), shifted_in_time, [values((6, 8, 2, 3))]),
)

TestJoining = suite(
    Op("stack", lambda *x: paddle.stack(x, -2), lambda *x: np.stack(x, -2), [values()] * 3),
    Op(
        "concat/many",
        lambda *x: paddle.concat(x, 1),
        lambda *x: np.concatenate(x, 1),
        [values((N, n)) for n in (2, 9, 33, 4, 5)],
        ["float32", "int8"],
        engine=True,
    ),
    Op("unstack", lambda x: paddle.unstack(x, 1), lambda x: list(x.swapaxes(0, 1)), [BLOCK]),
    Op("unbind", lambda x: paddle.unbind(x, -1), lambda x: list(np.moveaxis(x, -1, 0)), [BLOCK], grad=True),
    Op("split", lambda x: x.split([2, -1, 1], 2), lambda x: np.split(x, [2, 6], 2), [BLOCK], grad=True),
    Op("split_with_num", lambda x: x.split(5, 1), lambda x: np.split(x, 5, 1), [BLOCK], grad=True),
    Op(
        "meshgrid",
        paddle.meshgrid,
        lambda *x: np.meshgrid(*x, indexing="ij"),
        [values((N,)), values((5,)), values((2,))],
    ),
    Op("concat/nothing", lambda *x: paddle.concat(x), lambda *x: np.concatenate(x), [values((0, 37)), values()]),
)

TestPadding = suite(
    Op(
        "pad",
        lambda x: F.pad(x, [0, 0, 1, 2, 3, 0], value=1),
        lambda x: np.pad(x, [(0, 0), (1, 2), (3, 0)], constant_values=1),
        [BLOCK],
    ),
    pad_volume("constant", "constant", "NCDHW"),
    pad_volume("reflect", "reflect", "NCDHW", engine=True, dtypes=["float32", "float16"]),
    pad_volume("replicate", "edge", "NDHWC", dtypes=["float32"]),
    pad_volume("circular", "wrap", "NCDHW", dtypes=["float32"]),
)


@pytest.mark.parametrize(
    ("mode", "name", "sides"),
    [("circular", "wrap", [7, 5]), ("replicate", "edge", [9, 0]), ("reflect", "reflect", [2, 2])],
)
def test_padding_as_wide_as_it_may_be(mode, name, sides):
    x = paddle.arange(3.0).reshape([1, 1, 3])
    x.stop_gradient = False
    sources = np.pad([0, 1, 2], sides, name)
    y = F.pad(x, sides, mode, data_format="NCL")
    y.sum().backward()
    assert (y.flatten().tolist(), x.grad.flatten().tolist()) == (sources.tolist(), np.bincount(sources).tolist())


@pytest.mark.quick
def test_a_graph_flattens_bfloat16():
    whole_numbers = np.arange(24, dtype="float32").reshape(2, 3, 4)
    with launching("flatten"):
        (found,) = run_static(lambda x: [x.astype("bfloat16").flatten(1).astype("float32")], whole_numbers)
    assert found.tolist() == whole_numbers.reshape(2, 12).tolist()


TestDiagonals = suite(
    Op("diagonal", lambda x: x.diagonal(1, 2, 1), lambda x: x.diagonal(1, 2, 1), [BLOCK]),
    Op("diag/of_matrix", lambda x: paddle.diag(x, -1), lambda x: np.diag(x, -1), [values((5, 7))]),
    Op("diag/of_vector", lambda x: paddle.diag(x, 2), lambda x: np.diag(x, 2), [values((5,))]),
    Op(
        "fill_diagonal",
        lambda x: x.clone().fill_diagonal_(1, wrap=True),
        filled_diagonal,
        [values((8, 3))],
        static=EAGER,
    ),
    Op("fill_diagonal/cube", lambda x: x.clone().fill_diagonal_(1), filled_diagonal, [values((3, 3, 3))], static=EAGER),
    Op(
        "fill_diagonal_tensor",
        lambda x, y: _C_ops.fill_diagonal_tensor(x, y, 1, 1, 2),
        with_diagonal,
        [BLOCK, values((N, 5), grad=False)],
    ),
)

TestTriangles = suite(
    Op("tril", lambda x: paddle.tril(x, 1), lambda x: np.tril(x, 1), [values((N, 5, 19))], engine=True),
    Op("triu", lambda x: paddle.triu(x, -2), lambda x: np.triu(x, -2), [values((N, 19, 5))]),
    Op("tril/nothing_kept", lambda x: paddle.tril(x, -(2**31)), np.zeros_like, [BLOCK], ["float32"]),
)


@pytest.mark.parametrize("dtype", ["bool", "int64", "float32"])
@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.quick
def test_tril_triu(dtype, lower):
    array = np.arange(1, 13).reshape(3, 4).astype(dtype)
    x = to_tensor(array)
    x.stop_gradient = False
    y = paddle._legacy_C_ops.tril_triu(x, "diagonal", 1, "lower", lower)
    expected = (np.tril if lower else np.triu)(array, 1)
    assert_same(y, expected)
    if dtype == "float32":
        y.backward(to_tensor(array))
        assert_same(x.grad, expected)


def test_triangles_select_and_do_not_multiply():
    assert paddle.triu(paddle.full([2, 2], -np.inf), 1).tolist() == [[0, -np.inf], [0, 0]]


def embedded(x):
    out = np.zeros((len(x), 6, 6), x.dtype)
    out[:, np.arange(5), np.arange(1, 6)] = x
    return out


TestPlacement = suite(
    Op("crop", lambda x: paddle.crop(x, [2, -1], [1, 2]), lambda x: x[1:3, 2:], [values((4, 7))], ["float32", "int64"]),
    Op("diag_embed", lambda x: paddle.diag_embed(x, 1), embedded, [values((N, 5))], ["float32", "int64"]),
    Op(
        "trace",
        lambda x: paddle.trace(x, -1, 2, 0),
        lambda x: np.trace(x, -1, 2, 0),
        [values((4, N, 5))],
        ["float32", "float16", "int64", "complex64"],
    ),
    Op(
        "broadcast_tensors",
        lambda *x: paddle.broadcast_tensors(list(x)),
        np.broadcast_arrays,
        [values((3, 1)), values((2, 1, 5))],
        ["float32", "complex64"],
    ),
    Op("tril_indices", lambda: paddle.tril_indices(4, 6, 1), lambda: np.stack(np.tril_indices(4, 1, 6)), []),
    Op("triu_indices", lambda: paddle.triu_indices(5, 3, -1, "int32"), lambda: np.stack(np.triu_indices(5, -1, 3)), []),
    Op("logspace", lambda: paddle.logspace(-1, 3, 9, 2), lambda: np.logspace(-1, 3, 9, base=2), [], ["float32"]),
    Op("logspace/whole", lambda: paddle.logspace(0, 6, 7, dtype="int32"), lambda: 10 ** np.arange(7), [], ["int32"]),
    Op(
        "sequence_mask_scalar",
        paddle.nn.functional.sequence_mask,
        lambda x: (np.arange(x.max()) < x[..., None]) * 1,
        [indices((3, 4), 9)],
        ["int64"],
    ),
)


@pytest.mark.parametrize(("arguments", "expected"), [((1, 7, 2), [1, 3, 5, 7]), ((1.0, 0.1, -0.5), [1, 0.5])])
@pytest.mark.quick
def test_range_includes_its_end(arguments, expected):
    assert paddle.range(*arguments).tolist() == expected
    assert run_static(lambda: [paddle.range(*arguments)])[0].tolist() == expected


@pytest.mark.quick
def test_set_makes_a_view():
    x, source = paddle.zeros([2]), paddle.arange(6.0)
    x.set_(source, [2, 2], [3, 1], 4)
    source[1] = 9
    assert x.tolist() == [[9, 2], [4, 5]]
    assert paddle.ones([3]).set_().shape == [0]
    with pytest.raises(ValueError, match="leaves the source"):
        paddle.ones([3]).set_(source, [1000], [1])


@pytest.mark.quick
def test_the_gradient_of_a_change_of_layout():
    x = paddle.to_tensor(np.float32([[[1, 2, 3], [4, 5, 6]]]), stop_gradient=False)
    y = paddle._C_ops.trans_layout(x, [2, 0, 1])
    assert paddle.grad(y, x, y)[0].tolist() == x.tolist()
