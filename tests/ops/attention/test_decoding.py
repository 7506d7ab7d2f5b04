"""Attention over caches, side by side and in pages, and beam search."""

import numpy as np
import paddle
import paddle.incubate.nn.functional as fused
import paddle.nn.functional as F
import pytest

from harness import (
    N,
    Op,
    assert_close,
    fixed,
    indices,
    measuring,
    suite,
    to_numpy,
    to_tensor,
    values,
    wide,
)
from harness.attention import attention, rotated

NO_CPU = {"cpu": "the CPU has no such kernel"}
ONLY32 = {"dtypes": ["float32"]}


def decode_step(x, cache, bias, mask, lengths, rotary, neighbours=True):
    q, k, v = np.split(x.reshape(3, 1, 8, 8) + bias, [4, 6], 2)
    q, k = (rotated(each, rotary[1], rotary[0], neighbours) for each in (q, k))
    out, cache = np.zeros_like(q), cache.copy()
    for b, n in enumerate(lengths[:, 0]):
        if n >= 0:
            cache[:, b, :, n] = k[b, 0], v[b, 0]
            out[b] = attention(q[None, b], *cache[:, None, b, :, : n + 1].swapaxes(2, 3), mask[b, ..., : n + 1])
    return out.reshape(3, 32), cache


def decoding(case, neighbours, **rest):
    def call(x, cache, bias, mask, lengths, rotary):
        options = {"rotary_tensor": rotary, "rotary_emb_dims": 1, "use_neox_rotary_style": not neighbours}
        return fused.masked_multihead_attention(x, cache * 1, bias, mask, sequence_lengths=lengths, **options)[:2]

    inputs = [values((3, 64)), values((2, 3, 2, 40, 8)), values((8, 8)), values((3, 1, 1, 37))]
    inputs += [fixed([[36], [-1], [0]], "int32"), wide(values((2, 3, 1, 1, 8), -1, 1))]
    return Op(
        f"masked_multihead_attention/{case}",
        call,
        lambda *x: decode_step(*x, neighbours),
        inputs,
        rounds=4,
        **NO_CPU,
        **rest,
    )


TestDecoding = suite(decoding("neighbours", True, dtypes=["float32", "float16"]), decoding("halves", False, **ONLY32))


def test_a_quantised_decoding_step_takes_its_position_from_the_mask():
    x, cache = paddle.arange(24, dtype="int32").reshape([1, 24]), paddle.zeros([2, 1, 1, 4, 8])
    mask, scales = paddle.to_tensor([[[[-np.inf, 0]]]], "float32"), paddle.full([3, 1, 8], 0.5)
    options = {"out_shift": paddle.ones([8]), "out_smooth": paddle.full([8], 2.0), "out_scale": 1 / 127}
    out, *_ = fused.masked_multihead_attention(
        x, cache, None, mask, qkv_out_scale=scales, compute_dtype="fp32", **options
    )
    assert (out.dtype, out.tolist()) == (paddle.int8, [list(range(18, 26))])
    assert cache[1, 0, 0, :, 0].tolist() == [0, 8, 0, 0]


def test_a_full_cache_is_reported():
    x, cache, lengths = paddle.ones([1, 24]), paddle.zeros([2, 1, 1, 4, 8]), paddle.to_tensor([[4]], "int32")
    with pytest.raises(IndexError, match="index 4 is out of range"):
        fused.masked_multihead_attention(x, cache, sequence_lengths=lengths)[0].numpy()


