"""Arrays of every dtype on their way to and from Paddle, and how they are compared."""

import ctypes

import ml_dtypes
import numpy as np
import paddle

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = ["uint8", "int8", "int16", "uint32", "int32", "uint64", "int64"]  # in Python, uint16 means bfloat16
DTYPES = ["bool", *INTEGERS, "float8_e4m3fn", "float8_e5m2", *FLOATS, "complex64", "complex128"]
# Paddle does not exchange these with NumPy, so their bytes are copied.
FOREIGN = {"uint32", "uint64", "float8_e4m3fn", "float8_e5m2"}

# Narrow floats are computed in float32 and rounded once, so theirs is one unit in the last place.
TOLERANCES = {"float64": 1e-12, "complex128": 1e-12, "float32": 4e-6, "complex64": 4e-6}
TOLERANCES |= {"float16": 2**-10, "bfloat16": 2**-7, "float8_e4m3fn": 2**-3, "float8_e5m2": 2**-2}


def inexact(array):
    return array.dtype.name in TOLERANCES


def widened(array):
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64) if inexact(array) else array.copy()


def to_tensor(array, dtype=None):
    """Rounds on the host, so that only the op under test can change a value."""
    array = np.array(array, dtype, order="C")
    if array.dtype.name not in FOREIGN:
        return paddle.to_tensor(array.view(np.uint16) if array.dtype == ml_dtypes.bfloat16 else array)
    host = paddle._C_ops.full(array.shape, 0, getattr(paddle, array.dtype.name), paddle.CustomPlace("opencl", 0)).cpu()
    if array.size:
        ctypes.memmove(host.data_ptr(), array.ctypes.data, array.nbytes)
    return host.to("opencl")


def to_numpy(tensor):
    dtype = np.dtype(str(tensor.dtype).removeprefix("paddle."))
    if dtype.name not in FOREIGN:
        return tensor.numpy().view(dtype)
    array = np.empty(tensor.shape, dtype)
    if array.size:
        host = tensor.detach().contiguous().clone().cpu()
        ctypes.memmove(array.ctypes.data, host.data_ptr(), array.nbytes)
    return array


def assert_close(actual, expected, tolerance=None, floor=None, what=""):
    """Allows `tolerance` times (a value's size + `floor`), which by default is the typical size: sums may cancel."""
    actual = to_numpy(actual) if isinstance(actual, paddle.Tensor) else actual
    expected = np.asarray(expected)
    assert actual.shape == expected.shape, what
    if not inexact(actual):
        np.testing.assert_array_equal(actual, expected.astype(actual.dtype), what)
        return
    tolerance = TOLERANCES[actual.dtype.name] if tolerance is None else tolerance
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = widened(expected.astype(actual.dtype))
    expected = np.where(np.isinf(rounded), rounded, widened(expected))
    if floor is None:
        floor = np.abs(expected[np.isfinite(expected)]).sum() / max(expected.size, 1)
    smallest = float(ml_dtypes.finfo(actual.dtype).tiny)  # devices may flush subnormal numbers
    np.testing.assert_allclose(widened(actual), expected, tolerance, tolerance * floor + smallest, err_msg=what)


def assert_same(actual, expected):
    """The same dtype, shape and values, where a NaN equals a NaN and the sign of a zero counts."""
    actual = to_numpy(actual) if isinstance(actual, paddle.Tensor) else actual
    assert actual.dtype == expected.dtype
    actual, expected = widened(actual), widened(expected)
    np.testing.assert_array_equal(actual, expected, strict=True)
    if actual.dtype.kind == "f":
        np.testing.assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]))
