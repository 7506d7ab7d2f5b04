"""Casts and float64 addition, against exact rational arithmetic. Devices without float64 must give the same bits."""

import math
import os
from fractions import Fraction

import ml_dtypes
import numpy as np
import paddle
import pytest

from harness import DTYPES, Op, assert_same, suite, to_tensor

# Ties and near-ties of every float format, and the edges of every integer type.
WHOLE = [2**p + d for p in (7, 8, 11, 15, 16, 24, 31, 32, 53, 63) for d in (-1, 0, 1, 3)]
WHOLE += [2**p + 2 ** (p - digits) + d for p in (30, 62) for digits in (8, 24) for d in (-1, 0, 1)]
WHOLE += [0, 1, 2, 17, 19, 448, 464, 465, 57344, 61440, 65504, 65519, 65520, 2**64 - 1]
REAL = [1 + 2.0**-digits * k + d for digits in (3, 4, 8, 11, 24) for k in (1, 3) for d in (-(2.0**-50), 0, 2.0**-50)]
REAL += [2.0**-p * k for p in (10, 17, 25) for k in (1, 1.001, 3)]
REAL += [0.1, 0.9, 1.9, 3.4028235e38, 3.4028236e38, 1e300, 1e-60, math.inf, math.nan]
# With all pairs that have float64, these run on every test device.
HUBS = {("float32", "float16"), ("float32", "int32"), ("float64", "float32"), ("float64", "int64")}


def edge_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([n for m in WHOLE for n in (m, -m) if limits.min <= n <= limits.max], dtype)
    with np.errstate(all="ignore"):
        numbers = np.array([sign * float(n) for n in WHOLE + REAL for sign in (1, -1)]).astype(dtype)
    if dtype.kind == "c":
        numbers.imag = np.roll(numbers.real, 3)
    return numbers


def rounded(number, dtype):
    info, saturates = ml_dtypes.finfo(dtype), dtype.itemsize == 1
    if number == 0 or math.isnan(number):
        return float(number)
    size = math.inf
    if math.isfinite(number):
        exact = abs(Fraction(number))
        exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
        unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
        size = round(exact / unit) * unit
    largest = float(info.max)
    return math.copysign(size if size <= largest else largest if saturates else math.inf, number)


def converted(number, dtype):
    if dtype.kind == "b":
        return number != 0
    if dtype.kind == "c":
        return complex(*(rounded(part, np.finfo(dtype).dtype) for part in (number.real, number.imag)))
    if dtype.kind not in "iu":
        return rounded(number.real, dtype)
    if not isinstance(number, int):
        limits = np.iinfo(dtype if dtype.itemsize >= 4 else np.int32)
        number = 0 if math.isnan(number.real) else int(min(max(number.real, limits.min), limits.max))
    low = np.iinfo(dtype).min
    return (number - low) % 2 ** (8 * dtype.itemsize) + low


def pairs():
    for i, source in enumerate(DTYPES):
        for j, target in enumerate(DTYPES):
            always = {source, target} & {"float32", "float64"} or (j - i) % len(DTYPES) == 5
            on_every_device = "float64" in (source, target) or (source, target) in HUBS or (target, source) in HUBS
            marks = [pytest.mark.engine] * on_every_device + [pytest.mark.full] * (not always)
            yield pytest.param(source, target, marks=marks)


@pytest.mark.parametrize(("source", "target"), list(pairs()))
def test_cast_rounds_once(source, target):
    if (source, target) == ("int64", "float32") and "OCLGRIND_LOG" in os.environ:
        pytest.skip("Oclgrind 21.10 rounds this twice")
    array = edge_values(source)
    numbers = array.tolist() if array.dtype.kind in "biuc" else array.astype("float64").tolist()
    expected = np.array([converted(number, np.dtype(target)) for number in numbers], target)
    assert_same(paddle._C_ops.cast(to_tensor(array), getattr(paddle, target)), array if source == target else expected)


@pytest.mark.engine
def test_float64_addition_is_exact():
    rng = np.random.default_rng(0)
    edges = np.array([0, 5e-324, 2.3e-308, 1, 1 + 2**-52, 2**-53, 3 * 2**-53, 1.7e308, np.inf, np.nan])
    x, y = (grid.ravel() for grid in np.meshgrid(*[np.concatenate([edges, -edges])] * 2))
    x, y = (np.concatenate([each, rng.standard_normal(600) * 2.0 ** rng.integers(0, 60, 600)]) for each in (x, y))
    with np.errstate(all="ignore"):
        assert_same(to_tensor(x) + to_tensor(y), x + y)


def test_a_cast_in_place_leaves_the_parent_alone():
    parent = paddle.to_tensor([1.0, 2.0, 3.0, 4.0])
    view = parent[:2]
    view.cast_("float64")
    assert_same(view, np.array([1.0, 2.0]))
    assert parent.tolist() == [1, 2, 3, 4]


TestCast = suite(
    Op(
        "cast",
        lambda x: x.cast("float16"),
        np.copy,
        dtypes=["float32"],
        grad=True,
        rounds_to="float16",
        static="the test feeds float32 gradients",
    )
)


def test_bfloat16_keeps_a_nan_whose_payload_is_in_the_low_bits():
    assert to_tensor(np.uint32([0x7F800001]).view("float32")).cast("bfloat16").isnan().item()
