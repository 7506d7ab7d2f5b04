"""A predictor replays its run once it meets the same shapes again."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
import pytest
from paddle import nn

from harness import assert_close, measuring, replays, run_script, to_numpy

RNG = np.random.default_rng(0)


class Net(nn.Layer):
    def __init__(self, last=lambda y: y.reshape([paddle.shape(y)[0], -1]).cumsum(1)):
        super().__init__()
        self.body, self.last = nn.Sequential(nn.Conv2D(3, 8, 3), nn.ReLU(), nn.Conv2D(8, 3, 1)), last

    def forward(self, x):
        y = self.body(x)
        return self.last(y), y.abs().mean()


@pytest.fixture
def predictor_for(tmp_path):
    def make(net, without=""):
        paddle.jit.save(net.eval(), str(tmp_path / "net"), [paddle.static.InputSpec([None, 3, None, None])])
        config = paddle.inference.Config(str(tmp_path / "net.json"), str(tmp_path / "net.pdiparams"))
        config.enable_custom_device("opencl")
        config.disable_glog_info()
        config.delete_pass(without)
        return paddle.inference.create_predictor(config)

    return make


def run(predictor, x):
    predictor.get_input_handle("x").copy_from_cpu(x)
    predictor.run()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]


def count_replays(net, predictor, sides):
    before = replays()
    for side in sides:
        x = RNG.standard_normal([2, 3, side, 7]).astype("float32")
        for found, expected in zip(run(predictor, x), net(paddle.to_tensor(x))):
            assert_close(found, to_numpy(expected))
    return replays() - before


def test_each_shape_replays_from_its_second_run(predictor_for):
    net = Net()
    assert count_replays(net, predictor_for(net), [5, 5, 9, 5, 9, 9, 6, 5]) == 5


def test_the_oldest_of_many_shapes_is_forgotten(predictor_for):
    net = Net()
    assert count_replays(net, predictor_for(net), [3, 3, *range(4, 21), 3]) == 1


def test_tensors_of_the_caller_stay_the_callers(predictor_for):
    net = Net()
    predictor, inputs = predictor_for(net), [paddle.randn([1, 3, 6, 6]) for _ in range(4)]
    expected, before = [to_numpy(net(x)[0]) for x in inputs], replays()
    outputs = [predictor.run([x])[0] for x in inputs]
    assert replays() - before == 3
    for x, output, right in zip(inputs, outputs, expected):
        assert_close(to_numpy(output), right)
        assert_close(to_numpy(net(x)[0]), right)


def test_uploads_and_the_callers_tensors_take_turns(predictor_for):
    """A replay reads an upload where it lies, so that storage must never be the caller's."""
    net = Net()
    predictor, inputs = predictor_for(net), [paddle.randn([2, 3, side, 7]) for side in (9, 9, 5, 5, 9)]
    originals = [to_numpy(x) for x in inputs]
    assert count_replays(net, predictor, [5, 5, 5]) == 2
    for x in inputs:
        predictor.get_input_handle("x").share_external_data(x)
        predictor.run()
        assert_close(predictor.get_output_handle(predictor.get_output_names()[1]).copy_to_cpu(), to_numpy(net(x)[1]))
    predictor.run([paddle.randn([2, 3, 9, 7])])
    assert count_replays(net, predictor, [5, 9, 12, 12, 5, 9]) == 5
    assert all(np.array_equal(to_numpy(x), original) for x, original in zip(inputs, originals))


def test_a_result_that_is_kept_late_stays_as_it_is(predictor_for):
    """Until then, the results lay in the predictor's own storage."""
    net = Net()
    predictor, x = predictor_for(net), paddle.randn([2, 3, 5, 7])
    assert count_replays(net, predictor, [5, 5, 9, 9, 5]) == 3
    part = predictor.run([x])[0][1:]
    assert count_replays(net, predictor, [9, 5, 9, 5]) == 4
    assert_close(to_numpy(part), to_numpy(net(x)[0][1:]))


def test_a_result_outlives_its_predictor(predictor_for):
    net = Net()
    predictor, x = predictor_for(net), paddle.randn([2, 3, 5, 7])
    count_replays(net, predictor, [5, 5])
    result = predictor.run([x])[0]
    del predictor
    count_replays(net, predictor_for(net), [5, 5, 5])
    assert_close(to_numpy(result), to_numpy(net(x)[0]))