@pytest.mark.engine
def test_beams_read_their_ancestors_positions():
    rng = np.random.default_rng(0)
    x, cache = rng.standard_normal((6, 64)).astype("float32"), rng.standard_normal((2, 6, 2, 12, 8)).astype("float32")
    beams, lengths = rng.integers(0, 3, (2, 3, 12), "int32"), np.repeat([[9], [4]], 3, 0).astype("int32")
    out, *_ = fused.masked_multihead_attention(
        to_tensor(x), to_tensor(cache), sequence_lengths=to_tensor(lengths), beam_cache_offset=to_tensor(beams)
    )
    for b, n in enumerate(lengths[:, 0]):
        q, *new = np.split(x[b].reshape(1, 1, 8, 8).astype("float64"), [4, 6], 2)
        offsets = beams[b // 3, b % 3, :n]
        old = cache[:, np.where(offsets == 0, b, b // 3 * 3 + offsets), :, np.arange(n)].swapaxes(0, 1)
        assert_close(out[b], attention(q, *(np.concatenate([old[i][None], new[i]], 1) for i in range(2))).ravel(), 1e-5)
    beams[1, 2, 3] = 3
    with pytest.raises(IndexError, match="index 3 is out of range"):
        fused.masked_multihead_attention(
            to_tensor(x), to_tensor(cache), sequence_lengths=to_tensor(lengths), beam_cache_offset=to_tensor(beams)
        )[0].numpy()


def traced(ids, parents):
    out, beams = ids.copy(), np.broadcast_to(np.arange(ids.shape[2]), ids.shape[1:])
    for time in reversed(range(len(ids))):
        out[time], beams = (np.take_along_axis(x[time], beams, 1) for x in (ids, parents))
    return out


TestBeams = suite(
    Op(
        "gather_tree",
        F.gather_tree,
        traced,
        [indices((7, N, 4), 99), indices((7, N, 4), 4)],
        dtypes=["int64"],
        engine=True,
    )
)


def test_a_bad_parent_is_reported():
    with pytest.raises(IndexError, match=r"gather_tree.*index 2"):
        F.gather_tree(*[paddle.full([3, 1, 2], 2, "int32")] * 2).numpy()


class Server:
    """A paged cache on the device, and beside it each sequence's keys and values in NumPy."""

    KEY_HEADS, SIZE, PAGE, BATCH = 2, 16, 8, 4

    def __init__(self, dtype="float32", group=2, halves=False, prefix=0, cache=None, **options):
        self.rng, self.dtype, self.heads, self.halves = np.random.default_rng(0), dtype, group * self.KEY_HEADS, halves
        self.table = self.rng.permutation(40)[:32].reshape(self.BATCH, 8).astype("int32")
        self.pools = [
            to_tensor(np.full((40, self.KEY_HEADS, self.PAGE, self.SIZE), 0 if cache else np.nan), cache or dtype)
            for _ in range(2)
        ]
        angles = self.rng.uniform(0, 6, (1, 64, 1, self.SIZE // 2))
        self.turns = np.stack([np.cos(angles), np.sin(angles)]).astype("float32")
        self.options = options | {"rope_emb": to_tensor(np.tile(self.turns, 1 + halves)), "use_neox_style": halves}
        before = self.draw(2, self.BATCH, prefix, self.KEY_HEADS, self.SIZE)
        self.history, self.prefix = list(before.swapaxes(0, 1).astype("float64")), prefix
        if prefix:
            self.options |= dict(zip(["pre_key_cache", "pre_value_cache"], map(to_tensor, before.swapaxes(2, 3))))

    def draw(self, *shape):
        return self.rng.uniform(-2, 2, shape).astype(self.dtype)

    def run(self, counts, prompts, **options):
        """`prompts` tells whose tokens are a prompt's. Returns the device's output, and the input."""
        qkv, starts = self.draw(sum(counts), self.heads + 2 * self.KEY_HEADS, self.SIZE), np.cumsum([0, *counts])
        earlier = [len(each[0]) - self.prefix if n else 0 for each, n in zip(self.history, counts)]
        numbers = (
            np.multiply(counts, prompts),
            earlier,
            counts,
            [0] * len(qkv),
            [0] * len(counts),
            starts,
            starts,
            self.table,
        )
        tensors = to_tensor(qkv.reshape(len(qkv), -1)), *self.pools, *(to_tensor(each, "int32") for each in numbers)
        return fused.block_multihead_attention(*tensors, block_size=self.PAGE, **self.options, **options)[0], qkv

    def step(self, counts, prompts, stored=lambda b, kv: kv, bias=0, masks=(None, None), **options):
        """Returns the device's output and the right one. `stored` gives what a sequence's cache makes of values."""
        out, qkv = self.run(counts, prompts, **options)
        expected = []
        for b, rows in enumerate(np.split(qkv.astype("float64") + bias, np.cumsum(counts)[:-1])):
            past, n = len(self.history[b][0]), len(rows)
            turns = self.turns[:, 0, past - self.prefix :][:, :n].astype("float64")
            cos, sin = np.tile(turns, 2) if self.halves else np.repeat(turns, 2, -1)
            q, k, v = np.split(rows, [self.heads, self.heads + self.KEY_HEADS], 1)
            self.history[b] = np.concatenate([self.history[b], [rotated(k, sin, cos, not self.halves), v]], 1)
            keys, given = stored(b, self.history[b]) if past else self.history[b], masks[not prompts[b]]
            shift = 0 if given is None else given[b, :, :n, : past + n]
            expected.append(
                attention(rotated(q, sin, cos, not self.halves)[None], *keys[:, None], shift, given is None)[0]
            )
        return out, np.concatenate(expected).reshape(out.shape)


# Prompts, then steps beside a new prompt and the next piece of one, then only steps.
SCHEDULE = [([13, 0, 1, 8], [1, 0, 1, 1]), ([1, 37, 1, 9], [0, 1, 0, 1]), ([1, 1, 0, 1], [0, 0, 0, 0])]


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        pytest.param({}, 1e-5, marks=pytest.mark.engine, id="float32"),
        pytest.param({"dtype": "float16", "group": 8, "halves": True}, 2**-8, marks=pytest.mark.large, id="float16"),
        pytest.param({"prefix": 5}, 1e-5, id="prefix"),
    ],
)
def test_prompts_and_steps_share_a_paged_cache(settings, tolerance):
    server = Server(**settings)
    for counts, prompts in SCHEDULE:
        with measuring() as moved:
            out, expected = server.step(counts, prompts)
        assert moved["bytes_to_host"] == 0
        assert_close(out, expected, tolerance)
    for pool, history in zip(server.pools, server.history[1]):
        pages = to_numpy(pool)[server.table[1]].swapaxes(1, 2).reshape(-1, *history.shape[1:])
        assert_close(pages[: len(history)], history, tolerance)
        assert np.isnan(pages[len(history) :]).all()


@pytest.mark.quick
def test_a_paged_cache_takes_a_bias_masks_and_the_longest_prompt():
    server = Server()
    bias, masks = server.draw(8, 16), (server.draw(4, 1, 40, 50), server.draw(4, 1, 1, 50))
    for counts, prompts in SCHEDULE:
        lengths = to_tensor(np.multiply(counts, prompts), "int32")
        longest, other = fused.blha_get_max_len(lengths, lengths * 2, paddle.ones([4]))
        assert (longest.place.is_cpu_place(), longest.item(), other.item()) == (
            True,
            lengths.max().item(),
            2 * longest.item(),
        )
        options = {"qkv_bias": to_tensor(bias.ravel()), "mask": to_tensor(masks[0]), "tgt_mask": to_tensor(masks[1])}
        assert_close(
            *server.step(counts, prompts, bias=bias, masks=masks, max_enc_len_this_time=longest, **options), 1e-5
        )


@pytest.mark.parametrize(
    ("dynamic", "prefix"), [pytest.param(False, 0, marks=pytest.mark.engine), (True, 0), (False, 3)]
)
@pytest.mark.large
def test_a_paged_cache_of_bytes(dynamic, prefix):
    gains = np.array([[32.0, 64], [16, 128]], "float32")[:, None].repeat(4 if dynamic else 1, 1)
    names = [f"cache_{which}_{kind}_scales" for kind in ("quant", "dequant") for which in "kv"]
    scales = dict(zip(names, (to_tensor(each.squeeze()) for each in [*gains, *1 / gains])))
    server = Server(prefix=prefix, cache="uint8", use_dynamic_cachekv_quant=dynamic, **scales)
    first = [13, 37, 1, 8]

    def stored(b, history):
        gain = (127 / np.abs(history[:, : first[b]]).max((1, 3)) if dynamic else gains[:, 0])[:, None, :, None]
        return np.clip(np.round(history * gain), -127, 127) / gain

    for counts, prompts in SCHEDULE:
        assert_close(*server.step(counts, prompts, stored), 1e-5)


@pytest.mark.parametrize(("page", "count"), [(-1, 13), (40, 13), (3, 65)])
@pytest.mark.quick
def test_a_sequence_without_its_pages_is_reported_and_changes_nothing(page, count):
    server = Server()
    server.table[0, 1], server.table[1:] = page, -1
    with pytest.raises(IndexError, match="block_multihead_attention"):
        server.run([count, 0, 0, 0], [1, 0, 0, 0])[0].numpy()
    assert all(np.isnan(pool.numpy()).all() for pool in server.pools)
