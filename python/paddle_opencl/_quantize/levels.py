"""Chooses the levels of a site's activation and weights, and writes them into its model."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import paddle

from paddle_opencl._quantize.model import Layer, Model, Site
from paddle_opencl._quantize.samples import Array

BOTTOM, TOP = -128, 127
# Readers that fuse, and can take the levels for the activation. It is then stored only in 8 bits.
FUSING = {"pd_op.add", "pd_op.multiply"}
# A channel that the samples hardly reach may be busy on other inputs.
LEAST_SHARE = 1 / 64


class Seen(NamedTuple):
    """Of each sample, and each channel of an activation."""

    low: Array
    high: Array
    mean: Array


class Levels(NamedTuple):
    """x = (level - zero) * steps, with a step for each channel."""

    steps: Array
    zero: int


def headroom(seen: Seen) -> float:
    """What each channel gets beyond its own range, as a share of the widest one.

    Where channels are far below their peaks on most samples, as in a classifier's last layers, other inputs will raise
    other channels. The power suits ResNet-50 on photographs unlike its samples.
    """
    ranges = np.maximum(seen.high, 0) - np.minimum(seen.low, 0)
    usual = np.median(ranges, 0).sum() / max(ranges.max(0).sum(), np.finfo("float32").tiny)
    return float(1 - usual) ** 3


def levels_for(site: Site, seen: Seen) -> Levels:
    """A channel's step moves into the weights, so the two share the differences in size (Xiao et al., SmoothQuant)."""
    low, high = seen.low.min(0, initial=0), seen.high.max(0, initial=0)
    below = -low.sum() / max((high - low).sum(), np.finfo("float32").tiny)
    zero = int(np.clip(round(BOTTOM + 255 * below), BOTTOM + (below > 0), TOP - 1))
    needed = np.maximum(high / (TOP - zero), -low / max(zero - BOTTOM, 1))
    needed += needed.max() * headroom(seen)
    needed = np.maximum(needed, needed.max() * LEAST_SHARE) if needed.any() else np.ones_like(needed)
    if not (dense := [layer for layer in site.layers if not layer.is_depthwise]):
        return Levels(needed.astype("float32"), zero)
    sizes = np.max([np.abs(relative(layer.weights)).max((0, 2)) for layer in dense], 0)
    balance = np.sqrt(needed / np.maximum(sizes, LEAST_SHARE))
    return Levels((balance * (needed / balance).max()).astype("float32"), zero)


def largest_of_each(weights: Array) -> Array:
    """For each output, and never 0."""
    largest = np.abs(weights).max((1, 2), keepdims=True)
    return np.where(largest > 0, largest, 1)


def largest_pair(weights: Array) -> Array:
    """Of the sums of two neighbours. Without VNNI, x86 takes twice as many bytes at a time if those stay within 128."""
    terms = weights.swapaxes(1, 2).reshape(len(weights), -1)
    pairs = terms[:, : terms.shape[1] // 2 * 2].reshape(len(weights), -1, 2)
    return np.asarray(np.abs(pairs.sum(2)).max(1, initial=0)[:, None, None])


def relative(weights: Array) -> Array:
    return np.asarray(weights / largest_of_each(weights))


def number(model: Model, value: float) -> Any:
    """Unlike a `scale` op, a sum with this takes only one of a fused op's operands."""
    return model.constant(np.array([value], "float32"))


def rounded(model: Model, site: Site, levels: Levels) -> Any:
    gains = model.constant(site.layers[0].by_channel(1 / levels.steps))
    return paddle.clip(paddle.round(site.x * gains + number(model, levels.zero)), BOTTOM, TOP)


def rounded_together(weights: Array) -> Array:
    """Keeps the sum of each window's taps, since neighbouring pixels are alike (Guo et al., SQuant)."""
    below = np.floor(weights)
    raised = np.rint((weights - below).sum(2, keepdims=True))
    return np.asarray(below + ((below - weights).argsort(2).argsort(2) < raised))


def in_int8(model: Model, layer: Layer, levels: Levels, seen: Seen) -> tuple[Any, Any]:
    """The weights that multiply such levels, and a bias that undoes the mean error of their rounding."""
    exact = layer.weights * layer.by_input(levels.steps)
    steps = np.maximum(largest_of_each(exact), 0 if layer.is_depthwise else largest_pair(exact)) / TOP
    steps = np.maximum(steps, np.finfo("float32").tiny).astype("float32")
    whole = rounded_together(np.clip(exact / steps, -TOP, TOP))
    bias = ((exact - whole * steps) * layer.by_input(seen.mean.mean(0) / levels.steps)).sum((1, 2))
    shape = [-1 if axis == layer.output_axis else 1 for axis in range(layer.stored.ndim)]
    stored = model.constant(layer.as_stored(whole).astype("int8"))
    return (
        stored.astype("float32") * model.constant(steps.reshape(shape)),
        model.constant(layer.by_channel(bias.astype("float32"))),
    )


def in_float16(model: Model, layer: Layer) -> Any:
    """Weights that would lose more than its digits stay as they are."""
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


def quantize_site(model: Model, site: Site, seen: Seen, gate: Any = None) -> None:
    """With a `gate` of 0 in place of 1, the model computes as after `spare_site`."""

    def gated(quantized: Any, spared: Callable[[], Any]) -> Any:
        return quantized if gate is None else quantized * gate + spared() * (1 - gate)

    levels, others = levels_for(site, seen), uses_of(site)
    with model.after(site.x.get_defining_op()):
        nearest = rounded(model, site, levels)
        for operand in others:  # each has ops of its own, which then fuse into it
            steps = model.constant(site.layers[0].by_channel(levels.steps))
            operand.set_source(gated((nearest - number(model, levels.zero)) * steps, lambda: site.x))
        x = gated(paddle.scale(nearest, 1.0, -levels.zero), lambda: site.x)
    for layer in site.layers:
        with model.before(layer.op):
            weights, bias = in_int8(model, layer, levels, seen)
            layer.op.operand(1).set_source(gated(weights, partial(in_float16, model, layer)))
            layer.op.operand(0).set_source(x)
        with model.after(layer.op):
            sums = layer.op.result(0)
            corrected = sums + (bias if gate is None else bias * gate)
            model.substitute(sums, corrected)


def spare_site(model: Model, site: Site) -> None:
    for layer in site.layers:
        with model.before(layer.op):
            layer.op.operand(1).set_source(in_float16(model, layer))
