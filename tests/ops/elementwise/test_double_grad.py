import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle.base import core

from harness import (
    KERNELS,
    N,
    assert_close,
    higher,
    launching,
    needs_float64,
    positive,
    run_static,
    suite,
    values,
)

pytestmark = needs_float64

SMALL = values((N, 11), -0.9, 0.9)
POSITIVE = positive((N, 11))
UNCONJUGATED = "the CPU leaves out the conjugates of complex numbers"
BOTH = ["double_grad", "triple_grad"]


@pytest.fixture
def without_composites():
    """Eager mode builds some higher derivatives from other ops, and leaves their kernels to graphs."""
    names = [name for name in KERNELS if name.endswith(tuple(BOTH))]
    for name in names:
        core._add_skip_comp_ops(name)
    yield
    for name in names:
        core._remove_skip_comp_ops(name)


def unary(name, call=None, x=SMALL, order="double_grad", **rest):
    op, _, case = name.partition("/")
    return higher(f"{op}_{order}/{case}".rstrip("/"), call or getattr(paddle, op, None) or getattr(F, op), [x], **rest)


def on_kernels(*ops):
    return pytest.mark.usefixtures("without_composites")(suite(*ops))


POSITIVE_ROW = POSITIVE._replace(shape=(11,))


def binary(op, order, y=POSITIVE_ROW, **rest):
    return higher(f"{op}_{order}", getattr(paddle, op), [SMALL, y], **rest)


TestElementwise = on_kernels(
    *(unary(name, order=order, complex_cpu=UNCONJUGATED) for name in ("sin", "cos", "sigmoid") for order in BOTH),
    unary("tanh", complex_cpu=UNCONJUGATED),
    unary("tanh", order="triple_grad", complex_cpu=UNCONJUGATED),
    unary("log", x=POSITIVE, complex_cpu=UNCONJUGATED),
    *(unary("pow", lambda x: paddle.pow(x, 2.5), POSITIVE, order, complex_cpu=UNCONJUGATED) for order in BOTH),
    unary("pow/square", lambda x: paddle.pow(x, 2), dtypes=["float32"]),
    unary("square", complex_cpu=UNCONJUGATED),
    unary("softplus", lambda x: F.softplus(x, 2, 1), complex_cpu=UNCONJUGATED),
    unary("sqrt", x=POSITIVE),
    unary("rsqrt", x=POSITIVE),
    unary("abs", dtypes=["float32", "float16"]),
    unary("relu"),
    unary("leaky_relu", lambda x: F.leaky_relu(x, 0.25)),
    unary("elu", lambda x: F.elu(x, 0.5)),
    unary("celu", lambda x: F.celu(x, 0.5)),
    binary("multiply", "double_grad", complex_cpu=UNCONJUGATED),
    binary("add", "double_grad"),
    higher("add_triple_grad", lambda x, y: (x + y).sin(), [SMALL, values((11,))], dtypes=["float32"]),
    binary("subtract", "double_grad"),
    binary("divide", "double_grad", complex_cpu=UNCONJUGATED),
)


def product(case, order, left, right, shape, transposed=(False, False)):
    return higher(
        f"matmul_{order}/{case}",
        lambda x, y: paddle.matmul(x, y, *transposed),
        [values(left), values(right)],
        shape,
        dtypes=["float32", "float64"],
    )


def convolution(name, call, image, weight, shape):
    cpu = name in ("conv2d", "conv3d") or "the CPU has no such kernel"
    return higher(f"{name}_double_grad", call, [values(image), values(weight)], shape, cpu=cpu)


def batch_norm(training, data_format):
    def call(x, scale, bias):
        mean, variance = paddle.full([4], 0.25, x.dtype), paddle.full([4], 2, x.dtype)
        return F.batch_norm(x, mean, variance, scale, bias, training, data_format=data_format)

    inputs = [values((3, 4, 4, 4)), values((4,)), values((4,))]
    cpu = training or "the CPU refuses it"
    return higher(
        f"batch_norm_double_grad/{data_format}", call, inputs, dtypes=["float32", "float64"], rounds=4, cpu=cpu
    )


TestLayers = on_kernels(
    *(product("plain", order, (N, 5, 7), (7, 4), (N, 5, 4)) for order in BOTH),
    *(product("transposed", order, (7, 5), (4, 7), (5, 4), (True, True)) for order in BOTH),
    convolution("conv2d", lambda x, w: F.conv2d(x, w, None, 2, 1, groups=2), (2, 4, 6, 5), (6, 2, 3, 3), (2, 6, 3, 3)),
    convolution("conv3d", F.conv3d, (2, 2, 3, 4, 4), (3, 2, 2, 2, 2), (2, 3, 2, 3, 3)),
    convolution(
        "depthwise_conv2d",
        lambda x, w: paddle._C_ops.depthwise_conv2d(x, w, [1, 1], [1, 1], "EXPLICIT", 3, [1, 1], "NCHW"),
        (2, 3, 5, 5),
        (3, 1, 3, 3),
        (2, 3, 5, 5),
    ),
    convolution(
        "conv2d_transpose", lambda x, w: F.conv2d_transpose(x, w, None, 2), (2, 2, 3, 3), (2, 3, 2, 2), (2, 3, 6, 6)
    ),
    higher("pool2d_double_grad", lambda x: F.avg_pool2d(x, 2), [values((2, 3, 4, 6))], (2, 3, 2, 3)),
    batch_norm(True, "NCHW"),
    batch_norm(False, "NHWC"),
    higher(
        "instance_norm_double_grad",
        lambda x, scale, bias: F.instance_norm(x, weight=scale, bias=bias),
        [values((2, 3, 4, 5)), values((3,)), values((3,))],
        dtypes=["float32", "float64"],
        rounds=4,
    ),
)


