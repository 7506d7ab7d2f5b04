"""`python -m paddle_opencl bench`: each engine's rate as a share of the device's measured peak."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import paddle
from paddle.nn import functional
from tqdm import tqdm

from paddle_opencl import __version__, _native
from paddle_opencl._kernel import device_of, kernel

ROUNDS = 5
ROUND_SECONDS = 0.05
CASE_SECONDS = 0.4  # slow cases get fewer rounds
PRODUCT_SECONDS = 0.02  # of one product at the peak rate, which is far from any GPU's watchdog
MOST_ELEMENTS = 2**26  # of one tensor: more than caches hold
CHAINS, STEPS = 12, 1024
Work = Callable[[], object]

# The chains are independent, so that none waits for the one before, and every lane reaches the result.
MULTIPLY_ADD = """
kernel void multiply_add(global T* out, float a, float b) {
  T chains[CHAINS], sum = 0;
  _Pragma("unroll") for (int i = 0; i < CHAINS; ++i) chains[i] = out[get_global_id(0)] + (float)i;
  _Pragma("unroll 8") for (int step = 0; step < STEPS; ++step) {
    _Pragma("unroll") for (int i = 0; i < CHAINS; ++i) chains[i] = chains[i] * a + b;
  }
  _Pragma("unroll") for (int i = 0; i < CHAINS; ++i) sum += chains[i];
  out[get_global_id(0)] = sum;
}
"""
# A group takes one run of memory, in which neighbours take neighbouring vectors. It reads several parts of the run at
# once, which a CPU needs to keep its memory busy.
STREAM = """
kernel void stream(global const T* from, global T* to, int steps) {
  const size_t group = get_local_size(0), first = get_group_id(0) * group * steps * PARTS + get_local_id(0);
  T sum = 0;
  for (int step = 0; step < steps; ++step) {
    _Pragma("unroll") for (int part = 0; part < PARTS; ++part) {
      const size_t at = first + (part * steps + step) * group;
      if (COPIES) to[at] = from[at];
      else sum += from[at];
    }
  }
  if (!COPIES) to[get_global_id(0)] = sum;
}
"""


class Peaks(NamedTuple):
    flops: float  # per second
    bytes: float


class Budget(NamedTuple):
    """How large a case should be on this device."""

    flops: float
    elements: int  # of one tensor; a power of two

    def pieces(self, flops: int, elements: int) -> int:
        """How many of that cost fit."""
        return max(min(int(self.flops / flops), self.elements // elements), 1)


class Case(NamedTuple):
    label: str
    work: Work
    bytes: int  # the fewest that it can move
    flops: int = 0


def seconds_per_call(work: Work) -> float:
    """The best of several rounds, after a call that builds programs and allocates memory."""

    def timed(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            work()
        paddle.device.synchronize()
        return (time.perf_counter() - start) / calls

    timed(1)
    once = timed(1)
    calls, rounds = math.ceil(ROUND_SECONDS / once), min(ROUNDS, math.ceil(CASE_SECONDS / once))
    return min(timed(calls) for _ in range(rounds))


def with_macros(source: str, lanes: int, **macros: int) -> str:
    lines = [f"#define T float{lanes if lanes > 1 else ''}", *(f"#define {n} {v}" for n, v in macros.items())]
    return "\n".join([*lines, source])


def multiply_add_rate(device: _native.Device, lanes: int) -> float:
    run = kernel(with_macros(MULTIPLY_ADD, lanes, CHAINS=CHAINS, STEPS=STEPS), "multiply_add")
    group = 1 if device.kind == "CPU" else 64

    def seconds(groups: int) -> float:
        out = paddle.rand([groups * group, lanes])
        return seconds_per_call(lambda: run(out, 0.5, 0.01, global_size=groups * group, local_size=group))

    groups = 64 * device.compute_units
    groups *= math.ceil(PRODUCT_SECONDS / seconds(groups))  # until the launch itself costs nothing
    return 2 * CHAINS * STEPS * lanes * group * groups / seconds(groups)


def memory_rate(device: _native.Device, elements: int, copies: bool) -> float:
    lanes, group, steps, parts = (16, 1, 4096, 4) if device.kind == "CPU" else (4, 64, 1, 8)
    run = kernel(with_macros(STREAM, lanes, COPIES=int(copies), PARTS=parts), "stream")
    x, y, items = paddle.ones([elements]), paddle.ones([elements]), elements // (lanes * steps * parts)
    seconds = seconds_per_call(lambda: run(x, y, steps, global_size=items, local_size=group))
    return 4 * (elements + (elements if copies else items * lanes)) / seconds


def measure_peaks(device: _native.Device, elements: int) -> Peaks:
    widths = (4, 8, 16) if device.kind == "CPU" else (1, 4)
    return Peaks(
        flops=max(multiply_add_rate(device, lanes) for lanes in widths),
        bytes=max(memory_rate(device, elements, copies) for copies in (False, True)),
    )


def size_of(*tensors: Any) -> int:
    return sum(math.prod(each.shape) * each.element_size() for each in tensors)


def case_of(label: str, function: Callable[..., Any], *inputs: Any, flops: int = 0) -> Case:
    """For work that reads each input once and writes its result."""
    work = partial(function, *inputs)
    return Case(f"{label} {'x'.join(map(str, inputs[0].shape))}", work, size_of(*inputs, work()), flops)


def product(dtype: str, budget: Budget) -> Case:
    side = max(int(min((budget.flops / 2) ** (1 / 3), budget.elements**0.5)) // 256 * 256, 256)
    a, b = (paddle.randn([side, side]).astype(dtype) for _ in range(2))
    return case_of(f"{dtype} square", paddle.matmul, a, b, flops=2 * side**3)


def few_rows(rows: int, dtype: str, budget: Budget) -> Case:
    weights = paddle.randn([4096, budget.elements // 4096]).astype(dtype)
    x = paddle.randn([rows, 4096]).astype(dtype)
    return case_of(f"{rows} x {dtype}", lambda w: x @ w, weights, flops=2 * rows * budget.elements)


def convolution(part: str, channels: int, side: int, taps: int, groups: int, budget: Budget) -> Case:
    image = channels * side**2
    flops = 2 * image * channels // groups * taps**2
    x = paddle.randn([budget.pieces(flops, image), channels, side, side])
    weights = paddle.randn([channels, channels // groups, taps, taps])
    label, form, flops = f"{taps}x{taps} {part}", {"padding": taps // 2, "groups": groups}, flops * len(x)
    if part != "filter gradient":
        function = functional.conv2d if part == "forward" else functional.conv2d_transpose
        return case_of(label, partial(function, **form), x, weights, flops=flops)
    weights.stop_gradient = False
    y, dy = functional.conv2d(x, weights, **form), paddle.randn(x.shape)
    case = case_of(label, lambda *_: paddle.grad(y, weights, dy, retain_graph=True)[0], x, dy, flops=flops)
    return case._replace(bytes=case.bytes + 2 * size_of(dy))  # Paddle first copies the gradient that it is given


def attention(budget: Budget) -> Case:
    length, width = 1024, 64
    flops = 4 * length**2 * width
    heads = budget.pieces(flops, length * width)
    tensors = [paddle.randn([1, length, heads, width]) for _ in range(3)]
    return case_of("forward", functional.scaled_dot_product_attention, *tensors, flops=flops * heads)


def on_matrices(label: str, function: Callable[..., Any], inputs: int = 1, part: int = 1) -> Callable[[Budget], Case]:
    def make(budget: Budget) -> Case:
        return case_of(label, function, *(paddle.randn([budget.elements // part // 4096, 4096]) for _ in range(inputs)))

    return make


def indexed(label: str, function: Callable[..., Any], budget: Budget) -> Case:
    rows = budget.elements // 256
    return case_of(label, function, paddle.randn([rows, 256]), paddle.randperm(rows))


def pooling(budget: Budget) -> Case:
    images = paddle.randn([budget.pieces(1, 64 * 112**2), 64, 112, 112])
    return case_of("3x3 maximum, stride 2", lambda x: functional.max_pool2d(x, 3, 2, 1), images)


def random(budget: Budget) -> Case:
    return Case(f"uniform {budget.elements}", lambda: paddle.rand([budget.elements]), 4 * budget.elements)


PARTS = ("forward", "input gradient", "filter gradient")
ROWS: list[tuple[str, Callable[[Budget], Case]]] = [
    *(("gemm", partial(product, dtype)) for dtype in ("float32", "float16")),
    ("few rows", partial(few_rows, 1, "float32")),
    ("few rows", partial(few_rows, 4, "float16")),
    *(("convolution", partial(convolution, part, 128, 28, 3, 1)) for part in PARTS),
    ("convolution", partial(convolution, "forward", 256, 28, 1, 1)),
    *(("depthwise", partial(convolution, part, 144, 56, 3, 144)) for part in PARTS),
    ("attention", attention),
    ("map", on_matrices("add", paddle.add, inputs=2)),
    ("map", on_matrices("gelu", functional.gelu)),
    ("copy", on_matrices("transpose", lambda x: x.T.contiguous())),
    ("reduce", on_matrices("sum of each row", lambda x: x.sum(1))),
    ("reduce", on_matrices("sum of each column", lambda x: x.sum(0))),
    ("row", on_matrices("softmax", functional.softmax)),
    ("row", on_matrices("layer norm", lambda x: functional.layer_norm(x, 4096))),
    ("scan", on_matrices("cumsum of each row", lambda x: x.cumsum(1))),
    ("sort", on_matrices("argsort of each row", paddle.argsort, part=16)),
    ("index", partial(indexed, "gather of rows", paddle.gather)),
    ("index", partial(indexed, "scatter of rows", lambda x, index: paddle.scatter_nd(index[:, None], x, x.shape))),
    ("pooling", pooling),
    ("random", random),
]


def cells(case: Case, peaks: Peaks) -> list[str]:
    """The rate is that of arithmetic or of memory, whichever peak limits the case."""
    seconds = seconds_per_call(case.work)
    share, amount, unit = max(
        (case.flops / peaks.flops, case.flops, "GFLOP/s"), (case.bytes / peaks.bytes, case.bytes, "GB/s")
    )
    return [case.label, f"{seconds * 1e3:.2f}", f"{amount / seconds / 1e9:.1f} {unit}", f"{share / seconds:.0%}"]


def markdown(rows: list[list[str]]) -> str:
    """The first two columns are words, and the others figures."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    rule = ["-" * (width - 1) + ("-" if i < 2 else ":") for i, width in enumerate(widths)]
    lines = (
        [cell.ljust(width) if i < 2 else cell.rjust(width) for i, (cell, width) in enumerate(zip(row, widths))]
        for row in (rows[0], rule, *rows[1:])
    )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def describe(failure: Exception) -> str:
    return f"{type(failure).__name__}: {' '.join(str(failure).split())}"


