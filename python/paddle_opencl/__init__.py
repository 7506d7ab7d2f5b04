"""PaddlePaddle on OpenCL devices. Paddle finds the device by itself; this package adapts the rest."""

from collections import Counter
from importlib import metadata
from typing import TypedDict

from paddle_opencl import _adapters, _native
from paddle_opencl._fusions import fusions
from paddle_opencl._kernel import Kernel, kernel
from paddle_opencl._native import library_path

__all__ = ["Kernel", "Stats", "fusions", "kernel", "library_path", "stats"]
__version__ = metadata.version("paddle-opencl")

_adapters.install()


class Stats(TypedDict):
    """Totals over all devices since the process started."""

    launches: dict[str, int]  # by Paddle kernel, for those that have run
    fallbacks: Counter[str]  # calls that ran on the CPU instead, by Paddle kernel
    program_builds: int  # OpenCL programs compiled from source
    program_loads: int  # and those taken from the cache on disk
    bytes_to_device: int
    bytes_to_host: int
    read_backs: int  # copies to the host, each of which waits for the device


def stats() -> Stats:
    """What the plugin has done so far. Subtract two results to measure what lies between them."""
    totals, *kernels = _native.table("counters")
    builds, loads, to_device, to_host, read_backs = map(int, totals)
    return Stats(
        launches={name: int(count) for name, count, _ in sorted(kernels) if int(count)},
        fallbacks=Counter({name: int(count) for name, _, count in sorted(kernels) if int(count)}),
        program_builds=builds,
        program_loads=loads,
        bytes_to_device=to_device,
        bytes_to_host=to_host,
        read_backs=read_backs,
    )
