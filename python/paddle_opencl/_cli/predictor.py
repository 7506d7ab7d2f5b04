"""A predictor for a network in memory, for the tuner and the self-test."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import paddle

from paddle_opencl._cli.saved_model import SavedModel


def predictor_for(layer: paddle.nn.Layer, example: paddle.Tensor) -> Any:
    """On the device of its example input."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        paddle.jit.save(layer.eval(), f"{folder}/net", [paddle.static.InputSpec(example.shape)])
        return SavedModel(Path(folder, "net.json")).predictor(example.place.custom_device_id())
