import numpy as np
import paddle
import pytest

from harness import assert_close, has_float64, to_numpy, to_tensor

RATE = 0.125


def sgd(w, g, state):
    return w - RATE * g


def momentum(w, g, state, nesterov=False, decay=0.0):
    g = g + decay * w
    state["v"] = 0.5 * state.get("v", 0) + g
    return w - RATE * (g + 0.5 * state["v"] if nesterov else state["v"])


OPTIMIZERS = {
    "sgd": (paddle.optimizer.SGD, {}, sgd),
    "momentum": (paddle.optimizer.Momentum, {"momentum": 0.5}, momentum),
    "nesterov": (
        paddle.optimizer.Momentum,
        {"momentum": 0.5, "use_nesterov": True, "weight_decay": 0.25},
        lambda *arguments: momentum(*arguments, nesterov=True, decay=0.25),
    ),
}


@pytest.mark.parametrize("dtype", ["float32", "float16"] + ["float64"] * has_float64)
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_three_steps(name, dtype):
    optimizer_type, options, step = OPTIMIZERS[name]
    start, *gradients = np.random.default_rng(0).standard_normal((4, 3, 37)).astype(dtype)
    weight = paddle.create_parameter(start.shape, dtype)
    weight.set_value(start)
    optimizer = optimizer_type(RATE, parameters=[weight], multi_precision=dtype == "float16", **options)
    expected, state = start.astype("float64"), {}
    for gradient in gradients:
        weight.grad = to_tensor(gradient)
        optimizer.step()
        expected = step(expected, gradient.astype("float64"), state)
    assert_close(weight, expected)
    if dtype == "float16":
        (master,) = optimizer._master_weights.values()
        assert_close(master, expected)
        assert_close(weight, to_numpy(master).astype(dtype), tolerance=0)
