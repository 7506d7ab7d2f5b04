"""Reads a model in Hugging Face's layout: config.json beside safetensors files."""

from __future__ import annotations

import json
import math
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import Tensor
from safetensors import safe_open

from paddle_opencl._llm.model import Experts, FeedForward, Layer, Matrices, Model, Norm, Rotary

BITS = {"float32": 32, "bfloat16": 16, "int8": 8, "int4": 4}
ROTATES_NEIGHBOURS = {"llama": False, "ernie4_5": True, "ernie4_5_moe": True}
SCORINGS = {"softmax": paddle.nn.functional.softmax, "sigmoid": paddle.nn.functional.sigmoid}


class Checkpoint(NamedTuple):
    model: Model
    context: int
    vocabulary: int
    stop_tokens: Collection[int]


def rotary_of(config: dict[str, Any], size: int) -> Rotary:
    settings = config | (config.get("rope_scaling") or config.get("rope_parameters") or {})
    kind, factor = settings.get("rope_type", settings.get("type", "default")), settings.get("factor", 1)
    base, pairs = settings.get("rope_theta", 10000), np.arange(size // 2)
    frequencies, gain = base ** (-2.0 * pairs / size), 1.0
    trained = settings.get("original_max_position_embeddings") or config["max_position_embeddings"]
    # `kept` is the share of a frequency that is not slowed by the factor.
    if kind in ("default", "linear"):
        kept = np.full(len(pairs), float(kind == "default"))
    elif kind == "llama3":
        turns = trained * frequencies / (2 * math.pi)
        kept = np.interp(turns, [settings["low_freq_factor"], settings["high_freq_factor"]], [0, 1])
    elif kind == "yarn" and "mscale" not in settings:  # Peng et al. (2023)
        turns = np.array([settings.get("beta_fast") or 32, settings.get("beta_slow") or 1])
        fast, slow = size * np.log(trained / (2 * math.pi * turns)) / (2 * math.log(base))
        if settings.get("truncate", True):
            fast, slow = math.floor(fast), math.ceil(slow)
        kept = np.interp(pairs, [max(fast, 0), min(slow, size - 1)], [1, 0])
        gain = settings.get("attention_factor") or 0.1 * math.log(max(factor, 1)) + 1
    else:
        raise ValueError(f"Rotary angles of type {kind!r} are not supported, only linear, llama3 and plain yarn")
    return Rotary(frequencies * (kept + (1 - kept) / factor), ROTATES_NEIGHBOURS[config["model_type"]], gain)


def opened(path: Path) -> Any:
    return safe_open(path, "paddle")


class Weights:
    """The tensors of a folder, each read when it is asked for."""

    def __init__(self, folder: Path, bits: int) -> None:
        self.folder, self.bits = folder, bits
        paths = sorted(folder.glob("*.safetensors"))
        self.files = {name: path for path in paths for name in opened(path).offset_keys()}

    def tensor(self, name: str, shape: list[int]) -> Tensor:
        if name not in self.files:
            raise ValueError(f"No safetensors file in {self.folder} has {name}")
        found = opened(self.files[name]).get_tensor(name)
        if found.shape != shape or not found.is_floating_point():
            raise ValueError(f"By config.json, {name} has {shape} floats, but it is {found.dtype} {found.shape}")
        return found.to(paddle.get_device())

    def linear(self, outputs: dict[str, int], inputs: int, gated: bool = False) -> Matrices:
        """Of several layers as one."""
        weights = paddle.concat([self.tensor(f"{name}.weight", [size, inputs]) for name, size in outputs.items()])
        biases = [
            self.tensor(f"{name}.bias", [size]).astype("float32")
            for name, size in outputs.items()
            if any(f"{each}.bias" in self.files for each in outputs)
        ]
        return Matrices.packed(weights, paddle.concat(biases) if biases else None, self.bits, gated)

    def feed_forward(self, name: str, width: int, inner: int) -> FeedForward:
        widen = self.linear({f"{name}.{each}_proj": inner for each in ("gate", "up")}, width, gated=True)
        return FeedForward(widen, self.linear({f"{name}.down_proj": width}, inner))

    def experts(self, name: str, config: dict[str, Any]) -> Experts:
        """The router stays float32, as a small error there picks another expert."""
        width, inner, count = config["hidden_size"], config["moe_intermediate_size"], config["moe_num_experts"]
        preferences, shared = f"{name}.moe_statics.e_score_correction_bias", config.get("moe_num_shared_experts", 2)
        return Experts(
            Matrices([self.tensor(f"{name}.gate.weight", [count, width]).astype("float32")], transposed=True),
            SCORINGS[config.get("scoring_func", "softmax")],
            self.tensor(preferences, [1, count]).astype("float32") if preferences in self.files else 0.0,
            config["moe_k"],
            config.get("moe_norm_gate_logits", True),
            [self.feed_forward(f"{name}.experts.{i}", width, inner) for i in range(count)],
            self.feed_forward(f"{name}.shared_experts", width, shared * inner) if shared else None,
        )


def read_config(folder: Path) -> dict[str, Any]:
    config: dict[str, Any] = {"max_position_embeddings": 2048} | json.loads((folder / "config.json").read_bytes())
    if (kind := config.get("model_type")) not in ROTATES_NEIGHBOURS:
        raise ValueError(f"{folder} has a model of type {kind!r}, but the decoder reads {list(ROTATES_NEIGHBOURS)}")
    if (activation := config.get("hidden_act", "silu")) != "silu":
        raise ValueError(f"{folder} has the activation {activation!r}, but the decoder knows only silu")
    if config.get("moe_group_experts") or config.get("scoring_func", "softmax") not in SCORINGS:
        raise ValueError(f"{folder} has another way to choose experts than the highest of softmax or sigmoid")
    if config.get("quantization_config"):
        raise ValueError(f"{folder} is quantised already. Take the original weights, and choose a precision")
    return config


def stop_tokens_of(folder: Path, config: dict[str, Any]) -> list[int]:
    path = folder / "generation_config.json"
    found = (json.loads(path.read_bytes()) if path.exists() else {}).get("eos_token_id", config.get("eos_token_id"))
    return found if isinstance(found, list) else [] if found is None else [found]


def load(folder: Path, precision: str) -> Checkpoint:
    if precision not in BITS:
        raise ValueError(f"precision must be one of {list(BITS)}, but is {precision!r}")
    config, weights = read_config(folder), Weights(folder, BITS[precision])
    width, inner, words = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    heads = config["num_attention_heads"]
    key_heads, size = config.get("num_key_value_heads") or heads, config.get("head_dim") or width // heads
    rotary = rotary_of(config, size)

    def norm(name: str) -> Norm:
        return Norm(weights.tensor(f"{name}.weight", [width]).astype("float32"), config.get("rms_norm_eps", 1e-6))

    def layer(name: str) -> Layer:
        counts = {"q": heads, "k": key_heads, "v": key_heads}
        return Layer(
            norm(f"{name}.input_layernorm"),
            weights.linear({f"{name}.self_attn.{each}_proj": count * size for each, count in counts.items()}, width),
            weights.linear({f"{name}.self_attn.o_proj": width}, heads * size),
            norm(f"{name}.post_attention_layernorm"),
            weights.experts(f"{name}.mlp", config)
            if f"{name}.mlp.gate.weight" in weights.files
            else weights.feed_forward(f"{name}.mlp", width, inner),
        )

    table = weights.tensor("model.embed_tokens.weight", [words, width])
    if config.get("tie_word_embeddings") or "lm_head.weight" not in weights.files:
        head = Matrices.packed(table, None, weights.bits)
    else:
        head = weights.linear({"lm_head": words}, width)
    layers = [layer(f"model.layers.{i}") for i in range(config["num_hidden_layers"])]
    embed = partial(paddle.nn.functional.embedding, weight=table)
    cache_type = paddle.float32 if precision == "float32" else paddle.bfloat16
    model = Model(embed, layers, norm("model.norm"), head, rotary, key_heads, cache_type)
    return Checkpoint(model, config["max_position_embeddings"], words, stop_tokens_of(folder, config))
