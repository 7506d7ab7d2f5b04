"""`import paddle` and `python -m paddle_opencl`, on machines where something is missing or set."""

import shutil
import subprocess
import sys
from importlib.metadata import distribution

import pytest

import paddle_opencl
from harness import run_script

ON_CPU = "assert paddle.get_device() == 'cpu'; assert (paddle.ones([2]) * 3).tolist() == [3, 3]"
REPORT = "import runpy; runpy.run_module('paddle_opencl', run_name='__main__')"
PLUGIN, LOADER = "paddle_opencl/libpaddle_opencl.so", "paddle_custom_device/libpaddle_opencl_loader.so"


def reason(finished):
    (line,) = (line for line in finished.stderr.splitlines() if line.startswith("paddle-opencl is off"))
    return line


def edited_install(folder, library, old, new):
    """A copy of the plugin with one string changed, for CUSTOM_DEVICE_ROOT."""
    for name in (PLUGIN, LOADER):
        (folder / name).parent.mkdir()
        shutil.copy(distribution("paddle-opencl").locate_file(name), folder / name)
    (folder / library).write_bytes((folder / library).read_bytes().replace(old, new))
    return (folder / LOADER).parent


def test_the_package_names_its_release():
    assert paddle_opencl.__version__ == distribution("paddle-opencl").version


def test_plain_paddle_finds_the_device_and_says_nothing():
    finished = run_script("""
        import sys
        paddle.set_device("opencl")
        y = paddle.ones([2]) * 3
        assert y.place.is_custom_place() and y.tolist() == [3, 3] and "paddle_opencl" in sys.modules
    """)
    assert finished.stderr == ""


@pytest.mark.parametrize(
    "start",
    [
        "import paddle_opencl, paddle",
        "from paddle.nn import functional; import paddle",
        "import importlib.util; importlib.util.find_spec('paddle'); import paddle",
    ],
)
def test_any_first_import_adapts_paddle(start):
    script = f"{start}; assert paddle.ones([2]).pin_memory().place.is_cpu_place()"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr == b""


def test_a_process_without_paddle_imports_only_the_watcher():
    script = "import sys; print(*(name for name in sys.modules if 'paddle' in name or 'wrapt' in name))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "_paddle_opencl_startup\n"


def python(script, *options, **arguments):
    return subprocess.run([sys.executable, *options, "-c", script], capture_output=True, text=True, **arguments)


@pytest.mark.parametrize(
    ("lack", "shows"),
    [
        ("import os; vars(os).pop('memfd_create', None)", ""),  # as conda-forge's Python
        ("import tempfile; tempfile.tempdir = '/no/such/folder'", "Succeed in loading"),
        ("import sys; sys.modules['paddle_opencl._adapters.data'] = None", "could not apply its adapter 'data'"),
        ("import sys; sys.modules['paddle_opencl'] = None", "could not adapt paddle"),
        ("import sys; sys.modules['_paddle_opencl_hooks'] = None", "could not watch for Paddle"),
    ],
)
def test_nothing_that_the_hook_lacks_fails_the_import(lack, shows):
    finished = python(f"{lack}; import paddle; print(paddle.get_device())", "-W", "error:paddle_opencl")
    assert finished.stdout == "opencl:0\n", finished.stderr
    assert shows in finished.stderr if shows else finished.stderr == ""


def test_another_module_may_be_called_paddle(tmp_path):
    (tmp_path / "paddle.py").write_text("print('pong')")
    finished = python("import paddle", cwd=tmp_path)
    assert (finished.stdout, finished.stderr) == ("pong\n", "")


def test_looking_for_a_library_imports_no_paddle(tmp_path):
    for package in ("paddleformers/cli", "rapidocr/inference_engine/paddle"):
        (tmp_path / package).mkdir(parents=True)
        (tmp_path / package / "__init__.py").touch()
    names = "paddle", "paddlex", "paddleformers", "paddleformers.cli", "rapidocr.inference_engine.paddle"
    script = f"import importlib.util, sys; list(map(importlib.util.find_spec, {names})); print('paddle' in sys.modules)"
    assert python(script, cwd=tmp_path).stdout == "False\n"


