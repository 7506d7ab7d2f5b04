import numpy as np
import paddle
import pytest
from paddle import _C_ops, _legacy_C_ops

from harness import N, Op, assert_close, suite, to_tensor, values, wide

OLD = "only old models have it"
NO_BACKWARD = "graphs have no gradient for the activation"
NO_CPU = "the CPU has no such kernel"
UNBROADCAST = "Paddle infers a shape without broadcasting the batches"


def product(case, left, right, transposed=(False, False), dtypes=("float32",), **rest):
    def reference(*operands):
        return np.matmul(*(x.swapaxes(-1, -2) if flip else x for x, flip in zip(operands, transposed)))

    inputs = [values(left), values(right)]
    return Op(f"matmul/{case}", lambda x, y: paddle.matmul(x, y, *transposed), reference, inputs, dtypes, **rest)


TestMatmul = suite(
    product("plain", (N, 5, 19), (19, 37), dtypes=None, engine=True),
    product("transposed_x", (19, 13), (19, 37), (True, False), engine=True),
    product("transposed_y", (13, 19), (37, 19), (False, True), engine=True),
    product("transposed_both", (19, 13), (37, 19), (True, True), engine=True),
    product("batched", (N, 1, 5, 7), (2, 7, 9), engine=True, static=UNBROADCAST, cpu=UNBROADCAST),
    product("shared_weights", (N, 5, 7), (7, 9)),
    product("dot", (37,), (37,)),
    product("vector_matrix", (7,), (N, 7, 9)),
    product("matrix_vector", (N, 5, 7), (7,)),
    product("no_terms", (5, N), (N, 4)),
    product("one_row", (1, 70), (70, 2100), dtypes=["float32", "bfloat16"], engine=True),
    product(
        "one_row_transposed", (2, 1, 1100), (2, 7, 1100), (False, True), dtypes=["float32", "float16"], engine=True
    ),
    product("few_columns", (50, 21), (21, 3), engine=True),
    product("few_columns_transposed", (21, 50), (21, 2), (True, False)),
    product("long_dot", (200_001,), (200_001,), engine=True, large=True),
    product("split_sum", (5, 700), (700, 6), dtypes=["float32", "bfloat16"], engine=True),
    *(
        product(f"large_{x:d}{y:d}", (701, 333)[:: 1 if x else -1], (1100, 701)[:: 1 if y else -1], (x, y), **heavy)
        for x in (False, True)
        for y in (False, True)
        for heavy in [{"engine": True, "large": True}]
    ),
    product("long_sum", (40, 30_001), (30_001, 50), dtypes=["float32", "float16"], engine=True, large=True),
)


def einsum(equation, *shapes, **rest):
    rest.setdefault("dtypes", ["float32"])
    inputs = [values(shape) for shape in shapes]
    return Op(
        f"einsum/{equation}", lambda *x: paddle.einsum(equation, *x), lambda *x: np.einsum(equation, *x), inputs, **rest
    )


def fused(activation, reference, **rest):
    def call(x, y, bias):
        return _C_ops.fused_gemm_epilogue(x, y, bias, False, True, activation)[0]

    inputs = [values((N, 2, 5)), values((128, 5)), values((128,))]
    return Op(
        f"fused_gemm_epilogue/{activation}", call, lambda x, y, b: reference(x @ y.T + b), inputs, cpu=NO_CPU, **rest
    )


def gelu(x):
    return x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2


def accumulated(x, dy, dw, db):
    return _C_ops.fused_linear_param_grad_add(x, dy, dw.clone(), db.clone(), True, True)


MATRICES = [values((N, 5)), values((5, 7))]
BATCHES = [values((N, 4, 5)), values((N, 5, 7))]

