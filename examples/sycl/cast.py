"""Runs cast.cc between two of Paddle's ops. `make sycl` installs a SYCL compiler, builds it and calls this."""

import ctypes
import sys

import paddle

import paddle_opencl

if __name__ == "__main__":
    cast = ctypes.CDLL(sys.argv[1]).cast_to_half
    cast.argtypes, cast.restype = [ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t], ctypes.c_char_p
    paddle.set_device("opencl")
    before = paddle_opencl.stats()
    x = paddle.randn([100_001])[1:]
    y = paddle.empty(x.shape, "float16")
    if message := cast(0, x.data_ptr(), y.data_ptr(), len(x)):
        sys.exit(message.decode())
    same = (y == x.astype("float16")).all()
    after = paddle_opencl.stats()
    copied = after["bytes_to_host"] + after["bytes_to_device"] - before["bytes_to_host"] - before["bytes_to_device"]
    print(f"SYCL's cast {'equals' if same else 'DIFFERS FROM'} the plugin's; {copied} bytes passed through the host")
    sys.exit(not same)
