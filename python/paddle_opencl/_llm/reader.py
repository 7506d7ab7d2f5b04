"""Takes the new tokens of many sequences through a model at once."""

from __future__ import annotations

from itertools import accumulate, takewhile
from typing import NamedTuple

import numpy as np
import paddle
from paddle import Tensor

from paddle_opencl._llm.cache import Cache, Sequence
from paddle_opencl._llm.modalities import Modalities
from paddle_opencl._llm.model import Model
from paddle_opencl._llm.recording import Replayed

MOST_TOKENS = 512  # in one pass, which bounds its memory
MOST_RECORDINGS = 8
LEAST_TABLE_WIDTH = 8
NO_PICTURES = np.zeros(0, bool)


class Piece(NamedTuple):
    """The next tokens of a sequence, which has the pages for them."""

    sequence: Sequence
    positions: np.ndarray  # [tokens, 3]


class Shape(NamedTuple):
    """All that the launches of a pass depend on."""

    tokens: int
    batch: int
    singles: int  # how many pieces, which come first, have one token
    longest: int
    table_width: int

    @staticmethod
    def of(pieces: list[Piece]) -> Shape:
        counts = [len(each.positions) for each in pieces]
        pages = max(LEAST_TABLE_WIDTH, *(len(each.sequence.pages) for each in pieces))
        singles = len(list(takewhile(lambda count: count == 1, counts)))
        return Shape(sum(counts), len(counts), singles, max(counts), 1 << (pages - 1).bit_length())


class Tables:
    """What a pass reads besides its tokens. They are views of one tensor, so that one upload sets them all."""

    def __init__(self, shape: Shape, pairs: int) -> None:
        layout = [
            ("int64", [shape.batch]),
            ("int64", [3, shape.batch]),
            ("int64", [shape.batch, 5]),
            ("int32", [shape.batch, shape.table_width]),
            ("float32", [2, shape.tokens, pairs]),
        ]
        self.record = np.zeros((), [("", dtype, tuple(sizes)) for dtype, sizes in layout])
        self.bytes = paddle.empty([self.record.nbytes], "uint8")
        self.on_host = paddle._C_ops.empty(self.bytes.shape, paddle.uint8, paddle.CPUPlace())
        sizes = [self.record[name].nbytes for name in self.record.dtype.names or ()]
        self.lasts, self.sequences, self.spans, self.pages, self.rotary = (
            self.bytes[end - size : end].view(dtype).reshape(dims)
            for (dtype, dims), size, end in zip(layout, sizes, accumulate(sizes))
        )

    def set(self, pieces: list[Piece], model: Model) -> None:
        lasts, sequences, spans, pages, rotary = (self.record[name] for name in self.record.dtype.names or ())
        first = 0
        for row, (sequence, positions) in enumerate(pieces):
            count, past = len(positions), sequence.length
            lasts[row], sequences[:, row] = first + count - 1, (first, count, past)
            spans[row] = first, count, 0, past + count, past  # as in attention_params.cl
            pages[row, : len(sequence.pages)] = sequence.pages
            first += count
        rotary[...] = model.rotary.table(np.concatenate([each.positions for each in pieces]))
        self.on_host.get_tensor().set(self.record.reshape(1).view("uint8"), paddle.CPUPlace())
        self.bytes.copy_(self.on_host, False)


class Step(NamedTuple):
    """A pass in which each sequence has one token, with the tensors that its recording reads."""

    x: Tensor
    tables: Tables
    replayed: Replayed


class Reader:
    """Use it without gradients, and with the model's device current."""

    def __init__(self, model: Model, capacity: int | None = None) -> None:
        self.model, self.cache = model, Cache(model, capacity)
        self.steps: dict[Shape, Step] = {}  # the latest last

    def reserve(self, sequence: Sequence, length: int) -> bool:
        """Whether it now has the pages for that length."""
        missing = self.cache.missing(sequence, length)
        if missing > 0 and self.cache.may_grow(missing):
            self.steps.clear()  # they hold the old pools
            self.cache.grow(missing)
        if fits := self.cache.missing(sequence, length) <= 0:
            self.cache.take(sequence, length)
        return fits

    def read(
        self, pieces: list[Piece], x: Tensor, every_token: bool = False, in_pictures: np.ndarray = NO_PICTURES
    ) -> Tensor:
        """The float32 scores of what follows each piece, until the next call. x has their embeddings end to end, and
        `in_pictures` may mark those that take the experts for pictures."""
        if x.shape[0] <= MOST_TOKENS:
            return self.run(pieces, x, every_token, in_pictures)
        ends = list(accumulate(len(each.positions) for each in pieces))
        scores = []
        for start in range(0, ends[-1], MOST_TOKENS):
            stop = start + MOST_TOKENS
            parts = [
                Piece(sequence, positions[max(start - end + len(positions), 0) : stop - end + len(positions)])
                for (sequence, positions), end in zip(pieces, ends)
                if start < end < stop + len(positions)
            ]
            found = self.run(parts, x[start:stop], every_token, in_pictures[start:stop])
            scores.append(found if every_token else found[: sum(start < end <= stop for end in ends)].clone())
        return paddle.concat(scores)

    def run(self, pieces: list[Piece], x: Tensor, every_token: bool, in_pictures: np.ndarray) -> Tensor:
        shape, modalities = Shape.of(pieces), Modalities(in_pictures) if in_pictures.any() else None
        step = self.steps.pop(shape, None) or Step(
            paddle.empty(x.shape, "float32"), Tables(shape, len(self.model.rotary.frequencies)), Replayed()
        )
        step.tables.set(pieces, self.model)
        paddle.assign(x.astype("float32"), step.x)
        scores = step.replayed(lambda: self.forward(step.x, shape, step.tables, every_token, modalities))
        if shape.longest == 1 and not self.model.reads_back:
            self.steps = dict([*self.steps.items(), (shape, step)][-MOST_RECORDINGS:])
        for sequence, positions in pieces:
            sequence.length += len(positions)
        return scores

    def forward(
        self, x: Tensor, shape: Shape, tables: Tables, every_token: bool, modalities: Modalities | None
    ) -> Tensor:
        """x stays float32 through the layers, as its few huge features would swallow the rest."""
        model = self.model
        tensors = tables.pages, tables.sequences, tables.spans, tables.rotary
        form = model.rotary.neighbours, model.grouped, shape.singles, shape.longest
        for layer, pool in zip(model.layers, self.cache.pools):
            heads = layer.to_heads(x, layer.attention_norm)
            (mixed,) = paddle._C_ops._run_custom_op(
                "opencl_decoder_attend", heads, pool, *tensors, *form, layer.from_heads.reads_float32
            )
            x = layer.from_heads(mixed, onto=x)
            if modalities is None or layer.for_pictures is None:
                x = layer.feed_forward(x, layer.feed_forward_norm, onto=x)
            else:
                modalities.feed_forward(layer, x)
        return model.head(x if every_token or shape.longest == 1 else paddle.gather(x, tables.lasts), model.norm)


def in_a_row(first: int, count: int) -> np.ndarray:
    """The positions of text."""
    return np.arange(first, first + count)[:, None].repeat(3, 1)
