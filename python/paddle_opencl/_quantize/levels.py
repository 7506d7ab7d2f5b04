"""Chooses the levels of a site's activation and of its layers' weights."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from paddle_opencl._quantize.calibration import Seen
from paddle_opencl._quantize.model import Layer, Site
from paddle_opencl._quantize.samples import Array

BOTTOM, TOP = -128, 127
# A channel that the samples hardly reach may be busy on other inputs.
LEAST_SHARE = 1 / 64
# For the same reason, this share of the mean variance is added to each channel's.
DAMPING = 0.1
# Further headroom for a channel with its own zero. With less, a recogniser that has seen no padding misreads lines.
OWN_HEADROOM = 0.2
TINY = np.finfo("float32").tiny


class Levels(NamedTuple):
    """x = (level - zeros) * steps, with one of each for each channel."""

    steps: Array
    zeros: Array
    padding: int  # the zero that all channels share, or else 0


class Weights(NamedTuple):
    """levels * steps multiplies an activation's levels less their padding, and the bias follows."""

    levels: Array
    steps: Array
    bias: Array


class Plan(NamedTuple):
    levels: Levels
    weights: list[Weights]  # for each layer


def headroom(seen: Seen) -> float:
    """What each channel gets beyond its own range, as a share of the widest one.

    Where channels are far below their peaks on most samples, as in a classifier's last layers, other inputs will raise
    other channels. The power suits ResNet-50 on photographs unlike its samples.
    """
    ranges = np.maximum(seen.high, 0) - np.minimum(seen.low, 0)
    usual = np.median(ranges, 0).sum() / max(ranges.max(0).sum(), TINY)
    return float(1 - usual) ** 3 + (0 if seen.covariance is None else OWN_HEADROOM)


def steps_for(site: Site, seen: Seen, needed: Array) -> Array:
    """A channel's step moves into the weights, so the two share the differences in size (Xiao et al., SmoothQuant)."""
    needed = needed + needed.max() * headroom(seen)
    needed = np.maximum(needed, needed.max() * LEAST_SHARE) if needed.any() else np.ones_like(needed)
    if not (dense := [layer for layer in site.layers if not layer.is_depthwise]):
        return np.asarray(needed, "float32")
    sizes = np.max([np.abs(relative(layer.weights)).max((0, 2)) for layer in dense], 0)
    share = 0.5 if seen.covariance is None else 0.75  # the weights bear more where they are rounded in turn
    balance = needed**share / np.maximum(sizes, LEAST_SHARE) ** (1 - share)
    return np.asarray(balance * (needed / balance).max(), "float32")


def levels_for(site: Site, seen: Seen) -> Levels:
    low, high = seen.low.min(0, initial=0), seen.high.max(0, initial=0)
    below = -low.sum() / max((high - low).sum(), TINY)
    if seen.covariance is not None:
        steps = steps_for(site, seen, (high - low) / (TOP - BOTTOM))
        unused = TOP - BOTTOM - (high - low) / steps
        return Levels(steps, np.rint(BOTTOM - low / steps + unused * below).astype("float32"), 0)
    zero = int(np.clip(round(BOTTOM + 255 * below), BOTTOM + (below > 0), TOP - 1))
    steps = steps_for(site, seen, np.maximum(high / (TOP - zero), -low / max(zero - BOTTOM, 1)))
    return Levels(steps, np.full_like(steps, zero), zero)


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


def rounded_together(weights: Array) -> Array:
    """Keeps the sum of each window's taps, since neighbouring pixels are alike (Guo et al., SQuant)."""
    below = np.floor(weights)
    raised = np.rint((weights - below).sum(2, keepdims=True))
    return np.asarray(below + ((below - weights).argsort(2).argsort(2) < raised))


def rounded_in_turn(weights: Array, covariance: Array) -> Array:
    """Has the inputs that are still to come make up for each one's error (Frantar et al., GPTQ). Of [out, in]."""
    variances = covariance.diagonal()
    order = np.argsort(-variances, kind="stable")
    damped = covariance + np.eye(len(order)) * (DAMPING * variances.mean() + 1 / 12)  # levels' own rounding
    factor = np.linalg.cholesky(damped[np.ix_(order[::-1], order[::-1])])[::-1, ::-1]
    feedback = np.ascontiguousarray((factor / factor.diagonal()).T, "float32")
    errors, whole = np.zeros(weights.T.shape, "float32"), np.zeros((len(order) + 1, len(weights)), "float32")
    for turn, i in enumerate(order):
        wanted, neighbour = np.rint(weights[:, i] + feedback[turn, :turn] @ errors[:turn]), whole[i ^ 1]
        whole[i] = wanted.clip(-128 - neighbour, 128 - neighbour).clip(-TOP, TOP)  # see largest_pair
        errors[turn] = weights[:, i] - whole[i]
    return whole[:-1].T


def weights_for(layer: Layer, levels: Levels, seen: Seen) -> Weights:
    """The bias takes out the zeros, and undoes the mean error of the weights' rounding."""
    exact = layer.weights * layer.by_input(levels.steps)
    steps = np.maximum(largest_of_each(exact), 0 if layer.is_depthwise else largest_pair(exact)) / TOP
    steps = np.maximum(steps, TINY).astype("float32")
    scaled = np.clip(exact / steps, -TOP, TOP)
    if seen.covariance is None:
        whole = rounded_together(scaled)
    else:
        in_levels = seen.covariance.astype("float64") / levels.steps / levels.steps[:, None]
        whole = rounded_in_turn(scaled[..., 0], in_levels)[..., None]
    restored = whole * steps.astype("float64")
    drift = (exact - restored) * layer.by_input(seen.mean.mean(0) / levels.steps)
    bias = (drift - restored * layer.by_input(levels.zeros - levels.padding)).sum((1, 2))
    return Weights(whole.astype("int8"), steps, bias.astype("float32"))


def plan_for(site: Site, seen: Seen) -> Plan:
    levels = levels_for(site, seen)
    return Plan(levels, [weights_for(layer, levels, seen) for layer in site.layers])
