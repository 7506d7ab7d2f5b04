"""Attention for language models, each way beside a plainer one on the same device: `language.py NAME ours|rival`."""

import sys
from collections.abc import Callable
from pathlib import Path

import paddle
from paddle.incubate.nn.functional import block_multihead_attention, masked_multihead_attention
from paddle.nn import functional

from paddle_opencl.llm import Decoder, Request
from serving import Job, serve

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))


def packed_documents(ours: bool) -> Job:
    """Forward and backward over eight documents of uneven length in 4,096 tokens, beside plain causal attention."""
    ends = paddle.to_tensor([300, 1000, 1450, 2100, 2500, 3150, 3600, 4096], "int32")
    rows = ends[paddle.searchsorted(ends, paddle.arange(4096, dtype="int32"), right=True)].reshape([1, 1, -1, 1])
    inputs = [paddle.randn([1, 4096, heads, 64]) for heads in (9, 3, 3)]
    for each in inputs:
        each.stop_gradient = False

    def job() -> object:
        out = functional.flashmask_attention(*inputs, rows if ours else None, causal=True)
        return paddle.grad(out, inputs, out)[0].numpy()

    return job


def paged_decoding(ours: bool) -> Job:
    """Twenty steps of eight sequences of 2,000 tokens, in shuffled pages of 64, beside a contiguous cache."""
    batch, heads, key_heads, size, page, pages = 8, 16, 8, 128, 64, 32
    qkv = paddle.randn([batch, (heads + 2 * key_heads) * size]).half()
    cache = paddle.randn([2, batch, key_heads, pages * page, size]).half()
    pools = [each.clone() for each in cache.reshape([2, -1, key_heads, page, size])]
    none, lengths, ones = (paddle.full([batch, 1], each, "int32") for each in (0, 2000, 1))
    starts, table = (
        paddle.arange(batch + 1, dtype="int32"),
        paddle.randperm(batch * pages, "int32").reshape([batch, -1]),
    )
    longest = paddle.to_tensor([0], "int32", "cpu")

    def step() -> paddle.Tensor:
        if not ours:
            return masked_multihead_attention(qkv, cache, sequence_lengths=lengths)[0]
        return block_multihead_attention(
            qkv, *pools, none, lengths, ones, none, none, starts, starts, table, max_enc_len_this_time=longest
        )[0]

    return lambda: [step() for _ in range(20)][-1].numpy()


def eight_requests(ours: bool) -> Job:
    """16 tokens of SmolLM2 for each of eight prompts, at once beside one after another."""
    import chat

    decoder = Decoder(chat.Chat(chat.MODEL).folder, batch=8 if ours else 1)

    def job() -> object:
        for i in range(8):
            decoder.add(Request(range(100, 104 + i), 16, stop_tokens=()))
        return list(decoder.run())

    return job


JOBS: dict[str, Callable[[bool], Job]] = {
    each.__name__: each for each in (packed_documents, paged_decoding, eight_requests)
}

if __name__ == "__main__":
    paddle.set_device("opencl")
    serve(lambda: JOBS[sys.argv[1]](sys.argv[2] == "ours"))
