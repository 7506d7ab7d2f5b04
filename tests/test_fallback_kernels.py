"""The public calls whose kernels fall back, eagerly and under to_static, with two derivatives, against the CPU."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import geometric, linalg, signal, sparse
from paddle.vision import ops

from harness import assert_close, measuring


def ints(values, dtype="int64"):
    return paddle.to_tensor(np.array(values, dtype))


def definite(x):
    return x @ x.T + paddle.eye(4)


def image(x):
    return x.reshape([1, 1, 4, 4])


def boxes():
    return ints([[0, 0, 2, 2], [0, 0, 2, 3], [1, 1, 3, 3], [2, 2, 3, 3]], "float32")


def second(function):
    def derivative(x):
        return paddle.grad(function(x).sin().sum(), x, create_graph=True)[0]

    return derivative


def pattern(x):
    return x * ints(np.arange(16).reshape(4, 4) % 3 > 0, "float32")


SOURCES, TARGETS = [0, 1, 2, 0], [1, 2, 1, 0]
# Each takes a float32 [4, 4].
CALLS = {
    "angle": lambda x: paddle.angle(x - 0.5),
    "bilinear": lambda x: F.bilinear(x, x, x.tile([2, 1, 1])),
    "broadcast_tensors": lambda x: paddle.broadcast_tensors([x[:1], x[:, :1]]),
    "channel_shuffle": lambda x: F.channel_shuffle(x.reshape([1, 4, 2, 2]), 2),
    "cholesky": lambda x: linalg.cholesky(definite(x)),
    "cholesky_solve": lambda x: linalg.cholesky_solve(x, definite(x).tril()),
    "cross": lambda x: paddle.cross(x[:3], x[1:], 0),
    "determinant": lambda x: linalg.det(x),
    "dist": lambda x: paddle.dist(x, x.T, 3),
    "eigh": lambda x: linalg.eigh(definite(x))[0],
    "eigvalsh": lambda x: linalg.eigvalsh(definite(x)),
    "eig": lambda x: linalg.eig(definite(x))[0].real().sort(),
    "fold": lambda x: F.fold(x[None], [3, 3], 2),
    "fractional_max_pool2d": lambda x: F.fractional_max_pool2d(image(x), 3, random_u=0.3),
    "frame": lambda x: signal.frame(x, 2, 1),
    "hsigmoid_loss": lambda x: F.hsigmoid_loss(x, ints([0, 1, 4, 2]), 5, x * 2),
    "kthvalue": lambda x: paddle.kthvalue(x, 2),
    "logspace": lambda x: paddle.logspace(0, 2, 4) * x,
    "lp_pool2d": lambda x: F.lp_pool2d(image(x), 2.0, 2),
    "lu": lambda x: linalg.lu_unpack(*linalg.lu(x)),
    "matrix_power": lambda x: linalg.matrix_power(x, 3),
    "matrix_rank": lambda x: linalg.matrix_rank(x),
    "maxout": lambda x: F.maxout(x.reshape([1, 4, 2, 2]), 2),
    "mode": lambda x: paddle.mode((x * 3).floor()),
    "multi_dot": lambda x: linalg.multi_dot([x, x.T, x]),
    "mv": lambda x: paddle.mv(x, x[1]),
    "nanmedian": lambda x: paddle.nanmedian(x, 1),
    "nms": lambda x: paddle._C_ops.nms(boxes(), 0.5),
    "overlap_add": lambda x: signal.overlap_add(x, 2),
    "psroi_pool": lambda x: ops.psroi_pool(image(x).tile([1, 2, 1, 1]), boxes(), ints([4], "int32"), 1),
    "qr": lambda x: linalg.qr(x),
    "reduce_as": lambda x: paddle.reduce_as(x, x[:1]),
    "roi_pool": lambda x: ops.roi_pool(image(x), boxes(), ints([4], "int32"), 2),
    "rrelu": lambda x: F.rrelu(x - 0.5, training=False),
    "segment_pool": lambda x: geometric.segment_mean(x, ints([0, 0, 1, 3])),
    "send_u_recv": lambda x: geometric.send_u_recv(x, ints(SOURCES), ints(TARGETS), "mean"),
    "send_ue_recv": lambda x: geometric.send_ue_recv(x, x, ints(SOURCES), ints(TARGETS), "mul", "max"),
    "send_uv": lambda x: geometric.send_uv(x, x, ints(SOURCES), ints(TARGETS)),
    "sequence_mask_scalar": lambda x: F.sequence_mask(ints([1, 3]), 4),
    "solve": lambda x: linalg.solve(definite(x), x),
    "svd": lambda x: linalg.svd(x)[1],
    "trace": lambda x: paddle.trace(x, 1),
    "triangular_solve": lambda x: linalg.triangular_solve(definite(x).triu(), x),
    "tril_indices": lambda x: paddle.tril_indices(3, 4),
    "unique_consecutive": lambda x: paddle.unique_consecutive((x * 2).astype("int64"), True, True),
    "unpool": lambda x: F.max_unpool2d(*F.max_pool2d(image(x), 2, return_mask=True), 2),
    "viterbi_decode": lambda x: paddle.text.viterbi_decode(x[None], x, ints([3])),
    "tanh_double_grad": second(lambda x: paddle.tanh(x @ x)),
    "sigmoid_double_grad": second(lambda x: F.sigmoid(x) * x),
    "divide_double_grad": second(lambda x: x / (x.T + 1)),
    "conv2d_double_grad": second(lambda x: F.conv2d(image(x), image(x)[..., :2, :2])),
    "log_double_grad": second(lambda x: x.square() - x.log()),
}
SPARSE = {
    "coo_to_dense": lambda x: pattern(x).to_sparse_coo(2).to_dense(),
    "csr_to_dense": lambda x: pattern(x).to_sparse_csr().to_dense(),
    "coo_to_csr": lambda x: pattern(x).to_sparse_coo(2).to_sparse_csr().crows(),
    "sparse_coo_tensor": lambda x: sparse.sparse_coo_tensor(
        ints([SOURCES, TARGETS]), x[1], [3, 3], stop_gradient=False
    ).to_dense(),
    "coalesce_coo": lambda x: sparse.sparse_coo_tensor(ints([[1, 0, 1, 1]]), x[0], [2]).coalesce().values(),
    "tanh_coo": lambda x: sparse.tanh(pattern(x).to_sparse_coo(2)).values(),
    "add_coo_coo": lambda x: sparse.add(pattern(x).to_sparse_coo(2), pattern(x).T.to_sparse_coo(2)).to_dense(),
    "multiply_csr_csr": lambda x: sparse.multiply(pattern(x).to_sparse_csr(), x.to_sparse_csr()).to_dense(),
    "softmax_csr": lambda x: sparse.nn.functional.softmax(pattern(x).to_sparse_csr()).values(),
    "transpose_coo": lambda x: sparse.transpose(pattern(x).to_sparse_coo(2), [1, 0]).to_dense(),
    "reshape_coo": lambda x: sparse.reshape(pattern(x).to_sparse_coo(2), [2, 8]).to_dense(),
    "sum_coo": lambda x: sparse.sum(pattern(x).to_sparse_coo(2), 1).to_dense(),
    "conv3d_coo": lambda x: sparse.nn.functional.subm_conv3d(
        pattern(x).reshape([1, 2, 2, 4, 1]).to_sparse_coo(4), x.flatten()[:3].reshape([1, 1, 3, 1, 1]), key="shared"
    ).to_dense(),
}
# Paddle has no gradient for these, or for eig none on a custom device.
FORWARD_ONLY = {"eig", "csr_to_dense", "coalesce_coo", "multiply_csr_csr", "softmax_csr"}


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
