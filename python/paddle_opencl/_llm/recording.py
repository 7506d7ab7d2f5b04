"""Work that is recorded once and then replayed, without the host's cost for each op."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable

from paddle import Tensor

from paddle_opencl import _native


class Replayed:
    """A function of tensors that keep their storage. It runs eagerly at first, so that its programs build side by
    side, and then as a recording. Each replay overwrites the last result."""

    def __init__(self) -> None:
        self.calls = 0
        self.recording: ctypes.c_void_p | None = None

    def __call__(self, work: Callable[[], Tensor]) -> Tensor:
        self.calls += 1
        if self.calls == 2:
            self.record(work)
        elif self.recording is None:
            return work()
        if self.recording is not None:
            _native.table("replay_step", self.recording)
        return self.result

    def record(self, work: Callable[[], Tensor]) -> None:
        errors: list[BaseException] = []

        def guarded() -> None:
            try:
                self.result = work()
            except BaseException as error:  # ctypes would drop it
                errors.append(error)

        for (address,) in _native.table("record_step", ctypes.CFUNCTYPE(None)(guarded)):
            recording = ctypes.c_void_p(int(address, 16))
            weakref.finalize(self, _native.table, "drop_step", recording).atexit = False
            self.recording = None if errors else recording
        if errors:
            raise errors.pop()
