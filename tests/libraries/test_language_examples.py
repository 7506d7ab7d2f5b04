"""The examples that fine-tune and serve, on a tiny Llama with random weights."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

EXAMPLES = Path(__file__).parents[2] / "examples"
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder, words, width = tmp_path_factory.mktemp("llama"), 384, 64
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=words, special_tokens=SPECIAL, initial_alphabet=pre_tokenizers.ByteLevel.alphabet()
    )
    tokenizer.train([str(EXAMPLES / "finetune/facts.jsonl")], trainer)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "chat_template": TEMPLATE,
        "eos_token": SPECIAL[2],
        "pad_token": SPECIAL[0],
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    config = {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "vocab_size": words,
        "hidden_size": width,
        "intermediate_size": 96,
    }
    config |= {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-5}
    config |= {"rope_theta": 10000, "eos_token_id": 2, "tie_word_embeddings": False, "torch_dtype": "float32"}
    (folder / "config.json").write_text(json.dumps(config))

    layer = {
        "self_attn.q_proj": (64, 64),
        "self_attn.k_proj": (32, 64),
        "self_attn.v_proj": (32, 64),
        "self_attn.o_proj": (64, 64),
    }
    layer |= {
        "mlp.gate_proj": (96, 64),
        "mlp.up_proj": (96, 64),
        "mlp.down_proj": (64, 96),
        "input_layernorm": (64,),
        "post_attention_layernorm": (64,),
    }
    shapes = {"model.embed_tokens": (words, width), "model.norm": (width,), "lm_head": (words, width)}
    shapes |= {f"model.layers.{i}.{name}": shape for i in range(2) for name, shape in layer.items()}
    rng = np.random.default_rng(0)
    weights = {
        f"{name}.weight": rng.normal(len(shape) == 1, 0.2, shape).astype("float32") for name, shape in shapes.items()
    }
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def run(folder, *command, **environment):
    finished = subprocess.run(
        list(map(str, command)), cwd=folder, env=os.environ | environment, capture_output=True, text=True, timeout=900
    )
    assert finished.returncode == 0, finished.stdout[-3000:] + finished.stderr[-3000:]
    return finished


def losses_in(finished):
    log = finished.stdout + finished.stderr
    assert "12/12" in log, "a progress bar"
    return list(map(float, re.findall(r"\bloss'?: ([\d.]+)", log)))


def test_flashmask_trains_as_a_plain_mask_does(model, tmp_path):
    command = sys.executable, EXAMPLES / "finetune/train.py", f"--model={model}", "--steps=12"
    losses = losses_in(run(tmp_path, *command))
    assert losses == pytest.approx(losses_in(run(tmp_path, *command, "--attention=eager")), 1e-4)
    assert len(losses) == 12
    assert np.mean(losses[-4:]) < np.mean(losses[:4]) - 0.2


def test_the_command_line_trains(model, tmp_path):
    folder = shutil.copytree(EXAMPLES / "finetune", tmp_path / "finetune")
    settings = yaml.safe_load((folder / "lora.yaml").read_text()) | {"model_name_or_path": str(model), "max_steps": 12}
    (folder / "lora.yaml").write_text(yaml.safe_dump(settings))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    programs = Path(sys.executable).parent
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    finished = run(
        folder,
        programs / "paddleformers-cli",
        "train",
        "lora.yaml",
        PATH=path,
        MASTER_PORT=str(port),
        POD_IP="127.0.0.1",
    )
    losses = losses_in(finished)
    assert np.mean(losses[-4:]) < np.mean(losses[:4]) - 0.2


def test_requests_in_a_batch_get_the_tokens_that_each_gets_alone(model, tmp_path):
    common = f"--model={model}", "--tokens=20"
    together = run(tmp_path, sys.executable, EXAMPLES / "serve.py", *common, "--capacity=224").stdout
    assert together == run(tmp_path, sys.executable, EXAMPLES / "serve.py", *common, "--batch=1").stdout
    unpaged = run(tmp_path, sys.executable, EXAMPLES / "chat.py", "Name a fruit.", *common, "--temperature=0").stdout
    assert len(unpaged) > 20
    assert f"> Name a fruit.\n{unpaged.rstrip()}" in together
