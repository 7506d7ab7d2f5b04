from functools import partial

import numpy as np
import paddle
import pytest

from harness import assert_close, has_float64, run_static, to_numpy, to_tensor

pytestmark = pytest.mark.quick

RATE = 0.125
EPSILON = 2.0**-10


def sgd(w, g, state):
    return w - RATE * g


def momentum(w, g, state, nesterov=False, decay=0.0):
    g = g + decay * w
    state["v"] = 0.5 * state.get("v", 0) + g
    return w - RATE * (g + 0.5 * state["v"] if nesterov else state["v"])


def averaged(state, name, value, keep=0.75):
    state[name] = keep * state.get(name, 0) + (1 - keep) * value
    return state[name]


def adam(w, g, state, decay=0.0, amsgrad=False):
    steps = state["steps"] = state.get("steps", 0) + 1
    mean, power = averaged(state, "m", g, 0.5), averaged(state, "v", g * g)
    power = state["top"] = np.maximum(state.get("top", 0) * amsgrad, power)
    return w * (1 - RATE * decay) - RATE * mean / (1 - 0.5**steps) / (np.sqrt(power / (1 - 0.75**steps)) + EPSILON)


def adagrad(w, g, state):
    state["s"] = state.get("s", 0) + g * g
    return w - RATE * g / (np.sqrt(state["s"]) + EPSILON)


def adadelta(w, g, state):
    step = g * np.sqrt((state.get("u", 0) + EPSILON) / (averaged(state, "s", g * g) + EPSILON))
    averaged(state, "u", step * step)
    return w - RATE * step


def rmsprop(w, g, state, centered=False):
    variance = averaged(state, "s", g * g) - centered * averaged(state, "m", g) ** 2
    state["v"] = 0.5 * state.get("v", 0) + RATE * g / np.sqrt(variance + EPSILON)
    return w - state["v"]


def adamax(w, g, state):
    steps = state["steps"] = state.get("steps", 0) + 1
    state["u"] = np.maximum(abs(g), 0.75 * state.get("u", 0) + EPSILON)
    return w - RATE / (1 - 0.5**steps) * averaged(state, "m", g, 0.5) / state["u"]


def asgd(w, g, state):
    state["latest"] = [*state.get("latest", []), g][-2:]
    return w - RATE * np.mean(state["latest"], 0)


def nadam(w, g, state):
    t = state["steps"] = state.get("steps", 0) + 1
    mu = 0.5 * (1 - 0.96 ** (np.arange(1, t + 2) / 4) / 2)
    mean = mu[t] * averaged(state, "m", g, 0.5) / (1 - mu.prod()) + (1 - mu[t - 1]) * g / (1 - mu[:t].prod())
    return w - RATE * mean / (np.sqrt(averaged(state, "v", g * g) / (1 - 0.75**t)) + EPSILON)


def radam(w, g, state):
    t = state["steps"] = state.get("steps", 0) + 1
    mean, power = averaged(state, "m", g, 0.5) / (1 - 0.5**t), averaged(state, "v", g * g)
    rho = 7 - 2 * t * 0.75**t / (1 - 0.75**t)
    if rho <= 5:
        return w - RATE * mean
    return w - RATE * mean * np.sqrt((rho - 4) * (rho - 2) * 7 / (15 * rho) * (1 - 0.75**t)) / (
        np.sqrt(power) + EPSILON
    )


def rprop(w, g, state):
    turn = np.sign(g * state.get("g", 0))
    state["g"] = np.where(turn < 0, 0, g)
    state["step"] = np.clip(state.get("step", RATE) * 2.0**turn, 2.0**-5, 0.25)
    return w - np.sign(state["g"]) * state["step"]


ADAM = {"beta1": 0.5, "beta2": 0.75, "epsilon": EPSILON}
RMSPROP = {"rho": 0.75, "epsilon": EPSILON, "momentum": 0.5}
OPTIMIZERS = {
    "adam": (paddle.optimizer.Adam, ADAM, adam),
    "amsgrad": (paddle.optimizer.Adam, ADAM | {"amsgrad": True}, partial(adam, amsgrad=True)),
    "adamw": (paddle.optimizer.AdamW, ADAM | {"weight_decay": 0.25}, partial(adam, decay=0.25)),
    "merged_adam": (paddle.optimizer.Adam, ADAM | {"use_multi_tensor": True}, adam),
    "merged_momentum": (paddle.optimizer.Momentum, {"momentum": 0.5, "use_multi_tensor": True}, momentum),
    "adagrad": (paddle.optimizer.Adagrad, {"epsilon": EPSILON}, adagrad),
    "adadelta": (paddle.optimizer.Adadelta, {"rho": 0.75, "epsilon": EPSILON}, adadelta),
    "rmsprop": (paddle.optimizer.RMSProp, RMSPROP, rmsprop),
    "centered_rmsprop": (paddle.optimizer.RMSProp, RMSPROP | {"centered": True}, partial(rmsprop, centered=True)),
    "adamax": (paddle.optimizer.Adamax, ADAM, adamax),
    "asgd": (paddle.optimizer.ASGD, {"batch_num": 2}, asgd),
    "nadam": (paddle.optimizer.NAdam, ADAM | {"momentum_decay": 0.25}, nadam),
    "radam": (paddle.optimizer.RAdam, ADAM, radam),
    "rprop": (paddle.optimizer.Rprop, {"learning_rate_range": (2.0**-5, 0.25), "etas": (0.5, 2.0)}, rprop),
    "sgd": (paddle.optimizer.SGD, {}, sgd),
    "momentum": (paddle.optimizer.Momentum, {"momentum": 0.5}, momentum),
    "nesterov": (
        paddle.optimizer.Momentum,
        {"momentum": 0.5, "use_nesterov": True, "weight_decay": 0.25},
        partial(momentum, nesterov=True, decay=0.25),
    ),
}


