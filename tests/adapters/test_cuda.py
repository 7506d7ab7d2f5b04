"""What is written for CUDA gets this device, in any program."""

import paddle
import pytest
from paddle import nn
from paddle.device import cuda
from paddle.inference import Config, PrecisionType, PredictorPool, create_predictor

from harness import assert_close, measuring, needs_two_devices, run_script
from harness.old_models import config_for, examples, op, save, weight

FIRST = "Place(opencl:0)"
NAMES = ["gpu", "gpu:0", "GPU:0", "cuda", "cuda:0"]


def one():
    return paddle.to_tensor([1.0], place="cpu")


PLACED = {
    "set_device": lambda name: (paddle.set_device(name), paddle.ones([1]))[1],
    "to": lambda name: one().to(name),
    "layer": lambda name: nn.Linear(1, 1).to(name).weight,
    "to_tensor": lambda name: paddle.to_tensor([1], place=name),
    "eye": lambda name: paddle.eye(1, device=name),
    "device": lambda name: paddle.eye(1, device=paddle.device(name)),
    "loader": lambda name: next(iter(paddle.io.DataLoader(paddle.io.TensorDataset([one()]), places=name)))[0],
}


@pytest.mark.parametrize("current", ["cpu", "opencl"])
@pytest.mark.parametrize("way", PLACED)
def test_names_for_a_gpu(way, current):
    for name in NAMES:
        paddle.set_device(current)
        assert str(PLACED[way](name).place) == FIRST, name


@pytest.mark.parametrize("current", ["cpu", "opencl"])
def test_cuda_and_its_places(current):
    paddle.set_device(current)
    tensors = [one().cuda(), one().cuda(0), one().to(paddle.CUDAPlace(0)), nn.Linear(1, 1).cuda().weight]
    assert {str(each.place) for each in tensors} == {str(*paddle.static.cuda_places())} == {FIRST}
    assert paddle.get_device().startswith(current)


@pytest.mark.parametrize(
    "call",
    [
        lambda: paddle.set_device("gpu:7"),
        lambda: paddle.CUDAPlace(7),
        lambda: one().cuda(7),
        lambda: cuda.memory_allocated(7),
        lambda: Config().enable_use_gpu(100, 7),
    ],
)
def test_a_gpu_that_is_not_there_is_named(call):
    with pytest.raises(ValueError, match="There is no opencl:7"):
        call()


def test_paddle_is_still_known_to_have_no_cuda():
    answers = paddle.is_compiled_with_cuda(), paddle.get_device(), paddle.ones([1]).place.is_gpu_place()
    assert answers == (False, "opencl:0", False)


@pytest.mark.parametrize("module", [cuda, paddle.cuda])
def test_memory_figures(module):
    module.empty_cache()
    module.reset_max_memory_allocated()
    module.reset_max_memory_reserved()
    before, (free, total), size = module.memory_allocated(), paddle.cuda.mem_get_info(), 48 << 20
    x = paddle.zeros([size], "uint8")
    assert module.memory_allocated("gpu:0") - before == size
    assert total - paddle.cuda.mem_get_info(0)[0] == module.memory_reserved() >= size
    del x
    module.synchronize()
    assert module.max_memory_reserved() >= module.max_memory_allocated(0) == before + size
    module.empty_cache()
    assert paddle.cuda.mem_get_info() == (free, module.get_device_properties().total_memory)


def test_streams_and_events():
    stream, (start, end) = cuda.Stream(), (cuda.Event(enable_timing=True) for _ in range(2))
    with cuda.stream_guard(stream):
        assert cuda.current_stream().stream_base.raw_stream == stream.stream_base.raw_stream
        start.record()
        paddle.cuda.nvtx.range_push("product")
        x = paddle.ones([64, 64]) @ paddle.ones([64, 64])
        paddle.cuda.nvtx.range_pop()
        end.record()
    cuda.synchronize(paddle.CUDAPlace(0))
    assert (end.query(), start.elapsed_time(end) > 0, x[0, 0].item()) == (True, True, 64)


@pytest.mark.parametrize(
    ("get", "put"), [(paddle.get_cuda_rng_state, paddle.set_cuda_rng_state), (cuda.get_rng_state, cuda.set_rng_state)]
)
def test_the_generator_can_be_wound_back(get, put):
    state, first = get(), paddle.rand([4]).tolist()
    put(state)
    assert paddle.rand([4]).tolist() == first


def test_cudnns_flags_are_kept_and_others_are_still_checked():
    paddle.set_flags({"FLAGS_cudnn_exhaustive_search": True})
    assert paddle.get_flags("FLAGS_cudnn_exhaustive_search") == {"FLAGS_cudnn_exhaustive_search": True}
    with pytest.raises(ValueError, match="FLAGS_cudnn_misspelt"):
        paddle.set_flags({"FLAGS_cudnn_misspelt": True})


@needs_two_devices
def test_a_rank_means_its_own_device():
    script = """
        assert str(paddle.set_device("gpu")) == "Place(opencl:1)" and paddle.device.cuda.device_count() == 2
        x = paddle.ones([1 << 20])
        assert paddle.device.memory_allocated() == paddle.device.cuda.memory_allocated() == 4 << 20
        assert paddle.device.cuda.memory_allocated(0) == 0 and str(x.cpu().cuda().place) == "Place(opencl:1)"
    """
    run_script(script, POCL_DEVICES="pthread pthread", FLAGS_selected_opencls=1)


def predict(predictor):
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(examples(product)["rows"])
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


def product(rows):
    return op("matmul_v2", X=rows, Y=weight((6, 5)))


def test_a_predictor_on_a_gpu(tmp_path):
    layer = nn.Linear(6, 5)
    paddle.jit.save(layer, str(tmp_path / "model"), [paddle.static.InputSpec([None, 6])])
    config = Config(str(tmp_path), "model")
    config.enable_use_gpu(100)
    config.enable_memory_optim()  # as every suite does
    assert (config.use_gpu(), config.gpu_device_id()) == (True, 0)
    expected = layer(paddle.to_tensor(examples(product)["rows"])).numpy()
    pool = PredictorPool(Config(config), 1)
    for predictor in (create_predictor(config), pool.retrieve(0)):
        with measuring() as moved:
            assert_close(predict(predictor), expected, 1e-6)
        assert moved["launches"]
    config.disable_gpu()
    config.enable_memory_optim(False)
    with measuring() as moved:
        assert_close(predict(create_predictor(config)), expected, 1e-6)
    assert not moved["launches"]


@pytest.mark.parametrize("tensorrt", [False, True])
def test_a_predictor_takes_the_precision_that_it_was_asked_for(tensorrt, tmp_path):
    file = save(product, tmp_path)
    config = Config(str(file), str(file.with_suffix(".pdiparams")))
    config.enable_new_ir(False)
    if tensorrt:
        config.enable_use_gpu(100, 0)
        config.enable_tensorrt_engine(1 << 20, 1, precision_mode=PrecisionType.Half)
        config.collect_shape_range_info(str(tmp_path / "shapes"))
        config.set_trt_dynamic_shape_info({"rows": [1, 6]}, {"rows": [9, 6]}, {"rows": [2, 6]})
    else:
        config.enable_use_gpu(100, 0, PrecisionType.Half)
    half, full = (
        predict(create_predictor(config_for(file, new_ir=False, precision=each))) for each in ("Half", "Float32")
    )
    assert predict(create_predictor(config)).tolist() == half.tolist() != full.tolist()
