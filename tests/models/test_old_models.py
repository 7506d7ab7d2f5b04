"""Models in Paddle 2's format, in both IRs, against Paddle's own interpreter on the CPU."""

import shutil
import subprocess
import sys
from collections import defaultdict
from functools import cache

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from old_forms import FORMS, LEFT_IN_THE_OLD_IR
from paddle.inference import Config, create_predictor

from harness import assert_close, launching, measuring, needs_float64, run_script
from harness.old_models import config_for, editing, examples, op, predict, save, weight
from paddle_opencl._adapters.predictor import translated
from paddle_opencl._pdmodel.known_forms import KNOWN
from paddle_opencl._pdmodel.program import Program
from paddle_opencl._pdmodel.survivors import features
from paddle_opencl._pdmodel.upgrade import upgrade

BOTH_IRS = pytest.mark.parametrize("new_ir", [False, True], ids=["old IR", "new IR"])
MARKS = {"constants": needs_float64}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return cache(lambda build: save(build, tmp_path_factory.mktemp("old")))


def compare(predictor, file, build, tolerance=2e-5):
    """The first run, the one that is recorded, and a replay. Returns how far stats() moved."""
    reference = create_predictor(config_for(file, "cpu"))
    with measuring() as moved:
        for seed in range(3):
            inputs = examples(build, seed)
            found, expected = predict(predictor, inputs), predict(reference, inputs)
            assert [each.dtype for each in found] == [each.dtype for each in expected]
            for number, (ours, theirs) in enumerate(zip(found, expected)):
                assert_close(ours, theirs, tolerance, what=f"output {number} of run {seed}")
    return moved


@BOTH_IRS
@pytest.mark.parametrize("name", [pytest.param(name, marks=MARKS.get(name, ())) for name in FORMS])
@pytest.mark.quick
def test_a_known_form(name, new_ir, saved):
    build = FORMS[name]
    predictor = create_predictor(config_for(saved(build), new_ir=new_ir))
    moved = compare(predictor, saved(build), build)
    assert (predictor in translated) == new_ir
    assert not moved["fallbacks"] or (name, new_ir) == ("affine_channel", False)


def test_each_known_form_has_been_run(saved):
    tried = defaultdict(set)
    for build in FORMS.values():
        program = Program(saved(build).read_bytes())
        upgrade(program)
        for each in program.ops():
            tried[each.kind] |= features(each)
    assert tried == KNOWN


@pytest.mark.parametrize("asked", [None, True], ids=["by default", "new IR asked for"])
@pytest.mark.parametrize("name", LEFT_IN_THE_OLD_IR)
@pytest.mark.quick
def test_any_other_stays_in_the_old_ir(name, asked, saved):
    build = LEFT_IN_THE_OLD_IR[name]
    predictor = create_predictor(config_for(saved(build), new_ir=asked))
    moved = compare(predictor, saved(build), build)
    assert predictor not in translated
    assert not moved["fallbacks"]


@BOTH_IRS
@pytest.mark.quick
def test_the_extremes_of_all_axes(new_ir, tmp_path):
    """Paddle's CPU gives these the shape that `dim` would."""

    def build(x):
        return [op(kind, X=x, dim=[0], reduce_all=True, keep_dim=True) for kind in ("reduce_amax", "reduce_amin")]

    inputs = examples(build)
    found = predict(create_predictor(config_for(save(build, tmp_path), new_ir=new_ir)), inputs)
    assert_close(np.stack(found), [inputs["x"].max(keepdims=True), inputs["x"].min(keepdims=True)])


@pytest.mark.quick
def test_random_weights_with_a_diagonal(tmp_path):
    def build(rows):
        form = {"min": 2.0, "max": 3.0, "diag_num": 2, "diag_step": 6, "diag_val": 9.0}
        return rows * 0 + op("uniform_random", shape=[2, 6], dtype=5, **form)

    with launching("uniform_raw"):
        (found,) = predict(create_predictor(config_for(save(build, tmp_path))), examples(build))
    diagonal = np.eye(2, 6, dtype=bool)
    assert found[diagonal].tolist() == [9, 9]
    assert 2 <= found[~diagonal].min() < found[~diagonal].max() <= 3


def network(x):
    """As Paddle 2.0 saved one."""
    y = op("elementwise_add", X=F.conv2d(x, weight((4, 4, 3, 3))), Y=weight((4,)), axis=1)
    mean, variance = weight((4,)), weight([1, 2, 3, 4])
    y = F.prelu(F.batch_norm(y, mean, variance, weight((4,)), weight((4,))), weight([0.5]))
    y = op("reduce_mean", X=op("nearest_interp", X=y, scale=2.0, interp_method="nearest"), dim=[2, 3], keep_dim=True)
    return op("mul", X=y.squeeze([3]).unsqueeze(1), Y=weight((4, 3)))


