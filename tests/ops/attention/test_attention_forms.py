"""FlashMask, and the other ways to call attention over whole sequences."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import _C_ops
from paddle.incubate.nn import attn_bias
from paddle.incubate.nn.functional.fused_dot_product_attention import cudnn_flash_attention, fused_dot_product_attention
from paddle.incubate.nn.memory_efficient_attention import memory_efficient_attention
from paddle.nn.functional.flash_attention import calc_reduced_attention_scores, flash_attention, flash_attn_varlen_func

from harness import (
    Op,
    assert_close,
    assert_same,
    fixed,
    suite,
    to_numpy,
    to_tensor,
    values,
)
from harness.attention import attention, weights

NO_CPU = {"cpu": "the CPU has no such kernel"}
ONLY32 = {"dtypes": ["float32"]}


RANDOM = np.random.default_rng(0)
LENGTH = 150
Q, KV = values((2, LENGTH, 4, 16)), values((2, LENGTH, 2, 16))


def additive(hidden):
    return np.where(hidden, -np.inf, 0)


def mask_of(rows, causal, heads):
    query, bounds = np.arange(rows.shape[2])[:, None], np.moveaxis(rows, -1, 0)[:, :, :, None]
    hidden = (query >= bounds[0]) & (query < bounds[1] if len(bounds) == (2 if causal else 4) else True)
    if not causal:
        hidden |= (query < bounds[-1]) & (query >= bounds[2] if len(bounds) == 4 else True)
    return np.repeat(additive(hidden), heads // rows.shape[1], 1)


def flashmask(case, rows, causal, **rest):
    return Op(
        f"flashmask_attention/{case}",
        lambda *x: F.flashmask_attention(*x, causal=causal),
        lambda q, k, v, rows: attention(q, k, v, mask_of(rows, causal, 4), causal),
        [Q, KV, KV, fixed(rows, "int32")],
        rounds=2,
        **NO_CPU | ONLY32 | {"large": True} | rest,
    )


def documents(*ends):
    """Each position's document, as its end and its start."""
    which = np.searchsorted(ends, np.arange(ends[-1]), "right")
    return np.stack([np.array(ends)[which], np.array([0, *ends])[which]], -1)[None]


