"""PP-OCRv4 after `quantize`, and in bfloat16, on a page that calibration has not seen."""

import subprocess
import sys

import numpy as np
import paddle
import pytest
from PIL import Image, ImageDraw, ImageFont
from test_ocr import reader_of

import paddle_opencl

KNOWN = "Invoice 40213 was paid by Monday, after seven quiet days of work; every box holds JUST 96 kg of maize"
UNSEEN = ["Harbour", "Platform27", "Tickets", "Departures", "Gate58", "Luggage", "Waiting", "Exit340"]


def drawn(lines, size, letters):
    picture = Image.new("RGB", size, "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(picture).text((12, 4 + 64 * row), line, "black", ImageFont.load_default(letters))
    return np.array(picture)


@pytest.fixture(scope="module")
def quantized(models, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("quantized"), np.random.default_rng(0)
    for stage, size, count in ("det", (320, 256), 16), ("rec", (320, 48), 48):
        lines = [[" ".join(rng.choice(KNOWN.split(), 3)) for _ in range(4)] for _ in range(count)]
        pictures = np.array([drawn(each, size, rng.uniform(26, 42)) for each in lines], "float32")
        (samples := folder / f"{stage} samples").mkdir()
        np.save(samples / "all.npy", pictures.transpose(0, 3, 1, 2) / 127.5 - 1)
        command = ["quantize", models / stage, samples, "--output", folder / stage]
        subprocess.run([sys.executable, "-m", "paddle_opencl", *command], check=True)
    return folder


@pytest.mark.full
@pytest.mark.parametrize("precision", ["Float32", "Bfloat16"])
@pytest.mark.parametrize("which", ["models", "quantized"])
def test_the_text_is_the_same(which, precision, request, monkeypatch):
    enable, kind = paddle.inference.Config.enable_custom_device, getattr(paddle.inference.PrecisionType, precision)
    monkeypatch.setattr(paddle.inference.Config, "enable_custom_device", lambda *given: enable(*given[:3], kind))
    reader = reader_of(request.getfixturevalue(which), device="opencl")
    before = paddle_opencl.stats()["launches"].get("opencl_int8_conv2d", 0)
    assert reader.predict(drawn(UNSEEN, (416, 544), 36))[0]["rec_texts"] == UNSEEN
    assert (paddle_opencl.stats()["launches"].get("opencl_int8_conv2d", 0) > before) == (which == "quantized")
