"""Generates text with a model of the Llama family, for one request or many at once."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakSet

import paddle

from paddle_opencl._adapters._patching import is_current
from paddle_opencl._llm import cache, checkpoint
from paddle_opencl._llm.model import uploaded
from paddle_opencl._llm.reader import MOST_TOKENS, Piece, Reader, in_a_row
from paddle_opencl._llm.scheduler import Job, Request, Scheduler

__all__ = ["Decoder", "Request"]


class Decoder:
    """The model in a folder, on the current device. It answers up to `batch` requests at a time, and its cache grows to
    `capacity` tokens, or as far as memory allows."""

    def __init__(
        self, folder: str | os.PathLike[str], precision: str = "float32", batch: int = 32, capacity: int | None = None
    ) -> None:
        if not is_current():
            raise ValueError(f'The current device is {paddle.get_device()}; call paddle.set_device("opencl") first')
        if batch < 1 or (capacity is not None and capacity < 1):
            raise ValueError(f"batch and capacity must be positive, but are {batch} and {capacity}")
        self._place = paddle.framework._current_expected_place()
        with self._running():
            self._checkpoint = checkpoint.load(Path(folder).expanduser(), precision)
            self._reader = Reader(self._checkpoint.model, capacity)
        self._scheduler = Scheduler(self._reader, batch)
        self._added: WeakSet[Request] = WeakSet()

    def add(self, request: Request) -> None:
        """Queues it, also while `run` is under way. Its answer ends where the model's context does."""
        request.prompt = self._checked(request.prompt, "prompt", 1, self._checkpoint.context - 1)
        if request.done or request.answer or request in self._added:
            raise ValueError("This request has been added already")
        if not (request.max_tokens >= 1 and 0 <= request.temperature < math.inf and 0 <= request.top_p <= 1):
            raise ValueError("A request needs max_tokens from 1, a temperature from 0, and top_p from 0 to 1")
        stop_tokens = self._checkpoint.stop_tokens if request.stop_tokens is None else request.stop_tokens
        max_tokens = min(request.max_tokens, self._checkpoint.context - len(request.prompt))
        self._added.add(request)
        self._scheduler.waiting.append(Job(request, stop_tokens, max_tokens, in_a_row(0, len(request.prompt))))

    def run(self) -> Iterator[Request]:
        """Yields a request each time that it gains a token or fails, until all are done."""
        while not self._scheduler.is_idle():
            with self._running():
                changed = self._scheduler.step()
            yield from changed

    def perplexity(self, tokens: Sequence[int]) -> float:
        """Of each token but the first, given those before it."""
        tokens = self._checked(tokens, "text", 2, self._checkpoint.context)
        sequence, loss = cache.Sequence(), 0.0
        with self._running():
            if not self._reader.reserve(sequence, len(tokens)):
                raise MemoryError(f"The cache cannot grow to hold {len(tokens)} tokens")
            try:
                for start in range(0, len(tokens) - 1, MOST_TOKENS):
                    part = uploaded(tokens[start : start + MOST_TOKENS + 1])
                    piece = Piece(sequence, in_a_row(start, len(part) - 1))
                    scores = self._reader.read([piece], self._reader.model.embed(part[:-1]), every_token=True)
                    loss += paddle.nn.functional.cross_entropy(scores, part[1:], reduction="sum").item()
            finally:
                self._reader.cache.release(sequence)
        return math.exp(loss / (len(tokens) - 1))

    def _checked(self, tokens: Sequence[int], name: str, least: int, most: int) -> list[int]:
        if not least <= len(tokens) <= most:
            context = self._checkpoint.context
            raise ValueError(f"The {name} has {len(tokens)} tokens, but a context of {context} takes {least} to {most}")
        ids = list(map(operator.index, tokens))
        if stray := [each for each in ids if not 0 <= each < self._checkpoint.vocabulary]:
            raise ValueError(f"The {name} has the token {stray[0]}, but the model has {self._checkpoint.vocabulary}")
        return ids

    @contextmanager
    def _running(self) -> Iterator[None]:
        on_device = paddle.base.framework._dygraph_place_guard(self._place)
        with on_device, paddle.no_grad(), paddle.amp.auto_cast(enable=False):
            yield
