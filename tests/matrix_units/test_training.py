"""Training in mixed precision, against float32 on Paddle's CPU."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

from harness import launching

# Relative errors in the L2 norm.
LIMITS = {"logits": 1e-2, "gradients": 5e-2, "losses": 1e-2, "movement": 1e-1}
SCALE = 1024.0
STEPS = 3


def resnet():
    model = paddle.vision.models.resnet18(num_classes=4)
    # As ResNets are initialised for training. With every branch at full strength, one flipped ReLU spreads.
    for name, layer in model.named_sublayers():
        if name.endswith("bn2"):
            layer.weight.set_value(layer.weight * 0.1)
    return model


class Bert(nn.Layer):
    """Two layers, of which one has Paddle's attention by matrix products, and one our kernel."""

    def __init__(self):
        super().__init__()
        self.words, self.norm = nn.Embedding(100, 128), nn.LayerNorm(128)
        self.first = nn.TransformerEncoderLayer(128, 2, 512, dropout=0.0, activation="gelu")
        self.qkv, self.head = nn.Linear(128, 384), nn.Linear(128, 4)

    def forward(self, ids):
        mask = (ids == 0).astype("float32").unsqueeze([1, 2]) * -1e4
        x = self.first(self.norm(self.words(ids)), mask)
        q, k, v = self.qkv(x).reshape([0, 0, 3, 2, 64]).unbind(2)
        return self.head((x + F.scaled_dot_product_attention(q, k, v, mask.astype(q.dtype)).flatten(2))[:, 0])


def train(make, weights, inputs, device):
    paddle.set_device(device)
    model, mixed = make(), device != "cpu"
    model.set_state_dict(weights)
    learned = [each for each in model.parameters() if not each.stop_gradient]
    flat = lambda tensors: np.concatenate([each.numpy().ravel() for each in tensors])  # noqa: E731
    optimizer, scaler = paddle.optimizer.Momentum(1e-4, parameters=learned), paddle.amp.GradScaler(mixed, SCALE)
    found, start = {"losses": []}, flat(learned)
    for step in range(STEPS):
        with paddle.amp.auto_cast(mixed):
            logits = model(paddle.to_tensor(inputs))
            loss = F.cross_entropy(logits, paddle.arange(len(inputs)) % 4)
        scaler.scale(loss).backward()
        if step == 0:
            found["logits"] = logits.astype("float32").numpy()
            found["gradients"] = flat(each.grad for each in learned) / (SCALE if mixed else 1)
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
        found["losses"].append(loss.item())
    return found | {"movement": flat(learned) - start}


def halved(x):
    """Numbers that float16 holds. Rounding others flips ReLUs, which moves ResNet's gradients by 6% even on the CPU."""
    return x.astype("float16").astype("float32")


RANDOM = np.random.default_rng(0)
IMAGES = halved(RANDOM.standard_normal((8, 3, 64, 64), "float32"))
WORDS = RANDOM.integers(1, 100, (8, 64)) * (np.arange(64) < RANDOM.integers(16, 65, (8, 1)))


@pytest.mark.parametrize(
    ("make", "inputs", "kernel"),
    [(resnet, IMAGES, "conv2d_grad"), (Bert, WORDS, "flash_attn_grad")],
    ids=["resnet", "bert"],
)
def test_mixed_precision_follows_float32(make, inputs, kernel):
    paddle.set_device("cpu")
    paddle.seed(0)
    weights = {name: halved(each.numpy()) for name, each in make().state_dict().items()}
    with launching(kernel):
        found = train(make, weights, inputs, "opencl")
    expected = train(make, weights, inputs, "cpu")
    errors = {
        name: np.linalg.norm(np.subtract(found[name], expected[name])) / np.linalg.norm(expected[name])
        for name in LIMITS
    }
    print(errors)
    assert all(errors[name] <= limit for name, limit in LIMITS.items()), errors
    assert found["losses"][-1] < found["losses"][0]
