"""Streams an answer from a small Llama-style chat model, with its weights in float32, bfloat16, int8 or int4."""

from __future__ import annotations

import argparse
import json
import logging
import os
import sys
import time
from pathlib import Path

os.environ.setdefault("GLOG_minloglevel", "1")  # Paddle's notes on loading plugins
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import paddle
from huggingface_hub import snapshot_download
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from paddle_opencl.llm import Decoder, Request

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["*config.json", "*.safetensors", "tokenizer.json", "chat_template.jinja"]
RATED_TOKENS = 1024


class Chat:
    """A model's folder, from the disk or from Hugging Face, with its tokenizer and its form of a conversation."""

    def __init__(self, name: str) -> None:
        self.folder = Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=FILES))
        self.tokenizer = Tokenizer.from_file(str(self.folder / "tokenizer.json"))

    def prompt_for(self, question: str) -> list[int]:
        settings = json.loads((self.folder / "tokenizer_config.json").read_bytes())
        file = self.folder / "chat_template.jinja"
        if not (source := file.read_text("utf-8") if file.exists() else settings.get("chat_template")):
            sys.exit(f"{self.folder} has no chat template.")
        template = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(source)
        special = {
            key: each["content"] if isinstance(each, dict) else each
            for key, each in settings.items()
            if key.endswith("_token")
        }
        text = template.render(special, messages=[{"role": "user", "content": question}], add_generation_prompt=True)
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", default=MODEL, help="a folder, or a name on Hugging Face")
    parser.add_argument("--precision", choices=["float32", "bfloat16", "int8", "int4"], default="float32")
    parser.add_argument("--tokens", type=int, default=128, help="the longest answer")
    return parser


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("question", nargs="?", default="Why is the sky blue?")
    parser.add_argument("--temperature", type=float, default=0.6)
    parser.add_argument("--top-p", type=float, default=0.9)
    parser.add_argument("--seed", type=int)
    parser.add_argument(
        "--perplexity", type=Path, metavar="TEXT_FILE", help=f"rate its first {RATED_TOKENS} tokens instead"
    )
    options = parser.parse_args()

    logging.disable(logging.INFO)
    paddle.set_device("opencl")
    if options.seed is not None:
        paddle.seed(options.seed)
    chat = Chat(options.model)
    decoder = Decoder(chat.folder, options.precision)
    if options.perplexity:
        tokens = chat.tokenizer.encode(options.perplexity.read_text("utf-8-sig", "replace")).ids[:RATED_TOKENS]
        print(f"Perplexity {decoder.perplexity(tokens):.3f} over {len(tokens)} tokens")
        return

    decoder.add(Request(chat.prompt_for(options.question), options.tokens, options.temperature, options.top_p))
    stream, times = DecodeStream(skip_special_tokens=True), []
    for request in decoder.run():
        if request.error:
            raise request.error
        print(stream.step(chat.tokenizer, request.answer[-1]) or "", end="", flush=True)
        times.append(time.perf_counter())
    print()
    if len(times) > 3:  # the first steps build and record
        print(f"{(len(times) - 3) / (times[-1] - times[2]):.0f} tokens a second", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except (ValueError, MemoryError) as error:
        sys.exit(str(error))