def test_a_dropped_result_waits_for_its_reader_on_another_stream(predictor_for):
    net, side = Net(), paddle.device.Stream()
    predictor, inputs, found = predictor_for(net), [paddle.randn([2, 3, 5, 7]) for _ in range(5)], []
    for x in inputs:
        result = predictor.run([x])[0]
        paddle.device.synchronize()
        with paddle.device.stream_guard(side):
            found.append(result + 0)
        del result
    paddle.device.synchronize()
    for x, result in zip(inputs, found):
        assert_close(to_numpy(result), to_numpy(net(x)[0]))


def test_ops_are_counted_as_before(predictor_for):
    predictor, counts = predictor_for(Net()), []
    for _ in range(3):
        with measuring() as moved:
            run(predictor, np.ones([1, 3, 5, 5], "float32"))
        counts.append(moved["launches"])
    assert counts[0] == counts[1] == counts[2]


def test_random_numbers_are_fresh(predictor_for):
    predictor, before = predictor_for(Net(lambda y: y + paddle.rand([1]))), replays()
    sums = {run(predictor, np.ones([1, 3, 5, 5], "float32"))[0].sum() for _ in range(4)}
    assert (len(sums), replays() - before) == (4, 3)


def test_no_replay_with_a_size_that_depends_on_data(predictor_for):
    net = Net(lambda y: paddle.masked_select(y, y > 0))
    assert count_replays(net, predictor_for(net), [5] * 3) == 0


def test_no_replay_without_its_pass(predictor_for):
    net = Net()
    assert count_replays(net, predictor_for(net, "opencl_replay_pass"), [5] * 3) == 0


def test_no_replay_with_a_hook(predictor_for):
    net, seen = Net(), []
    predictor = predictor_for(net)
    predictor.register_output_hook(lambda *what: seen.append(what[0]))
    assert count_replays(net, predictor, [5] * 3) == 0
    assert seen[: len(seen) // 3] * 3 == seen != []


@pytest.mark.large
def test_no_replay_beyond_the_bound_on_memory(predictor_for):
    def last(y):
        wide = [paddle.arange(15_000_000 + i, dtype="float32").flip(0) * y.max() for i in range(5)]
        return paddle.stack([paddle.dot(each[:9], wide[-1][:9]) for each in wide]).sign()

    net = Net(last)
    assert count_replays(net, predictor_for(net), [5] * 3) == 0


def test_clones_replay_in_threads(predictor_for):
    net = Net()
    first, inputs = predictor_for(net), RNG.standard_normal([3, 20, 1, 3, 5, 5]).astype("float32")
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda each, xs: [run(each, x)[0] for x in xs], [first, first.clone(), first.clone()], inputs)
    assert_close(np.reshape(list(found), [60, -1]), to_numpy(net(paddle.to_tensor(inputs.reshape([60, 3, 5, 5])))[0]))


@pytest.mark.parametrize("old_ir", [False, True], ids=["by default", "old IR asked for"])
def test_a_pdmodel_is_fused_and_replayed(old_ir, tmp_path):
    save = f"""
        net = paddle.nn.Sequential(paddle.nn.Conv2D(3, 8, 3, bias_attr=False), paddle.nn.ReLU()).eval()
        net[0].weight.set_value(np.ones([8, 3, 3, 3], "float32"))
        paddle.jit.save(net, "{tmp_path}/old", [paddle.static.InputSpec([None, 3, 5, 5], name="x")])
    """
    run_script(save, FLAGS_enable_pir_api=0)
    config = paddle.inference.Config(str(tmp_path / "old.pdmodel"), str(tmp_path / "old.pdiparams"))
    config.enable_custom_device("opencl")
    if old_ir:
        config.enable_new_ir(False)
    predictor, before = paddle.inference.create_predictor(config), replays()
    with measuring() as moved:
        for _ in range(2):
            assert_close(run(predictor, np.ones([1, 3, 5, 5], "float32"))[0], np.full([1, 8, 3, 3], 27, "float32"))
    assert ("relu" in moved["launches"], replays() - before) == ((True, 0) if old_ir else (False, 1))