@pytest.mark.parametrize("dtype", ["float32", "float16"] + ["float64"] * has_float64)
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_steps(name, dtype):
    optimizer_type, options, step = OPTIMIZERS[name]
    if dtype == "float64" and "merged" in name:
        pytest.skip("Paddle merges float32 and float16 parameters only")
    if dtype == "float16" and name == "asgd":
        pytest.skip("Paddle keeps its sum of gradients in float16")
    start, *gradients = np.random.default_rng(0).standard_normal((11 if name == "radam" else 4, 3, 37)).astype(dtype)
    weight = paddle.create_parameter(start.shape, dtype)
    weight.set_value(start)
    optimizer = optimizer_type(RATE, parameters=[weight], **options)
    optimizer._multi_precision = dtype == "float16"  # as paddle.amp.decorate does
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


def test_grad_scaler_skips_a_step_that_overflows():
    weight = paddle.create_parameter([300], "float32", default_initializer=paddle.nn.initializer.Constant(1))
    optimizer = paddle.optimizer.SGD(RATE, parameters=[weight])
    scaler = paddle.amp.GradScaler(init_loss_scaling=8, decr_every_n_nan_or_inf=2)
    for last in (np.inf, 1):
        with paddle.amp.auto_cast():  # until which Paddle turns the scaler off
            loss = (weight * paddle.to_tensor([1.0] * 299 + [last])).sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
    assert (weight.tolist(), scaler._scale.item()) == ([1 - RATE] * 300, 8)


@pytest.mark.parametrize(
    ("found", "steps", "expected"),
    [(False, [0, 1], [8, 1, 0]), (False, [2, 0], [16, 0, 0]), (True, [2, 0], [8, 0, 1]), (True, [0, 1], [4, 0, 0])],
)
def test_update_loss_scaling(found, steps, expected):
    x, state = paddle.ones([2]), [paddle.to_tensor([8.0]), *(paddle.to_tensor([n], "int32") for n in steps)]
    paddle._C_ops.update_loss_scaling_([x], paddle.to_tensor([found]), *state, 3, 2, 2.0, 0.5, False)
    assert [each.item() for each in state] == expected
    assert x.tolist() == [not found] * 2


def test_adam_in_a_static_graph():
    def build(x):
        weight = paddle.create_parameter([2], "float32", default_initializer=paddle.nn.initializer.Constant(1))
        paddle.optimizer.Adam(RATE, **ADAM).minimize((weight * x).sum())
        return [weight]

    assert_close(run_static(build, np.float32([3, -1]))[0], adam(1, np.array([3.0, -1]), {}))


def test_lars_momentum():
    def build(x):
        weight = paddle.create_parameter([2], "float32", default_initializer=paddle.nn.initializer.Assign([3.0, 4]))
        velocity, rate = paddle.full([2], 1.0), paddle.full([1], RATE)
        return paddle._C_ops.lars_momentum_(
            [weight], [x], [velocity], [rate], None, 0.5, 0.25, [0.125], 0.0, False, 2.0
        )[0]

    step = RATE * 0.25 * 5 / (26 + 0.125 * 5) * (np.array([10, -24]) + 0.125 * np.array([3, 4]))
    assert_close(run_static(build, np.float32([5, -12]))[0], np.array([3, 4]) - 0.5 - step)


def test_model_average_keeps_a_window():
    weight = paddle.create_parameter([2], "float32")
    average = paddle.incubate.ModelAverage(0.5, [weight], min_average_window=2, max_average_window=3)
    for value in range(1, 8):
        weight.set_value(np.float32([value, -value]))
        weight.grad = paddle.zeros([2])
        average.step()
    with average.apply():
        assert weight.tolist() == [6, -6]
