"""paddle.sparse against the same computation on dense tensors, with gradients."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import sparse

from harness import assert_close, to_tensor

pytestmark = pytest.mark.quick

RNG = np.random.default_rng(0)
SHAPE = (2, 5, 7)
PATTERNS = RNG.random((2, *SHAPE)) < 0.4
FORMATS = ["coo", "csr"]


def leaf(array):
    tensor = to_tensor(array, "float32")
    tensor.stop_gradient = False
    return tensor


def drawn(shape):
    return leaf(np.random.default_rng(shape).uniform(0.1, 0.9, shape))


def compressed(x, form):
    return x.to_sparse_coo(x.ndim) if form == "coo" else x.to_sparse_csr()


def check(call, reference, form, patterns=PATTERNS[:1], others=(), low=-0.9):
    """The results and gradients are compared where they have entries."""
    arrays = [np.random.default_rng(i).uniform(low, 0.9, each.shape) * each for i, each in enumerate(patterns)]
    dense, extra = [leaf(x) for x in arrays] + [drawn(shape) for shape in others], [drawn(shape) for shape in others]
    given = [compressed(to_tensor(x, "float32"), form) for x in arrays]
    for each in given:
        each.stop_gradient = False
    found, expected = call(*given, *extra), reference(*dense)
    weights = to_tensor(np.random.default_rng(9).uniform(1, 2, expected.shape), "float32")
    if found.is_sparse():
        seed = sparse.mask_as(weights, found)
        weights = seed.to_dense()
        expected = paddle.where(weights != 0, expected, 0.0)
    assert_close(found.to_dense() if found.is_sparse() else found, expected.numpy())
    found.backward(seed if found.is_sparse() else weights)
    expected.backward(weights)
    for ours, theirs, pattern in zip(given, dense, patterns):
        assert_close(ours.grad.to_dense(), np.where(pattern, theirs.grad.numpy(), 0))
    for ours, theirs in zip(extra, dense[len(given) :]):
        assert_close(ours.grad, theirs.grad.numpy())


@pytest.mark.parametrize("form", FORMATS)
class TestBothFormats:
    @pytest.mark.parametrize(
        "name",
        [
            "abs",
            "sin",
            "tan",
            "asin",
            "atan",
            "sinh",
            "tanh",
            "asinh",
            "atanh",
            "sqrt",
            "square",
            "log1p",
            "expm1",
            "neg",
        ],
    )
    def test_functions(self, name, form):
        check(getattr(sparse, name), getattr(paddle, name), form, low=0.1 if name == "sqrt" else -0.9)

    @pytest.mark.parametrize("name", ["relu", "relu6", "leaky_relu"])
    def test_activations(self, name, form):
        check(getattr(sparse.nn.functional, name), getattr(F, name), form)

    def test_with_numbers(self, form):
        check(lambda x: sparse.divide(sparse.pow(x, 3), 4), lambda x: x**3 / 4, form)

    def test_casts(self, form):
        check(
            lambda x: sparse.cast(sparse.cast(x, "int32", "float16"), None, "float32"),
            lambda x: x.astype("float16").astype("float32"),
            form,
        )
        assert sparse.isnan(compressed(to_tensor([[1, 0, np.nan]], "float32"), form)).values().tolist() == [False, True]

    @pytest.mark.parametrize("name", ["add", "subtract", "multiply"])
    def test_two_patterns(self, name, form):
        check(getattr(sparse, name), getattr(paddle, name), form, PATTERNS)

    def test_division(self, form):
        check(sparse.divide, paddle.divide, form, [PATTERNS[0], np.ones(SHAPE, bool)], low=0.1)

    def test_softmax(self, form):
        check(sparse.nn.functional.softmax, lambda x: F.softmax(paddle.where(x != 0, x, -1e30)), form)

    @pytest.mark.engine
    def test_products(self, form):
        check(sparse.matmul, paddle.matmul, form, others=[(2, 7, 37)])
        check(sparse.mv, paddle.mv, form, PATTERNS[0, :1], [(7,)])
        check(
            lambda x, y, z: sparse.addmm(z, x, y, 0.5, 2.0),
            lambda x, y, z: z / 2 + 2 * x @ y,
            form,
            PATTERNS[0, :1],
            [(7, 3), (5, 3)],
        )

    def test_mask_as(self, form):
        mask = compressed(to_tensor(PATTERNS[0], "float32"), form)
        check(lambda x: sparse.mask_as(x, mask), lambda x: x * 1, form, [], [SHAPE])

    @pytest.mark.parametrize("shape", [(3, 4), (0, 4)])
    def test_no_entries(self, form, shape):
        x = compressed(paddle.zeros(shape), form)
        assert_close(sparse.add(sparse.tanh(x), x).to_dense(), np.zeros(shape))
        assert_close(sparse.matmul(x, paddle.ones([4, 2])), np.zeros((shape[0], 2)))


def test_masked_matmul():
    mask = to_tensor(PATTERNS[0], "float32").to_sparse_csr()
    check(lambda x, y: sparse.masked_matmul(x, y, mask), paddle.matmul, "csr", [], [(2, 5, 9), (2, 9, 7)])


def indices_on(device):
    paddle.set_device(device)
    dense = to_tensor(PATTERNS[0] * np.arange(7), "int32")
    coo, csr, rows = dense.to_sparse_coo(3), dense.to_sparse_csr(), dense.to_sparse_coo(2)
    back, forth = csr.to_sparse_coo(3), coo.to_sparse_csr()
    found = [each.indices() for each in (coo, rows, back)] + [each.values() for each in (coo, csr, rows, back, forth)]
    return [each.tolist() for each in [*found, csr.crows(), csr.cols(), forth.crows(), forth.cols(), csr.to_dense()]]


@pytest.mark.engine
def test_conversions_are_the_cpus():
    assert indices_on("opencl") == indices_on("cpu")


def test_the_op_that_static_graphs_read_indices_with():
    found = paddle._C_ops.sparse_indices(compressed(to_tensor(PATTERNS[0], "float32"), "coo"))
    assert found.tolist() == np.argwhere(PATTERNS[0]).T.tolist()


def test_repeated_indices_add_up():
    entries = leaf([1, 2, 4])
    x = sparse.sparse_coo_tensor(to_tensor([[1, 0, 1], [2, 1, 2]]), entries, [2, 3], stop_gradient=False)
    assert (x.coalesce().indices().tolist(), x.coalesce().values().tolist()) == ([[0, 1], [1, 2]], [2, 5])
    assert x.to_dense().tolist() == [[0, 2, 0], [0, 0, 5]]
    assert paddle.grad((x.to_dense() * paddle.arange(3.0)).sum(), entries)[0].tolist() == [2, 1, 2]


def test_dense_axes():
    x, bias = leaf([[0, 0], [1, 2], [3, 5]]), leaf([1, 2])
    rows = sparse.add(x.to_sparse_coo(1), bias)
    assert rows.values().tolist() == [[2, 4], [4, 7]]
    for axis in (0, 1):
        assert_close(sparse.nn.functional.softmax(rows, axis).values(), F.softmax(rows.values(), axis).numpy())
    rows.values().square().sum().backward()
    assert (x.grad.tolist(), bias.grad.tolist()) == ([[0, 0], [4, 8], [8, 14]], [12, 22])


def test_an_index_outside_the_shape_is_reported():
    with pytest.raises(IndexError, match="csr_to_dense"):
        sparse.sparse_csr_tensor([0, 1], [3], [1.0], [1, 3]).to_dense().numpy()


FUNCTIONS = {
    "square": sparse.square,
    "relu": sparse.nn.functional.relu,
    "tanh": sparse.tanh,
    "pow": lambda x: sparse.pow(x, 3),
    "softmax": sparse.nn.functional.softmax,
    "twice": lambda x: sparse.add(sparse.abs(x), sparse.sin(x)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_takes_the_sum_of_repeated_entries(name):
    def run(indices, values):
        entries = leaf(values)
        x = sparse.sparse_coo_tensor(to_tensor(indices), entries, [2, 3], stop_gradient=False)
        dense = FUNCTIONS[name](x).to_dense()
        return dense.numpy(), paddle.grad((dense * paddle.arange(1.0, 4)).sum(), entries)[0].numpy()

    found, slopes = run([[1, 0, 1, 1, 0, 1], [2, 1, 2, 0, 1, 2]], [-1, 0.5, 1.5, 0.75, -2, 0.25])
    expected, by_element = run([[0, 1, 1], [1, 0, 2]], [-1.5, 0.75, 0.75])
    assert_close(found, expected)
    assert_close(slopes, by_element[[2, 0, 2, 1, 0, 2]])


def test_repeated_entries_in_csr_and_in_casts_and_biases():
    x = sparse.sparse_csr_tensor([0, 3], [1, 1, 2], [0.5, 1.5, -3.0], [1, 3])
    assert sparse.square(x).to_dense().tolist() == [[0, 4, 9]]
    assert sparse.cast(x, None, "int32").to_dense().tolist() == [[0, 2, -3]]
    rows = sparse.sparse_coo_tensor(to_tensor([[1, 1]]), to_tensor([[1, 2], [3, 4]], "float32"), [2, 2])
    assert sparse.add(rows, to_tensor([10, 20], "float32")).to_dense().tolist() == [[0, 0], [14, 26]]
