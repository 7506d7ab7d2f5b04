"""Runs with shim.cc preloaded. test_faults.py starts it."""

import ctypes
import itertools
from contextlib import contextmanager, suppress

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.device.cuda.graphs import CUDAGraph

plan = ctypes.CDLL(None).opencl_faults_plan
NO_MEMORY, NO_RESOURCES, BUILD_FAILURE, INVALID = -4, -5, -11, -30
ALWAYS = 10**9
VALUES = np.arange(64, dtype="float32")


@contextmanager
def failing(function, status, spared=0, failures=1):
    plan(function.encode(), status, spared, failures)
    try:
        yield
    finally:
        plan(b"", 0, 0, 0)


@pytest.fixture
def x():
    """A tensor that must outlive the fault, after which work must go on."""
    tensor = paddle.to_tensor(VALUES)
    yield tensor
    assert tensor.tolist() == list(VALUES)
    assert (tensor + tensor).tolist() == list(2 * VALUES)


def test_a_build(x):
    with (
        failing("clBuildProgram", BUILD_FAILURE, failures=ALWAYS),
        pytest.raises(OSError, match=r"\[sqrt\].*not build"),
    ):
        x.sqrt()
    assert x.sqrt()[49] == 7


@pytest.mark.parametrize(
    ("status", "kind", "cause"),
    [
        (INVALID, OSError, "CL_INVALID_VALUE"),
        (NO_MEMORY, MemoryError, "out of memory.*CL_MEM_OBJECT_ALLOCATION_FAILURE"),
        (NO_RESOURCES, MemoryError, "out of memory.*CL_OUT_OF_RESOURCES"),
    ],
)
@pytest.mark.parametrize(
    ("function", "work", "what"),
    [
        ("clEnqueueNDRangeKernel", lambda x: x * x, r"\[multiply\]"),
        ("clEnqueueWriteBuffer", lambda x: paddle.to_tensor(VALUES), "(?=.*copy to the device)"),
        ("clEnqueueReadBuffer", lambda x: x.numpy(), "(?=.*copy from the device)"),
        ("clEnqueueCopyBuffer", lambda x: paddle.empty([64]).copy_(x, True), "(?=.*copy on the device)"),
        ("clFinish", lambda x: (x * x, paddle.device.synchronize()), "(?=.*run queued work)"),
    ],
)
def test_a_launch_or_copy(x, function, work, what, status, kind, cause):
    if status == NO_RESOURCES and function in ("clEnqueueReadBuffer", "clFinish"):  # as Intel's driver tells of a hang
        kind, cause = OSError, "hung.*CL_OUT_OF_RESOURCES"
    with failing(function, status), pytest.raises(kind, match=f"{what}.*{cause}"):
        work(x)


@pytest.mark.parametrize("wait", [lambda x: paddle.device.synchronize(), lambda x: x.numpy(), lambda x: x.cpu()])
def test_a_failure_that_only_an_event_tells_of(x, wait):
    paddle.device.synchronize()
    x * x
    with failing("event", NO_RESOURCES), pytest.raises(OSError, match=r"results .* may be missing"):
        wait(x)


@pytest.mark.parametrize("status", [NO_MEMORY, NO_RESOURCES])
def test_an_allocation(x, status):
    paddle.device.empty_cache()
    with failing("clCreateBuffer", status, failures=ALWAYS), pytest.raises(MemoryError, match=r"(?is)\[full\].*memory"):
        paddle.ones([2**22])
    with failing("clCreateBuffer", status):  # the pool tries again
        assert paddle.ones([2**22]).sum() == 2**22


def test_a_fault_at_any_call_of_a_training_step_is_raised_and_loses_nothing():
    paddle.seed(0)
    model = nn.Sequential(nn.Conv2D(3, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2D(2), nn.Flatten(), nn.Linear(128, 4))
    images = np.random.default_rng(0).standard_normal((2, 3, 8, 8), "float32")

    def gradients():
        paddle.device.empty_cache()
        loss = nn.functional.cross_entropy(model(paddle.to_tensor(images)), paddle.to_tensor([1, 3]))
        return [each.tolist() for each in paddle.grad(loss, model.parameters())]

    expected = gradients()
    for spared in itertools.count():
        plan(b"*", NO_RESOURCES, spared, 1)
        with suppress(MemoryError, OSError):
            assert gradients() == expected
        if plan(b"", 0, 0, 0):
            break
        assert gradients() == expected
    assert spared > 30


@pytest.mark.parametrize("function", ["clEnqueueNDRangeKernel", "clCreateKernel", "clCreateBuffer"])
@pytest.mark.parametrize("spared", range(3))
def test_a_capture_and_a_replay(x, function, spared):
    def record():
        graph = CUDAGraph()
        graph.capture_begin()
        try:
            y = paddle.to_tensor(VALUES) * x + paddle.rand([64]).floor() - paddle.to_tensor(VALUES)
        finally:
            graph.capture_end()
        graph.replay()
        return graph, y

    def work():
        for _ in range(2):
            graph.replay()
            record()

    graph, y = record()
    with failing(function, INVALID, spared), pytest.raises(OSError, match="CL_INVALID_VALUE"):
        work()
    for each, result in ((graph, y), record()):
        each.replay()
        assert result.tolist() == list(VALUES * VALUES - VALUES)
