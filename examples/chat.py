"""Streams an answer from a small Llama-style chat model, with its weights in float32, bfloat16, int8 or int4."""

from __future__ import annotations

import argparse
import json
import logging
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

os.environ.setdefault("GLOG_minloglevel", "1")  # Paddle's notes on loading plugins
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import paddle
from huggingface_hub import snapshot_download
from paddle import Tensor
from paddle.incubate.nn.functional import fused_rotary_position_embedding
from paddle.nn import functional, quant
from paddle.nn.functional.flash_attention import flash_attention
from safetensors.paddle import load_file
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import paddle_opencl  # noqa: F401  (sends flash_attention to the device's kernel)

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "model.safetensors", "tokenizer.json"]
PAGE = 1024  # tokens
Linear = Callable[[Tensor], Tensor]


def linear(weight: Tensor, precision: str) -> Linear:
    """`weight` is [outputs, inputs]."""
    if not precision.startswith("int"):
        return lambda x: paddle.matmul(x, weight, transpose_y=True)
    packed, scales = quant.weight_quantize(weight.T, f"weight_only_{precision}", group_size=64)
    return lambda x: quant.weight_only_linear(x, packed, None, scales, precision, group_size=64)


class Llama:
    def __init__(self, folder: Path, precision: str) -> None:
        self.config = json.loads((folder / "config.json").read_bytes())
        if self.config["model_type"] != "llama" or self.config.get("rope_scaling"):
            sys.exit(f"{folder} is not a plain Llama model.")
        self.dtype = "bfloat16" if precision == "bfloat16" else "float32"
        weights = {
            name: x.to("opencl").astype(self.dtype) for name, x in load_file(folder / "model.safetensors").items()
        }

        def joined(layer: int, *names: str) -> Linear:
            return linear(
                paddle.concat([weights.pop(f"model.layers.{layer}.{name}_proj.weight") for name in names]), precision
            )

        groups = [["self_attn.q", "self_attn.k", "self_attn.v"], ["self_attn.o"], ["mlp.gate", "mlp.up"], ["mlp.down"]]
        self.layers = [[joined(i, *names) for names in groups] for i in range(self.config["num_hidden_layers"])]
        self.head = linear(weights.get("lm_head.weight", weights["model.embed_tokens.weight"]), precision)
        self.weights = weights
        self.head_size = self.config["hidden_size"] // self.config["num_attention_heads"]
        self.caches: dict[int, list[Tensor]] = {}

    def norm(self, x: Tensor, name: str) -> Tensor:
        return functional.rms_norm(x, x.shape[-1:], self.weights[f"model.{name}.weight"], self.config["rms_norm_eps"])[
            0
        ]

    def through_layers(self, tokens: Tensor, attend: Callable[[int, Tensor], Tensor]) -> Tensor:
        """The last hidden states. `attend` gets a layer's number and each token's q, k and v in a row."""
        # The sum of all layers stays in float32, as its few huge features would swallow the rest.
        x = functional.embedding(tokens, self.weights["model.embed_tokens.weight"]).astype("float32")
        for i, (to_heads, from_heads, widen, narrow) in enumerate(self.layers):
            normed = self.norm(x.astype(self.dtype), f"layers.{i}.input_layernorm")
            x = x + from_heads(attend(i, to_heads(normed))).astype("float32")
            normed = self.norm(x.astype(self.dtype), f"layers.{i}.post_attention_layernorm")
            x = x + narrow(functional.swiglu(widen(normed))).astype("float32")
        return self.norm(x.astype(self.dtype), "norm")

    def angles(self, start: int, length: int) -> Tensor:
        speeds = self.config["rope_theta"] ** -(paddle.arange(0.0, self.head_size, 2) / self.head_size)
        return paddle.outer(paddle.arange(start, start + length, dtype="float32"), speeds.tile([2]))

    def read(self, tokens: Tensor) -> Tensor:
        """Of tokens [1, length], which follow those that were read before."""
        angles = self.angles(self.caches[0][0].shape[1] if self.caches else 0, tokens.shape[1])
        turn = {"sin": angles.sin(), "cos": angles.cos(), "use_neox_rotary_style": False}
        heads = [self.config["num_attention_heads"], *[self.config["num_key_value_heads"]] * 2]

        def attend(layer: int, qkv: Tensor) -> Tensor:
            q, k, v = qkv.reshape([*tokens.shape, -1, self.head_size]).split(heads, 2)
            q, k, _ = fused_rotary_position_embedding(q, k, **turn)
            earlier = self.caches.get(layer)
            self.caches[layer] = [paddle.concat(pair, 1) for pair in zip(earlier, (k, v))] if earlier else [k, v]
            return flash_attention(q, *self.caches[layer], causal=True)[0].flatten(2)

        return self.through_layers(tokens, attend)


def load(name: str, precision: str) -> tuple[Tokenizer, Llama]:
    """From a folder, or from Hugging Face."""
    folder = Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=FILES))
    return Tokenizer.from_file(str(folder / "tokenizer.json")), Llama(folder, precision)


def prompt_for(question: str) -> str:
    return f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"


def answer(model: Llama, prompt: list[int], options: argparse.Namespace) -> Iterator[int]:
    tokens, top_p = paddle.to_tensor([prompt]), paddle.full([1], options.top_p)
    for _ in range(options.tokens):
        scores = model.head(model.read(tokens)[:, -1]).astype("float32")
        _, tokens = paddle.tensor.top_p_sampling(functional.softmax(scores / max(options.temperature, 1e-4)), top_p)
        if (token := tokens.item()) == model.config["eos_token_id"]:
            return
        yield token


def perplexity(model: Llama, page: list[int]) -> float:
    tokens = paddle.to_tensor([page])
    return math.exp(
        functional.cross_entropy(model.head(model.read(tokens[:, :-1])).astype("float32"), tokens[:, 1:]).item()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="Why is the sky blue?")
    parser.add_argument("--model", default=MODEL, help="a folder, or a name on Hugging Face")
    parser.add_argument("--precision", choices=["float32", "bfloat16", "int8", "int4"], default="float32")
    parser.add_argument("--tokens", type=int, default=128, help="the longest answer")
    parser.add_argument("--temperature", type=float, default=0.6)
    parser.add_argument("--top-p", type=float, default=0.9)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--perplexity", type=Path, metavar="TEXT_FILE", help=f"rate its first {PAGE} tokens instead")
    options = parser.parse_args()

    logging.disable(logging.INFO)
    paddle.set_device("opencl")
    paddle.set_grad_enabled(False)
    if options.seed is not None:
        paddle.seed(options.seed)
    tokenizer, model = load(options.model, options.precision)
    if options.perplexity:
        page = tokenizer.encode(options.perplexity.read_text("utf-8-sig", "replace")).ids[:PAGE]
        if len(page) < 2:
            sys.exit(f"{options.perplexity} has too little text.")
        print(f"Perplexity {perplexity(model, page):.3f} over {len(page)} tokens")
        return

    prompt = tokenizer.encode(prompt_for(options.question)).ids
    stream, times = DecodeStream(skip_special_tokens=True), []
    for token in answer(model, prompt, options):
        print(stream.step(tokenizer, token) or "", end="", flush=True)
        times.append(time.perf_counter())
    print()
    if len(times) > 2:
        print(f"{(len(times) - 2) / (times[-1] - times[1]):.0f} tokens a second", file=sys.stderr)


if __name__ == "__main__":
    main()
