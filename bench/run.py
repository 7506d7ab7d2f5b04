"""Times the engines and whole models, each beside a rival in the same run. Speed is the rival's time over ours."""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean, median

import documents
import random_models
import torch_rows
from serving import SHAPES

FOLDER = Path(__file__).resolve().parent
ROUNDS, FEW_ROUNDS = 9, 3
TORCH_TARGETS = {"gemm": 0.85, "gemm_float16": 0.35, "attention": 0.6} | dict.fromkeys(
    ["add", "cast", "tril", "sum_rows", "sum_columns", "softmax", "layer_norm", "transpose"], 0.9
)
ENGINE_TARGETS = (
    {"gemm": 0.85, "matvec_float32": 0.7, "matvec_bfloat16": 0.7, "matvec_int8": 2, "matvec_int4": 2}
    | dict.fromkeys(["route_out", "route_back"], 0.8)
    | dict.fromkeys(["transpose", "concat", "gather", "scatter", "sum_all", "sum_rows", "sum_columns"], 0.6)
)
# For each model, its rivals and the target against each.
MODEL_TARGETS: dict[str, dict[str, float]] = {
    **{name: dict.fromkeys(["cpu", "onnxruntime", "openvino"], 1.1) for name in SHAPES},
    "resnet50_infer_eager": {"cpu": 2.5},
    "resnet18_train": {"cpu": 4},
    "mobilenetv3_train": {"cpu": 2},
    "lstm_train": {"cpu": 1},
    "encoder_train": {"cpu": 4},
    **{name: {"cpu": 1.5} for name in ("pinn_train", "wgan_gp_train", "message_passing")},
    "nms": {"cpu": 1},
    "llm_generate": {"cpu": 4},
    "tiny_ops": {"cpu": 0.4},
}
# For each predictor and precision of ours, the rivals with theirs, and the target against each.
NARROW_TARGETS: dict[tuple[str, str], dict[tuple[str, str], float]] = {
    **{(name, "bfloat16"): {("openvino", "default"): 1.1} for name in SHAPES},
    **{(name, "int8"): {("openvino", "default"): 1.3} for name in ("ocr_det", "ocr_rec")},
    ("resnet50_infer", "int8"): {("openvino", "int8"): 1, ("onnxruntime", "int8"): 1},
}
# Under auto_cast, beside our own float32.
BFLOAT16_TRAINING_TARGETS = {"bert_train": 1.4, "resnet50_train": 1.4}
# Of language.py, each with what its rival is.
LANGUAGE_TARGETS = {
    "packed_documents": ("causal", 3),
    "paged_decoding": ("contiguous", 0.9),
    "eight_requests": ("one by one", 3),
}
# And of steps.py.
STEP_TARGETS = {
    "narrow_step_replayed": ("eager", 2),
    "tiny_ops_replayed": ("cpu", 1),
    "mobilenetv3_static": ("eager", 1.2),
    "bert_static": ("eager", 1.2),
}
# Of llama.py: the shapes of models, and the targets beside llama.cpp.
LLAMAS = {
    "135m": random_models.llama(576, 1536, 30, 9, 3, 49152),
    "300m": random_models.llama(1024, 3072, 18, 16, 2, 103424),
    "1b": random_models.llama(2048, 8192, 16, 32, 8, 128256),
}
LLAMA_TARGETS = {"prompt": 1.3, "generate": 1.0}
PERPLEXITY_TARGET = 0.98  # llama.cpp's over ours
PAGE_TARGET = 4
GENERATE_MEMORY_TARGET = 1.2
# Whole processes with empty caches: the models that each runs once, and the target against the CPU.
FIRST_RUNS = {"ocr_page_first_run": (["ocr_det", "ocr_rec"], 0.45), "resnet18_first_run": (["resnet18_train"], 1)}
EXPORTED_TARGET = 1.3
ALL_REDUCE_TARGET = 0.7
MEMORY_TARGET = 1.5
# Run apart, so that this process holds no device of Paddle's.
FIRST_DEVICE = """
from paddle_opencl import _native
print(*next((each.kind, each.name) for each in _native.devices() if each.visible_as == 0), sep="\\t")
"""
Row = tuple[str, float, float]  # a label, a speed and its target


def verdict(speed: float | None, target: float | None) -> str:
    if speed is None:
        return ""
    return f"{speed:6.2f}" + ("" if target is None else f"  {'meets' if speed >= target else 'MISSES'} {target}")


