"""Whole networks against Paddle's CPU, with no tensor work there."""

import gc

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

from harness import assert_close, measuring
from harness.networks import predictor_of, small_net

BLOCK = 256  # numpy() downloads the whole block that a small tensor lies in
IMAGES = np.random.default_rng(0).standard_normal((4, 3, 32, 32), "float32")


def twins(make):
    """The same network on the CPU and on the device."""
    paddle.set_device("cpu")
    paddle.seed(0)
    on_cpu = make()
    paddle.set_device("opencl")
    on_device = make()
    on_device.set_state_dict(on_cpu.state_dict())
    return on_cpu, on_device


def losses(model, device):
    paddle.set_device(device)
    optimizer = paddle.optimizer.Momentum(0.1, parameters=model.parameters())
    images, labels, found = paddle.to_tensor(IMAGES), paddle.to_tensor([1, 7, 3, 3]), []
    for _ in range(4):
        found.append(F.cross_entropy(model(images), labels))
        found[-1].backward()
        optimizer.step()
        optimizer.clear_grad()
    return np.array([loss.numpy() for loss in found])


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.quick
def test_training_follows_the_cpu(static):
    on_cpu, on_device = twins(small_net)
    with measuring() as moved:
        ours = losses(paddle.jit.to_static(on_device, full_graph=True) if static else on_device, "opencl")
    assert_close(ours, losses(on_cpu, "cpu"), 1e-4)
    assert moved["bytes_to_host"] == len(ours) * BLOCK


@pytest.mark.quick
def test_a_predictor_copies_only_its_input_and_output(tmp_path):
    on_cpu, on_device = twins(small_net)
    predictor = predictor_of(on_device, tmp_path)
    predictor.run([paddle.ones([1, 3, 16, 16])])
    with measuring() as moved:
        scores = predictor.run([paddle.to_tensor(IMAGES)])[0].numpy()
    assert (moved["bytes_to_device"], moved["bytes_to_host"]) == (IMAGES.nbytes, BLOCK)
    paddle.set_device("cpu")
    assert_close(scores, on_cpu.eval()(paddle.to_tensor(IMAGES)).numpy(), 1e-5)


# At 64, an input of a ReLU in vgg16 is within rounding of 0, and moves the gradient by 2%.
SIDES = {"inception_v3": 75, "googlenet": 224, "alexnet": 224, "vgg16": 48}
ARCHITECTURES = [name for name in paddle.vision.models.__all__ if name.islower()]


def training_step(model, side):
    """The loss, and how the weights moved."""
    weights = [weight for weight in model.parameters() if weight.ndim > 1]
    optimizer = paddle.optimizer.Momentum(1.0, parameters=model.parameters())
    images = paddle.to_tensor(np.random.default_rng(0).standard_normal((2, 3, side, side)), weights[0].dtype)
    labels, before = paddle.to_tensor([1, 7]), [weight.clone() for weight in weights]
    with measuring() as moved:
        scores = model(images)
        scores = sum(scores) if isinstance(scores, (list, tuple)) else scores
        # The CPU clips logits at -64, and an untrained network's can be of any size.
        loss = F.cross_entropy(scores / scores.detach().abs().max(), labels)
        loss.backward()
        optimizer.step()
    assert moved["bytes_to_host"] == 0
    return loss.item(), np.concatenate([(a - b).numpy().ravel() for a, b in zip(weights, before)])


@pytest.mark.full
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_training_step_of_every_vision_model(name):
    def make():
        model = getattr(paddle.vision.models, name)(num_classes=10)
        for layer in model.sublayers():
            if isinstance(layer, nn.Dropout):
                layer.p = 0.0
            # Statistics of two small images would blow rounding errors up, layer by layer.
            if hasattr(layer, "_use_global_stats"):
                layer._use_global_stats = True
        return model

    on_cpu, eager = twins(make)
    static = make()
    static.set_state_dict(on_cpu.state_dict())
    side = SIDES.get(name, 64)
    ours = [training_step(model, side) for model in (eager, paddle.jit.to_static(static, full_graph=True))]
    paddle.set_device("cpu")
    expected_loss, expected_move = training_step(on_cpu, side)
    # Paddle's caches would keep every model, and all of them do not fit into memory.
    for weight in [*on_cpu.parameters(), *eager.parameters(), *static.parameters()]:
        weight.clear_gradient(set_to_zero=False)
        weight._clear_data()
    gc.collect()
    paddle.device.empty_cache()
    for loss, move in ours:
        assert loss == pytest.approx(expected_loss, 1e-4)
        assert np.linalg.norm(move - expected_move) <= 1e-2 * np.linalg.norm(expected_move)
