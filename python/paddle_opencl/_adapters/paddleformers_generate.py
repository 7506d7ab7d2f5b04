"""PaddleFormers' `generate()` runs a thousand eager ops for each token. Greedy search and sampling get the decoder."""

from __future__ import annotations

from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from paddle_opencl._adapters._generation import Decoding, Prompts, decoder_for
from paddle_opencl._adapters._patching import Function, wraps
from paddle_opencl._llm.model import Model, uploaded

KNOWN_OPTIONS = {"attention_mask", "position_ids", "use_cache"}
# ERNIE-4.5-VL's attention is not causal once it has a mask.
PICTURES = {"images", "image_position_ids", "image_attention_mask", "image_type_ids", "grid_thw"}
KNOWN_WITH_PICTURES = PICTURES | {"position_ids", "token_type_ids", "use_cache"}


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
    tokens = paddle.gather(input_ids.flatten(), uploaded(np.flatnonzero(is_token)))
    rows = [row[kept, None].repeat(3, 1) for row, kept in zip(positions, is_token)]
    return Prompts(decoder.embed(tokens), rows, positions[:, -1] + 1)


def prompts_with_pictures(model: Any, input_ids: Tensor, options: dict[str, Any]) -> Prompts | None:
    """Of ERNIE-4.5-VL. Nothing unless each ends in text, as an answer takes the type of the last token."""
    types, positions = options.get("token_type_ids"), options.get("position_ids")
    if types is None or positions is None or (types.shape, positions.shape) != (input_ids.shape, [*input_ids.shape, 3]):
        return None
    in_pictures, coordinates = types.numpy() != 0, positions.numpy()
    if in_pictures[:, -1].any():
        return None
    x = model.model.embed_tokens(input_ids)
    if (images := options.get("images")) is not None:
        grid = options["grid_thw"][options["grid_thw"] > 0].reshape([-1, 3])  # without its padding
        features = model.vision_forward(
            images, options.get("image_position_ids"), options.get("image_attention_mask"), grid
        )
        x = model.vision_mapping_forward(
            types, types, input_ids, None, features, x, options.get("image_type_ids"), grid
        )
    return Prompts(x.flatten(0, 1), list(coordinates), coordinates.max((1, 2)) + 1, in_pictures.ravel())


def search(
    original: Function,
    model: Any,
    input_ids: Tensor,
    logits_processors: Any,
    max_length: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    sees = hasattr(model, "vision_mapping_forward")
    decoder = decoder_for(model, input_ids, kwargs, KNOWN_WITH_PICTURES if sees else KNOWN_OPTIONS)
    if decoder is not None and max_length is not None:
        with paddle.no_grad():
            prompts = (
                prompts_with_pictures(model, input_ids, kwargs) if sees else prompts_of(decoder, input_ids, kwargs)
            )
            if prompts is not None:
                decoding = Decoding(model, decoder, prompts, max_length - input_ids.shape[1])
                return original(decoding, input_ids, logits_processors, max_length, *args, **kwargs)
    return original(model, input_ids, logits_processors, max_length, *args, **kwargs)


def apply() -> None:
    from paddleformers.generation.utils import GenerationMixin

    for name in ("greedy_search", "sample"):
        wraps(GenerationMixin, name)(search)
