"""Measures the harm of quantising each site of a model, and finds those to spare."""

from __future__ import annotations

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from tqdm import tqdm

from paddle_opencl._quantize.calibration import Run, calibrate
from paddle_opencl._quantize.levels import plan_for
from paddle_opencl._quantize.model import Model
from paddle_opencl._quantize.rewrite import quantize_site, spare_site
from paddle_opencl._quantize.samples import Array, Sample

GATES = "quantization_gates"
SAMPLES_FOR_HARM = 4
MOST_UNFAIR = 2  # a site that does more times its share of harm saves too little to be worth the risk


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
        seen, self.work = calibrate(Model(file), known, self.running)
        model = Model(file)
        self.sizes = np.array([sum(layer.stored.size for layer in site.layers) for site in model.sites])
        self.plans = list(map(plan_for, model.sites, seen))
        self.for_harm = known[:: max(len(known) // SAMPLES_FOR_HARM, 1)][:SAMPLES_FOR_HARM]
        exact = self.probing(model)
        self.exact = [exact(each) for each in self.held_out]

    def running(self, model: Model, outputs: list[Any]) -> Run:
        names = model.give_out(outputs)
        model.save(trial := self.file.with_name("trial.json"))
        return runner(self.open_model(trial), names)

    def probing(self, model: Model) -> Run:
        return self.running(model, model.probes)

    def quantized(self, spared: Collection[int]) -> Model:
        model = Model(self.file)
        for i, site in enumerate(model.sites):
            if i in spared:
                spare_site(model, site)
            else:
                quantize_site(model, site, self.plans[i])
        return model

    def gated(self) -> Callable[[Collection[int], list[Sample]], list[list[Array]]]:
        """One model that runs with any sites in int8, so that a trial compiles nothing."""
        model = Model(self.file)
        with model.before(model.program.global_block().ops[0]):
            gates = paddle.static.data(GATES, [len(model.sites)])
            switches = [gates[i : i + 1] for i in range(len(model.sites))]
        for site, plan, gate in zip(model.sites, self.plans, switches):
            quantize_site(model, site, plan, gate)
        run = self.probing(model)

        def trial(sites: Collection[int], samples: list[Sample]) -> list[list[Array]]:
            on = np.isin(np.arange(len(switches)), list(sites)).astype("float32")
            return [run(each | {GATES: on}) for each in samples]

        return trial

    def choose(self, most_error: float) -> tuple[list[int], float]:
        """The sites to spare, and the error then. That is above `most_error` only if all are spared."""
        trial, sites = self.gated(), range(len(self.plans))
        unharmed = trial([], self.for_harm)  # or the error of the float16 weights would count for every site
        harms = np.array(
            [
                error_of(trial([site], self.for_harm), unharmed)
                for site in tqdm(sites, "Measuring each layer's harm", disable=None, unit="layer")
            ]
        )
        # Squared errors add up, so with this on each site the whole would be just `most_error`.
        fair = most_error * np.sqrt(np.maximum(self.work / self.work.sum(), self.sizes / self.sizes.sum()))
        order = np.argsort(-harms / fair, kind="stable").tolist()
        least = min(int((harms > MOST_UNFAIR * fair).sum()), len(order) - 1)
        # One close decision can raise the error, so it does not fall steadily enough for a bisection.
        for count in tqdm(range(least, len(order)), "Choosing", disable=None, unit="trial", leave=False):
            if error_of(trial(order[count:], self.held_out), self.exact) > most_error:
                continue
            run = self.probing(self.quantized(order[:count]))  # the real kernels round some ties the other way
            if (error := error_of([run(each) for each in self.held_out], self.exact)) <= most_error:
                return order[:count], error
        return order, np.inf
