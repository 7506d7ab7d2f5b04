"""A transformer of the Llama family, as the tensors and sizes that the decoder reads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import paddle
from paddle import Tensor

Function = Callable[[Tensor], Tensor]


def uploaded(integers: Sequence[int] | np.ndarray) -> Tensor:
    """Unlike `to_tensor`, this neither waits for the device nor leaks a list."""
    return paddle.assign(np.array(integers, "int64"))


class Norm(NamedTuple):
    gains: Tensor
    epsilon: float


class Matrices(NamedTuple):
    """Linear layers of one input, whose results lie side by side."""

    weights: list[Tensor]
    biases: list[Tensor] | None = None
    scales: list[Tensor] | None = None
    transposed: bool = False  # whether a plain matrix is [outputs, inputs]

    @staticmethod
    def packed(weights: Tensor, bias: Tensor | None, bits: int, gated: bool = False) -> Matrices:
        """A copy of [outputs, inputs], in the form that the device multiplies fastest."""
        values, scales = paddle._C_ops._run_custom_op("opencl_decoder_pack", weights, bits, gated)
        return Matrices([values], None if bias is None else [bias], [scales] if scales.size else None, True)

    @property
    def reads_float32(self) -> bool:
        return self.weights[0].dtype in (paddle.float32, paddle.int32)

    def __call__(self, x: Tensor, norm: Norm | None = None, gated: bool = False, onto: Tensor | None = None) -> Tensor:
        """Of the normalised x, in float32. The result may be `gated` by SwiGLU, or be added `onto` a tensor."""
        gains, epsilon = norm or (None, 0.0)
        tensors = x, self.weights, self.scales, self.biases, gains, onto
        return paddle._C_ops._run_custom_op("opencl_decoder_project", *tensors, self.transposed, epsilon, gated)[0]


class Functions(NamedTuple):
    """The same for layers that must be called, as those with LoRA must."""

    layers: Sequence[Function]
    dtype: paddle.dtype

    @property
    def reads_float32(self) -> bool:
        return bool(self.dtype == paddle.float32)

    def __call__(self, x: Tensor, norm: Norm | None = None, gated: bool = False, onto: Tensor | None = None) -> Tensor:
        x = x.astype(self.dtype)
        if norm is not None:
            x = paddle.incubate.nn.functional.fused_rms_norm_ext(x, norm.gains, norm.epsilon)[0].astype(self.dtype)
        y = paddle.concat([layer(x) for layer in self.layers], -1)
        if gated:
            return paddle.incubate.nn.functional.swiglu(y)
        return y.astype("float32") if onto is None else onto + y.astype("float32")


class FeedForward(NamedTuple):
    widen: Matrices | Functions  # gates and values
    narrow: Matrices | Functions

    def __call__(self, x: Tensor, norm: Norm, onto: Tensor | None = None) -> Tensor:
        return self.narrow(self.widen(x, norm, gated=True), onto=onto)


class Experts(NamedTuple):
    """ERNIE-4.5's mixture. Each expert has buffers of its own, so the host must read back which ones to launch."""

    router: Matrices
    scoring: Function
    preferences: Tensor | float  # which sway the choice, but not the shares
    per_token: int
    normalises: bool  # whether a token's shares add up to 1
    routed: Sequence[FeedForward]
    shared: FeedForward | None

    def __call__(self, x: Tensor, norm: Norm, onto: Tensor) -> Tensor:
        scores = self.scoring(self.router(x, norm))
        chosen = (scores + self.preferences).topk(self.per_token)[1]
        shares = paddle.index_sample(scores, chosen)
        if self.normalises:
            shares /= shares.sum(-1, keepdim=True).clip(1e-12)
        choices = chosen.numpy().ravel()
        order, (experts, counts) = choices.argsort(kind="stable"), np.unique(choices, return_counts=True)
        inputs = paddle.gather(x, uploaded(order // self.per_token)).split(counts.tolist())
        results = paddle.concat([self.routed[expert](rows, norm) for expert, rows in zip(experts, inputs)])
        by_token = paddle.gather(results, uploaded(order.argsort())).reshape([*shares.shape, -1])
        mixed = (by_token * shares.unsqueeze(-1)).sum(1)
        return (onto if self.shared is None else self.shared(x, norm, onto)) + mixed


class Layer(NamedTuple):
    attention_norm: Norm
    to_heads: Matrices | Functions  # queries, keys and values
    from_heads: Matrices | Functions
    feed_forward_norm: Norm
    feed_forward: FeedForward | Experts
    for_pictures: Experts | None = None  # in its place, for their tokens


class Rotary(NamedTuple):
    """Su et al.'s rotary position embedding. A position has three coordinates, which differ only within pictures."""

    frequencies: np.ndarray  # of each pair of features
    neighbours: bool  # whether those are the pairs, or else a feature of each half
    gain: float = 1.0
    coordinates: Sequence[int] = (0,)  # which one each pair follows

    def table(self, positions: np.ndarray) -> np.ndarray:
        """[cosines and sines, tokens, pairs] for positions [tokens, 3]."""
        angles = positions[:, list(self.coordinates)] * self.frequencies.astype("float64")
        return np.stack([self.gain * np.cos(angles), self.gain * np.sin(angles)])


class Model(NamedTuple):
    embed: Function
    layers: list[Layer]
    norm: Norm
    head: Matrices | Functions
    rotary: Rotary
    key_heads: int
    cache_type: paddle.dtype
    grouped: bool = False  # whether each head of keys and of values lies behind the queries that share them

    @property
    def reads_back(self) -> bool:
        return any(isinstance(each.feed_forward, Experts) for each in self.layers)
