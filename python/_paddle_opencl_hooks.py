"""What happens around `import paddle`. It lies outside the package, which itself imports Paddle."""

import functools
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import PathFinder
from typing import Any

import wrapt

from _paddle_opencl_startup import Harmless

# These would import Paddle halfway through a module that has to be adapted.
PADDLE_FIRST = ("paddleformers.cli", "rapidocr.inference_engine.paddle")
LOADER = b"libpaddle_opencl_loader.so"
# What Paddle logs whenever it opens a plugin.
ROUTINE = re.compile(
    rb"[IW]\d{4} .*\] (ENV \[CUSTOM_DEVICE_ROOT\]|Try loading custom device libs|Finished in LoadCustomDevice"
    rb"|Succeed in loading |Skipped lib \[|CustomDevice: opencl,|No custom kernel info found)"
    rb"|WARNING: Logging before InitGoogleLogging"
)


def worth_showing(log: bytes) -> bytes:
    """All of it, if it is also about another plugin."""
    if set(re.findall(rb"lib:? \[?.*/([^/\s]+\.so)", log)) - {LOADER}:
        return log
    return b"".join(line for line in log.splitlines(keepends=True) if not ROUTINE.match(line))


@contextmanager
def filtered_log() -> Iterator[None]:
    with os.fdopen(os.dup(2), "wb", buffering=0) as stderr, tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
            with suppress(OSError):
                log.seek(0)
                stderr.write(worth_showing(log.read()))


def quiet(library: Any) -> None:
    if not hasattr(library, "init_devices") or "GLOG_v" in os.environ or sys.__stderr__ is None:
        return
    load_plugins = library.init_devices

    @functools.wraps(load_plugins)
    def quietly() -> None:
        with ExitStack() as stack:
            with suppress(OSError):  # with nowhere to hold the log, it is shown
                stack.enter_context(filtered_log())
            load_plugins()

    library.init_devices = quietly


def adapt(paddle: Any) -> None:
    is_paddlepaddle = "paddle.base.libpaddle" in sys.modules  # other packages have that name too
    if is_paddlepaddle and "opencl" in (paddle.device.get_all_custom_device_type() or ()):
        import paddle_opencl  # noqa: F401


def offer_to_paddlex(devices: Any) -> None:
    """PaddleX chooses and checks a device before it imports Paddle."""
    if not all(hasattr(devices, name) for name in ("import_paddle", "parse_device", "get_default_device")):
        return
    parse_device, get_default_device = devices.parse_device, devices.get_default_device

    @functools.wraps(parse_device)
    def parse(*args: Any, **kwargs: Any) -> Any:
        if "opencl" in str((args, kwargs)).lower():
            devices.import_paddle()
            import paddle_opencl  # noqa: F401  (without a device too, so that the error is a clear one)
        return parse_device(*args, **kwargs)

    @functools.wraps(get_default_device)
    def default() -> Any:
        theirs = get_default_device()
        current = sys.modules["paddle"].get_device() if "paddle" in sys.modules else theirs
        return current if current.startswith("opencl") else theirs

    devices.parse_device, devices.get_default_device = parse, default


def train_through_run(modules: Any) -> None:
    """PaddleX starts a suite's own tools, which then have to take this device for a GPU."""
    on_device = False

    def get_device(original: Any, _self: Any, args: Any, kwargs: Any) -> str:
        nonlocal on_device
        device: str = original(*args, **kwargs)  # which imports Paddle, and us if there is a device
        on_device = "paddle_opencl" in sys.modules and device.lower().startswith(("opencl", "gpu"))
        return device.lower().replace("opencl", "gpu") if on_device else device

    def run_cmd(original: Any, _self: Any, args: Any, kwargs: Any) -> Any:
        if on_device and args and args[0][0] == sys.executable:
            args = ([sys.executable, "-m", "paddle_opencl", "run", *args[0][1:]], *args[1:])
        return original(*args, **kwargs)

    for name in ("BaseTrainer", "BaseEvaluator", "BaseExportor"):
        wrapt.wrap_function_wrapper(modules, f"{name}.get_device", get_device)
    wrapt.wrap_function_wrapper("paddlex.repo_apis.base", "BaseRunner.run_cmd", run_cmd)


class PaddleFirst(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """A loader that imports Paddle before its own module. The finder cannot, as find_spec() must import nothing."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path, target) if name in PADDLE_FIRST else None
        if spec is not None and spec.loader is not None:
            spec.loader = cls(spec.loader)
        return spec

    def create_module(self, spec: Any) -> Any:
        spec.loader = self.__wrapped__
        with suppress(Exception):  # the library's own import of Paddle will raise it
            import paddle  # noqa: F401
        return spec.loader.create_module(spec)


def after_import(name: str, action: Callable[[Any], None]) -> None:
    def hook(module: Any) -> None:
        with Harmless(f"adapt {name}"):
            action(module)

    wrapt.register_post_import_hook(hook, name)


sys.meta_path.insert(0, PaddleFirst)
after_import("paddle.base.libpaddle", quiet)
after_import("paddle", adapt)
after_import("paddlex.utils.device", offer_to_paddlex)
after_import("paddlex.modules.base", train_through_run)
