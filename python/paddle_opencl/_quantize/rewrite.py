"""Writes a site's levels and weights into its model, as Paddle's own ops."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import paddle

from paddle_opencl._quantize.levels import BOTTOM, TOP, Levels, Plan, Weights, largest_of_each
from paddle_opencl._quantize.model import Layer, Model, Site

# Readers that fuse, and can take the levels for the activation. It is then stored only in 8 bits.
FUSING = {"pd_op.add", "pd_op.multiply"}
# Fewer weights take little room, and each matters more.
LEAST_NARROWED = 4096


def zeros_of(model: Model, site: Site, levels: Levels) -> Any:
    """Unlike a `scale` op, a sum with these takes only one of a fused op's operands."""
    return model.constant(site.layers[0].by_channel(levels.zeros))


def rounded(model: Model, site: Site, levels: Levels) -> Any:
    gains = model.constant(site.layers[0].by_channel(1 / levels.steps))
    return paddle.clip(paddle.round(site.x * gains + zeros_of(model, site, levels)), BOTTOM, TOP)


def in_int8(model: Model, layer: Layer, weights: Weights) -> Any:
    shape = [-1 if axis == layer.output_axis else 1 for axis in range(layer.stored.ndim)]
    return model.constant(layer.as_stored(weights.levels)).astype("float32") * model.constant(
        weights.steps.reshape(shape)
    )


def in_float16(model: Model, layer: Layer) -> Any:
    """Weights that would lose more than its digits stay as they are."""
    if layer.is_depthwise or layer.stored.size < LEAST_NARROWED:
        return layer.op.operand_source(1)
    with np.errstate(over="ignore"):
        narrow = layer.stored.astype("float16")
    errors = np.abs(Layer(layer.op, narrow).weights - layer.weights) / largest_of_each(layer.weights)
    return model.constant(narrow).astype("float32") if errors.max() < 2**-9 else layer.op.operand_source(1)


def uses_of(site: Site) -> list[Any]:
    """The operands through which ops other than its layers read the activation, if all of those fuse."""
    ops = [op for op in site.x.all_used_ops() if not any(op == layer.op for layer in site.layers)]
    if any(op.name() not in FUSING or op.get_parent_block() != site.layers[0].op.get_parent_block() for op in ops):
        return []
    return [operand for op in ops for operand in op.operands() if operand.source().is_same(site.x)]


def quantize_site(model: Model, site: Site, plan: Plan, gate: Any = None) -> None:
    """With a `gate` of 0 in place of 1, the model computes as after `spare_site`."""

    def gated(quantized: Any, spared: Callable[[], Any]) -> Any:
        return quantized if gate is None else quantized * gate + spared() * (1 - gate)

    levels, others = plan.levels, uses_of(site)
    with model.after(site.x.get_defining_op()):
        nearest = rounded(model, site, levels)
        for operand in others:  # each has ops of its own, which then fuse into it
            steps = model.constant(site.layers[0].by_channel(levels.steps))
            operand.set_source(gated((nearest - zeros_of(model, site, levels)) * steps, lambda: site.x))
        x = gated(paddle.scale(nearest, 1.0, -levels.padding), lambda: site.x)
    for layer, weights in zip(site.layers, plan.weights):
        with model.before(layer.op):
            layer.op.operand(1).set_source(gated(in_int8(model, layer, weights), partial(in_float16, model, layer)))
            layer.op.operand(0).set_source(x)
        with model.after(layer.op):
            sums, bias = layer.op.result(0), model.constant(layer.by_channel(weights.bias))
            model.substitute(sums, sums + (bias if gate is None else bias * gate))


def spare_site(model: Model, site: Site) -> None:
    for layer in site.layers:
        with model.before(layer.op):
            layer.op.operand(1).set_source(in_float16(model, layer))
