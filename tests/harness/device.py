"""What the plugin has and does, and ways to reach it other than eager mode."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import paddle
import pytest

import paddle_opencl
from paddle_opencl import _native


class Kernel(NamedTuple):
    dtypes: list
    signature: str
    cpu_signature: str


KERNELS = {name: Kernel(dtypes.split(","), ours, cpus) for name, dtypes, ours, cpus in _native.table("kernels")}
has_float64 = next(device.float64 for device in _native.devices() if device.visible_as == 0)
needs_float64 = pytest.mark.skipif(not has_float64, reason="the device has no float64")
has_cpu_style = next(device.kernel_style for device in _native.devices() if device.visible_as == 0) == "cpu"
needs_two_devices = pytest.mark.skipif(
    [device.platform for device in _native.devices()] != ["Portable Computing Language"],
    reason="only PoCL can show its device twice",
)


@contextmanager
def measuring():
    """Gives a dict that afterwards holds how far stats() has moved."""
    moved, before = {}, paddle_opencl.stats()
    yield moved
    after = paddle_opencl.stats()
    moved["launches"] = Counter(after.pop("launches")) - Counter(before["launches"])
    moved.update({name: total - before[name] for name, total in after.items()})


def replays():
    """Of predictors."""
    return int(_native.table("predictor_replays")[0][0])


@contextmanager
def launching(*kernels):
    with measuring() as moved:
        yield
    assert set(kernels) <= moved["launches"].keys()


@contextmanager
def tracing():
    """Gives a Counter that afterwards holds the device's launches by `op/kernel`, and its copies."""
    started = Counter()
    with tempfile.TemporaryDirectory() as folder:
        paddle.device.synchronize()
        with paddle.profiler.Profiler(on_trace_ready=paddle.profiler.export_chrome_tracing(folder)):
            yield started
            paddle.device.synchronize()
        events = json.loads(next(Path(folder).iterdir()).read_text())["traceEvents"]
    started.update(event["name"].split("[")[0] for event in events if event.get("cat") in ("Kernel", "Memcpy"))


def run_static(build, *arrays):
    """Runs the graph that `build` makes from a placeholder for each array, and returns its list of results."""
    paddle.enable_static()
    try:
        main, startup = paddle.static.Program(), paddle.static.Program()
        with paddle.static.program_guard(main, startup):
            feed = {f"input{i}": array for i, array in enumerate(arrays)}
            results = build(*(paddle.static.data(name, x.shape, x.dtype.name) for name, x in feed.items()))
        executor = paddle.static.Executor(paddle.CustomPlace("opencl", 0))
        executor.run(startup)
        return executor.run(main, feed=feed, fetch_list=list(results))
    finally:
        paddle.disable_static()


# Python's collector would spend a quarter of a short script's time on Paddle's own objects.
PREAMBLE = "import gc; gc.disable(); import numpy as np, paddle; gc.freeze(); gc.enable()\n"


def run_script(body, status=0, **environment):
    """Runs Python in a fresh process, checks its exit status, and returns it with its output."""
    command = [sys.executable, "-c", PREAMBLE + textwrap.dedent(body)]
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    finished = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert finished.returncode == status, finished.stderr
    return finished
