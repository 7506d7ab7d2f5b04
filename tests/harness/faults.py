"""For scripts that run behind the shims of tests/faults."""

import os
import struct
from pathlib import Path


def preloading(name):
    return {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {Path(__file__).parents[2]}/build/develop/lib{name}.so"}


SHIM = preloading("opencl_faults")
PLAN = "import ctypes; plan = ctypes.CDLL(None).opencl_faults_plan\n"
QUERIES = {
    "platform": (0x0902, "s"),
    "type": (0x1000, "Q"),
    "vendor": (0x1001, "I"),
    "memory": (0x101F, "Q"),
    "name": (0x102B, "s"),
    "driver": (0x102D, "s"),
    "integrated": (0x1035, "I"),
}


def posing_as(*devices):
    """Settings under which PoCL passes for those GPUs. Each is a dict with some of QUERIES."""
    settings = preloading("opencl_impostor") | {"POCL_DEVICES": " ".join(["pthread"] * len(devices))}
    for position, device in enumerate(devices):
        for name, value in ({"type": 4, "integrated": False} | device).items():
            query, kind = QUERIES[name]
            answer = value.encode() + b"\0" if kind == "s" else struct.pack(kind, value)
            settings[f"IMPOSTOR_{position}_{query}"] = " ".join(map(str, answer))
    return settings
