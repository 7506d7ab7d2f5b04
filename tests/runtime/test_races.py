"""The check for races, the shim that delays a queue, and what they watch over: work on several streams."""

import pytest

from harness import run_script
from harness.faults import preloading

CHECKED = {"PADDLE_OPENCL_CHECK_ORDER": 1}
DELAYED = preloading("opencl_delays")
# The second stream reads what the first writes.
HAND_OVER = """
    first, second = paddle.device.Stream(), paddle.device.Stream()
    def hand_over(number, order):
        with paddle.device.stream_guard(first):
            x.fill_(number)
        order()
        with paddle.device.stream_guard(second):
            y = x + 0
        started.record(second)
        paddle.device.synchronize()
        return y.item()
    x, started = paddle.zeros([1]), paddle.device.Event()
    hand_over(0, paddle.device.synchronize)
"""


def test_the_check_names_a_race_and_knows_each_way_to_avoid_it():
    body = """
    through_a_third = lambda third=paddle.device.Stream(): (third.wait_stream(first), second.wait_stream(third))
    waits = [first.synchronize, lambda: first.record_event().synchronize(), lambda: second.wait_stream(first)]
    print([hand_over(i, order) for i, order in enumerate([*waits, through_a_third])])
    hand_over(9, lambda: second.wait_event(paddle.device.Event()))
    """
    finished = run_script(HAND_OVER + body, status=1, **CHECKED)
    assert finished.stdout.strip() == "[0.0, 1.0, 2.0, 3.0]"
    assert "a race: scale reads 4 bytes that fill writes on another stream" in finished.stderr


def test_the_delays_turn_that_race_into_wrong_answers():
    body = """
    flushed = paddle.device.Event()
    print(sum(hand_over(i, lambda: flushed.record(first)) != i for i in range(1, 200)))
    """
    assert int(run_script(HAND_OVER + body, PADDLE_OPENCL_CHECK_ORDER=0, **DELAYED).stdout) > 10


def test_a_block_is_not_used_again_while_another_stream_needs_it():
    body = """
        streams, results = [paddle.device.current_stream(), paddle.device.Stream(), paddle.device.Stream()], []
        for i in range(60):
            with paddle.device.stream_guard(streams[i % 3]):
                results.append(paddle.to_tensor(np.full(64, i, "float32")) * 2 + paddle.ones([64]))
        paddle.device.synchronize()
        assert [set(each.tolist()) for each in results] == [{2 * i + 1} for i in range(60)]
    """
    run_script(body, **CHECKED, **DELAYED)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_data_loader_races_with_nothing(workers):
    body = f"""
        rows = [np.full(64, i, "float32") for i in range(40)]
        sums = [(batch * 2).sum() for batch in paddle.io.DataLoader(rows, batch_size=2, num_workers={workers})]
        assert paddle.stack(sums).tolist() == [128 * (4 * i + 1) for i in range(20)]
    """
    run_script(body, **CHECKED, **DELAYED)
