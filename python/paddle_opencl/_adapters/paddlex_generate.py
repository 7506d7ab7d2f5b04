"""PaddleOCR-VL's `generate()` gets the decoder, which takes all the blocks of a batch together."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from paddle_opencl._adapters._generation import Decoding, Prompts, decoder_for
from paddle_opencl._adapters._patching import Function, StandIn, wraps
from paddle_opencl._adapters.paddlex_blocks import BLOCKS, BLOCKS_AT_ONCE
from paddle_opencl._llm.reader import Reader
from paddle_opencl._llm.scheduler import Job, Request, Scheduler

PICTURES = {"pixel_values", "image_grid_thw"}
KNOWN_OPTIONS = PICTURES | {"attention_mask", "position_ids", "use_cache"}  # the model drops the position_ids
# While a batch is gathered: its one scheduler, once a block has made that.
gathering: ContextVar[list[Scheduler] | None] = ContextVar("gathering", default=None)


class Skipped(StandIn):
    """A language model that returns what it is given."""

    def __call__(self, *, inputs_embeds: Tensor, position_ids: Tensor, **_: Any) -> tuple[Tensor, Tensor]:
        return inputs_embeds, position_ids


def prompt_of(model: Any, input_ids: Tensor, options: dict[str, Any]) -> Prompts:
    """The model's own code runs the vision tower, and finds the positions."""
    front = StandIn(model, model=Skipped(model.model), lm_head=lambda x: x)
    pictures = {name: options[name] for name in PICTURES}
    x, positions = type(model).forward(front, input_ids, return_dict=False, **pictures)
    coordinates = positions.numpy()[:, 0].T
    return Prompts(x[0], [coordinates], np.array([coordinates.max() + 1]))


def has_one_whole_prompt(input_ids: Tensor, options: dict[str, Any]) -> bool:
    mask = options.get("attention_mask")
    is_unpadded = mask is not None and mask.shape == input_ids.shape and bool((mask == 1).all())
    return input_ids.shape[0] == 1 and is_unpadded and all(options.get(name) is not None for name in PICTURES)


def greedy_search(
    original: Function, model: Any, input_ids: Tensor, processors: Any, length: int, pad: Any, stop: Any, **options: Any
) -> Any:
    decoder = decoder_for(model, input_ids, options, KNOWN_OPTIONS)
    if decoder is None or not has_one_whole_prompt(input_ids, options):
        return original(model, input_ids, processors, length, pad, stop, **options)
    prompt, most_tokens = prompt_of(model, input_ids, options), length - input_ids.shape[1]
    needs_loop = (
        processors._processors
        or not options["trunc_input"]
        or any(options[name] for name in ("stopping_criteria", "streamer", "fast_ptq_sampling"))
    )
    if (schedulers := gathering.get()) is None or needs_loop:
        return original(
            Decoding(model, decoder, prompt, most_tokens), input_ids, processors, length, pad, stop, **options
        )
    if not schedulers:
        schedulers.append(Scheduler(Reader(decoder), BLOCKS_AT_ONCE))
    request, stop_tokens = Request(input_ids[0].tolist()), set(np.ravel([] if stop is None else stop))
    schedulers[0].waiting.append(Job(request, stop_tokens, most_tokens, prompt.positions[0], prompt.embeddings))
    return [request], None


def generate(original: Function, model: Any, inputs: Any, **kwargs: Any) -> Any:
    if BLOCKS not in inputs:
        return original(model, inputs, **kwargs)
    schedulers: list[Scheduler] = []
    earlier = gathering.set(schedulers)
    try:
        answers = [original(model, block, **kwargs)[0][0] for block in inputs[BLOCKS]]
    finally:
        gathering.reset(earlier)
    with paddle.no_grad():
        while schedulers and not schedulers[0].is_idle():
            for request in schedulers[0].step():
                if request.error is not None:
                    raise request.error
    return [each.answer if isinstance(each, Request) else each.tolist() for each in answers], None


def apply() -> None:
    from paddlex.inference.models.doc_vlm.modeling.paddleocr_vl import PaddleOCRVLForConditionalGeneration

    wraps(PaddleOCRVLForConditionalGeneration, "greedy_search")(greedy_search)
    wraps(PaddleOCRVLForConditionalGeneration, "generate")(generate)
