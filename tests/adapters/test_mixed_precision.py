import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

from harness import assert_close, run_script


def train(level=None, dtype="float16"):
    paddle.seed(0)
    model = nn.Sequential(nn.Linear(16, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 4))
    x, labels = paddle.randn([8, 16]), paddle.arange(8) % 4
    optimizer, scaler = (
        paddle.optimizer.AdamW(1e-2, parameters=model.parameters()),
        paddle.amp.GradScaler(bool(level), 256.0),
    )
    if level == "O2":
        model, optimizer = paddle.amp.decorate(model, optimizer, level, dtype, master_weight=True)
    losses = []
    for _ in range(5):
        with paddle.amp.auto_cast(bool(level), level=level or "O1", dtype=dtype):
            scores = model(x) @ paddle.eye(4)
            loss = F.cross_entropy(scores, labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
        losses.append(loss.item())
    return np.array(losses), scores.dtype, model[0].weight.dtype, optimizer._master_weights


@pytest.mark.parametrize("level", ["O1", "O2"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 4e-3), ("bfloat16", 3e-2)])
def test_training_follows_float32(level, dtype, tolerance):
    losses, computed, stored, masters = train(level, dtype)
    assert computed == getattr(paddle, dtype)
    assert stored == (computed if level == "O2" else paddle.float32)
    assert {weight.dtype for weight in masters.values()} == ({paddle.float32} if level == "O2" else set())
    assert_close(losses, train()[0], tolerance)


def test_the_cpu_is_left_alone():
    paddle.set_device("cpu")
    with paddle.amp.auto_cast(dtype="bfloat16"):
        assert (paddle.ones([2, 2]) @ paddle.ones([2, 2])).dtype == paddle.float32


def test_a_scaler_skips_an_overflow_and_halves_its_scale():
    net, scaler = paddle.nn.Linear(4, 4), paddle.amp.GradScaler()
    optimizer, before = paddle.optimizer.SGD(0.1, net.parameters()), net.weight.tolist()
    with paddle.amp.auto_cast():
        loss = net(paddle.ones([8, 4])).astype("float32").sum()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    assert (scaler.state_dict()["scale"].tolist(), net.weight.tolist()) == ([2**15], before)


def test_also_for_a_float16_model_without_auto_cast():
    body = """
        weight, scaler = paddle.nn.Parameter(paddle.ones([2], "float16")), paddle.amp.GradScaler()
        scaler.scale((weight * 4).sum().astype("float32")).backward()
        scaler.step(paddle.optimizer.SGD(0.1, [weight]))
        scaler.update()
        assert (scaler.state_dict()["scale"].tolist(), weight.tolist()) == ([2**15], [1, 1])
    """
    run_script(body)
