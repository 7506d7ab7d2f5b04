"""Fine-tunes PaddleOCR's text recognition on lines of your own, or else on meter readings that it draws."""

from __future__ import annotations

import argparse
import logging
import math
import shutil
import sys
from pathlib import Path

from ocr import as_seen, model_options  # first, as it keeps PaddleX from probing for hosts

# isort: split
import numpy as np
import paddle
import yaml
from numpy.typing import NDArray
from paddleocr import TextRecognition
from PIL import Image, ImageDraw, ImageFilter
from tqdm import trange

HEIGHT, USUAL_WIDTH = 48, 320
# Each of a digit's seven bars, from one corner to another, and the digits that show it.
BARS = {
    ((0, 0), (1, 0)): "02356789",
    ((0, 1), (1, 1)): "2345689",
    ((0, 2), (1, 2)): "0235689",
    ((0, 0), (0, 1)): "045689",
    ((1, 0), (1, 1)): "01234789",
    ((0, 1), (0, 2)): "0268",
    ((1, 1), (1, 2)): "013456789",
}
Line = tuple[Image.Image, str]


def meter_reading(text: str, rng: np.random.Generator) -> Image.Image:
    """On a liquid-crystal display, whose unlit bars show faintly."""
    ground, ink, pitch = int(rng.integers(150, 220)), int(rng.integers(10, 60)), int(rng.integers(27, 34))
    picture = Image.new("L", (pitch * len(text) + 12, HEIGHT), ground)
    for position, digit in enumerate(text):
        for bar, digits in BARS.items():
            start, end = (np.array([12 + pitch * position + 16 * x - 2 * y, 6 + 18 * y]) for x, y in bar)
            gap = (end - start) / 6
            shade = ink if digit in digits else ground - 35
            ImageDraw.Draw(picture).line([*(start + gap), *(end - gap)], shade, width=4)
    noisy = np.array(picture.filter(ImageFilter.GaussianBlur(0.7))) + rng.normal(0, 6, picture.size[::-1])
    return Image.fromarray(noisy.clip(0, 255).astype("uint8"))


def draw_lines(folder: Path, count: int) -> Path:
    rng, labels = np.random.default_rng(0), folder / "labels.txt"
    folder.mkdir(parents=True, exist_ok=True)
    texts = ["".join(map(str, rng.integers(0, 10, rng.integers(3, 9)))) for _ in range(count)]
    for number, text in enumerate(texts):
        meter_reading(text, rng).save(folder / f"{number}.png")
    labels.write_text("".join(f"{number}.png\t{text}\n" for number, text in enumerate(texts)))
    return labels


def read_lines(labels: Path, alphabet: dict[str, int]) -> list[Line]:
    try:
        rows = labels.read_text("utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        sys.exit(f"{labels} cannot be read as UTF-8: {error}")
    lines = []
    for number, row in enumerate(rows, 1):
        if not row.strip():
            continue
        file, _, text = (part.strip() for part in row.partition("\t"))
        if not text:
            sys.exit(f"{labels}, line {number}: there must be a picture's path, a tab and the text")
        if unknown := sorted(set(text) - alphabet.keys()):
            sys.exit(f"{labels}, line {number}: the model has no {unknown}")
        try:
            lines.append((as_seen(labels.parent / file), text))
        except (OSError, Image.DecompressionBombError) as error:
            sys.exit(f"{labels}, line {number}: {error}")
    return lines


def as_bgr(picture: Image.Image) -> NDArray[np.uint8]:
    return np.array(picture)[:, :, ::-1]


def loss_of(model: paddle.nn.Layer, lines: list[Line], alphabet: dict[str, int]) -> paddle.Tensor:
    widths = [math.ceil(HEIGHT * picture.width / picture.height) for picture, _ in lines]
    lengths = [len(text) for _, text in lines]
    # The model takes a step for every 8 columns, and a repeated character needs two.
    pixels = np.zeros((len(lines), 3, HEIGHT, max(USUAL_WIDTH, *widths, 16 * max(lengths))), "float32")
    labels = np.zeros((len(lines), max(lengths)), "int32")
    for row, ((picture, text), width) in enumerate(zip(lines, widths)):
        scaled = picture.resize((width, HEIGHT), Image.Resampling.BILINEAR)
        pixels[row, :, :, :width] = as_bgr(scaled).transpose(2, 0, 1) / 127.5 - 1
        labels[row, : len(text)] = [alphabet[character] for character in text]
    logits = model(paddle.to_tensor(pixels)).clip(1e-30).log().transpose([1, 0, 2])
    steps = paddle.full([len(lines)], len(logits), "int64")
    return paddle.nn.functional.ctc_loss(logits, paddle.to_tensor(labels), steps, paddle.to_tensor(lengths))


def accuracy(name: str, folder: Path, lines: list[Line]) -> float:
    """The share of lines that PaddleOCR reads without a mistake."""
    reader = TextRecognition(model_name=name, model_dir=str(folder), device="opencl")
    results = reader.predict([as_bgr(picture) for picture, _ in lines], batch_size=8)
    return sum(result["rec_text"] == text for result, (_, text) in zip(results, lines)) / len(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", nargs="?", type=Path, help="a file with a picture's path, a tab and its text a line")
    parser.add_argument("--rec", default="PaddlePaddle/PP-OCRv5_mobile_rec", help="a folder, or a name on Hugging Face")
    parser.add_argument("--out", type=Path, default=Path("my_rec"), help="a new folder for the model")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--rate", type=float, default=1e-3)
    options = parser.parse_args()
    if any(options.out.glob("inference.*")):
        sys.exit(f"{options.out} holds a model already. Name another folder with --out.")

    logging.disable(logging.INFO)
    paddle.set_device("opencl")
    name, source = model_options("recognition", options.rec).values()
    original = Path(source)
    if not (original / "inference.json").is_file():
        sys.exit(f"{original} has no inference.json. Paddle cannot train a model of the older format.")
    characters = yaml.safe_load((original / "inference.yml").read_bytes())["PostProcess"]["character_dict"]
    alphabet = {character: label for label, character in enumerate([*characters, " "], 1)}  # 0 is CTC's blank
    lines = read_lines(options.labels or draw_lines(options.out / "lines", 1000), alphabet)
    if len(lines) < 10:
        sys.exit(f"There are only {len(lines)} lines, and every tenth is kept for testing.")
    tests, training = lines[9::10], [line for number, line in enumerate(lines) if number % 10 != 9]
    print(f"Before: {accuracy(name, original, tests):.0%} of {len(tests)} unseen lines are read correctly")

    model = paddle.jit.load(str(original / "inference"))
    model.train()
    schedule = paddle.optimizer.lr.CosineAnnealingDecay(options.rate, options.steps)
    optimizer, rng = paddle.optimizer.Adam(schedule, parameters=model.parameters()), np.random.default_rng(0)
    for _ in trange(options.steps):
        loss_of(model, [training[each] for each in rng.choice(len(training), 8)], alphabet).backward()
        optimizer.step()
        optimizer.clear_grad()
        schedule.step()

    model.eval()
    paddle.jit.save(model, str(options.out / "inference"), [paddle.static.InputSpec([None, 3, HEIGHT, None], name="x")])
    shutil.copyfile(original / "inference.yml", options.out / "inference.yml")
    print(f"After: {accuracy(name, options.out, tests):.0%}. The model is in {options.out}")


if __name__ == "__main__":
    main()
