import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import _C_ops
from paddle.incubate.nn.functional import fused_layer_norm, fused_rms_norm, fused_rms_norm_ext

from harness import N, Op, assert_close, positive, suite, values, wide

EPSILON = 2.0**-10
NO_FLOAT64 = ["float16", "bfloat16", "float32"]  # Paddle refuses that before it calls the kernel


def normalised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + EPSILON)


def layer_norm(case, x, rank, affine=True, **rest):
    shape = x.shape[-rank:]
    size = (int(np.prod(shape)),)

    def reference(x, *parameters):
        y = normalised(x, tuple(range(-rank, 0)))
        return y * parameters[0].reshape(shape) + parameters[1].reshape(shape) if affine else y

    inputs = [x, wide(values(size)), wide(values(size))] if affine else [x]
    return Op(
        f"layer_norm/{case}", lambda x, *p: F.layer_norm(x, shape, *p, epsilon=EPSILON), reference, inputs, **rest
    )


def batch_norm(case, shape, layout, training=True, **rest):
    axis = layout.index("C")
    others = tuple(i for i in range(len(shape)) if i != axis)

    def call(x, scale, bias, mean, variance):
        mean, variance = mean.clone(), variance.clone()
        y = F.batch_norm(x, mean, variance, scale, bias, training, 0.75, EPSILON, layout)
        # A static graph gives the updated statistics no name.
        return (y, mean, variance) if rest.get("grad") is False else y

    def reference(x, scale, bias, mean, variance):
        updated = (0.75 * mean + x.mean(others) / 4, 0.75 * variance + x.var(others) / 4)
        scale, bias, mean, variance = (np.expand_dims(p, others) for p in (scale, bias, mean, variance))
        y = (normalised(x, others) if training else (x - mean) / np.sqrt(variance + EPSILON)) * scale + bias
        return (y, *updated) if rest.get("grad") is False else y

    size = (shape[axis],)
    parameters = [values(size), values(size), values(size, grad=False), positive(size, grad=False)]
    return Op(f"batch_norm/{case}", call, reference, [values(shape), *map(wide, parameters)], **rest)


ONLY32 = {"dtypes": ["float32"]}

TestLayerNorm = suite(
    layer_norm("rows", values(), 1, engine=True),
    layer_norm("plain", values((N, 2, 5, 7)), 2, affine=False),
    layer_norm("split_rows", values((2, 9001)), 1, engine=True, **ONLY32),
    layer_norm("long_rows", values((1, 300_001)), 1, engine=True, large=True, cpu="the CPU sums badly", **ONLY32),
)

TestBatchNorm = suite(
    batch_norm("training", (N, 4, 5, 7), "NCHW", engine=True),
    batch_norm("channels_last", (N, 5, 7, 19), "NHWC", engine=True, **ONLY32),
    batch_norm("statistics", (3, 4, 5, 7), "NCHW", grad=False, static="see the call"),
    batch_norm("features", (6, 5), "NC", **ONLY32),
    batch_norm("inference", (N, 4, 5, 7), "NCHW", training=False),
    batch_norm("large", (8, 3, 100, 101), "NCHW", engine=True, large=True, rounds=4, **ONLY32),
)


