import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest

from harness import needs_two_devices, run_script
from paddle_opencl import _native

# Each depth of a block adds the terms in an order of its own.
PRODUCT = """
    from paddle_opencl import _native
    x = paddle.to_tensor(np.random.default_rng(0).standard_normal((8, 900), "float32"))
    print(_native.table("tuning")[0][0], (x @ x.T).numpy().tobytes().hex())
"""


def test_a_saved_choice_is_used_and_a_bad_file_is_not(tmp_path):
    def run(override=""):
        return run_script(
            PRODUCT, PADDLE_OPENCL_CACHE_DIR=tmp_path, PADDLE_OPENCL_OVERRIDE=f"shape=cpu,{override}"
        ).stdout.split()

    (file, untuned), tuned = run(), run("gemm_depth=128")[1]
    assert tuned != untuned
    for text, expected in [
        (b"version=1\ngemm_depth=128\n", tuned),
        (b"\xef\xbb\xbfversion = 1\r\n\r\ngemm_depth = 128", tuned),
        (b"# by hand\nVersion=1\nGEMM_Depth = 128  # was 320\n; winograd=0\ngemm_results=3\n", tuned),
        (b"gemm_depth: 128.0", tuned),
        (b"version=2\ngemm_depth=128\n", untuned),
        (b"version=1\ngemm_depth=12", untuned),
    ]:
        Path(file).write_bytes(text)
        assert run()[1] == expected


def test_a_released_file_opens_without_a_warning(tmp_path):
    file = Path(run_script(PRODUCT, PADDLE_OPENCL_CACHE_DIR=tmp_path).stdout.split()[0])
    file.write_text("version=1\ngemm_results=4\ngemm_groups=8\ngroup=128\nwinograd=0\n")
    knobs = 'from paddle_opencl import _native; print(_native.table("knobs", 0))'
    finished = run_script(knobs, PADDLE_OPENCL_CACHE_DIR=tmp_path, PADDLE_OPENCL_OVERRIDE="shape=cpu")
    assert "['group', '128', '0'], ['winograd', '0', '0']" in finished.stdout
    assert "skipped" not in finished.stderr


def test_a_line_that_is_skipped_is_named(tmp_path):
    knobs = 'from paddle_opencl import _native; print(_native.table("tuning")[0][0])'
    Path(run_script(knobs, PADDLE_OPENCL_CACHE_DIR=tmp_path).stdout.strip()).write_text("gemm_dept=128")
    assert run_script(knobs, PADDLE_OPENCL_CACHE_DIR=tmp_path).stderr.count("'gemm_dept=128', which is skipped") == 1