def test_other_lines_of_the_log_are_shown(tmp_path):
    root = edited_install(tmp_path, LOADER, b"", b"")
    assert "POCL" in run_script("", CUSTOM_DEVICE_ROOT=root, POCL_DEBUG="general").stderr.upper()
    (root / LOADER.split("/")[1]).rename(root / "libother.so")
    assert "libother.so" in run_script("", CUSTOM_DEVICE_ROOT=root).stderr


@pytest.mark.parametrize("value", ["0", ' "0"\r', "False # for now"])
def test_one_setting_turns_it_all_off(value):
    body = f"import sys; {ON_CPU}; assert 'paddle_opencl' not in sys.modules; {REPORT}"
    finished = run_script(body, status=1, PADDLE_OPENCL_ENABLE=value)
    assert finished.stderr == "PADDLE_OPENCL_ENABLE turns the plugin off. Unset it, or set it to 1.\n"


def test_settings_in_other_words():
    settings = {"PADDLE_OPENCL_ENABLE": "True", "PADDLE_OPENCL_WARN_FALLBACK": "Off", "OPENCL_VISIBLE_DEVICES": "[0]"}
    body = "from paddle_opencl import _native; print(paddle.get_device(), *_native.devices()[0])"
    typed = run_script(body, PADDLE_OPENCL_OVERRIDE="Shape = GPU; float64=false  # a test", **settings)
    assert typed.stdout.startswith("opencl:0")
    assert typed.stdout == run_script(body, PADDLE_OPENCL_OVERRIDE="shape=gpu,float64=0").stdout


def test_the_report_checks_each_device():
    report = subprocess.run([sys.executable, "-m", "paddle_opencl"], capture_output=True, text=True, check=True).stdout
    assert "(opencl:0)" in report
    assert "self-check passed" in report


def test_the_selftest_checks_every_engine():
    finished = subprocess.run([sys.executable, "-m", "paddle_opencl", "selftest"], capture_output=True, text=True)
    assert (finished.returncode, "19 of 19 checks passed" in finished.stdout) == (0, True), finished.stdout


def test_without_a_driver(tmp_path):
    finished = run_script(f"{ON_CPU}; {REPORT}", status=1, OCL_ICD_VENDORS=tmp_path, OCL_ICD_FILENAMES="")
    assert "no OpenCL driver" in reason(finished)
    assert "No OpenCL device was found.\nTo " in finished.stderr


def test_without_libopencl(tmp_path):
    root = edited_install(tmp_path, PLUGIN, b"libOpenCL.so.1", b"libOpenCL.so.0")
    assert "libOpenCL.so.0: cannot open" in reason(run_script(ON_CPU, CUSTOM_DEVICE_ROOT=root))


def test_beside_another_version_of_paddle(tmp_path):
    root = edited_install(tmp_path, LOADER, b"3.3.1", b"3.9.9")
    assert "built for paddlepaddle 3.9.9, but found 3.3.1" in reason(run_script(ON_CPU, CUSTOM_DEVICE_ROOT=root))


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("OPENCL_VISIBLE_DEVICES", "", "OPENCL_VISIBLE_DEVICES hides every device"),
        ("OPENCL_VISIBLE_DEVICES", "gpu", "OPENCL_VISIBLE_DEVICES has 'gpu'"),
        ("PADDLE_OPENCL_ENABLE", "maybe", "PADDLE_OPENCL_ENABLE has 'maybe'"),
        ("PADDLE_OPENCL_OVERRIDE", "shape=round", "PADDLE_OPENCL_OVERRIDE has 'shape=round'"),
    ],
)
def test_a_setting_that_leaves_no_device_is_named(variable, value, message):
    assert message in reason(run_script(ON_CPU, **{variable: value}))
