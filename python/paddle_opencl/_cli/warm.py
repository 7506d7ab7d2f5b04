"""`python -m paddle_opencl warm MODEL`: fills the program cache ahead of time, for images and servers."""

import os
import stat
import sys
import tempfile
from pathlib import Path

import paddle

from paddle_opencl import _native, stats
from paddle_opencl._adapters._patching import device_count
from paddle_opencl._cli.programs import runner

# For axes that a model leaves open: usual sides of pictures, the height of a line of text, and a short sequence.
GUESSES = (320, 224, 48, 32)


def writable_cache() -> Path:
    if not (folder := _native.cache_folder()):
        sys.exit("There is no folder for the cache. Set PADDLE_OPENCL_CACHE_DIR.")
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        sys.exit(f"The cache in {folder} cannot be written: {error.strerror}. Set PADDLE_OPENCL_CACHE_DIR.")
    return folder


def share(folder: Path) -> None:
    """An image is made by root, and often run by another user."""
    folder.chmod(folder.stat().st_mode | stat.S_IRGRP | stat.S_IXGRP | stat.S_IROTH | stat.S_IXOTH)
    for file in folder.glob("*.program-v1"):
        if not file.is_symlink() and file.stat().st_uid == 0:
            file.chmod(0o644)


def warm(program: Path, arguments: list[str]) -> None:
    devices = range(device_count())
    if not devices:
        sys.exit("There is no OpenCL device to compile for. Run `python -m paddle_opencl` for help.")
    folder = writable_cache()
    run = runner(program, arguments, GUESSES)
    try:
        run()
    finally:  # a script may end with sys.exit()
        for device in devices:
            paddle.device.synchronize(f"opencl:{device}")
        if os.geteuid() == 0:
            share(folder)
        done = stats()
        print(f"Compiled {done['program_builds']} programs into {folder}; {done['program_loads']} were there already.")
