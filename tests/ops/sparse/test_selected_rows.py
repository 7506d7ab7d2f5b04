"""Gradients of Embedding(sparse=True), against Paddle's CPU and against dense gradients."""

import numpy as np
import paddle
import pytest
from paddle import nn

from harness import assert_close, launching, measuring, to_numpy, to_tensor

pytestmark = pytest.mark.quick

TABLE = np.random.default_rng(0).standard_normal((9, 5)).astype("float32")
BATCHES = [[[1, 3], [3, 3]], [[7, 1], [0, 1]], [[2, 3], [8, 2]]]
OPTIMIZERS = {
    "sgd_dense_param_sparse_grad": ("SGD", {}),
    "momentum_dense_param_sparse_grad": ("Momentum", {"use_nesterov": True}),
    "adagrad_dense_param_sparse_grad": ("Adagrad", {}),
    "rmsprop_dense_param_sparse_grad": ("RMSProp", {"centered": True, "momentum": 0.5}),
    "adam_dense_param_sparse_grad": ("Adam", {}),
    "adamw": ("AdamW", {"weight_decay": 0.5}),
    "adadelta": ("Adadelta", {}),
    "lamb_sr": ("Lamb", {}),
}


def once(table, ids):
    return table(ids).sin().sum()


def trained(name, options, loss=once, device="opencl", sparse=True, dtype="float32", padding=None):
    paddle.set_device(device)
    table = nn.Embedding(*TABLE.shape, padding_idx=padding, sparse=sparse)
    table.weight = nn.Parameter(to_tensor(TABLE, dtype))
    optimizer = getattr(paddle.optimizer, name)(0.125, parameters=table.parameters(), **options)
    for ids in BATCHES:
        loss(table, paddle.to_tensor(ids)).backward()
        optimizer.step()
        optimizer.clear_grad()
    return to_numpy(table.weight)


@pytest.mark.parametrize("case", OPTIMIZERS)
def test_an_optimizer(case):
    with launching("embedding_sparse_grad", case):
        found = trained(*OPTIMIZERS[case])
    # The CPU's row-sparse Adam corrects its bias for one step too many.
    assert_close(found, trained(*OPTIMIZERS[case], device="cpu", sparse=False), 2e-5)
    if case not in ("adamw", "lamb_sr"):
        np.testing.assert_array_equal(found[4:7], TABLE[4:7])


def test_lazy_adam():
    table, mean, power = TABLE.astype("float64"), np.zeros(TABLE.shape), np.zeros(TABLE.shape)
    for step, ids in enumerate(BATCHES, 1):
        rows, counts = np.unique(ids, return_counts=True)
        gradient = np.cos(table[rows]) * counts[:, None]
        mean[rows], power[rows] = 0.5 * mean[rows] + 0.5 * gradient, 0.75 * power[rows] + 0.25 * gradient**2
        table[rows] -= 0.125 * mean[rows] / (1 - 0.5**step) / (np.sqrt(power[rows] / (1 - 0.75**step)) + 1e-8)
    assert_close(trained("Adam", {"lazy_mode": True, "beta1": 0.5, "beta2": 0.75}), table, 1e-5)
    with pytest.raises(NotImplementedError, match="lazy_mode"):
        trained("AdamW", {"lazy_mode": True})


@pytest.mark.parametrize("options", [{}, {"lamb_weight_decay": 0.0}, {"lamb_weight_decay": 0.0, "always_adapt": True}])
def test_lamb_with_a_dense_gradient(options):
    with launching("lamb"):
        found = trained("Lamb", options, sparse=False)
    assert_close(found, trained("Lamb", options, device="cpu", sparse=False), 2e-5)


@pytest.mark.parametrize("name", ["SGD", "Adam", "Lamb"])
def test_master_weights(name):
    options = {"lazy_mode": True} if name == "Adam" else {}
    found = trained(name, options | {"multi_precision": True}, dtype="float16")
    assert_close(found, trained(name, options), 1e-2)


@pytest.mark.parametrize(
    "options",
    [
        {"grad_clip": nn.ClipGradByValue(0.5)},
        {"grad_clip": nn.ClipGradByNorm(0.5)},
        {"grad_clip": nn.ClipGradByGlobalNorm(0.5)},
        {"weight_decay": 0.25},
    ],
    ids=["value", "norm", "global norm", "decay"],
)
def test_clipping_and_decay(options):
    assert_close(trained("SGD", options), trained("SGD", options, sparse=False), 1e-5)


