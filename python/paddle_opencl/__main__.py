"""`python -m paddle_opencl`: lists the devices and checks that each computes correctly, or says what to install."""

import argparse
import os
import platform
import sys
from collections.abc import Callable
from importlib.metadata import requires
from pathlib import Path

import numpy as np
import paddle

from paddle_opencl import __version__, _native
from paddle_opencl._cli.advice import advice
from paddle_opencl._cli.bench import bench
from paddle_opencl._cli.check import check
from paddle_opencl._cli.drivers import driver_problems
from paddle_opencl._cli.quantize import quantize
from paddle_opencl._cli.run import run
from paddle_opencl._cli.selftest import selftest
from paddle_opencl._cli.tune import tune
from paddle_opencl._cli.warm import warm


def describe(number: int, device: _native.Device) -> str:
    place = (
        f"opencl:{device.visible_as}" if device.visible_as >= 0 else f"hidden; OPENCL_VISIBLE_DEVICES={number} shows it"
    )
    return (
        f"[{number}] {device.name} ({place})\n"
        f"    {device.kind} on {device.platform}, {device.version}\n"
        f"    {device.compute_units} compute units, {device.memory / 2**30:.1f} GiB of memory,"
        f" tensors up to {device.buffer / 2**30:.2f} GiB, float64: {'yes' if device.float64 else 'no'}\n"
        f"    work-groups up to {device.work_group}, {device.local_memory // 1024} KiB of local memory,"
        f" {device.kernel_style.upper()}-style kernels"
    )


def training_step(place: str) -> list[paddle.Tensor]:
    """The loss and gradients of a tiny network."""
    paddle.set_device(place)
    rng = np.random.default_rng(0)
    shapes = [(4, 3, 12, 12), (8, 3, 3, 3), (200, 10)]
    x, filters, weights = (paddle.to_tensor(rng.normal(0, 0.5, s), "float32", stop_gradient=False) for s in shapes)
    functional = paddle.nn.functional
    features = functional.max_pool2d(functional.relu(functional.conv2d(x, filters)), 2).flatten(1)
    loss = functional.cross_entropy(features @ weights, paddle.to_tensor([3, 1, 4, 1]))
    return [loss, *paddle.grad(loss, [x, filters, weights])]


def self_check(place: str) -> bool:
    try:
        pairs = zip(training_step(place), training_step("cpu"))
        right = all(np.allclose(ours.numpy(), theirs.numpy(), rtol=1e-3, atol=1e-4) for ours, theirs in pairs)
        verdict = "passed" if right else "FAILED: a training step differs from the CPU's"
    except Exception as error:
        verdict = f"FAILED: {error}"
    print(f"    self-check {verdict}")
    return verdict == "passed"


def report(check_device: Callable[[str], bool]) -> None:
    print(f"paddle-opencl {__version__} on Paddle {paddle.__version__}")
    print(f"Python {platform.python_version()} on {platform.platform()}")
    for name, value in sorted(os.environ.items()):
        if name.startswith(("PADDLE_OPENCL_", "OPENCL_", "OCL_ICD_", "POCL_", "RUSTICL_")):
            print(f"{name}={value}")
    (needed,) = (each for each in requires("paddle-opencl") or [] if each.startswith("paddlepaddle"))
    if needed != f"paddlepaddle=={paddle.__version__}":
        sys.exit(
            f"The plugin was built for {needed}. Run `pip install {needed}`, or build it again beside this Paddle."
        )
    enable = os.environ.get("PADDLE_OPENCL_ENABLE", "").partition("#")[0].strip(" \t\r\n\"'").lower()
    if enable not in ("", "1", "true", "yes", "on"):
        sys.exit("PADDLE_OPENCL_ENABLE turns the plugin off. Unset it, or set it to 1.")
    try:
        devices = _native.devices()
    except OSError as error:
        if "libOpenCL" not in str(error):
            sys.exit(f"The plugin cannot be opened: {error}")
        sys.exit("\n".join(advice([], lacks_loader=True)))
    except ValueError as error:
        sys.exit(str(error))
    for problem in driver_problems():
        print(problem)
    if not devices:
        sys.exit("\n".join(["No OpenCL device was found.", *advice([])]))
    for line in advice(devices):
        print(line)

    paddle.set_flags({"FLAGS_enable_api_kernel_fallback": False})
    verdicts = []
    for number, device in enumerate(devices):
        print(describe(number, device), flush=True)
        if device.visible_as >= 0:
            verdicts.append(check_device(f"opencl:{device.visible_as}"))
    sys.exit(0 if verdicts and all(verdicts) else 1)


if __name__ == "__main__":
    if sys.argv[1:2] == ["run"] and sys.argv[2:3] not in (["-h"], ["--help"]):  # argparse would take -m for its own
        run(sys.argv[2:])
    parser = argparse.ArgumentParser("python -m paddle_opencl", description=__doc__)
    commands = parser.add_subparsers(dest="command")
    commands.add_parser("bench", help="time every engine, and print its share of the device's peak")
    commands.add_parser("selftest", help="check every engine, and print a report for a bug tracker")
    tuning = commands.add_parser("tune", help="search the fastest kernels for each device, and save them")
    tuning.add_argument("program", nargs="?", type=Path, help="a .py script or a saved model, to tune for its shapes")
    tuning.add_argument("arguments", nargs=argparse.REMAINDER, help="the script's, or the shapes of the model's inputs")
    warming = commands.add_parser("warm", help="compile the kernels of a saved model or a script ahead of time")
    warming.add_argument("program", type=Path, help="a saved model, or a .py script, which is run")
    warming.add_argument("arguments", nargs=argparse.REMAINDER, help="as for tune")
    checking = commands.add_parser("check", help="list a model's ops that would run on the CPU")
    checking.add_argument("model", type=Path, help="a saved .json or .pdmodel file, its prefix, or its folder")
    quantizing = commands.add_parser("quantize", help="write a copy of a saved model that computes in int8")
    quantizing.add_argument("model", type=Path, help="as for check")
    quantizing.add_argument("samples", type=Path, help="a folder of inputs to calibrate on, as .npy or .npz files")
    quantizing.add_argument("--output", type=Path, help="a new folder; by default the model's, with _int8")
    quantizing.add_argument("--error", type=float, default=0.05, help="the most relative error (default: 0.05)")
    running = commands.add_parser("run", help="run a program that was written for CUDA, on the OpenCL devices")
    running.add_argument("arguments", nargs=argparse.REMAINDER, help="what follows `python`: SCRIPT or -m MODULE, ...")
    options = parser.parse_args()
    if options.command == "bench":
        report(bench)
    if options.command == "check":
        sys.exit(0 if check(options.model.expanduser()) else 1)
    if options.command == "tune":
        tune(options.program and options.program.expanduser(), options.arguments)
    elif options.command == "quantize":
        output = options.output and options.output.expanduser()
        quantize(options.model.expanduser(), options.samples.expanduser(), output, options.error)
    elif options.command == "warm":
        warm(options.program.expanduser(), options.arguments)
    else:
        report(selftest if options.command == "selftest" else self_check)
