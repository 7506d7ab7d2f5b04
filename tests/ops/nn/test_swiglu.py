"""Gated activations and sampling."""

import numpy as np
import paddle
import paddle.incubate.nn.functional as fused
import pytest
from scipy import special

from harness import N, Op, indices, suite, to_tensor, values

NO_CPU = {"cpu": "the CPU has no such kernel"}
ONLY32 = {"dtypes": ["float32"]}


def gelu(x):
    return x * special.ndtr(x)


def swiglu(x):
    gates, rest = np.split(x, 2, -1)
    return gates * special.expit(gates) * rest


TestLanguage = suite(
    Op(
        "fused_bias_act/gelu",
        fused.fused_bias_act,
        lambda x, bias: gelu(x + bias),
        [values(), values((37,))],
        dtypes=["float32", "float16"],
        **NO_CPU,
    ),
    Op(
        "fused_bias_act/swiglu_of_integers",
        lambda *x: fused.fused_bias_act(*x, act_method="swiglu", compute_dtype="fp32"),
        lambda x, bias, scales, shift, smooth: (swiglu(x * scales + bias) + shift) * smooth,
        [indices((N, 38), 4, -4, "int32"), values((38,)), values((38,)), values((19,)), values((19,))],
        **NO_CPU,
        **ONLY32,
    ),
)

CHANCES = [0.1, 0.4, 0.0, 0.3, 0.2]


@pytest.mark.parametrize(
    ("mass", "options", "expected"),
    [
        (1.0, {}, CHANCES),
        (0.0, {}, [0, 1, 0, 0, 0]),
        (0.5, {}, [0, 0.8, 0, 0.2, 0]),
        (0.5, {"mode": "non-truncated"}, [0, 4 / 7, 0, 3 / 7, 0]),
        (1.0, {"least": 0.25}, [0, 0.4, 0, 0.6, 0]),
        (1.0, {"least": 0.25, "mode": "non-truncated"}, [0, 4 / 7, 0, 3 / 7, 0]),
        (1.0, {"least": 0.9}, [0, 1, 0, 0, 0]),
    ],
)
@pytest.mark.large
def test_top_p_sampling_draws_from_the_nucleus(mass, options, expected):
    rows, options = 20000, dict(options)
    least = paddle.full([rows], options.pop("least", 0.0))
    paddle.seed(0)
    chances, ids = paddle.tensor.top_p_sampling(
        to_tensor([CHANCES] * rows, "float32"), paddle.full([rows], mass), least, **options
    )
    shares = np.bincount(ids.numpy()[:, 0], minlength=5) / rows
    np.testing.assert_allclose(shares, expected, atol=0.015)
    assert np.array_equal(shares == 0, np.equal(expected, 0))
    assert np.array_equal(chances.numpy(), np.float32(CHANCES)[ids.numpy()])


def test_top_p_sampling_follows_its_seeds_and_lists_the_likeliest():
    def sample(**options):
        return paddle.tensor.top_p_sampling(
            to_tensor([CHANCES] * 64, "float16"), paddle.ones([64], "float16"), **options
        )

    assert sample(seed=3)[1].tolist() == sample(seed=3)[1].tolist() != sample(seed=4)[1].tolist()
    ids = sample(topp_seed=paddle.arange(64) % 32)[1].flatten().tolist()
    assert ids[:32] == ids[32:]
    assert len(set(ids)) > 1
    assert sample(k=2, return_top=True)[3].tolist() == [[1, 3]] * 64


def sorted_draw(chances, mass, draws, whole_last):
    order = np.argsort(-chances, kind="stable")
    ordered = chances[order].astype("float64")
    before = ordered.cumsum() - ordered
    reach = ordered[before < mass].sum() if whole_last else mass
    return order[np.maximum(((before < draws[:, None] * reach) & (ordered > 0)).sum(1) - 1, 0)]


@pytest.mark.engine
@pytest.mark.parametrize("mode", ["truncated", "non-truncated"])
@pytest.mark.parametrize(("rows", "length", "seeds"), [(6, 1003, 1), pytest.param(1, 8203, 8, marks=pytest.mark.large)])
def test_top_p_sampling_draws_what_a_sorted_row_would_give(mode, rows, length, seeds):
    """Sums of these probabilities are exact, and most of them tie."""
    chances = np.random.default_rng(0).integers(0, 9, length).astype("float32") / (4 << round(np.log2(length)))
    for seed in range(seeds):
        paddle.seed(seed)
        draws = 1 - paddle.rand([rows]).numpy()
        paddle.seed(seed)
        _, ids = paddle.tensor.top_p_sampling(to_tensor([chances] * rows), paddle.full([rows], 0.7), mode=mode)
        assert ids.flatten().tolist() == sorted_draw(chances, 0.7, draws, mode != "truncated").tolist()


@pytest.mark.engine
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("chosen", [None, 0, 4100])
def test_top_p_sampling_of_a_long_row_with_one_choice_or_none(dtype, chosen):
    chances = to_tensor([np.arange(4101) == chosen], "float32").astype(dtype)
    assert paddle.tensor.top_p_sampling(chances, paddle.full([1], 0.7, dtype))[1].item() == (chosen or 0)
