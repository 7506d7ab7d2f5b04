"""Rewrites old forms of ops as newer ones that mean exactly the same."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
from paddle.base.proto import framework_pb2 as proto

from paddle_opencl._pdmodel.program import Op, Program, attributes_of, dtype_name

ARITHMETIC = [f"elementwise_{name}" for name in ["add", "sub", "mul", "div", "floordiv", "mod", "pow", "max", "min"]]
COMPARISONS = ["equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal"]
REDUCTIONS = [f"reduce_{name}" for name in ["sum", "mean", "prod", "max", "min", "amax", "amin", "all", "any"]]
LONGEST_LIST = 1024
# It changes the op, and returns those that go before it.
Rewrite = Callable[[Op], list[Op]]


def fill_in(program: Program) -> None:
    """Gives each op the attributes that are newer than its file."""
    for op in program.ops():
        given = op.attributes()
        if op.kind in ("quantize_linear", "dequantize_linear") and "qmax" not in given:
            top = 2 ** (op["bit_length"] - 1) - 1  # as Paddle 2 had it
            op["qmin"], op["qmax"] = -top - 1, top
            given = op.attributes()
        for name, (kind, default) in attributes_of(op.kind).items():
            # Paddle makes lists of scalars itself, from the attributes that held them before.
            if name not in given and default is not None and kind not in (proto.SCALAR, proto.SCALARS):
                op[name] = default


def rename_slots(op: Op, **names: str) -> None:
    for slot in op.desc.inputs:
        slot.parameter = names.get(slot.parameter, slot.parameter)


def become(op: Op, kind: str, **attributes: Any) -> None:
    op.desc.type = kind
    del op.desc.attrs[:]
    for name, value in attributes.items():
        op[name] = value


def through(op: Op, slot: str, kind: str, result: list[int], position: int = 0, /, **attributes: Any) -> Op:
    """Puts an op that changes only the shape before an input."""
    names, block = op.inputs[slot], op.block
    source = names[position]
    outputs = {
        "Out": block.new_variable(source, result),
        "XShape": block.new_variable(source, [0, *block.shape(source)]),
    }
    names[position] = outputs["Out"]
    return Op.make(block, kind, {"X": source}, outputs, **attributes)


def align_ends(op: Op) -> list[Op]:
    """`axis` says where the shorter shape starts within the longer."""
    if op["axis"] < 0:
        return []
    shorter, longer = sorted("XY", key=lambda slot: len(op.shape(slot)))
    shape = op.shape(shorter)
    spare = len(op.shape(longer)) - len(shape)
    missing = spare - op["axis"] if spare else 0
    if missing < 0:
        return []
    op["axis"] = -1
    return [through(op, shorter, "unsqueeze2", shape + [1] * missing, axes=[-1] * missing)] if missing else []


def name_all_axes(op: Op) -> list[Op]:
    if op["reduce_all"]:
        op["axis" if op.kind == "logsumexp" else "dim"], op["reduce_all"] = [], False
    return []


def interpolation(op: Op) -> list[Op]:
    scale = op["scale"]
    become(op, f"{op.kind}_v2", **op.attributes() | {"scale": [scale] * 2 if scale > 0 else []})
    return []


def expand(op: Op) -> list[Op]:
    rename_slots(op, ExpandTimes="RepeatTimes", expand_times_tensor="repeat_times_tensor")
    become(op, "tile", repeat_times=op["expand_times"])
    return []


def top_k(op: Op) -> list[Op]:
    become(op, "top_k_v2", k=op["k"])
    return []


def shuffle_channel(op: Op) -> list[Op]:
    become(op, "channel_shuffle", groups=op["group"])
    return []


def flatten(op: Op) -> list[Op]:
    if op["axis"] == 1 and len(op.shape("X")) > 1:
        become(op, "flatten_contiguous_range", start_axis=1, stop_axis=-1)
    return []


def lookup_table(op: Op) -> list[Op]:
    become(op, "lookup_table_v2", padding_idx=op["padding_idx"])
    return [through(op, "Ids", "squeeze2", op.shape("Ids")[:-1], axes=[-1])]


def mul(op: Op) -> list[Op]:
    """A product with a matrix, after the last axes of X have been joined."""
    shape, matrix, kept = op.shape("X"), op.shape("Y"), op["x_num_col_dims"]
    if len(matrix) != 2 or op["y_num_col_dims"] != 1 or not 0 < kept < len(shape):
        return []
    become(op, "matmul_v2")
    if kept == len(shape) - 1:
        return []
    return [through(op, "X", "flatten_contiguous_range", [*shape[:kept], matrix[0]], start_axis=kept, stop_axis=-1)]


def matmul(op: Op) -> list[Op]:
    if op["alpha"] == 1 and op["head_number"] == 1 and min(len(op.shape("X")), len(op.shape("Y"))) > 1:
        become(op, "matmul_v2", trans_x=op["transpose_X"], trans_y=op["transpose_Y"])
    return []


def affine_channel(op: Op) -> list[Op]:
    axis = 1 if op["data_layout"] == "NCHW" else -1
    (x,), (scale,), (bias,) = (op.inputs[slot] for slot in ("X", "Scale", "Bias"))
    product = op.block.new_variable(x)
    multiply = Op.make(op.block, "elementwise_mul", {"X": x, "Y": scale}, {"Out": product}, axis=axis)
    add = Op.make(op.block, "elementwise_add", {"X": product, "Y": bias}, {"Out": op.outputs["Out"][0]}, axis=axis)
    op.desc.CopyFrom(add.desc)
    return [*align_ends(multiply), multiply, *align_ends(op)]


def strided_slice(op: Op) -> list[Op]:
    """The new op keeps every axis. An index of -1 may come as -1:0, which only the old one understands."""
    dropped, shape = sorted(op["decrease_axis"]), op.shape("Input")
    if not dropped or len(op.inputs) > 1 or (-1, 0) in zip(op["starts"], op["ends"]) or len(dropped) == len(shape):
        return []
    (result,) = op.outputs["Out"]
    shape = op.block.shape(result)
    for axis in dropped:
        shape.insert(axis, 1)
    whole = op.block.new_variable(result, shape)
    kept: dict[str, Any] = op.attributes() | {"decrease_axis": []}
    sliced = Op.make(op.block, op.kind, {"Input": op.inputs["Input"][0]}, {"Out": whole}, **kept)
    op.desc.CopyFrom(Op.make(op.block, "squeeze2", {"X": whole}, {"Out": result}, axes=dropped).desc)
    return [sliced]


def has_exact_value(op: Op) -> bool:
    """A constant is there as text, which the old IR reads, and as a float32, which the translator reads."""
    if not op["str_value"] or "ValueTensor" in op.inputs:
        return True
    meant, kept = float(op["str_value"]), float(np.float32(op["value"]))
    if dtype_name(op["dtype"]) in ("float32", "float16", "bfloat16"):
        return bool(np.array_equal(np.float32(meant), kept, equal_nan=True))
    return Decimal(op["str_value"]) == kept


def fill_constant(op: Op) -> list[Op]:
    """One that float32 would round is listed. The translator stacks sizes, which must then be of one rank."""
    dtype, shape = dtype_name(op["dtype"]), op["shape"]
    if not op.inputs and dtype in ("int32", "int64", "float64") and not has_exact_value(op):
        text = op["str_value"]
        if 0 < math.prod(shape) <= LONGEST_LIST and (dtype == "float64" or text.lstrip("-").isdecimal()):
            value = (
                proto.Scalar(type="FLOAT64", r=float(text))
                if dtype == "float64"
                else proto.Scalar(type="LONG", i=int(text))
            )
            become(op, "assign_value", shape=shape, dtype=op["dtype"], values=[value] * math.prod(shape))
    sizes = len(op.inputs.get("ShapeTensorList", ()))
    return [through(op, "ShapeTensorList", "reshape2", [1], i, shape=[1]) for i in range(sizes) if sizes > 1]


def norm(op: Op) -> list[Op]:
    """The new op always has its second result."""
    if "Norm" not in op.outputs:
        (result,), shape = op.outputs["Out"], op.shape("X")
        shape[op["axis"]] = 1
        del op.desc.outputs[:]
        op.desc.outputs.add(parameter="Out", arguments=[result])
        op.desc.outputs.add(parameter="Norm", arguments=[op.block.new_variable(result, shape)])
    return []


def sync_batch_norm(op: Op) -> list[Op]:
    """A predictor has one device."""
    op.desc.type = "batch_norm"
    return []


REWRITES: dict[str, Rewrite] = {
    **dict.fromkeys(ARITHMETIC + COMPARISONS, align_ends),
    **dict.fromkeys([*REDUCTIONS, "logsumexp", "frobenius_norm"], name_all_axes),
    "affine_channel": affine_channel,
    "bilinear_interp": interpolation,
    "expand": expand,
    "fill_constant": fill_constant,
    "flatten2": flatten,
    "lookup_table": lookup_table,
    "matmul": matmul,
    "mul": mul,
    "nearest_interp": interpolation,
    "norm": norm,
    "shuffle_channel": shuffle_channel,
    "strided_slice": strided_slice,
    "sync_batch_norm": sync_batch_norm,
    "top_k": top_k,
}


def name_each_value(program: Program) -> None:
    """The new IR writes in place where a name is used again, and so into whatever shares that memory. The last value
    keeps the name. Inputs, weights, aliases and the variables of loops and branches are left alone."""
    main = program.blocks[0]
    ops = list(main.ops())
    fixed = {
        name for name, each in main.variables.items() if each.persistable or not each.type.HasField("dense_tensor")
    }
    for op in program.ops():
        if op.block is not main or op.kind in ("feed", "share_data"):
            fixed |= op.reads() | op.writes()
        fixed.update(name for slot, names in op.inputs.items() if slot.startswith("@") for name in names)
    writes_left = Counter(name for op in ops for name in op.writes() - fixed)
    current: dict[str, str] = {}
    for op in ops:
        for slot in op.desc.inputs:
            slot.arguments[:] = [current.get(name, name) for name in slot.arguments]
        for name in op.writes() - fixed:
            writes_left[name] -= 1
            current[name] = op.block.new_variable(name) if writes_left[name] else name
        for slot in op.desc.outputs:
            slot.arguments[:] = [current.get(name, name) for name in slot.arguments]


def upgrade(program: Program) -> None:
    name_each_value(program)
    for block in program.blocks:
        rewritten = proto.BlockDesc()
        for op in block.ops():
            before = REWRITES[op.kind](op) if op.kind in REWRITES else []
            rewritten.ops.extend(each.desc for each in [*before, op])
        del block.desc.ops[:]
        block.desc.ops.extend(rewritten.ops)
    fill_in(program)
