"""Reads the plugin's tables (src/plugin/entry.cc)."""

import ctypes
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple, Optional

import paddle  # noqa: F401  (loads the libraries that the plugin links)


class Device(NamedTuple):
    name: str
    kind: str
    platform: str
    version: str
    kernel_style: str
    visible_as: int  # the N of opencl:N, or -1
    compute_units: int
    memory: int
    buffer: int
    local_memory: int
    work_group: int
    float64: int


class _Reply(ctypes.Structure):
    _fields_ = (("text", ctypes.c_char_p), ("failed", ctypes.c_bool))


@cache
def library_path() -> str:
    """The library that has the functions of paddle_opencl.h."""
    return str(distribution("paddle-opencl").locate_file("paddle_opencl/libpaddle_opencl.so"))


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(library_path())


def table(name: str, *arguments: object) -> list[list[str]]:
    """Raises OSError if the plugin cannot be opened, and ValueError if it reports a problem."""
    function = getattr(_library(), f"paddle_opencl_internal_{name}")
    function.restype = _Reply
    reply = function(*arguments)
    text: str = reply.text.decode(errors="replace")
    if reply.failed:
        raise ValueError(text)
    return [line.split("\t") for line in text.splitlines()]


def set_reading_back(reads: bool) -> None:
    _library().paddle_opencl_internal_reading_back(reads)


def cache_folder() -> Optional[Path]:
    lines = table("cache_folder")
    return Path("\t".join(lines[0])) if lines else None


def devices() -> list[Device]:
    """Every usable device, hidden or not, in the order that OPENCL_VISIBLE_DEVICES numbers them."""
    return [Device._make([*row[:5], *map(int, row[5:])]) for row in table("devices")]
