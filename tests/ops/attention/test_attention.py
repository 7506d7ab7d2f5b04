import numpy as np
import paddle
import paddle.incubate.nn.functional as fused
import paddle.nn.functional as F
import pytest
from paddle import _C_ops
from paddle.nn.functional.flash_attention import flash_attention, flash_attn_unpadded, sdp_kernel

from harness import (
    N,
    Op,
    assert_close,
    fixed,
    indices,
    launching,
    measuring,
    run_script,
    suite,
    to_tensor,
    values,
)
from harness.attention import attention, mix, rotated, weights

NO_CPU = {"cpu": "the CPU has no such kernel"}
ONLY32 = {"dtypes": ["float32"]}
SLOW_ENGINE = {"engine": True, "large": True}


def flash(case, q, k, v=None, mask=None, causal=False, **rest):
    def call(q, k, v, mask=None):
        return _C_ops.flash_attn(q, k, v, None, mask, 0.0, causal, False, False, "")[0]

    inputs = [values(q), values(k), values(v or k), *([mask] if mask else [])]
    return Op(f"flash_attn/{case}", call, lambda *x: attention(*x, causal=causal), inputs, rounds=2, **NO_CPU, **rest)


def unpadded(case, query_ends, key_ends, causal, most=(40, 45), **rest):
    def call(q, k, v, query_ends, key_ends):
        return flash_attn_unpadded(q, k, v, query_ends, key_ends, *most, 0.25, causal=causal)[0]

    def reference(q, k, v, *_):
        out = np.zeros_like(q)
        for i in range(len(query_ends) - 1):
            rows, keys = slice(*query_ends[i : i + 2]), slice(*key_ends[i : i + 2])
            out[rows] = attention(q[None, rows], k[None, keys], v[None, keys], causal=causal, scale=0.25)[0]
        return out

    inputs = [
        values((50, 4, 8)),
        *[values((max(key_ends[-1], 60), 2, 8))] * 2,
        fixed(query_ends, "int32"),
        fixed(key_ends, "int32"),
    ]
    return Op(f"flash_attn_unpadded/{case}", call, reference, inputs, rounds=2, **NO_CPU, **rest)


def variable_lengths(q, k, v, queries, keys, mask):
    q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
    out = np.zeros_like(q)
    for b, (n, m) in enumerate(zip(queries[:, 0], keys[:, 0] + 2)):
        out[b, :n] = attention(q[None, b, :n], k[None, b, :m], v[None, b, :m], mask[b, :, :n, :m], True, 0.5, shift=2)
    return out.swapaxes(1, 2)


HOLES = np.where(np.random.default_rng(0).random((5, 35)) < 0.3, -np.inf, 0)
HOLES[3] = -np.inf

TestAttention = suite(
    flash("plain", (N, 19, 2, 16), (N, 37, 2, 16), dtypes=["float32", "float16", "float64"], **SLOW_ENGINE),
    flash("small", (1, 5, 2, 8), (1, 35, 1, 8), causal=True, engine=True, **ONLY32),
    flash("causal_grouped", (1, 45, 6, 12), (1, 45, 2, 12), causal=True, **SLOW_ENGINE, **ONLY32),
    flash("fewer_queries", (1, 20, 1, 16), (1, 70, 1, 16), causal=True, **ONLY32),
    flash("more_queries", (1, 70, 1, 16), (1, 20, 1, 16), causal=True, **ONLY32),
    flash("one_query", (2, 1, 3, 64), (2, 100, 1, 64), causal=True, dtypes=["float32", "bfloat16"]),
    flash("no_keys", (2, 20, 1, 16), (2, 0, 1, 16), views="it is empty", **ONLY32),
    flash("other_value_size", (1, 20, 1, 9), (1, 20, 1, 9), (1, 20, 1, 14), **ONLY32),
    flash("large_heads", (1, 40, 1, 200), (1, 40, 1, 200), **ONLY32, large=True),
    flash("largest_heads", (1, 1, 2, 576), (1, 40, 1, 576), (1, 40, 1, 512), **ONLY32, large=True),
    flash(
        "long_cache",
        (1, 1, 4, 16),
        (1, 600, 2, 16),
        mask=values((1, 1, 1, 600), grad=False),
        grad=False,
        engine=True,
        **ONLY32,
    ),
    flash("narrow_grouped", (1, 70, 4, 64), (1, 70, 2, 64), causal=True, dtypes=["bfloat16"], large=True),
    flash(
        "narrow_masked",
        (2, 20, 2, 16),
        (2, 35, 2, 16),
        mask=values((2, 1, 20, 35), grad=False),
        dtypes=["float16"],
        large=True,
    ),
    flash("masked", (2, 5, 4, 8), (2, 35, 2, 8), mask=values((2, 4, 5, 35), grad=False), **SLOW_ENGINE, **ONLY32),
    flash("rows_without_keys", (2, 5, 4, 8), (2, 35, 2, 8), mask=fixed(HOLES), **ONLY32),
    unpadded("plain", [0, 7, 7, 47], [0, 45, 50, 58], False, dtypes=["float32", "float16"]),
    unpadded("long_keys", [0, 1, 1, 3], [0, 20, 20, 560], True, most=(2, 540), grad=False, **ONLY32),
    unpadded("causal", [0, 7, 10, 50], [0, 20, 20, 60], True, **SLOW_ENGINE, **ONLY32),
    Op(
        "variable_length_memory_efficient_attention",
        lambda *x: fused.variable_length_memory_efficient_attention(*x, scale=0.5, causal=True, pre_cache_length=2),
        variable_lengths,
        [
            *(values((3, heads, length, 8)) for heads, length in [(4, 6), (2, 9), (2, 9)]),
            fixed([[6], [0], [3]], "int32"),
            fixed([[7], [4], [3]], "int32"),
            values((3, 1, 8, 12)),
        ],
        rounds=2,
        **NO_CPU,
    ),
)


