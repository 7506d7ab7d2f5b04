import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from harness import needs_two_devices, run_script
from harness.ranks import LOOPBACK, free_endpoints, run_ranks

TESTS = Path(__file__).parent
TWO_DEVICES = {"POCL_DEVICES": "pthread pthread"}


def script(body):
    return ["-c", "import os, time, paddle, paddle.distributed as dist\n" + textwrap.dedent(body)]


@pytest.mark.parametrize(("name", "count"), [("collectives", 3), ("training", 2)])
@pytest.mark.quick
def test_on_every_rank(name, count, request, tmp_path, launched):
    options = ["--quiet", "--exitfirst", "--tb=short", "-p", "no:cacheprovider", f"--launched={tmp_path}/launched"]
    options += [each for each in ("--full", "--quick") if request.config.getoption(each)]
    ranks = run_ranks(["-m", "pytest", *options, str(TESTS / f"ranks/{name}.py")], count)
    assert [status for status, _ in ranks] == [0] * count, "\n".join(output for _, output in ranks)
    launched.update((tmp_path / "launched").read_text().split())


def test_the_example_under_the_launcher(tmp_path):
    launcher = [
        "-m",
        "paddle.distributed.launch",
        "--host=127.0.0.1",
        f"--master={free_endpoints(1)[0]}",
        "--devices=0,0",
    ]
    command = [sys.executable, *launcher, str(TESTS.parents[1] / "examples/data_parallel.py")]
    finished = subprocess.run(
        command, env=os.environ | LOOPBACK, cwd=tmp_path, capture_output=True, text=True, timeout=600
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "2 ranks;" in finished.stdout


@needs_two_devices
def test_run_check_on_two_devices():
    assert "works well on 2 opencl" in run_script("paddle.utils.run_check()", **TWO_DEVICES, **LOOPBACK).stdout.lower()


@needs_two_devices
def test_tensors_move_between_devices_and_do_not_mix():
    body = """
        x = paddle.to_tensor([1.0, 2.0]) * 2
        paddle.set_device("opencl:1")
        y = x.to("opencl:1") + paddle.ones([2])
        assert y.place.custom_device_id() == 1 and y.tolist() == y.to("opencl:0").tolist() == [3, 5]
        x + y
    """
    assert "but the op runs on opencl:" in run_script(body, status=1, **TWO_DEVICES).stderr


LATE = """
    dist.init_parallel_env()
    for _ in range(2):  # the first makes the connections
        time.sleep({} * dist.get_rank())
        x = paddle.ones([3])
        dist.all_reduce(x)
        assert x.tolist() == [2, 2, 2]
"""


@pytest.mark.parametrize("seconds", [2, pytest.param(65, marks=pytest.mark.full)])
def test_a_late_rank_is_waited_for(seconds):
    ranks = run_ranks(script(LATE.format(seconds)))
    assert [status for status, _ in ranks] == [0, 0], ranks


@pytest.mark.parametrize(
    ("limit", "message"),
    [(1, "PADDLE_OPENCL_COMM_TIMEOUT sets that limit"), ("1 hour", "PADDLE_OPENCL_COMM_TIMEOUT has '1 hour'")],
)
def test_the_limit_can_be_set(limit, message):
    status, output = run_ranks(script(LATE.format(4)), PADDLE_OPENCL_COMM_TIMEOUT=limit)[0]
    assert status == 1
    assert message in output


def test_a_rank_that_dies_fails_the_others():
    body = """
        dist.init_parallel_env()
        x = paddle.ones([3])
        for step in range(4):
            dist.all_reduce(x)
            x.numpy()
            if step == dist.get_rank() == 1:
                os.kill(os.getpid(), 9)
    """
    status, output = run_ranks(script(body), timeout=120)[0]
    assert status == 1
    assert "lost its group, as another rank has ended" in output