TestProducts = suite(
    Op("bmm", paddle.bmm, np.matmul, BATCHES),
    Op("kron", paddle.kron, np.kron, [values((N, 1, 4)), values((2, 5))]),
    Op("dot", paddle.dot, lambda x, y: (x * y).sum(-1), [values()] * 2),
    Op("addmm", lambda *x: paddle.addmm(*x, 0.5, 3), lambda b, x, y: b / 2 + 3 * x @ y, [values((7,)), *MATRICES]),
    Op(
        "baddbmm",
        lambda *x: paddle.baddbmm(*x, 0.5, 3),
        lambda b, x, y: b / 2 + 3 * x @ y,
        [values((N, 4, 7)), *BATCHES],
        empty="Paddle refuses",
    ),
    Op(
        "linear_v2",
        lambda x, weight, bias: _C_ops.linear_v2(x, weight, bias, False),
        lambda x, weight, bias: x @ weight + bias,
        [values((N, 4, 5)), values((5, 7)), values((7,))],
    ),
    Op(
        "legacy_matmul",
        lambda x, y: _legacy_C_ops.matmul(x, y, paddle.empty([0], x.dtype), "alpha", 0.5),
        lambda x, y: x @ y / 2,
        MATRICES,
        static=OLD,
    ),
    Op(
        "matmul_with_flatten",
        lambda x, y: _legacy_C_ops.mul(x, y, "y_num_col_dims", 2),
        lambda x, y: np.tensordot(x, y),
        [values((N, 2, 3)), values((2, 3, 4))],
        static=OLD,
    ),
    einsum("bik,bkj->bji", (N, 4, 5), (N, 5, 7), dtypes=None),
    einsum("...ij,j->...", (N, 2, 4, 5), (5,)),
    einsum("ii->i", (5, 5)),
    einsum("ijk->j", (N, 4, 5)),
    einsum("i,j->ij", (N,), (5,)),
    einsum("iij,kl->jk", (3, 3, 4), (2, 5), cpu="the CPU fails"),
    fused("none", lambda x: x),
    fused("relu", lambda x: np.maximum(x, 0), dtypes=["float32"], static=NO_BACKWARD),
    fused("gelu", gelu, dtypes=["float32"], static=NO_BACKWARD),
    Op(
        "fused_linear_param_grad_add",
        accumulated,
        lambda x, dy, dw, db: [dw + x.T @ dy, db + dy.sum(0)],
        [values((N, 5)), values((N, 7)), wide(values((5, 7))), wide(values((7,)))],
        cpu=NO_CPU,
    ),
    Op("mv", paddle.mv, np.matmul, [values((N, 37)), values((37,))]),
    *(
        Op(
            f"multi_dot/{case}",
            lambda *x: paddle.linalg.multi_dot(list(x)),
            lambda *x: np.linalg.multi_dot(x),
            [values(shape) for shape in shapes],
            rounds=2,
        )
        for case, shapes in {
            "left_first": [(2, 9), (9, 7), (7, 8)],
            "vectors": [(5,), (5, 7), (7, 2), (2, 6), (6,)],
        }.items()
    ),
    Op(
        "bilinear",
        paddle.nn.functional.bilinear,
        lambda x, y, w, b: np.einsum("bi,oij,bj->bo", x, w, y) + b,
        [values((N, 5)), values((N, 4)), values((6, 5, 4)), values((1, 6))],
        rounds=2,
    ),
    Op("cross", lambda x, y: paddle.cross(x, y, 1), lambda x, y: np.cross(x, y, axis=1), [values((N, 3, 9))] * 2),
    Op(
        "cross/first_axis_of_three",
        paddle.cross,
        lambda x, y: np.cross(x, y, axis=1),
        [values((2, 3, 3))] * 2,
        ["float32"],
    ),
)


def test_a_real_matrix_times_a_complex_one():
    x, y = paddle.to_tensor([[1.0, 2.0]], stop_gradient=False), paddle.to_tensor([[3 + 1j], [2j]], stop_gradient=False)
    product = x @ y
    dx, dy = paddle.grad(product, [x, y], paddle.to_tensor([[1j]]))
    assert (product.tolist(), dx.tolist(), dy.tolist()) == ([[3 + 5j]], [[1, 2]], [[1j], [2j]])


@pytest.mark.engine
def test_nan_stays_in_its_row_and_column():
    x, y = np.ones((7, 5), "float32"), np.ones((5, 19), "float32")
    x[6, 4], y[4, 18] = np.nan, np.inf
    np.testing.assert_array_equal((paddle.to_tensor(x) @ paddle.to_tensor(y)).numpy(), x @ y)


def test_sizes_that_do_not_meet_are_refused():
    with pytest.raises(ValueError, match=r"3.*4"):
        paddle.ones([2, 3]) @ paddle.ones([4, 2])


@pytest.mark.parametrize(
    ("dtype", "kept_as"), [("float32", "float32"), ("bfloat16", "float32"), ("float16", "float16")]
)
def test_param_grad_add_writes_into_the_gradients_that_it_is_given(dtype, kept_as):
    """Here they are parts of one buffer, as sharded training has them, and the results are dropped."""
    x, dy = np.arange(6.0).reshape(2, 3), np.arange(8.0).reshape(2, 4)
    buffer = paddle.ones([20], kept_as)
    gradients = buffer[2:14].reshape([3, 4]), buffer[14:18]
    for _ in range(2):
        _C_ops.fused_linear_param_grad_add(
            to_tensor(x, dtype), to_tensor(dy, dtype), *gradients, dtype != kept_as, True
        )
    assert_close(buffer, 1 + 2 * np.concatenate([[0, 0], (x.T @ dy).ravel(), dy.sum(0), [0, 0]]))
