"""A driver that fails, through the shim in tests/faults, and cache folders that misbehave."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import run_script
from harness.faults import PLAN, SHIM, preloading

TESTS = Path(__file__).parent


def test_injected_faults():
    command = [sys.executable, "-m", "pytest", "--quiet", "--tb=short", TESTS / "injected.py"]
    finished = subprocess.run(command, env=os.environ | SHIM, capture_output=True, text=True, timeout=600)
    assert finished.returncode == 0, finished.stdout + finished.stderr


@pytest.mark.parametrize(
    "broken",
    [
        "*",
        "clFinish clEnqueueWriteBuffer clEnqueueReadBuffer",  # Intel after a hang: markers and launches are still taken
        "event clEnqueueWriteBuffer clEnqueueReadBuffer",  # Rusticl after a failed command: clFinish succeeds too
    ],
)
def test_a_lost_device_fails_every_use_and_lets_the_process_end(broken):
    body = f"""
x = paddle.ones([4]) + 1
plan(b"{broken}", -5, 0, 10**9)
for work in [paddle.device.synchronize, lambda: x + x, x.numpy, lambda: paddle.ones([2**22]), x.exp]:
    try:
        work()
    except OSError as error:
        print(str(error).splitlines()[0])
paddle.set_device("cpu")
raise SystemExit(int(paddle.ones([7]).sum()))
"""
    lines = run_script(PLAN + body, status=7, **SHIM).stdout.splitlines()
    assert ["opencl:0 is lost" in line for line in lines] == [True] * 5
    assert "[add]" in lines[1]


def test_a_driver_that_allocates_lazily_is_asked_at_once():
    body = """
x = paddle.ones([4])
plan(b"clEnqueueFillBuffer", -4, 0, 10**9)
try:
    paddle.empty([2**22])
except MemoryError:
    plan(b"", 0, 0, 0)
    paddle.ones([2**20])
    plan(b"clCreateCommandQueue", -30, 0, 10**9)  # one queue serves them all
    y = paddle.ones([2**22])
    plan(b"", 0, 0, 0)
    print(y[-1].item(), x.tolist())
