"""`exports.py NAME FOLDER PRECISION` saves a predictor's model and input in FOLDER/float32, and for int8 also in
FOLDER/int8."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import paddle
from PIL import Image, ImageDraw, ImageFont

from models import ocr_program
from serving import SHAPES

SAMPLES = 16
LINE_HEIGHT = 48
WORDS = re.findall(r"[A-Za-z]+[,.]?|\d+", topics["types"])  # of Python's own help


def page(rng: np.random.Generator, height: int, width: int) -> np.ndarray:
    """Lines of English, as the OCR models take them."""
    picture = Image.new("RGB", (width, height), tuple(rng.integers(200, 256, 3)))
    for top in range(0, height - LINE_HEIGHT + 1, LINE_HEIGHT + 8):
        words = WORDS[rng.integers(len(WORDS) - 8) :][: rng.integers(2, 8)]
        font = ImageFont.load_default(rng.uniform(24, 38))
        ImageDraw.Draw(picture).text((8, top + 4), " ".join(words), tuple(rng.integers(0, 60, 3)), font)
    return np.asarray(np.asarray(picture).transpose(2, 0, 1) / 127.5 - 1, "float32")


def export(name: str, folder: Path, precision: str) -> None:
    original, quantized, samples = (folder / each for each in ("float32", "int8", "samples"))
    shape, rng = SHAPES[name], np.random.default_rng(0)
    command = [sys.executable, "-m", "paddle_opencl", "quantize", str(original), str(samples), f"--output={quantized}"]
    if name.startswith("ocr_"):
        shutil.copytree(ocr_program(name.removeprefix("ocr_")).parent, original)
        batches = np.array([[page(rng, *shape[2:]) for _ in range(shape[0])] for _ in range(SAMPLES)])
    else:
        paddle.jit.save(paddle.vision.models.resnet50().eval(), f"{original}/model", [paddle.static.InputSpec(shape)])
        batches = rng.uniform(-1, 1, [SAMPLES, *shape]).astype("float32")
        command += ["--error", "0.9"]  # every layer, as in the rivals
    np.savez(original / "inputs.npz", batches[0])
    if precision != "int8":
        return
    samples.mkdir()
    for i, batch in enumerate(batches):
        np.save(samples / f"{i}.npy", batch)
    subprocess.run(command, check=True)
    shutil.copy(original / "inputs.npz", quantized)


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