def drawn(heads, count):
    return np.sort(RANDOM.integers(0, LENGTH + 1, (2, heads, LENGTH, count // 2, 2))).reshape(2, heads, LENGTH, count)


DOCUMENTS = np.stack([documents(3, 70, 71, LENGTH), documents(128, LENGTH)])


def window(before, after, queries, keys):
    distance = np.arange(keys) - np.arange(keys - queries, keys)[:, None]
    return additive((distance < -before) | (distance > after))


def version3(call):
    def with_flag(*x, **options):
        paddle.set_flags({"FLAGS_flash_attn_version": 3})
        try:
            return call(*x, **options)
        finally:
            paddle.set_flags({"FLAGS_flash_attn_version": 2})

    return with_flag


def by_sequence(q, k, v, queries, keys, attend):
    """Each sequence is a pair of its start and its length."""
    out = np.zeros_like(q)
    for i, ((start, n), (first, m)) in enumerate(zip(queries, keys)):
        out[start : start + n] = attend(
            i, q[None, start : start + n], k[None, first : first + m], v[None, first : first + m]
        )[0]
    return out


def parts(qkv):
    return qkv[..., :2, :, :].reshape(*qkv.shape[:-3], 4, -1), qkv[..., 2, :, :], qkv[..., 3, :, :]


def qkvpacked(padded):
    spans = [(0, 7), (20 if padded else 7, 20)]
    return Op(
        f"flash_attn_varlen_qkvpacked/{padded}",
        lambda qkv, ends: F.flash_attn_varlen_qkvpacked(
            qkv, ends, ends, 20, 20, 0.3, causal=True, varlen_padded=padded
        )[0],
        lambda qkv, _: by_sequence(*parts(qkv), spans, spans, lambda _, *x: attention(*x, causal=True, scale=0.3)),
        [values((40, 4, 2, 16)), fixed([0, 7, 27], "int32")],
        rounds=2,
        **NO_CPU,
        **ONLY32,
    )


BLOCKS = np.array([[[[1, 0], [1, 1]], [[1, 1], [0, 1]]]])

TestFlashMask = suite(
    flashmask("causal_documents", DOCUMENTS[..., :1], True, dtypes=["float32", "float16"]),
    flashmask("documents", DOCUMENTS, False),
    flashmask("cut_from_a_longer_mask", documents(70, LENGTH + 3)[None, :, :LENGTH].repeat(2, 0), False),
    flashmask("causal_runs_by_key_head", drawn(2, 2), True),
    flashmask("two_runs_by_query_head", drawn(4, 4), False),
    Op(
        "flashmask_attention/window",
        lambda *x: F.flashmask_attention(*x, window_size=(5, 2)),
        lambda *x: attention(*x, window(5, 2, 40, 40)),
        [values((1, 40, 2, 8))] * 3,
        rounds=2,
        engine=True,
        static="Python fills the indices in place",
        **NO_CPU,
        **ONLY32,
    ),
    Op(
        "flashmask_attention_v2",
        version3(
            lambda q, k, v, rows, blocks: F.flashmask_attention(q, k, v, rows, softmax_scale=0.05, block_mask=blocks)
        ),
        lambda q, k, v, rows, _: attention(
            q,
            k,
            v,
            mask_of(rows, False, 2) + additive(np.kron(BLOCKS, np.ones((128, 128))) == 0)[..., :200, :200],
            scale=0.05,
        ),
        [
            *[values((1, 200, 2, 128))] * 3,
            fixed(np.stack([documents(20, 200)[0], documents(200)[0]])[None], "int32"),
            fixed(BLOCKS, "int32"),
        ],
        rounds=2,
        large=True,
        **NO_CPU,
        **ONLY32,
    ),
    Op(
        "flash_attn_v3",
        version3(lambda *x: flash_attention(*x, causal=True, softmax_scale=0.5)[0]),
        lambda *x: attention(*x, causal=True, scale=0.5),
        [values((2, 20, 4, 16)), *[values((2, 37, 2, 16))] * 2],
        rounds=2,
        **NO_CPU,
        **ONLY32,
    ),
    Op(
        "flash_attn_v3_varlen",
        version3(lambda *x: flash_attn_varlen_func(*x[:5], 30, 45, *x[5:], window_size=(6, 1))[0]),
        lambda q, k, v, *_: by_sequence(
            q,
            k,
            v,
            [(0, 9), (10, 30)],
            [(0, 45), (45, 8)],
            lambda _, q, k, v: attention(q, k, v, window(6, 1, q.shape[1], k.shape[1])),
        ),
        [
            values((40, 4, 16)),
            *[values((60, 2, 16))] * 2,
            *(fixed(x, "int32") for x in ([0, 10, 40], [0, 45, 60], [9, 30], [45, 8])),
        ],
        rounds=2,
        **NO_CPU,
        **ONLY32,
    ),
    Op(
        "flash_attn_qkvpacked",
        lambda qkv: F.flash_attn_qkvpacked(qkv, causal=True)[0],
        lambda qkv: attention(*parts(qkv), causal=True),
        [values((2, 20, 4, 2, 16))],
        rounds=2,
        **NO_CPU,
        **ONLY32,
    ),
    qkvpacked(False),
    qkvpacked(True),
    Op(
        "calc_reduced_attn_scores",
        lambda q, k: calc_reduced_attention_scores(
            q, k, _C_ops.flash_attn(q, k, k, None, None, 0.0, False, False, False, "")[2]
        ),
        lambda q, k: weights(q, k).sum(2, keepdims=True),
        [values((2, 20, 4, 16)), values((2, 37, 2, 16))],
        rounds=2,
        **NO_CPU,
        **ONLY32,
    ),
)


def test_a_negative_row_index_is_reported():
    x, rows = paddle.ones([1, 8, 1, 8]), paddle.to_tensor([8] * 7 + [-1], "int32").reshape([1, 1, 8, 1])
    with pytest.raises(IndexError, match=r"flashmask_attention.*index -1"):
        F.flashmask_attention(x, x, x, rows, causal=True).numpy()


def test_flashmask_returns_its_logarithms_and_its_random_state():
    x, rows = paddle.ones([2, 5, 3, 16]), paddle.full([2, 1, 5, 1], 5, "int32")
    _, log_sums, state = F.flashmask_attention(
        x, x, x, rows, causal=True, return_softmax_lse=True, return_seed_offset=True
    )
    assert_close(log_sums, np.broadcast_to(4 + np.log(np.arange(1, 6)), (2, 3, 5)))
    assert state.tolist() == [0, 0]


@pytest.mark.parametrize(("version", "expected"), [(2, np.inf), (3, -np.inf)])
def test_the_logarithm_of_a_query_that_sees_no_key(version, expected):
    x, rows = paddle.ones([1, 3, 1, 16]), paddle.full([1, 1, 3, 1], 2, "int32")
    x.stop_gradient = False
    call = version3(F.flashmask_attention) if version == 3 else F.flashmask_attention
    out, log_sums = call(x, x, x, rows, causal=True, return_softmax_lse=True)
    assert log_sums.flatten().tolist() == pytest.approx([4, 4 + np.log(2), expected])
    out.sum().backward()
    assert_close(x.grad[0, :, 0, 0], np.array([1.5, 0.5, 0]))


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("seen_as", ["float32", "bfloat16"])
def test_a_gradient_called_by_hand_reads_the_bytes_of_the_logarithms(version, seen_as):
    rng = np.random.default_rng(0)
    *qkv, dout = (to_tensor(rng.standard_normal((2, 20, 2, 16)), "bfloat16") for _ in range(4))
    for each in qkv:
        each.stop_gradient = False
    out, _, log_sums, state = _C_ops.flash_attn(*qkv, None, None, 0.0, True, False, False, "")
    expected, saved = paddle.grad(out, qkv, dout), (out, log_sums.view(seen_as))
    with paddle.no_grad():
        if version == 2:
            found = _C_ops.flash_attn_grad(*qkv, *saved, state, None, dout, 0.0, True)
        else:
            found = _C_ops.flash_attn_v3_grad(*qkv, *saved, dout, 0.25, True, -1, -1, 0.0, 0)
    for ours, automatic in zip(found, expected):
        assert_same(ours, to_numpy(automatic))


def test_what_version_3_lacks_is_named():
    x, ends = paddle.ones([8, 1, 8]), paddle.to_tensor([0, 8], "int32")
    with pytest.raises(NotImplementedError, match="softcap"):
        version3(lambda: flash_attn_varlen_func(x, x, x, ends, ends, 8, 8, softcap=30.0))()


@pytest.mark.large
def test_flashmasks_memory_is_linear_in_the_length():
    x = paddle.ones([1, 32768, 2, 16])
    x.stop_gradient = False
    rows = to_tensor(documents(*range(512, 32769, 512))[None, ..., :1], "int32")
    paddle.device.reset_max_memory_allocated()
    before = paddle.device.memory_allocated()
    F.flashmask_attention(x, x, x, rows, causal=True).sum().backward()
    assert 0 < paddle.device.max_memory_allocated() - before < 8 * 4 * x.size


SMALL = [values((2, 20, 4, 16)), *[values((2, 37, 2, 16))] * 2]
PACKED = [values((1, 30, 4, 16)), *[values((1, 40, 4, 16))] * 2]
BIASED = {"rounds": 2, **NO_CPU, **ONLY32}
CUDNN = {"static": "Paddle's static graphs lack it", **BIASED}
EAGER = {"static": "Paddle's masks hold eager tensors", **BIASED}


def padded(q, k, v, bias, *_):
    out = np.zeros_like(q)
    for b, (n, m) in enumerate([(20, 11), (7, 37)]):
        out[b, :n] = attention(q[None, b, :n], k[None, b, :m], v[None, b, :m], 0.5 * bias[b, :, :n, :m], scale=0.5)
    return out


TestBiased = suite(
    Op(
        "memory_efficient_attention/bias",
        memory_efficient_attention,
        attention,
        [values((2, 20, 2, 16)), *SMALL[1:], values((2, 2, 20, 37))],
        **BIASED,
    ),
    Op(
        "memory_efficient_attention/causal_blocks",
        lambda *x: memory_efficient_attention(
            *x, attn_bias.BlockDiagonalMask.from_seqlens([10, 20], [25, 15]).make_causal(), scale=0.2
        ),
        lambda q, k, v: by_sequence(
            q[0],
            k[0],
            v[0],
            [(0, 10), (10, 20)],
            [(0, 25), (25, 15)],
            lambda _, *x: attention(*x, causal=True, scale=0.2, shift=0),
        )[None],
        PACKED,
        **EAGER,
    ),
    Op(
        "memory_efficient_attention/padded_keys",
        lambda *x: memory_efficient_attention(
            *x,
            attn_bias.BlockDiagonalCausalWithOffsetPaddedKeysMask(
                attn_bias.SeqLenInfo.from_seqlens([10, 20]),
                attn_bias.PaddedSeqLenInfo.from_seqlens_padded([13, 20], 20),
                to_tensor([3, 1], "int32"),
            ),
        ),
        lambda q, k, v: by_sequence(
            q[0],
            k[0],
            v[0],
            [(0, 10), (10, 20)],
            [(0, 13), (20, 20)],
            lambda i, *x: attention(*x, causal=True, shift=[3, 1][i]),
        )[None],
        PACKED,
        grad=False,
        **EAGER,
    ),
    Op(
        "fused_dot_product_attention/shared_bias",
        fused_dot_product_attention,
        attention,
        [*SMALL, values((1, 1, 20, 37))],
        **CUDNN,
    ),
    Op(
        "fused_dot_product_attention/causal",
        lambda *x: fused_dot_product_attention(*x, is_causal=True),
        lambda *x: attention(*x, causal=True, shift=0),
        SMALL,
        **CUDNN,
    ),
    Op(
        "fused_dot_product_attention/padding",
        lambda *x: cudnn_flash_attention(*x, 0.5, mask_type="padding", bias_type="pre_scale_bias"),
        padded,
        [*SMALL, values((2, 4, 20, 37)), fixed([0, 20, 27], "int32"), fixed([0, 11, 48], "int32")],
        **CUDNN,
    ),
)


def test_the_gradient_of_a_bias_follows_dropout():
    q, k, v, bias = (
        to_tensor(RANDOM.standard_normal(shape), "float32") for shape in [(2, 20, 2, 16)] * 3 + [(2, 2, 20, 20)]
    )
    step = to_tensor(RANDOM.standard_normal(bias.shape), "float32") / 64

    def loss(bias):
        paddle.seed(3)
        return (memory_efficient_attention(q, k, v, bias, p=0.3) * q).sum()

    slope = (loss(bias + step) - loss(bias - step)).item() / 2
    bias.stop_gradient = False
    loss(bias).backward()
    assert (bias.grad * step).sum().item() == pytest.approx(slope, 2e-3)


SHOWN = RANDOM.random((2, 3, 12, 12)) < 0.4
SHOWN[:, :, 5] = False
OFFSETS = np.pad(SHOWN.sum(-1).cumsum(-1), [(0, 0), (0, 0), (1, 0)])
COLUMNS = np.array([[np.resize(head.nonzero()[1], OFFSETS.max()) for head in heads] for heads in SHOWN])


def sparse(q, k, v, _, __, keys=1, pairs=1):
    hidden = ~SHOWN | (np.reshape(keys, (-1, 1, 1, np.shape(keys)[-1] if np.ndim(keys) else 1)) * pairs == 0)
    return attention(*(x.swapaxes(1, 2) for x in (q, k, v)), additive(hidden)).swapaxes(1, 2)


CSR = [*[values((2, 3, 12, 10))] * 3, fixed(OFFSETS, "int32"), fixed(COLUMNS, "int32")]

TestSparse = suite(
    Op("sparse_attention/plain", F.sparse_attention, sparse, CSR, rounds=2, engine=True, **NO_CPU),
    Op(
        "sparse_attention/masked",
        F.sparse_attention,
        sparse,
        [*CSR, fixed(RANDOM.random((2, 12)) < 0.8), fixed(RANDOM.random((12, 12)) < 0.8)],
        **BIASED,
    ),
)


def test_a_bad_column_is_reported():
    x = paddle.ones([1, 1, 2, 4])
    with pytest.raises(IndexError, match="index 2 is out of range"):
        F.sparse_attention(x, x, x, to_tensor([[[0, 1, 2]]], "int32"), to_tensor([[[0, 2]]], "int32")).numpy()
