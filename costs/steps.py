"""Whole steps and single ops at their real sizes: `steps.py PATTERN OUT` traces a warm run of each on the stand-in
driver. Nothing may depend on a result, as that computes none."""

from __future__ import annotations

import gc
import json
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import paddle
from paddle import Tensor, linalg, nn
from paddle.nn import functional
from paddle.vision import models
from paddle.vision import ops as vision

from costs import networks
from paddle_opencl import _native
from paddle_opencl._llm import scheduler
from paddle_opencl._llm.reader import Reader, in_a_row
from paddle_opencl.llm import Request
from vendors.stand_in import blocking_calls
from vendors.workloads import in_int8, llama_model, predictor_of

# That of a single op returns the least bytes that it must move.
Job = Callable[[], object]


def tensor(*shape: int, dtype: str = "float32", grad: bool = False) -> Tensor:
    made = paddle.empty(shape, dtype)
    made.stop_gradient = not grad
    return made


half, longs, ints = (partial(tensor, dtype=each) for each in ("float16", "int64", "int32"))
variable = partial(tensor, grad=True)


def op(call: Callable[..., Any], *inputs: Tensor) -> Job:
    """With the gradients of the inputs that want one."""
    wanted = [each for each in inputs if not each.stop_gradient]
    dy = paddle.empty_like(call(*inputs)) if wanted else None

    def job() -> int:
        y = call(*inputs)
        moved = [*inputs, *paddle.utils.flatten(y), *([*inputs, dy, *paddle.grad(y, wanted, dy)] if wanted else [])]
        return int(sum(each.size * each.element_size() for each in moved if each is not None))

    return job


def training(
    model: nn.Layer, x: Tensor, kind: type, amp: bool = False, static: bool = False, token: int | None = None
) -> Job:
    """`token` is the position whose scores count."""
    optimizer, scaler = kind(1e-5, parameters=model.parameters()), paddle.amp.GradScaler(amp)
    model, labels = paddle.jit.to_static(model, full_graph=True) if static else model, longs(x.shape[0])

    def job() -> None:
        with paddle.amp.auto_cast(amp):
            loss = functional.cross_entropy(model(x) if token is None else model(x)[:, token], labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad(False)

    return job


def classifier(make: Callable[[], nn.Layer], batch: int = 32, **how: Any) -> Job:
    return training(make(), tensor(batch, 3, 224, 224), paddle.optimizer.Momentum, **how)


def bert(**how: Any) -> Job:
    layer = nn.TransformerEncoderLayer(768, 12, 3072, 0.1, "gelu", act_dropout=0)
    model = nn.Sequential(nn.Embedding(30522, 768), nn.TransformerEncoder(layer, 12), nn.Linear(768, 4))
    return training(model, longs(32, 128), paddle.optimizer.AdamW, token=0, **how)


class Recurrent(nn.LSTM):  # type: ignore[misc]
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x)[0]


def llama(bits: int, tokens: int = 1) -> Job:
    """A pass of the decoder, with a billion weights. A single token has 2,000 before it."""
    batching = scheduler.Scheduler(Reader(llama_model(bits, layers=16)), 1)

    def read_prompt(length: int, most_tokens: int) -> None:
        request = Request([0] * length, temperature=0.6, top_p=0.9)
        batching.waiting.append(scheduler.Job(request, (), most_tokens, in_a_row(0, length)))
        batching.step()

    if tokens > 1:
        return partial(read_prompt, tokens, 1)
    read_prompt(2000, 48)
    for _ in range(8):  # until its step is replayed
        batching.step()
    return batching.step


