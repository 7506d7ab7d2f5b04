"""`python -m paddle_opencl quantize`"""

import re

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

from harness import measuring, old_models, run_script
from harness.networks import Savable
from harness.old_models import config_for, op, predict, weight
from paddle_opencl._cli.quantize import quantize

IMAGES = np.random.default_rng(0).standard_normal((80, 4, 6, 6), "float32")
KNOWN, UNSEEN = IMAGES[:64], IMAGES[64:]


def classifier(x, stem, norm, depthwise, mix, head):
    x = F.relu(norm(stem(x)))
    scores = head(F.relu(mix(F.hardswish(depthwise(x))) + x).mean([2, 3]))
    return scores, scores.argmax(1)


def classifier_net():
    layers = nn.Conv2D(4, 16, 3, padding=1), nn.BatchNorm2D(16), nn.Conv2D(16, 16, 3, padding=1, groups=16)
    return Savable(classifier, *layers, nn.Conv2D(16, 16, 1), nn.Linear(16, 5))


@pytest.fixture
def home(tmp_path):
    (folder := tmp_path / "my model").mkdir()
    (tmp_path / "samples").mkdir()
    np.save(tmp_path / "samples/images.npy", KNOWN)
    (folder / "inference.yml").write_text("Global: {}")
    return folder


def save(net, home):
    paddle.jit.save(net.eval(), str(home / "net"), [paddle.static.InputSpec([None, 4, 6, 6], name="x")])


def outputs_of(file):
    with measuring() as moved:
        predictor = paddle.inference.create_predictor(config_for(file))
        return predict(predictor, {"x": UNSEEN}), predictor.get_output_names(), moved


def relative_error(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


def test_the_copy_runs_in_int8_here_and_on_stock_paddle(home):
    save(classifier_net(), home)
    before = {file: file.read_bytes() for file in home.iterdir()}
    command = "import runpy, sys; sys.argv[1:] = ['quantize', '~/my model', '~/samples']\n"
    command += (
        "import os; os.environ['HOME'] = os.environ['FOLDER']; runpy.run_module('paddle_opencl', None, '__main__')"
    )
    report = run_script(command, FOLDER=home.parent).stdout
    assert re.search(r"Layers: 4 in int8.*\nError: .* on 16 samples.*\nSize: .*\nTime: ", report), report
    assert before == {file: file.read_bytes() for file in home.iterdir()}
    result = home.with_name("my model_int8")
    assert {file.name for file in result.iterdir()} == {"net.json", "net.pdiparams", "inference.yml"}

    (exact, names, _), (found, new_names, moved) = outputs_of(home / "net.json"), outputs_of(result / "net.json")
    assert (moved["launches"]["opencl_int8_conv2d"], moved["launches"]["opencl_int8_matmul"]) == (3, 1)
    assert new_names == names
    assert relative_error(found[0], exact[0]) < 0.05
    np.save(result / "x.npy", UNSEEN)
    stock = """
        import os
        os.chdir(os.environ["FOLDER"])
        config = paddle.inference.Config("./net.json", "./net.pdiparams")
        np.save("y", paddle.inference.create_predictor(config).run([paddle.to_tensor(np.load("x.npy"))])[0].numpy())
    """
    run_script(stock, FOLDER=result, PADDLE_OPENCL_ENABLE=0)
    assert relative_error(np.load(result / "y.npy"), found[0]) < 2e-3


def test_the_most_harmful_layer_is_spared(home, capsys):
    """The second layer takes the small differences of large numbers."""
    net = Savable(
        lambda x, a, b, c: c(F.relu(b(a(x).tanh() + 100 * x[:, :1]))), *(nn.Conv2D(4, 4, 1) for _ in range(3))
    )
    net.parts[1].weight.set_value(net.parts[1].weight - net.parts[1].weight.mean(1, True))
    save(net, home)
    quantize(home, home.parent / "samples", home / "int8", 0.08)
    assert re.search("Layers: 2 in int8.*; 1 in 16 bits", capsys.readouterr().out)
    assert relative_error(outputs_of(home / "int8/net.json")[0][0], outputs_of(home / "net.json")[0][0]) < 0.1
    with pytest.raises(SystemExit, match="No layer can be in int8"):
        quantize(home, home.parent / "samples", home / "none", 1e-7)
    assert not (home / "none").exists()


def test_a_pdmodel_with_two_inputs_and_single_samples(home):
    def build(x, y):
        return op("conv2d", Input=x, Filter=weight((8, 4, 1, 1))) * y.mean()

    file, folder = old_models.save(build, home), home.parent / "pairs"
    folder.mkdir()
    for i, image in enumerate(KNOWN[:16]):
        with (folder / f"{i}.NPZ").open("wb") as archive:
            np.savez(archive, y=np.ones((4, 6, 6)), x=image)
    (folder / "._0.npz").write_text("what macOS adds")
    quantize(file, folder, home / "int8", 0.2)
    inputs = {"x": KNOWN[:2], "y": KNOWN[:2] * 0 + 1}
    exact, found = (
        predict(paddle.inference.create_predictor(config_for(each)), inputs)[0]
        for each in (file, home / "int8/old.json")
    )
    assert 0 < relative_error(found, exact) < 0.02


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (KNOWN[:7], "has 7 samples .* at least 8"),
        (
            KNOWN.transpose(0, 2, 3, 1),
            r"images.npy is no sample: x has the shape \[64, 6, 6, 4\], but .* \[-1, 4, 6, 6\]",
        ),
        (KNOWN.astype("uint8"), "x is uint8, but the model takes float32"),
        (KNOWN * np.nan, "NaN"),
        (np.array([{}], object), "images.npy is no sample"),
    ],
    ids=["few", "shape", "dtype", "NaN", "pickle"],
)
def test_bad_samples_are_named(home, samples, message):
    save(classifier_net(), home)
    np.save(home.parent / "samples/images.npy", samples)
    with pytest.raises(SystemExit, match=message):
        quantize(home, home.parent / "samples", None, 0.05)
    assert not home.with_name("my model_int8").exists()


