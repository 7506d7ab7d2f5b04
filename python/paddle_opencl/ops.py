"""ERNIE-4.5-VL's token routing, named and called as in FastDeploy. Both operators work in place.

A token of type 0 is text, one above 0 is image, and one below 0 is padding, which is skipped.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import paddle
from paddle.base.framework import stride_ops
from paddle.utils.cpp_extension.extension_utils import load_op_meta_info_and_register_op

from paddle_opencl import _native

__all__ = ["text_image_gather_scatter", "text_image_index_out"]

load_op_meta_info_and_register_op(_native.library_path())


@paddle.jit.marker.unified
def text_image_index_out(token_type_ids: paddle.Tensor, text_index: paddle.Tensor, image_index: paddle.Tensor) -> None:
    """Writes each token's rank within its kind to that kind's index. All three are int32 [tokens]."""
    arguments = {"token_type_ids": token_type_ids, "text_index": text_index, "image_index": image_index}
    _run("text_image_index_out", arguments, ["text_index", "image_index"])


@paddle.jit.marker.unified
def text_image_gather_scatter(
    input: paddle.Tensor,
    text_input: paddle.Tensor,
    image_input: paddle.Tensor,
    token_type_ids: paddle.Tensor,
    text_index: paddle.Tensor,
    image_index: paddle.Tensor,
    is_scatter: bool,
) -> tuple[paddle.Tensor, paddle.Tensor, paddle.Tensor]:
    """Copies row i of `input` to row `text_index[i]` of `text_input` or to row `image_index[i]` of `image_input`; or,
    without `is_scatter`, copies back. Other rows stay as they are. Returns the first three arguments."""
    rows = {"input": input, "text_input": text_input, "image_input": image_input}
    indices = {"token_type_ids": token_type_ids, "text_index": text_index, "image_index": image_index}
    written = ["text_input", "image_input"] if is_scatter else ["input"]
    _run("text_image_gather_scatter", rows | indices, written, bool(is_scatter))
    return input, text_input, image_input


def _run(op: str, arguments: dict[str, Any], written: Sequence[str], *attributes: object) -> None:
    """An argument that Paddle cannot change in place has a stand-in, which is then assigned to it."""
    eager = paddle.in_dynamic_mode()
    needs_stand_in = _is_strided if eager else _shares_memory
    given = {name: _copy(each) if needs_stand_in(each) else each for name, each in arguments.items()}
    paddle._C_ops._run_custom_op(op, *given.values(), *attributes)
    for name in written:
        if given[name] is arguments[name]:
            continue
        if eager:
            arguments[name].detach()[...] = given[name]
        else:
            paddle._C_ops.set_value_with_tensor_(arguments[name], given[name], [], [], [], [], [], [])
            _assign_to_parent(f"[{op}] {name}", arguments[name])


def _copy(tensor: Any) -> Any:
    return tensor.detach().clone().contiguous() if paddle.in_dynamic_mode() else paddle.assign(tensor)


def _is_strided(tensor: paddle.Tensor) -> bool:
    return not tensor.is_contiguous()


def _shares_memory(value: Any) -> bool:
    """Whether a value of a static graph would in eager mode be a view, or have one. Here views are copies."""
    return any(op.name() in stride_ops for op in [value.get_defining_op(), *value.all_used_ops()])


def _assign_to_parent(name: str, value: Any) -> None:
    source = value.get_defining_op()
    if source.name() == "pd_op.slice":
        parent, starts, ends = source.operands_source()
        axes, dropped = source.attrs()["axes"], source.attrs()["decrease_axis"]
        paddle._C_ops.set_value_with_tensor_(parent, value, starts, ends, [1] * len(axes), axes, dropped, [])
        _assign_to_parent(name, parent)
    elif source.name() in stride_ops:
        raise ValueError(f"{name} comes from {source.name()}; in a static graph it must be a tensor or a plain slice")
