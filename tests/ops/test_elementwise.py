import numpy as np
import paddle
import paddle.nn.functional as F
from scipy import special

from harness import N, Op, positive, suite, values


def unary(name, call, reference, x=values(), floor=0.0, **rest):  # noqa: B008
    return Op(name, call, reference, [x], extremes=floor, **rest)


def binary(name, call, reference, y=values((37,)), **rest):  # noqa: B008
    return Op(name, call, reference, [values(), y], extremes=0.0, **rest)


def swish(x):
    return x * special.expit(x)


TestFunctions = suite(
    unary("exp", paddle.exp, np.exp),
    unary("sqrt", paddle.sqrt, np.sqrt, positive()),
    unary("rsqrt", paddle.rsqrt, lambda x: 1 / np.sqrt(x), positive()),
    unary("log", paddle.log, np.log, positive()),
    unary("square", paddle.square, np.square),
    unary("sin", paddle.sin, np.sin),
    unary("cos", paddle.cos, np.cos),
    unary("tanh", paddle.tanh, np.tanh, engine=True),
    unary("relu", F.relu, lambda x: np.maximum(x, 0)),
    unary("relu6", F.relu6, lambda x: np.clip(x, 0, 6), values(low=-3, high=9)),
    unary("leaky_relu", lambda x: F.leaky_relu(x, 0.25), lambda x: np.where(x < 0, x / 4, x)),
    unary("sigmoid", F.sigmoid, special.expit),
    unary("silu", F.silu, swish),
    unary("swish", F.swish, swish),
    unary("hardsigmoid", lambda x: F.hardsigmoid(x, 0.375, 0.5), lambda x: np.clip(0.375 * x + 0.5, 0, 1)),
    unary("hardswish", F.hardswish, lambda x: x * np.clip(x + 3, 0, 6) / 6, values(low=-5, high=5)),
    Op("scale", lambda x: paddle.scale(x, 3, 1), lambda x: x * 3 + 1, grad=True),
    Op("scale/bias_first", lambda x: paddle.scale(x, 3, 1, bias_after_scale=False), lambda x: (x + 1) * 3, grad=True),
)

TestArithmetic = suite(
    binary("add", paddle.add, np.add, engine=True),
    Op("add/both_broadcast", paddle.add, np.add, [values((N, 1, 5, 1)), values((4, 1, 19))], ["float32"], engine=True),
    Op("add/0-d", paddle.add, np.add, [values(()), values(())], ["float32"], engine=True),
    Op("add/many_axes", paddle.add, np.add, [values((2, 1) * 4), values((1, 2) * 4)], ["float32"], engine=True),
    Op(
        "add/large", paddle.add, np.add, [values((5, 301, 203)), values((301, 1))], ["float32"], engine=True, large=True
    ),
    binary("subtract", paddle.subtract, np.subtract),
    binary("multiply", paddle.multiply, np.multiply),
    binary("divide", paddle.divide, np.divide, positive((N, 1))),
    binary("maximum", paddle.maximum, np.maximum),
    binary("minimum", paddle.minimum, np.minimum),
)

TestComparisons = suite(
    binary("equal", paddle.equal, np.equal),
    binary("not_equal", paddle.not_equal, np.not_equal),
    binary("less_than", paddle.less_than, np.less, engine=True),
    binary("less_equal", paddle.less_equal, np.less_equal),
    binary("greater_than", paddle.greater_than, np.greater),
    binary("greater_equal", paddle.greater_equal, np.greater_equal),
    binary("logical_and", paddle.logical_and, np.logical_and),
    binary("logical_or", paddle.logical_or, np.logical_or),
    binary("logical_xor", paddle.logical_xor, np.logical_xor),
    unary("logical_not", paddle.logical_not, np.logical_not),
)