def test_nothing_is_overwritten(home):
    save(classifier_net(), home)
    for output in home, home / "net.json":
        with pytest.raises(SystemExit, match="nothing is overwritten"):
            quantize(home, home.parent / "samples", output, 0.05)


def test_a_model_without_layers_is_refused(home):
    save(nn.BatchNorm2D(4), home)
    with pytest.raises(SystemExit, match="no convolution or product"):
        quantize(home, home.parent / "samples", None, 0.05)


def test_a_quantised_model_is_refused(home):
    save(classifier_net(), home)
    quantize(home, home.parent / "samples", home / "int8", 0.05)
    with pytest.raises(SystemExit, match="is quantised already"):
        quantize(home / "int8", home.parent / "samples", None, 0.05)


def test_a_conv1d_before_an_rnn(home):
    def function(x, conv, rnn, head):
        return head(rnn(F.relu(conv(x.flatten(2))).transpose([0, 2, 1]))[0])

    save(Savable(function, nn.Conv1D(4, 8, 3), nn.GRU(8, 8), nn.Linear(8, 4)), home)
    quantize(home, home.parent / "samples", home / "int8", 0.05)
    (found,), _, moved = outputs_of(home / "int8/net.json")
    assert (moved["launches"]["opencl_int8_conv2d"], moved["launches"]["opencl_int8_matmul"]) == (1, 1)
    assert relative_error(found, outputs_of(home / "net.json")[0][0]) < 0.05


def test_correlated_channels_far_from_zero_keep_their_digits(home):
    """Each channel needs a zero of its own, and the weights' rounding errors can cancel."""

    def function(x, spread, mix):
        return mix(spread(x))

    net = Savable(function, nn.Conv2D(4, 96, 1, bias_attr=nn.initializer.Uniform(-8, 8)), nn.Conv2D(96, 8, 1))
    net.parts[1].bias.set_value(-(net.parts[1].weight[:, :, 0, 0] @ net.parts[0].bias))
    save(net, home)
    quantize(home, home.parent / "samples", home / "int8", 0.05)
    (found,), _, moved = outputs_of(home / "int8/net.json")
    assert moved["launches"]["opencl_int8_conv2d"] == 2
    assert relative_error(found, outputs_of(home / "net.json")[0][0]) < 0.02


def test_few_vectors_leave_room_for_larger_ones(home):
    """Each sample shows only one value of a channel."""
    save(nn.Sequential(nn.Flatten(), nn.Linear(144, 64), nn.ReLU(), nn.Linear(64, 10)), home)
    np.save(home.parent / "samples/images.npy", KNOWN[:16])
    quantize(home, home.parent / "samples", home / "int8", 0.05)
    (found,), _, moved = outputs_of(home / "int8/net.json")
    assert moved["launches"]["opencl_int8_matmul"] == 2
    assert relative_error(found, outputs_of(home / "net.json")[0][0]) < 0.05