"""
    assert run_script(PLAN + body, PADDLE_OPENCL_OVERRIDE="shape=gpu", **SHIM).stdout == "1.0 [1.0, 1.0, 1.0, 1.0]\n"


LIMITED = """
import ctypes
ctypes.CDLL(None).opencl_faults_limit(*map(ctypes.c_size_t, {}))
from paddle.nn.functional import scaled_dot_product_attention
import paddle_opencl
a = np.random.default_rng(0).integers(-3, 4, (200, 130)).astype("float32")
x = paddle.to_tensor(a)
np.testing.assert_array_equal(x.add_(x).numpy(), 2 * a)
np.testing.assert_array_equal(x.sum(1).numpy(), 2 * a.sum(1))
np.testing.assert_array_equal(x.T.contiguous().numpy(), 2 * a.T)
np.testing.assert_array_equal((x @ x.T).numpy(), 4 * a @ a.T)
np.testing.assert_array_equal((x[:1] @ x.T).numpy(), 4 * a[:1] @ a.T)
heads = x[:, :128].reshape([4, 50, 8, 16])
found = scaled_dot_product_attention(heads * 0, heads, heads).numpy()
np.testing.assert_allclose(found[:, 0], heads.numpy().mean(1), atol=1e-5)
"""


@pytest.mark.full
def test_kernels_with_registers_for_only_small_groups():
    run_script(LIMITED.format([64, 2**40]), PADDLE_OPENCL_OVERRIDE="shape=gpu", **SHIM)
    error = run_script(LIMITED.format([32, 2**40]), status=1, PADDLE_OPENCL_OVERRIDE="shape=gpu", **SHIM).stderr
    assert "[add] opencl:0 cannot run this kernel in work-groups of 64" in error


def test_long_launches_are_cut_up_for_a_watchdog():
    script, small = LIMITED.format([2**40, 128]), {"POCL_MAX_PTHREAD_COUNT": 2, **SHIM}
    run_script(script, status=1, PADDLE_OPENCL_OVERRIDE="shape=gpu,work_group=64", **small)
    run_script(script, PADDLE_OPENCL_OVERRIDE="shape=gpu,work_group=64,launch_work=1024", **small)


@pytest.mark.full
def test_division_is_exact_where_the_device_multiplies_by_a_reciprocal():
    script = """
        import paddle_opencl
        n = np.arange(1, 201, dtype="float32")
        whole, by = (np.ascontiguousarray(each) for each in np.broadcast_arrays(n[:, None], n))
        x, y = paddle.to_tensor(whole * by), paddle.to_tensor(by)
        own = paddle_opencl.kernel("kernel void f(global float* x, global const float* y) "
                                   "{ size_t i = get_global_id(0); x[i] = x[i] / y[i]; }", "f")
        plain = x.clone()
        own(plain, y, global_size=[x.size])
        assert (plain.numpy() != whole).sum() > 1000, "the device divides exactly"

        np.testing.assert_array_equal((x / y).numpy(), whole)
        np.testing.assert_array_equal((y * y).sqrt().numpy(), by)
        assert all(paddle.ones([size]).mean().item() == 1 for size in (41, 47, 55, 61))
        assert paddle.nn.functional.avg_pool1d(paddle.ones([1, 1, 82]), 41).tolist() == [[[1, 1]]]
        np.testing.assert_array_equal(paddle.to_tensor(n / 100 + 0.001).round(2).numpy(), n / 100)
        special = np.float32([0, 1, -np.inf, np.nan, 1e30, 1e-30])
        with np.errstate(all="ignore"):
            found = paddle.to_tensor(special[:, None]) / paddle.to_tensor(special)
            np.testing.assert_allclose(found.numpy(), special[:, None] / special, 2e-7)

        image, box = np.random.default_rng(0).random((1, 1, 30, 30), "float32"), np.float32([[0, 0, 21, 21]])
        def pooled(place):
            tensors = (paddle.to_tensor(each, place=place) for each in (image, box, np.int32([1])))
            return paddle.vision.ops.roi_align(*tensors, 7).numpy()
        np.testing.assert_allclose(pooled("opencl"), pooled("cpu"), 1e-5)
    """
    run_script(script, **preloading("inexact_division"))


def test_allocation_waits_for_launches_that_hold_freed_memory():
    """At most 140 MB is alive at a time."""
    script = """
        import resource
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
        for i in range(1, 300):
            x = paddle.ones([i * 40000])
            y = x + x
        assert y[0].item() == 2
    """
    run_script(script, POCL_MEMORY_LIMIT=1, POCL_MAX_PTHREAD_COUNT=2)


def test_a_tensor_above_the_buffer_limit_is_refused_with_both_sizes():
    error = run_script("paddle.ones([2**20])", status=1, PADDLE_OPENCL_OVERRIDE="buffer=2000000").stderr
    assert "MemoryError" in error
    assert "4194304 bytes is above the limit of 2000000 bytes" in error


def builds(folder, prepare="", **environment):
    """Checks a result, and returns how many programs that built."""
    script = f"""
        import paddle_opencl
        {prepare}
        assert (paddle.to_tensor([1.0, -2.0]).abs() * 3).tolist() == [3, 6]
        print(paddle_opencl.stats()["program_builds"])
    """
    return int(run_script(script, PADDLE_OPENCL_CACHE_DIR=folder, **environment).stdout)


def test_four_processes_fill_one_private_cache(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(builds, [tmp_path / "my cache"] * 4)) == 2
    assert builds(tmp_path / "my cache") == 0
    files = list((tmp_path / "my cache").iterdir())
    assert [each.stat().st_mode & 0o777 for each in [tmp_path / "my cache", *files]] == [0o700, 0o600, 0o600]


def test_a_build_that_loses_a_race_in_pocls_own_cache_is_repeated(tmp_path):
    fail_twice = 'import ctypes; ctypes.CDLL(None).opencl_faults_plan(b"clBuildProgram", -11, 0, 2)'
    log = "Device cpu failed to build the program"
    assert builds(tmp_path, fail_twice, OPENCL_FAULTS_LOG=log, PADDLE_OPENCL_OVERRIDE="builders=1", **SHIM) == 2


def test_a_truncated_or_stale_file_costs_only_a_build(tmp_path):
    builds(tmp_path)
    first, second = tmp_path.iterdir()
    whole = first.read_bytes()
    first.write_bytes(whole[:-100])
    assert builds(tmp_path) == 1
    second.write_bytes(whole)  # sound, but of another program
    assert builds(tmp_path) == 1


def test_a_cache_that_cannot_be_written_stops_nothing(tmp_path):
    (tmp_path / "file").touch()
    assert builds(tmp_path / "file" / "cache") == 2  # unlike permissions, this stops root too


def test_a_cached_binary_that_the_driver_refuses_is_rebuilt(tmp_path):
    assert builds(tmp_path) == 2
    assert (
        builds(tmp_path, 'import ctypes; ctypes.CDLL(None).opencl_faults_plan(b"clBuildProgram", -11, 0, 2)', **SHIM)
        == 1
    )
