"""A saved model as a program to edit, and the places in it that can be quantised."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle.autograd.backward_utils import ValueDict, ValueSet
from paddle.base import core

from paddle_opencl._quantize.samples import Array

# Their results jump with their inputs, so an error is measured before them and nothing is quantised after them.
CHOOSING = {
    f"pd_op.{name}"
    for name in [
        "argmax",
        "argmin",
        "argsort",
        "generate_proposals",
        "if",
        "kthvalue",
        "masked_select",
        "matrix_nms",
        "multiclass_nms3",
        "nms",
        "nonzero",
        "topk",
        "unique",
        "while",
        "yolo_box",
    ]
}
LAYERS = {"pd_op.conv2d", "pd_op.depthwise_conv2d", "pd_op.matmul"}
RESHAPING = {"pd_op.assign", "pd_op.unsqueeze"}  # as of a Conv1D's weights


@dataclass(frozen=True)
class Layer:
    """A convolution or a product with constant weights."""

    op: Any
    stored: Array

    @property
    def is_product(self) -> bool:
        return bool(self.op.name() == "pd_op.matmul")

    @property
    def is_depthwise(self) -> bool:
        return not self.is_product and self.op.attrs()["groups"] > 1

    @property
    def is_pointwise(self) -> bool:
        """Whether each result is one weighted sum of a pixel's channels, and never of padding."""
        return self.is_product or (
            self.stored.shape[2:] == (1, 1) and not self.is_depthwise and not any(self.op.attrs()["paddings"])
        )

    @property
    def channels(self) -> int:
        """Of x."""
        return int(self.weights.shape[0 if self.is_depthwise else 1])

    @property
    def output_axis(self) -> int:
        """Of the weights."""
        return int(self.is_product and not self.op.attrs()["transpose_y"])

    @property
    def weights(self) -> Array:
        """[out, in, taps]"""
        moved = np.moveaxis(self.stored, self.output_axis, 0)
        return moved.reshape(*moved.shape[:2], -1)

    def as_stored(self, weights: Array) -> Array:
        return weights.T[0] if self.output_axis else weights.reshape(self.stored.shape)

    def by_input(self, values: Array) -> Array:
        """One for each channel of x, to broadcast against the weights."""
        return values[:, None, None] if self.is_depthwise else values[:, None]

    def by_channel(self, values: Array) -> Array:
        """To broadcast against x or the result."""
        return values if self.channel_axis == -1 else values[:, None, None]

    @property
    def channel_axis(self) -> int:
        return -1 if self.is_product or self.op.attrs()["data_format"] == "NHWC" else 1


@dataclass
class Site:
    """An activation, with the layers that read it."""

    x: Any
    layers: list[Layer] = field(default_factory=list)

    @property
    def is_pointwise(self) -> bool:
        return all(layer.is_pointwise for layer in self.layers)


def tensors_in(value: Any) -> list[Any]:
    if not value.initialized():
        return []
    maker = value.get_defining_op()
    return list(maker.operands_source()) if maker is not None and maker.name() == "builtin.combine" else [value]


def is_float32(value: Any) -> bool:
    return bool(value.is_dense_tensor_type() and value.dtype == core.DataType.FLOAT32)


def on_host(array: Array) -> Any:
    tensor = core.DenseTensor()
    tensor.set(array, core.CPUPlace())
    return tensor


