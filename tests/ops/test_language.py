"""Experts, gated activations and sampling."""

import numpy as np
import paddle
import paddle.incubate.nn.functional as fused
import pytest
from scipy import special

from harness import N, Op, distinct, indices, suite, to_tensor, values, wide

NO_CPU = {"cpu": "the CPU has no such kernel"}
ONLY32 = {"dtypes": ["float32"]}


def dispatched(x, gates, bias, k, capacity, padded):
    chosen = np.argsort(-(gates + bias), 1, kind="stable")[:, :k]
    ends = np.bincount(chosen.ravel(), minlength=gates.shape[1]).cumsum()
    starts = np.arange(len(ends)) * capacity if padded else np.append(0, ends[:-1])
    y = np.zeros((len(ends) * capacity if padded else chosen.size, x.shape[1]))
    weights, seats, taken = np.zeros(chosen.shape), np.zeros(chosen.T.shape, int), np.zeros_like(ends)
    for (choice, token), expert in np.ndenumerate(chosen.T):
        if taken[expert] < capacity:
            seats[choice, token] = starts[expert] + taken[expert]
            y[seats[choice, token]], weights[token, choice] = x[token], gates[token, expert]
            taken[expert] += 1
    return y, weights, seats, ends, chosen


def dispatch(case, *form, **rest):
    inputs = [values((11, 19)), wide(distinct((11, 5))), wide(values((5,), -1e-3, 1e-3, grad=False))]
    call, reference = (lambda *x: fused.moe_gate_dispatch(*x, *form)), (lambda *x: dispatched(*x, *form))
    return Op(f"moe_gate_dispatch/{case}", call, reference, inputs, **NO_CPU, **rest)


def gelu(x):
    return x * special.ndtr(x)


def swiglu(x):
    gates, rest = np.split(x, 2, -1)
    return gates * special.expit(gates) * rest


TestLanguage = suite(
    dispatch("overfull", 2, 3, True, dtypes=["float32", "bfloat16"]),
    dispatch("roomy", 3, 11, True, **ONLY32),
    dispatch("unpadded", 2, 4, False, grad=False, **ONLY32),
    *(
        Op(
            f"moe_combine/{k}",
            fused.moe_combine,
            lambda x, weights, seats: (x[seats] * weights[..., None]).sum(1),
            [values((12, 19)), values((N, k)), indices((N, k), 12, dtype="int32")],
            **NO_CPU,
        )
        for k in (2, 6)
    ),
    Op(
        "expand_modality_expert_id",
        lambda ids: fused.expand_modality_expert_id(ids, 4, 3, 1, True),
        lambda ids: (ids + [0, 3, 6]) // 4 * 8 + (ids + [0, 3, 6]) % 4 + 4,  # noqa: RUF005
        [indices((N, 3), 3, dtype="int32")],
        dtypes=["int32"],
        **NO_CPU,
    ),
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