def test_the_cache_folder_is_read_as_a_shell_would(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for variable, text, expected in [
        ("PADDLE_OPENCL_CACHE_DIR", "~", tmp_path),
        ("PADDLE_OPENCL_CACHE_DIR", ' "~//a b"\r', tmp_path / "a b"),
        ("PADDLE_OPENCL_CACHE_DIR", "~root/a", Path("~root/a").expanduser()),
        ("PADDLE_OPENCL_CACHE_DIR", "$HOME/a", tmp_path / "a"),
        ("PADDLE_OPENCL_CACHE_DIR", "${HOME}/$ #1/${NO_SUCH}", tmp_path / "$ #1/${NO_SUCH}"),
        ("PADDLE_OPENCL_CACHE_DIR", "a", tmp_path / "a"),
        ("XDG_CACHE_HOME", "~/b", tmp_path / "b/paddle-opencl"),
    ]:
        monkeypatch.delenv("PADDLE_OPENCL_CACHE_DIR", raising=False)
        monkeypatch.setenv(variable, text)
        assert Path(_native.table("cache_folder")[0][0]) == expected


@pytest.mark.full
def test_the_tuner_saves_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("PADDLE_OPENCL_CACHE_DIR", str(tmp_path))
    file = Path(run_script(PRODUCT).stdout.split()[0])
    file.write_text("version=1\nwinograd=0")
    subprocess.run([sys.executable, "-m", "paddle_opencl", "tune"], check=True)
    version, *choices = file.read_text().split()
    assert version == "version=1"
    assert "winograd=0" in choices
    script = 'from paddle_opencl import _native\nfor row in _native.table("knobs", 0): print(row[0])'
    chosen = dict(choice.split("=") for choice in choices)
    assert len(chosen) == len(choices) > 1
    assert list(chosen) == run_script(script).stdout.split()
    # The file decides the order of a sum just as its lines would as settings.
    tuned = run_script(PRODUCT).stdout.split()[1]
    file.unlink()
    assert run_script(PRODUCT, PADDLE_OPENCL_OVERRIDE=",".join(choices)).stdout.split()[1] == tuned


def tune(folder, *arguments, status=0, override="shape=cpu"):
    environment = os.environ | {"PADDLE_OPENCL_CACHE_DIR": str(folder), "PADDLE_OPENCL_OVERRIDE": override}
    command = [sys.executable, "-m", "paddle_opencl", "tune", *map(str, arguments)]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert finished.returncode == status, finished.stderr
    return finished


def winners(folder):
    return dict(line.split(" = ") for line in next(folder.glob("*.winners")).read_text().splitlines()[1:])


def test_a_script_is_tuned_for_its_shapes_even_if_it_fails(tmp_path):
    (tmp_path / "sizes.py").write_text("CHANNELS = 3")
    script = tmp_path / "my script.py"
    script.write_text(
        "import sys, paddle\nfrom sizes import CHANNELS\n"
        "x = paddle.ones([1, CHANNELS, 10, int(sys.argv[2])])\n"
        "assert (paddle.nn.functional.conv2d(x, paddle.ones([8, CHANNELS, 3, 3])).numpy() == 27).all()\n"
        "sys.exit(int(sys.argv[3]))"
    )
    assert "Timed 1 shape." in tune(tmp_path, script, "--width", 12, 0).stdout
    tune(tmp_path, script, "--width", 14, 3, status=3)
    assert winners(tmp_path) == {f"convolution float32 0 1 3 8 8 {width}": "direct 1" for width in (10, 12)}


@needs_two_devices
def test_twin_devices_keep_each_others_winners(tmp_path, monkeypatch):
    monkeypatch.setenv("POCL_DEVICES", "pthread pthread")
    (tmp_path / "twins.py").write_text(
        "import paddle\nfor device in 0, 1:\n"
        "    paddle.set_device(f'opencl:{device}')\n"
        "    paddle.nn.functional.conv2d(paddle.ones([1, 3, 10, 12 + device]), paddle.ones([8, 3, 3, 3])).numpy()"
    )
    tune(tmp_path, tmp_path / "twins.py")
    assert len(winners(tmp_path)) == 2


def test_a_model_is_tuned_for_the_shapes_that_are_given(tmp_path):
    paddle.set_device("cpu")
    model = paddle.nn.Conv2D(3, 64, 3)
    paddle.jit.save(model, str(tmp_path / "net"), [paddle.static.InputSpec([None, 3, None, 18], name="image")])
    assert "image has the open shape" in tune(tmp_path, tmp_path / "net", status=1).stderr
    assert "does not fit" in tune(tmp_path, tmp_path / "net", "1,3,10,17", status=1).stderr
    tune(tmp_path, tmp_path / "net", "[1, 3, 5, 18]", override="shape=gpu,work_group=64")
    ((case, winner),) = winners(tmp_path).items()
    assert case.startswith("gemm float32 1 48 64 27 ")
    assert winner in ("32x32 1", "64x64 1")


def test_a_saved_winner_is_used(tmp_path):
    convolution = """
        from paddle_opencl import _native
        draw = np.random.default_rng(0).standard_normal
        x, w = (paddle.to_tensor(draw(shape, "float32")) for shape in [(1, 16, 8, 8), (16, 16, 3, 3)])
        print(_native.table("tuning")[0][0], paddle.nn.functional.conv2d(x, w).numpy().tobytes().hex())
    """

    def run(override=""):
        return run_script(
            convolution, PADDLE_OPENCL_CACHE_DIR=tmp_path, PADDLE_OPENCL_OVERRIDE=f"shape=cpu,{override}"
        ).stdout.split()

    file, untuned = run()
    text = "\ufeffversion = 1\r\n\r\nConvolution  float32 0 1 16 16 6 6 = Winograd 1 # mine\r\ngemm float32 9 = later 1"
    Path(file).with_suffix(".winners").write_text(text, "utf-8")
    tuned = run()[1]
    assert tuned != untuned
    np.testing.assert_allclose(*(np.frombuffer(bytes.fromhex(each), "float32") for each in (tuned, untuned)), atol=1e-4)
    assert run("Winograd = Off")[1] == untuned
