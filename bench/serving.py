"""What the processes that run.py times have in common."""

import os
import resource
import sys
import time
from collections.abc import Callable

Job = Callable[[], object]
THREADS = len(os.sched_getaffinity(0))
SHAPES = {
    "ocr_det": [1, 3, 736, 960],
    "ocr_rec": [6, 3, 48, 704],
    "resnet50_infer": [4, 3, 224, 224],
}


def serve(prepare: Callable[[], Job]) -> None:
    """Runs the job for each line of input, and prints how long that took and the process's peak memory."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # libraries print too
    job = prepare()
    for _ in sys.stdin:
        start = time.perf_counter()
        job()
        print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, file=answers)
