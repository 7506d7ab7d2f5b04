"""Reads and changes the protocol buffer of a `.pdmodel`."""

from __future__ import annotations

from collections.abc import Iterator, MutableSequence, Sequence
from functools import cache
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from paddle.base import core
from paddle.base.framework import OpProtoHolder
from paddle.base.proto import framework_pb2 as proto

# Where an attribute of each type keeps its value.
FIELDS = {
    proto.INT: "i",
    proto.LONG: "l",
    proto.FLOAT: "f",
    proto.FLOAT64: "float64",
    proto.STRING: "s",
    proto.BOOLEAN: "b",
    proto.INTS: "ints",
    proto.LONGS: "longs",
    proto.FLOATS: "floats",
    proto.FLOAT64S: "float64s",
    proto.STRINGS: "strings",
    proto.BOOLEANS: "bools",
    proto.BLOCK: "block_idx",
    proto.VAR: "var_name",
    proto.VARS: "vars_name",
    proto.SCALAR: "scalar",
    proto.SCALARS: "scalars",
}
LISTS = {
    proto.INTS,
    proto.LONGS,
    proto.FLOATS,
    proto.FLOAT64S,
    proto.STRINGS,
    proto.BOOLEANS,
    proto.VARS,
    proto.SCALARS,
}
# Every op has these, and none computes with them.
BOOKKEEPING = {"op_callstack", "op_device", "op_namescope", "op_role", "op_role_var", "with_quant_attr"}


class Attribute(NamedTuple):
    type: int
    default: Any  # None if it has none


@cache
def attributes_of(kind: str) -> dict[str, Attribute]:
    """As this Paddle defines the op. Both IRs ignore any others that a file has."""
    definition = OpProtoHolder.instance().op_proto_map.get(kind)
    if definition is None:
        return {}
    defaults = core.get_op_attrs_default_value(kind.encode())
    return {a.name: Attribute(a.type, defaults.get(a.name)) for a in definition.attrs if a.name not in BOOKKEEPING}


class Program:
    def __init__(self, serialized: bytes) -> None:
        try:
            self.desc = proto.ProgramDesc.FromString(serialized)
        except DecodeError as error:
            raise ValueError("it is damaged, or is no saved program") from error
        self.blocks = [Block(self, desc) for desc in self.desc.blocks]
        if not self.blocks:
            raise ValueError("it holds no program")

    def ops(self) -> Iterator[Op]:
        return (op for block in self.blocks for op in block.ops())

    def inputs(self) -> dict[str, tuple[list[int], str]]:
        """Each with its shape and dtype, in the order of a predictor's."""
        main = self.blocks[0]
        feeds = sorted((op["col"], op.outputs["Out"][0]) for op in main.ops() if op.kind == "feed")
        return {name: (main.shape(name), main.dtype(name)) for _, name in feeds}


class Block:
    def __init__(self, program: Program, desc: Any) -> None:
        self.program, self.desc = program, desc
        self.variables = {each.name: each for each in desc.vars}

    def ops(self) -> Iterator[Op]:
        return (Op(self, desc) for desc in self.desc.ops)

    def variable(self, name: str) -> Any:
        if name in self.variables:
            return self.variables[name]
        if self.desc.parent_idx < 0:
            raise ValueError(f"The model uses {name}, which it does not declare")
        return self.program.blocks[self.desc.parent_idx].variable(name)

    def shape(self, name: str) -> list[int]:
        """As declared, with -1 for open sizes."""
        return list(self.variable(name).type.dense_tensor.tensor.dims)

    def dtype(self, name: str) -> str:
        return dtype_name(self.variable(name).type.dense_tensor.tensor.data_type)

    def new_variable(self, like: str, shape: Sequence[int] | None = None) -> str:
        name = f"{like}.opencl_{self.desc.idx}_{len(self.variables)}"
        made = self.variables[name] = self.desc.vars.add(name=name, type=self.variable(like).type)
        if shape is not None:
            made.type.dense_tensor.tensor.dims[:] = shape
        return name


class Op:
    """Its items are its attributes."""

    def __init__(self, block: Block, desc: Any) -> None:
        self.block, self.desc = block, desc

    @classmethod
    def make(cls, block: Block, kind: str, inputs: dict[str, str], outputs: dict[str, str], /, **attributes: Any) -> Op:
        op = cls(block, proto.OpDesc(type=kind))
        for slots, names in ((op.desc.inputs, inputs), (op.desc.outputs, outputs)):
            for slot, name in names.items():
                slots.add(parameter=slot, arguments=[name])
        for name, value in attributes.items():
            op[name] = value
        return op

    @property
    def kind(self) -> str:
        return str(self.desc.type)

    @property
    def inputs(self) -> dict[str, MutableSequence[str]]:
        """With the attributes that are tensors, as `@name`."""
        found = {slot.parameter: slot.arguments for slot in self.desc.inputs if slot.arguments}
        for each in self.desc.attrs:
            if each.type in (proto.VAR, proto.VARS):
                found[f"@{each.name}"] = each.vars_name or [each.var_name]
        return found

    @property
    def outputs(self) -> dict[str, Sequence[str]]:
        return {slot.parameter: slot.arguments for slot in self.desc.outputs if slot.arguments}

    def reads(self) -> set[str]:
        return {name for names in self.inputs.values() for name in names}

    def writes(self) -> set[str]:
        return {name for names in self.outputs.values() for name in names}

    def attributes(self) -> dict[str, Any]:
        """Those that this Paddle knows."""
        known = attributes_of(self.kind)
        return {each.name: value_of(each) for each in self.desc.attrs if each.name in known}

    def __getitem__(self, name: str) -> Any:
        found = (value_of(each) for each in self.desc.attrs if each.name == name)
        return next(found, attributes_of(self.kind)[name].default)

    def __delitem__(self, name: str) -> None:
        for each in [each for each in self.desc.attrs if each.name == name]:
            self.desc.attrs.remove(each)

    def __setitem__(self, name: str, value: Any) -> None:
        del self[name]
        kind = attributes_of(self.kind)[name].type
        self.desc.attrs.add(name=name, type=kind, **{FIELDS[kind]: value})

    def shape(self, slot: str) -> list[int]:
        return self.block.shape(self.inputs[slot][0])


def value_of(attribute: Any) -> Any:
    value = getattr(attribute, FIELDS[attribute.type])
    if attribute.type == proto.SCALAR:
        return {value.BOOLEAN: value.b, value.LONG: value.i}.get(value.type, value.r)
    return list(value) if attribute.type in LISTS else value


def dtype_name(number: int) -> str:
    return str(proto.VarType.Type.Name(number)).replace("BF", "BFLOAT").replace("FP", "FLOAT").lower()