def random_tensors(*shapes, dtype="float32"):
    arrays = [np.random.default_rng(i).standard_normal(shape).astype(dtype) for i, shape in enumerate(shapes)]
    tensors = [to_tensor(x) for x in arrays]
    for tensor in tensors:
        tensor.stop_gradient = False
    return [x.astype("float64") for x in arrays], tensors


@pytest.mark.engine
@pytest.mark.large
def test_dropout_is_the_same_forward_backward_and_in_the_returned_weights():
    (q, k, v), tensors = random_tensors((2, 20, 2, 8), (2, 33, 1, 8), (2, 33, 1, 8))
    state = paddle.to_tensor([7, 3], place="cpu")
    out, dropped = flash_attention(*tensors, dropout=0.25, return_softmax=True, fixed_seed_offset=state)
    factors = (dropped.numpy() != 0) / 0.75
    assert 0.7 < np.mean(factors != 0) < 0.8
    assert_close(dropped, weights(q, k) * factors, 1e-5)
    assert_close(out, mix(weights(q, k) * factors, v), 1e-5)

    _, twins = random_tensors(q.shape, k.shape, v.shape)
    by_head = [x.transpose([0, 2, 1, 3]) for x in twins]
    plain = F.softmax(by_head[0] @ by_head[1].mT * 8**-0.5) * to_tensor(factors, "float32") @ by_head[2]
    for result in (out, plain):
        (result**2).sum().backward()
    for ours, twin in zip(tensors, twins):
        assert_close(ours.grad, twin.grad.numpy(), 1e-4)
    assert not paddle.equal_all(out, flash_attention(*tensors, dropout=0.25)[0])


def test_dropout_keeps_the_same_weights_in_float16():
    _, narrow = random_tensors((2, 70, 2, 16), *[(2, 50, 1, 16)] * 2, dtype="float16")
    found = []
    for tensors in narrow, [x.detach().astype("float32") for x in narrow]:
        for tensor in tensors:
            tensor.stop_gradient = False
        out = flash_attention(*tensors, dropout=0.25, fixed_seed_offset=paddle.to_tensor([7, 3], place="cpu"))[0]
        out.sum().backward()
        found.append([out, *(x.grad for x in tensors)])
    for ours, wider in zip(*found):
        assert_close(ours, wider.numpy(), 2**-7)


def test_heads_beyond_the_limit_take_matrix_products():
    arrays, tensors = random_tensors(*[(1, 3, 1, 577)] * 3)
    assert_close(F.scaled_dot_product_attention(*tensors), attention(*arrays), 1e-5)
    with pytest.raises(NotImplementedError, match="limit of 576"):
        _C_ops.flash_attn(*tensors, None, None, 0.0, False, False, False, "")


def test_no_dropout_outside_training():
    (q, k, _), tensors = random_tensors(*[(1, 20, 1, 8)] * 3)
    flash_attention(*tensors, dropout=0.5, training=False)[0].sum().backward()
    assert_close(tensors[2].grad[0, :, 0, 0], weights(q, k)[0, 0].sum(0), 1e-5)


def test_a_row_masked_by_the_lowest_float_keeps_its_gradient():
    _, (q, k, v) = random_tensors(*[(1, 20, 1, 8)] * 3)
    F.scaled_dot_product_attention(q, k, v, paddle.full([20, 20], np.finfo("float32").min)).sum().backward()
    assert_close(v.grad, np.ones(v.shape), 1e-5)


