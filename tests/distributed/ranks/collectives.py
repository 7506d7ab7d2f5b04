import time

import numpy as np
import paddle
import paddle.distributed as dist
import pytest
from paddle import nn

from harness import FLOATS, assert_close, assert_same, has_float64, run_static, to_tensor

RANK, RANKS = dist.get_rank(), dist.get_world_size()
REALS = ["bool", "uint8", "int8", "int16", "int32", "int64", *FLOATS]
SIZES = [(1, "float32"), (5, "int8"), (1001, "bfloat16"), (4_200_003, "float32")]  # the last is more than a chunk
REDUCTIONS = {"SUM": np.sum, "MAX": np.max, "MIN": np.min, "PROD": np.prod, "AVG": np.mean}


def everyones(*shape, dtype="float32"):
    drawn = np.random.default_rng(0).uniform(0, 4, (RANKS, *shape))
    return (drawn > 2 if dtype == "bool" else drawn).astype(dtype)


def reduced(parts, how="SUM"):
    """Rounded once, and so not summed in a half type."""
    wide = "float64" if parts.dtype == "float64" else "float32"
    return REDUCTIONS[how](parts.astype(wide), axis=0).astype(parts.dtype)


@pytest.mark.parametrize("how", REDUCTIONS)
@pytest.mark.parametrize("dtype", REALS)
def test_all_reduce(dtype, how):
    parts = everyones(7, 43, dtype=dtype)
    x = to_tensor(parts[RANK])
    dist.all_reduce(x, getattr(dist.ReduceOp, how))
    assert_same(x, reduced(parts, how).astype(dtype) if (dtype, how) != ("bool", "AVG") else parts.all(0))


@pytest.mark.parametrize(("size", "dtype"), SIZES)
class TestSizes:
    def test_all_reduce(self, size, dtype):
        parts = everyones(size, dtype=dtype)
        x = to_tensor(parts[RANK])
        dist.all_reduce(x, sync_op=False).wait()
        assert_same(x, reduced(parts))

    def test_reduce(self, size, dtype):
        parts = everyones(size, dtype=dtype)
        x = to_tensor(parts[RANK])
        dist.reduce(x, 1)
        assert_same(x, reduced(parts) if RANK == 1 else parts[RANK])

    def test_broadcast(self, size, dtype):
        parts = everyones(size, dtype=dtype)
        x = to_tensor(parts[RANK])
        dist.broadcast(x, 1)
        assert_same(x, parts[1])

    def test_all_gather(self, size, dtype):
        parts, found = everyones(size, dtype=dtype), []
        dist.all_gather(found, to_tensor(parts[RANK]))
        assert_same(paddle.stack(found), parts)

    def test_reduce_scatter(self, size, dtype):
        parts = everyones(RANKS, size, dtype=dtype)
        x = paddle.empty([size], dtype)
        dist.reduce_scatter(x, [to_tensor(part) for part in parts[RANK]])
        assert_same(x, reduced(parts)[RANK])

    def test_all_to_all(self, size, dtype):
        parts, found = everyones(RANKS, size, dtype=dtype), []
        dist.alltoall(found, [to_tensor(part) for part in parts[RANK]])
        assert_same(paddle.stack(found), parts[:, RANK])

    def test_a_ring_of_grouped_sends(self, size, dtype):
        parts, x = everyones(size, dtype=dtype), paddle.empty([size], dtype)
        steps = [
            dist.P2POp(dist.isend, to_tensor(parts[RANK]), (RANK + 1) % RANKS),
            dist.P2POp(dist.irecv, x, (RANK - 1) % RANKS),
        ]
        for order in (steps, steps[::-1]):
            x.zero_()
            for task in dist.batch_isend_irecv(order):
                task.wait()
            assert_same(x, parts[RANK - 1])


def test_what_is_received_can_be_sent_on_at_once():
    x = paddle.full([300_000], RANK + 5.0)
    tasks = [dist.irecv(x, RANK - 1)] if RANK > 0 else []
    tasks += [dist.isend(x, RANK + 1)] if RANK < RANKS - 1 else []
    for task in tasks:
        task.wait()
    assert (x == 5).all()


def test_a_rank_can_send_to_itself():
    x = paddle.zeros([3])
    for task in dist.batch_isend_irecv([dist.P2POp(dist.irecv, x, RANK), dist.P2POp(dist.isend, x + 4, RANK)]):
        task.wait()
    assert x.tolist() == [4] * 3


def test_every_reduction_can_average():
    parts = everyones(RANKS, 9, dtype="float16")
    rooted, share = to_tensor(parts[RANK]), paddle.empty([1, 9], "float16")
    dist.stream.reduce_scatter(share, rooted, dist.ReduceOp.AVG, use_calc_stream=True)
    dist.reduce(rooted, 0, dist.ReduceOp.AVG)
    assert_same(share, reduced(parts, "AVG")[RANK, None])
    assert_same(rooted, reduced(parts, "AVG") if RANK == 0 else parts[RANK])


