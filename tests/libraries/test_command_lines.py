"""Programs that never import paddle_opencl. These tests also run in fresh environments, by scripts/check-install."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

# Runs a console script, and then tells whether the device has convolved.
COMMAND = """
import atexit, sys
from importlib.metadata import distribution
name = sys.argv.pop(1)
ours = lambda: sys.modules.get("paddle_opencl")
atexit.register(lambda: print("on the device:", bool(ours() and ours().stats()["bytes_to_host"])))
next(each for each in distribution(name).entry_points if each.name == name).load()()
"""


def run(*arguments, **environment):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 300}
    return subprocess.run([sys.executable, *map(str, arguments)], env=os.environ | environment, **options)


@pytest.fixture
def read_page(models, page, tmp_path):
    page.save(tmp_path / "page.png")
    options = ["-i", tmp_path / "page.png"]
    for stage, short in (("detection", "det"), ("recognition", "rec")):
        options += [f"--text_{stage}_model_name=PP-OCRv4_mobile_{short}", f"--text_{stage}_model_dir={models / short}"]
    options += [f"--use_{each}=False" for each in ("doc_orientation_classify", "doc_unwarping", "textline_orientation")]
    return lambda *more, **environment: run("-c", COMMAND, "paddleocr", "ocr", *options, *more, **environment)


@pytest.mark.parametrize("device", [["--device", "opencl"], []], ids=["named", "default"])
def test_paddleocr(device, read_page, lines):
    output = read_page(*device).stdout
    assert str(lines) in output, output
    assert "on the device: True" in output


def test_paddleocr_with_the_plugin_off(read_page, lines):
    output = read_page("--enable_mkldnn=False", PADDLE_OPENCL_ENABLE="0").stdout
    assert str(lines) in output, output
    assert "on the device: False" in output
    assert "There is no opencl:0" in read_page("--device", "opencl", PADDLE_OPENCL_ENABLE="0").stdout


def test_paddlex_takes_the_device_by_default(models, page, tmp_path):
    page.save(tmp_path / "page.png")
    script = """
import sys, paddlex
assert "paddle" not in sys.modules
(found,) = paddlex.create_model("PP-OCRv4_mobile_det", sys.argv[1]).predict(sys.argv[2])
print(len(found["dt_polys"]), sys.modules["paddle_opencl"].stats()["bytes_to_host"] > 0)
"""
    output = run("-c", script, models / "det", tmp_path / "page.png").stdout
    assert "3 True" in output.splitlines(), output


def test_the_launcher(tmp_path):
    (tmp_path / "job.py").write_text(
        "import sys, pathlib, paddle, paddle.distributed as dist\n"
        "dist.init_parallel_env()\n"
        "x = paddle.to_tensor([1.0 + dist.get_rank()])\n"
        "dist.all_reduce(x, dist.ReduceOp.AVG)\n"
        "pathlib.Path(sys.argv[1], str(dist.get_rank())).write_text(f'{x.place} {x.item()}')\n"
    )
    options = ["--host=127.0.0.1", "--ips=127.0.0.1", "--devices=0,0", f"--log_dir={tmp_path}/log"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "POD_IP": "127.0.0.1"}
    finished = run("-m", "paddle.distributed.launch", *options, tmp_path / "job.py", tmp_path, **loopback)
    assert finished.returncode == 0, finished.stdout
    assert [Path(tmp_path, rank).read_text() for rank in "01"] == ["Place(opencl:0) 1.5"] * 2


def test_paddlex_starts_a_suite_on_the_device(tmp_path):
    """The suite is a stand-in with PaddleOCR's gate. PaddleX finds it as it does once it has installed the real one."""
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/export_model.py").write_text(
        "import sys, paddle, yaml\n"
        "use_gpu = yaml.safe_load(open(sys.argv[2]))['Global']['use_gpu'] and paddle.is_compiled_with_cuda()\n"
        "paddle.set_device('gpu:0' if use_gpu else 'cpu')\n"
        "print('exported on', paddle.ones([1]).place)\n"
    )
    (tmp_path / "config.yaml").write_text("Global: {use_gpu: false}\nArchitecture: {algorithm: DB}\n")
    script = """
import sys, paddlex, paddlex.repo_apis.PaddleOCR_api
from paddlex.modules import build_exportor
from paddlex.utils.config import AttrDict
settings = AttrDict(model="PP-OCRv5_mobile_det", device="opencl:0", output=sys.argv[1])
build_exportor(AttrDict(Global=settings, Export=AttrDict(weight_path=sys.argv[1] + "/best.pdparams"))).export()
from paddlex.inference.models.doc_vlm.predictor import is_bfloat16_available
print("bfloat16:", is_bfloat16_available("opencl:0"), is_bfloat16_available("cpu"))
"""
    output = run("-c", script, tmp_path, PADDLE_PDX_PADDLEOCR_PATH=str(tmp_path)).stdout
    assert {"exported on Place(opencl:0)", "bfloat16: True False"} <= set(output.splitlines()), output
