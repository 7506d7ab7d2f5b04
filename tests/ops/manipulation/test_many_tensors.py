"""Ops on many tensors, whose launches join."""

import numpy as np
import paddle
import pytest

from harness import assert_close, assert_same, measuring, to_tensor, tracing

pytestmark = pytest.mark.engine

SIZES = [1445 if i % 16 == 1 else 2 + 3 * i for i in range(40)]  # a few take several work-groups


def arrays(seed):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(size).astype("float32") for size in SIZES]


def parameters():
    made = [paddle.create_parameter([size], "float32") for size in SIZES]
    for each, start, gradient in zip(made, arrays(0), arrays(1)):
        each.set_value(start)
        each.grad = to_tensor(gradient)
    return made


def launches(trace):
    return sum(count for name, count in trace.items() if not name.startswith("MEMCPY"))


@pytest.mark.parametrize("kind", [paddle.optimizer.Momentum, paddle.optimizer.AdamW])
@pytest.mark.quick
def test_an_optimizer_gives_the_bits_of_one_launch_each_in_a_few(kind):
    together, apart = parameters(), parameters()
    optimizer, alone = kind(0.1, parameters=together), [kind(0.1, parameters=[each]) for each in apart]
    optimizer.step()
    with tracing() as trace:
        optimizer.step()
    for each in alone * 2:
        each.step()
        paddle.device.synchronize()
    assert launches(trace) <= 4
    for ours, expected in zip(together, apart):
        assert_same(ours, expected.numpy())


def test_clipping_by_the_global_norm_takes_a_few_launches():
    pairs = [(each, each.grad) for each in parameters()]
    with tracing() as trace:
        clipped = paddle.nn.ClipGradByGlobalNorm(1.0)(pairs)
    assert launches(trace) < len(SIZES) / 2
    assert_close(paddle.concat([g for _, g in clipped]), (whole := np.concatenate(arrays(1))) / np.linalg.norm(whole))


@pytest.mark.parametrize("last", [1, np.inf])
def test_unscaling_takes_a_few_launches(last):
    given = arrays(0)
    given[17][-1] = last
    tensors, scale = [to_tensor(each) for each in given], paddle.to_tensor([4.0])
    with tracing() as trace:
        _, found = paddle._C_ops.check_finite_and_unscale_(tensors, scale)
    assert launches(trace) <= 4
    assert found.item() == np.isinf(last)
    assert_same(paddle.concat(tensors), np.concatenate(given) / 4)


def test_joining_splitting_and_adding_take_a_few_launches():
    rows = np.arange(40 * 6, dtype="float32").reshape(40, 2, 3)
    tensors = [to_tensor(each) for each in rows]
    with tracing() as trace:
        stacked, total = paddle.stack(tensors, 1), paddle.add_n(tensors)
        parts = paddle.unstack(stacked, 1)
    assert launches(trace) <= 10
    assert_same(stacked, rows.swapaxes(0, 1))
    assert_same(paddle.concat(parts, 1), np.concatenate(rows, 1))
    assert_same(total, rows.sum(0))


def test_launches_that_depend_on_each_other_keep_their_order():
    x, two = paddle.ones([5]), paddle.to_tensor(2.0)
    kept = []
    for _ in range(6):
        kept += [x * two for _ in range(5)]
        x.multiply_(two)
    assert paddle.stack(kept)[:, 0].tolist() == np.repeat(2.0 ** np.arange(1, 7), 5).tolist()


@pytest.mark.large
def test_memory_outlives_a_launch_that_waits():
    two = paddle.to_tensor(2.0)
    inputs = [paddle.full([300_000], float(i)) for i in range(5)]
    results = [each * two for each in inputs]
    del inputs
    paddle.device.empty_cache()
    assert [each[-1].item() for each in results] == [0, 2, 4, 6, 8]


@pytest.mark.parametrize("skip", [False, True])
def test_a_skip_flag_on_the_device_is_not_read_back(skip):
    weight, first, second = paddle.ones([3]), paddle.zeros([3]), paddle.zeros([3])
    powers = [paddle.to_tensor([0.5], place="cpu") for _ in range(2)]
    given = [weight, paddle.ones([3]), paddle.to_tensor([0.25]), first, second, None, *powers, None]
    flag = paddle.to_tensor([skip])
    with measuring() as moved:
        paddle._C_ops.adam_(*given, flag, 0.5, 0.5, 0.0, False, 1000, False, False, False)
    assert moved["bytes_to_host"] == 0
    assert_close(weight, np.full(3, 1 if skip else 0.75))
    assert [first[0].item(), powers[0].item()] == ([0, 0.5] if skip else [0.5, 0.25])