def test_a_complex_vector_times_matrices_in_a_graph():
    """Eager mode's composite takes neither."""
    rng = np.random.default_rng(0)
    x, y, d, ddx, ddy = [
        values(shape).make(rng, "complex64", 0) for shape in [(7,), (2, 7, 4), (2, 4), (7,), (2, 7, 4)]
    ]

    def build(x, y, d, *seeds):
        x.stop_gradient = y.stop_gradient = d.stop_gradient = False
        return paddle.static.gradients(paddle.static.gradients([x @ y], [x, y], [d]), [x, y, d], list(seeds))

    expected = [np.einsum("bij,bj->i", ddy.conj(), d), np.einsum("i,bj->bij", ddx.conj(), d), ddx @ y + x @ ddy]
    for found, wanted in zip(run_static(build, x, y, d, ddx, ddy), expected):
        assert_close(found, wanted)


COMPOSITES = {
    "abs": lambda z: paddle.abs(z * z),
    "acos": paddle.acos,
    "bmm": lambda z: paddle.bmm(z[None], z[None].sin())[0],
    "exp": paddle.exp,
    "log": paddle.log,
    "matmul": lambda z: paddle.matmul(z, z.sin(), transpose_y=True),
    "multiply": lambda z: z * z[0].sin(),
    "sgn": lambda z: paddle.sgn(z) * z.sin(),
    "silu": F.silu,
    "tanh": paddle.tanh,
}


@pytest.mark.parametrize(
    ("name", "order"),
    # Paddle has no third derivative of a quotient.
    [(name, order) for name in COMPOSITES for order in (2, 3) if order == 2 or name not in ("abs", "sgn")],
)
@pytest.mark.parametrize("part", [np.asarray, np.real], ids=["complex", "real"])
def test_derivatives_that_eager_mode_builds_from_other_ops(name, order, part):
    """Each order against differences of the one below."""
    rng = np.random.default_rng(0)
    point, direction, *seeds = part(rng.uniform(0.3, 0.8, (2 + order, 3, 3, 2)).view("complex128")[..., 0])

    def last_two(array):
        z = paddle.to_tensor(array, stop_gradient=False)
        orders = [COMPOSITES[name](z)]
        for seed in seeds:
            given = paddle.to_tensor(seed if orders[-1].is_complex() else seed.real)
            orders += paddle.grad(orders[-1], z, given, create_graph=len(orders) < order)
        return [each.numpy() for each in orders[-2:]]

    step = 1e-6
    change = (last_two(point + step * direction)[0] - last_two(point - step * direction)[0]) / (2 * step)
    assert np.vdot(last_two(point)[1], direction).real == pytest.approx(np.vdot(seeds[-1], change).real, rel=1e-6)


def test_the_gradient_of_a_complex_abs_at_zero_is_zero_when_it_is_recorded():
    z = paddle.to_tensor([0, 3 + 4j], "complex64", stop_gradient=False)
    assert_close(paddle.grad(z.abs().sum(), z, create_graph=True)[0], np.array([0, 0.6 + 0.8j], "complex64"))


def test_the_second_derivative_of_a_complex_abs_in_a_graph():
    rng = np.random.default_rng(0)
    z, seed = [values((9,)).make(rng, "complex64", 0) for _ in range(2)]

    def build(z, seed):
        z.stop_gradient = False
        return paddle.static.gradients(paddle.static.gradients([paddle.abs(z * z)], [z]), [z], [seed])

    assert_close(run_static(build, z, seed)[0], 2 * seed, 2e-5)  # the gradient of |z|^2 is 2z


def residual_gradients(device, static):
    """Of a loss on a network's Laplacian."""
    paddle.set_device(device)
    rng = np.random.default_rng(0)
    x, *weights = [
        paddle.to_tensor(rng.uniform(-1, 1, shape), "float32", stop_gradient=False)
        for shape in [(9, 2), (2, 8), (8, 8), (8, 1)]
    ]

    def loss(x, a, b, c):
        slope = paddle.grad(paddle.tanh(paddle.tanh(x @ a) @ b) @ c, x, create_graph=True)[0]
        return paddle.grad(slope[:, 0], x, create_graph=True)[0].square().mean()

    return paddle.grad((paddle.jit.to_static(loss, full_graph=True) if static else loss)(x, *weights), weights)


@pytest.mark.parametrize("static", [False, True])
def test_a_physics_informed_loss(static):
    expected = residual_gradients("cpu", False)
    with launching("tanh_grad"):
        found = residual_gradients("opencl", static)
    for ours, theirs in zip(found, expected):
        assert_close(ours, theirs.numpy(), 2e-5)
