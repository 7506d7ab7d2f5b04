"""Folders of language models with random weights, for benchmarks and tests. Speed does not depend on the weights."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

Config = dict[str, Any]
Shapes = dict[str, tuple[int, ...]]


def llama(width: int, inner: int, layers: int, heads: int, key_heads: int, vocabulary: int, **more: Any) -> Config:
    sizes = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers, "vocab_size": vocabulary}
    attention = {"num_attention_heads": heads, "num_key_value_heads": key_heads, "head_dim": width // heads}
    others = {"max_position_embeddings": 2048, "rope_theta": 10000.0, "rms_norm_eps": 1e-5, "tie_word_embeddings": True}
    return {"model_type": "llama", **sizes, **attention, **others, **more}


def mixture(experts: int, inner: int, per_token: int, shared: int) -> Config:
    """The settings of ERNIE-4.5's experts, which follow one dense layer."""
    counts = {"moe_num_experts": experts, "moe_k": per_token, "moe_num_shared_experts": shared}
    layers = {"moe_layer_start_index": 1, "num_nextn_predict_layers": 0}
    return {"model_type": "ernie4_5_moe", "moe_intermediate_size": inner, **counts, **layers}


def decoder_shapes(config: Config) -> Shapes:
    width, inner, words = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    queries, keys = (config[f"num_{each}_heads"] * config["head_dim"] for each in ("attention", "key_value"))
    attention: Shapes = {"q": (queries, width), "k": (keys, width), "v": (keys, width), "o": (width, queries)}

    def linear(part: str, matrices: Shapes, bias: str) -> Shapes:
        biases = {f"{part}.{name}_proj.bias": shape[:1] for name, shape in matrices.items() if config.get(bias)}
        return {f"{part}.{name}_proj.weight": shape for name, shape in matrices.items()} | biases

    def feed_forward(part: str, size: int) -> Shapes:
        return linear(part, {"gate": (size, width), "up": (size, width), "down": (width, size)}, "mlp_bias")

    def experts(count: int, size: int, shared: int) -> Shapes:
        shapes: Shapes = {"mlp.gate.weight": (count, width), "mlp.moe_statics.e_score_correction_bias": (1, count)}
        for i in range(count):
            shapes |= feed_forward(f"mlp.experts.{i}", size)
        return shapes | (feed_forward("mlp.shared_experts", shared * size) if shared else {})

    shapes: Shapes = {}
    for i in range(config["num_hidden_layers"]):
        layer: Shapes = {"input_layernorm.weight": (width,), "post_attention_layernorm.weight": (width,)}
        layer |= linear("self_attn", attention, "attention_bias")
        if "moe_k" in config and i >= config["moe_layer_start_index"]:
            layer |= experts(
                *(config[f"moe_{each}"] for each in ("num_experts", "intermediate_size", "num_shared_experts"))
            )
        else:
            layer |= feed_forward("mlp", inner)
        shapes |= {f"model.layers.{i}.{name}": each for name, each in layer.items()}
    shapes |= {"model.embed_tokens.weight": (words, width), "model.norm.weight": (width,)}
    return shapes | ({} if config["tie_word_embeddings"] else {"lm_head.weight": (words, width)})


def write_weights(folder: Path, config: Config, shapes: Shapes, dtype: str) -> dict[str, np.ndarray]:
    """A matrix keeps the size of what it multiplies, and the gains of norms are near 1."""
    generator, weights = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        spread = np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.1
        is_gain = len(shape) == 1 and name.endswith("weight")
        weights[name] = ((generator.random(shape, np.float32) - 0.5) * float(spread * 12**0.5) + is_gain).astype(dtype)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))
    return weights


def write_decoder(folder: Path, config: Config, dtype: str = "float32") -> dict[str, np.ndarray]:
    return write_weights(folder, config, decoder_shapes(config), dtype)
