"""Two ranks, each with half of every batch, against one with all of it."""

import numpy as np
import paddle
import paddle.distributed as dist
import pytest
from paddle import nn
from paddle.distributed import fleet
from paddle.distributed.sharding import group_sharded_parallel

from harness import assert_close, assert_same, has_float64, to_tensor

RANK = dist.get_rank()
MINE, ALL = slice(RANK * 4, RANK * 4 + 4), slice(None)


def train(model, optimizer, shape, rows, steps, dtype="float32"):
    rng = np.random.default_rng(0)
    for _ in range(steps):
        x, labels = rng.standard_normal((8, *shape)).astype(dtype), rng.integers(0, 4, 8)
        nn.functional.cross_entropy(model(to_tensor(x[rows])), to_tensor(labels[rows])).backward()
        optimizer.step()
        optimizer.clear_grad()


def joined(tensors):
    return paddle.concat([each.flatten() for each in tensors])


@pytest.mark.parametrize(
    ("dtype", "compared"),
    # Rounding errors grow quickly in this network, so only float64 can follow one rank for long.
    [
        ("float32", 1),
        pytest.param("float64", 20, marks=[pytest.mark.full, pytest.mark.skipif(not has_float64, reason="no float64")]),
    ],
)
def test_resnet18_with_sync_batch_norm(dtype, compared):
    def make():
        paddle.seed(0)
        paddle.set_default_dtype(dtype)
        model = paddle.vision.models.resnet18(num_classes=4)
        paddle.set_default_dtype("float32")
        return model

    alone = make()
    paddle.set_default_dtype(dtype)
    shared = paddle.DataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(make()))
    start = joined(alone.parameters())
    optimizers = [paddle.optimizer.Momentum(1e-3, parameters=each.parameters()) for each in (alone, shared)]
    train(alone, optimizers[0], (3, 32, 32), ALL, compared, dtype)
    train(shared, optimizers[1], (3, 32, 32), MINE, compared, dtype)
    for ours, theirs in zip(shared.parameters(), alone.parameters(), strict=True):
        assert_close(ours, theirs.numpy(), 1e-4 if dtype == "float32" else 1e-7, floor=0.1)
    change = joined(alone.parameters()) - start
    assert (joined(shared.parameters()) - start - change).norm() < 1e-4 * change.norm()

    train(shared, optimizers[1], (3, 32, 32), MINE, 20 - compared, dtype)
    copies = []
    dist.all_gather(copies, joined(shared.parameters()))
    assert_same(copies[0], copies[1].numpy())


def small_model():
    paddle.seed(0)
    model = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 4))
    return model, paddle.optimizer.AdamW(0.01, parameters=model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(0.3))


@pytest.mark.parametrize("level", ["os", "os_g", "p_g_os"])
def test_sharded_state(level):
    alone, optimizer = small_model()
    train(alone, optimizer, (6,), ALL, 5)
    shared, optimizer, _ = group_sharded_parallel(*small_model(), level, segment_size=8)
    train(shared, optimizer, (6,), MINE, 5)
    x = paddle.linspace(-2, 2, 18).reshape([3, 6])
    assert_close(shared(x), alone(x).numpy(), 1e-4)


def test_sharded_state_on_the_host():
    """Paddle offloads for float16 weights only."""
    (alone, optimizer), second = (paddle.amp.decorate(*small_model(), level="O2") for _ in range(2))
    train(alone, optimizer, (6,), ALL, 5, "float16")
    shared, optimizer, _ = group_sharded_parallel(*second, "os_g", offload=True)
    train(shared, optimizer, (6,), MINE, 5, "float16")
    x = paddle.linspace(-2, 2, 18).reshape([3, 6]).astype("float16")
    assert_close(shared(x), alone(x).numpy(), 1e-2)


@pytest.fixture(scope="module")
def _tensor_parallel():
    strategy = fleet.DistributedStrategy()
    strategy.hybrid_configs = {"dp_degree": 1, "mp_degree": 2, "pp_degree": 1}
    fleet.init(is_collective=True, strategy=strategy)


@pytest.mark.usefixtures("_tensor_parallel")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.quick
def test_tensor_parallel_linear_layers(dtype):
    alone, _ = small_model()
    first = fleet.meta_parallel.ColumnParallelLinear(6, 16, has_bias=True, gather_output=False)
    last = fleet.meta_parallel.RowParallelLinear(16, 4, input_is_parallel=True)
    half = slice(RANK * 8, RANK * 8 + 8)

    def shares():
        return [alone[0].weight[:, half], alone[0].bias[half], alone[2].weight[half], alone[2].bias]

    shared = nn.Sequential(first, nn.Tanh(), last)
    for weight, value in zip(shared.parameters(), shares()):
        weight.set_value(value.contiguous())
    for model in (alone, shared):
        model.to(dtype=dtype)
        optimizer = paddle.optimizer.SGD(1.0, model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(0.3))
        if model is shared:
            model, optimizer = fleet.distributed_model(model), fleet.distributed_optimizer(optimizer)
        train(model, optimizer, (6,), ALL, 3, dtype)
    for weight, value in zip(shared.parameters(), shares()):
        assert_close(weight.astype("float32"), value.astype("float32").numpy(), 1e-4 if dtype == "float32" else 0.05)


@pytest.mark.usefixtures("_tensor_parallel")
@pytest.mark.quick
def test_a_vocabulary_cut_across_ranks():
    paddle.seed(0)
    table, head, words = paddle.randn([10, 6]), paddle.randn([6, 10]), paddle.to_tensor([[1], [7], [4], [9]])
    table.stop_gradient = False
    half = slice(RANK * 5, RANK * 5 + 5)
    embedding = fleet.meta_parallel.VocabParallelEmbedding(10, 6)
    linear = fleet.meta_parallel.ColumnParallelLinear(6, 10, has_bias=False, gather_output=False)
    embedding.weight.set_value(table[half])
    linear.weight.set_value(head[:, half].contiguous())
    loss = fleet.meta_parallel.ParallelCrossEntropy()(linear(embedding(words[:, 0])), words).mean()
    expected = nn.functional.cross_entropy(table[words[:, 0]] @ head, words)
    (loss + expected).backward()
    assert_close(loss, expected.numpy(), 1e-5)
    assert_close(embedding.weight.grad, table.grad[half].numpy(), 1e-5)
