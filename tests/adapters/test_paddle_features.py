"""Paddle's own tools, on the device."""

import json
import pickle
import warnings

import numpy as np
import paddle
import pytest
from paddle import nn, profiler
from paddle.incubate.tensor import manipulation

from harness import assert_close, assert_same, measuring, run_script
from paddle_opencl import _adapters, _native


def test_run_check():
    assert (
        "installed successfully"
        in run_script("import paddle_opencl; paddle.utils.run_check()", OPENCL_VISIBLE_DEVICES=0).stdout
    )


class Points(paddle.io.Dataset):
    def __len__(self):
        return 32

    def __getitem__(self, i):
        return paddle.full([4], i % 2 * 2 - 1.0) * 2, paddle.to_tensor([i % 2])


@pytest.mark.parametrize("shared", [True, False])
def test_workers_may_return_tensors(shared):
    batches = list(paddle.io.DataLoader(Points(), batch_size=8, num_workers=2, use_shared_memory=shared))
    assert [x.sum(1).tolist() for x, _ in batches] == [[-8, 8] * 4] * 4
    assert batches[0][0].place.is_custom_place()


def test_model_fit():
    model = paddle.Model(nn.Linear(4, 2))
    model.prepare(paddle.optimizer.SGD(0.5, model.parameters()), nn.CrossEntropyLoss(), paddle.metric.Accuracy())
    model.fit(Points(), batch_size=8, epochs=2, verbose=0)
    assert model.evaluate(Points(), batch_size=8, verbose=0)["acc"] == 1


def test_the_profiler_shows_kernels_and_copies(tmp_path, capsys):
    with profiler.Profiler(on_trace_ready=profiler.export_chrome_tracing(str(tmp_path))) as profile:
        x = paddle.to_tensor(np.ones((256, 256), "float32"))
        (x @ x).numpy()
        profile.step()
    (trace,) = tmp_path.glob("*.json")
    events = json.loads(trace.read_text())["traceEvents"]
    on_device = {event["name"].split("[")[0]: event for event in events if event.get("cat") in ("Kernel", "Memcpy")}
    assert on_device.keys() >= {"matmul/gemm", "MEMCPY_HtoD", "MEMCPY_DtoH"}
    assert on_device["MEMCPY_HtoD"]["ts"] <= on_device["matmul/gemm"]["ts"] <= on_device["MEMCPY_DtoH"]["ts"]
    assert on_device["matmul/gemm"]["dur"] > 0
    profile.summary()
    summary = capsys.readouterr().out
    assert "matmul/gemm" in summary
    assert "Memcpy" in summary


def test_events_measure_the_work_between_them():
    x, (start, middle, end) = paddle.ones([512, 512]), (paddle.device.Event(enable_timing=True) for _ in range(3))
    with pytest.raises(ValueError, match="recorded"):
        start.elapsed_time(end)
    for event in (start, middle, end):
        x = x @ x
        event.record()
    assert 0 < start.elapsed_time(middle) < start.elapsed_time(end)


@pytest.mark.parametrize("name", [None, 0, "opencl", "opencl:0", paddle.CustomPlace("opencl", 0)])
def test_device_properties(name):
    device = next(each for each in _native.devices() if each.visible_as == 0)
    properties = paddle.device.get_device_properties(name)
    assert (properties.total_memory, properties.multi_processor_count) == (device.memory, device.compute_units)
    assert (paddle.device.get_device_name(name), paddle.device.get_device_capability(name)) == (device.name, (1, 2))


def test_memory_figures():
    before = paddle.device.memory_allocated()
    x = paddle.zeros([1 << 20])
    assert paddle.device.memory_allocated() - before >= 4 * len(x)
    assert paddle.device.memory_reserved() >= paddle.device.memory_allocated()


def test_lstsq():
    a, b = np.random.default_rng(0).standard_normal((2, 9, 3), "float32")
    solution = paddle.linalg.lstsq(paddle.to_tensor(a), paddle.to_tensor(b))[0]
    assert solution.place.is_custom_place()
    assert paddle.get_device() == "opencl:0"
    assert_close(solution, np.linalg.lstsq(a, b, rcond=None)[0], 1e-4)


@pytest.mark.parametrize("devices", [("cpu", "opencl"), ("opencl", "cpu")])
def test_checkpoints_move_both_ways(devices, tmp_path):
    def step(model, optimizer):
        model(paddle.arange(8.0).reshape([2, 4])).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()
        return model[0].weight.numpy()

    def make(device):
        paddle.set_device(device)
        model = nn.Sequential(nn.Linear(4, 3))
        return model, paddle.optimizer.Adam(0.1, parameters=model.parameters())

    with paddle.utils.unique_name.guard():
        first = make(devices[0])
        step(*first)
    paddle.save([each.state_dict() for each in first], str(tmp_path / "state"))
    expected = step(*first)
    with paddle.utils.unique_name.guard():
        second = make(devices[1])
        for each, state in zip(second, paddle.load(str(tmp_path / "state"))):
            each.set_state_dict(state)
        assert_close(step(*second), expected, 1e-5)
    assert_same(pickle.loads(pickle.dumps(second[0][0].weight)), second[0][0].weight.numpy())


