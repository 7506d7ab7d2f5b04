"""The Llama family in float64, one sequence at a time and without a cache."""

import numpy as np


def scores_of(config, weights, tokens):
    """Of the token after each."""
    w = {name: each.astype("float64") for name, each in weights.items()}
    size, count = config["head_dim"], len(tokens)
    angles = np.arange(count)[:, None, None] * config["rope_theta"] ** (-np.arange(0, size, 2) / size)
    is_ernie = config["model_type"].startswith("ernie")
    first, second = (
        (np.s_[..., ::2], np.s_[..., 1::2]) if is_ernie else (np.s_[..., : size // 2], np.s_[..., size // 2 :])
    )

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"]) * w[f"{name}.weight"]

    def linear(x, name):
        return x @ w[f"{name}_proj.weight"].T + w.get(f"{name}_proj.bias", 0)

    def rotated(x):
        pairs = (x[first] + 1j * x[second]) * np.exp(1j * angles)
        return np.concatenate([pairs.real, pairs.imag], -1)

    def feed_forward(x, name):
        gate = linear(x, f"{name}.gate")
        return linear(gate / (1 + np.exp(-gate)) * linear(x, f"{name}.up"), f"{name}.down")

    def experts(x, name):
        scores = np.exp(x @ w[f"{name}.gate.weight"].T)
        ranked = scores / scores.sum(-1, keepdims=True) + w[f"{name}.moe_statics.e_score_correction_bias"]
        shares = scores * (ranked >= np.sort(ranked)[:, -config["moe_k"], None])
        mixed = sum(share[:, None] * feed_forward(x, f"{name}.experts.{i}") for i, share in enumerate(shares.T))
        return mixed / shares.sum(-1, keepdims=True) + feed_forward(x, f"{name}.shared_experts")

    x = w["model.embed_tokens.weight"][tokens]
    for layer in (f"model.layers.{i}" for i in range(config["num_hidden_layers"])):
        normed = norm(x, f"{layer}.input_layernorm")
        q, k, v = (linear(normed, f"{layer}.self_attn.{name}").reshape(count, -1, size) for name in "qkv")
        k, v = (each.repeat(q.shape[1] // each.shape[1], 1) for each in (rotated(k), v))
        chances = np.tril(np.exp(rotated(q).swapaxes(0, 1) @ k.transpose(1, 2, 0) / np.sqrt(size)))
        mixed = chances / chances.sum(-1, keepdims=True) @ v.swapaxes(0, 1)
        x = x + linear(mixed.swapaxes(0, 1).reshape(count, -1), f"{layer}.self_attn.o")
        mlp = experts if f"{layer}.mlp.gate.weight" in w else feed_forward
        x = x + mlp(norm(x, f"{layer}.post_attention_layernorm"), f"{layer}.mlp")
    return norm(x, "model.norm") @ w.get("lm_head.weight", w["model.embed_tokens.weight"]).T


def is_greedy(config, weights, request):
    tokens = [*request.prompt, *request.answer]
    return scores_of(config, weights, tokens[:-1])[len(request.prompt) - 1 :].argmax(-1).tolist() == request.answer
