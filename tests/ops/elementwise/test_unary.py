import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import _C_ops
from scipy import special

from harness import (
    FLOATS,
    N,
    Op,
    assert_close,
    assert_same,
    has_cpu_style,
    needs_float64,
    positive,
    suite,
    to_tensor,
    values,
)

SMALL = values(low=-0.9, high=0.9)
WIDE = values(low=-30, high=30)
REALS = [*FLOATS, "int32", "int64"]
COMPLEX_ONLY = {"dtypes": ["complex64"], "floor": None, "cpu": "the CPU's gradient is that of real numbers"}


def unary(name, reference, x=None, call=None, floor=0.0, **rest):
    """`call` is by default Paddle's function of that name. `floor` is Op's `extremes`."""
    call = call or getattr(paddle, name, None) or getattr(F, name)
    return Op(name, call, reference, [x or values()], extremes=floor, **rest)


def whole(function):
    return lambda x: x if x.dtype.kind in "iu" else function(x)


def real(function):
    return lambda x: function(x if x.dtype.kind == "c" else x.astype("float64"))


def swish(x):
    return x * special.expit(x)


def softplus(x):
    if np.iscomplexobj(x):
        return np.log(1 + np.exp(x))
    return np.logaddexp(x, 0)


def gelu_tanh(x):
    return x * special.expit(2 * (2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))


def polygamma(n):
    return lambda x: special.polygamma(n, x)


TestFunctions = suite(
    unary("abs", np.abs),
    unary("sign", np.sign, engine=True),
    unary("conj", np.conj, grad=True),
    unary("ceil", whole(np.ceil)),
    unary("floor", whole(np.floor)),
    unary("trunc", whole(np.trunc)),
    unary("round", np.round),
    unary("round/tenths", lambda x: np.round(x, 1), call=lambda x: paddle.round(x, 1), dtypes=["float32"]),
    unary(
        "round/tens",
        lambda x: np.round(x, -1),
        WIDE,
        lambda x: paddle.round(x, -1),
        dtypes=["float32", "int64"],
        cpu="the CPU leaves integers alone",
    ),
    unary("square", np.square),
    unary("reciprocal", np.reciprocal, positive()),
    unary("sqrt", np.sqrt, positive()),
    unary("rsqrt", lambda x: 1 / np.sqrt(x), positive()),
    unary("exp", real(np.exp)),
    unary("expm1", real(np.expm1)),
    unary("log", real(np.log), positive()),
    unary("log1p", real(np.log1p), positive()),
    unary("log2", real(np.log2), positive()),
    unary("log10", real(np.log10), positive()),
    unary("logit", special.logit, values(low=0.1, high=0.9)),
    unary("logit/clipped", lambda x: special.logit(np.clip(x, 0.25, 0.75)), SMALL, lambda x: paddle.logit(x, 0.25)),
    *(unary(name, getattr(np, name)) for name in ("sin", "cos", "sinh", "cosh")),
    unary("tan", np.tan, SMALL),
    unary("tanh", np.tanh, SMALL, engine=True),
    *(unary(f"a{name}", getattr(np, f"arc{name}"), SMALL) for name in ("sin", "cos", "tan", "sinh", "tanh")),
    unary("acosh", np.arccosh, values(low=1.2, high=4)),
    unary("real", np.real, floor=None),
    unary("imag", np.imag, floor=None),
    unary("bitwise_not", np.invert, floor=None),
    Op("clip", lambda x: paddle.clip(x, 1, 3), lambda x: np.clip(x, 1, 3), [values(low=0, high=4)], extremes=0),
    Op("scale", lambda x: paddle.scale(x, 3, 1), lambda x: x * 3 + 1, dtypes=[*REALS, "complex64"], grad=True),
    Op("scale/bias_first", lambda x: paddle.scale(x, 3, 1, False), lambda x: (x + 1) * 3, dtypes=REALS, grad=True),
    Op("div_scale", lambda x: _C_ops.div_scale(x, 4), lambda x: x / 4, dtypes=FLOATS, static="has no graph op"),
    Op("increment", lambda x: paddle.increment(x.clone(), 2), lambda x: x + 2, [values((1,))]),
    unary("pow/square", np.square, call=lambda x: x.pow(2)),
    unary("pow/cube", lambda x: x**3, call=lambda x: x.pow(3), dtypes=["float32", "int64"]),
    unary("pow/root", np.sqrt, positive(), lambda x: x.pow(0.5), dtypes=["float32"]),
    unary("pow", lambda x: np.power(x, -1.5), positive(), lambda x: x.pow(-1.5), dtypes=[*FLOATS, "complex64"]),
)

