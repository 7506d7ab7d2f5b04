"""`quantize_linear` and `dequantize_linear` on every way to the device, against NumPy. Paddle's CPU is no reference: it
ignores zero points, and in the new IR it runs the first op in place of the second."""

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.inference import create_predictor
from paddle.nn.quant.format import LinearDequanter, LinearQuanter
from paddle.quantization import PTQ, QuantConfig
from paddle.quantization.observers import AbsmaxObserver
from paddle.static import InputSpec

from harness import assert_close, launching, measuring, run_static
from harness.old_models import config_for, editing, examples, op, predict, save, weight

X = np.random.default_rng(0).standard_normal((3, 4), "float32")
# The axis, the scales and the zero points.
SCHEMES = {
    "one scale": (-1, [2.0], [0.0]),
    "a zero point": (-1, [1.5], [-40.0]),
    "rows": (0, [1.0, 2.0, 3.0], [0.0, 10.0, -100.0]),
    "columns": (1, [1.0, 2.0, 3.0, 0.5], [7.0]),
}


def round_trip(x, axis, scales, zeros, top=127):
    """The levels, and what they stand for."""
    scales, zeros = (np.reshape(each, [-1, 1] if axis == 0 else [-1]) for each in (scales, zeros))
    levels = np.clip(np.rint(x / scales * top) + zeros, -top - 1, top)
    return levels, (levels - zeros) * scales / top


class RoundTrip(nn.Layer):
    def __init__(self, axis, scales, zeros):
        super().__init__()
        self.there, self.back = (each(scales, zeros, axis) for each in (LinearQuanter, LinearDequanter))

    def forward(self, x):
        levels = self.there(x)
        return levels, self.back(levels)


class OfAWeight(RoundTrip):
    """Paddle computes ops of constants on the CPU, when it makes a predictor."""

    def __init__(self, *scheme):
        super().__init__(*scheme)
        self.stored = self.create_parameter(X.T.shape, default_initializer=nn.initializer.Assign(X.T))

    def forward(self, x):
        return [each + x * 0 for each in super().forward(self.stored.transpose([1, 0]))]


def saved(net, folder):
    paddle.jit.save(net, str(folder / "net"), [InputSpec(X.shape, name="x")])
    return folder / "net.json"


WAYS = {
    "eager": lambda net, _: net(paddle.to_tensor(X)),
    "to_static": lambda net, _: paddle.jit.to_static(net, full_graph=True)(paddle.to_tensor(X)),
    "jit.load": lambda net, folder: paddle.jit.load(str(saved(net, folder).with_suffix("")))(paddle.to_tensor(X)),
    "predictor": lambda net, folder: predict(create_predictor(config_for(saved(net, folder))), {"x": X}),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("layer", [RoundTrip, OfAWeight])
def test_a_round_trip(layer, scheme, way, tmp_path):
    found = WAYS[way](layer(*SCHEMES[scheme]).eval(), tmp_path)
    for ours, expected in zip(found, round_trip(X, *SCHEMES[scheme])):
        assert_close(ours, expected)


@pytest.mark.parametrize("only_observer", [False, True])
def test_dequantize_in_the_executor(only_observer):
    axis, *numbers = SCHEMES["rows"]
    levels, expected = round_trip(X, axis, *numbers)

    def build(*inputs):
        state = [paddle.ones([1]) for _ in range(2)]
        return paddle._C_ops.dequantize_linear(*inputs, *state, axis, 8, -128, 127, 0, True, only_observer)[:1]

    with launching("dequantize_linear"):
        (found,) = run_static(build, np.float32(levels), np.float32(numbers[0]), np.int32(numbers[1]))
    assert_close(found, levels if only_observer else expected)


@pytest.mark.quick
def test_a_calibrated_network(tmp_path):
    quantizer = PTQ(QuantConfig(activation=AbsmaxObserver(), weight=AbsmaxObserver()))
    net = quantizer.quantize(nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)).eval())
    net(paddle.to_tensor(X))
    net = quantizer.convert(net)
    expected = net(paddle.to_tensor(X)).numpy()
    assert_close(predict(create_predictor(config_for(saved(net, tmp_path))), {"x": X})[0], expected, 1e-5)


@pytest.mark.parametrize("new_ir", [False, True], ids=["old IR", "new IR"])
@pytest.mark.parametrize(("precision", "tolerance"), [("Float32", 1e-5), ("Half", 1e-2)])
@pytest.mark.parametrize(("declared", "bits"), [("float32", 8), ("int8", 4)])
def test_int8_weights_in_the_old_format(declared, bits, precision, tolerance, new_ir, tmp_path):
    """PaddleSlim declares them as float32. Paddle 2 knew the range of levels from their bits alone."""
    scales, zeros = np.linspace(1, 2, 6), np.arange(6) - 3
    levels, matrix = round_trip(np.random.default_rng(0).uniform(-1, 1, (5, 6)), 1, scales, zeros, 2 ** (bits - 1) - 1)

    def build(rows):
        stored = {
            "X": weight(levels[..., None, None], "int8", declared),
            "Scale": weight(scales),
            "ZeroPoint": weight(zeros, "int32"),
        }
        restored = op("dequantize_linear", **stored, quant_axis=1, bit_length=bits)
        return op("conv2d", Input=rows.unsqueeze([2, 3]), Filter=restored).flatten(1)

    with editing(file := save(build, tmp_path)) as program:
        for each in program.ops():
            del each["qmin"], each["qmax"], each["round_type"], each["only_observer"]
    predictor, inputs = create_predictor(config_for(file, new_ir=new_ir, precision=precision)), examples(build)
    with measuring() as moved:
        assert_close(predict(predictor, inputs)[0], inputs["rows"] @ matrix.T, tolerance)
    assert any(name.startswith("dequantize") for name in moved["launches"]) != new_ir


def test_a_window_of_scales(tmp_path):
    """In training, the scale follows the largest size of the latest steps."""

    def build(rows):
        scale, step = weight([0.001]), weight([-1], "int64")
        state = {"InScale": scale, "OutScale": scale, "OutScales": weight([0, 0]), "Iter": paddle.increment(step)}
        return op("fake_quantize_range_abs_max", X=rows, window_size=2, **state), scale * 1

    with editing(file := save(build, tmp_path)) as program:
        next(each for each in program.ops() if each.kind.startswith("fake"))["is_test"] = False
    predictor = create_predictor(config_for(file))
    scales = [predict(predictor, {"rows": np.full([1, 6], size, "float32")})[1].item() for size in (4, -2, 1, 1, 3)]
    assert scales == [4, 4, 2, 1, 3]
