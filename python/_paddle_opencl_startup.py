"""Python runs this when it starts, by paddle_opencl.pth, so that command lines need not import paddle_opencl. It does
nothing until Paddle, or a library on it, is looked for, except in the first process of a `run`."""

import os
import sys

RUN = "PADDLE_OPENCL_RUN"  # set for the processes of `python -m paddle_opencl run`
LIBRARIES = ("paddle", "paddleformers", "paddlex", "rapidocr")


class Harmless:
    """Turns an error into a warning, since nothing of ours may fail another's import."""

    def __init__(self, task: str) -> None:
        self.task = task

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: object, _trace: object) -> bool:
        if isinstance(error, Exception):
            warn(f"paddle_opencl could not {self.task}: {error!r}")
        return isinstance(error, Exception)


def warn(message: str) -> None:
    import warnings

    try:
        warnings.warn(message, stacklevel=3)
    except Warning as warning:  # under -W error
        warnings.showwarning(warning, type(warning), __file__, 0)


class Watcher:
    """A finder of modules that only watches."""

    has_fired = False

    @classmethod
    def find_spec(cls, name: str, *_: object) -> object:
        if name not in LIBRARIES or cls.has_fired:
            return None
        from importlib.util import find_spec

        cls.has_fired = True
        if find_spec("wrapt") is None:  # an install without dependencies must break nothing
            return None
        with Harmless("watch for Paddle"):
            __import__("_paddle_opencl_hooks")
            return find_spec(name)  # through the finders that the hooks have added
        return None


sys.meta_path.insert(0, Watcher)  # type: ignore[arg-type]
if os.environ.get(RUN, "").startswith(f"/proc/{os.getpid()}/"):
    import atexit

    from _paddle_opencl_run import report

    atexit.register(report)  # first, and so it runs last
