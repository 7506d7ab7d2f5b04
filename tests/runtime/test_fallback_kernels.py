"""Calls whose kernels fall back, eagerly and under to_static, with their gradients, against the CPU."""

import numpy as np
import paddle
import pytest
from paddle import sparse

from harness import assert_close, measuring


def ints(values, dtype="int64"):
    return paddle.to_tensor(np.array(values, dtype))


def pattern(x):
    return x * ints(np.arange(16).reshape(4, 4) % 3 > 0, "float32")


# Each takes a float32 [4, 4].
CALLS = {
    "hinge_loss": lambda x: paddle._C_ops.hinge_loss(x.reshape([16, 1]), paddle.ones([16, 1])),
    "l1_norm": lambda x: paddle._C_ops.l1_norm(x - 0.5),
    "stanh": lambda x: paddle._C_ops.stanh(paddle.complex(x, x.T), 0.5, 1.5).abs(),
}
SPARSE = {
    "slice_csr": lambda x: sparse.slice(pattern(x).to_sparse_csr(), [1], [1], [3]).to_dense(),
    "batch_norm_coo": lambda x: sparse.nn.BatchNorm(2)(pattern(x).reshape([1, 2, 2, 2, 2]).to_sparse_coo(4)).values(),
    "transpose_coo": lambda x: sparse.transpose(pattern(x).to_sparse_coo(2), [1, 0]).to_dense(),
    "reshape_coo": lambda x: sparse.reshape(pattern(x).to_sparse_coo(2), [2, 8]).to_dense(),
    "sum_coo": lambda x: sparse.sum(pattern(x).to_sparse_coo(2), 1).to_dense(),
    "conv3d_coo": lambda x: sparse.nn.functional.subm_conv3d(
        pattern(x).reshape([1, 2, 2, 4, 1]).to_sparse_coo(4), x.flatten()[:3].reshape([1, 1, 3, 1, 1]), key="shared"
    ).to_dense(),
}
FORWARD_ONLY = {"slice_csr"}  # Paddle has no gradient for to_sparse_csr


def results(name, device, static):
    paddle.set_device(device)
    x = paddle.to_tensor(np.random.default_rng(1).uniform(0.1, 1, (4, 4)).astype("float32"))
    x.stop_gradient = name in FORWARD_ONLY
    call = (CALLS | SPARSE)[name]
    found = (paddle.jit.to_static(paddle.jit.not_to_static(call), full_graph=True) if static else call)(x)
    found = list(found) if isinstance(found, (list, tuple)) else [found]
    losses = [each.sin().sum() for each in found if not each.stop_gradient and each.dtype == paddle.float32]
    if losses:
        sum(losses).backward()
    return found + ([] if x.grad is None else [x.grad])


@pytest.mark.parametrize(
    ("name", "static"), [(name, False) for name in CALLS | SPARSE] + [(name, True) for name in CALLS]
)
def test_a_call(name, static):
    paddle.set_flags({"FLAGS_enable_api_kernel_fallback": True})
    expected = results(name, "cpu", static)
    with measuring() as moved:
        found = results(name, "opencl", static)
    assert moved["fallbacks"], "it has a kernel now, and belongs among the op records"
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected):
        assert (ours.place.is_custom_place(), ours.dtype) == (True, theirs.dtype)
        assert_close(ours, theirs.numpy(), 2e-4)
