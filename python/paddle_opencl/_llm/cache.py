"""Keys and values in pages, which any sequence may take. The pool grows as they do."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field

import paddle

from paddle_opencl._llm.model import Model

PAGE = 32  # tokens
GROWTH = 1.25


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


@dataclass(eq=False)
class Sequence:
    pages: list[int] = field(default_factory=list)
    length: int = 0  # of what they hold


class Cache:
    def __init__(self, model: Model, capacity: int | None) -> None:
        shape = [2, 0, model.key_heads, PAGE, 2 * len(model.rotary.frequencies)]
        self.pools = [paddle.empty(shape, model.cache_type) for _ in model.layers]
        self.most_pages = sys.maxsize if capacity is None else pages_for(capacity)
        self.ceiling = self.most_pages  # lower once memory has run out, so that no pass asks again
        self.size = 0
        self.free: list[int] = []

    def missing(self, sequence: Sequence, length: int) -> int:
        """The pages by which the pool must grow for a sequence to reach that length."""
        return pages_for(length) - len(sequence.pages) - len(self.free)

    def may_grow(self, pages: int) -> bool:
        is_empty = len(self.free) == self.size
        return self.size + pages <= (self.most_pages if is_empty else self.ceiling)

    def grow(self, pages: int) -> None:
        """By as many at least, or not at all if there is no memory."""
        least = self.size + pages
        for size in (max(least, min(round(self.size * GROWTH) + 1, self.ceiling)), least):
            if self.resize(size):
                self.free[:0] = reversed(range(self.size, size))
                self.size = size
                return
            self.ceiling = size - 1

    def resize(self, size: int) -> bool:
        """A layer at a time, so that only one is ever held twice."""
        for layer, old in enumerate(self.pools):
            if old.shape[1] >= size:
                continue
            try:
                new = paddle.empty([2, size, *old.shape[2:]], old.dtype)
            except MemoryError:
                return False
            if old.size:
                new[:, : old.shape[1]] = old
            self.pools[layer] = new
        return True

    def take(self, sequence: Sequence, length: int) -> None:
        sequence.pages += [self.free.pop() for _ in range(pages_for(length) - len(sequence.pages))]

    def release(self, sequence: Sequence) -> None:
        self.free += reversed(sequence.pages)
        sequence.pages, sequence.length = [], 0
