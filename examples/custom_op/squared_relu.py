"""Builds squared_relu.cc with Paddle's own tool, and runs it between two of Paddle's ops."""

import sys
from pathlib import Path

import paddle
from paddle.utils.cpp_extension import load

import paddle_opencl

if __name__ == "__main__":
    source = Path(__file__).with_name("squared_relu.cc")
    ops = load("squared_relu_op", [str(source)], extra_ldflags=[paddle_opencl.library_path(), "-lOpenCL"])
    paddle.set_device("opencl")
    found = (ops.squared_relu(paddle.arange(-2.0, 4.0)[1:]) + 1).tolist()
    print(found)
    sys.exit(found != [1, 1, 2, 5, 10])
