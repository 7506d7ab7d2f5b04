"""x[...] and x[...] = v against NumPy, over random subscripts."""

import numpy as np
import paddle
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from harness import assert_close, assert_same, to_tensor

seeded = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def slices(size):
    bound = st.none() | st.integers(-size - 1, size + 1)
    return st.builds(slice, bound, bound, st.sampled_from([None, 1, 2, -1, -2]))


@st.composite
def subscripts(draw):
    """A shape and a subscript for it: slices and None, with integers, or else with index arrays or a mask."""
    shape = draw(npst.array_shapes(max_dims=4, max_side=4))
    kind = draw(st.sampled_from(["basic", "arrays", "mask"]))
    common = draw(npst.array_shapes(max_dims=2, min_side=0, max_side=3))
    key, axis = [], 0
    while axis < len(shape) and draw(st.integers(0, 5)):
        size, plain = shape[axis], draw(st.booleans())
        if plain or kind == "spent":
            key.append(draw(slices(size)))
        elif kind == "basic":
            key.append(draw(st.integers(-size, size - 1)))
        elif kind == "arrays":
            sides = draw(npst.broadcastable_shapes(common, min_dims=1, max_dims=len(common), min_side=0, max_side=1))
            key.append(
                draw(
                    npst.arrays("int64", draw(st.sampled_from([common, sides])), elements=st.integers(-size, size - 1))
                )
            )
        else:
            key.append(draw(npst.arrays(bool, shape[axis : axis + draw(st.integers(1, 2))])))
            axis, kind = axis + key[-1].ndim - 1, "spent"
        axis += 1
    if kind == "basic" and draw(st.booleans()):
        key.insert(draw(st.integers(0, len(key))), None)
    return shape, tuple(key) or (Ellipsis,)


def on_device(key):
    return tuple(to_tensor(each) if isinstance(each, np.ndarray) else each for each in key)


def numbered(shape, start=1):
    array = np.arange(start, start + np.prod(shape, dtype=int), dtype="float32").reshape(shape)
    tensor = to_tensor(array)
    tensor.stop_gradient = False
    return array, tensor


@seeded
@given(subscripts())
def test_reading(case):
    shape, key = case
    array, x = numbered(shape)
    y = x[on_device(key)]
    if array[key].size == 0 and y.shape != list(array[key].shape):  # Paddle shapes some of these before any kernel runs
        assert y.size == 0
        return
    assert_same(y, np.asarray(array[key]))
    weights, expected = numbered(y.shape)[0], np.zeros_like(array)
    np.add.at(expected, key, weights)
    assert_close(paddle.grad(y, x, to_tensor(weights))[0], expected)


def written(shape, key, form):
    """The result of an assignment, and the gradients of the tensor and the value."""
    array, leaf = numbered(shape)
    selected = array[key].shape
    numbers, value = numbered(selected if form == "full" else selected[-1:], start=-1000)
    x = leaf.clone()
    x[on_device(key)] = -7.0 if form == "number" else value
    x.backward(to_tensor(array))
    return x, -7.0 if form == "number" else numbers, leaf.grad, value.grad


@seeded
@given(subscripts(), st.sampled_from(["number", "full", "broadcast"]))
@pytest.mark.quick
def test_writing(case, form):
    shape, key = case
    try:
        x, numbers, gradient, value_gradient = written(shape, key, form)
    except ValueError:
        # Paddle mixes the axes of some masks and empty indices up before any kernel runs.
        paddle.set_device("cpu")
        try:
            with pytest.raises(ValueError, match="InvalidArgument"):
                written(shape, key, form)
        finally:
            paddle.set_device("opencl")
        reject()

    expected, weights = numbered(shape)[0], numbered(shape)[0]
    expected[key] = numbers
    assert_same(x, expected)
    if form != "number" and weights[key].size:
        assert_close(value_gradient, np.sum(weights[key], tuple(range(weights[key].ndim - numbers.ndim))))
    weights[key] = 0
    assert_close(gradient, weights)