class Model:
    def __init__(self, file: Path) -> None:
        self.program = paddle.static.Program()
        core.deserialize_pir_program(str(file), self.program)
        names = self.weight_names()
        tensors = [on_host(np.zeros(1)) for _ in names]  # Paddle reads into the place where they are
        if names:
            core.load_combine_func(str(file.with_suffix(".pdiparams")), names, tensors, False, core.CPUPlace())
        self.weights = {name: np.array(tensor) for name, tensor in zip(names, tensors)}
        self.sites, self.probes = self.survey()

    @contextmanager
    def before(self, op: Any) -> Iterator[None]:
        """Where new ops go."""
        with paddle.static.program_guard(self.program, paddle.static.Program()):
            paddle.pir.set_insertion_point(op)
            yield

    def after(self, op: Any) -> AbstractContextManager[None]:
        ops = self.program.global_block().ops
        return self.before(ops[ops.index(op) + 1])

    def substitute(self, old: Any, new: Any) -> None:
        """For all readers but the op that makes `new` of it."""
        old.replace_all_uses_with(new)
        new.get_defining_op().operand(0).set_source(old)
        for site in self.sites:
            site.x = new if site.x.is_same(old) else site.x
        self.probes = [new if each.is_same(old) else each for each in self.probes]

    def named(self, *names: str) -> list[Any]:
        return [op for op in self.program.global_block().ops if op.name() in names]

    def weight_names(self) -> list[str]:
        """In the order of their file. An RNN's state for dropout is a parameter that is not saved."""
        return sorted(
            {op.attrs()["parameter_name"] for op in self.named("builtin.parameter") if op.result(0).persistable}
        )

    def layer_of(self, op: Any) -> Layer | None:
        if op.name() not in LAYERS or op.attrs().get("transpose_x") or len(op.operand_source(0).shape) < 2:
            return None
        weights = op.operand_source(1)
        source = weights.get_defining_op()
        while source.name() in RESHAPING:
            source = source.operand_source(0).get_defining_op()
        if source.name() != "builtin.parameter" or not is_float32(weights) or min(weights.shape, default=0) < 1:
            return None
        layer = Layer(op, self.weights[source.attrs()["parameter_name"]].reshape(weights.shape))
        if layer.is_depthwise and layer.weights.shape[:2] != (op.attrs()["groups"], 1):
            return None
        return layer if layer.stored.ndim == (2 if layer.is_product else 4) else None

    def survey(self) -> tuple[list[Site], list[Any]]:
        """Also gives the probes: the floats that layers lead to, where the model gives them out or chooses by them."""
        sites, affected, chosen = ValueDict(), ValueSet(), ValueSet()
        probes: list[Any] = []
        for op in self.program.global_block().ops:
            inputs = [each for operand in op.operands_source() for each in tensors_in(operand)]
            inputs += list(paddle.base.libpaddle.pir.get_used_external_value(op)) if op.blocks() else []
            chooses = op.name() in CHOOSING or any(each in chosen for each in inputs)
            if chooses or op.name() == "pd_op.fetch":
                found = [each for each in inputs if each in affected and is_float32(each)]
                probes += [each for each in found if not any(each.is_same(known) for known in probes)]
            layer = None if chooses else self.layer_of(op)
            if layer and inputs[0] not in sites:
                sites[inputs[0]] = Site(inputs[0])
            if layer and all(each.channel_axis == layer.channel_axis for each in sites[inputs[0]].layers):
                sites[inputs[0]].layers.append(layer)
            if chooses or layer or any(each in affected for each in inputs):
                (chosen if chooses else affected).update(op.results())
        return list(sites.values()), probes

    def constant(self, array: Array) -> Any:
        name = next(each for i in count(len(self.weights)) if (each := f"quantized_{i}") not in self.weights)
        self.weights[name] = np.ascontiguousarray(array)
        return paddle.pir.core.create_parameter(
            str(array.dtype), array.shape, name, initializer=paddle.nn.initializer.Constant(0), trainable=False
        )

    def give_out(self, values: list[Any]) -> list[str]:
        """Returns their names. The other outputs stay, as a predictor fails on an input that nothing reads."""
        outputs, names = self.named("pd_op.fetch"), [f"probe_{i}" for i in range(len(values))]
        with self.before(outputs[-1]):
            for i, (value, name) in enumerate(zip(values, names)):
                paddle._pir_ops.fetch(value, name, len(outputs) + i)
        return names

    def save(self, file: Path) -> None:
        for op in reversed(self.named("builtin.parameter", *RESHAPING)):
            if all(each.use_empty() for each in op.results()):
                op.erase()
        names = self.weight_names()
        tensors = [on_host(self.weights[name]) for name in names]
        core.serialize_pir_program(self.program, str(file))
        core.save_combine_func(tensors, names, str(file.with_suffix(".pdiparams")), True, False, False)
