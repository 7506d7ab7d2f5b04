"""With an empty cache: programs that build while the host goes on, progress, and `warm`."""

import os
import pty
import subprocess
import sys

import paddle
import pytest
from paddle import nn

from harness import run_script
from harness.faults import PLAN, SHIM

# Each op has a program of its own. Copies and freed memory lie between them.
WORK = """
import paddle_opencl
a = np.linspace(0.1, 0.9, 12, dtype="float32")
x, step, expected = paddle.to_tensor(a), paddle.to_tensor(a), a
for name in ["sin", "exp", "sqrt", "tanh", "log1p", "cos"]:
    x = getattr(paddle, name)(x).clone() + step
    expected = getattr(np, name)(expected) + a
early = paddle_opencl.stats()["program_builds"]
np.testing.assert_allclose(x.numpy(), expected, 1e-5)
print(early, paddle_opencl.stats()["program_builds"])
"""


@pytest.fixture
def cold(tmp_path):
    return {"PADDLE_OPENCL_CACHE_DIR": str(tmp_path / "cache"), "POCL_CACHE_DIR": str(tmp_path / "pocl")}


def test_the_host_goes_on_while_programs_build(cold):
    finished = run_script(WORK, **cold)
    early, at_the_end = map(int, finished.stdout.split())
    assert early < at_the_end
    assert finished.stderr == ""
    assert run_script(WORK, **cold).stdout == "0 0\n"


def test_with_one_builder_each_op_waits(cold):
    early, at_the_end = map(int, run_script(WORK, PADDLE_OPENCL_OVERRIDE="builders=1", **cold).stdout.split())
    assert early == at_the_end > 6


def test_a_deferred_build_that_fails_is_raised_at_the_read_back(cold):
    body = """
x = paddle.to_tensor([1.0, 4.0])
y = x.sqrt()
plan(b"clBuildProgram", -11, 0, 10**9)
z = y.exp()
try:
    z.numpy()
except OSError as error:
    print(str(error).splitlines()[0])
plan(b"", 0, 0, 0)
np.testing.assert_allclose(y.exp().numpy(), np.exp([1, 2]), 1e-6)
"""
    assert "[exp]" in run_script(PLAN + body, **cold, **SHIM).stdout


def test_a_process_can_end_while_programs_build(cold):
    run_script("x = paddle.ones([3]).sin().exp().sqrt().tanh().cos()", **cold)


def test_a_terminal_shows_progress_and_is_wiped(cold):
    slow = "import paddle_opencl\nx = paddle.ones([3, 4])\n" + "\n".join(
        f"x.astype('{dtype}').{op}().numpy()"
        for dtype in ("float32", "float16", "int32", "int64")
        for op in ("sum", "max", "sort", "cumsum", "abs", "argmax")
    )
    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", f"import paddle\n{slow}"]
    with subprocess.Popen(command, env=os.environ | cold | {"TERM": "xterm"}, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):  # noqa: PT012  (how a terminal ends)
            while True:
                shown += os.read(screen, 4096)
    os.close(screen)
    assert (process.returncode, b"compiling kernels" in shown, b"\n" in shown) == (0, True, False), shown
    assert b"compiling" not in shown.split(b"\x1b7")[-1]


@pytest.fixture
def model(tmp_path):
    layers = [nn.Conv2D(3, 16, 3, 2, 1), nn.Hardswish(), nn.Conv2D(16, 16, 3, padding=1, groups=16), nn.MaxPool2D(2)]
    layers += [nn.Conv2D(16, 32, 3), nn.Conv2D(32, 24, 1), nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(24, 7)]
    net = nn.Sequential(*layers, nn.Softmax()).eval()
    paddle.jit.save(net, str(tmp_path / "my model/net"), [paddle.static.InputSpec([None, 3, None, None], name="x")])
    return tmp_path / "my model"


def builds(model, shapes, cold):
    """The total after each run."""
    body = f"""
        import paddle_opencl
        config = paddle.inference.Config("{model}/net.json", "{model}/net.pdiparams")
        config.enable_custom_device("opencl")
        predictor = paddle.inference.create_predictor(config)
        for shape in {shapes}:
            predictor.get_input_handle("x").copy_from_cpu(np.ones(shape, "float32"))
            predictor.run()
            predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
            print(paddle_opencl.stats()["program_builds"])
    """
    return list(map(int, run_script(body, **cold).stdout.split()))


def warm(*arguments, **environment):
    command = [sys.executable, "-m", "paddle_opencl", "warm", *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_another_size_of_picture_builds_nothing(model, cold):
    first, *later = builds(
        model, [(1, 3, 96, 128), (1, 3, 64, 64), (1, 3, 201, 77), (1, 3, 320, 480), (5, 3, 64, 64)], cold
    )
    assert later == [first] * 4


def test_a_warmed_cache_serves_when_it_is_read_only(model, cold, tmp_path):
    finished = warm(model, **cold)
    assert (finished.returncode, finished.stdout.startswith("Compiled")) == (0, True), finished.stderr
    cache = tmp_path / "cache"
    for path in [*cache.iterdir(), cache]:
        path.chmod(path.stat().st_mode & ~0o222)
    assert builds(model, [(1, 3, 96, 128)] * 3, cold) == [0] * 3
    cache.chmod(0o700)


def test_warm_runs_a_script(cold, tmp_path):
    (tmp_path / "job.py").write_text("import sys, paddle\npaddle.ones([3]).sin().exp().cos()\nsys.exit()")
    assert "Compiled 4 programs" in warm(tmp_path / "job.py", **cold).stdout
    assert "Compiled 0 programs" in warm(tmp_path / "job.py", **cold).stdout


def test_warm_names_what_is_wrong(model, cold):
    assert "does not fit" in warm(model, "1,4,64,64", **cold).stderr
    assert "Give each input's shape" in warm(model, "1,3,2,2", **cold).stderr
    assert "There is no .json" in warm(model / "other", **cold).stderr
    assert "There is no OpenCL device" in warm(model, OPENCL_VISIBLE_DEVICES="").stderr
    assert "cannot be written" in warm(model, PADDLE_OPENCL_CACHE_DIR=str(model / "net.json/cache")).stderr
