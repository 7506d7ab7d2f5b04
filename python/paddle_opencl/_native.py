"""Reads the plugin's tables (src/plugin/entry.cc)."""

import ctypes
from functools import cache
from importlib.metadata import distribution

import paddle  # noqa: F401  (loads the libraries that the plugin links)


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(distribution("paddle-opencl").locate_file("paddle_opencl/libpaddle_opencl.so")))


def table(name: str) -> list[list[str]]:
    """Raises OSError if the plugin cannot be opened, and ValueError if it reports a problem."""
    function = getattr(_library(), f"paddle_opencl_internal_{name}")
    function.restype = ctypes.c_char_p
    text: str = function().decode(errors="replace")
    if text and not text.endswith("\n"):
        raise ValueError(text)
    return [line.split("\t") for line in text.splitlines()]
