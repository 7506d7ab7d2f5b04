"""Reading and writing through views, and subscripts that Paddle gets wrong before any kernel runs."""

import numpy as np
import paddle
import pytest
from paddle.nn import init

from harness import assert_close, assert_same, to_numpy, to_tensor

INDEX, ROWS = np.array([2, 0]), np.array([[1], [-1]])
LINE, SQUARE = np.array([True, False, True]), np.arange(9).reshape(3, 3) % 2 == 0
SUBSCRIPTS = [
    INDEX,
    SQUARE,
    np.s_[None, :, INDEX],
    np.s_[ROWS, None, INDEX],
    np.s_[::-1, ROWS, INDEX],
    np.s_[1, :, [0, 2]],
    np.s_[:, LINE],
    np.s_[:, :, LINE],
    np.s_[..., SQUARE],
    np.s_[None, 1:, SQUARE],
    np.s_[SQUARE, ..., 1:],
    np.s_[::2, INDEX[:0]],
]
VIEWS = {
    "whole": lambda x: x[0],
    "transposed": lambda x: x[1].T,
    "stepped": lambda x: x.reshape([3, 3, 6])[..., ::-2],
}


def numbered():
    return np.arange(1, 55, dtype="float32").reshape(2, 3, 3, 3)


def on_device(subscript):
    def convert(part):
        return paddle.to_tensor(part) if isinstance(part, np.ndarray) else part

    return tuple(map(convert, subscript)) if isinstance(subscript, tuple) else convert(subscript)


def in_numpy(array, subscript):
    """Paddle, unlike NumPy, applies an integer before the arrays."""
    is_first = isinstance(subscript, tuple) and isinstance(subscript[0], int)
    return (array[subscript[0]], subscript[1:]) if is_first else (array, subscript)


@pytest.mark.engine
@pytest.mark.parametrize("view", VIEWS)
def test_arrays_in_a_subscript_read_and_write_the_base(view):
    for subscript in SUBSCRIPTS:
        expected, x = numbered(), to_tensor(numbered())
        part, rest = in_numpy(VIEWS[view](expected), subscript)
        assert_same(VIEWS[view](x)[on_device(subscript)], part[rest])
        for value in (-part[rest], 7.0):
            VIEWS[view](x)[on_device(subscript)] = value if isinstance(value, float) else to_tensor(value)
            part[rest] = value
            assert_same(x, expected)


@pytest.mark.parametrize("mode", ["eager", "static"])
@pytest.mark.quick
def test_arrays_in_a_subscript_have_gradients_and_work_in_graphs(mode):
    def reads_and_writes(x):
        results = []
        for subscript in SUBSCRIPTS[2:-1]:
            y, parts = (x * 1).transpose([2, 1, 0]), on_device(subscript)
            y[parts] = 3 * y[parts]
            results.append(y)
        return paddle.stack(results)

    x, expected = to_tensor(numbered()[0]), np.ones((len(SUBSCRIPTS) - 3, 3, 3, 3), "float32")
    x.stop_gradient = False
    for factors, subscript in zip(expected, SUBSCRIPTS[2:]):
        part, rest = in_numpy(factors, subscript)
        part[rest] = 3
    specs = [paddle.static.InputSpec([None] * 3, stop_gradient=False)]
    y = (paddle.jit.to_static(reads_and_writes, specs, full_graph=True) if mode == "static" else reads_and_writes)(x)
    assert_same(y, expected * numbered()[0].T)
    assert_close(paddle.grad(y.sum(), x)[0], expected.sum(0).T)


def test_the_default_to_static_takes_the_axes_after_a_none():
    @paddle.jit.to_static
    def pick(x, index):
        return x[None, :, index] + 1

    assert_same(pick(to_tensor(numbered()), to_tensor(INDEX)), numbered()[None, :, INDEX] + 1)


def test_a_subscript_copies_no_view():
    x, index = paddle.arange(6000.0), to_tensor([1, 4])
    windows = paddle.as_strided(x, [3000, 3000], [1, 1])
    paddle.device.reset_max_memory_allocated()
    before = paddle.device.memory_allocated()
    assert (windows[index, index].tolist(), windows[index][:, -1].tolist()) == ([2, 8], [3000, 3003])
    windows[index, index] = -1.0
    assert x[:10].tolist() == [0, 1, -1, 3, 4, 5, 6, 7, -1, 9]
    windows[paddle.arange(3000) == 5] = 0.0
    assert (x == 0).nonzero().flatten().tolist() == [0, *range(5, 3005)]
    assert paddle.device.max_memory_allocated() - before < 1e6


@pytest.mark.parametrize("subscript", [LINE[:2], np.s_[INDEX, 0, 0], np.s_[..., INDEX, ...], np.array([3])])
def test_a_subscript_that_does_not_fit_a_view_is_refused(subscript):
    x = paddle.zeros([3, 3])
    with pytest.raises(IndexError):  # noqa: PT012
        x.T[on_device(subscript)] = 1.0
        x.numpy()
    assert not x.any()


def counting(like):
    return np.arange(like.size, dtype="float32").reshape(like.shape)


WRITES = {
    "apply_": lambda x: x.apply_(lambda each: each + 1),
    "apply_ of a view": lambda x: x.apply_(lambda each: each[::-1]),
    "copy_ from the host": lambda x: x.copy_(to_tensor(counting(x)).cpu()),
    "set_value": lambda x: x.set_value(counting(x)),
    "normal_": init.normal_,
    "eye_": init.eye_,
    "orthogonal_": init.orthogonal_,
}


@pytest.mark.parametrize("where", [np.s_[1:3], np.s_[:, 1:3]], ids=["rows", "columns"])
@pytest.mark.parametrize("name", WRITES)
def test_a_method_in_place_writes_through_a_view(name, where):
    expected = np.arange(16, dtype="float32").reshape(4, 4)
    x, alone = to_tensor(expected), to_tensor(expected[where].copy())
    for target in (x[where], alone):
        paddle.seed(1)
        WRITES[name](target)
    expected[where] = to_numpy(alone)
    assert_same(x, expected)


def test_apply_reaches_the_views_of_its_tensor():
    x = paddle.zeros([2, 2])
    row = x[0]
    assert x.apply_(lambda each: each + 1) is x
    assert row.tolist() == [1, 1]


def test_a_view_on_the_host_takes_a_copy_from_the_device():
    x = paddle.zeros([2, 2]).cpu()
    x[:, 1].copy_(paddle.eye(2)[:, 0])
    assert x.tolist() == [[0, 1], [0, 0]]


@pytest.mark.parametrize(("given", "wanted"), [("uint8", "int32"), ("int64", "int16"), ("int32", "float32")])
def test_a_slice_viewed_as_another_dtype_keeps_its_place(given, wanted):
    array = np.arange(64).astype(given).reshape(4, 16)
    tensor = paddle.to_tensor(array)
    view, expected = tensor[2:, 8:].view(wanted), array[2:, 8:].view(wanted)
    assert view.tolist() == expected.tolist()
    view[-1] = expected[-1] = 3
    assert tensor.tolist() == array.tolist()


def test_a_slice_cannot_be_viewed_between_the_elements_of_a_wider_dtype():
    with pytest.raises(ValueError, match="starts at byte 2"):
        paddle.zeros([8], "uint8")[2:6].view("int32")
