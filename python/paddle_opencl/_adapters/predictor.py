"""Paddle runs a `.pdmodel` in its old IR, which has none of our passes, or else translates it whatever that loses. Here
it goes to the new IR if it keeps its meaning there."""

from __future__ import annotations

import re
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import Any

import paddle
from paddle.inference import Config, PrecisionType

from paddle_opencl._adapters._patching import DEVICE, Function, wraps
from paddle_opencl._adapters.fused_layers import LAYERS, expand_all
from paddle_opencl._adapters.gpu_predictor import granted
from paddle_opencl._pdmodel.program import Program
from paddle_opencl._pdmodel.survivors import survives
from paddle_opencl._pdmodel.upgrade import fill_in, upgrade

# How a file names such an op.
FUSED_LAYER = re.compile("|".join(name.replace("pd_op.", r'"1\.') + '"' for name in LAYERS).encode())
PRECISION_PASSES = {PrecisionType.Half: "opencl_float16_pass", PrecisionType.Bfloat16: "opencl_bfloat16_pass"}
# The predictors that run an old model in the new IR, each with what makes another.
translated: weakref.WeakKeyDictionary[Any, Function] = weakref.WeakKeyDictionary()


@dataclass
class Choices:
    """What a Config was told, and does not tell."""

    device: int | None = None
    precision: Any = None
    passes: tuple[str, ...] = ()
    has_only_those: bool = False
    new_ir: bool = True
    new_executor: bool = True
    cache_folder: str = ""
    saves: bool = False
    loads_saved: bool = False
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


def home_of(config: Any) -> Path:
    return Path(config.model_dir() or Path(config.prog_file()).parent).absolute()


def with_own_cache(given: Any, choices: Choices) -> Any:
    """Paddle would load an optimised model that was saved in any precision, so each narrow one gets a folder."""
    has_place = choices.cache_folder or not given.model_from_memory()
    if (
        choices.device is None
        or choices.precision not in PRECISION_PASSES
        or not has_place
        or not (choices.saves or choices.loads_saved)
    ):
        return given
    folder = Path(choices.cache_folder or home_of(given), f"_optimized_{choices.precision.name.lower()}")
    folder.mkdir(parents=True, exist_ok=True)
    config = Config(given)
    config.set_optim_cache_dir(str(folder))
    return config


@contextmanager
def holding(serialized: bytes, given: Any, choices: Choices, name: str = "__model__") -> Iterator[Any]:
    """A copy of the Config, with this program in place of its own."""
    config = Config(given)
    if config.model_from_memory():
        config.set_prog_file(serialized)
        yield config
        return
    home = home_of(config)
    if not choices.cache_folder:
        config.set_optim_cache_dir(str(home))
    with TemporaryDirectory() as folder:
        file = Path(folder, name)
        file.write_bytes(serialized)
        if config.model_dir():
            for weight in home.iterdir():
                if weight.name != file.name:
                    Path(folder, weight.name).symlink_to(weight)
            config.set_model(folder)
        else:
            config.set_prog_file(str(file))
        yield config


def with_layers_expanded(config: Any, choices: Choices) -> AbstractContextManager[Any]:
    """The Config of a `.json` model, or a copy if that holds one of the layers of fused_layers.py."""
    if config.model_from_memory():
        return nullcontext(config)
    file = Path(config.model_dir(), "__model__.json") if config.model_dir() else Path(config.prog_file())
    if not file.is_file() or not FUSED_LAYER.search(file.read_bytes()):
        return nullcontext(config)
    with paddle.pir_utils.IrGuard(), NamedTemporaryFile() as expanded:
        program = paddle.static.Program()
        paddle.base.core.deserialize_pir_program(str(file), program)
        expand_all(program)
        paddle.base.core.serialize_pir_program(program, expanded.name)
        return holding(expanded.read(), config, choices, "__model__.json")


def use_paddles_precision(config: Any, choices: Choices) -> None:
    """Paddle then puts casts into a `.pdmodel`, before it translates that. A Config cannot take this back."""
    if choices.precision in PRECISION_PASSES:
        Config.enable_custom_device.__wrapped__(config, DEVICE, choices.device, choices.precision)


