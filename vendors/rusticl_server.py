"""Builds and launches programs on Rusticl, which has no compiler apart from its driver, and is slow to start.

Each line of input is a JSON list: source, options, the size of a work-group to launch or 0, and a file for what the
driver prints. Each line of output has what the driver says of each kernel, or nothing if the build failed.
"""

import json
import os
import sys
from ctypes import CDLL, byref, c_char_p, c_int, c_size_t, c_uint, c_void_p, create_string_buffer
from pathlib import Path
from typing import Optional

CL_DEVICE_TYPE_GPU = 4
CL_PROGRAM_BUILD_LOG = 0x1183
CL_KERNEL_NUM_ARGS, CL_EVENT_COMMAND_EXECUTION_STATUS = 0x1191, 0x11D3
KERNEL_QUERIES = {"work_group": 0x11B0, "local_memory": 0x11B2, "width": 0x11B3, "scratch": 0x11B4}


def check(status: int, action: str) -> None:
    if status != 0:
        sys.exit(f"Rusticl could not {action}: error {status}")


class Driver:
    def __init__(self) -> None:
        self.cl = cl = CDLL("libOpenCL.so.1")
        for creates in cl.clCreateContext, cl.clCreateCommandQueue, cl.clCreateBuffer, cl.clCreateProgramWithSource:
            creates.restype = c_void_p
        platform, self.device, status = c_void_p(), c_void_p(), c_int()
        check(cl.clGetPlatformIDs(1, byref(platform), None), "list its platform")
        check(cl.clGetDeviceIDs(platform, c_size_t(CL_DEVICE_TYPE_GPU), 1, byref(self.device), None), "find its device")
        self.context = c_void_p(cl.clCreateContext(None, 1, byref(self.device), None, None, byref(status)))
        check(status.value, "create a context")
        self.queue = c_void_p(cl.clCreateCommandQueue(self.context, self.device, c_size_t(0), None))
        self.buffer = cl.clCreateBuffer(self.context, c_size_t(1), c_size_t(4096), None, None)

    def ask(self, kernel: Optional[int], query: int) -> int:
        value = c_size_t()
        status = self.cl.clGetKernelWorkGroupInfo(c_void_p(kernel), self.device, query, c_size_t(8), byref(value), None)
        check(status, "describe a kernel")
        return value.value

    def launch(self, kernel: c_void_p, group: int) -> None:
        """Nothing executes, so each argument is the buffer's handle, at the first size that the driver takes."""
        cl, count, done, status = self.cl, c_uint(), c_void_p(), c_int()
        check(cl.clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, c_size_t(4), byref(count), None), "count the arguments")
        handle = (c_void_p * 128)(self.buffer)
        for index in range(count.value):
            sizes = ((c_size_t(size), value) for value in (handle, None) for size in range(1, 1025))
            next((each for each in sizes if cl.clSetKernelArg(kernel, index, *each) == 0), None)
        items = byref(c_size_t(group))
        check(cl.clEnqueueNDRangeKernel(self.queue, kernel, 1, None, items, items, 0, None, byref(done)), "launch")
        check(cl.clFinish(self.queue), "wait for the launch")
        cl.clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, c_size_t(4), byref(status), None)
        check(status.value, "complete the launch")

    def build(self, source: str, options: str, group: int) -> list[dict[str, int]]:
        cl = self.cl
        program = c_void_p(cl.clCreateProgramWithSource(self.context, 1, byref(c_char_p(source.encode())), None, None))
        if cl.clBuildProgram(program, 0, None, options.encode(), None, None) != 0:
            log = create_string_buffer(1 << 20)
            cl.clGetProgramBuildInfo(program, self.device, CL_PROGRAM_BUILD_LOG, c_size_t(len(log)), log, None)
            print(log.value.decode(), file=sys.stderr, flush=True)
            return []
        kernels, count = (c_void_p * 64)(), c_uint()
        check(cl.clCreateKernelsInProgram(program, len(kernels), kernels, byref(count)), "create the kernels")
        reports = []
        for kernel in kernels[: count.value]:
            reports.append({name: self.ask(kernel, query) for name, query in KERNEL_QUERIES.items()})
            if 0 < group <= reports[-1]["work_group"]:
                self.launch(c_void_p(kernel), group)
        return reports


def main() -> None:
    driver = Driver()
    for line in sys.stdin:
        source, options, group, log = json.loads(line)
        with Path(log).open("w") as file:
            os.dup2(file.fileno(), sys.stderr.fileno())
        print(json.dumps(driver.build(source, options, group)), flush=True)


if __name__ == "__main__":
    main()
