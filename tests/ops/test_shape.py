import numpy as np
import paddle
import pytest

from harness import N, Op, assert_same, suite, to_tensor, values

BLOCK = values((N, 5, 7))
BY_SIZE = ["float32", "uint8", "float16", "int64", "complex64"]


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
    transpose("rows", (N, 5, 19), [1, 0, 2]),
    transpose("many_axes", (5, 2, 3, 2, 6), [4, 2, 0, 3, 1]),
    transpose("large", (3, 301, 203), [2, 0, 1], large=True),
    Op("squeeze", lambda x: x.squeeze(1), lambda x: x.squeeze(1), [values((N, 1, 7))]),
    Op("unsqueeze", lambda x: x.unsqueeze([0, -1]), lambda x: x[None, ..., None]),
    Op("slice", lambda x: paddle.slice(x, [1, 2], [1, -4], [99, -1]), lambda x: x[:, 1:, -4:-1], [BLOCK]),
    Op("slice/dropping", lambda x: x[:, -1, 2:], lambda x: x[:, -1, 2:], [BLOCK]),
    Op("concat", lambda *x: paddle.concat(x, -2), lambda *x: np.concatenate(x, -2), [BLOCK, values((N, 2, 7)), BLOCK]),
    Op("concat/nothing", lambda *x: paddle.concat(x), lambda *x: np.concatenate(x), [values((0, 37)), values()]),
)

TestTriangles = suite(
    Op("tril", lambda x: paddle.tril(x, 1), lambda x: np.tril(x, 1), [values((N, 5, 19))], engine=True),
    Op("triu", lambda x: paddle.triu(x, -2), lambda x: np.triu(x, -2), [values((N, 19, 5))]),
    Op("tril/nothing_kept", lambda x: paddle.tril(x, -(2**31)), np.zeros_like, [BLOCK], ["float32"]),
)


@pytest.mark.parametrize("dtype", ["bool", "int64", "float32"])
@pytest.mark.parametrize("lower", [True, False])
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