def first_device() -> list[str]:
    """Its kind and its name."""
    finished = subprocess.run([sys.executable, "-c", FIRST_DEVICE], capture_output=True, text=True)
    if finished.returncode != 0:
        sys.exit("There is no OpenCL device to time. Run `python -m paddle_opencl` for help.")
    return finished.stdout.splitlines()[-1].split("\t")


def find_torch_device() -> str | None:
    """PyTorch's device of the same kind as ours. Says which, or why there is none."""
    kind, name = first_device()
    if "GPU" not in kind:
        return "cpu"
    if not (find_spec("torch") and find_spec("torchvision")):
        reason = f"install torch and torchvision for {name} with {sys.executable} -m pip"
    else:
        import torch_rivals

        for device, theirs in torch_rivals.gpus().items():
            print(f"We run on {name}, and PyTorch on {theirs}")
            return device
        reason = "this PyTorch can use no GPU"
    print(f"The rows beside PyTorch are skipped: {reason}")
    return None


def torch_seconds(name: str, device: str) -> float | None:
    import torch_rivals

    return torch_rivals.seconds(name, device)


def time_engines(program: Path, only: str, torch_device: str | None) -> None:
    command = [str(program), f"--benchmark_filter={only}", "--benchmark_format=json"]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    if not output:
        return
    report = json.loads(output)
    device = report["context"]["device"]
    print(f"Engines on {device}, beside its own copy and {report['context']['openblas']}")
    for case in report["benchmarks"]:
        name = case["name"].split("/iterations")[0]
        unit = "GB/s" if "GB/s" in case else "GFLOP/s"
        kind = name.split("/")[0]
        line = f"{name:78}{case[unit]:8.1f} {unit:8}{verdict(case.get('speed'), ENGINE_TARGETS.get(kind)):20}"
        if torch_device and (rival := torch_seconds(name, torch_device)):
            line += f"PyTorch:{verdict(rival / (case['real_time'] / 1e3), TORCH_TARGETS.get(kind))}"
        print(line.rstrip())


class Worker:
    """A process that holds one model on one device."""

    def __init__(self, script: str, *arguments: str, python: str = sys.executable) -> None:
        command = [python, str(FOLDER / script), *arguments]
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


def alternately(ours: Worker, rival: Worker) -> list[tuple[float, float]]:
    return [(ours.seconds(), rival.seconds()) for _ in range(1 + ROUNDS)][1:]


def report(label: str, pairs: list[tuple[float, float]], target: float | None, note: str = "") -> float:
    times = "".join(f"{median(each) * 1e3:8.1f} ms" for each in zip(*pairs))
    speed = median(theirs / ours for ours, theirs in pairs)
    print(f"{label:44}{times}{verdict(speed, target):20}{note}".rstrip(), flush=True)
    return speed


def warmed(*command: str) -> Worker:
    """A compiler's memory is no part of the model's, so a first process fills the program cache."""
    first = Worker(*command)
    first.seconds()
    first.close()
    return Worker(*command)


def time_model(name: str, targets: dict[str, float]) -> list[Row]:
    ours, rows = warmed("models.py", name, "opencl"), []
    for device, target in targets.items():
        rival = Worker("models.py" if device == "cpu" else "peers.py", name, device)
        pairs = alternately(ours, rival)
        rival.close()
        memory = ours.peak / rival.peak
        note = f"{memory:6.2f}  {'meets' if memory <= MEMORY_TARGET else 'MISSES'} {MEMORY_TARGET}"
        label = f"{name} / {device}"
        rows.append((label, report(label, pairs, target, note if device == "cpu" else ""), target))
    ours.close()
    return rows


