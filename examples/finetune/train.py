"""Teaches a chat model facts of an invented country, by LoRA on packed sequences with PaddleFormers' Trainer."""

from __future__ import annotations

import argparse
import json
import os
from pathlib import Path
from typing import Any

os.environ.setdefault("GLOG_minloglevel", "1")  # Paddle's notes on loading plugins
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import numpy as np
import paddle
from huggingface_hub import snapshot_download
from paddleformers.peft import LoRAConfig, LoRAModel
from paddleformers.trainer import Trainer, TrainingArguments, set_seed
from paddleformers.transformers import AutoConfig, AutoModelForCausalLM
from tokenizers import Tokenizer

FILES = ["config.json", "model.safetensors", "tokenizer.json"]
LENGTH = 256
IGNORED = -100
Example = tuple[list[int], int]  # its tokens, and how many of them are the question's


def examples_in(path: Path, tokenizer: Tokenizer) -> list[Example]:
    examples = []
    for line in filter(str.strip, path.read_text("utf-8-sig").splitlines()):
        pair = json.loads(line)
        question = tokenizer.encode(f"<|im_start|>user\n{pair['src'][0]}<|im_end|>\n<|im_start|>assistant\n").ids
        examples.append(((question + tokenizer.encode(f"{pair['tgt'][0]}<|im_end|>").ids)[:LENGTH], len(question)))
    return examples


def packed(examples: list[Example]) -> list[dict[str, Any]]:
    """Rows of several examples. Each token is told where its own example ends, as later ones must not see it."""
    rows: list[list[tuple[int, int, int, int]]] = [[]]
    for tokens, asked in examples:
        if len(rows[-1]) + len(tokens) > LENGTH:
            rows.append([])
        end = len(rows[-1]) + len(tokens)
        labels = [*([IGNORED] * asked + tokens[asked:])[1 : len(tokens)], IGNORED]
        rows[-1] += [(token, label, i, end) for i, (token, label) in enumerate(zip(tokens, labels))]
    tables = [np.array(row + [(0, IGNORED, 0, LENGTH)] * (LENGTH - len(row))).T for row in rows]
    return [
        {
            "input_ids": ids,
            "labels": labels,
            "position_ids": positions,
            "attn_mask_startend_row_indices": ends[None, :, None].astype("int32"),
        }
        for ids, labels, positions, ends in tables
    ]


def with_plain_mask(row: dict[str, Any]) -> dict[str, Any]:
    """The same as a matrix, whose memory grows with the square of the length."""
    ends = row.pop("attn_mask_startend_row_indices")[..., 0]
    return row | {"attention_mask": np.tri(LENGTH, dtype=bool)[None] & (np.arange(LENGTH)[:, None] < ends)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a folder, or a name on Hugging Face"
    )
    parser.add_argument("--data", type=Path, default=Path(__file__).with_name("facts.jsonl"))
    parser.add_argument("--attention", choices=["flashmask", "eager"], default="flashmask")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--output", type=Path, default=Path("lora"), help="a folder for the weights")
    options = parser.parse_args()

    settings = TrainingArguments(
        str(options.output),
        device="opencl",
        max_steps=options.steps,
        per_device_train_batch_size=1,
        learning_rate=1e-3,
        logging_steps=1,
        disable_tqdm=False,
        amp_master_grad=False,  # there is no mixed precision
    )
    paddle.set_device(settings.device)
    set_seed(settings.seed)
    folder = options.model if Path(options.model).is_dir() else snapshot_download(options.model, allow_patterns=FILES)
    rows = packed(examples_in(options.data, Tokenizer.from_file(f"{folder}/tokenizer.json")))
    config = AutoConfig.from_pretrained(folder, dtype="float32")
    config._attn_implementation = options.attention
    model = AutoModelForCausalLM.from_pretrained(folder, config=config, convert_from_hf=True, load_checkpoint_format="")
    model = LoRAModel(model, LoRAConfig(target_modules=[".*_proj"], r=8, lora_alpha=16, dtype="float32"))
    model.mark_only_lora_as_trainable()

    trainer = Trainer(
        model,
        args=settings,
        data_collator=lambda batch: {name: np.stack([row[name] for row in batch]) for name in batch[0]},  # keeps int32
        train_dataset=rows if options.attention == "flashmask" else list(map(with_plain_mask, rows)),
    )
    trainer.train()
    model.save_pretrained(str(options.output))


if __name__ == "__main__":
    main()
