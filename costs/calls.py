"""Small calls of each engine: `calls.py ends|whole PATTERN` runs them on Oclgrind, and names each in WARPS_LOG.

Dense calls have real sizes, and only the work-groups at the ends of a launch run. Those whose paths depend on the data
are small, and run whole.
"""

import os
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import Tensor, linalg
from paddle.incubate.nn import functional as fused
from paddle.nn import functional, quant
from paddle.vision import ops as vision

Job = Callable[[], object]
RANDOM = np.random.default_rng(0)


def tensor(*shape: int, dtype: str = "float32", grad: bool = False) -> Tensor:
    return paddle.to_tensor(RANDOM.random(shape, np.float32).astype(dtype), stop_gradient=not grad)


half, variable = partial(tensor, dtype="float16"), partial(tensor, grad=True)


def boxes(count: int, side: int) -> Tensor:
    corners = RANDOM.random((count, 2), np.float32) * side * 0.6
    return paddle.to_tensor(np.hstack([corners, corners + side * (0.1 + 0.3 * RANDOM.random((count, 2), np.float32))]))


def op(call: Callable[..., Any], *inputs: Tensor) -> Job:
    """With the gradients of the inputs that want one."""

    def job() -> None:
        y = call(*inputs)
        if wanted := [each for each in inputs if not each.stop_gradient]:
            paddle.grad(y, wanted, paddle.empty_like(y))

    return job


def permutation(x: Tensor, *order: int) -> Job:
    return lambda: x.transpose(order).contiguous()


def batch_norm(x: Tensor, layout: str = "NCHW") -> Job:
    channels = x.shape[layout.index("C")]
    statistics = tensor(channels), tensor(channels), variable(channels), variable(channels)
    return op(lambda x: functional.batch_norm(x, *statistics, True, data_format=layout), x)


def convolution(x: Tensor, weights: Tensor, **options: object) -> Job:
    return op(partial(functional.conv2d, **options), x, weights)


