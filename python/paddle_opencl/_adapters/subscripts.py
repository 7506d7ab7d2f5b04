"""With an array in a subscript, Paddle takes the wrong axes after a None, in a strided view, and beside some masks and
empty arrays. Here the plain parts make a view, the arrays' axes move to its front, and one op reads or writes those."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import paddle
from paddle import _C_ops
from paddle.base import variable_index
from paddle.pir import Value

from paddle_opencl._adapters._patching import Function, is_current, lies_here, wraps, wraps_everywhere

PLAIN = {int, slice, type(Ellipsis), type(None)}
TENSORS = (paddle.Tensor, Value)
WHOLE = slice(None)
WITHOUT_SCALARS = {
    getattr(paddle.base.core.DataType, name) for name in ("UINT32", "UINT64", "FLOAT8_E4M3FN", "FLOAT8_E5M2")
}


def as_array(part: Any) -> Any:
    """A tensor for a part of a subscript that is an array or a truth value, or else None."""
    if isinstance(part, (bool, np.bool_, np.ndarray, list, tuple, range)):
        part = paddle.to_tensor(list(part) if isinstance(part, range) else part)
        part = part.astype("int64") if 0 in part.shape and part.is_floating_point() else part
    return part if isinstance(part, TENSORS) and (part.ndim or is_mask(part)) else None


def as_tensor(value: Any, dtype: Any) -> Any:
    if isinstance(value, TENSORS):
        return value if value.dtype == dtype else value.astype(dtype)
    return paddle.full([], value, dtype) if isinstance(value, (int, float)) else paddle.to_tensor(value, dtype)


def is_mask(array: Any) -> bool:
    return bool(array.dtype == (np.bool_ if isinstance(array, np.ndarray) else paddle.bool))


def check_mask(mask: Any, sizes: list[int]) -> None:
    if any(given != size and min(given, size) >= 0 for given, size in zip(mask.shape, sizes)):
        raise IndexError(f"A mask of shape {list(mask.shape)} does not fit axes of sizes {list(sizes)[: mask.ndim]}")


def axes_taken(part: Any, array: Any) -> int:
    return array.ndim if array is not None and is_mask(array) else int(part is not None and part is not Ellipsis)


def transposed(tensor: Any, order: list[int]) -> Any:
    return tensor if order == sorted(order) else _C_ops.transpose(tensor, order)


def unsqueezed(tensor: Any, axes: Iterable[int]) -> Any:
    return _C_ops.unsqueeze(tensor, listed) if (listed := list(axes)) else tensor


def inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def overlaps_itself(view: Any) -> bool:
    extent = 1
    for stride, size in sorted(zip(map(abs, view.strides), view.shape)):
        if size > 1 and stride < extent:
            return True
        extent += (size - 1) * stride
    return False


def put_into_storage(view: Any, coordinates: tuple[Any, ...], value: Any) -> None:
    """index_put_ would copy the whole view and write it back. Paddle's op for a subscript of a contiguous tensor takes
    the layout as attributes."""
    count, block, size = len(coordinates), list(coordinates[0].shape), view.element_size()
    shape, strides = list(view.shape), list(view.strides)
    if 0 in block + shape[count:]:
        return
    ops: Any = _C_ops
    ops.index_elementwise_put_with_tensor_(
        _C_ops.as_strided(view, [view._holder_size() // size], [1], 0),
        list(coordinates),
        value,
        block + shape[count:],
        [0] * len(block) + strides[count:],
        [*shape[:count], -1, *block, *[1] * (view.ndim - count)],
        [stride * size for stride in strides[:count]],
        view._offset(),
    )


class Subscript:
    """As in Paddle, and unlike NumPy, an integer is never one of the arrays."""

    def __init__(self, rank: int, subscript: Any) -> None:
        self.plain: tuple[Any, ...] = ()  # with whole slices for the arrays
        self.arrays: list[Any] = []
        # These count the axes of the result of the plain parts, with the new ones.
        self.new_axes: list[int] = []
        self.array_axes: list[int] = []
        pairs = [(part, as_array(part)) for part in (subscript if type(subscript) is tuple else (subscript,))]
        if sum(part is Ellipsis for part, _ in pairs) > 1:
            raise IndexError("An index can only have a single ellipsis ('...')")
        counts = [axes_taken(*pair) for pair in pairs]
        skipped, axis = rank - sum(counts), 0
        if skipped < 0:
            raise IndexError(f"Too many indices ({rank - skipped}) for a tensor of {rank} axes")
        for (part, array), count in zip(pairs, counts):
            taken = skipped if part is Ellipsis else count
            is_new = part is None or (array is not None and array.ndim == 0)
            is_whole = part is Ellipsis or array is not None
            kept = 1 if is_new else taken if is_whole or isinstance(part, slice) else 0
            self.plain += (WHOLE if is_whole else part,) * taken
            self.new_axes += [axis] * is_new
            if array is not None:
                self.arrays.append(array.reshape([1]) if is_new else array)
                self.array_axes += range(axis, axis + kept)
            axis += kept

    def order(self, rank: int) -> list[int]:
        return [*self.array_axes, *(axis for axis in range(rank) if axis not in self.array_axes)]

    def view(self, tensor: Any) -> Any:
        """What the plain parts select, with the arrays' axes first."""
        view = tensor if all(part is WHOLE for part in self.plain) else tensor[self.plain]
        view = unsqueezed(view, self.new_axes)
        return transposed(view, self.order(view.ndim))

    def coordinates(self, view: Any) -> list[Any]:
        found: list[Any] = []
        for array in self.arrays:
            if is_mask(array):
                check_mask(array, view.shape[len(found) :])
                found += array.nonzero().unbind(1)
            else:
                is_narrow = array.dtype != paddle.int64 and not array.is_floating_point()
                found.append(array.astype("int64") if is_narrow else array)
        return list(paddle.broadcast_tensors(found)) if len(found) > 1 else found

    def result_order(self, view: Any, rank: int) -> list[int]:
        """The axes of the coordinates, of that rank, come first, unless the arrays stand side by side."""
        first, count = self.array_axes[0], len(self.array_axes)
        before = first if self.array_axes[-1] - first < count else 0
        return [*range(rank, rank + before), *range(rank), *range(rank + before, rank + view.ndim - count)]

    def read(self, tensor: Any) -> Any:
        view = self.view(tensor)
        coordinates = self.coordinates(view)
        points = paddle.stack(coordinates, -1) if len(coordinates) > 1 else unsqueezed(coordinates[0], [-1])
        return transposed(_C_ops.gather_nd(view, points), self.result_order(view, coordinates[0].ndim))

    def placed(self, view: Any, value: Any) -> tuple[tuple[Any, ...], Any]:
        """The arguments of index_put."""
        coordinates = self.coordinates(view)
        order = self.result_order(view, coordinates[0].ndim)
        while value.ndim > len(order) and value.shape[0] == 1:
            value = value.squeeze(0)
        if 0 < value.ndim <= len(order) and order != sorted(order):
            value = transposed(unsqueezed(value, range(len(order) - value.ndim)), inverse(order))
        return tuple(coordinates), value

    def write(self, set_plain: Function, tensor: Any, value: Any) -> Any:
        view = self.view(tensor)
        value = as_tensor(value, view.dtype)
        fills = len(self.arrays) == 1 and is_mask(self.arrays[0]) and value.ndim == 0
        is_tracked = paddle.is_grad_enabled() and not (tensor.stop_gradient and value.stop_gradient)
        if paddle.in_dynamic_mode() and not is_tracked and (not fills or overlaps_itself(view)):
            return put_into_storage(view, *self.placed(view, value))
        # Neither autograd nor a graph follows a write through a view. A mask's coordinates would take a wait.
        with paddle.amp.auto_cast(enable=False):
            if fills:
                (mask,) = self.arrays
                check_mask(mask, view.shape)
                view = paddle.masked_fill(view, unsqueezed(mask, range(mask.ndim, view.ndim)), value)
            elif paddle.in_dynamic_mode():
                view = view.clone().contiguous()
                set_plain(view, *self.placed(view, value))
            else:
                view = paddle.index_put(view, *self.placed(view, value))
            view = transposed(view, inverse(self.order(view.ndim)))
            return set_plain(tensor, self.plain or Ellipsis, view.squeeze(self.new_axes) if self.new_axes else view)