def time_narrow(name: str, precision: str, targets: dict[tuple[str, str], float]) -> list[Row]:
    """A quantised model's other layers run in bfloat16. The memory is over that of our float32."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, FOLDER / "exports.py", name, folder, precision], capture_output=True, check=True
        )
        wide = warmed("models.py", f"{folder}/float32", "opencl")
        ours = warmed("models.py", f"{folder}/{'int8' if precision == 'int8' else 'float32'}", "opencl", "Bfloat16")
        alternately(ours, wide)
        wide.close()
        rows = []
        for (runtime, theirs), target in targets.items():
            rival, label = Worker("peers.py", name, runtime, theirs), f"{name}_{precision} / {runtime} {theirs}"
            speed = report(label, alternately(ours, rival), target, f"{ours.peak / wide.peak:6.2f}")
            rows.append((label, speed, target))
            rival.close()
        ours.close()
    return rows


def time_bfloat16_training(name: str, target: float) -> Row:
    ours, rival = (Worker("models.py", f"{name}_{dtype}", "opencl") for dtype in ("bfloat16", "float32"))
    label, pairs = f"{name}_bfloat16 / float32", alternately(ours, rival)
    ours.close()
    rival.close()
    return label, report(label, pairs, target), target


def time_exported(folder: Path) -> None:
    path = str(folder.resolve())
    ours, rival = warmed("models.py", path, "opencl"), Worker("models.py", path, "cpu")
    report(f"{folder.name} / cpu", alternately(ours, rival), EXPORTED_TARGET)
    ours.close()
    rival.close()


def time_pair(script: str, name: str, rival_name: str, target: float) -> Row:
    ours, rival = warmed(script, name, "ours"), (warmed if rival_name == "eager" else Worker)(script, name, "rival")
    label, pairs = f"{name} / {rival_name}", alternately(ours, rival)
    ours.close()
    rival.close()
    return label, report(label, pairs, target, f"{ours.peak / rival.peak:6.2f}"), target


def first_run_seconds(names: list[str], device: str) -> float:
    script = "import sys, models\nfor name in sys.argv[2:]: models.prepare(name, sys.argv[1])()"
    with tempfile.TemporaryDirectory() as folder:
        caches = {name: f"{folder}/{name}" for name in ("PADDLE_OPENCL_CACHE_DIR", "POCL_CACHE_DIR")}
        environment = os.environ | caches | {"PADDLE_OPENCL_ENABLE": str(int(device != "cpu"))}
        start = time.perf_counter()
        command = [sys.executable, "-c", script, device, *names]
        subprocess.run(command, cwd=FOLDER, env=environment, capture_output=True, check=True)
        return time.perf_counter() - start


def time_first_run(name: str, models: list[str], target: float) -> Row:
    pairs = [(first_run_seconds(models, "opencl"), first_run_seconds(models, "cpu")) for _ in range(3)]
    return f"{name} / cpu", report(f"{name} / cpu", pairs, target), target


def time_beside_torch(only: str, device: str, python: str) -> list[Row]:
    """On a CPU only the models are drawn."""
    on_cpu = device == "cpu"
    targets = torch_rows.CPU_TARGETS if on_cpu else torch_rows.TARGETS
    shrink, speeds = str(torch_rows.CPU_SHRINK if on_cpu else 1), {}
    for name in filter(re.compile(only).search, targets if on_cpu else torch_rows.NAMES):
        ours = Worker("models.py", name, "opencl", shrink)
        rival = Worker("torch_rivals.py", name, device, shrink, python=python)
        speeds[name] = report(f"{name} / torch", alternately(ours, rival), targets.get(name))
        ours.close()
        rival.close()
    drawn = [name for name in speeds if name in targets and (name in torch_rows.MODELS or not on_cpu)]
    rows = [(f"{name} / torch", speeds[name], targets[name]) for name in drawn]
    if speeds.keys() >= torch_rows.CONVOLUTIONS.keys():
        mean = geometric_mean(speeds[name] for name in torch_rows.CONVOLUTIONS)
        label = "conv, geometric mean / torch"
        print(f"{label:66}{verdict(mean, torch_rows.CONVOLUTIONS_TARGET)}")
        rows.append((label, mean, torch_rows.CONVOLUTIONS_TARGET))
    return rows


def time_llama(shape: str, precisions: list[str]) -> list[Row]:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        random_models.write_decoder(Path(folder), LLAMAS[shape], "float16")
        for precision in precisions:
            ours, rival = (Worker("llama.py", folder, side, precision) for side in ("ours", "rival"))
            pairs = [(ours.seconds(), rival.seconds()) for _ in range(2 * (1 + FEW_ROUNDS))][2:]
            for turn, (work, target) in enumerate(LLAMA_TARGETS.items()):
                label = f"llama_{shape}_{precision}_{work} / llama.cpp"
                rows.append((label, report(label, pairs[turn::2], target), target))
            ours.close()
            rival.close()
    return rows


def rate_perplexity() -> None:
    """Of SmolLM2, over the first tokens of our licence."""
    sys.path.append(str(FOLDER.parent / "examples"))
    import chat

    model = chat.Chat(chat.MODEL)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("config.json", "model.safetensors"):
            Path(folder, name).symlink_to(model.folder / name)
        tokens = model.tokenizer.encode((FOLDER.parent / "LICENSE").read_text()).ids[: chat.RATED_TOKENS]
        (text := Path(folder, "tokens.json")).write_text(json.dumps(tokens))
        for precision in ("int8", "int4"):
            commands = (
                [sys.executable, FOLDER / "llama.py", folder, side, precision, text] for side in ("ours", "rival")
            )
            ours, theirs = (float(subprocess.check_output(each, stderr=subprocess.DEVNULL)) for each in commands)
            label = f"perplexity_{precision} / llama.cpp"
            print(f"{label:44}{ours:11.3f}{theirs:11.3f}{verdict(theirs / ours, PERPLEXITY_TARGET)}")


def rate_generate_memory() -> None:
    """The first process fills the program cache."""
    for _ in range(2):
        output = subprocess.check_output([sys.executable, FOLDER / "generate_memory.py"], stderr=subprocess.DEVNULL)
    peak, least = map(int, output.split()[-2:])
    note = f"{'meets' if peak <= GENERATE_MEMORY_TARGET * least else 'MISSES'} {GENERATE_MEMORY_TARGET}"
    sizes = "".join(f"{each / 1e6:8.0f} MB" for each in (peak, least))
    print(f"{'generate_memory / weights and cache':44}{sizes}{'':20}{peak / least:6.2f}  {note}")


def time_page() -> Row:
    """The CPU takes minutes, so it has a single round."""
    with tempfile.TemporaryDirectory() as folder:
        documents.write_model(Path(folder))
        ours, rival = (Worker("documents.py", folder, device) for device in ("opencl", "cpu"))
        ours.seconds()
        label, pairs = "ocr_vl_page / cpu", [(ours.seconds(), rival.seconds())]
        ours.close()
        rival.close()
    return label, report(label, pairs, PAGE_TARGET, f"{ours.peak / rival.peak:6.2f}"), PAGE_TARGET


def time_all_reduce() -> Row:
    launcher = [sys.executable, "-m", "paddle.distributed.launch", "--host=127.0.0.1", "--ips=127.0.0.1"]
    with tempfile.TemporaryDirectory() as folder:
        command = [*launcher, "--devices=0,0", str(FOLDER / "all_reduce.py"), "times.json"]
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "POD_IP": "127.0.0.1"}
        finished = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if finished.returncode != 0:
            sys.exit(finished.stdout + finished.stderr)
        label, pairs = "all_reduce / gloo", json.loads(Path(folder, "times.json").read_text())
        return label, report(label, pairs, ALL_REDUCE_TARGET), ALL_REDUCE_TARGET


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default=".", help="a regular expression for the names of the cases")
    parser.add_argument("--engines", type=Path, default=FOLDER.parent / "build/develop/engine_benchmarks")
    parser.add_argument("--chart", type=Path, help="draw the models' speeds into this picture")
    parser.add_argument("--cpu-torch", default=sys.executable, help="a Python that has PyTorch, for timing a CPU")
    parser.add_argument("--exported", type=Path, nargs="+", help="time only these folders of a model and inputs.npz")
    options = parser.parse_args()
    if options.exported:
        for folder in options.exported:
            time_exported(folder)
        return
    torch_device = find_torch_device()
    time_engines(options.engines, options.only, None if torch_device == "cpu" else torch_device)
    print(f"\n{'Model / rival':44}{'ours':>11}{'rival':>11}{'speed':>6}{'':14}peak memory over the rival's")
    rows = []
    for name, targets in MODEL_TARGETS.items():
        rows += time_model(name, targets) if re.search(options.only, name) else []
    for (name, precision), rivals in NARROW_TARGETS.items():
        rows += time_narrow(name, precision, rivals) if re.search(options.only, f"{name}_{precision}") else []
    for name, target in BFLOAT16_TRAINING_TARGETS.items():
        rows += [time_bfloat16_training(name, target)] if re.search(options.only, f"{name}_bfloat16") else []
    for script, pairs in (("language.py", LANGUAGE_TARGETS), ("steps.py", STEP_TARGETS)):
        rows += [time_pair(script, name, *rest) for name, rest in pairs.items() if re.search(options.only, name)]
    for shape in LLAMAS:
        precisions = [each for each in ("bfloat16", "int8", "int4") if re.search(options.only, f"llama_{shape}_{each}")]
        rows += time_llama(shape, precisions) if precisions else []
    if re.search(options.only, "perplexity"):
        rate_perplexity()
    if re.search(options.only, "generate_memory"):
        rate_generate_memory()
    rows += [time_page()] if re.search(options.only, "ocr_vl_page") else []
    rows += [time_first_run(name, *rest) for name, rest in FIRST_RUNS.items() if re.search(options.only, name)]
    torch_python = options.cpu_torch if torch_device == "cpu" else sys.executable
    rows += time_beside_torch(options.only, torch_device, torch_python) if torch_device else []
    rows += [time_all_reduce()] if re.search(options.only, "all_reduce") else []
    if options.chart and rows:
        import chart

        chart.draw(rows, options.chart)


if __name__ == "__main__":
    main()
