"""`python -m paddle_opencl check MODEL`: the ops of a saved model that a predictor would run on the CPU."""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import paddle

from paddle_opencl import _native
from paddle_opencl._cli.saved_model import SavedModel
from paddle_opencl._pdmodel.program import Program
from paddle_opencl._pdmodel.upgrade import upgrade

# Paddle tells where the new IR puts each op only by printing the graph, from C++.
OPEN = """
import pathlib, sys
from paddle_opencl._cli.saved_model import SavedModel
SavedModel(pathlib.Path(sys.argv[1])).predictor()
"""
LOWERED = "IR after lowering"
PLACED = re.compile(r'kernel_key:<backend:(\w+)\|[^>]*dtype:(\w+)>,kernel_name:"(\w+)"')
# These stay on the CPU on every device.
BOOKKEEPING = {"data", "feed", "fetch", "full", "full_int_array", "shape", "shape64", "memcpy_h2d", "memcpy_d2h"}
BUILT_IN = {"flatten", "reshape"}  # Paddle gives every device these


def pairs_in(table: str) -> set[tuple[str, str]]:
    """Of a kernel and a dtype."""
    return {(name, dtype) for name, dtypes, *_ in _native.table(table) for dtype in dtypes.split(",")}


def old_cpu_kernels(file: Path) -> Counter[tuple[str, str]]:
    """The old IR chooses a kernel only when it runs, by the dtype of one of the op's inputs."""
    program = Program(file.read_bytes())
    upgrade(program)
    registered, fallbacks = pairs_in("kernels"), pairs_in("fallbacks")
    found: Counter[tuple[str, str]] = Counter()
    for op in program.ops():
        kernel = paddle.base.core._get_phi_kernel_name(op.kind)
        keys = {(kernel, op.block.dtype(name)) for name in op.reads()}
        if kernel not in BOOKKEEPING and not keys & registered:
            found.update(sorted(keys & fallbacks)[:1])
    return found


def cpu_kernels(program: Path) -> Counter[tuple[str, str]]:
    """By name and dtype."""
    command = [sys.executable, "-c", OPEN, str(program)]
    environment = os.environ | {"FLAGS_print_ir": "1"}
    finished = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if finished.returncode != 0:
        cause = re.findall(r"^\w*Error.*", finished.stderr, re.MULTILINE) or finished.stderr.splitlines()[-1:]
        sys.exit(f"Paddle cannot load {program}: {' '.join(cause[-1:])}")
    if LOWERED not in finished.stdout:
        return old_cpu_kernels(program)
    graph = finished.stdout.rpartition(LOWERED)[2]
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
    for (name, dtype), count in cpu_kernels(SavedModel.find(model.expanduser()).program).most_common():
        has_kernel = (name, dtype) in registered or name in BUILT_IN
        if has_kernel and "float" not in dtype and "complex" not in dtype:
            continue  # arithmetic on shapes
        why = "its input is on the CPU" if has_kernel else "no OpenCL kernel"
        lines.append(f"{count:5} x {name} ({dtype}): {why}")
    print("\n".join(["These ops would run on the CPU:", *lines]) if lines else "Every op runs on the device.")
    return not lines
