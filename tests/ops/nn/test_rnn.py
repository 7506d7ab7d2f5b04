import numpy as np
import paddle
import pytest
from paddle import _C_ops
from scipy.special import expit

from harness import Op, assert_close, fixed, has_cpu_style, suite, tracing, values

GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}
SHORT = (4, 1, 3)
PADDING = "the CPU's gradients are wrong for short sequences that start from a state"
TIME, BATCH, INPUTS, HIDDEN = 4, 3, 2, 5


def cell(mode, x, u, h, c):
    if mode == "LSTM":
        i, f, g, o = np.split(x + u, 4, -1)
        c = expit(f) * c + expit(i) * np.tanh(g)
        return expit(o) * np.tanh(c), c
    if mode == "GRU":
        r, z, _ = np.split(expit(x + u), 3, -1)
        return z * h + (1 - z) * np.tanh(x[:, -HIDDEN:] + r * u[:, -HIDDEN:]), c
    return np.tanh(x + u) if mode == "RNN_TANH" else np.maximum(x + u, 0), c


def network(mode, layers, directions, lengths=(4, 4, 4), **rest):
    count, states = layers * directions, 1 + (mode == "LSTM")

    def reference(x, lengths, *arrays):
        initial, matrices, biases = arrays[:states], arrays[states : -2 * count], arrays[-2 * count :]
        finals = []
        for layer in range(layers):
            y = np.zeros((TIME, BATCH, directions, HIDDEN))
            for d, k in enumerate(range(layer * directions, (layer + 1) * directions)):
                h, c = initial[0][k], initial[-1][k]
                for t in range(TIME)[:: -1 if d else 1]:
                    parts = (v @ matrices[2 * k + i].T + biases[2 * k + i] for i, v in enumerate((x[t], h)))
                    live = (t < lengths)[:, None]
                    h, c = np.where(live, cell(mode, *parts, h, c), (h, c))
                    y[t, :, d] = h * live
                finals.append((h, c))
            x = y.reshape(TIME, BATCH, -1)
        return x, *np.swapaxes(finals, 0, 1)[:states]

    def call(x, lengths, *tensors):
        attributes = (0.0, directions == 2, INPUTS, HIDDEN, layers, mode, 0, False)
        y, _, finals = _C_ops.rnn(
            x, list(tensors[:states]), list(tensors[states:]), lengths, paddle.zeros([1], "uint8"), *attributes
        )
        return y, *finals

    width = GATES[mode] * HIDDEN
    sides = [side for k in range(count) for side in (INPUTS if k < directions else directions * HIDDEN, HIDDEN)]
    inputs = [values((TIME, BATCH, INPUTS)), fixed(lengths, "int32"), *[values((count, BATCH, HIDDEN))] * states]
    inputs += [values((width, side), -0.5, 0.5) for side in sides] + [values((width,), -0.5, 0.5)] * (2 * count)
    return Op(f"rnn/{mode}_{min(lengths)}", call, reference, inputs, **rest)


TestNetworks = suite(
    network("LSTM", 2, 2),
    network("GRU", 1, 2),
    network("LSTM", 1, 2, SHORT, dtypes=["float32"], cpu=PADDING),
    network("GRU", 1, 2, SHORT, dtypes=["float32"], cpu=PADDING),
    network("RNN_TANH", 2, 1, SHORT, dtypes=["float32"]),
    network("RNN_RELU", 1, 1, dtypes=["float32"]),
)


def test_dropout_between_layers_is_the_same_in_both_passes():
    layer = paddle.nn.SimpleRNN(1, 1, 2, dropout=0.5, activation="relu")
    for name, weight in layer.named_parameters():
        weight.set_value(np.full(weight.shape, "weight_ih" in name, "float32"))
    x = paddle.ones([2000, 1, 1])
    x.stop_gradient = False
    y = layer(x)[0]
    assert set(y.numpy().ravel()) == {0, 2}
    assert y.mean().item() == pytest.approx(1, abs=0.1)
    assert_close(paddle.grad(y, x)[0], y.numpy())
    assert_close(layer.eval()(x)[0], x.numpy())


def test_a_time_step_takes_one_product_and_one_map_each_way():
    def launches(steps):
        with tracing() as trace:
            model(paddle.ones([2, steps, 8]))[0].sum().backward()
        return sum(count for name, count in trace.items() if name.startswith("rnn"))

    model = paddle.nn.LSTM(8, 8, direction="bidirect")
    assert launches(12) - launches(6) <= 6 * 4


@pytest.mark.engine
@pytest.mark.large
@pytest.mark.parametrize("kind", [paddle.nn.LSTM, paddle.nn.GRU, paddle.nn.SimpleRNN])
def test_a_wide_cell_adds_up_the_parts_of_its_product(kind):
    layer, x, lengths = kind(4, 256, direction="bidirect"), paddle.rand([3, 5, 4]), paddle.to_tensor([5, 2, 4])
    with tracing() as trace:
        y = layer(x, sequence_length=lengths)[0]
    assert trace["rnn/reduce"] == (0 if has_cpu_style else 5)
    within = (paddle.arange(5) < lengths[:, None]).astype("float32")[..., None]
    assert_close(y, (layer[0](x, sequence_length=lengths)[0] * within).numpy(), 2e-5)  # its cells, in plain ops


def test_ctc_takes_no_launch_for_a_time_step():
    def launches(steps):
        labels, lengths = paddle.ones([2, 2], "int32"), paddle.full([2], 2, "int64")
        with tracing() as trace:
            paddle.nn.functional.ctc_loss(paddle.ones([steps, 2, 3]), labels, lengths * 2, lengths)
        return trace["warpctc/ctc"], trace["warpctc/map"]

    assert launches(5) == launches(9) == (1, launches(5)[1])