def yolo_boxes() -> Job:
    maps, size = [tensor(1, 255, side, side) for side in (19, 38, 76)], paddle.full([1, 2], 608, "int32")

    def job() -> object:
        found = [
            vision.yolo_box(each, size, [10, 13, 16, 30, 33, 23], 80, 0.005, 608 // each.shape[2]) for each in maps
        ]
        boxes, scores = paddle.concat([each[0] for each in found], 1), [each[1].mT for each in found]
        kept = paddle._C_ops.multiclass_nms3(boxes, paddle.concat(scores, 2), None, 0.01, 1000, 100, 0.45, False, 1, -1)
        return kept[0].numpy()

    return job


def read_back() -> Job:
    """Of a result whose indices are checked."""
    table, ids = tensor(100, 8), longs(4)
    return lambda: functional.embedding(ids, table).numpy()


def upload() -> Job:
    x, array = tensor(8), tensor(8).numpy()
    return lambda: (x + x) * paddle.to_tensor(array)


def batch_norm(*shape: int, layout: str = "NCHW") -> Job:
    channels = shape[layout.index("C")]
    statistics = tensor(channels), tensor(channels), variable(channels), variable(channels)
    return op(lambda x: functional.batch_norm(x, *statistics, True, data_format=layout), variable(*shape))


def convolution(x: Tensor, weights: Tensor, **options: int) -> Job:
    return op(partial(functional.conv2d, **options), x, weights)


def roi_align() -> Job:
    counts = paddle.full([2], 512, "int32")
    return op(
        lambda x, boxes: vision.roi_align(x, boxes, counts, 7, 0.25, 2), variable(2, 256, 200, 304), tensor(1024, 4)
    )


STEPS: dict[str, Callable[[], Job]] = {
    "resnet50": partial(classifier, models.resnet50),
    "resnet50_amp": partial(classifier, models.resnet50, amp=True),
    "resnet50_static": partial(classifier, models.resnet50, static=True),
    "resnet50_amp_static": partial(classifier, models.resnet50, amp=True, static=True),
    "mobilenetv3": partial(classifier, models.mobilenet_v3_large, 64),
    "bert": bert,
    "bert_amp": partial(bert, amp=True),
    "bert_amp_static": partial(bert, amp=True, static=True),
    "vit_amp": partial(classifier, networks.VisionTransformer, amp=True),
    "lstm": lambda: training(Recurrent(256, 512, 2, "bidirect"), tensor(32, 100, 256), paddle.optimizer.Adam, token=-1),
    "resnet50_predictor": lambda: predictor_of(models.resnet50(), 1, 3, 224, 224),
    "resnet50_float16": lambda: predictor_of(models.resnet50(), 8, 3, 224, 224, precision="Half"),
    "resnet50_int8": lambda: predictor_of(in_int8(models.resnet50()), 8, 3, 224, 224),
    "yolo_predictor": lambda: predictor_of(networks.Yolo(), 1, 3, 640, 640),
    "detector_predictor": lambda: predictor_of(networks.TextDetector(), 1, 3, 736, 960),
    "recogniser_predictor": lambda: predictor_of(networks.TextRecogniser(), 6, 3, 48, 320),
    "token_bfloat16": partial(llama, 16),
    "token_int4": partial(llama, 4),
    "prompt_int4": partial(llama, 4, 512),
    "yolo_boxes": yolo_boxes,
    "read_back": read_back,
    "upload": upload,
    "argsort_4096x1024": lambda: op(paddle.argsort, tensor(4096, 1024)),
    "argsort_256Kx64": lambda: op(paddle.argsort, tensor(1 << 18, 64)),
    "argsort_16M": lambda: op(paddle.argsort, tensor(1 << 24)),
    "top_50_of_64x128K": lambda: op(partial(paddle.topk, k=50), tensor(64, 128000)),
    "top_1000_of_80x22743": lambda: op(partial(paddle.topk, k=1000), tensor(80, 22743)),
    "top_p_of_128K": lambda: op(paddle.tensor.top_p_sampling, tensor(1, 128256), tensor(1)),
    "products_of_4x4": lambda: op(paddle.matmul, tensor(1 << 18, 4, 4), tensor(1 << 18, 4, 4)),
    "groups_of_4": lambda: convolution(variable(32, 128, 56, 56), variable(128, 4, 3, 3), padding=1, groups=32),
    "depthwise": lambda: convolution(variable(64, 144, 56, 56), variable(144, 1, 3, 3), padding=1, groups=144),
    "batch_norm": partial(batch_norm, 32, 256, 56, 56),
    "batch_norm_nhwc": partial(batch_norm, 32, 56, 56, 256, layout="NHWC"),
    "cross_entropy": lambda: op(functional.cross_entropy, variable(2048, 32000), longs(2048)),
    "embedding": lambda: op(functional.embedding, longs(4096), variable(30522, 768)),
    "cumsum_16M": lambda: op(paddle.cumsum, tensor(1 << 24)),
    "max_pool": lambda: op(lambda x: functional.max_pool2d(x, 3, 2, 1), variable(32, 64, 112, 112)),
    "grid_sample": lambda: op(functional.grid_sample, variable(8, 64, 128, 128), variable(8, 128, 128, 2)),
    "roi_align": roi_align,
    "nms_10K": lambda: op(partial(vision.nms, iou_threshold=0.5), tensor(10000, 4)),
    "fft2_2048": lambda: op(paddle.fft.fft2, tensor(2048, 2048, dtype="complex64")),
    "cholesky_2048": lambda: op(linalg.cholesky, tensor(2048, 2048)),
    "inverse_2048": lambda: op(linalg.inv, tensor(2048, 2048)),
    "qr_8192x256": lambda: op(linalg.qr, tensor(8192, 256)),
}


def traced(make: Callable[[], Job]) -> dict[str, object]:
    _native.table("count_costs", 1)  # a recording keeps the bytes that were counted as it was made
    job = make()
    for _ in range(3):
        job()
    paddle.device.synchronize()
    before = blocking_calls()
    _native.table("count_costs", 1)
    least = job()
    waits = blocking_calls() - before
    paddle.device.synchronize()  # which releases the batches
    return {
        "commands": _native.table("count_costs", 0),
        "waits": waits,
        "least": least if isinstance(least, int) else 0,
    }


def main(pattern: str, out: str) -> None:
    paddle.set_device("opencl")
    traces = {}
    for name in filter(re.compile(pattern).search, STEPS):
        traces[name] = traced(STEPS[name])
        gc.collect()
        paddle.device.empty_cache()
    Path(out).write_text(json.dumps(traces))


if __name__ == "__main__":
    main(*sys.argv[1:])