def test_all_to_all_in_unequal_parts():
    x, sizes = paddle.empty([RANKS * (RANK + 1)]), list(range(1, RANKS + 1))
    dist.alltoall_single(x, paddle.full([sum(sizes)], float(RANK)), sizes, [RANK + 1] * RANKS)
    assert x.tolist() == np.repeat(range(RANKS), RANK + 1).tolist()


def test_send_and_receive():
    x = paddle.full([3], RANK + 5.0)
    if RANK < 2:
        dist.send(x, 1) if RANK == 0 else dist.recv(x, 0)
    assert x.tolist() == [5 if RANK < 2 else RANK + 5] * 3


def test_scatter_gather_and_objects():
    x, gathered, objects = paddle.empty([2]), [], []
    dist.scatter(x, [paddle.full([2], 3.0 * rank) for rank in range(RANKS)], 0)
    dist.gather(x, gathered, 0)
    dist.all_gather_object(objects, {"rank": RANK})
    assert x.tolist() == [3 * RANK] * 2
    assert RANK != 0 or [each[0].item() for each in gathered] == [3 * rank for rank in range(RANKS)]
    assert objects == [{"rank": rank} for rank in range(RANKS)]


def test_a_barrier_waits_for_all():
    time.sleep(0.5 * (RANK == 0))
    arrived, times = time.time(), []
    dist.barrier()
    passed = time.time()
    dist.all_gather_object(times, arrived)
    assert passed >= max(times)


def test_a_sub_group():
    members = [0, RANKS - 1]
    group, x = dist.new_group(members), paddle.full([2], RANK + 1.0)
    if RANK in members:
        dist.all_reduce(x, group=group)
    assert x.tolist() == [RANKS + 1 if RANK in members else RANK + 1] * 2


def test_a_collective_in_flight_holds_up_neither_the_host_nor_other_work():
    x = paddle.ones([4])
    (x * 3).numpy()
    dist.barrier()
    if RANK == 0:
        task = dist.all_reduce(x, sync_op=False)
        assert (paddle.ones([4]) * 3).tolist() == [3] * 4
        assert not task.is_completed()
    store = paddle.base.core.create_or_get_global_tcp_store()
    if RANK == 0:
        store.set("started", "yes")
    else:
        store.wait("started")
        task = dist.all_reduce(x, sync_op=False)
    task.wait()
    assert x.tolist() == [RANKS] * 4


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("dtype", ["float16", "float32", *["float64"] * has_float64])
def test_sync_batch_norm_with_unequal_batches(dtype, layout):
    def run(kind, rows):
        paddle.set_default_dtype("float64" if dtype == "float64" else "float32")
        norm = kind(4, data_format=layout)
        paddle.set_default_dtype("float32")
        x = to_tensor(whole[rows])
        x.stop_gradient = False
        y = norm(x)
        y.backward(to_tensor(slopes[rows]))
        return [y, x.grad], [norm._mean, norm._variance], [norm.weight.grad, norm.bias.grad]

    # The scale's gradient magnifies the mean's last bit by the sum of the slopes, so only x lies far from zero.
    whole, slopes = (np.random.default_rng(mean).normal(mean, 1, (RANKS**2, 4, 3, 4)).astype(dtype) for mean in (9, 0))
    mine = slice(RANK**2, (RANK + 1) ** 2)
    (ours, statistics, gradients), (joined, *expected) = run(nn.SyncBatchNorm, mine), run(nn.BatchNorm2D, slice(None))
    for gradient in gradients:
        dist.all_reduce(gradient)
    for found, wanted in zip(
        [*ours, *statistics, *gradients], [*(each[mine] for each in joined), *expected[0], *expected[1]]
    ):
        assert_close(found, wanted.numpy(), {"float16": 2e-3, "float32": 1e-4, "float64": 1e-10}[dtype])


@pytest.mark.quick
def test_in_a_static_graph():
    def build(x):
        ops = paddle._C_ops
        return (
            ops.broadcast(x, 0, 1),
            ops.reduce_scatter(x, 0, RANKS),
            ops.all_gather(x, 0, RANKS),
            ops.all_reduce(x, 0, 1),
            ops.mp_allreduce_sum(x * 2, 0) / 2,
            ops.reduce(x, 0, 1, 0),
        )

    parts = everyones(RANKS, 5)
    dist.barrier()
    expected = [parts[1], reduced(parts)[RANK, None], parts.reshape(-1, 5), reduced(parts, "MAX"), reduced(parts)]
    expected.append(reduced(parts) if RANK == 1 else parts[RANK])
    for found, wanted in zip(run_static(build, parts[RANK]), expected, strict=True):
        assert_same(found, wanted)


@pytest.mark.quick
def test_waiting_for_the_communication_stream():
    x = paddle.ones([3])
    dist.all_reduce(x, sync_op=False)
    assert paddle._C_ops.sync_comm_stream([x], 0)[0].tolist() == [RANKS] * 3
