"""Launches the kernels of whole models at their real sizes, and of each engine. Nothing may depend on a result, as
the stand-in driver computes none."""

import runpy
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import paddle
from paddle import linalg, nn
from paddle.incubate.nn import functional as fused
from paddle.incubate.nn.functional import fp8
from paddle.nn import functional, quant
from paddle.vision import ops as vision
from paddle.vision.models.resnet import BottleneckBlock

from paddle_opencl import ops
from paddle_opencl._llm import cache
from paddle_opencl._llm.model import FeedForward, Layer, Matrices, Model, Norm, Rotary
from paddle_opencl._llm.reader import Piece, Reader, in_a_row
from vendors.stand_in import name_workload

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "bench"))

import models  # noqa: E402
import torch_rows  # noqa: E402
from serving import SHAPES  # noqa: E402

NARROW = ("float16", "bfloat16")


def variable(*shape: int, dtype: str = "float32") -> paddle.Tensor:
    tensor = paddle.empty(shape, dtype)
    tensor.stop_gradient = False
    return tensor


def train(model: nn.Layer, *shape: int) -> None:
    model(variable(*shape)).sum().backward()


def predictor_of(model: nn.Layer, *shape: int, precision: str = "Float32") -> Callable[[], object]:
    with tempfile.TemporaryDirectory() as folder:
        paddle.jit.save(model.eval(), f"{folder}/model", [paddle.static.InputSpec(shape)])
        return models.predictor_job(Path(folder) / "model.json", [paddle.uniform(shape).numpy()], precision=precision)


def in_int8(model: nn.Layer) -> nn.Layer:
    """Its layers take levels. The stand-in's read-backs make the saved weights zeros, which are levels too."""
    for layer in model.sublayers():
        if isinstance(layer, (nn.Conv2D, nn.Linear)):
            layer.register_forward_pre_hook(
                lambda _, inputs: (inputs[0] * 16 - 100).round().clip(-128, 127).scale(1 / 16, 100, False)
            )
    return model


def narrow_predictors() -> None:
    def net() -> nn.Layer:
        blocks = [
            *(nn.Conv2D(256, 256, 1), nn.MaxPool2D(3, 1, 1), nn.Conv2D(256, 256, 1)),
            BottleneckBlock(256, 64),
            separable(256, 512, 3, 2),
            BottleneckBlock(512, 128),
            separable(512, 48, 5, 1),
        ]
        return nn.Sequential(*blocks, nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(48, 1000))

    predictor_of(in_int8(net()), 8, 256, 56, 56)()
    predictor_of(net(), 8, 256, 56, 56, precision="Half")()
    for precision, width in ("Float32", 120), ("Half", 512):
        predictor_of(nn.TransformerEncoderLayer(width, 8, 2 * width), 6, 88, width, precision=precision)()


def benchmark(name: str) -> None:
    with paddle.set_grad_enabled(True):
        (models.JOBS[name]() if name in models.JOBS else models.torch_row_job(name, 1))()