TestSpecialFunctions = suite(
    unary("erf", special.erf),
    unary("erfinv", special.erfinv, SMALL),
    unary("lgamma", special.gammaln, positive(), floor=None),
    unary("gammaln", special.gammaln, positive(), floor=None),
    unary("digamma", special.digamma, positive(), floor=None),
    unary("digamma/negative", special.digamma, values(low=-2.8, high=-2.2), paddle.digamma, None),
    unary("polygamma", polygamma(1), positive(), lambda x: paddle.polygamma(x, 1), None),
    unary("polygamma/negative", polygamma(2), values(low=-2.8, high=-2.2), lambda x: paddle.polygamma(x, 2), None),
    *(unary(name, getattr(special, name), values(low=-11, high=11), floor=None) for name in ("i0", "i1")),
    *(unary(name, getattr(special, name), WIDE) for name in ("i0e", "i1e")),
)

SOFTPLUS = {"reference": lambda x: np.where(2 * x > 3, x, softplus(2 * x) / 2), "call": lambda x: F.softplus(x, 2, 3)}
TestActivations = suite(
    unary("relu", lambda x: np.maximum(x, 0)),
    unary("relu6", lambda x: np.clip(x, 0, 6), values(low=-3, high=9)),
    unary("leaky_relu", lambda x: np.where(x < 0, x / 4, x), call=lambda x: F.leaky_relu(x, 0.25)),
    unary("thresholded_relu", lambda x: np.where(x <= 0.5, -1, x), call=lambda x: F.thresholded_relu(x, 0.5, -1)),
    unary("hardtanh", lambda x: np.clip(x, -1, 1)),
    unary("hardsigmoid", lambda x: np.clip(0.375 * x + 0.5, 0, 1), call=lambda x: F.hardsigmoid(x, 0.375, 0.5)),
    unary("hardswish", lambda x: x * np.clip(x + 3, 0, 6) / 6, values(low=-5, high=5)),
    unary("hard_shrink", lambda x: np.where(abs(x) < 0.5, 0, x), call=F.hardshrink),
    unary("softshrink", lambda x: x - np.clip(x, -0.5, 0.5)),
    unary("elu", lambda x: np.where(x > 0, x, np.expm1(x) / 2), call=lambda x: F.elu(x, 0.5)),
    unary("celu", lambda x: np.where(x > 0, x, np.expm1(2 * x) / 2), call=lambda x: F.celu(x, 0.5)),
    unary("selu", lambda x: 1.5 * np.where(x > 0, x, 2 * np.expm1(x)), call=lambda x: F.selu(x, 1.5, 2)),
    unary("sigmoid", lambda x: 1 / (1 + np.exp(-x))),
    unary("logsigmoid", special.log_expit, call=F.log_sigmoid, dtypes=FLOATS),
    unary("logsigmoid/complex", lambda z: -np.log1p(np.exp(-z)), SMALL, F.log_sigmoid, **COMPLEX_ONLY),
    unary("silu", swish, dtypes=FLOATS),
    unary("silu/complex", lambda z: z / (1 + np.exp(-z)), SMALL, F.silu, **COMPLEX_ONLY),
    unary("swish", swish),
    unary("gelu", lambda x: x * special.ndtr(x), floor=1e-30),
    unary("gelu/tanh", gelu_tanh, call=lambda x: F.gelu(x, approximate=True)),
    unary("softplus", **SOFTPLUS, dtypes=[*FLOATS, "complex64"]),
    unary(
        "softplus/complex128",
        **SOFTPLUS,
        dtypes=["complex128"],
        cpu="the CPU's gradient has float32's precision",
        static="the harness feeds its gradient as complex64",
    ),
    unary("mish", lambda x: x * np.tanh(softplus(x))),
    unary("softsign", lambda x: x / (1 + abs(x)), dtypes=FLOATS),
    unary("softsign/complex", lambda z: z / (1 + abs(z)), call=F.softsign, **COMPLEX_ONLY),
    unary("stanh", lambda x: 1.5 * np.tanh(x / 2), call=lambda x: paddle.stanh(x, 0.5, 1.5)),
    unary("tanh_shrink", lambda x: x - np.tanh(x), call=F.tanhshrink, floor=1e-3),
    Op("prelu", F.prelu, lambda x, a: np.where(x > 0, x, a[:, None] * x), [values((N, 4, 5)), values((4,))]),
    Op("prelu/shared", F.prelu, lambda x, a: np.where(x > 0, x, a * x), [values(), values((1,))], ["float32"]),
)


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("erfinv", [-1, -0.999999, 1e-20, 0.5, 0.9999, 1, 2]),
        ("digamma", [0, 1e-6, 1, 9.99, 1e6, np.inf, -1]),
        ("gammaln", [0, 1e-6, 0.5, 1, 2, 30, 1e6, -0.5, -2, np.inf]),
        ("i0", [0, 9.99, 10, 20, 88, 91]),
    ],
)
def test_special_functions_far_and_wide(name, points):
    x = np.array(points, "float32")
    assert_close(getattr(paddle, name)(to_tensor(x)), getattr(special, name)(x.astype("float64")), floor=0)


