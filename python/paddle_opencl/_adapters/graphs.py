"""`CUDAGraph`, for whole training steps. Paddle keeps the learning rate and the loss scale's counts in Python, and
reads back whether to skip a step; a replay could do none of that."""

import atexit
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Optional

import paddle
from paddle.amp.grad_scaler import AmpScaler
from paddle.device.cuda.graphs import CUDAGraph
from paddle.optimizer import Optimizer

from paddle_opencl import _native
from paddle_opencl._adapters._gradients import Gradients
from paddle_opencl._adapters._patching import Function, holds, is_current, wraps

# The graph between `capture_begin` and `capture_end`, which an error may have kept from being called.
_open: Optional[CUDAGraph] = None
_optimizers: weakref.WeakSet[Any] = weakref.WeakSet()  # with state for weights of ours


def capturing() -> bool:
    return _open is not None and bool(_native.table("capturing"))


def before_each_replay(key: object, action: Callable[[], None]) -> None:
    assert _open is not None
    _open._opencl_preludes[key] = action


def state_of(optimizer: Any) -> list[paddle.Tensor]:
    return [each for by_weight in optimizer._accumulators.values() for each in by_weight.values()]


def move_state(optimizer: Any, place: Any) -> None:
    """Adam keeps the powers of its betas on the host, where no replay could advance them."""
    for each in state_of(optimizer):
        if each.place.is_cpu_place():
            moved = each.to(place)  # get_tensor() does not keep its owner alive
            each.get_tensor()._share_data_with(moved.get_tensor())


def adapt_graph() -> None:
    alive: weakref.WeakSet[Any] = weakref.WeakSet()

    @atexit.register
    def free_graphs() -> None:
        """Paddle aborts if one outlives its devices, which it drops at exit."""
        try:
            if _open is not None:
                _open.capture_end()
        finally:
            for each in alive:
                each._graph = None

    @wraps(CUDAGraph, "__init__")
    def init(original: Function, self: Any, place: Any = None, *args: Any, **kwargs: Any) -> None:
        if place is None and is_current():  # Paddle would take the first device
            place = paddle.framework._current_expected_place()
        original(self, place, *args, **kwargs)
        self._opencl_preludes, self._opencl_gradients = {}, None
        alive.add(self)

    @wraps(CUDAGraph, "capture_begin")
    def begin(original: Function, self: Any) -> None:
        global _open
        if _open is not None and not _native.table("graph_is_recording"):
            _open.capture_end()
        for optimizer in _optimizers:
            move_state(optimizer, self._place)
        # Paddle sets the CPU up at its first op. Inside a capture it would get an allocator that ends with the graph.
        paddle.zeros([1], device="cpu")
        original(self)
        _open, self._opencl_preludes, self._opencl_gradients = self, {}, Gradients()

    @wraps(CUDAGraph, "capture_end")
    def end(original: Function, self: Any) -> None:
        global _open
        try:
            if _open is not None:
                _open._opencl_gradients.finish(capturing())
        finally:
            original(self)
            _open = None

    @wraps(CUDAGraph, "replay")
    def replay(original: Function, self: Any) -> None:
        for prelude in self._opencl_preludes.values():
            prelude()
        with self._opencl_gradients.replaying() if self._opencl_gradients else nullcontext():
            original(self)

    @wraps(CUDAGraph, "reset")
    def reset(original: Function, self: Any) -> None:
        original(self)
        self._opencl_preludes, self._opencl_gradients = {}, None

    @wraps(paddle.base.core.eager, "run_backward")
    def backward(original: Function, tensors: Any, *args: Any) -> None:
        Gradients.last_replayed = None
        if _open is not None and capturing():
            _open._opencl_gradients.backward(lambda: original(tensors, *args), tensors)
        else:
            original(tensors, *args)

    @wraps(paddle.static.Executor, "run")
    def run(original: Function, *args: Any, **kwargs: Any) -> Any:
        if capturing():
            _native.table("interrupt", b"an Executor")
        return original(*args, **kwargs)


def adapt_optimizer() -> None:
    @wraps(Optimizer, "_create_global_learning_rate")
    def set_rate(original: Function, self: Any) -> None:
        if not capturing():
            original(self)
        elif self._global_learning_rate() is None:
            _native.table("interrupt", b"an optimizer's first step, which sets up its state")
        else:  # a scheduler may also be set later
            before_each_replay(self, lambda: original(self))

    @wraps(Optimizer, "_add_accumulator")
    def add_state(original: Function, self: Any, name: str, param: Any, *args: Any, **kwargs: Any) -> Any:
        if paddle.in_dynamic_mode() and holds(param):
            _optimizers.add(self)
        if capturing():
            _native.table("interrupt", b"a parameter's first step, which sets up its state")
        return original(self, name, param, *args, **kwargs)


