"""What the adapters of `generate()` share. A library's own loop still processes the scores, draws, streams and stops,
but the decoder takes the place of the model that it calls."""

from __future__ import annotations

import inspect
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import Tensor

from paddle_opencl._adapters._patching import StandIn
from paddle_opencl._adapters.linear import is_auto_casting
from paddle_opencl._fusions import fusions
from paddle_opencl._llm.borrowed import borrow
from paddle_opencl._llm.cache import Sequence, pages_for
from paddle_opencl._llm.model import Model
from paddle_opencl._llm.reader import NO_PICTURES, Piece, Reader

FIRST_ROOM = 128  # tokens of each answer, for which the cache has pages from the start


class Prompts(NamedTuple):
    embeddings: Tensor  # end to end, without padding
    positions: list[np.ndarray]  # of each, as [tokens, 3]
    following: np.ndarray  # the position of each answer's first token
    in_pictures: np.ndarray = NO_PICTURES  # end to end too


def decoder_for(model: Any, input_ids: Tensor, options: dict[str, Any], known: set[str]) -> Model | None:
    """Nothing if the call has an option for the model that is not `known`."""
    if "generate" not in fusions or not input_ids.size or is_auto_casting():
        return None
    read = {*inspect.signature(model.forward).parameters, "attn_mask_start_row_indices", "synced_gpus"}
    if any(value is not None and value is not False for name, value in options.items() if name in read - known):
        return None
    return borrow(model)


class Decoding(StandIn):
    """A model for one loop, which calls it with the prompts and then with each longer text."""

    def __init__(self, model: Any, decoder: Model, prompts: Prompts, most_new_tokens: int) -> None:
        super().__init__(model)
        self.reader, self.prompts = Reader(decoder), prompts
        self.sequences = [Sequence() for _ in prompts.positions]
        self.calls = 0
        room = min(most_new_tokens, FIRST_ROOM)
        self.reader.cache.grow(sum(pages_for(len(each) + room) for each in prompts.positions))

    def prepare_inputs_for_generation(self, input_ids: Tensor, **_: Any) -> dict[str, Tensor]:
        return {"input_ids": input_ids}

    def update_model_kwargs_for_generation(self, _outputs: Any, options: dict[str, Any], **_: Any) -> dict[str, Any]:
        return options

    def __call__(self, input_ids: Tensor) -> Tensor:
        x, positions, following, in_pictures = self.prompts
        if self.calls > 0:
            x, in_pictures = self.reader.model.embed(input_ids[:, -1]), NO_PICTURES
            positions = [np.full((1, 3), each + self.calls - 1) for each in following]
        self.calls += 1
        pieces = list(map(Piece, self.sequences, positions))
        for sequence, new in pieces:
            if not self.reader.reserve(sequence, length := sequence.length + len(new)):
                raise MemoryError(f"The cache cannot grow to hold {len(pieces)} sequences of {length} tokens")
        scores = self.reader.read(pieces, x, in_pictures=in_pictures)
        # A copy, as the loop and its processors may keep the scores or change them.
        return scores.astype(paddle.get_default_dtype()).clone().unsqueeze(1)
