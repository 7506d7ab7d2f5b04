import numpy as np
import paddle
import pytest

from harness import N, Op, suite, values

UNBROADCAST = "Paddle infers a shape without broadcasting the batches"


def product(case, left, right, transposed=(False, False), dtypes=("float32",), **rest):
    def reference(*operands):
        return np.matmul(*(x.swapaxes(-1, -2) if flip else x for x, flip in zip(operands, transposed)))

    inputs = [values(left), values(right)]
    return Op(f"matmul/{case}", lambda x, y: paddle.matmul(x, y, *transposed), reference, inputs, dtypes, **rest)


TestMatmul = suite(
    product("plain", (N, 19), (19, 37), dtypes=None, engine=True),
    product("transposed_x", (19, 13), (19, 37), (True, False), engine=True),
    product("transposed_y", (13, 19), (37, 19), (False, True), engine=True),
    product("transposed_both", (19, 13), (37, 19), (True, True), engine=True),
    product("batched", (N, 1, 5, 7), (2, 7, 9), engine=True, static=UNBROADCAST, cpu=UNBROADCAST),
    product("shared_weights", (N, 5, 7), (7, 9)),
    product("dot", (37,), (37,)),
    product("vector_matrix", (7,), (N, 7, 9)),
    product("matrix_vector", (N, 5, 7), (7,)),
    product("no_terms", (5, N), (N, 4)),
    product("split_sum", (2, 700), (700, 3), dtypes=["float32", "bfloat16"], engine=True),
    *(
        product(f"large_{x:d}{y:d}", (701, 333)[:: 1 if x else -1], (1100, 701)[:: 1 if y else -1], (x, y), **heavy)
        for x in (False, True)
        for y in (False, True)
        for heavy in [{"engine": True, "large": True}]
    ),
    product("long_sum", (40, 30_001), (30_001, 50), dtypes=["float32", "float16"], engine=True, large=True),
)


@pytest.mark.engine
def test_nan_stays_in_its_row_and_column():
    x, y = np.ones((7, 5), "float32"), np.ones((5, 19), "float32")
    x[6, 4], y[4, 18] = np.nan, np.inf
    np.testing.assert_array_equal((paddle.to_tensor(x) @ paddle.to_tensor(y)).numpy(), x @ y)


def test_sizes_that_do_not_meet_are_refused():
    with pytest.raises(ValueError, match=r"3.*4"):
        paddle.ones([2, 3]) @ paddle.ones([4, 2])
