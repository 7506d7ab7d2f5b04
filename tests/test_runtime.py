from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

from harness import measuring, needs_two_devices, run_script


def chain(seed):
    x = paddle.to_tensor(np.random.default_rng(seed).standard_normal((40, 40), "float32"))
    for _ in range(50):
        x = F.softmax(x @ x) + x * 0.5
    return x


def test_stats_count_launches_and_bytes():
    with measuring() as moved:
        x = paddle.to_tensor(np.ones(1024, "float32"))
        (x + x + x).numpy()
    assert (moved["launches"], moved["bytes_to_device"], moved["bytes_to_host"]) == ({"add": 2}, 4096, 4096)


def test_a_new_size_builds_no_program():
    def run(batch, height, width):
        x = F.conv2d(paddle.ones([batch, 8, height, width]), paddle.ones([16, 8, 3, 3]), paddle.ones([16]), padding=1)
        x = F.conv2d(F.hardswish(x), paddle.ones([16, 1, 3, 3]), stride=2, groups=16)
        F.softmax(F.max_pool2d(x, 2) * F.adaptive_avg_pool2d(x, 1))

    run(2, 48, 100)
    with measuring() as moved:
        for size in [(1, 48, 133), (5, 48, 320), (3, 31, 77)]:
            run(*size)
    assert moved["program_builds"] + moved["program_loads"] == 0


def test_programs_are_cached_across_processes_and_damage_costs_only_a_build(tmp_path):
    def builds():
        script = """
            import paddle_opencl
            assert paddle.ones([3]).exp().sum() > 8
            print(paddle_opencl.stats()["program_builds"])
        """
        return int(run_script(script, PADDLE_OPENCL_CACHE_DIR=tmp_path / "my cache").stdout)

    assert builds() > 1
    assert builds() == 0
    victim = next((tmp_path / "my cache").iterdir())
    victim.write_bytes(victim.read_bytes()[:-100])
    assert builds() == 1


def test_threads_get_the_results_of_one_thread():
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda seed: chain(seed).numpy(), range(16)))
    np.testing.assert_array_equal(results, [chain(seed).numpy() for seed in range(16)])


def test_a_stream_waits_for_another_streams_event():
    first, second = paddle.device.Stream(), paddle.device.Stream()
    with paddle.device.stream_guard(first):
        x = chain(0)
        done = first.record_event()
    second.wait_event(done)
    with paddle.device.stream_guard(second):
        y = x + x
    second.synchronize()
    assert done.query()
    np.testing.assert_array_equal(y.numpy(), 2 * chain(0).numpy())


def test_a_tensor_too_large_for_the_device_is_a_memory_error():
    with pytest.raises(MemoryError):
        paddle.ones([2**40])
    assert paddle.ones([2]).tolist() == [1, 1]


def test_without_float64_arithmetic_says_so():
    finished = run_script("paddle.ones([2], 'float64').exp()", status=1, PADDLE_OPENCL_OVERRIDE="float64=0")
    assert "[exp] this OpenCL device has no float64" in finished.stderr


def test_a_forked_child_gets_an_error_and_can_use_the_cpu():
    finished = run_script("""
        import os, sys
        x = paddle.ones([2])
        if os.fork() == 0:
            try:
                x + x
            except Exception as error:
                print(error)
            paddle.set_device("cpu")
            sys.exit(int(paddle.ones([7]).sum()))
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7 and (x + x).tolist() == [2, 2]
    """)
    assert "cannot be used after a fork" in finished.stdout


def test_a_data_loader_with_workers_delivers_to_the_device():
    run_script("""
        class Numbers(paddle.io.Dataset):
            __len__, __getitem__ = lambda self: 8, lambda self, i: np.float32([i])
        batches = list(paddle.io.DataLoader(Numbers(), batch_size=4, num_workers=2))
        assert batches[0].place.is_custom_place() and [batch.sum().item() for batch in batches] == [6, 22]
    """)


def test_exit_with_queued_work_keeps_the_status():
    run_script("x = paddle.ones([512, 512])\nfor _ in range(200): x = x + x\nraise SystemExit(3)", status=3)


@needs_two_devices
def test_visible_devices_picks_among_them():
    script = "assert paddle.device.get_available_custom_device() == ['opencl']; print(paddle.ones([2]).sum().item())"
    assert run_script(script, POCL_DEVICES="pthread pthread", OPENCL_VISIBLE_DEVICES=' "1" ').stdout == "2.0\n"