def weights_in(group: Any) -> list[paddle.Tensor]:
    """Those with a gradient, of what an optimizer updates in one pass."""
    return [
        weight for weight, gradient in (group["params"] if isinstance(group, dict) else group) if gradient is not None
    ]


@contextmanager
def undone_if(overflowed: paddle.Tensor, optimizer: Any, weights: list[paddle.Tensor]) -> Iterator[None]:
    def state() -> list[paddle.Tensor]:
        masters = [optimizer._master_weights[each.name] for each in weights if each.name in optimizer._master_weights]
        names = {each.name for each in (*weights, *masters)}
        sums = (each for by_name in optimizer._accumulators.values() for name, each in by_name.items() if name in names)
        return [*weights, *masters, *sums]

    with paddle.no_grad(), paddle.amp.auto_cast(enable=False):
        before = [each.clone() for each in state()]
    yield
    with paddle.no_grad(), paddle.amp.auto_cast(enable=False):
        for old, new in zip(before, state()):
            paddle.assign(paddle.where(overflowed.reshape([]), old, new), new)


class Counts:
    """A scaler's good and bad steps in a row, on the device while it is replayed."""

    def __init__(self) -> None:
        self.good, self.bad = paddle.zeros([1], "int64"), paddle.zeros([1], "int64")
        self.are_on_device = False

    def to_device(self, scaler: Any) -> None:
        if not self.are_on_device:
            self.good.fill_(scaler._incr_count)
            self.bad.fill_(scaler._decr_count)
        self.are_on_device = True

    def to_host(self, scaler: Any) -> None:
        if self.are_on_device:
            scaler._incr_count, scaler._decr_count = self.good.item(), self.bad.item()
        self.are_on_device = False

    def update(self, scaler: Any) -> None:
        good, bad = (self.good + 1).masked_fill(scaler._found_inf, 0), (self.bad + 1).masked_fill(~scaler._found_inf, 0)
        up, down, scale = good == scaler._incr_every_n_steps, bad == scaler._decr_every_n_nan_or_inf, scaler._scale
        paddle.assign(
            paddle.where(up, scale * scaler._incr_ratio, paddle.where(down, scale * scaler._decr_ratio, scale)), scale
        )
        paddle.assign(good.masked_fill(up, 0), self.good)
        paddle.assign(bad.masked_fill(down, 0), self.bad)
        before_each_replay(self, lambda: self.to_device(scaler))


def follow_scale(scaler: Any) -> None:
    """A scaler makes a new tensor for each new scale, and a graph reads the one that it was captured with."""
    if not (capturing() and scaler._enable):
        return
    scale = scaler._scale

    def refresh() -> None:
        if scaler._scale is not scale:
            scaler._scale = paddle.assign(scaler._scale, scale)

    before_each_replay(scaler, refresh)


def adapt_scaler() -> None:
    counts: weakref.WeakKeyDictionary[Any, Counts] = weakref.WeakKeyDictionary()

    @wraps(AmpScaler, "scale")
    def scale(original: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
        follow_scale(self)
        return original(self, *args, **kwargs)

    @wraps(AmpScaler, "_unscale")
    def unscale(original: Function, self: Any, optimizer: Any) -> None:
        follow_scale(self)
        original(self, optimizer)
        if self not in counts and self._enable and is_current() and not capturing():
            counts[self] = Counts()

    @wraps(Optimizer, "_create_optimization_pass")
    def step(original: Function, self: Any, group: Any, *args: Any, **kwargs: Any) -> Any:
        if _open is None or not capturing():
            return original(self, group, *args, **kwargs)
        _open._opencl_gradients.note_reading(weights_in(group))
        overflowed = self._get_auxiliary_var("found_inf")
        if not isinstance(overflowed, paddle.Tensor):
            return original(self, group, *args, **kwargs)
        self._set_auxiliary_var("found_inf", False)
        try:
            with undone_if(overflowed, self, weights_in(group)):
                return original(self, group, *args, **kwargs)
        finally:
            self._set_auxiliary_var("found_inf", overflowed)  # for the next group

    @wraps(AmpScaler, "_update")
    def update(original: Function, self: Any) -> None:
        if self in counts and capturing():
            follow_scale(self)
            with paddle.amp.auto_cast(enable=False):
                counts[self].update(self)
            return
        if self._enable and capturing():
            _native.table("interrupt", b"a scaler's first step, which sets up its state")
        on_host(original, self)

    def on_host(original: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
        if self in counts:
            counts[self].to_host(self)
        return original(self, *args, **kwargs)

    for name in ("state_dict", "load_state_dict"):
        wraps(AmpScaler, name)(on_host)


def apply() -> None:
    if paddle.__version__ < "3.3":  # its plugins cannot capture
        return
    adapt_graph()
    adapt_optimizer()
    adapt_scaler()
