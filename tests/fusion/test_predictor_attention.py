"""Predictors fuse attention that a model spells out, however it came by its heads."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

from harness import assert_close, measuring
from harness.networks import Savable
from harness.old_models import config_for, predict

HEADS, SIZE = 2, 6


@pytest.fixture
def check(tmp_path):
    def run(function, *layers, shapes=((2, 9), (1, 1)), precision="Float32", tolerance=1e-5):
        """Returns how often each op ran."""
        net = Savable(function, *(layers or [nn.Linear(HEADS * SIZE, 3 * HEADS * SIZE)])).eval()
        paddle.jit.save(net, str(tmp_path / "net"), [paddle.static.InputSpec([None, None, HEADS * SIZE], name="x")])
        predictor = paddle.inference.create_predictor(config_for(tmp_path / "net.json", precision=precision))
        for shape in shapes:
            x = np.random.default_rng(0).standard_normal((*shape, HEADS * SIZE), "float32")
            with measuring() as moved:
                results = predict(predictor, {"x": x})
            for found, expected in zip(results, paddle.utils.flatten(net(paddle.to_tensor(x))), strict=True):
                assert_close(found, expected.numpy(), tolerance)
        return moved["launches"]

    return run


def stacked(x, projection):
    return projection(x).reshape([0, 0, 3, HEADS, SIZE]).transpose([2, 0, 3, 1, 4])


def weights(qkv, mask=None):
    scores = (qkv[0] * 0.3) @ qkv[1].transpose([0, 1, 3, 2])
    return F.softmax(scores if mask is None else scores + mask)


def as_in_vit(x, projection):
    qkv = stacked(x, projection)
    return (weights(qkv) @ qkv[2]).transpose([0, 2, 1, 3]).flatten(2)


def as_in_bert(x, projection):
    q, k, v = (each.reshape([0, 0, HEADS, SIZE]) for each in projection(x).split(3, -1))
    mask = (x[:, None, None, :, 0] > 1).astype("float32") * -1e9
    scores = q.transpose([0, 2, 1, 3]) @ k.transpose([0, 2, 3, 1]) / SIZE**0.5 + mask
    return (F.softmax(scores) @ v.transpose([0, 2, 1, 3])).transpose([0, 2, 1, 3])


@pytest.mark.engine
@pytest.mark.parametrize("function", [as_in_vit, as_in_bert])
def test_heads_are_read_where_the_projection_left_them(check, function):
    launches = check(function)
    assert launches["opencl_attention"] == 1
    assert not launches.keys() & {"transpose", "softmax", "matmul"}


def counted_from_the_end(x, projection):
    qkv = stacked(x, projection)
    return F.softmax(paddle.matmul(qkv[-1], qkv[-3], transpose_y=True)) @ qkv[1]


def stacked_last(x, projection):
    qkv = projection(x).reshape([0, 0, HEADS, SIZE, 3]).transpose([4, 0, 2, 1, 3])
    return weights(qkv) @ qkv[2]


def keys_of_one_image(x, projection):
    qkv, first = stacked(x, projection), stacked(x[:1, ::2], projection)
    return F.softmax(paddle.matmul(qkv[0], first[1], transpose_y=True)) @ first[2]


def written_afterwards(x, projection):
    qkv = stacked(x, projection).tanh()
    q, k, v = (qkv[i].clone() for i in range(3))
    qkv[:, :, 0] = 2
    return F.softmax(paddle.matmul(q, k, transpose_y=True)) @ v, qkv


@pytest.mark.parametrize("function", [counted_from_the_end, stacked_last, keys_of_one_image, written_afterwards])
def test_other_ways_to_the_heads(check, function):
    check(function)


def weights_are_an_output(x, projection):
    qkv = stacked(x, projection)
    found = weights(qkv)
    return found @ qkv[2], found


def softmax_over_the_queries(x, projection):
    qkv = stacked(x, projection)
    return F.softmax(paddle.matmul(qkv[0], qkv[1], transpose_y=True), 2) @ qkv[2]


def keys_that_come_transposed(x, projection):
    qkv = stacked(x, projection)
    return F.softmax(qkv[0] @ qkv[1].transpose([0, 1, 3, 2]).tanh()) @ qkv[2]


@pytest.mark.parametrize("function", [weights_are_an_output, softmax_over_the_queries, keys_that_come_transposed])
def test_what_is_left_as_products(check, function):
    assert "opencl_attention" not in check(function)


@pytest.mark.engine
@pytest.mark.large
@pytest.mark.parametrize(("precision", "tolerance"), [("Half", 4e-3), ("Bfloat16", 3e-2)])
def test_a_mask_beyond_float16_beside_16_bit_heads(check, precision, tolerance):
    layers = nn.Linear(HEADS * SIZE, 3 * HEADS * SIZE), nn.Linear(SIZE, 4)
    launches = check(
        lambda x, first, last: last(as_in_bert(x, first)), *layers, precision=precision, tolerance=tolerance
    )
    assert launches["opencl_attention"] == 1