def stepped(step, sparse):
    """A table and a dense layer, with a row that is used twice."""
    paddle.seed(0)
    net = nn.Sequential(nn.Embedding(9, 4, sparse=sparse), nn.Linear(4, 2))
    net(paddle.to_tensor([1, 2, 2])).sum().backward()
    step(net.parameters())
    return np.concatenate([to_numpy(each).ravel() for each in net.parameters()])


def clipping(clip, *arguments):
    def step(parameters):
        clip(parameters, *arguments)
        paddle.optimizer.SGD(1.0, parameters).step()

    return step


def unscaling(parameters):
    scaler = paddle.amp.GradScaler(init_loss_scaling=4)
    scaler.step(paddle.optimizer.SGD(1.0, parameters))


STEPS = {
    "clip_grad_norm_": clipping(nn.utils.clip_grad_norm_, 0.1),
    "clip_grad_norm_ by the largest": clipping(nn.utils.clip_grad_norm_, 0.1, float("inf")),
    "clip_grad_value_": clipping(nn.utils.clip_grad_value_, 0.1),
    "GradScaler": unscaling,
    "merged Adam": lambda parameters: paddle.optimizer.Adam(0.1, parameters=parameters, use_multi_tensor=True).step(),
    "merged Momentum": lambda parameters: paddle.optimizer.Momentum(
        0.1, parameters=[{"params": parameters}], use_multi_tensor=True
    ).step(),
    "LBFGS": lambda parameters: paddle.optimizer.LBFGS(max_iter=1, parameters=parameters).step(lambda: paddle.ones([])),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_that_paddle_has_for_dense_gradients_only(name):
    assert_close(stepped(STEPS[name], sparse=True), stepped(STEPS[name], sparse=False), 1e-5)


def accumulated(table, ids):
    once(table, ids[:1] + 0).backward()
    return once(table, ids.flip(1))


LOSSES = {
    "used twice": lambda table, ids: once(table, ids) * once(table, 8 - ids),
    "dense before": lambda table, ids: table.weight.square().sum() + once(table, ids),
    "dense after": lambda table, ids: (table(ids) @ table.weight.T).sin().sum(),
    "accumulated": accumulated,
    "accumulated on dense": lambda table, ids: table.weight.T.sum().backward() or once(table, ids),
    "dense accumulated": lambda table, ids: once(table, ids).backward() or table.weight.sin().sum(),
    "no rows": lambda table, ids: once(table, ids[:0]) + once(table, ids),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_gradients_add_up(loss):
    expected = trained("SGD", {}, LOSSES[loss], device="cpu", sparse=False)
    for sparse in (True, False):
        assert_close(trained("SGD", {}, LOSSES[loss], sparse=sparse), expected, 1e-5)


def test_the_padding_learns_nothing():
    found = trained("SGD", {}, padding=3)
    assert_close(found, trained("SGD", {}, padding=3, sparse=False), 1e-6)
    np.testing.assert_array_equal(found[3], TABLE[3])


def test_scaling_and_adding():
    table = nn.Embedding(4, 2, sparse=True)
    table(paddle.to_tensor([2, 0, 2])).sum().backward()
    with launching("scale_sr", "add_n_sr"), paddle.no_grad():
        total = paddle.add_n([paddle.scale(table.weight.grad, 3), table.weight.grad])
    assert (total.rows(), total._get_tensor_from_selected_rows().tolist()) == ([0, 2], [[4, 4], [8, 8]])


def test_reading_the_values_as_fleets_clipping_does():
    table = nn.Embedding(4, 2, sparse=True)
    table(paddle.to_tensor([2, 0, 2])).sum().backward()
    with launching("get_tensor_from_selected_rows"), paddle.no_grad():
        values = nn.clip.get_tensor_from_selected_rows(nn.clip.merge_selected_rows(table.weight.grad))
    assert values.tolist() == [[1, 1], [2, 2]]


def test_a_step_moves_only_row_numbers():
    table = nn.Embedding(50_000, 16, sparse=True)
    optimizer = paddle.optimizer.SGD(0.5, parameters=table.parameters())
    with measuring() as moved:
        table(paddle.to_tensor([5, 70, 5])).sum().backward()
        optimizer.step()
    assert moved["bytes_to_host"] + moved["bytes_to_device"] < 1000
