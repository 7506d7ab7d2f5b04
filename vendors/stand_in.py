"""Runs a command on driver.cc, and answers for it as a target's own driver would."""

import ctypes
import os
import socket
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedIOBase

from vendors.compilers import HERE, BuildError, Program
from vendors.reports import report_of
from vendors.targets import INTEL, Target

DRIVER = HERE.parent / "build" / "develop" / "libstand_in_driver.so"
CL_KERNEL_COMPILE_WORK_GROUP_SIZE = 0x11B1
CL_KERNEL_SPILL_MEM_SIZE_INTEL = 0x4109


class RunError(Exception):
    pass


@dataclass(frozen=True)
class Launch:
    kernel: str
    program: Program
    group: int
    workload: str  # the first to need it


def device_answers(target: Target) -> dict[int, bytes]:
    extensions = target.vendor.extensions + " cl_khr_fp64" * target.float64
    if target.matrix_units and target.vendor == INTEL:
        extensions += " cl_intel_subgroup_matrix_multiply_accumulate"
    texts = {
        0x0901: "OpenCL 3.0 ",  # CL_PLATFORM_VERSION
        0x0902: target.vendor.platform,  # CL_PLATFORM_NAME
        0x0904: "cl_khr_icd",  # CL_PLATFORM_EXTENSIONS
        0x0920: "STAND_IN",  # CL_PLATFORM_ICD_SUFFIX_KHR
        0x102B: target.device,  # CL_DEVICE_NAME
        0x102D: "stand-in",  # CL_DRIVER_VERSION
        0x102F: "OpenCL 3.0 ",  # CL_DEVICE_VERSION
        0x1030: extensions,  # CL_DEVICE_EXTENSIONS
        0x103D: "OpenCL C 1.2 ",  # CL_DEVICE_OPENCL_C_VERSION
    }
    words = {
        0x1001: target.vendor.id,  # CL_DEVICE_VENDOR_ID
        0x1002: target.compute_units,  # CL_DEVICE_MAX_COMPUTE_UNITS
        0x1027: True,  # CL_DEVICE_AVAILABLE
        0x1028: True,  # CL_DEVICE_COMPILER_AVAILABLE
        0x1035: target.integrated,  # CL_DEVICE_HOST_UNIFIED_MEMORY
        0x103A: 1,  # CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT
    }
    longs = {
        0x1000: 4,  # CL_DEVICE_TYPE: a GPU
        0x1004: target.work_group,  # CL_DEVICE_MAX_WORK_GROUP_SIZE
        0x1010: target.buffer,  # CL_DEVICE_MAX_MEM_ALLOC_SIZE
        0x101B: 0x6 | 0x80 * target.exact_division,  # CL_DEVICE_SINGLE_FP_CONFIG
        0x101F: target.memory,  # CL_DEVICE_GLOBAL_MEM_SIZE
        0x1023: target.local_memory,  # CL_DEVICE_LOCAL_MEM_SIZE
        0x1067: target.sub_group,  # CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE
        0x4108: target.sub_group,  # CL_DEVICE_SUB_GROUP_SIZES_INTEL
    }
    return {
        **{query: text.encode() + b"\0" for query, text in texts.items()},
        **{query: struct.pack("I", word) for query, word in (words | target.attributes).items()},
        **{query: struct.pack("Q", long) for query, long in longs.items()},
        0x1005: struct.pack("3Q", *[min(target.work_group, 1024)] * 3),  # CL_DEVICE_MAX_WORK_ITEM_SIZES
    }


def kernel_answer(target: Target, program: Program, query: int, compiles: bool) -> bytes:
    if query == CL_KERNEL_COMPILE_WORK_GROUP_SIZE:
        return struct.pack("3Q", program.group, 1, 1)
    if not compiles:
        return struct.pack("Q", {0x11B0: target.work_group, 0x11B3: target.sub_group}.get(query, 0))
    try:
        report = report_of(target.compiler, program).result()
    except BuildError:
        return b""
    answers = {
        0x11B0: min(report.work_group, target.work_group),  # CL_KERNEL_WORK_GROUP_SIZE
        0x11B2: report.local_memory,  # CL_KERNEL_LOCAL_MEM_SIZE
        0x11B3: report.width,  # CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE
        0x11B4: report.scratch,  # CL_KERNEL_PRIVATE_MEM_SIZE
    }
    if target.vendor == INTEL:
        answers[CL_KERNEL_SPILL_MEM_SIZE_INTEL] = report.spills
    return struct.pack("Q", answers[query]) if query in answers else b""


def requests(stream: BufferedIOBase) -> Iterator[list[str]]:
    while header := stream.read(4):
        yield stream.read(*struct.unpack("I", header)).decode().split("\0")[:-1]


def name_workload(name: str) -> None:
    """For the command to call, while none of its threads is launching."""
    request = "\0".join(["workload", "0", name, "", "", ""]).encode()
    descriptor = int(os.environ["STAND_IN_SOCKET"])
    os.write(descriptor, struct.pack("I", len(request)) + request)
    os.read(descriptor, 4)


def blocking_calls() -> int:
    """For the command to call."""
    return int(ctypes.CDLL(str(DRIVER)).stand_in_blocking_calls())


def launches_of(target: Target, command: list[str], compiles: bool = True) -> list[Launch]:
    """One for each program that it launches, whose compiling has then begun. Without that, every kernel fits."""
    launches: dict[Program, Launch] = {}
    device, unknown, workload = device_answers(target), set(), ""
    ours, theirs = socket.socketpair()
    with (
        ours,
        ours.makefile("rb") as stream,
        tempfile.TemporaryDirectory() as cache,
        tempfile.TemporaryFile("w+") as log,
    ):
        # With an empty cache there is no tuning file either.
        settings = {"OCL_ICD_VENDORS": DRIVER, "STAND_IN_SOCKET": theirs.fileno(), "PADDLE_OPENCL_CACHE_DIR": cache}
        # Launches must arrive while their workload runs.
        settings["PADDLE_OPENCL_OVERRIDE"] = f"{os.environ.get('PADDLE_OPENCL_OVERRIDE', '')},builders=1"
        environment = os.environ | {name: str(value) for name, value in settings.items()}
        with theirs:
            process = subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()], stdout=log, stderr=log)
        for subject, number, name, options, source in requests(stream):
            program, answer = Program(source, options), b""
            if subject == "device" and not (answer := device.get(int(number), b"")):
                unknown.add(hex(int(number)))
            elif subject == "kernel":
                answer = kernel_answer(target, program, int(number), compiles)
            elif subject == "launch":
                launches.setdefault(program, Launch(name, program, int(number), workload))
                if compiles:
                    report_of(target.compiler, program)
            elif subject == "workload":
                workload = name
            ours.sendall(struct.pack("I", len(answer)) + answer)
        if process.wait() != 0 or not launches:
            log.seek(0)
            raise RunError(f"The command made {len(launches)} launches and ended with {process.wait()}:\n{log.read()}")
    if unknown:
        raise RunError(f"The device was asked {', '.join(sorted(unknown))}, which stand_in.py cannot answer")
    return list(launches.values())
