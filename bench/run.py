"""Times the engines and whole models, each beside a rival in the same run. Speed is the rival's time over ours."""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import median

FOLDER = Path(__file__).resolve().parent
ROUNDS = 9
TORCH_TARGETS = dict.fromkeys(["gemm", "add", "cast", "tril"], 0.85)
ENGINE_TARGETS = {"gemm": 0.85} | dict.fromkeys(
    ["transpose", "concat", "gather", "scatter", "sum_all", "sum_rows", "sum_columns"], 0.6
)
MODEL_TARGETS = {
    "ocr_det": 0.5,
    "ocr_rec": 0.5,
    "resnet50_infer": 0.5,
    "resnet50_infer_eager": 2.5,
    "resnet18_train": 2.5,
    "mobilenetv3_train": 1.0,
    "lstm_train": 1.0,
}
MEMORY_TARGET = 1.5


def verdict(speed: float | None, target: float | None) -> str:
    if speed is None:
        return ""
    return f"{speed:6.2f}" + ("" if target is None else f"  {'meets' if speed >= target else 'MISSES'} {target}")


def torch_seconds(name: str) -> float | None:
    import torch_rivals

    return torch_rivals.seconds(name)


def time_engines(program: Path, only: str) -> None:
    command = [str(program), f"--benchmark_filter={only}", "--benchmark_format=json"]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    if not output:
        return
    report = json.loads(output)
    device = report["context"]["device"]
    beside_torch = "NVIDIA" in device and find_spec("torch") is not None
    print(f"Engines on {device}, beside its own copy and {report['context']['openblas']}")
    for case in report["benchmarks"]:
        name = case["name"].split("/iterations")[0]
        unit = "GB/s" if "GB/s" in case else "GFLOP/s"
        kind = name.split("/")[0]
        line = f"{name:78}{case[unit]:8.1f} {unit:8}{verdict(case.get('speed'), ENGINE_TARGETS.get(kind)):20}"
        if beside_torch and (rival := torch_seconds(name)):
            line += f"PyTorch:{verdict(rival / (case['real_time'] / 1e3), TORCH_TARGETS.get(kind))}"
        print(line.rstrip())


class Worker:
    """A process that holds one model on one device."""

    def __init__(self, name: str, device: str) -> None:
        command = [sys.executable, str(FOLDER / "models.py"), name, device]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, text=True, bufsize=1, **pipes)  # type: ignore[call-overload]
        self.peak = 0.0

    def seconds(self) -> float:
        time.sleep(0.3)  # until the other process's threads stop spinning
        self.process.stdin.write("\n")
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"This failed; run it to see why: echo | {' '.join(self.process.args)}")
        seconds, self.peak = map(float, answer.split())
        return seconds

    def close(self) -> None:
        self.process.communicate()


def time_model(name: str) -> None:
    # A compiler's memory is no part of the model's, so a first process fills the program cache.
    first = Worker(name, "opencl")
    first.seconds()
    first.close()
    ours, cpus = Worker(name, "opencl"), Worker(name, "cpu")
    pairs = [(ours.seconds(), cpus.seconds()) for _ in range(1 + ROUNDS)][1:]
    ours.close()
    cpus.close()
    times = "".join(f"{median(each) * 1e3:8.0f} ms" for each in zip(*pairs))
    speed, memory = median(b / a for a, b in pairs), ours.peak / cpus.peak
    memory_verdict = f"{memory:6.2f}  {'meets' if memory <= MEMORY_TARGET else 'MISSES'} {MEMORY_TARGET}"
    print(f"{name:22}{times}{verdict(speed, MODEL_TARGETS[name]):20}{memory_verdict}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default=".", help="a regular expression for the names of the cases")
    parser.add_argument("--engines", type=Path, default=FOLDER.parent / "build/develop/engine_benchmarks")
    options = parser.parse_args()
    time_engines(options.engines, options.only)
    if names := [name for name in MODEL_TARGETS if re.search(options.only, name)]:
        print(f"\n{'Models':22}{'opencl':>11}{'cpu':>11}{'speed':>6}{'':14}{'peak memory over cpu'}")
        for name in names:
            time_model(name)


if __name__ == "__main__":
    main()
