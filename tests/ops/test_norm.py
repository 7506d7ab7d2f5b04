import numpy as np
import paddle
import paddle.nn.functional as F

from harness import N, Op, positive, suite, values, wide

EPSILON = 2.0**-10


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


def test_variance_survives_a_large_mean():
    x = (np.arange(64) % 2 + 1e6).astype("float32")[None]
    y = F.layer_norm(paddle.to_tensor(x), 64, epsilon=0.0)
    np.testing.assert_allclose(y.numpy(), [[-1, 1] * 32], rtol=1e-6)


def test_batch_norm_passes_a_single_value_through_as_the_cpu_does():
    results = []
    for device in ("cpu", "opencl"):
        paddle.set_device(device)
        layer = paddle.nn.BatchNorm2D(2)
        results.append([layer(paddle.to_tensor([[[[3.0]], [[5.0]]]])).tolist(), layer._mean.tolist()])
    assert results[0] == results[1]