def bench(place: str) -> bool:
    paddle.set_device(place)
    (device,) = (each for each in _native.devices() if each.visible_as == device_of(place))
    room = min(device.buffer // 4, device.memory // 64, MOST_ELEMENTS)
    elements = 2 ** (room.bit_length() - 1)
    rows, failures = [["Engine", "Case", "ms", "Rate", "Of peak"]], []
    with tqdm(desc=place, total=1 + len(ROWS), unit="row", leave=False, disable=None) as progress:
        try:
            peaks = measure_peaks(device, elements)
        except Exception as failure:
            progress.write(f"    FAILED to measure the peaks: {describe(failure)}")
            return False
        for engine, make in ROWS:
            progress.update()
            progress.set_postfix_str(engine)
            try:
                rows.append([engine, *cells(make(Budget(peaks.flops * PRODUCT_SECONDS, elements)), peaks)])
            except Exception as failure:
                rows.append([engine, "FAILED", "", "", ""])
                failures.append(f"\n{engine} FAILED with {describe(failure)}")
    print(f"\n**{device.name}** on {device.platform}, {device.version}; paddle-opencl {__version__}\n")
    print(f"Measured peaks: {peaks.flops / 1e9:.1f} GFLOP/s in float32, {peaks.bytes / 1e9:.1f} GB/s of memory\n")
    print(markdown(rows), *failures, "", sep="\n")
    return not failures
