"""The line that ends `python -m paddle_opencl run`. Each process of the run leaves its counters in a file in the memory
of the first, which may never import Paddle, and so this lies outside the package."""

import atexit
import json
import os
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

from _paddle_opencl_startup import RUN

FILE_NAME = "paddle-opencl-run"


def open_tally() -> str:
    """Returns the value for RUN. The file outlives exec(), and goes with the process."""
    return f"/proc/{os.getpid()}/fd/{os.memfd_create(FILE_NAME, flags=0)}"


def is_active() -> bool:
    return RUN in os.environ


def tally() -> Path:
    """Raises OSError once the first process has ended, even if another has its number."""
    path = Path(os.environ.get(RUN, ""))
    if FILE_NAME not in path.readlink().name:
        raise FileNotFoundError(path)
    return path


def record_at_exit() -> None:
    from multiprocessing.util import Finalize  # it joins children at exit, which has to come before the report

    process = os.getpid()

    def record() -> None:
        import paddle

        from paddle_opencl import stats

        if os.getpid() == process:  # a forked child has a copy of its parent's counters
            counters = {**stats(), "ended_on_cpu": paddle.device.get_device() == "cpu", "process": process}
            with suppress(OSError), tally().open("ab", buffering=0) as file:
                file.write(f"{json.dumps(counters)}\n".encode())

    atexit.register(record)
    Finalize(None, record, exitpriority=0)  # a process that multiprocessing has forked skips atexit


def summary(lines: list[str]) -> str:
    processes = {each["process"]: each for each in map(json.loads, lines)}.values()
    launches = sum(sum(each["launches"].values()) for each in processes)
    fallbacks = sum((Counter[str](each["fallbacks"]) for each in processes), Counter[str]())
    if not launches and not fallbacks:
        return "nothing ran on an OpenCL device. Look for a setting, such as use_gpu or device, that chose the CPU."
    listed = ", ".join(f"{name} {count:,}" for name, count in fallbacks.most_common())
    fell_back = (
        f"{sum(fallbacks.values()):,} fell back to the CPU ({listed})" if listed else "none fell back to the CPU"
    )
    chose_cpu = all(each["ended_on_cpu"] for each in processes if each["launches"])
    note = " The program made the CPU its device, so the rest ran there." if chose_cpu else ""
    return f"{launches:,} ops ran on OpenCL devices, and {fell_back}.{note}"


def report() -> None:
    with suppress(OSError):
        if tally().parts[2] == str(os.getpid()):  # and not a forked child
            sys.stdout.flush()
            print(f"paddle-opencl: {summary(tally().read_text().splitlines())}", file=sys.stderr)
