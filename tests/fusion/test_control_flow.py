"""Loops and branches in a predictor: their ops are fused, and their counters are not read back."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

from harness import assert_close, measuring, replays

ROUNDS = 6


class Net(nn.Layer):
    def __init__(self, function):
        super().__init__()
        self.function, self.linear, self.conv = function, nn.Linear(8, 8), nn.Conv2D(16, 16, 3, padding=1)

    def forward(self, x):
        return self.function(self, x)


def decoder(net, x):
    """It stops early, as one for tables or formulas does."""
    states, state = paddle.zeros([ROUNDS, 8]), x[0]
    for i in range(paddle.to_tensor(ROUNDS)):
        state = paddle.tanh(net.linear(state.unsqueeze(0)))[0] * 0.5 + x[1]
        states[i] = state
        if (state > 4).any():
            break
    return states


def row_by_row(net, x):
    """As detectors go through the images of a batch."""
    rows = []
    for i in paddle.arange(paddle.shape(x)[0]):
        rows.append(x[i] * x[i] + x[i : i + 1].sum())
    return paddle.stack(rows)


def by_data(net, x):
    """The position starts as a constant, but the device moves it."""
    at, total = paddle.zeros([], "int64"), x[0]
    for _ in range(paddle.shape(x)[0]):
        at = (x[at].argmax() + at) % 3
        total = total + x[at]
    return total


def counter_in_the_results(net, x):
    count = paddle.zeros([], "int64")
    while count < paddle.shape(x)[0]:
        x = x + x[count] * count.astype("float32")
        count = count + 1
    return x, count


def swapped_and_written(net, x):
    a, b = x + 1, x * 2
    for _ in range(paddle.shape(x)[0]):
        before = paddle.exp(a * 0.01)
        a, b = b, a
        b[0] = 1
        a = a + (before * 3 + b)
    return a, b


def attending(net, x):
    """Its keys are the same in each round."""
    state = x[:1]
    for _ in range(paddle.shape(x)[0]):
        state = F.softmax(state @ (x @ net.linear.weight).T) @ x
    return state


def keys_that_change(net, x):
    keys, total = x + 1, x * 0
    for _ in range(paddle.shape(x)[0]):
        total = total + keys @ net.linear.weight
        keys.scale_(0.5)
    return total


def product_that_is_written(net, x):
    total = x * 0
    for _ in range(paddle.shape(x)[0]):
        total = total + (x @ net.linear.weight).add_(total * 0.1)
    return total


def product_that_is_carried(net, x):
    last, total = x + 1, x * 0
    for _ in range(paddle.shape(x)[0]):
        last[0] = last[0] * 0.5
        total = total + last
        last = x @ net.linear.weight
    return total


def convolved_in_a_branch(net, x):
    image = F.relu(net.conv(x.reshape([1, 1, -1, 8]).tile([1, 16, 1, 1])))
    if x.sum() > 0:
        image = F.relu(net.conv(image)) + image
    return net.conv(image)


def counted(function, folder, shift=0, sizes=(3, ROUNDS)):
    """Checks each run against eager mode, and returns what the last one did."""
    net = Net(function).eval()
    paddle.jit.save(net, str(folder / "net"), [paddle.static.InputSpec([None, 8])])
    config = paddle.inference.Config(str(folder), "net")
    config.enable_custom_device("opencl")
    config.disable_glog_info()
    predictor = paddle.inference.create_predictor(config)
    for seed, rows in enumerate(sizes):
        x = paddle.to_tensor(np.random.default_rng(seed).uniform(-1, 1, (rows, 8)) + shift, "float32")
        expected = paddle.utils.flatten(function(net, x.clone()))
        with measuring() as moved:
            found = predictor.run([x])
        for ours, wanted in zip(found, expected):
            assert ours.place.is_custom_place()
            assert_close(ours, wanted.numpy(), 5e-5)
    return moved


@pytest.mark.parametrize(("shift", "rounds"), [(0, ROUNDS), (9, 1)])
def test_a_decoder_waits_only_to_learn_whether_it_goes_on(shift, rounds, tmp_path):
    moved = counted(decoder, tmp_path, shift)
    assert (moved["read_backs"], moved["launches"]["opencl_matmul"]) == (rounds, rounds)


def test_subscripts_by_a_counter_are_not_read_back(tmp_path):
    assert counted(row_by_row, tmp_path)["read_backs"] == 0


def test_a_counted_loop_is_replayed_for_each_count(tmp_path):
    before = replays()
    counted(row_by_row, tmp_path, sizes=[3, 5] * 3)
    assert replays() == before + 4


def test_a_product_that_never_changes_is_computed_once(tmp_path):
    launches = counted(attending, tmp_path)["launches"]
    assert (launches["opencl_matmul"], launches["matmul"]) == (1, 2 * ROUNDS)


@pytest.mark.parametrize(
    "function",
    [
        by_data,
        counter_in_the_results,
        swapped_and_written,
        keys_that_change,
        product_that_is_written,
        product_that_is_carried,
    ],
)
def test_loops_keep_their_meaning(function, tmp_path):
    counted(function, tmp_path, sizes=[4, 3, 4, 4])


@pytest.mark.parametrize(("shift", "convolutions"), [(1, 3), (-1, 2)])
def test_a_branch_is_fused(shift, convolutions, tmp_path):
    launches = counted(convolved_in_a_branch, tmp_path, shift)["launches"]
    assert (launches["opencl_conv2d"], launches["relu"]) == (convolutions, 0)


def test_a_loops_arguments_are_no_references_into_its_block():
    """Such a one is found again by its address, after the block has freed that."""
    program = paddle.static.Program()
    with paddle.pir_utils.IrGuard(), paddle.static.program_guard(program):
        paddle.static.nn.while_loop(lambda i: i < 3, lambda i: [i + 1], [paddle.zeros([], "int64")])
    loop = program.global_block().ops[-1].as_while_op()
    loop.body().add_kwarg("extra", loop.body().args()[0].type())
    for arguments in (loop.body().args, loop.block_arguments, lambda: list(loop.body().kwargs().values())):
        [first], [second] = arguments(), arguments()
        assert first.is_same(second)
        assert first is not second
