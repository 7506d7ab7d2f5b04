"""Calls that make no sense raise an error that names the cause, and leave the device usable."""

import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn, ones


def indices(*values):
    return paddle.to_tensor(list(values))


def with_a_short_bias():
    network = nn.GRU(4, 3)
    state, weights = ones([1, 2, 3]), [*network.parameters()[:3], ones([1])]
    return paddle._C_ops.rnn(
        ones([5, 2, 4]), [state], weights, None, ones([1]).astype("uint8"), 0, False, 4, 3, 1, "GRU", 0, True
    )


def pooled_boxes(*counts):
    return paddle.vision.ops.roi_align(ones([2, 1, 4, 4]), ones([3, 4]), indices(*counts).astype("int32"), 2)


CALLS = {
    "groups": (lambda: F.conv2d_transpose(ones([1, 2, 3, 3]), ones([2, 2, 1, 1]), groups=0), "groups"),
    "reflect": (lambda: F.pad(ones([1, 1, 4, 3]), [0, 3, 0, 0], "reflect"), "size 3 is too short"),
    "replicate": (lambda: F.pad(ones([1, 1, 4, 0]), [1, 1, 0, 0], "replicate"), "size 0 is too short"),
    "fill_diagonal": (lambda: paddle._C_ops.fill_diagonal(ones([3]), 1, 0, False), "2 axes"),
    "temporal_shift": (lambda: paddle._C_ops.temporal_shift(ones([2, 4, 1, 1]), 2, 0.25, "CHWN"), "CHWN"),
    "one_hot": (lambda: F.one_hot(indices(0), 0), "one class"),
    "too few boxes counted": (lambda: pooled_boxes(1, 1), "roi_align"),
    "too many boxes counted": (lambda: pooled_boxes(2, 2), "roi_align"),
    "meshgrid": (lambda: paddle.meshgrid(ones([2, 2]), ones([3])), "must be vectors"),
    "clip": (lambda: paddle.clip(ones([3]), 2, 1), "above max"),
    "rnn state": (lambda: nn.GRU(4, 3)(ones([2, 5, 4]), ones([2, 2, 3])), "initial state"),
    "rnn input": (lambda: nn.LSTM(4, 3)(ones([2, 5, 6])), "parameter 0"),
    "rnn bias": (with_a_short_bias, "parameter 3"),
    "scatter": (lambda: paddle.scatter(ones([3, 2]), indices(0, 3), ones([2, 2])), "index"),
    "scatter shape": (lambda: paddle.scatter(ones([3, 2]), indices(0, 1), ones([2, 1])), "updates"),
    "histogram": (lambda: paddle.histogram(paddle.to_tensor([1, float("inf")])), "not finite"),
    "embedding": (lambda: F.embedding(indices(5), ones([3, 2])), "index"),
    "cross_entropy": (lambda: F.cross_entropy(ones([2, 3]), indices(0, 3)), "index|label"),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_is_refused(name):
    call, cause = CALLS[name]
    with pytest.raises((ValueError, IndexError), match=cause):
        call().numpy()
    assert ones([3]).sum().item() == 3