def int4(rows: int, depth: int, columns: int) -> Job:
    x, packed, scales = half(rows, depth), tensor(columns // 2, depth, dtype="int8"), half(depth // 64, columns)
    return lambda: quant.weight_only_linear(x, packed, None, scales, "int4", group_size=64)


def rotation(neighbours: bool) -> Job:
    q, angles = half(1, 128, 32, 128), tensor(128, 128)
    return lambda: fused.fused_rotary_position_embedding(q, sin=angles, cos=angles, use_neox_rotary_style=neighbours)


def decoding() -> Job:
    qkv, cache, length = half(1, 48 * 128), half(2, 1, 8, 1024, 128), paddle.to_tensor([1023], "int32")
    options = {"sequence_lengths": length, "rotary_tensor": tensor(2, 1, 1, 1, 128), "rotary_emb_dims": 1}
    return lambda: fused.masked_multihead_attention(qkv, cache, **options)


def roi_align() -> Job:
    regions, count = boxes(4, 32), paddle.to_tensor([4], "int32")
    return op(lambda x: vision.roi_align(x, regions, count, 7, 1, 2), variable(1, 32, 16, 16))


ENDS: dict[str, Callable[[], Job]] = {
    "add": lambda: op(paddle.add, tensor(512, 1024), tensor(512, 1024)),
    "add_odd_rows": lambda: op(paddle.add, tensor(512, 1023), tensor(1023)),
    "cast": lambda: op(lambda x: x.astype("float16"), tensor(512, 1024)),
    "dropout": lambda: op(functional.dropout, variable(512, 1024)),
    "transpose": lambda: permutation(tensor(512, 512), 1, 0),
    "transpose_float16": lambda: permutation(half(4, 64, 56, 56), 0, 2, 3, 1),
    "colours_first": lambda: permutation(tensor(2, 224, 224, 3), 0, 3, 1, 2),
    "colours_last": lambda: permutation(tensor(2, 3, 224, 224), 0, 2, 3, 1),
    "softmax": lambda: op(functional.softmax, variable(4096, 128)),
    "layer_norm": lambda: op(
        lambda x, *p: functional.layer_norm(x, 768, *p), *(variable(*s) for s in ([4096, 768], [768], [768]))
    ),
    "batch_norm": lambda: batch_norm(variable(8, 64, 56, 56)),
    "batch_norm_float16": lambda: batch_norm(half(32, 256, 14, 14, grad=True)),
    "batch_norm_nhwc": lambda: batch_norm(variable(8, 56, 56, 64), "NHWC"),
    "cumsum_rows": lambda: op(partial(paddle.cumsum, axis=1), tensor(256, 4096)),
    "cumsum_columns": lambda: op(partial(paddle.cumsum, axis=0), tensor(256, 4096)),
    "product": lambda: op(paddle.matmul, tensor(2048, 64), tensor(64, 2048)),
    "product_transposed": lambda: op(partial(paddle.matmul, transpose_y=True), tensor(2048, 64), tensor(2048, 64)),
    "one_row": lambda: op(paddle.matmul, half(1, 2048), half(2048, 2048)),
    "one_row_transposed": lambda: op(partial(paddle.matmul, transpose_y=True), half(1, 2048), half(2048, 2048)),
    "one_row_int4": partial(int4, 1, 2048, 4096),
    "convolution": lambda: convolution(variable(4, 16, 56, 56), variable(16, 16, 3, 3), padding=1),
    "convolution_nhwc": lambda: convolution(tensor(4, 56, 56, 16), tensor(64, 16, 3, 3), padding=1, data_format="NHWC"),
    "stride_2_of_3x3": lambda: convolution(variable(4, 16, 56, 56), tensor(32, 16, 3, 3), padding=1, stride=2),
    "stride_2_of_1x1": lambda: convolution(variable(4, 64, 28, 28), tensor(64, 64, 1, 1), stride=2),
    "winograd": lambda: convolution(variable(16, 256, 28, 28), tensor(256, 256, 3, 3), padding=1),
    "depthwise": lambda: convolution(variable(8, 64, 56, 56), variable(64, 1, 3, 3), padding=1, groups=64),
    "depthwise_5x5_on_7x7": lambda: convolution(variable(32, 256, 7, 7), variable(256, 1, 5, 5), padding=2, groups=256),
    "depthwise_nhwc": lambda: convolution(
        variable(8, 56, 56, 64), variable(64, 1, 3, 3), padding=1, groups=64, data_format="NHWC"
    ),
    "max_pool": lambda: op(lambda x: functional.max_pool2d(x, 3, 2, 1), variable(4, 64, 112, 112)),
    "nearest": lambda: op(partial(functional.interpolate, scale_factor=2), variable(2, 64, 64, 64)),
    "attention": lambda: op(functional.scaled_dot_product_attention, *(variable(4, 128, 12, 64) for _ in range(3))),
    "decoding": decoding,
    "rotate_neighbours": partial(rotation, True),
    "rotate_halves": partial(rotation, False),
    "rfft": lambda: op(paddle.fft.rfft, tensor(512, 1024)),
}
WHOLE: dict[str, Callable[[], Job]] = {
    "embedding": lambda: op(functional.embedding, paddle.to_tensor(RANDOM.integers(0, 100, 128)), variable(100, 256)),
    "argsort_of_64": lambda: op(paddle.argsort, tensor(32, 64)),
    "argsort_of_1024": lambda: op(paddle.argsort, tensor(1, 1024)),
    "argsort_of_4096": lambda: op(paddle.argsort, tensor(4096)),
    "top_50": lambda: op(partial(paddle.topk, k=50), tensor(1, 8192)),
    "top_p": lambda: op(paddle.tensor.top_p_sampling, functional.softmax(tensor(1, 8192) * 9), tensor(1)),
    "nonzero": lambda: op(paddle.nonzero, tensor(8192) > 0.5),
    "grid_sample": lambda: op(functional.grid_sample, variable(1, 32, 8, 16), tensor(1, 8, 16, 2) * 2 - 1),
    "roi_align": roi_align,
    "groups_of_4": lambda: convolution(variable(1, 16, 16, 32), variable(16, 4, 3, 3), padding=1, groups=4),
    "products_of_4x4": lambda: op(paddle.matmul, tensor(256, 4, 4), tensor(256, 4, 4)),
    "inverse": lambda: op(linalg.inv, tensor(96, 96) + paddle.eye(96)),
    "triangular_solve": lambda: op(linalg.triangular_solve, tensor(32, 32) + paddle.eye(32), tensor(32, 256)),
    "cholesky": lambda: op(linalg.cholesky, paddle.eye(96) * 64 + 1),
    **{f"rows_{rows}": partial(int4, rows, 512, 128) for rows in (1, 2, 4, 5, 8, 12, 13, 16, 31)},
}


def begin(name: str) -> None:
    paddle.device.synchronize()
    with Path(os.environ["WARPS_LOG"]).open("a") as log:
        print("call", name, sep="\t", file=log)


def main(table: str, pattern: str) -> None:
    paddle.set_device("opencl")
    calls = {"ends": ENDS, "whole": WHOLE}[table]
    for name in filter(re.compile(pattern).search, calls):
        begin("")
        RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state  # whichever calls ran before
        job = calls[name]()
        begin(name)
        job()
    begin("")


if __name__ == "__main__":
    main(*sys.argv[1:])
