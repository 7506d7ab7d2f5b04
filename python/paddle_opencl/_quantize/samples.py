"""Reads the arrays on which a model is calibrated."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Sample = dict[str, Array]
Inputs = dict[str, tuple[list[int], str]]  # with their shapes and dtypes

LEAST = 8


def arrays_in(file: Path, inputs: Inputs) -> Sample:
    loaded = np.load(file)
    arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    if len(arrays) == len(inputs) == 1:
        return dict(zip(inputs, arrays.values()))
    if arrays.keys() != inputs.keys():
        raise ValueError(f"the model needs an .npz file with the arrays {', '.join(inputs)}")
    return arrays


def fitted(array: Array, name: str, shape: list[int], dtype: str) -> Array:
    """A single sample may lack the batch's axis."""
    batch = array[None] if array.ndim == len(shape) - 1 else array
    if batch.ndim != len(shape) or not batch.size or any(n not in (-1, m) for n, m in zip(shape, batch.shape)):
        raise ValueError(f"{name} has the shape {list(array.shape)}, but the model takes {list(shape)}")
    if np.issubdtype(batch.dtype, np.floating) != np.issubdtype(dtype, np.floating) or batch.dtype.kind not in "biuf":
        raise ValueError(f"{name} is {batch.dtype}, but the model takes {dtype}. Save what the model is really given")
    batch = np.ascontiguousarray(batch, dtype)
    if not np.isfinite(batch).all():
        raise ValueError(f"{name} holds NaN or infinity")
    return batch


def one_by_one(batch: Sample, inputs: Inputs) -> list[Sample]:
    """Unless the model fixes the batch's size."""
    sizes = {len(batch[name]) if shape[:1] == [-1] else None for name, (shape, _) in inputs.items()}
    if len(sizes) > 1 or (size := sizes.pop()) is None:
        return [batch]
    return [{name: array[i : i + 1] for name, array in batch.items()} for i in range(size)]


def read_samples(folder: Path, inputs: Inputs) -> list[Sample]:
    if not folder.is_dir():
        sys.exit(f"{folder} is not a folder. The samples are a folder of .npy or .npz files.")
    samples = []
    for file in sorted(folder.iterdir()):
        if file.suffix.lower() not in (".npy", ".npz") or file.name.startswith("."):
            continue
        try:
            batch = {name: fitted(array, name, *inputs[name]) for name, array in arrays_in(file, inputs).items()}
        except (BadZipFile, EOFError, OSError, ValueError) as error:
            sys.exit(f"{file} is no sample: {error}")
        samples += one_by_one(batch, inputs)
    if len(samples) < LEAST:
        sys.exit(f"{folder} has {len(samples)} samples in .npy or .npz files, but calibration needs at least {LEAST}.")
    return samples
