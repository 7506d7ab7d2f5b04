from contextlib import contextmanager

import paddle
from paddle import nn

import paddle_opencl


class Net(nn.Layer):
    """Runs `function(*layers, *inputs)`."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.parts = function, nn.LayerList(layers)

    @paddle.jit.not_to_static
    def forward(self, inputs):
        return self.function(*self.parts, *inputs)


def small_net():
    return nn.Sequential(
        nn.Conv2D(3, 8, 3, padding=1),
        nn.BatchNorm2D(8),
        nn.Hardswish(),
        nn.MaxPool2D(2),
        nn.Conv2D(8, 8, 3, 2, groups=8),
        nn.Upsample(scale_factor=2),
        nn.Conv2DTranspose(8, 4, 2, 2),
        nn.AdaptiveAvgPool2D(2),
        nn.Flatten(),
        nn.Linear(16, 10),
    )


def predictor_for(model, folder, specs):
    paddle.jit.save(model.eval(), str(folder / "net"), specs)
    weights = folder / "net.pdiparams"
    config = paddle.inference.Config(str(folder / "net.json"), str(weights) if weights.exists() else "")
    config.enable_custom_device("opencl")
    config.disable_glog_info()
    return paddle.inference.create_predictor(config)


def predictor_of(model, folder):
    """For images of any size."""
    return predictor_for(model, folder, [paddle.static.InputSpec([None, 3, None, None])])


@contextmanager
def unfused():
    before = set(paddle_opencl.fusions)
    paddle_opencl.fusions.clear()
    try:
        yield
    finally:
        paddle_opencl.fusions.update(before)


class Savable(nn.Layer):
    """Runs `function(x, *layers)`, which `jit.save` can convert."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.parts = function, nn.LayerList(layers)

    def forward(self, x):
        return self.function(x, *self.parts)
