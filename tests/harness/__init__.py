"""One record for each op, from which its tests follow. docs/testing.md explains them."""

from harness.arrays import DTYPES, FLOATS, assert_close, assert_same, to_numpy, to_tensor
from harness.derived import higher, like_cpu
from harness.device import (
    KERNELS,
    has_cpu_style,
    has_float64,
    launching,
    measuring,
    needs_float64,
    needs_two_devices,
    replays,
    run_script,
    run_static,
    tracing,
)
from harness.inputs import N, differentiable, distinct, fixed, indices, mask, positive, values, wide
from harness.records import Op, suite

__all__ = [
    "DTYPES",
    "FLOATS",
    "KERNELS",
    "N",
    "Op",
    "assert_close",
    "assert_same",
    "differentiable",
    "distinct",
    "fixed",
    "has_cpu_style",
    "has_float64",
    "higher",
    "indices",
    "launching",
    "like_cpu",
    "mask",
    "measuring",
    "needs_float64",
    "needs_two_devices",
    "positive",
    "replays",
    "run_script",
    "run_static",
    "suite",
    "to_numpy",
    "to_tensor",
    "tracing",
    "values",
    "wide",
]
