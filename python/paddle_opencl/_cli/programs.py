"""Runs what a user names on the command line: a script, or a saved model on made-up inputs."""

from __future__ import annotations

import re
import runpy
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import paddle

from paddle_opencl._adapters._patching import device_count
from paddle_opencl._cli.saved_model import SavedModel


def run_script(script: Path, arguments: list[str]) -> None:
    sys.argv = [str(script), *arguments]
    sys.path[0] = str(script.resolve().parent)
    paddle.set_device("opencl")
    runpy.run_path(str(script), run_name="__main__")


def shape_for(name: str, declared: list[int], typed: str | None, guess: int) -> list[int]:
    """A batch that is left open is 1."""
    if typed is None:
        if not guess and min(declared[1:], default=0) < 0:
            sys.exit(f"Input {name} has the open shape {declared}. Give each input's shape, such as 1,3,640,640")
        return [size if size >= 0 else guess if axis and guess else 1 for axis, size in enumerate(declared)]
    words = re.findall(r"[^\s,xX\u00d7*()\[\]]+", typed)
    if not all(word.isdecimal() and int(word) > 0 for word in words):
        sys.exit(f"'{typed}' is not a shape, such as 1,3,640,640")
    shape = list(map(int, words))
    if len(shape) != len(declared) or any(fixed not in (-1, size) for fixed, size in zip(declared, shape)):
        sys.exit(f"Input {name} has the shape {declared}, which {shape} does not fit")
    return shape


def example(shape: list[int], dtype: str) -> paddle.Tensor:
    """Integers are 0 or 1, so they are valid as indices and as masks."""
    values = np.random.default_rng(0).random(shape, "float32")
    return paddle.to_tensor(values if "float" in dtype else values.round(), place="cpu").astype(dtype)


def model_runner(model: SavedModel, typed_shapes: list[str], guesses: Sequence[int]) -> Callable[[], None]:
    """Checks the shapes first. Without any, open axes take each of `guesses` that the model accepts."""
    program, declared = model.program, model.inputs()
    if typed_shapes and len(typed_shapes) != len(declared):
        sys.exit(f"Give one shape for each input of {program}, in this order: {', '.join(declared)}")
    typed = dict(zip(declared, typed_shapes))
    trials: list[dict[str, list[int]]] = []
    for guess in guesses or [0]:
        shapes = {name: shape_for(name, shape, typed.get(name), guess) for name, (shape, _) in declared.items()}
        trials += [] if shapes in trials else [shapes]

    def run() -> None:
        for device in range(device_count()):
            predictor = model.predictor(device)
            place = paddle.CustomPlace("opencl", device)
            errors = []
            for shapes in trials:
                names = predictor.get_input_names()
                try:
                    predictor.run([example(shapes[name], declared[name][1]).to(place) for name in names])
                    paddle.device.synchronize(place)
                except (IndexError, RuntimeError, ValueError) as error:
                    errors.append(error)
            if len(errors) == len(trials):
                sys.exit(f"{errors[0]}\n{program} does not run on inputs of {trials[0]}. Give each input's shape")

    return run


def runner(program: Path, arguments: list[str], guesses: Sequence[int] = ()) -> Callable[[], None]:
    if program.suffix != ".py":
        return model_runner(SavedModel.find(program), arguments, guesses)
    if not program.is_file():
        sys.exit(f"There is no script at {program}")
    return partial(run_script, program, arguments)