def grouped(x, groups, scale, bias):
    y = normalised(x.reshape(len(x), groups, x.shape[1] // groups, *x.shape[2:]), (2, 3, 4)).reshape(x.shape)
    return y * scale[:, None, None] + bias[:, None, None]


def rms(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON)


def quantised(x, w):
    return fused_rms_norm(x, w, None, EPSILON, 1, quant_scale=0.25, quant_max_bound=127, quant_min_bound=-127)[0]


IMAGE = [values((N, 6, 3, 7)), values((6,)), values((6,))]
ROW = values((37,))
CONSTANT = values(grad=False)
NO_CPU = {"cpu": "the CPU has no such kernel, or one that needs AVX-512"}

TestOtherNorms = suite(
    Op("group_norm", lambda x, *p: F.group_norm(x, 2, EPSILON, *p), lambda x, *p: grouped(x, 2, *p), IMAGE),
    Op(
        "group_norm/channels_last",
        lambda x, *p: F.group_norm(x.transpose([0, 2, 3, 1]), 3, EPSILON, *p, "NHWC"),
        lambda x, *p: grouped(x, 3, *p).transpose(0, 2, 3, 1),
        IMAGE,
        **ONLY32,
    ),
    Op(
        "instance_norm",
        lambda x, w, b: F.instance_norm(x, weight=w, bias=b, eps=EPSILON),
        lambda x, *p: grouped(x, 6, *p),
        IMAGE,
    ),
    Op(
        "rms_norm",
        lambda x, w: _C_ops.rms_norm(x, w, [37], EPSILON)[0],
        lambda x, w: rms(x) * w,
        [values(), ROW],
        **NO_CPU,
    ),
    Op(
        "fused_rms_norm_ext",
        lambda x, w: fused_rms_norm_ext(x, w, EPSILON)[0],
        lambda x, w: rms(x) * w,
        [values(), ROW],
        NO_FLOAT64,
        **NO_CPU,
    ),
    Op(
        "fused_rms_norm_quant",
        lambda x, w, b: fused_rms_norm(x, w, b, EPSILON, 1)[0],
        lambda x, w, b: rms(x) * w + b,
        [values(), ROW, ROW],
        **NO_CPU,
    ),
    Op(
        "fused_rms_norm_quant/residual",
        lambda x, w, b, r: fused_rms_norm(x, w, None, EPSILON, 1, b, r)[:2],
        lambda x, w, b, r: [rms(x + b + r) * w, x + b + r],
        [values(), ROW, ROW, CONSTANT],
        grad=False,
        **NO_CPU,
    ),
    Op(
        "fused_rms_norm_quant/int8",
        quantised,
        lambda x, w: np.rint(rms(x) * w * 127 / 4).astype("int8"),
        [values(), ROW],
        grad=False,
        **NO_CPU,
        **ONLY32,
    ),
    Op(
        "fused_bias_residual_layernorm",
        lambda x, w, b, r: fused_layer_norm(x, w, b, EPSILON, 0.5, 1, residual=r)[:2],
        lambda x, w, b, r: [normalised(x + r / 2, -1) * w + b, x + r / 2],
        [values(), wide(ROW), wide(ROW), CONSTANT],
        **NO_CPU,
    ),
)


def test_variance_survives_a_large_mean():
    x = (np.arange(64) % 2 + 1e6).astype("float32")[None]
    y = F.layer_norm(paddle.to_tensor(x), 64, epsilon=0.0)
    np.testing.assert_allclose(y.numpy(), [[-1, 1] * 32], rtol=1e-6)


@pytest.mark.engine
@pytest.mark.large
def test_the_variance_of_a_long_row_survives_a_large_mean():
    x = (np.random.default_rng(0).standard_normal((1, 300_001)) + 1e4).astype("float32")
    y = F.layer_norm(paddle.to_tensor(x), x.size, epsilon=0.0).numpy()
    assert abs(y.std(dtype="float64") - 1) < 1e-4
    assert abs(y.mean(dtype="float64")) < 2 * np.spacing(x.max())


def test_batch_norm_passes_a_single_value_through_as_the_cpu_does():
    results = []
    for device in ("cpu", "opencl"):
        paddle.set_device(device)
        layer = paddle.nn.BatchNorm2D(2)
        results.append([layer(paddle.to_tensor([[[[3.0]], [[5.0]]]])).tolist(), layer._mean.tolist()])
    assert results[0] == results[1]


def standardized(x, scale, bias):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 2.0**-10) * scale + bias


def dropped_norm(x, residual, bias, scale, shift, rate=0.0, training=True):
    function = paddle.incubate.nn.functional.fused_bias_dropout_residual_layer_norm
    return function(x, residual, bias, scale, shift, rate, 2.0**-10, training)


ROWS, ROW = values((2, 3, 37)), values((37,))
TestFast = suite(
    Op(
        "fast_ln",
        lambda *x: paddle._C_ops.fast_ln(*x, 2.0**-10)[0],
        standardized,
        [ROWS, ROW, ROW],
        NO_FLOAT64,
        cpu="the CPU has no such kernel",
    ),
    Op(
        "fast_rms_norm",
        lambda *x: paddle._C_ops.fast_rms_norm(*x, 2.0**-10)[0],
        lambda x, scale: x / np.sqrt((x * x).mean(-1, keepdims=True) + 2.0**-10) * scale,
        [ROWS, ROW],
        ["float32", "float16", "bfloat16"],
        cpu="the CPU has no such kernel",
    ),
    Op(
        "fused_bias_dropout_residual_layer_norm",
        dropped_norm,
        lambda x, residual, bias, scale, shift: standardized(x + bias + residual, scale, shift),
        [ROWS, ROWS, ROW, ROW, ROW],
        ["float32", "float64"],
        cpu="the CPU has no such kernel",
    ),
)


def test_a_fused_norm_drops_the_same_elements_on_the_way_back():
    x, zeros = paddle.ones([1, 4, 100]), paddle.zeros([1, 4, 100])
    x.stop_gradient = False
    y = dropped_norm(x, zeros, None, None, None, 0.25)
    (gradient,) = paddle.grad(y, x, paddle.rand(y.shape))
    assert 0.15 < (y < 0).astype("float32").mean() < 0.35
    assert ((gradient == 0) == (y < 0)).all()


@pytest.mark.quick
def test_sync_batch_norm_takes_one_value_as_a_batch():
    layer = paddle.nn.SyncBatchNorm(3, momentum=0.75, bias_attr=paddle.nn.initializer.Constant(0.5))
    x = paddle.to_tensor([[4.0, -8, 12]], stop_gradient=False)
    y = layer(x)
    y.sum().backward()
    found = paddle.stack([y[0], layer._mean, layer._variance, x.grad[0], layer.weight.grad, layer.bias.grad])
    assert_close(found, np.array([[0.5] * 3, [1, -2, 3], [0.75] * 3, [0] * 3, [0] * 3, [1] * 3]))


@pytest.mark.engine
def test_a_row_of_one_gets_no_gradient():
    rng = np.random.default_rng(0)
    x, dy = (paddle.to_tensor(rng.standard_normal((99, 1), "float32"), stop_gradient=False) for _ in range(2))
    y = F.layer_norm(x, 1, paddle.to_tensor([1.37]), paddle.to_tensor([0.1]))
    assert not paddle.grad(y, x, dy)[0].numpy().any()