def test_a_tensors_device_can_be_passed_on():
    device = paddle.ones([2]).device
    assert (device, device.type, device.index, paddle.device("opencl")) == ("opencl:0", "opencl", 0, device)
    with paddle.device("cpu"):
        made = [paddle.eye(2, device=device), paddle.ones([2]).to(device), paddle.tensor([1], device=device)]
    assert [each.place.is_custom_place() for each in made] == [True] * 3


@pytest.mark.parametrize(
    "pinned",
    [
        lambda: paddle.ones([2, 2]).pin_memory(),
        lambda: paddle.ones([2, 2]).cpu().pin_memory(),
        lambda: paddle.ones([2, 4])[:, ::2].pin_memory(),
        lambda: paddle.ones([2, 2], pin_memory=True),
        lambda: paddle.ones_like(paddle.zeros([2, 2]), pin_memory=True),
        lambda: paddle.rand([2, 2], pin_memory=True).fill_(1),
        lambda: paddle.tensor([[1.0, 1.0]] * 2, pin_memory=True),
        lambda: paddle.to_tensor([[1.0, 1.0]] * 2, place=paddle.CUDAPinnedPlace()),
    ],
)
def test_pinned_tensors_are_the_hosts(pinned):
    x = pinned()
    assert x.place.is_cpu_place()
    assert (x.to("opencl", blocking=False) * 2).tolist() == [[2, 2]] * 2


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
def test_offloading_and_reloading(dtype):
    loader, x = manipulation.create_async_load(), paddle.arange(6).astype(dtype)
    host, task = manipulation.async_offload(x, loader)
    task.cuda_wait()
    back, task = manipulation.async_reload(host, loader)
    task.cpu_wait()
    assert (host.place.is_cpu_place(), back.place.is_custom_place(), task.is_completed()) == (True, True, True)
    assert back.dtype == x.dtype
    assert back.astype("int32").tolist() == [0, 1, 2, 3, 4, 5]

    manipulation.async_offload_with_offset(x, host, 4, 1, 2, loader).cpu_wait()
    assert host.place.is_cpu_place()
    assert host.to("opencl").astype("int32").tolist() == [0, 4, 5, 3, 4, 5]
    with pytest.raises(ValueError, match="do not fit a destination of 6"):
        manipulation.async_offload_with_offset(x, host, 0, 5, 2, loader)


def test_an_offloaded_parameter_stays_one():
    weight = paddle.nn.Linear(2, 3).weight
    host, _ = manipulation.async_offload(weight, manipulation.create_async_load())
    assert (type(host), host.place.is_cpu_place(), host.tolist()) == (type(weight), True, weight.tolist())


@pytest.mark.parametrize("export", [np.from_dlpack, paddle.utils.dlpack.to_dlpack])
def test_dlpack_is_refused(export):
    with pytest.raises(BufferError, match="DLPack cannot describe"):
        export(paddle.ones([2]))
    assert np.from_dlpack(paddle.ones([2]).cpu()).tolist() == [1, 1]


def test_an_old_model_runs_in_the_old_ir(tmp_path):
    build = f"""
        paddle.seed(0)
        net = paddle.nn.Sequential(paddle.nn.Conv2D(3, 4, 3), paddle.nn.BatchNorm2D(4), paddle.nn.ReLU()).eval()
        paddle.jit.save(net, "{tmp_path}/net", [paddle.static.InputSpec([None, 3, 6, 6])])
        np.save("{tmp_path}/expected", net(paddle.ones([2, 3, 6, 6])).numpy())
    """
    run_script(build, FLAGS_enable_pir_api=0)
    config = paddle.inference.Config(str(tmp_path / "net.pdmodel"), str(tmp_path / "net.pdiparams"))
    config.enable_custom_device("opencl")
    config.enable_new_ir(False)
    predictor = paddle.inference.create_predictor(config)
    with measuring() as moved:
        found = predictor.run([paddle.ones([2, 3, 6, 6])])[0]
    assert "conv2d" in moved["launches"]
    assert_close(found, np.load(tmp_path / "expected.npy"), 1e-5)


def test_an_adapter_steps_aside_for_a_version_it_does_not_know():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        _adapters.Adapter("missing", "paddle", "paddlepaddle", "<3").apply(paddle)
    assert "leaves paddlepaddle 3.3.1 as it is" in str(caught[0].message)
