"""Gradients that last from one replay of a graph to the next.

Paddle adds to a gradient that exists, and puts a new tensor in place of one that is missing or was cleared. A graph
would repeat that choice for ever. So it always adds to one tensor for each leaf, and a replay first makes that the
leaf's gradient.
"""

from __future__ import annotations

import gc
import inspect
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import compress, filterfalse
from typing import Any

import paddle

from paddle_opencl import _native
from paddle_opencl._adapters._patching import Function, holds

# Smaller gradients are added after the backward pass, many in one launch. Larger ones would hold too much memory.
LARGEST_DEFERRED = 1 << 16


def local_variables() -> Iterator[object]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        variables = frame.f_locals
        yield from list(variables.values())
        if frame.f_code.co_flags & inspect.CO_OPTIMIZED and isinstance(variables, dict):
            variables.clear()  # a copy, which would keep them alive


def living_leaves() -> dict[int, Any]:
    """By their nodes in the graph of gradients. Paddle has no way from a node to its tensor, and Python's collector
    knows tensors only through what holds them."""
    is_tensor_type = cache(lambda kind: issubclass(kind, paddle.Tensor))
    found: dict[int, Any] = {}
    layer = [*gc.get_objects(), *local_variables()]
    while layer:
        found |= {id(each): each for each in compress(layer, map(is_tensor_type, map(type, layer)))}
        layer = list(filterfalse(gc.is_tracked, gc.get_referents(*layer)))
    leaves = (each for each in found.values() if not each.stop_gradient and each.is_leaf and each._is_initialized())
    # Fleet's hooks move each gradient into a `main_grad`.
    return {node_of(each): each for each in leaves if holds(each) and each.grad_fn and not hasattr(each, "main_grad")}


def node_of(leaf: Any) -> int:
    return int(leaf.grad_fn.node_ptr()) if leaf.grad_fn else 0


def nodes_behind(tensors: Iterable[Any]) -> list[int]:
    seen, waiting = {}, [each.grad_fn for each in tensors]
    while waiting:
        if (node := waiting.pop()) is not None and node.node_ptr() not in seen:
            seen[node.node_ptr()] = node
            waiting += node.next_functions
    return list(seen)


def alias_of(tensor: Any) -> Any:
    """Unlike `detach()`, it keeps the storage when the tensor is emptied."""
    alias = paddle.Tensor()
    alias.get_tensor()._share_data_with(tensor.get_tensor())
    return alias


def gradient_of(leaf: Any) -> Any:
    return alias_of(leaf.grad) if leaf.grad is not None and leaf.grad.is_dense() else None


def set_gradient(leaf: Any, gradient: Any) -> None:
    if gradient is not None:
        leaf._copy_gradient_from(alias_of(gradient))
        leaf._unset_fake_empty()
    else:
        GRAD.__set__(leaf, None)


@contextmanager
def outside_the_capture() -> Iterator[None]:
    _native.table("pause_capture", 1)
    try:
        yield
    finally:
        _native.table("pause_capture", 0)


@contextmanager
def replaced(name: str, member: object) -> Iterator[None]:
    original = vars(paddle.Tensor)[name]
    setattr(paddle.Tensor, name, member)
    try:
        yield
    finally:
        setattr(paddle.Tensor, name, original)


CLEAR, GRAD = vars(paddle.Tensor)["clear_gradient"], vars(paddle.Tensor)["grad"]


@dataclass
class Use:
    leaf: Any
    first: Any  # the gradient that the graph starts from, unless it begins by clearing it
    last: Any = None  # and the one that it leaves
    ends_cleared: bool = False


class Gradients:
    """Those that one graph uses, of leaves that were there before it. Others are new in each step."""

    # Whose replay was the last thing to make gradients.
    last_replayed: int | None = None

    def __init__(self) -> None:
        self.leaves = living_leaves() if paddle.is_grad_enabled() else None  # which spares inference the search
        self.uses: dict[int, Use] = {}
        self.watch = ExitStack()

        def clear_gradient(leaf: Any, *args: Any, **kwargs: Any) -> None:
            self.note_clearing(leaf)
            CLEAR(leaf, *args, **kwargs)

        def set_grad(leaf: Any, value: Any) -> None:
            if value is None:
                self.note_clearing(leaf)
            GRAD.__set__(leaf, value)

        self.watch.enter_context(replaced("clear_gradient", clear_gradient))
        self.watch.enter_context(replaced("grad", property(GRAD.__get__, set_grad)))

    def note_clearing(self, leaf: Any) -> None:
        if node := node_of(leaf):
            self.uses.setdefault(node, Use(leaf, None)).ends_cleared = True

    def note_reading(self, leaves: Iterable[Any]) -> None:
        for leaf in leaves:
            self.uses.setdefault(node_of(leaf), Use(leaf, gradient_of(leaf)))

    def backward(self, run: Function, tensors: Iterable[Any]) -> None:
        if self.leaves is None:
            self.leaves = {node: each for node, each in living_leaves().items() if each.persistable}
        deferred = []
        for node in filter(self.leaves.__contains__, nodes_behind(tensors)):
            if node not in self.uses:
                leaf = self.leaves[node]
                with outside_the_capture():
                    first = gradient_of(leaf) if leaf.grad is not None else paddle.zeros(leaf.shape, leaf.dtype)
                self.uses[node] = Use(leaf, first)
                deferred += [self.uses[node]] * (leaf.size <= LARGEST_DEFERRED)
                set_gradient(leaf, first if leaf.size > LARGEST_DEFERRED else None)
            self.uses[node].ends_cleared = False
        try:
            run()
        finally:
            with paddle.no_grad(), paddle.amp.auto_cast(enable=False):
                for use in deferred:
                    set_gradient(use.leaf, use.first if use.leaf.grad is None else use.first.add_(use.leaf.grad))

    def finish(self, is_recording: bool) -> None:
        self.watch.close()
        self.leaves = {}
        for use in self.uses.values() if is_recording else ():
            use.last = gradient_of(use.leaf)
            if use.first is not None and use.ends_cleared and not is_same(use.first, use.last):
                use.first.zero_()  # so that the next replay finds it as it should be
            if use.first is not None:
                set_gradient(use.leaf, use.first)  # nothing has run yet

    @contextmanager
    def replaying(self) -> Iterator[None]:
        # A whole step leaves all as it needs it.
        is_ready = Gradients.last_replayed == id(self) and all(use.ends_cleared for use in self.uses.values())
        uses = [] if is_ready else list(self.uses.values())
        for use in uses:
            if use.first is not None and not is_same(use.first, current := gradient_of(use.leaf)):
                use.first.zero_() if current is None else paddle.assign(current, use.first)
        yield
        for use in uses:
            set_gradient(use.leaf, use.last)
        if uses:
            Gradients.last_replayed = id(self)


def is_same(a: Any, b: Any) -> bool:
    return b is not None and bool(a.data_ptr() == b.data_ptr())
