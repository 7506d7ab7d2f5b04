"""Frames, folds, and the rarer poolings and resizings."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import _C_ops, signal

from harness import FLOATS, N, Op, assert_close, distinct, like_cpu, positive, suite, to_tensor, values

REAL = ["float32", "float64"]


def frames(x):
    return np.lib.stride_tricks.sliding_window_view(x, 5, -1)[..., ::3, :].swapaxes(-1, -2)


def overlapped(x):
    out = np.zeros((2 * (len(x) - 1) + x.shape[1], *x.shape[2:]), x.dtype)
    for i, frame in enumerate(x):
        out[2 * i : 2 * i + len(frame)] += frame
    return out


def unpooled(rank):
    pool, unpool = getattr(F, f"max_pool{rank}d"), getattr(F, f"max_unpool{rank}d")
    return like_cpu(
        "unpool" if rank == 2 else "unpool3d",
        lambda x: unpool(*pool(x, 2, return_mask=True), 2),
        [distinct((2, 2, *[4] * rank))],
        dtypes=FLOATS,
    )


def antialiased(mode, size, **rest):
    call = lambda x: F.interpolate(x, size, mode=mode, antialias=True)  # noqa: E731
    return Op(
        f"interp_antialias/{mode}_{size[0]}",
        call,
        lambda x: filtered(mode, size[0], 9) @ x @ filtered(mode, size[1], 11).T,
        [values((N, 2, 9, 11))],
        FLOATS,
        **rest,
    )


def filtered(mode, outputs, inputs):
    ratio = inputs / outputs
    d = abs(np.arange(inputs) + 0.5 - (np.arange(outputs)[:, None] + 0.5) * ratio) / max(ratio, 1)
    cubic = np.where(d < 1, 1.5 * d**3 - 2.5 * d**2 + 1, (d < 2) * (-0.5 * d**3 + 2.5 * d**2 - 4 * d + 2))
    weights = cubic if mode == "bicubic" else np.maximum(1 - d, 0)
    return weights / weights.sum(1, keepdims=True)


TestPieces = suite(
    Op("frame", lambda x: signal.frame(x, 5, 3), frames, [values((N, 19))], empty="Paddle refuses it"),
    Op("frame/first_axis", lambda x: signal.frame(x, 5, 3, 0), lambda x: frames(x.T).T, [values((19, 2))], REAL),
    Op("overlap_add", lambda x: signal.overlap_add(x, 2, 0), overlapped, [values((4, 5, 3))]),
    Op(
        "overlap_add/last_axis",
        lambda x: signal.overlap_add(x, 2),
        lambda x: overlapped(x.T).T,
        [values((3, 5, 4))],
        REAL,
    ),
    like_cpu("fold", lambda x: F.fold(x, [5, 6], [2, 3], 2, 1, [2, 1]), [values((2, 12, 9))]),
    Op(
        "channel_shuffle",
        lambda x: F.channel_shuffle(x, 2),
        lambda x: x[:, [0, 3, 1, 4, 2, 5]],
        [values((N, 6, 2, 3))],
        FLOATS,
    ),
    Op(
        "channel_shuffle/last",
        lambda x: F.channel_shuffle(x, 3, "NHWC"),
        lambda x: x[..., [0, 2, 4, 1, 3, 5]],
        [values((N, 2, 3, 6))],
        REAL,
    ),
)

TestPooling = suite(
    unpooled(2),
    unpooled(3),
    Op("maxout", lambda x: F.maxout(x, 3), lambda x: x.reshape(len(x), 2, 3, 4, 5).max(2), [distinct((N, 6, 4, 5))]),
    Op(
        "maxout/last",
        lambda x: F.maxout(x, 2, -1),
        lambda x: x.reshape(2, 3, 4, 3, 2).max(4),
        [distinct((2, 3, 4, 6))],
        REAL,
    ),
    Op(
        "lp_pool2d",
        lambda x: F.lp_pool2d(x, 3.0, 3, 2, 1, ceil_mode=True),
        lambda x: np.cbrt(
            sum(
                np.pad(x**3, [(0, 0), (0, 0), (1, 2), (1, 1)])[..., i : i + 7 : 2, j : j + 5 : 2]
                for i in range(3)
                for j in range(3)
            )
        ),
        [positive((N, 2, 6, 5))],
        cpu="the CPU takes powers in float32",
    ),
    like_cpu(
        "fractional_max_pool2d",
        lambda x: F.fractional_max_pool2d(x, (3, 4), None, 0.3, True),
        [distinct((2, 2, 7, 9))],
        engine=True,
    ),
    like_cpu(
        "fractional_max_pool3d",
        lambda x: F.fractional_max_pool3d(x, (2, 3, 3), 2, 0.7, True),
        [distinct((2, 1, 4, 5, 6))],
    ),
    antialiased("bilinear", (4, 5), cpu="the CPU's weights are float32"),
    antialiased("bicubic", (4, 17), cpu="the CPU's weights are float32"),
)


def test_bytes_are_antialiased_in_floats():
    x = np.random.default_rng(0).integers(0, 256, (1, 1, 9, 11), "uint8")
    found = _C_ops.interp_antialias(to_tensor(x), None, None, None, "NCHW", -1, 4, 17, [], "bicubic", False, 0)
    assert_close(found, np.clip(filtered("bicubic", 4, 9) @ x @ filtered("bicubic", 17, 11).T, 0, 255).round())


def test_random_fractions_follow_the_seed():
    def pooled():
        paddle.seed(3)
        return [F.fractional_max_pool2d(paddle.arange(1e4).reshape([1, 1, 100, 100]), 37).tolist() for _ in range(2)]

    first = pooled()
    assert first == pooled()
    assert first[0] != first[1]


def test_unpooling_outside_the_image_is_reported():
    with pytest.raises(IndexError, match="unpool"):
        F.max_unpool2d(paddle.ones([1, 1, 1, 1]), paddle.full([1, 1, 1, 1], 4, "int32"), 2).numpy()
