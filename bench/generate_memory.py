"""Prints the peak memory of `generate()` beyond what the libraries take, and the size of its weights and cache."""

import re
from importlib import import_module
from pathlib import Path

import paddle

from models import NEW_TOKENS, generation, language_model

PROMPT = 1000


def status(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def main() -> None:
    paddle.set_device("opencl")
    import_module("paddleformers.transformers.llama.modeling")
    paddle.ones([1]).item()
    libraries = status("VmRSS")
    model = language_model()
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak of loading
    generation(model, PROMPT)()
    config = model.config
    features = 2 * config.num_hidden_layers * config.num_key_value_heads * config.head_dim
    elements = sum(int(each.size) for each in model.parameters()) + features * (PROMPT + NEW_TOKENS)
    print(status("VmHWM") - libraries, 4 * elements)


if __name__ == "__main__":
    main()
