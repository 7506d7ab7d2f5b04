"""PaddleFormers' `generate()` runs a thousand eager ops for each token. Greedy search and sampling get the decoder."""

from __future__ import annotations

from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from paddle_opencl._adapters._generation import Decoding, Prompts, decoder_for
from paddle_opencl._adapters._patching import Function, wraps
from paddle_opencl._llm.model import Model

KNOWN_OPTIONS = {"attention_mask", "position_ids", "use_cache"}


def prompts_of(decoder: Model, input_ids: Tensor, options: dict[str, Any]) -> Prompts | None:
    """Nothing unless the mask marks the padding, and each row ends in a token."""
    mask, given = options.get("attention_mask"), options.get("position_ids")
    if any(each is not None and each.shape != input_ids.shape for each in (mask, given)):
        return None
    marks = np.ones(input_ids.shape) if mask is None else mask.astype("float32").numpy()
    is_token = marks == 1
    if not (is_token[:, -1].all() and (is_token | (marks == 0)).all()):
        return None
    positions = is_token.cumsum(1) - 1 if given is None else given.numpy()
    tokens = paddle.gather(input_ids.flatten(), paddle.to_tensor(np.flatnonzero(is_token)))
    rows = [row[kept, None].repeat(3, 1) for row, kept in zip(positions, is_token)]
    return Prompts(decoder.embed(tokens), rows, positions[:, -1] + 1)


def search(
    original: Function,
    model: Any,
    input_ids: Tensor,
    logits_processors: Any,
    max_length: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    decoder = decoder_for(model, input_ids, kwargs, KNOWN_OPTIONS) if max_length is not None else None
    if decoder is None or (prompts := prompts_of(decoder, input_ids, kwargs)) is None:
        return original(model, input_ids, logits_processors, max_length, *args, **kwargs)
    with paddle.no_grad():
        decoding = Decoding(model, decoder, prompts, max_length - input_ids.shape[1])
        return original(decoding, input_ids, logits_processors, max_length, *args, **kwargs)


def apply() -> None:
    from paddleformers.generation.utils import GenerationMixin

    for name in ("greedy_search", "sample"):
        wraps(GenerationMixin, name)(search)
