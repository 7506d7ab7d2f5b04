from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

from harness import measuring, needs_two_devices, run_script
from paddle_opencl import _native


def test_stats_count_launches_and_bytes():
    with measuring() as moved:
        x = paddle.to_tensor(np.ones(1024, "float32"))
        (x + x + x).numpy()
    assert (moved["launches"], moved["bytes_to_device"], moved["bytes_to_host"]) == ({"add": 2}, 4096, 4096)
    assert moved["read_backs"] == 1


@pytest.mark.large
@pytest.mark.parametrize(("start", "end"), [(0, 0), (4, 8), (1, 0), (0, 3)])
def test_a_large_read_back_has_every_byte(start, end):
    """PoCL has a kernel do it, if the bytes make whole words."""
    data = np.random.default_rng(0).integers(0, 256, 5 << 20, "uint8")
    x = paddle.to_tensor(data)[start : len(data) - end]
    assert np.array_equal(x.numpy(), data[start : len(data) - end])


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


def test_a_tensor_too_large_for_the_device_is_a_memory_error():
    with pytest.raises(MemoryError):
        paddle.ones([2**40])
    assert paddle.ones([2]).tolist() == [1, 1]


def test_without_float64_arithmetic_says_so():
    finished = run_script("paddle.ones([2], 'float64').exp()", status=1, PADDLE_OPENCL_OVERRIDE="float64=0")
    assert "[exp] this OpenCL device has no float64" in finished.stderr


def test_a_data_loader_with_workers_delivers_to_the_device():
    run_script("""
        class Numbers(paddle.io.Dataset):
            __len__, __getitem__ = lambda self: 8, lambda self, i: np.float32([i])
        batches = list(paddle.io.DataLoader(Numbers(), batch_size=4, num_workers=2))
        assert batches[0].place.is_custom_place() and [batch.sum().item() for batch in batches] == [6, 22]
    """)


@needs_two_devices
def test_visible_devices_picks_among_them():
    script = "assert paddle.device.get_available_custom_device() == ['opencl']; print(paddle.ones([2]).sum().item())"
    assert run_script(script, POCL_DEVICES="pthread pthread", OPENCL_VISIBLE_DEVICES=' "1" ').stdout == "2.0\n"


def test_every_patch_of_paddle_takes_hold():
    patches = dict(_native.table("patches"))
    assert len(patches) >= 12
    assert [feature for feature, holds in patches.items() if holds != "1"] == []


def test_streams_start_no_threads():
    paddle.ones([2]).numpy()
    threads = Path("/proc/self/task")
    before = set(threads.iterdir())
    streams = [paddle.device.Stream() for _ in range(16)]
    assert len(set(threads.iterdir()) - before) < len(streams) // 2
