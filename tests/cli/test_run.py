"""`python -m paddle_opencl run`, on small programs with the gates of Paddle's model suites."""

import os
import re
import subprocess
import sys
import textwrap

import pytest

from harness import needs_two_devices

# It takes the CPU without a word unless every answer says CUDA, and prints the device's memory as the suites do.
TRAINER = """
    import sys
    import paddle
    from paddle import is_compiled_with_cuda

    has_gpu = is_compiled_with_cuda() and paddle.device.is_compiled_with_cuda() and "gpu" in paddle.get_device()
    paddle.set_device(f"gpu:{paddle.distributed.ParallelEnv().dev_id}" if has_gpu else "cpu")
    versions = paddle.get_cudnn_version() // 1000, float(paddle.version.cuda())
    paddle.set_flags({"FLAGS_cudnn_batchnorm_spatial_persistent": 1, "FLAGS_max_inplace_grad_add": 8})

    def product(x):
        return paddle.matmul(x, x) + (paddle.is_compiled_with_cuda() and paddle.get_device().startswith("gpu"))

    x = paddle.ones([2, 2]).cuda()
    with paddle.amp.auto_cast():
        ways = product, paddle.jit.to_static(product), paddle.jit.to_static(product, full_graph=True)
        assert [way(x).tolist() for way in ways] == [[[3, 3]] * 2] * 3
    assert x.is_cuda and x.place.is_gpu_place() and not x.cpu().is_cuda and paddle.device.cuda.max_memory_reserved()
    # Paddle itself would call kernels that only CUDA has.
    assert not paddle.nn.Conv2D(1, 1, 1)._use_cudnn and paddle.seed(0)

    paddle.jit.save(paddle.nn.Linear(2, 2), "model", [paddle.static.InputSpec([2, 2])])
    config = paddle.inference.Config("model.pdmodel", "model.pdiparams")
    config.enable_use_gpu(100, 0)
    config.disable_glog_info()
    assert paddle.inference.create_predictor(config).run([x])[0].place.is_custom_place()
    print(__name__, *sys.argv[1:], x.place)
"""


@pytest.fixture
def run(tmp_path):
    def run(script, *arguments, status=0, **environment):
        (tmp_path / "train.py").write_text(textwrap.dedent(script))
        command = [sys.executable, "-m", "paddle_opencl", "run", *(arguments or ["train.py"])]
        options = {"cwd": tmp_path, "env": os.environ | environment, "capture_output": True, "text": True}
        finished = subprocess.run(command, timeout=300, **options)
        assert finished.returncode == status, finished.stderr
        return finished

    return run


def summary(finished):
    (line,) = re.findall(r"^paddle-opencl: (.*ran on.*)", finished.stderr, re.MULTILINE)
    assert finished.stderr.endswith(f"{line}\n")
    return line


def test_a_trainer_finds_its_gpu(run):
    finished = run(TRAINER, "-m", "train", "-c", "my model.yml", "--help")
    assert finished.stdout == "__main__ -c my model.yml --help Place(opencl:0)\n"
    assert re.fullmatch(r"\d+ ops ran on OpenCL devices, and none fell back to the CPU\.", summary(finished))
    assert "not supported" not in finished.stderr


def test_children_are_told_the_same_and_their_ops_are_summed(run):
    script = """
        import multiprocessing, subprocess, sys

        def work():
            import paddle
            assert paddle.is_compiled_with_cuda()
            x = paddle.to_tensor([[1.0]])
            paddle.linalg.eigvals(x + x)

        if __name__ == "__main__":
            subprocess.run([sys.executable, "-c", "import train; train.work()"], check=True)
            multiprocessing.get_context("fork").Process(target=work).start()
            sys.exit(3)
    """
    line = summary(run(script, status=3, FLAGS_enable_api_kernel_fallback="1"))
    assert line == "2 ops ran on OpenCL devices, and 2 fell back to the CPU (eigvals 2)."


def test_a_run_on_the_cpu_says_so(run):
    script = "import paddle; paddle.set_device('cpu'); paddle.ones([1]) + 1"
    assert summary(run(script)).startswith("nothing ran on an OpenCL device")


@needs_two_devices
def test_cuda_visible_devices_chooses(run):
    script = "import os, paddle; print(os.environ['OPENCL_VISIBLE_DEVICES'], paddle.device.cuda.device_count())"
    two = {"POCL_DEVICES": "pthread pthread"}
    assert run(script, CUDA_VISIBLE_DEVICES="1, 2,0", **two).stdout == "1 1\n"
    assert "names none of the devices 0, 1" in run(script, status=1, CUDA_VISIBLE_DEVICES="5", **two).stderr


def test_without_a_device_nothing_is_run(run):
    finished = run("print('ran')", status=1, OPENCL_VISIBLE_DEVICES="")
    assert (finished.stdout, "There is no OpenCL device" in finished.stderr) == ("", True)