@pytest.mark.parametrize(
    ("options", "takes_flash"),
    [
        ({}, True),
        ({"is_causal": True}, True),
        ({"scale": 0.125}, True),
        ({"attn_mask": np.tri(20, dtype=bool)}, True),
        ({"attn_mask": np.arange(400, dtype="float32").reshape(1, 20, 20) / 99, "learned": True}, False),
        ({"is_causal": True, "keys": 25}, False),
    ],
)
def test_scaled_dot_product_attention_answers_as_on_the_cpu(options, takes_flash):
    def run(device, attn_mask=None, learned=False, keys=20, **options):
        paddle.set_device(device)
        _, tensors = random_tensors((2, 20, 4, 12), (2, keys, 2, 12), (2, keys, 2, 12))
        mask = None if attn_mask is None else paddle.to_tensor(attn_mask, stop_gradient=not learned)
        out = F.scaled_dot_product_attention(*tensors, mask, **options)
        (out**2).sum().backward()
        return [out, *(x.grad for x in tensors + [mask] * learned)]

    with measuring() as moved:
        ours = run("opencl", **options)
    assert ("flash_attn" in moved["launches"]) == takes_flash
    for result, expected in zip(ours, run("cpu", **options)):
        assert_close(result, expected.numpy(), 1e-5)


def test_the_math_route_can_be_asked_for():
    arrays, tensors = random_tensors((1, 9, 4, 8), (1, 9, 2, 8), (1, 9, 2, 8))
    with measuring() as moved, sdp_kernel(enable_math=True, enable_flash=False, enable_mem_efficient=False):
        assert_close(F.scaled_dot_product_attention(*tensors), attention(*arrays), 1e-5)
    assert "flash_attn" not in moved["launches"]


@pytest.mark.parametrize("full_graph", [False, True])
def test_to_static_takes_the_flash_kernel(full_graph):
    arrays, tensors = random_tensors(*[(1, 20, 2, 8)] * 3)

    @paddle.jit.to_static(full_graph=full_graph)
    def function(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True) * 2

    with launching("flash_attn"):
        assert_close(function(*tensors), 2 * attention(*arrays, causal=True), 1e-5)


def test_causal_attention_works_without_the_import():
    run_script("""
        for length in (5, 33, 100):
            x = paddle.ones([1, length, 1, 8])
            assert paddle.allclose(paddle.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True), x)
    """)


@pytest.mark.large
def test_memory_is_linear_in_the_length():
    _, tensors = random_tensors(*[(1, 16384, 1, 16)] * 3)
    paddle.device.reset_max_memory_allocated()
    before = paddle.device.memory_allocated()
    F.scaled_dot_product_attention(*tensors, is_causal=True).sum().backward()
    assert 0 < paddle.device.max_memory_allocated() - before < 10e6


@pytest.mark.parametrize("ends", [[0, 9, 4], [0, 5, 11], [-1, 3, 6], [0, 1, 10]])
def test_a_sequence_that_does_not_fit_is_reported(ends):
    x, ends = paddle.ones([10, 1, 8]), paddle.to_tensor(ends, "int32")
    with pytest.raises(IndexError, match="flash_attn_unpadded"):
        flash_attn_unpadded(x, x, x, ends, ends, 8, 8, 1.0)[0].numpy()


def own_tables(*tensors):
    angles = (np.arange(5)[:, None] / 500.0 ** (np.arange(12) // 2 * 2 / 12))[:, None, None]
    return [rotated(x, np.sin(angles), np.cos(angles), True) for x in tensors]


def table(*shape):
    return values(shape, grad=False)


ROPE = "fused_rotary_position_embedding"
rope = fused.fused_rotary_position_embedding


def partly_rotated(x, cos, sin):
    kept, turned = x[..., :5], x[..., 5:]
    return np.concatenate(
        [kept, rotated(np.concatenate([turned[..., ::2], turned[..., 1::2]], -1), sin, cos, False)], -1
    )


TestRotary = suite(
    Op(
        "fused_partial_rope",
        fused.fused_partial_rope,
        partly_rotated,
        [values((N, 5, 2, 17)), *[table(1, 5, 1, 12)] * 2],
        dtypes=["float32", "bfloat16"],
        **NO_CPU,
    ),
    Op(
        f"{ROPE}/halves",
        lambda q, k, sin, cos: rope(q, k, None, sin, cos, use_neox_rotary_style=False)[:2],
        lambda q, k, sin, cos: [rotated(x, sin, cos, False) for x in (q, k)],
        [values((N, 5, 4, 40)), values((N, 5, 2, 40)), table(1, 5, 1, 40), table(1, 5, 1, 40)],
        **NO_CPU,
    ),
    Op(
        f"{ROPE}/some_features_at_positions",
        lambda q, sin, cos, ids: rope(q, None, None, sin, cos, ids)[0],
        lambda q, sin, cos, ids: rotated(q, sin[ids][:, :, None], cos[ids][:, :, None], True),
        [values((N, 5, 2, 12)), table(9, 8), table(9, 8), indices((N, 5), 9)],
        **NO_CPU,
        **ONLY32,
    ),
    Op(
        f"{ROPE}/own_tables_time_major",
        lambda *x: rope(*x, time_major=True, rotary_emb_base=500.0),
        own_tables,
        [values((5, N, 2, 12))] * 3,
        **NO_CPU,
        **ONLY32,
    ),
)
