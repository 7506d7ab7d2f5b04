import numpy as np
import paddle
import pytest
from paddle import _C_ops
from paddle.incubate.nn.functional import swiglu
from scipy import special

from harness import FLOATS, N, Op, assert_close, assert_same, fixed, has_float64, positive, suite, to_tensor, values

ROW = values((37,))
DIVISORS = fixed([[-3], [2], [7]])
SIGNED = [*FLOATS, "int8", "int32", "int64"]


def binary(name, reference, y=ROW, x=None, call=None, extremes=0.0, **rest):
    return Op(name, call or getattr(paddle, name), reference, [x or values(), y], extremes=extremes, **rest)


def shapes(case, x, y, **rest):
    return Op(f"add/{case}", paddle.add, np.add, [values(x), values(y)], ["float32"], engine=True, **rest)


def truncated(x, y):
    return np.where(np.isinf(x) | (y == 0), x / y, np.rint((x - np.fmod(x, y)) / y)).astype(x.dtype)


def complex_remainder(x, y):
    return x - np.round(x / y) * y


TestArithmetic = suite(
    binary("add", np.add, engine=True),
    shapes("both_broadcast", (N, 1, 5, 1), (4, 1, 19)),
    shapes("0-d", (), ()),
    shapes("many_axes", (2, 1) * 4, (1, 2) * 4),
    shapes("large", (5, 301, 203), (301, 1), large=True),
    Op("add_n", lambda *x: paddle.add_n(list(x)), lambda *x: sum(x), [values()] * 4, grad=True),
    binary("subtract", np.subtract),
    binary("multiply", np.multiply),
    binary("divide", np.divide, positive((N, 1)), dtypes=[*FLOATS, "complex64", "complex128"]),
    binary("floor_divide", np.floor_divide, DIVISORS, values((3, 37), -9, 9), dtypes=SIGNED),
    binary("trunc_divide", truncated, DIVISORS, values((3, 37), -9, 9), _C_ops.trunc_divide, dtypes=SIGNED),
    binary("remainder", np.remainder, positive((37,)), dtypes=SIGNED),
    binary(
        "remainder/complex",
        complex_remainder,
        positive((37,)),
        call=paddle.remainder,
        extremes=None,
        dtypes=["complex64"],
        grad=False,
    ),
    binary("elementwise_pow", np.power, values((37,), 0, 1), positive(), paddle.pow, dtypes=[*FLOATS, "int64"]),
    binary(
        "elementwise_pow/complex",
        np.power,
        values((37,), 0, 1),
        positive(),
        paddle.pow,
        dtypes=["complex64"],
        cpu="the CPU's gradient leaves out the conjugates",
    ),
    binary("maximum", np.maximum),
    binary("minimum", np.minimum),
    binary("fmax", np.fmax),
    binary("fmin", np.fmin),
    binary("heaviside", lambda x, y: np.heaviside(x, y).astype(x.dtype)),
    binary("copysign", lambda x, y: np.copysign(x, y).astype(x.dtype)),
    binary("atan2", np.arctan2, values(), dtypes=None if has_float64 else FLOATS),  # integers give float64
    binary("gammaincc", special.gammaincc, positive(), positive(grad=False), extremes=None, static="checks its values"),
    Op("lerp", paddle.lerp, lambda x, y, w: x + w * (y - x), [values(), ROW, values((N, 1), 0, 1, grad=False)]),
    Op("swiglu", swiglu, lambda x, y: x * special.expit(x) * y, [values()] * 2),
    Op("swiglu/halves", swiglu, lambda x: x[:, :19] * special.expit(x[:, :19]) * x[:, 19:], [values((N, 38))]),
    binary("complex", lambda x, y: x + 1j * y, extremes=None, dtypes=["float32", "float64"]),
)

TestBits = suite(
    *(binary(name, getattr(np, name), extremes=None) for name in ("bitwise_and", "bitwise_or", "bitwise_xor")),
    binary("bitwise_left_shift", np.left_shift, positive((37,)), extremes=None),
    binary("bitwise_right_shift", np.right_shift, positive((37,)), values(low=-30, high=30), extremes=None),
)

TestComparisons = suite(
    binary("equal", np.equal),
    binary("not_equal", np.not_equal),
    binary("less_than", np.less, engine=True),
    binary("less_equal", np.less_equal),
    binary("greater_than", np.greater),
    binary("greater_equal", np.greater_equal),
    *(binary(name, getattr(np, name)) for name in ("logical_and", "logical_or", "logical_xor")),
    *(
        Op(name, getattr(paddle, name), getattr(np, name), extremes=0)
        for name in ("logical_not", "isnan", "isinf", "isfinite")
    ),
    binary(
        "isclose",
        lambda x, y: np.isclose(x, y, 0.25, 0.125, True),
        values(),
        call=lambda x, y: paddle.isclose(x, y, 0.25, 0.125, True),
    ),
    Op(
        "allclose",
        lambda x, y: [paddle.allclose(x, x), paddle.allclose(x, y)],
        lambda x, y: [True, x.size == 0],
        [values()] * 2,
    ),
    Op("equal_all", lambda x, y: [x.equal_all(x), x.equal_all(y)], lambda x, y: [True, x.size == 0], [values()] * 2),
    Op("is_empty", paddle.is_empty, lambda x: x.size == 0, dtypes=["float32"]),
)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.quick
def test_nextafter_steps_in_the_tensors_own_dtype(dtype):
    x, y = (grid.ravel() for grid in np.meshgrid(*[np.array([-np.inf, -1, 0, 1, 3, np.nan], dtype)] * 2))
    assert_same(paddle.nextafter(to_tensor(x), to_tensor(y)), np.nextafter(x, y))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_division_never_traps(dtype):
    lowest = np.iinfo(dtype).min
    x, y = to_tensor([7, lowest], dtype), to_tensor([0, -1], dtype)
    assert (x // y).tolist() == [0, lowest]
    assert (x % y).tolist() == [0, 0]


def test_a_logical_shift_brings_in_zeros():
    x, y = to_tensor([-128, -1, -1, -1], "int8"), to_tensor([1, 0, 8, -1], "int8")
    assert paddle.bitwise_right_shift(x, y, is_arithmetic=False).tolist() == [64, -1, 0, 0]


def test_gammaincc_with_large_arguments():
    a, x = np.float32([[12, 500, 500, 1e4, 3], [9, 480, 560, 1e4, 0]])
    assert_close(paddle.gammaincc(to_tensor(a), to_tensor(x)), special.gammaincc(a.astype("float64"), x))


def test_integer_division_rounds_down():
    x, y = to_tensor([-7, 7, -7, -6], "int64"), to_tensor([2, -2, -2, 3], "int64")
    assert ((x // y).tolist(), (x % y).tolist()) == ([-4, -4, 3, -2], [1, -1, -1, 0])
