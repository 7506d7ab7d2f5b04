"""`python -m paddle_opencl tune`: has the plugin race kernels (src/compute/autotune), and saves what wins. With a
program it races the candidates for each shape that the program meets, and without one the choices of each knob."""

from __future__ import annotations

import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from paddle_opencl import _native
from paddle_opencl._cli.programs import runner


class Tuned(NamedTuple):
    """Devices of one model share their files, and count together."""

    knobs_file: str
    winners_file: str
    races: int


def devices() -> list[Tuned]:
    return [Tuned(knobs, winners, int(races)) for knobs, winners, races in _native.table("tuning")]


@contextmanager
def replacing(name: str) -> Iterator[Path]:
    """A draft that takes the file's place if it is written, so that other processes see all or nothing. A folder that
    cannot be written to shows before any time is spent."""
    if not name:
        sys.exit("There is no folder to save to. Set PADDLE_OPENCL_CACHE_DIR.")
    file = Path(name).absolute()
    try:
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder) / file.name
            yield draft
            if draft.exists():
                draft.replace(file)
    except OSError as error:
        sys.exit(f"Tuning for {file} failed: {error}")


def tune_knobs(device: int, file: str) -> None:
    """One knob at a time."""
    knobs = _native.table("knobs", device)
    best = {name: value for name, value, _ in knobs}

    def text() -> str:
        return "".join(f"{name}={value}\n" for name, value in {"version": "1", **best}.items())

    with replacing(file) as draft:
        for name in tqdm([name for name, _, searched in knobs if int(searched)], f"opencl:{device}", unit="knob"):
            [[best[name]]] = _native.table("race_knob", device, name.encode(), text().encode())
        draft.write_text(text())
    print(f"Saved {', '.join(f'{name}={value}' for name, value in best.items())} to {file}")


@contextmanager
def progress(numbers: Iterable[int]) -> Iterator[None]:
    done = threading.Event()

    def follow() -> None:
        with tqdm(desc="Timing", unit=" shapes", disable=None, leave=False) as bar:
            while not done.wait(0.5):
                bar.update(sum(devices()[number].races for number in numbers) - bar.n)

    thread = threading.Thread(target=follow)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def tune_program(program: Path, arguments: list[str]) -> None:
    """Winners are saved even if the program fails or is interrupted."""
    run = runner(program, arguments)
    numbers = {each.winners_file: number for number, each in enumerate(devices())}
    _native.table("start_races")
    with ExitStack() as stack:
        drafts = {file: stack.enter_context(replacing(file)) for file in numbers}
        try:
            with progress(numbers.values()):
                run()
        finally:
            timed = {file: count for file, number in numbers.items() if (count := devices()[number].races)}
            for file in timed:
                drafts[file].write_text("".join(f"{line}\n" for (line,) in _native.table("winners", numbers[file])))
            stack.close()
            for file, count in timed.items():
                print(f"Timed {count} shape{'s' * (count > 1)}. The winners are in {file}")
            if not timed:
                print("Nothing was saved: no product or convolution with a choice of kernels ran on an OpenCL device.")


def tune(program: Path | None, arguments: list[str]) -> None:
    if not devices():
        sys.exit("There is no OpenCL device to tune. Run `python -m paddle_opencl` for help.")
    if program is not None:
        tune_program(program, arguments)
        return
    for number, device in enumerate(devices()):
        tune_knobs(number, device.knobs_file)
