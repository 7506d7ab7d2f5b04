"""Calibrates a model, measures the harm of quantising each site, and finds the fewest to spare."""

from __future__ import annotations

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from tqdm import tqdm

from paddle_opencl._quantize.levels import Seen, quantize_site, spare_site
from paddle_opencl._quantize.model import Model
from paddle_opencl._quantize.samples import Array, Sample

Run = Callable[[Sample], list[Array]]
GATES = "quantization_gates"
SAMPLES_FOR_HARM = 4


def runner(predictor: Any, outputs: list[str] | None = None) -> Run:
    def run(sample: Sample) -> list[Array]:
        for name in predictor.get_input_names():
            predictor.get_input_handle(name).copy_from_cpu(sample[name])
        predictor.run()
        return [predictor.get_output_handle(name).copy_to_cpu() for name in outputs or predictor.get_output_names()]

    return run


def error_of(found: list[list[Array]], exact: list[list[Array]]) -> float:
    """Of the worst probe: the norm of its errors on all samples, over that of its values."""
    errors = []
    for ours, theirs in zip(zip(*found), zip(*exact)):
        wrong, whole = (np.concatenate(arrays, None, dtype="float64") for arrays in (ours, theirs))
        counts = np.isfinite(whole)
        errors.append(np.linalg.norm(wrong[counts] - whole[counts]) / (np.linalg.norm(whole[counts]) + 1e-30))
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))


class Search:
    """A quarter of the samples take no part in calibration, and judge the result."""

    def __init__(self, file: Path, samples: list[Sample], open_model: Callable[[Path], Any]) -> None:
        self.file, self.open_model = file, open_model
        self.held_out = samples[3::4]
        known = [each for i, each in enumerate(samples) if i % 4 != 3]
        self.seen, self.work = self.calibrate(known)
        self.for_harm = known[:: max(len(known) // SAMPLES_FOR_HARM, 1)][:SAMPLES_FOR_HARM]
        exact = self.probing(Model(file))
        self.exact, self.exact_for_harm = ([exact(each) for each in part] for part in (self.held_out, self.for_harm))

    def running(self, model: Model, outputs: list[Any]) -> Run:
        names = model.give_out(outputs)
        model.save(trial := self.file.with_name("trial.json"))
        return runner(self.open_model(trial), names)

    def probing(self, model: Model) -> Run:
        return self.running(model, model.probes)

    def calibrate(self, samples: list[Sample]) -> tuple[list[Seen], Array]:
        """Also gives each site's multiply-adds."""
        model, outputs = Model(self.file), []
        for site in model.sites:
            rank = len(site.x.shape)
            axes = [axis for axis in range(rank) if axis != site.layers[0].channel_axis % rank]
            with model.after(site.layers[-1].op):
                sizes = paddle.stack([layer.op.result(0).numel() * layer.weights[0].size for layer in site.layers])
                outputs += [site.x.min(axes), site.x.max(axes), site.x.mean(axes), sizes.sum()]
        run = self.running(model, outputs)
        rows = [np.array(each) for each in zip(*map(run, tqdm(samples, "Calibrating", disable=None, unit="sample")))]
        if not all(np.isfinite(each).all() for each in rows):
            raise ValueError("the model computes NaN or infinity on some of the samples")
        return list(map(Seen, rows[::4], rows[1::4], rows[2::4])), np.array([each.mean() for each in rows[3::4]])

    def quantized(self, spared: Collection[int]) -> Model:
        model = Model(self.file)
        for i, site in enumerate(model.sites):
            if i in spared:
                spare_site(model, site)
            else:
                quantize_site(model, site, self.seen[i])
        return model

    def gated(self) -> Callable[[Collection[int], list[Sample]], list[list[Array]]]:
        """One model that runs with any sites in int8, so that a trial compiles nothing."""
        model = Model(self.file)
        with model.before(model.program.global_block().ops[0]):
            gates = paddle.static.data(GATES, [len(model.sites)])
            switches = [gates[i : i + 1] for i in range(len(model.sites))]
        for site, seen, gate in zip(model.sites, self.seen, switches):
            quantize_site(model, site, seen, gate)
        run = self.probing(model)

        def trial(sites: Collection[int], samples: list[Sample]) -> list[list[Array]]:
            on = np.isin(np.arange(len(switches)), list(sites)).astype("float32")
            return [run(each | {GATES: on}) for each in samples]

        return trial

    def choose(self, most_error: float) -> tuple[list[int], float]:
        """The sites to spare, and the error then. That is above `most_error` only if all are spared."""
        trial, sites = self.gated(), range(len(self.seen))
        harms = np.array(
            [
                error_of(trial([site], self.for_harm), self.exact_for_harm)
                for site in tqdm(sites, "Measuring each layer's harm", disable=None, unit="layer")
            ]
        )
        # Squared errors add up, so these harm the most for the work that they would save.
        order = np.argsort(-(harms**2) / np.maximum(self.work, 1), kind="stable").tolist()
        low, high = 0, len(order)
        with tqdm(desc="Choosing", total=high.bit_length(), disable=None, unit="trial") as bar:
            while low < high:
                middle = (low + high) // 2
                holds = error_of(trial(order[middle:], self.held_out), self.exact) <= most_error
                low, high = (low, middle) if holds else (middle + 1, high)
                bar.update()
        while True:  # the real kernels round some ties the other way
            run = self.probing(self.quantized(order[:low]))
            error = error_of([run(each) for each in self.held_out], self.exact)
            if error <= most_error or low == len(order):
                return order[:low], error
            low += 1
