"""Gradients that last from one replay of a graph to the next.

Paddle adds to a gradient that exists, and puts a new tensor in place of one that is missing or was cleared. A graph
would repeat that choice for ever. So it always adds to one tensor for each leaf, and a replay first makes that the
leaf's gradient.
"""

from __future__ import annotations

import gc
import inspect
import sys
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import compress, filterfalse
from typing import Any

import paddle
from paddle.amp.auto_cast import amp_global_state

from paddle_opencl import _native
from paddle_opencl._adapters._patching import Function, holds

# Smaller gradients are added after the backward pass, many in one launch. Larger ones would hold too much memory.
LARGEST_DEFERRED = 1 << 16


def local_variables() -> Iterator[object]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        variables = frame.f_locals
        yield from list(variables.values())
        # A function's are a copy that would keep them alive. A debugger writes it back, and `locals()` hands it out.
        is_copy = frame.f_code.co_flags & inspect.CO_OPTIMIZED and isinstance(variables, dict)
        if is_copy and not sys.gettrace() and sys.getrefcount(variables) <= 3:  # the frame's, ours and the argument
            variables.clear()


def living_tensors() -> Iterable[Any]:
    """Paddle has no way from a node in the graph of gradients to its tensor, and Python's collector knows tensors only
    through what holds them."""
    is_tensor_type = cache(lambda kind: issubclass(kind, paddle.Tensor))
    found: dict[int, Any] = {}
    layer = [*gc.get_referents(*gc.get_objects()), *local_variables()]
    while layer:
        found |= {id(each): each for each in compress(layer, map(is_tensor_type, map(type, layer)))}
        layer = gc.get_referents(*filterfalse(gc.is_tracked, layer))
    return found.values()


def gathers_gradients(tensor: Any) -> bool:
    """Fleet's hooks move each gradient into a `main_grad` instead."""
    is_leaf = not tensor.stop_gradient and tensor.is_leaf and tensor._is_initialized()
    return bool(is_leaf and holds(tensor) and tensor.grad_fn and not hasattr(tensor, "main_grad"))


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
    gradient = GRAD.__get__(leaf)
    return alias_of(gradient) if gradient is not None and gradient.is_dense() else None


def zero_gradient_of(leaf: Any) -> Any:
    state = amp_global_state()
    is_widened = state.use_master_grad and any(leaf is each for each in state.model_parameters)
    return paddle.zeros(leaf.shape, "float32" if is_widened and leaf.element_size() == 2 else leaf.dtype)


def set_gradient(leaf: Any, gradient: Any) -> None:
    if gradient is not None:
        leaf._copy_gradient_from(carrier := alias_of(leaf))  # which must have the leaf's type, unlike a master gradient
        carrier.get_tensor()._share_data_with(gradient.get_tensor())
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
    was_missing: bool = False
    ends_cleared: bool = False


class Gradients:
    """Those that one graph uses, of leaves that were there before it. Others are new in each step."""

    # Whose replay was the last thing to make gradients.
    last_replayed: int | None = None

    def __init__(self) -> None:
        self.older = self.weakly(living_tensors()) if paddle.is_grad_enabled() else None  # inference needs no search
        self.uses: dict[int, Use] = {}
        self.watch = ExitStack()

        def clear_gradient(leaf: Any, *args: Any, **kwargs: Any) -> None:
            self.note_clearing(leaf)
            CLEAR(leaf, *args, **kwargs)

        def get_grad(leaf: Any) -> Any:
            if (self.older is None or id(leaf) in self.older) and gathers_gradients(leaf):
                self.note_reading([leaf] if gradient_of(leaf) is not None else [])
            return GRAD.__get__(leaf)

        def set_grad(leaf: Any, value: Any) -> None:
            if value is None:
                self.note_clearing(leaf)
            GRAD.__set__(leaf, value)

        self.watch.enter_context(replaced("clear_gradient", clear_gradient))
        self.watch.enter_context(replaced("grad", property(get_grad, set_grad)))

    @staticmethod
    def weakly(tensors: Iterable[Any]) -> weakref.WeakValueDictionary[int, Any]:
        return weakref.WeakValueDictionary((id(each), each) for each in tensors)

    def note_clearing(self, leaf: Any) -> None:
        if node := node_of(leaf):
            self.uses.setdefault(node, Use(leaf, None)).ends_cleared = True

    def note_reading(self, leaves: Iterable[Any]) -> None:
        for leaf in leaves:
            self.uses.setdefault(node_of(leaf), Use(leaf, gradient_of(leaf)))

    def backward(self, run: Function, tensors: Iterable[Any]) -> None:
        if self.older is None:
            self.older = self.weakly(each for each in living_tensors() if each.persistable)
        leaves, deferred = {node_of(each): each for each in self.older.values() if gathers_gradients(each)}, []
        for node in filter(leaves.__contains__, nodes_behind(tensors)):
            if node not in self.uses:
                leaf, is_missing = leaves[node], GRAD.__get__(leaves[node]) is None
                with outside_the_capture():
                    first = zero_gradient_of(leaf) if is_missing else gradient_of(leaf)
                self.uses[node] = Use(leaf, first, was_missing=is_missing)
                if first is not None and leaf.size <= LARGEST_DEFERRED:
                    deferred.append(self.uses[node])
                set_gradient(leaf, first if leaf.size > LARGEST_DEFERRED else None)
            self.uses[node].ends_cleared = False
        try:
            run()
        finally:
            with paddle.no_grad(), paddle.amp.auto_cast(enable=False):
                for use in deferred:
                    new = GRAD.__get__(use.leaf)
                    set_gradient(use.leaf, use.first if new is None else use.first.add_(new.astype(use.first.dtype)))

    def finish(self, is_recording: bool) -> None:
        self.watch.close()
        self.older = Gradients.last_replayed = None
        for use in self.uses.values() if is_recording else ():
            use.last = gradient_of(use.leaf)
            if use.first is not None and use.ends_cleared and not is_same(use.first, use.last):
                use.first.zero_()  # so that the next replay finds it as it should be
            # Nothing has run yet. But an optimizer that is captured next must not see a gradient that never will be.
            if use.first is not None and not (use.was_missing and use.ends_cleared):
                set_gradient(use.leaf, use.first)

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
