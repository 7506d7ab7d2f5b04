"""Trains a network on handwritten digits and classifies a photo, on the OpenCL device and then on Paddle's CPU."""

import os
import sys
import time
from collections.abc import Callable

os.environ.setdefault("GLOG_minloglevel", "1")  # Paddle's notes on loading plugins
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import json
import logging
import warnings
from pathlib import Path

import numpy as np
import paddle
from huggingface_hub import hf_hub_download
from paddle import nn
from paddle.vision import transforms
from safetensors.numpy import load_file
from sklearn.datasets import load_digits, load_sample_image
from sklearn.model_selection import train_test_split
from tqdm import trange

EPOCHS = 12
BATCH = 64


def train_on_digits() -> tuple[float, float]:
    """The accuracy on held-out digits, and the seconds that an epoch takes."""
    digits = load_digits()  # from the UCI collection of Alpaydin and Kaynak
    images = (digits.images[:, None] / 16).astype("float32")
    train_x, test_x, train_y, test_y = train_test_split(images, digits.target, test_size=0.25, random_state=0)

    paddle.seed(0)
    blocks = [(nn.Conv2D(i, o, 3, padding=1), nn.BatchNorm2D(o), nn.ReLU()) for i, o in [(1, 32), (32, 64)]]
    model = nn.Sequential(*blocks[0], *blocks[1], nn.MaxPool2D(2), nn.Flatten(), nn.Linear(64 * 16, 10))
    optimizer = paddle.optimizer.Momentum(0.01, parameters=model.parameters())
    shuffler, seconds = np.random.default_rng(0), []
    for _ in (progress := trange(EPOCHS, desc=f"  {paddle.get_device():8}", unit="epoch")):
        start = time.perf_counter()
        for batch in np.array_split(shuffler.permutation(len(train_x)), len(train_x) // BATCH):
            scores = model(paddle.to_tensor(train_x[batch]))
            loss = nn.functional.cross_entropy(scores, paddle.to_tensor(train_y[batch]))
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
        progress.set_postfix(loss=f"{loss.item():.4f}")
        seconds.append(time.perf_counter() - start)
    guesses = model.eval()(paddle.to_tensor(test_x)).argmax(axis=1).numpy()
    return float(np.mean(guesses == test_y)), float(np.median(seconds))


def pretrained_resnet50() -> nn.Layer:
    """timm's ImageNet weights, in Paddle's own network."""
    weights = load_file(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors"))
    model = paddle.vision.models.resnet50()
    for name, tensor in model.state_dict().items():
        weight = weights[name.replace("._mean", ".running_mean").replace("._variance", ".running_var")]
        tensor.set_value(np.ascontiguousarray(weight.T if name == "fc.weight" else weight))
    return model.eval()


def median_seconds(work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(7):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


def classify_photo() -> tuple[str, float]:
    """The three likeliest classes, and the seconds that the network takes."""
    names = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_text())["id2label"]
    photo = load_sample_image("china.jpg")  # by danielbuechele, CC BY 2.0
    normalise = transforms.Normalize([123.7, 116.3, 103.5], [58.4, 57.1, 57.4])
    prepare = transforms.Compose([transforms.CenterCrop(min(photo.shape[:2])), transforms.Transpose(), normalise])
    model = pretrained_resnet50()
    with paddle.no_grad():
        x = nn.functional.adaptive_avg_pool2d(paddle.to_tensor(prepare(photo)[None], "float32"), 224)
        chances = nn.functional.softmax(model(x)).numpy()[0]
        seconds = median_seconds(lambda: model(x).numpy())
    return ", ".join(f"{names[str(i)].split(',')[0]} {chances[i]:.0%}" for i in np.argsort(-chances)[:3]), seconds


def main() -> None:
    if not paddle.get_device().startswith("opencl"):
        sys.exit("There is no OpenCL device. `python -m paddle_opencl` says why.")
    from paddle_opencl import _native

    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    paddle.base.core.set_num_threads(os.cpu_count())
    print("Device:", next(device.name for device in _native.devices() if device.visible_as == 0))
    print("The first run on a device compiles its kernels, which takes a moment.\n\nHandwritten digits", flush=True)
    digits, photo = {}, {}
    for device in ("opencl", "cpu"):
        paddle.set_device(device)
        accuracy, digits[device] = train_on_digits()
        print(f"  {accuracy:.1%} of the held-out digits are right", flush=True)
        if accuracy <= 0.97:
            sys.exit("That is too few.")

    print("\nResNet-50 on a photo of the Summer Palace in Beijing")
    for device in ("opencl", "cpu"):
        paddle.set_device(device)
        classes, photo[device] = classify_photo()
        print(f"  {device:8}{classes}", flush=True)

    print(f"\n{'':22}{'opencl':>10}{'cpu':>10}{'speed':>8}")
    for name, times in [("An epoch of digits", digits), ("ResNet-50, one photo", photo)]:
        ours, cpus = times["opencl"], times["cpu"]
        print(f"{name:22}{ours * 1e3:7.0f} ms{cpus * 1e3:7.0f} ms{cpus / ours:7.1f}x")


if __name__ == "__main__":
    main()
