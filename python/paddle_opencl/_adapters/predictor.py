"""Paddle runs a `.pdmodel` in its old IR, which has none of our passes, or else translates it whatever that loses. Here
it goes to the new IR if it keeps its meaning there. And a new predictor starts to build its programs at once."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import paddle
from paddle.inference import Config

from paddle_opencl import _native
from paddle_opencl._adapters._patching import DEVICE, Function, wraps
from paddle_opencl._pdmodel.program import Program
from paddle_opencl._pdmodel.survivors import survives
from paddle_opencl._pdmodel.upgrade import fill_in, upgrade

# For axes that a model leaves open: a picture, or else a line of text.
GUESSES = ((160, 160), (48, 320))
ERRORS_ONLY = 2
# The predictors that run an old model in the new IR, each with what makes another.
translated: weakref.WeakKeyDictionary[Any, Function] = weakref.WeakKeyDictionary()


@contextmanager
def without_warnings() -> Iterator[None]:
    level = ctypes.c_int.in_dll(ctypes.CDLL(paddle.base.libpaddle.__file__), "_ZN3fLI17FLAGS_minloglevelE")
    before, level.value = level.value, max(level.value, ERRORS_ONLY)
    try:
        yield
    finally:
        level.value = before


def is_cold() -> bool:
    """Otherwise the cache may well have all, and a rehearsal would only take time."""
    folder, builds = _native.cache_folder(), int(_native.table("counters")[0][0])
    return builds > 0 or not (folder and any(folder.glob("*.program-v1")))


def rehearse(predictor: Any, device: int) -> bool:
    """Returns whether the first guess did. After an error the predictor is not to be trusted."""
    for guess in GUESSES:
        with suppress(Exception), without_warnings():
            try:
                if _native.table("rehearse_next", device, *guess):
                    predictor.run()
                return guess is GUESSES[0]
            finally:
                _native.table("rehearse_next", -1, 0, 0)
    return False


@dataclass
class Choices:
    """What a Config was told, and does not tell."""

    device: int | None = None
    new_ir: bool = True
    new_executor: bool = True
    has_cache_folder: bool = False
    buffer: bytes = b""
    kept_wide: tuple[str, ...] = ()


def old_program(config: Any, choices: Choices) -> Program | None:
    """None for the new format, and for a file on which Paddle has its own error."""
    with suppress(OSError, ValueError):
        if config.model_from_memory():
            return Program(choices.buffer)
        if folder := config.model_dir():
            return None if Path(folder, "__model__.json").exists() else Program(Path(folder, "__model__").read_bytes())
        if not config.prog_file().endswith(".json"):
            return Program(Path(config.prog_file()).read_bytes())
    return None


@contextmanager
def holding(program: Program, given: Any, choices: Choices) -> Iterator[Any]:
    """A copy of the Config, with this program in place of its own."""
    config, serialized = Config(given), program.desc.SerializeToString()
    if config.model_from_memory():
        config.set_prog_file(serialized)
        yield config
        return
    home = Path(config.model_dir() or Path(config.prog_file()).parent).absolute()
    if not choices.has_cache_folder:
        config.set_optim_cache_dir(str(home))
    with TemporaryDirectory() as folder:
        file = Path(folder, "__model__")
        file.write_bytes(serialized)
        if config.model_dir():
            for weight in home.iterdir():
                if weight.name != file.name:
                    Path(folder, weight.name).symlink_to(weight)
            config.set_model(folder)
        else:
            config.set_prog_file(str(file))
        yield config


def in_new_ir(given: Any) -> Any:
    config = Config(given)
    config.enable_new_ir()
    config.enable_new_executor()
    return config


def in_old_ir(given: Any, choices: Choices) -> Any:
    config = Config(given)
    config.enable_new_ir(False)
    # Paddle leaves its scales in float32, and takes the result of int8 weights for a narrow one all the same.
    config.exp_disable_mixed_precision_ops({"dequantize_linear", *choices.kept_wide})
    return config


def rehearsed(create: Function, config: Any, device: int) -> Any:
    predictor = create(Config(config))
    if is_cold() and not rehearse(predictor, device):
        del predictor
        return create(Config(config))
    return predictor


def apply() -> None:
    told: weakref.WeakKeyDictionary[Any, Choices] = weakref.WeakKeyDictionary()

    def note(method: str, read: Function) -> None:
        @wraps(Config, method)
        def noting(original: Function, self: Any, *args: Any, **kwargs: Any) -> None:
            original(self, *args, **kwargs)
            told[self] = replace(told.get(self, Choices()), **read(*args, **kwargs))

    def device(device_type: str, device_id: int = 0, precision: Any = None) -> dict[str, Any]:
        return {"device": device_id if device_type == DEVICE else None}

    note(
        "__init__",
        lambda *args: vars(told[args[0]]) if args and isinstance(args[0], Config) and args[0] in told else {},
    )
    note("enable_custom_device", device)
    note("enable_new_ir", lambda x=True: {"new_ir": x})
    note("enable_new_executor", lambda x=True: {"new_executor": x})
    note("set_optim_cache_dir", lambda folder: {"has_cache_folder": bool(folder)})
    note("exp_disable_mixed_precision_ops", lambda ops: {"kept_wide": tuple(ops)})
    note(
        "set_model_buffer", lambda text, size, *_: {"buffer": (text.encode() if isinstance(text, str) else text)[:size]}
    )

    @wraps(paddle.inference, "create_predictor")
    def create_predictor(original: Function, config: Any) -> Any:
        choices = told.get(config, Choices())
        if choices.device is None:
            return original(config)
        program = old_program(config, choices)
        if program is None:
            return rehearsed(original, config, choices.device)
        wanted = choices.new_ir and choices.new_executor
        (upgrade if wanted else fill_in)(program)
        with holding(program, config, choices) as ready:
            if wanted and survives(program):
                with suppress(
                    RuntimeError, SystemError, ValueError
                ):  # the translator wants outputs that a file may lack
                    predictor, spare = rehearsed(original, in_new_ir(ready), choices.device), Config(config)
                    translated[predictor] = lambda: create_predictor(original, spare)
                    return predictor
            return original(in_old_ir(ready, choices))

    @wraps(paddle.inference.Predictor, "clone")
    def clone(original: Function, self: Any, *args: Any) -> Any:
        """Paddle would run the passes again on the weights that the two share, and free some."""
        return translated[self]() if self in translated else original(self, *args)

    @wraps(paddle.inference.PredictorPool, "__init__")
    def pool(original: Function, self: Any, config: Any, size: int) -> None:
        """Its predictors are Paddle's own clones."""
        choices = told.get(config, Choices())
        if choices.device is None or (program := old_program(config, choices)) is None:
            original(self, config, size)
            return
        upgrade(program)
        with holding(program, config, choices) as ready:
            original(self, in_old_ir(ready, choices), size)