def is_risky(parts: tuple[Any, ...], writes: bool) -> bool:
    """Even in a contiguous tensor."""
    kinds = set(map(type, parts))
    if type(None) in kinds:
        return True
    for position, part in enumerate(parts):
        if type(part) not in PLAIN:
            array = part if isinstance(part, paddle.Tensor) else np.asarray(part)
            minds_masks = (writes and position > 0) or type(Ellipsis) in kinds
            if 0 in array.shape or (minds_masks and is_mask(array)):
                return True
    return False


def misread(tensor: Any, subscript: Any, writes: bool = False) -> Subscript | None:
    """The subscript taken apart, if it is one that Paddle may get wrong on this device."""
    is_tuple = type(subscript) is tuple
    if is_tuple and PLAIN.issuperset(map(type, subscript)):
        return None
    if isinstance(tensor, paddle.Tensor):
        is_wrong = not tensor.is_contiguous() or (is_tuple and is_risky(subscript, writes))
        is_ours = is_wrong and tensor.is_dense() and lies_here(tensor) and paddle.in_dynamic_mode()
    else:
        is_ours = is_tuple and isinstance(tensor, Value) and tensor.is_dense_tensor_type() and not tensor.is_dist()
        is_ours = is_ours and is_current()
    parts = Subscript(tensor.ndim, subscript) if is_ours else None
    return parts if parts and parts.arrays else None


def get_item(original: Function, x: Any, item: Any) -> Any:
    parts = None if type(item) in PLAIN else misread(x, item)
    return parts.read(x) if parts else original(x, item)


def set_item(original: Function, x: Any, item: Any, value: Any) -> Any:
    parts = None if type(item) in PLAIN else misread(x, item, writes=True)
    return parts.write(original, x, value) if parts else original(x, item, value)


def set_item_eagerly(original: Function, x: Any, item: Any, value: Any) -> Any:
    """Paddle drops a number that is meant for one of the rarer dtypes."""
    if x.dtype in WITHOUT_SCALARS and isinstance(value, (int, float)) and lies_here(x):
        value = paddle._C_ops.full([], value, x.dtype, x.place)
    return original(x, item, value) if type(item) in PLAIN else set_item(original, x, item, value)


def apply() -> None:
    wraps(paddle.Tensor, "__getitem__")(get_item)
    wraps(paddle.Tensor, "__setitem__")(set_item_eagerly)
    wraps_everywhere(variable_index._getitem_static)(get_item)
    wraps_everywhere(variable_index._setitem_static)(set_item)
