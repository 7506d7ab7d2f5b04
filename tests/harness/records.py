"""The record of an op, and the tests that follow from it."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Optional, Union

import numpy as np
import paddle
import pytest

from harness.arrays import DTYPES, FOREIGN, TOLERANCES, assert_close, assert_same, inexact, to_numpy, to_tensor, widened
from harness.device import KERNELS, has_float64, launching, needs_float64, run_static
from harness.inputs import N, values
from harness.slopes import sampled_slopes

EXTREMES = [0.0, -0.0, 1e-30, 1e-3, -1e-3, 0.75, -0.75, 1, -1, 20, -20, 100, -100, 9e6, -9e6, 1e30, -1e30]
EXTREMES += [np.inf, -np.inf, np.nan]


# Eager mode makes a view, calls a sibling or composes other ops in place of these kernels, so a graph launches them.
ONLY_IN_GRAPHS = {"as_complex", "as_real", "diagonal", "imag", "real", "slice", "squeeze", "strided_slice", "transpose"}
ONLY_IN_GRAPHS |= {"unbind", "unsqueeze", "arange", "full_with_tensor", "add_triple_grad", "log_double_grad"}
ONLY_IN_GRAPHS |= {"matmul_double_grad", "matmul_triple_grad", "subtract_double_grad", "tanh_triple_grad"}


@dataclass(frozen=True)
class Op:
    name: str  # the kernel, then optionally a slash and which case this is
    call: Callable  # on tensors; returns one or several
    reference: Callable  # the same on arrays, whose floats are float64
    inputs: Sequence = (values(),)
    dtypes: Optional[Sequence[str]] = None  # by default all that the kernel is registered for
    grad: Optional[bool] = None  # by default, whether a gradient kernel is registered
    cpu: Union[bool, str] = True  # or why Paddle's CPU cannot be compared with
    complex_cpu: Union[bool, str] = True  # the same, for complex inputs only
    static: Union[bool, str] = True  # or why the call cannot be made in a static graph
    views: Union[bool, str] = True  # or why the inputs cannot be views
    empty: Union[bool, str] = True  # or why the batch cannot be 0
    extremes: Optional[float] = None  # for elementwise ops: the size below which only absolute error counts
    rounds: float = 1  # how often the op must round between kernels, or by how much it amplifies rounding
    rounds_to: Optional[str] = None  # the dtype of a result that is narrower than the inputs
    engine: bool = False  # runs in every dtype, and on every test device
    large: bool = False

    @property
    def kernel(self):
        return self.name.split("/")[0]

    def tested_dtypes(self):
        """Each with whether CI tests it: the first, which is float32 or else int64 where possible, and one other that
        the name picks. Each dtype costs programs of its own."""
        dtypes = [dtype for dtype in self.dtypes or KERNELS[self.kernel].dtypes if dtype in DTYPES]
        first = next(dtype for dtype in ("float32", "int64", *dtypes) if dtype in dtypes)
        others = [
            dtype for dtype in dtypes if dtype != first and (has_float64 or dtype not in ("float64", "complex128"))
        ]
        second = others[zlib.crc32(self.name.encode()) % len(others)] if others else None
        return [(first, True)] + [(dtype, self.engine or dtype == second) for dtype in others]

    def arrays(self, dtype=None, batch=3):
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        return [recipe.make(rng, dtype or self.tested_dtypes()[0][0], batch) for recipe in self.inputs]

    def expected(self, arrays):
        with np.errstate(all="ignore"):
            return [np.asarray(result) for result in several(self.reference(*map(widened, arrays)))]

    def differentiated(self, arrays):
        """The positions of the inputs whose gradients are tested."""
        gradient = KERNELS.get(f"{self.kernel}_grad")
        if not (gradient if self.grad is None else self.grad):
            return []
        wanted = [i for i, recipe in enumerate(self.inputs) if recipe.differentiable and inexact(arrays[i])]
        # Paddle's autograd cannot start from 8-bit floats.
        dtypes = [arrays[i].dtype.name for i in wanted]
        missing = any(
            name.startswith("float8") or (self.grad is None and name not in gradient.dtypes) for name in dtypes
        )
        return [] if missing else wanted


def several(results):
    return list(results) if isinstance(results, (list, tuple)) else [results]


def weights_for(results):
    """The gradient that each result gets: numbers that every float dtype holds exactly."""
    rng = np.random.default_rng(0)
    parts = [rng.integers(-32, 33, (2, *np.shape(result))) / 16 for result in results]
    return [np.asarray(w[0] + 1j * w[1] if r.dtype.kind == "c" else w[0]) for w, r in zip(parts, results)]


def run_eager(op, arrays, upload=to_tensor):
    """The results and then the gradients, as arrays."""
    tensors, wanted = [upload(array) for array in arrays], op.differentiated(arrays)
    for i in wanted:
        tensors[i].stop_gradient = False
    results = several(op.call(*tensors))
    found = [to_numpy(result) for result in results]
    if not wanted:
        return found, []
    pairs = [(r, to_tensor(w, f.dtype)) for r, w, f in zip(results, weights_for(found), found) if inexact(f)]
    paddle.autograd.backward(*map(list, zip(*(pair for pair in pairs if not pair[0].stop_gradient))))
    return found, [np.zeros_like(arrays[i]) if tensors[i].grad is None else to_numpy(tensors[i].grad) for i in wanted]


def run_on_cpu(op, arrays):
    """In float32 for narrow floats, which the CPU lacks or sums badly. None if it has no kernel for the dtype."""
    paddle.set_device("cpu")
    try:
        return run_eager(op, [x.astype("float32") if inexact(x) and x.itemsize < 4 else x for x in arrays])
    except RuntimeError as error:
        if "not registered" in str(error) and not any(x.dtype == np.float32 for x in arrays):
            return None
        raise
    finally:
        paddle.set_device("opencl")


def as_view(array):
    """The same values as a strided view that starts inside its storage."""
    storage = np.repeat(array.T.ravel(), 2)
    strides = [2 * int(np.prod(array.shape[:axis])) for axis in range(array.ndim)]
    return to_tensor(storage).as_strided(array.shape, strides, array.itemsize).detach()


def check(op, arrays, results, gradients):
    # Not from the results' dtypes, or a wrong one would loosen it. Floats that no input accounts for are float32.
    given = [x.dtype.name for x in arrays if inexact(x)] + ([op.rounds_to] if op.rounds_to else [])
    precision = max(TOLERANCES[name] for name in given or ["float32"]) * op.rounds
    expected = op.expected(arrays)
    assert len(results) == len(expected)
    for i, (result, wanted) in enumerate(zip(results, expected)):
        assert inexact(result) == inexact(wanted)
        assert_close(result, wanted, precision, what=f"result {i} against NumPy")
    # A gradient starts from a rounded result, and differences give only so many digits.
    for i, gradient in zip(op.differentiated(arrays), gradients):
        assert (gradient.dtype, gradient.shape) == (arrays[i].dtype, arrays[i].shape)
        where, slopes = sampled_slopes(op.expected, arrays, i, weights_for(results))
        assert_close(gradient.ravel()[where], slopes, max(4 * precision, 1e-6), what=f"gradient {i} against NumPy")
    return precision


def check_against_cpu(op, arrays, results, gradients, precision):
    if op.cpu is not True or any(x.dtype.name in FOREIGN for x in arrays):
        return
    if op.complex_cpu is not True and any(x.dtype.kind == "c" for x in arrays):
        return
    if (on_cpu := run_on_cpu(op, arrays)) is None:
        return
    for i, (ours, theirs) in enumerate(zip(results + gradients, on_cpu[0] + on_cpu[1])):
        assert ours.dtype == theirs.dtype or (theirs.dtype == np.float32 and ours.itemsize == 2)
        # The CPU has rounding errors of its own, and keeps some constants in float32.
        assert_close(ours, theirs, max(4 * precision, 1e-7), what=f"result or gradient {i} against the CPU")


def check_in_graph(op, arrays):
    wanted, shapes = op.differentiated(arrays), op.expected(arrays)
    real = next((x.real.dtype for x in arrays if inexact(x)), np.dtype("float32"))
    weights = [
        w.astype(np.result_type(real, "complex64") if w.dtype.kind == "c" else real) for w in weights_for(shapes)
    ]

    def build(*fed):
        for i in wanted:
            fed[i].stop_gradient = False
        results = several(op.call(*fed[: len(arrays)]))
        if not wanted:
            return results
        pairs = [(r, w) for r, w, s in zip(results, fed[len(arrays) :], shapes) if inexact(s)]
        targets, seeds = map(list, zip(*(pair for pair in pairs if not pair[0].stop_gradient)))
        found = paddle.static.gradients(targets, [fed[i] for i in wanted], seeds)
        return results + [paddle.zeros_like(fed[i]) if each is None else each for i, each in zip(wanted, found)]

    with launching(op.kernel):
        fetched = run_static(build, *arrays, *(weights if wanted else []))
    check(op, arrays, fetched[: len(shapes)], fetched[len(shapes) :])


def case(op, *rest, always=True, engine=True, quick=False):
    marks = {"engine": op.engine and engine, "large": op.large, "full": not always, "quick": quick}
    name = "-".join([op.name, *rest])
    return pytest.param(op, *rest, id=name, marks=[getattr(pytest.mark, mark) for mark in marks if marks[mark]])


def suite(*ops):
    """A test class for these records."""
    ops = [op for op in ops if has_float64 or op.dtypes not in (["float64"], ["complex128"])]

    def each(wanted, engine=True):
        cases = [case(op, engine=engine) for op in ops if wanted(op)]
        return pytest.mark.parametrize("op", cases) if cases else lambda test: None

    by_dtype = [
        case(op, dtype, always=always, quick=i == 0)
        for op in ops
        for i, (dtype, always) in enumerate(op.tested_dtypes())
    ]

    class Records:
        @pytest.mark.parametrize(("op", "dtype"), by_dtype)
        def test_values(self, op, dtype):
            arrays = op.arrays(dtype)
            if op.kernel in ONLY_IN_GRAPHS and dtype not in {"bfloat16", *FOREIGN}:  # which an Executor cannot be fed
                check_in_graph(op, arrays)
            with launching(*{op.kernel} - ONLY_IN_GRAPHS):
                results, gradients = run_eager(op, arrays)
            check_against_cpu(op, arrays, results, gradients, check(op, arrays, results, gradients))

        @each(lambda op: op.views is True and op.inputs and not op.large, engine=False)
        def test_views(self, op):
            arrays = op.arrays()
            plain, viewed = run_eager(op, arrays), run_eager(op, arrays, as_view)
            if op.kernel in (
                "matmul",
                "bmm",
                "matmul_double_grad",
                "matmul_triple_grad",
            ):  # they read views where they lie, which changes the order of a sum
                check(op, arrays, *viewed)
                return
            for expected, actual in zip(plain[0] + plain[1], viewed[0] + viewed[1]):
                assert_same(actual, expected)

        @each(lambda op: op.empty is True and any(N in recipe.shape for recipe in op.inputs))
        def test_empty(self, op):
            arrays = op.arrays(batch=0)
            check(op, arrays, *run_eager(op, arrays))

        @each(lambda op: op.static is True and not op.large, engine=False)
        def test_static(self, op):
            check_in_graph(op, op.arrays())

        @each(lambda op: op.extremes is not None)
        @pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=[pytest.mark.full, needs_float64])])
        def test_extremes(self, op, dtype):
            """Every combination, so that each value has huge, infinite and NaN neighbours in its vector."""
            grids = np.meshgrid(*[np.array(EXTREMES, dtype)] * len(op.inputs))
            arrays = [grid.ravel() for grid in grids]
            for result, expected in zip(several(op.call(*map(to_tensor, arrays))), op.expected(arrays)):
                assert_close(result, expected, TOLERANCES[dtype] * op.rounds, floor=op.extremes)

    return Records
