"""Runs a model on the samples, and gathers the statistics of each site's activation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import paddle
from tqdm import tqdm

from paddle_opencl._quantize.model import Model, Site
from paddle_opencl._quantize.samples import Array, Sample

Run = Callable[[Sample], list[Array]]
# A covariance takes the square of the channels in memory, and from few pixels it would mislead.
MOST_CHANNELS = 2048
LEAST_PIXELS, PIXELS_PER_CHANNEL = 1024, 4


class Seen(NamedTuple):
    """Of each sample, and each channel of an activation."""

    low: Array
    high: Array
    mean: Array
    covariance: Array | None  # of the channels, if only pointwise layers read them and the samples have many pixels


class Statistics(NamedTuple):
    """Of one sample, first as values of the graph and then as arrays."""

    low: Any
    high: Any
    mean: Any
    pixels: Any
    work: Any  # the layers' multiply-adds
    scatter: Any  # the sum of the centred pixels' outer products, where it is wanted


def has_covariance(site: Site) -> bool:
    return site.is_pointwise and site.layers[0].channels <= MOST_CHANNELS


def statistics_of(site: Site) -> Statistics:
    x = site.x.moveaxis(site.layers[0].channel_axis, -1).reshape([-1, site.layers[0].channels])
    mean, work = x.mean(0), paddle.stack([layer.op.result(0).numel() * layer.weights[0].size for layer in site.layers])
    scatter = paddle.matmul(x - mean, x - mean, transpose_x=True) if has_covariance(site) else paddle.zeros([1])
    return Statistics(x.min(0), x.max(0), mean, x[:, 0].numel(), work.sum(), scatter)


def summary(site: Site, samples: list[Statistics], scatter: Array) -> Seen:
    low, high, mean, pixels, *_ = (np.array(each) for each in zip(*samples))
    if not has_covariance(site) or pixels.sum() < max(LEAST_PIXELS, PIXELS_PER_CHANNEL * mean.shape[1]):
        return Seen(low, high, mean, None)
    between = np.cov(mean.T, bias=True, fweights=pixels, dtype="float32")
    return Seen(low, high, mean, scatter / np.float32(pixels.sum()) + between)


def calibrate(
    model: Model, samples: list[Sample], running: Callable[[Model, list[Any]], Run]
) -> tuple[list[Seen], Array]:
    """Also gives each site's multiply-adds."""
    outputs: list[Any] = []
    for site in model.sites:
        with model.after(site.layers[-1].op):
            outputs += statistics_of(site)
    run, count = running(model, outputs), len(Statistics._fields)
    by_site: list[list[Statistics]] = [[] for _ in model.sites]
    scatters = [np.zeros(1, "float32")] * len(model.sites)
    for sample in tqdm(samples, "Calibrating", disable=None, unit="sample"):
        arrays = run(sample)
        if not all(np.isfinite(each).all() for each in arrays):
            raise ValueError("the model computes NaN or infinity on some of the samples")
        for i, known in enumerate(by_site):
            found = Statistics(*arrays[i * count : (i + 1) * count])
            scatters[i] = scatters[i] + found.scatter
            known.append(found._replace(scatter=None))
    work = np.array([np.mean([each.work for each in known]) for known in by_site])
    return list(map(summary, model.sites, by_site, scatters)), work
