"""A driver that fails, through the shim in tests/faults, and cache folders that misbehave."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import run_script

TESTS = Path(__file__).parent
SHIM = {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {TESTS.parent}/build/develop/libopencl_faults.so"}
PLAN = "import ctypes; plan = ctypes.CDLL(None).opencl_faults_plan\n"


def test_injected_faults():
    command = [sys.executable, "-m", "pytest", "--quiet", "--tb=short", TESTS / "faults/injected.py"]
    finished = subprocess.run(command, env=os.environ | SHIM, capture_output=True, text=True, timeout=600)
    assert finished.returncode == 0, finished.stdout + finished.stderr


def test_a_lost_device_fails_every_use_and_lets_the_process_end():
    body = """
x = paddle.ones([4]) + 1
plan(b"*", -5, 0, 10**9)
for work in [lambda: x + x, x.numpy, lambda: paddle.ones([2**22]), paddle.device.synchronize, x.exp]:
    try:
        work()
    except OSError as error:
        print(str(error).splitlines()[0])
paddle.set_device("cpu")
raise SystemExit(int(paddle.ones([7]).sum()))
"""
    lines = run_script(PLAN + body, status=7, **SHIM).stdout.splitlines()
    assert ["opencl:0 is lost" in line for line in lines] == [True] * 5
    assert "[add]" in lines[0]


def test_a_driver_that_allocates_lazily_is_asked_at_once():
    body = """
x = paddle.ones([4])
plan(b"clEnqueueMigrateMemObjects", -4, 0, 10**9)
try:
    paddle.empty([2**22])
except MemoryError:
    plan(b"", 0, 0, 0)
    print(paddle.ones([2**22])[-1].item(), x.tolist())
"""
    assert run_script(PLAN + body, PADDLE_OPENCL_OVERRIDE="shape=gpu", **SHIM).stdout == "1.0 [1.0, 1.0, 1.0, 1.0]\n"


def test_a_tensor_above_the_buffer_limit_is_refused_with_both_sizes():
    error = run_script("paddle.ones([2**20])", status=1, PADDLE_OPENCL_OVERRIDE="buffer=2000000").stderr
    assert "MemoryError" in error
    assert "4194304 bytes is above the limit of 2000000 bytes" in error


def builds(folder, prepare=""):
    """Checks a result, and returns how many programs that built."""
    script = f"""
        import paddle_opencl
        {prepare}
        assert (paddle.to_tensor([1.0, -2.0]).abs() * 3).tolist() == [3, 6]
        print(paddle_opencl.stats()["program_builds"])
    """
    return int(run_script(script, PADDLE_OPENCL_CACHE_DIR=folder).stdout)


def test_four_processes_fill_one_private_cache(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(builds, [tmp_path / "my cache"] * 4)) == 2
    assert builds(tmp_path / "my cache") == 0
    files = list((tmp_path / "my cache").iterdir())
    assert [each.stat().st_mode & 0o777 for each in [tmp_path / "my cache", *files]] == [0o700, 0o600, 0o600]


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
