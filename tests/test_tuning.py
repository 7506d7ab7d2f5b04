import subprocess
import sys
from pathlib import Path

import pytest

from harness import run_script

# Each depth of a block adds the terms in an order of its own.
PRODUCT = """
    from paddle_opencl import _native
    x = paddle.to_tensor(np.random.default_rng(0).standard_normal((8, 900), "float32"))
    print(_native.table("knobs")[0][-1], (x @ x.T).numpy().tobytes().hex())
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
        (b"version=2\ngemm_depth=128\n", untuned),
        (b"version=1\ngemm_depth=12", untuned),
    ]:
        Path(file).write_bytes(text)
        assert run()[1] == expected


@pytest.mark.full
def test_the_tuner_saves_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("PADDLE_OPENCL_CACHE_DIR", str(tmp_path))
    subprocess.run([sys.executable, "-m", "paddle_opencl", "tune"], check=True)
    assert next(tmp_path.glob("*.tuning")).read_text().startswith("version=1\n")
