"""What a mask hides from a query has no effect on it, even if it is NaN or infinite."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

from harness import assert_close, to_numpy, to_tensor

pytestmark = pytest.mark.engine

LENGTH, HEADS, KEY_HEADS, SIZE = 70, 2, 1, 16
POSITIONS = np.arange(LENGTH)
CAUSAL = POSITIONS[:, None] >= POSITIONS
DOCUMENT_ENDS = np.repeat([20, 45, LENGTH], [20, 25, 25])
DOCUMENTS = DOCUMENT_ENDS[:, None] == DOCUMENT_ENDS


def masked(mask, **options):
    return lambda *x: F.scaled_dot_product_attention(*x, mask(x[0].dtype)[None, None], **options)


def additive(dtype):
    return to_tensor(np.where(DOCUMENTS, 0, -np.inf), "float32").astype(dtype)


def by_rows(*x, **options):
    return F.flashmask_attention(*x, to_tensor(DOCUMENT_ENDS[None, None, :, None], "int32"), causal=True, **options)


def packed(q, k, v):
    starts = to_tensor([0, 20, 45, LENGTH], "int32")
    return F.flash_attention.flash_attn_unpadded(q[0], k[0], v[0], starts, starts, 25, 25, 0.25, causal=True)[0][None]


# Each with what its queries see.
FORMS = {
    "causal": (lambda *x: F.scaled_dot_product_attention(*x, is_causal=True), CAUSAL),
    "boolean": (masked(lambda dtype: to_tensor(DOCUMENTS)), DOCUMENTS),
    "additive": (masked(additive), DOCUMENTS),
    "flashmask": (by_rows, DOCUMENTS & CAUSAL),
    "dropout": (lambda *x: by_rows(*x, dropout=0.25), DOCUMENTS & CAUSAL),
    "window": (
        lambda *x: F.flashmask_attention(*x, causal=True, window_size=5),
        CAUSAL & ~np.tri(LENGTH, k=-6, dtype=bool),
    ),
    "packed": (packed, DOCUMENTS & CAUSAL),
}


def drawn(queries=LENGTH, keys=LENGTH, size=SIZE):
    """q, k, v and the gradient of the output."""
    rng = np.random.default_rng(0)
    shapes = [(queries, HEADS), (keys, KEY_HEADS), (keys, KEY_HEADS), (queries, HEADS)]
    return [rng.standard_normal((1, *shape, size)).astype("float32") for shape in shapes]


def with_gradients(call, arrays, dtype):
    paddle.seed(0)
    *inputs, dout = (to_tensor(x, dtype) for x in arrays)
    for x in inputs:
        x.stop_gradient = False
    out = call(*inputs)
    out.backward(dout)
    return [to_numpy(x)[0] for x in (out, *(x.grad for x in inputs))]


def check(form, dtype, size, tolerance):
    call, sees = FORMS[form]
    expected = with_gradients(call, drawn(size=size), dtype)
    token = 30
    for spoilt, value in [(0, np.nan), (1, np.nan), (2, np.nan), (2, np.inf), (3, -np.inf)]:
        arrays = drawn(size=size)
        arrays[spoilt][0, token, :, -1] = value
        queries = sees[:, token] if spoilt in (1, 2) else token == POSITIONS
        keys = sees[queries].any(0)
        found = with_gradients(call, arrays, dtype)
        for ours, clean, touched in zip(found, expected, [queries, queries, keys, keys]):
            assert_close(ours[~touched], clean[~touched], tolerance)
        assert not np.isfinite(found[1][queries]).all()


@pytest.mark.large
@pytest.mark.parametrize("form", [pytest.param(form, marks=[pytest.mark.full] * (form == "dropout")) for form in FORMS])
def test_a_bad_token_spoils_only_those_that_see_it(form):
    check(form, "float32", SIZE, 2e-5)


@pytest.mark.large
def test_the_same_in_16_bits():
    check("flashmask", "float16", 32, 4e-3)


@pytest.mark.full
@pytest.mark.large
def test_the_same_in_wide_ragged_heads():
    check("causal", "float32", 150, 2e-5)


@pytest.mark.parametrize("queries", [1, 2, 9])
@pytest.mark.parametrize("keys", [50, pytest.param(1100, marks=pytest.mark.large)])
def test_the_unused_part_of_a_cache_may_hold_anything(queries, keys):
    q, k, v, _ = drawn(queries, keys)
    used = np.arange(keys) % 7 < 5
    expected = F.scaled_dot_product_attention(*map(to_tensor, (q, k[:, used], v[:, used]))).numpy()
    k[:, ~used], v[:, ~used] = np.nan, np.inf
    mask = np.broadcast_to(used, (1, 1, queries, keys))
    assert_close(F.scaled_dot_product_attention(*map(to_tensor, (q, k, v, mask))), expected, 2e-5)


@pytest.mark.parametrize("queries", [2, 9])
def test_no_query_sees_the_next_token(queries):
    q, k, v, _ = drawn(queries, 9)
    expected = F.flash_attention.flash_attention(*map(to_tensor, (q, k, v)), causal=True)[0].numpy()
    v[:, -1] = np.nan
    found = F.flash_attention.flash_attention(*map(to_tensor, (q, k, v)), causal=True)[0].numpy()
    assert_close(found[:, :-1], expected[:, :-1])
    assert np.isnan(found[:, -1]).all()
