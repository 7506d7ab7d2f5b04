"""`python -m paddle_opencl quantize MODEL SAMPLES`: writes a copy of a model whose layers compute in int8."""

from __future__ import annotations

import re
import shutil
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import paddle

from paddle_opencl._adapters._patching import device_count
from paddle_opencl._cli.saved_model import SavedModel
from paddle_opencl._pdmodel.program import Program
from paddle_opencl._quantize.model import Model
from paddle_opencl._quantize.samples import Sample, read_samples
from paddle_opencl._quantize.search import Search, runner

# They leave only Paddle's own ops.
PLAIN_PASSES = ["opencl_drop_identities_pass", "opencl_fold_constants_pass"]
# Paddle's own ops for it, and the names of the weights that this command writes.
QUANTIZED = re.compile(r'quantize_linear|fake_(channel_wise_)?quantize|"quantized_\d+"')
SETTINGS = ("*.yml", "*.yaml")  # that PaddleX and the suites read beside a model


def is_quantized(model: SavedModel) -> bool:
    if model.program.suffix == ".json":
        return bool(QUANTIZED.search(model.program.read_text("utf-8")))
    return any(QUANTIZED.search(op.kind) for op in Program(model.program.read_bytes()).ops())


def simplified(model: SavedModel, folder: Path) -> Path:
    """In the new format, with batch norm folded into the weights."""
    config = model.config()
    config.enable_custom_device("opencl")
    config.enable_custom_passes(PLAIN_PASSES, True)
    config.set_optim_cache_dir(str(folder))
    config.enable_save_optim_model(True)
    config.disable_glog_info()
    paddle.inference.create_predictor(config)
    if not (file := folder / "_optimized.json").exists():
        sys.exit(f"{model.program} has ops that keep their meaning only in the old IR. Export it as .json.")
    return file


def seconds(models: list[SavedModel], sample: Sample) -> list[float]:
    """The median of runs that take turns."""
    runs, times = [runner(each.predictor()) for each in models], []
    for run in runs * 11:
        start = time.perf_counter()
        run(sample)
        times.append(time.perf_counter() - start)
    return [median(times[len(runs) + i :: len(runs)]) for i in range(len(runs))]


def megabytes(model: SavedModel) -> float:
    config = model.config()
    files = Path(config.model_dir()).iterdir() if config.model_dir() else [model.program, Path(config.params_file())]
    return sum(file.stat().st_size for file in files) / 1e6


def quantize(path: Path, folder: Path, output: Path | None, most_error: float) -> None:
    if not 0 < most_error < 1:
        sys.exit(f"--error is a share between 0 and 1, such as 0.05, but is {most_error}")
    if not device_count():
        sys.exit("There is no OpenCL device to calibrate on. Run `python -m paddle_opencl` for help.")
    original = SavedModel.find(path)
    home = original.program.parent.resolve()
    output = output or home.with_name(f"{home.name}_int8")
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        sys.exit(f"{output} is there already, and nothing is overwritten. Name a new folder with --output.")
    samples = read_samples(folder, original.inputs())
    if is_quantized(original):
        sys.exit(f"{original.program} is quantised already, and runs in int8 as it is.")
    result = SavedModel(output / f"{original.program.stem}.json")
    with TemporaryDirectory() as scratch, paddle.pir_utils.IrGuard():
        try:
            file = simplified(original, Path(scratch))
            if not (model := Model(file)).sites:
                sys.exit(f"{original.program} has no convolution or product with float32 weights to quantise.")
            if not model.probes:
                sys.exit(f"{original.program} gives out no float32 result, by which to measure the error.")
            layers = [len(site.layers) for site in model.sites]
            search = Search(file, samples, lambda trial: SavedModel(trial).predictor())
        except (OSError, RuntimeError, ValueError) as error:
            sys.exit(f"{original.program} cannot be calibrated: {error}")
        spared, error_found = search.choose(most_error)
        if len(spared) == len(layers):
            sys.exit(f"No layer can be in int8 within {most_error:.2%}. Give more samples, or raise --error.")
        try:
            output.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            sys.exit(f"{output} cannot be made: {error.strerror}. Name another folder with --output.")
        search.quantized(spared).save(result.program)
    for settings in (each for pattern in SETTINGS for each in home.glob(pattern)):
        shutil.copy(settings, output)
    wide, share = sum(layers[site] for site in spared), 1 - search.work[spared].sum() / search.work.sum()
    before, after = seconds([original, result], samples[0])
    print(f"Wrote {result.program}")
    print(f"Layers: {sum(layers) - wide} in int8, with {share:.0%} of the work; {wide} in 16 bits")
    print(f"Error:  {error_found:.2%} on {len(search.held_out)} samples that calibration has not seen")
    print(f"Size:   {megabytes(result):.1f} MB, from {megabytes(original):.1f}")
    print(f"Time:   {after * 1e3:.1f} ms for a sample, from {before * 1e3:.1f}")
