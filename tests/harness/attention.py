"""Attention and rotary embedding in NumPy."""

import numpy as np


def weights(q, k, mask=0.0, causal=False, scale=None, shift=None):
    """[batch, heads, queries, keys], of tensors [batch, length, heads, size]."""
    k = np.repeat(k, q.shape[2] // k.shape[2], 2)
    scores = np.einsum("bqhd,bkhd->bhqk", q, k) * (scale or q.shape[-1] ** -0.5) + mask
    if causal:
        queries, keys = scores.shape[2:]
        scores = np.where(np.tri(queries, keys, keys - queries if shift is None else shift), scores, -np.inf)
    top = scores.max(-1, keepdims=True, initial=-np.inf)
    powers = np.exp(scores - np.where(np.isinf(top), 0, top))
    return powers / np.maximum(powers.sum(-1, keepdims=True), 1e-300)


def mix(weights, v):
    return np.einsum("bhqk,bkhd->bqhd", weights, np.repeat(v, weights.shape[1] // v.shape[2], 2))


def attention(q, k, v, *rest, **options):
    return mix(weights(q, k, *rest, **options), v)


def rotated(x, sin, cos, neighbours):
    turned, rest = x[..., : sin.shape[-1]], x[..., sin.shape[-1] :]
    if neighbours:
        other = np.stack([-turned[..., 1::2], turned[..., ::2]], -1).reshape(turned.shape)
    else:
        first, second = np.split(turned, 2, -1)
        other = np.concatenate([-second, first], -1)
    return np.concatenate([turned * cos + other * sin, rest], -1)
