"""`python -m paddle_opencl run SCRIPT`: runs a program that was written for CUDA."""

import os
import sys
from itertools import takewhile
from pathlib import Path
from typing import NoReturn

import _paddle_opencl_run
from _paddle_opencl_startup import RUN
from paddle_opencl import _native
from paddle_opencl._adapters._patching import device_count


def first_environment() -> dict[str, str]:
    """As the user gave it. Importing Paddle has set variables since, such as OMP_NUM_THREADS."""
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    return {name: value for name, _, value in (entry.partition("=") for entry in entries) if name}


def chosen_devices(cuda_visible_devices: str) -> str:
    """The value for OPENCL_VISIBLE_DEVICES. As under CUDA, the list ends at a number that no device has."""
    numbers = {str(each.visible_as): number for number, each in enumerate(_native.devices()) if each.visible_as >= 0}
    words = (word.strip(" \t\r\n\"'") for word in cuda_visible_devices.split(","))
    chosen = dict.fromkeys(takewhile(numbers.__contains__, words))
    if not chosen:
        sys.exit(f"CUDA_VISIBLE_DEVICES={cuda_visible_devices} names none of the devices {', '.join(sorted(numbers))}.")
    return ",".join(str(numbers[word]) for word in chosen)


def run(arguments: list[str]) -> NoReturn:
    """Python takes this process's place, so the program has its own start, signals and exit status."""
    if not arguments:
        sys.exit("Name a script, or a module after -m, as in: python -m paddle_opencl run tools/train.py -c model.yml")
    if not device_count():
        sys.exit("There is no OpenCL device to run on. Run `python -m paddle_opencl` for help.")
    environment = first_environment()
    if "CUDA_VISIBLE_DEVICES" in environment:
        environment["OPENCL_VISIBLE_DEVICES"] = chosen_devices(environment.pop("CUDA_VISIBLE_DEVICES"))
    if RUN not in environment:  # within another run, that one reports
        environment[RUN] = _paddle_opencl_run.open_tally()
    os.execve(sys.executable, [sys.executable, *arguments], environment)