@BOTH_IRS
@pytest.mark.parametrize(("precision", "tolerance"), [("Float32", 2e-5), ("Half", 1e-2), ("Bfloat16", 6e-2)])
@pytest.mark.quick
def test_a_file_from_before_most_attributes(precision, tolerance, new_ir, tmp_path):
    file = save(network, tmp_path)
    with editing(file) as program:
        for each in program.ops():
            for name in ("data_format", "padding_algorithm", "trainable_statistics", "use_global_stats", "in_dtype"):
                del each[name]
    predictor = create_predictor(config_for(file, new_ir=new_ir, precision=precision))
    moved = compare(predictor, file, network, tolerance)
    assert (predictor in translated, moved["fallbacks"]) == (new_ir, {})


def test_batch_norm_that_was_trained_on_several_devices(saved, tmp_path):
    with editing(file := save(network, tmp_path)) as program:
        next(each for each in program.ops() if each.kind == "batch_norm").desc.type = "sync_batch_norm"
    predictor = create_predictor(config_for(file))
    compare(predictor, saved(network), network)
    assert predictor in translated


def from_memory(file):
    config, (program, weights) = Config(), (each.read_bytes() for each in (file, file.with_suffix(".pdiparams")))
    config.set_model_buffer(program, len(program), weights, len(weights))
    return config


def renamed(file):
    weights = shutil.copy(file.with_suffix(".pdiparams"), file.parent / "params")
    return Config(str(shutil.copy(file, file.parent / "model")), str(weights))


def folder_of(file):
    """As Paddle 1 saved one, with a file for each weight. It has only one."""
    (folder := file.parent / "folder").mkdir()
    shutil.copy(file, folder / "__model__")
    shutil.copy(file.with_suffix(".pdiparams"), folder / "weight_0")
    return folder


def weighted_sum(x):
    return op("reduce_sum", X=x * weight((6,)), dim=[0], reduce_all=True, keep_dim=True)


@pytest.mark.parametrize(
    "source", [from_memory, renamed, lambda file: Config(str(folder_of(file)))], ids=["memory", "names", "folder"]
)
def test_other_ways_to_give_a_model(source, tmp_path):
    file = save(weighted_sum, tmp_path)
    config = source(file)
    config.enable_custom_device("opencl")
    config.enable_new_ir()
    predictor = create_predictor(Config(config))
    for each in (predictor.clone(), predictor):
        compare(each, file, weighted_sum)
        assert each in translated


@pytest.mark.quick
def test_a_pool_of_predictors(saved):
    pool = paddle.inference.PredictorPool(config_for(saved(network), new_ir=True), 2)
    for number in range(2):
        compare(pool.retrieve(number), saved(network), network)


def test_an_optimized_model_is_saved_beside_the_original(tmp_path):
    file = save(network, tmp_path)
    for choose in (Config.enable_save_optim_model, Config.use_optimized_model):
        config = config_for(file)
        choose(config, True)
        compare(create_predictor(config), file, network)
        assert (tmp_path / "_optimized.json").exists()


def test_a_damaged_file_gets_paddles_error(tmp_path):
    file = save(weighted_sum, tmp_path)
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises((RuntimeError, ValueError)):
        create_predictor(config_for(file))


def test_paddles_loaders_of_the_old_format(saved):
    """They open it only with the new API off."""
    prefix, power = (saved(each).with_suffix("") for each in (network, LEFT_IN_THE_OLD_IR["power_from_a_tensor"]))
    script = f"""
        import paddle_opencl
        x, prefix, found = np.random.default_rng(0).standard_normal((2, 4, 6, 6), "float32"), "{prefix}", []
        paddle.set_device("opencl")
        found.append(paddle.jit.load(prefix)(paddle.to_tensor(x)).numpy())
        np.testing.assert_allclose(paddle.jit.load("{power}")(paddle.full(x.shape, 2.0)).numpy(), 8, rtol=1e-5)
        paddle.enable_static()
        for place in (paddle.CustomPlace("opencl", 0), paddle.CPUPlace()):
            executor = paddle.static.Executor(place)
            program, _, outputs = paddle.static.load_inference_model(prefix, executor)
            found += executor.run(program, {{"x": x}}, outputs)
        np.testing.assert_allclose(found[:2], [found[2]] * 2, rtol=1e-5)
        assert not paddle_opencl.stats()["fallbacks"]
    """
    run_script(script, FLAGS_enable_pir_api=0)


def falls_back(rows):
    return op("l1_norm", X=rows * weight((6,)))


@pytest.mark.parametrize(
    ("command", "build", "status", "message"),
    [
        ("check", weighted_sum, 0, "Every op runs on the device"),
        ("check", falls_back, 1, "1 x l1_norm (float32): no OpenCL kernel"),
        ("warm", LEFT_IN_THE_OLD_IR["power_from_a_tensor"], 0, "Compiled"),
    ],
)
def test_the_commands_open_what_a_predictor_opens(command, build, status, message, tmp_path):
    model = folder_of(save(build, tmp_path))
    finished = subprocess.run([sys.executable, "-m", "paddle_opencl", command, model], capture_output=True, text=True)
    assert (finished.returncode, message in finished.stdout) == (status, True), finished.stderr
