"""Continuous batching: a request joins as soon as there is room, and its prompt is read in the same passes in which the
others get their next tokens."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import paddle
from paddle import Tensor

from paddle_opencl._llm import cache
from paddle_opencl._llm.model import uploaded
from paddle_opencl._llm.reader import MOST_TOKENS, Piece, Reader, in_a_row


@dataclass(eq=False)
class Request:
    """A prompt of token ids, and the answer as it grows."""

    prompt: Sequence[int]
    max_tokens: int = 128
    temperature: float = 0.0  # 0 always takes the likeliest token
    top_p: float = 1.0
    stop_tokens: Collection[int] | None = None  # by default the model's
    answer: list[int] = field(default_factory=list, init=False)  # with its stop token
    done: bool = field(default=False, init=False)
    error: Exception | None = field(default=None, init=False)  # why it ended early


@dataclass(eq=False)
class Job:
    request: Request
    stop_tokens: Collection[int]
    max_tokens: int
    positions: np.ndarray  # of the prompt
    embeddings: Tensor | None = None  # of a prompt that has pictures
    sequence: cache.Sequence = field(default_factory=cache.Sequence)

    def __post_init__(self) -> None:
        self.tokens = list(self.request.prompt)
        self.after_prompt = int(self.positions.max()) + 1

    @property
    def unread(self) -> int:
        return len(self.tokens) - self.sequence.length

    def next_piece(self, most: int) -> Piece:
        """Of either the prompt or the answer."""
        start = self.sequence.length
        if start < len(self.positions):
            return Piece(self.sequence, self.positions[start : start + most])
        return Piece(self.sequence, in_a_row(self.after_prompt + start - len(self.positions), min(most, self.unread)))

    def extend(self, token: int) -> None:
        self.tokens.append(token)
        self.request.answer.append(token)
        self.request.done = token in self.stop_tokens or len(self.request.answer) >= self.max_tokens


def draw(scores: Tensor, requests: list[Request]) -> Tensor:
    if not any(each.temperature for each in requests):
        return scores.argmax(-1)
    # Below this, all scores but the highest vanish anyway.
    settings = [(max(each.temperature, 1e-6), each.top_p if each.temperature else 0) for each in requests]
    temperatures, masses = paddle.assign(np.array(settings, "float32").T).unbind()
    return paddle.tensor.top_p_sampling(paddle.nn.functional.softmax(scores / temperatures[:, None]), masses)[1][:, 0]


class Scheduler:
    def __init__(self, reader: Reader, batch: int) -> None:
        self.reader, self.batch = reader, batch
        self.waiting: deque[Job] = deque()
        self.running: list[Job] = []  # the oldest first

    def is_idle(self) -> bool:
        return not (self.waiting or self.running)

    def step(self) -> list[Request]:
        """One pass, with one read-back. It returns the requests that have gained a token or have ended."""
        ended = self.find_room()
        work, budget = [], MOST_TOKENS
        for job in sorted(self.running, key=lambda each: each.unread > 1):
            if budget > 0:
                work.append((job, piece := job.next_piece(budget)))
                budget -= len(piece.positions)
        if not work:
            return ended
        jobs = [job for job, _ in work]
        scores = self.reader.read([piece for _, piece in work], self.embed(work))
        if all(each.unread for each in jobs):
            return ended
        for job, token in zip(jobs, draw(scores, [each.request for each in jobs]).tolist()):
            if not job.unread:
                job.extend(token)
                ended.append(job.request)
            if job.request.done:
                self.remove(job)
        return ended

    def find_room(self) -> list[Request]:
        """Gives each running job the pages for all its tokens. Where the cache cannot grow, the youngest go back to
        wait, and are read again later. It returns those that do not fit even alone."""
        failed = []
        for job in list(self.running):
            job.sequence.length = min(job.sequence.length, len(job.tokens) - 1)  # an interrupted pass drew nothing
            while job in self.running and not self.reader.reserve(job.sequence, len(job.tokens)):
                self.waiting.appendleft(self.running[-1])
                self.remove(self.running[-1])
        while self.waiting and len(self.running) < self.batch:
            job = self.waiting[0]
            if self.reader.reserve(job.sequence, len(job.tokens)):
                self.running.append(self.waiting.popleft())
            elif self.running:
                break
            else:
                failed.append(request := self.waiting.popleft().request)
                request.done = True
                request.error = MemoryError(f"The cache cannot grow to hold this request's {len(job.tokens)} tokens")
        return failed

    def remove(self, job: Job) -> None:
        self.running.remove(job)
        self.reader.cache.release(job.sequence)

    def embed(self, work: list[tuple[Job, Piece]]) -> Tensor:
        ranges = [slice(job.sequence.length, job.sequence.length + len(piece.positions)) for job, piece in work]
        tokens = [job.tokens[span] for (job, _), span in zip(work, ranges)]
        x = self.reader.model.embed(uploaded([token for each in tokens for token in each]))
        first = 0
        for (job, piece), span in zip(work, ranges):
            if job.embeddings is not None and span.start < len(job.positions):
                x[first : first + len(piece.positions)] = job.embeddings[span]
            first += len(piece.positions)
        return x
