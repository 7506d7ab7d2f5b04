import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest

import paddle_opencl
from harness import tracing

SOURCE = """
kernel void axpy(global const float* x, global float* y, float a, uchar times) {
  for (int i = 0; i < times; ++i) y[get_global_id(0)] += a * x[get_global_id(0)];
}
kernel void mirror(global int* x, local int* row, int2 shift) {
  const int i = get_local_id(0), at = get_global_id(1) * get_global_size(0) + i;
  row[i] = x[at];
  barrier(CLK_LOCAL_MEM_FENCE);
  x[at] = row[get_local_size(0) - 1 - i] * shift.x + shift.y;
}
"""


@pytest.mark.parametrize("start", [0, 1, 1024])
def test_it_runs_in_order_on_views(start):
    x, y = paddle.arange(2000.0) * 2, paddle.ones([2000])
    paddle_opencl.kernel(SOURCE, "axpy")(x[start : start + 5], y[start : start + 5], 0.5, 2, global_size=5)
    expected = np.ones(2000)
    expected[start : start + 5] += 2 * np.arange(start, start + 5)
    assert (y + 1).tolist() == list(expected + 1)


def test_groups_local_memory_and_vectors():
    x = paddle.arange(8, dtype="int32").reshape([2, 4])
    paddle_opencl.kernel("\ufeff" + SOURCE.replace("\n", "\r\n"), "mirror")(
        x, 16, (10, 1), global_size=(4, 2), local_size=(4, 1)
    )
    assert x.tolist() == [[31, 21, 11, 1], [71, 61, 51, 41]]


def test_nothing_to_do():
    paddle_opencl.kernel(SOURCE, "axpy")(empty := paddle.ones([0]), empty, 1, 1, global_size=0)
    assert empty.tolist() == []


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [("kernel void f() { unknown_thing = 1; }", "f", "unknown_thing"), (SOURCE, "axpby", "no kernel 'axpby'")],
)
def test_a_failed_build_says_why(source, name, message):
    with pytest.raises(ValueError, match=message):
        paddle_opencl.kernel(source, name)


@pytest.mark.parametrize(
    ("arguments", "sizes", "message"),
    [
        (lambda x: (x, x, 1.0), {}, r"axpy\(x, y, a, times\) takes 4 arguments"),
        (lambda x: (x.astype("int32"), x, 1.0, 1), {}, "x: needs a tensor of float32, but got int32"),
        (lambda x: (x, x.cpu(), 1.0, 1), {}, "y: needs a tensor on opencl:0"),
        (lambda x: (x, x[::2], 1.0, 1), {}, "y: needs a contiguous tensor"),
        (lambda x: (x.numpy(), x, 1.0, 1), {}, "x: needs a tensor, but got ndarray"),
        (lambda x: (x, x, x, 1), {}, "a: needs a number"),
        (lambda x: (x, x, 1.0, 1.5), {}, "times: needs 1 uint8"),
        (lambda x: (x, x, 1.0, 256), {}, "times: cannot hold 256"),
        (lambda x: (x, x, 1.0, 1), {"local_size": 3}, "does not divide"),
        (lambda x: (x, x, 1.0, 1), {"global_size": -1}, "global_size needs one to three sizes"),
    ],
)
def test_a_wrong_argument_is_named(arguments, sizes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        paddle_opencl.kernel(SOURCE, "axpy")(*arguments(paddle.ones([4])), **{"global_size": 4} | sizes)


@pytest.mark.parametrize("example", ["custom_op/squared_relu.py", "ernie_vl_moe.py"])
def test_an_example_that_checks_itself(example, tmp_path, monkeypatch):
    monkeypatch.setenv("PADDLE_EXTENSION_DIR", str(tmp_path))
    finished = subprocess.run(
        [sys.executable, Path(__file__).parents[2] / "examples" / example], capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr


def test_later_ops_still_join_their_launches():
    x, rows = paddle.ones([4]), [paddle.ones([4]) for _ in range(8)]
    paddle_opencl.kernel(SOURCE, "axpy")(x, x, 1.0, 1, global_size=[4])
    with tracing() as trace:
        stacked = paddle.stack([x, *rows], 1)
    assert (sum(trace.values()) - trace["MEMCPY_HtoD"], stacked[0].tolist()) == (1, [2] + [1] * 8)