def in_new_ir(given: Any, choices: Choices) -> Any:
    """A `.json` model runs there in any case, but unless it is told so Paddle fails after `enable_memory_optim`."""
    config = Config(given)
    config.enable_new_ir()
    config.enable_new_executor()
    # Our pass works on fused ops, so it cannot spare some of Paddle's by name. Its inputs and outputs are float32.
    if choices.precision in PRECISION_PASSES and set(choices.kept_wide) <= {"feed", "fetch"}:
        config.enable_custom_passes([PRECISION_PASSES[choices.precision], *choices.passes], choices.has_only_those)
    else:
        use_paddles_precision(config, choices)
    return config


def in_old_ir(given: Any, choices: Choices) -> Any:
    config = Config(given)
    config.enable_new_ir(False)
    use_paddles_precision(config, choices)
    # Paddle leaves its scales in float32, and takes the result of int8 weights for a narrow one all the same.
    config.exp_disable_mixed_precision_ops({"dequantize_linear", *choices.kept_wide})
    return config


def apply() -> None:
    told: weakref.WeakKeyDictionary[Any, Choices] = weakref.WeakKeyDictionary()

    def note(method: str, read: Function) -> None:
        @wraps(Config, method)
        def noting(original: Function, self: Any, *args: Any, **kwargs: Any) -> None:
            original(self, *args, **kwargs)
            told[self] = replace(told.get(self, Choices()), **read(*args, **kwargs))

    @wraps(Config, "enable_custom_device")
    def enable_custom_device(
        original: Function, self: Any, device_type: str, device_id: int = 0, precision: Any = PrecisionType.Float32
    ) -> None:
        is_ours = device_type == DEVICE
        original(
            self,
            device_type,
            device_id,
            PrecisionType.Float32 if is_ours and precision in PRECISION_PASSES else precision,
        )
        told[self] = replace(told.get(self, Choices()), device=device_id if is_ours else None, precision=precision)

    note(
        "__init__",
        lambda *args: vars(told[args[0]]) if args and isinstance(args[0], Config) and args[0] in told else {},
    )
    note(
        "enable_custom_passes",
        lambda passes=(), custom_pass_only=False: {"passes": tuple(passes), "has_only_those": custom_pass_only},
    )
    note("enable_new_ir", lambda x=True: {"new_ir": x})
    note("enable_new_executor", lambda x=True: {"new_executor": x})
    note("set_optim_cache_dir", lambda folder: {"cache_folder": folder})
    note("enable_save_optim_model", lambda save_optimized_model=False: {"saves": save_optimized_model})
    note("use_optimized_model", lambda x=True: {"loads_saved": x})
    note("exp_disable_mixed_precision_ops", lambda ops: {"kept_wide": tuple(ops)})
    note(
        "set_model_buffer", lambda text, size, *_: {"buffer": (text.encode() if isinstance(text, str) else text)[:size]}
    )

    def settled(given: Any) -> tuple[Any, Choices]:
        config = granted(given)
        config = with_own_cache(config, told.get(config, Choices()))
        return config, told.get(config, Choices())

    @wraps(paddle.inference, "create_predictor")
    def create_predictor(original: Function, config: Any) -> Any:
        config, choices = settled(config)
        if choices.device is None:
            return original(config)
        program = old_program(config, choices)
        if program is None:
            with with_layers_expanded(in_new_ir(config, choices), choices) as ready:
                return original(ready)
        wanted = choices.new_ir and choices.new_executor
        (upgrade if wanted else fill_in)(program)
        with holding(program.desc.SerializeToString(), config, choices) as ready:
            if wanted and survives(program):
                with suppress(
                    RuntimeError, SystemError, ValueError
                ):  # the translator wants outputs that a file may lack
                    predictor, spare = original(in_new_ir(ready, choices)), Config(config)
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
        config, choices = settled(config)
        if choices.device is None:
            original(self, config, size)
        elif (program := old_program(config, choices)) is None:
            with with_layers_expanded(in_new_ir(config, choices), choices) as ready:
                original(self, ready, size)
        else:
            upgrade(program)
            with holding(program.desc.SerializeToString(), config, choices) as ready:
                original(self, in_old_ir(ready, choices), size)
