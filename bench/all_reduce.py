"""One rank of a 64 MB all-reduce, on the device and in Paddle's gloo back end on CPU tensors. run.py starts two."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import paddle
import paddle.distributed as dist


def seconds(tensor: paddle.Tensor, group: Any) -> float:
    dist.barrier()
    paddle.device.synchronize()
    start = time.perf_counter()
    dist.all_reduce(tensor, group=group)
    paddle.device.synchronize()
    return time.perf_counter() - start


if __name__ == "__main__":
    dist.init_parallel_env()
    ours, gloo = paddle.ones([2**24]), dist.new_group(backend="gloo")
    theirs = ours.cpu()
    pairs = [(seconds(ours, None), seconds(theirs, gloo)) for _ in range(16)][1:]
    assert (ours.cpu() == theirs).all()
    if dist.get_rank() == 0:
        Path(sys.argv[1]).write_text(json.dumps(pairs))
