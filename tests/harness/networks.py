import paddle
from paddle import nn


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


def predictor_of(model, folder):
    """For images of any size."""
    paddle.jit.save(model.eval(), str(folder / "net"), [paddle.static.InputSpec([None, 3, None, None])])
    config = paddle.inference.Config(str(folder / "net.json"), str(folder / "net.pdiparams"))
    config.enable_custom_device("opencl")
    return paddle.inference.create_predictor(config)
