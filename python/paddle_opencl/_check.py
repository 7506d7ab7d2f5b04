"""`python -m paddle_opencl check MODEL`: the ops of a saved model that a predictor would run on the CPU."""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from paddle_opencl import _native

SUFFIXES = (".json", ".pdmodel")
# Paddle tells where it puts each op only by printing the graph, from C++.
PRINT_GRAPH = """
import sys, paddle
config = paddle.inference.Config(*sys.argv[1:])
config.enable_custom_device("opencl")
config.enable_new_ir(True)
config.enable_new_executor(True)
paddle.inference.create_predictor(config)
"""
PLACED = re.compile(r'kernel_key:<backend:(\w+)\|[^>]*dtype:(\w+)>,kernel_name:"(\w+)"')
# These stay on the CPU on every device.
BOOKKEEPING = {"data", "feed", "fetch", "full", "full_int_array", "shape", "shape64", "memcpy_h2d", "memcpy_d2h"}


def find_program(model: Path) -> Path:
    """From either file of a saved model, their common prefix, or their folder."""
    if model.is_dir():
        found = [path for suffix in SUFFIXES for path in sorted(model.glob(f"*{suffix}"))]
        found = [path for path in found if path.with_suffix(".pdiparams").exists()] or found
        if len({path.stem for path in found}) > 1:
            sys.exit(f"{model} holds several models; name one of {', '.join(path.name for path in found)}")
    else:
        prefix = str(model).removesuffix(".pdiparams")
        found = [model] if model.suffix in SUFFIXES else [Path(prefix + suffix) for suffix in SUFFIXES]
    found = [path for path in found if path.is_file()]
    if not found:
        sys.exit(f"There is no .json or .pdmodel file of a saved model at {model}")
    return found[0]


def pairs_in(table: str) -> set[tuple[str, str]]:
    """Of a kernel and a dtype."""
    return {(name, dtype) for name, dtypes, *_ in _native.table(table) for dtype in dtypes.split(",")}


def cpu_kernels(program: Path) -> Counter[tuple[str, str]]:
    """By name and dtype."""
    command = [sys.executable, "-c", PRINT_GRAPH, str(program), str(program.with_suffix(".pdiparams"))]
    environment = os.environ | {"FLAGS_print_ir": "1"}
    finished = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if finished.returncode != 0:
        cause = re.findall(r"^\w*Error.*", finished.stderr, re.MULTILINE) or finished.stderr.splitlines()[-1:]
        sys.exit(f"Paddle cannot load {program}: {' '.join(cause[-1:])}")
    graph = finished.stdout.rpartition("IR after lowering")[2]
    fallbacks = pairs_in("fallbacks")
    return Counter(
        (name, dtype)
        for backend, dtype, name in PLACED.findall(graph)
        if (backend in ("CPU", "ONEDNN") or (name, dtype) in fallbacks) and name not in BOOKKEEPING
    )


def check(model: Path) -> bool:
    """Prints the list, and returns whether it is empty."""
    registered = pairs_in("kernels")
    if not registered:
        sys.exit("There is no OpenCL device to check against. Run `python -m paddle_opencl` for help.")
    lines = []
    for (name, dtype), count in cpu_kernels(find_program(model.expanduser())).most_common():
        if (name, dtype) in registered and "float" not in dtype and "complex" not in dtype:
            continue  # arithmetic on shapes
        why = "its input is on the CPU" if (name, dtype) in registered else "no OpenCL kernel"
        lines.append(f"{count:5} x {name} ({dtype}): {why}")
    print("\n".join(["These ops would run on the CPU:", *lines]) if lines else "Every op runs on the device.")
    return not lines
