"""`python -m paddle_opencl tune`: searches each device's tile sizes, and saves those that beat the defaults."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from statistics import median

import numpy as np
import paddle
from paddle import nn
from tqdm import tqdm

from paddle_opencl import _native
from paddle_opencl._predictor import predictor_for

NO_DEVICE = "There is no OpenCL device to tune. Run `python -m paddle_opencl` for help."
ROUNDS = 9
WORTHWHILE = 1.03  # smaller gains are mostly noise
Work = Callable[[], list[paddle.Tensor]]
Choices = dict[str, int]


def products(dtype: str) -> Work:
    sizes = [(1024, 1024, 1024), (256, 2304, 784), (384, 1536, 512)]
    pairs = [(paddle.randn([m, k]).astype(dtype), paddle.randn([k, n]).astype(dtype)) for m, k, n in sizes]
    images, filters = paddle.randn([4, 64, 56, 56]).astype(dtype), paddle.randn([64, 64, 3, 3]).astype(dtype)
    return lambda: [
        *(product for a, b in pairs for product in (a @ b, b.T @ a.T, a @ a.T, b.T @ b)),
        nn.functional.conv2d(images, filters, padding=1),
    ]


def predictor() -> Work:
    layers = [
        nn.Conv2D(i, o, taps, padding="SAME")
        for i, o, taps in [(64, 64, 3), (64, 256, 1), (256, 128, 1), (128, 128, 3)]
    ]
    images = paddle.randn([4, 64, 56, 56])
    network = predictor_for(nn.Sequential(*layers), images)
    return lambda: [network.run([images])[0].clone()]


def work_for(knob: str) -> Work:
    if knob in ("rows_kib", "winograd_kib"):
        return predictor()
    if knob == "group":
        x, multiply = paddle.randn([2048, 2048]), products("float32")
        return lambda: [x + x, x.sum(0), nn.functional.softmax(x), *multiply()]
    if knob == "matrix_units":
        narrow = [products("float16"), products("bfloat16")]
        return lambda: [result for work in narrow for result in work()]
    return products("float32")


def as_text(choices: Choices) -> str:
    return "".join(f"{name}={value}\n" for name, value in {"version": 1, **choices}.items())


def gain(device: int, work: Work, old: Choices, new: Choices) -> float:
    """The old choices' time over the new ones', or 0 if the new ones fail or give other answers."""

    def run(choices: Choices) -> tuple[float, list[paddle.Tensor]]:
        _native.table("tune", device, as_text(choices).encode())
        start = time.perf_counter()
        results = work()
        paddle.device.synchronize()
        return time.perf_counter() - start, results

    expected = [each.astype("float32").numpy() for each in run(old)[1]]
    try:
        found = [each.astype("float32").numpy() for each in run(new)[1]]
    except OSError:  # the driver cannot build it
        return 0
    if not all(np.allclose(a, b, 1e-2, 1e-3 * np.abs(b).max()) for a, b in zip(found, expected)):
        return 0
    return median(run(old)[0] / run(new)[0] for _ in range(ROUNDS))


def search(device: int, knobs: list[list[str]]) -> Choices:
    """One knob at a time."""
    paddle.set_device(f"opencl:{device}")
    best = {name: int(default) for _, name, default, _, _ in knobs}
    trials = [
        (name, int(each))
        for _, name, default, all_, _ in knobs
        for each in dict.fromkeys(all_.split(","))
        if each != default
    ]
    works = {name: work_for(name) for name in best}
    for name, value in tqdm(trials, f"opencl:{device}", unit="trial"):
        # A second look keeps a lucky round from being saved.
        if all(gain(device, works[name], best, best | {name: value}) > WORTHWHILE for _ in range(2)):
            best[name] = value
    return best


@contextmanager
def replacing(name: str) -> Iterator[Path]:
    """A draft that takes the file's place if it is written, so that other processes see all or nothing. A folder that
    cannot be written to shows before any time is spent."""
    if not name:
        sys.exit("There is no folder to save to. Set PADDLE_OPENCL_CACHE_DIR.")
    file = Path(name).absolute()
    try:
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder) / file.name
            yield draft
            if draft.exists():
                draft.replace(file)
    except OSError as error:
        sys.exit(f"Tuning for {file} failed: {error}")


def tune() -> None:
    rows = _native.table("knobs")
    if not rows:
        sys.exit(NO_DEVICE)
    for device, group in groupby(rows, lambda row: int(row[0])):
        knobs = list(group)
        file = knobs[0][-1]
        with replacing(file) as draft:
            best = search(device, knobs)
            draft.write_text(as_text(best))
        print(f"Saved {', '.join(f'{name}={value}' for name, value in best.items())} to {file}")