def separable(inputs: int, outputs: int, taps: int, stride: object) -> nn.Layer:
    return nn.Sequential(
        *(nn.Conv2D(inputs, inputs, taps, stride, taps // 2, groups=inputs), nn.BatchNorm2D(inputs), nn.Hardswish()),
        *(nn.Conv2D(inputs, outputs, 1), nn.BatchNorm2D(outputs), nn.Hardswish()),
    )


def text_detector() -> None:
    """The kinds of layer in PP-OCRv4's, on a page."""
    stages = [(16, 32, 3, 1), (32, 48, 3, 2), (48, 96, 3, 2), (96, 192, 5, 2), (192, 384, 5, 1)]
    model = nn.Sequential(
        nn.Conv2D(3, 16, 3, 2, 1),
        *(separable(*stage) for stage in stages),
        *(nn.Conv2D(384, 96, 1), nn.Upsample(scale_factor=4), nn.Conv2D(96, 24, 3, padding=1), nn.ReLU()),
        *(nn.Conv2DTranspose(24, 24, 2, 2), nn.ReLU(), nn.Conv2DTranspose(24, 1, 2, 2), nn.Sigmoid()),
    )
    predictor_of(model, *SHAPES["ocr_det"])()


def text_recogniser() -> None:
    """The same for six lines of text."""
    stages = [(16, 64, 3, 1), (64, 128, 3, (2, 1)), (128, 240, 3, (1, 2)), (240, 480, 5, (2, 1)), (480, 480, 5, (2, 1))]
    model = nn.Sequential(
        nn.Conv2D(3, 16, 3, 2, 1),
        *(separable(*stage) for stage in stages),
        *(nn.AvgPool2D((3, 2)), nn.Conv2D(480, 60, (1, 3), padding=(0, 1)), nn.Swish(), nn.Flatten(2)),
        *(nn.Linear(88, 120), nn.TransformerEncoderLayer(120, 8, 240), nn.Linear(120, 6625), nn.Softmax()),
    )
    predictor_of(model, *SHAPES["ocr_rec"])()


def small_net() -> None:
    model = runpy.run_path(str(ROOT / "tests/harness/networks.py"))["small_net"]()
    train(model, 2, 3, 32, 32)


def decode(weights: str, rows: int) -> None:
    """The products of a language model's step."""
    for inputs, outputs in (576, 1536), (4096, 4096), (11008, 4096), (4096, 32000):
        if weights.startswith("int"):
            packed = paddle.empty([outputs * int(weights[3:]) // 8, inputs], "int8")
            for group, scales in (-1, [outputs]), (64, [inputs // 64, outputs]):
                x = paddle.empty([rows, inputs], "float16")
                quant.weight_only_linear(x, packed, None, paddle.empty(scales, "float16"), weights, None, group)
        else:
            x = paddle.empty([rows, inputs], weights)
            paddle.matmul(x, paddle.empty([inputs, outputs], weights))
            paddle.matmul(x, paddle.empty([outputs, inputs], weights), transpose_y=True)


def llama_model(bits: int, layers: int) -> Model:
    """With the layers of Llama 3.2 1B, which have 32 heads over 8."""
    width, inner, size, words = 2048, 8192, 64, 128256
    shapes = (48 * size, width), (width, 32 * size), (2 * inner, width), (width, inner)
    norm = Norm(paddle.empty([width]), 1e-5)

    def linear(shape: tuple[int, int]) -> Matrices:
        return Matrices.packed(paddle.empty(shape, "bfloat16"), None, bits)

    def layer() -> Layer:
        to_heads, from_heads, widen, narrow = map(linear, shapes)
        return Layer(norm, to_heads, from_heads, norm, FeedForward(widen, narrow))

    embed = partial(functional.embedding, weight=paddle.empty([words, width], "bfloat16"))
    head, rotary = linear((words, width)), Rotary(np.ones(size // 2), neighbours=False)
    return Model(embed, [layer() for _ in range(layers)], norm, head, rotary, 8, paddle.bfloat16)


def decoder() -> None:
    """A prompt, and the token after it."""
    for bits in 4, 8, 16:
        reader, sequence = Reader(llama_model(bits, layers=1)), cache.Sequence()
        reader.reserve(sequence, 257)
        for count in 256, 1:
            reader.read([Piece(sequence, in_a_row(sequence.length, count))], paddle.empty([count, 2048]))


def products() -> None:
    """With its gradients, a product takes its operands each way round."""
    for side, dtype in (4096, "float32"), (1000, "float32"), (511, "float32"), *((4096, each) for each in NARROW):
        (variable(side, side, dtype=dtype) @ variable(side, side, dtype=dtype)).backward()


def convolutions() -> None:
    train(nn.Conv2D(64, 128, 3, padding=1, data_format="NHWC"), 32, 56, 56, 64)
    train(nn.Conv2D(256, 256, 3, padding=2, dilation=2), 4, 256, 65, 65)
    train(nn.Conv2D(96, 96, 7, padding=3, groups=96), 32, 96, 56, 56)
    train(nn.Conv2D(96, 96, 3, padding=1, groups=96, data_format="NHWC"), 32, 56, 56, 96)
    train(nn.Conv2D(128, 128, 3, padding=1, groups=32), 32, 128, 56, 56)
    train(nn.Conv2D(768, 768, 7, padding=3, groups=768), 32, 768, 14, 14)
    with paddle.amp.auto_cast():
        train(nn.Sequential(nn.Conv2D(256, 1024, 1), nn.Conv2D(1024, 256, 1)), 32, 256, 14, 14)
        train(nn.Sequential(nn.Conv2D(64, 64, 3, padding=1), separable(64, 128, 3, 2)), 32, 64, 56, 56)


def attention() -> None:
    for size, dtype in (64, "float32"), (128, "float32"), (64, "float16"), (128, "float16"), (80, "bfloat16"):
        q = variable(2, 1024, 16, size, dtype=dtype)
        functional.scaled_dot_product_attention(q, q, q, is_causal=True).backward()


def attention_with_extras() -> None:
    """Grouped heads, a mask and dropout."""
    for size, dtype in (128, "float32"), (64, "float16"), (128, "bfloat16"):
        q, k = (variable(2, 1024, heads, size, dtype=dtype) for heads in (12, 4))
        mask = paddle.empty([2, 1, 1024, 1024], dtype)
        functional.scaled_dot_product_attention(q, k, k, mask, 0.1, enable_gqa=True).backward()


def cached_attention() -> None:
    for group, size, dtype in (1, 128, "float16"), (4, 128, "bfloat16"), (3, 64, "float32"), (8, 128, "float16"):
        q, k = paddle.empty([1, 1, 4 * group, size], dtype), paddle.empty([1, 4096, 4, size], dtype)
        functional.scaled_dot_product_attention(q, k, k, enable_gqa=True)


def masked_by_rows() -> None:
    for size, dtype, heads in (64, "float32", 1), (64, "float16", 1), (128, "bfloat16", 12):
        q, k = (variable(2, 1024, count, size, dtype=dtype) for count in (12, 4))
        functional.flashmask_attention(q, k, k, paddle.empty([2, heads, 1024, 1], "int32"), causal=True).backward()


def paged_attention() -> None:
    lengths, table = paddle.empty([9], "int32"), paddle.empty([8, 64], "int32")
    for group, stored in (4, "float16"), (8, "float16"), (4, "uint8"):
        pools = [paddle.empty([512, 4, 64, 128], stored) for _ in range(2)]
        names = [f"cache_{which}_{kind}_scales" for which in "kv" for kind in ("quant", "dequant")]
        scales = dict.fromkeys(names, paddle.empty([4])) if stored == "uint8" else {}
        qkv, turns = paddle.empty([1024, (4 * group + 8) * 128], "float16"), paddle.empty([2, 1, 4096, 1, 64])
        fused.block_multihead_attention(
            qkv, *pools, *[lengths[:8]] * 5, lengths, lengths, table, rope_emb=turns, **scales
        )


def experts() -> None:
    fused.moe_gate_dispatch(paddle.empty([4096, 2560], "bfloat16"), paddle.empty([4096, 64]), None, 6, 512, True)
    for dtype in "float32", "bfloat16":
        x, sizes = paddle.empty([4096, 1024], dtype), [100, 924] * 4
        fused.batched_gemm(x, paddle.empty([8, 1024, 1536], dtype), sizes)
        fused.batched_gemm(x, x, sizes, trans_lhs=True)
    fp8.fp8_quant_blockwise(x)


def sampling() -> None:
    chances = paddle.empty([8, 128000])
    paddle.tensor.top_p_sampling(chances, paddle.empty([8]), k=50, return_top=True)
    paddle.tensor.top_p_sampling(chances[:1], paddle.empty([1]))
    qkv, past = paddle.empty([1, 48 * 64], "float16"), paddle.empty([2, 1, 8, 2048, 64], "float16")
    step = {"sequence_lengths": paddle.empty([1], "int32"), "rotary_tensor": paddle.empty([2, 1, 1, 1, 64])}
    for halves in False, True:
        fused.masked_multihead_attention(qkv, past, **step, rotary_emb_dims=1, use_neox_rotary_style=halves)
    functional.gather_tree(*[paddle.empty([64, 8, 4], "int64")] * 2)
    x = paddle.empty([2, 4, 512, 64])
    functional.sparse_attention(x, x, x, paddle.empty([2, 4, 513], "int32"), paddle.empty([2, 4, 8192], "int32"))


def elementwise() -> None:
    for dtype in "float32", *NARROW:
        x = variable(1024, 1023, dtype=dtype)
        functional.silu(x + x[0]).t().contiguous().astype("float32").backward()
    x = variable(1024, 1024)
    (x.sin() ** x).tril().backward()
    paddle.lgamma(x).backward()
    paddle.where(x > 0, paddle.randn(x.shape), x % 3).astype("int64") // 3
    paddle.fft.fft(x).abs(), paddle.fft.rfft(paddle.empty([64, 4096]))


def reductions() -> None:
    for dtype in "float32", "float16":
        x = variable(4096, 4096, dtype=dtype)
        for axis in None, 0, 1:
            x.sum(axis), x.max(axis), x.argmax(axis)
        functional.softmax(functional.layer_norm(x, 4096)).backward()
        functional.log_softmax(functional.layer_norm(x.reshape([128, -1]), 131072)).backward()
        functional.cross_entropy(x.reshape([128, -1]), paddle.zeros([128], "int64")).backward()
    train(nn.GroupNorm(32, 256), 32, 256, 56, 56)
    train(nn.BatchNorm2D(256, data_format="NHWC"), 32, 56, 56, 256)


def many_tensors() -> None:
    model = nn.Sequential(*(nn.Linear(256, 256) for _ in range(8)))
    optimizer = paddle.optimizer.AdamW(parameters=model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(1))
    train(model, 8, 256)
    gradients = [each.grad for each in model.parameters()]
    paddle._C_ops.check_finite_and_unscale_(gradients, paddle.ones([1]))
    optimizer.step()
    paddle.add_n(paddle.concat(gradients[::2], 1).split(8, 1))


def indexing() -> None:
    x, rows = variable(4096, 256), paddle.zeros([4096], "int64")
    paddle.take_along_axis(x[rows], rows[:, None], 1).backward()
    x.cumsum(0), x.cumsum(1), x.argsort(1), x.topk(5), paddle.searchsorted(x, x)
    x.reshape([-1, 64]).argsort(1)
    x.flatten().argsort(), x.cumprod(1), x.cummax(1), x.logcumsumexp(1), paddle.histogram(x, 100, 0, 1), x.nonzero()
    lengths = paddle.zeros([32], "int64")
    functional.ctc_loss(variable(80, 32, 100), paddle.zeros([32, 25], "int32"), lengths, lengths)


def windows() -> None:
    x = variable(8, 64, 56, 56)
    functional.avg_pool2d(x, 3, 2).backward()
    functional.interpolate(x, scale_factor=2, mode="bilinear").backward()
    functional.avg_pool2d(functional.interpolate(x, scale_factor=2), 2).backward()
    functional.pad(x, [1, 1, 1, 1], "reflect").backward()
    functional.grid_sample(x, variable(8, 56, 56, 2))


def fused_step() -> None:
    layers = [nn.TransformerEncoderLayer(768, 12, 3072, activation="gelu"), nn.Silu(), nn.Hardswish(), nn.Tanh()]
    train(paddle.jit.to_static(nn.Sequential(*layers), full_graph=True), 32, 128, 768)


def matrices() -> None:
    """Nothing is uploaded, so every status that is read back is zero, which means success."""
    for side, dtype in (20, "float32"), (512, "float32"), (100, "complex64"):
        x = paddle.empty([4, side, side], dtype)
        linalg.cholesky(x), linalg.lu_solve(x, *linalg.lu(x)), linalg.det(x), linalg.svd(x), linalg.eigh(x)
        linalg.inv(x), linalg.qr(x)


def detection() -> None:
    x, boxes, counts = variable(2, 98, 50, 50), paddle.empty([1000, 4]), paddle.empty([2], "int32")
    vision.nms(boxes, 0.5)
    (vision.roi_pool(x, boxes, counts, 7).sum() + vision.psroi_pool(x, boxes, counts, 7).sum()).backward()
    truth, labels = paddle.empty([2, 50, 4]), paddle.empty([2, 50], "int32")
    vision.yolo_loss(variable(2, 255, 13, 13), truth, labels, [1] * 6, [0, 1, 2], 80, 0.7, 32).backward()


def graphs_and_lattices() -> None:
    x, edges, lengths = variable(4096, 64), paddle.empty([65536], "int64"), paddle.empty([8], "int32")
    for how in "mean", "max":
        paddle.geometric.send_u_recv(x, edges, edges, how).backward()
    functional.rnnt_loss(variable(8, 50, 21, 100), paddle.empty([8, 20], "int32"), lengths, lengths)
    paddle.text.viterbi_decode(paddle.empty([8, 50, 64]), x[:64], lengths.astype("int64"))
    paddle._C_ops.edit_distance(*[edges.reshape([8, -1])] * 2, *[lengths.astype("int64")] * 2, False)


def long_functions() -> None:
    for dtype in "float32", "float16":
        x = paddle.empty([4096, 64], dtype)
        paddle.poisson(x), paddle.binomial(x, x), paddle.standard_gamma(x)
        paddle.erfinv(x), paddle.digamma(x), paddle.polygamma(x, 2), paddle._C_ops.gammaincc(x, x), x**x


def routing() -> None:
    types, text_index, image_index = (paddle.zeros([4096], "int32") for _ in range(3))
    tokens, text, image = (paddle.empty([4096, 2560], "bfloat16") for _ in range(3))
    ops.text_image_index_out(types, text_index, image_index)
    ops.text_image_gather_scatter(tokens, text, image, types, text_index, image_index, True)


BENCHMARKS = [
    *(name for name in torch_rows.NAMES if not name.startswith("linalg/")),
    "pinn_train",
    "resnet50_infer_eager",
    "mobilenetv3_train",
    "encoder_train",
    "lstm_train",
]
ENGINES = products, convolutions, elementwise, reductions, many_tensors, indexing, windows, routing, experts, sampling
SCIENCE = matrices, detection, graphs_and_lattices, long_functions
ATTENTION = attention, attention_with_extras, cached_attention, masked_by_rows, paged_attention
WORKLOADS: dict[str, Callable[[], None]] = {
    **{name: partial(benchmark, name) for name in BENCHMARKS},
    **{f"prompt_{weights}": partial(decode, weights, 256) for weights in ("int8", "int4")},
    **{
        f"decode_{weights}_{rows}": partial(decode, weights, rows)
        for weights in ("float32", "float16", "int8", "int4")
        for rows in (1, 4, 5)
    },
    **{
        each.__name__: each
        for each in (
            text_detector,
            text_recogniser,
            narrow_predictors,
            small_net,
            fused_step,
            decoder,
            *ENGINES,
            *ATTENTION,
            *SCIENCE,
        )
    },
}


def main(part: int = 0, parts: int = 1) -> None:
    paddle.set_device("opencl")
    for name in list(WORKLOADS)[part::parts]:
        name_workload(name)
        WORKLOADS[name]()
        paddle.device.empty_cache()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