@pytest.mark.parametrize("name", ["sqrt", "log", "asin", "acos", "acosh", "atanh"])
def test_branch_cuts_follow_the_sign_of_zero(name):
    z = np.array([complex(x, y) for x in (-2, 2) for y in (0.0, -0.0)])
    reference = getattr(np, name.replace("a", "arc", 1) if name[0] == "a" else name)
    assert_close(getattr(paddle, name)(to_tensor(z, "complex64")), reference(z))


def test_halves_round_to_even():
    assert_same(paddle.round(to_tensor([-0.5, 0.5, 1.5, 2.5], "float32")), np.float32([-0.0, 0, 2, 2]))


@needs_float64
def test_a_zero_leaves_the_powers_of_its_neighbours_alone():
    x = np.linspace(0, 4, 400) * (np.arange(400) % 3 > 0)
    assert_close(to_tensor(x).pow(1.5), x**1.5, floor=0)


@pytest.mark.parametrize(
    ("function", "exact", "reach", "units"),
    [
        (paddle.exp, np.exp, 87, 3),
        (paddle.erf, special.erf, 5, 3 if has_cpu_style else 16),
        (paddle.erfinv, special.erfinv, 0.999999, 3 if has_cpu_style else 16),
    ],
)
def test_exp_and_erf_keep_their_last_places(function, exact, reach, units):
    """The GPU style calls the driver's erf, which OpenCL allows to be 16 units off."""
    x = np.concatenate([np.linspace(-reach, reach, 200_001), np.geomspace(1e-30, min(reach, 1), 1001)]).astype(
        "float32"
    )
    expected = exact(x.astype("float64"))
    errors = abs(function(paddle.to_tensor(x)).numpy() - expected) / np.spacing(abs(expected).astype("float32"))
    assert errors.max() <= units


def test_gelu_keeps_its_precision_far_below_zero():
    x = np.linspace(-12, 6, 20_000).astype("float32")
    np.testing.assert_allclose(
        paddle.nn.functional.gelu(paddle.to_tensor(x)).numpy(), x * special.ndtr(x.astype("float64")), 2e-5
    )
