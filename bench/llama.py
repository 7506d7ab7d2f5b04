"""The decoder or llama.cpp: `llama.py FOLDER ours|rival PRECISION` reads a prompt and generates, in turn. With a file
of token ids after that, it prints their perplexity.

llama.cpp's weights are BF16, Q8_0 or Q4_0 throughout, and it draws no token.
"""

import ctypes
import json
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import ml_dtypes  # noqa: F401  (NumPy's bfloat16)
import numpy as np
from safetensors.numpy import load_file

from serving import THREADS, serve

PROMPT, ANSWER = 256, 48
FORMATS = {"bfloat16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}


class Ours:
    def __init__(self, folder: Path, precision: str) -> None:
        import paddle

        from paddle_opencl.llm import Decoder

        paddle.set_device("opencl")
        self.decoder = Decoder(folder, precision)

    def turns(self) -> Iterator[object]:
        from paddle_opencl.llm import Request

        while True:
            self.decoder.add(Request(range(PROMPT), 1 + ANSWER, temperature=0.6, top_p=0.9, stop_tokens=()))
            tokens = self.decoder.run()
            yield next(tokens)
            yield list(islice(tokens, ANSWER))

    def perplexity(self, tokens: list[int]) -> float:
        return self.decoder.perplexity(tokens)


def write_gguf(folder: Path, file: Path) -> None:
    import gguf

    config = json.loads((folder / "config.json").read_bytes())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, value in load_file(folder / "model.safetensors").items():
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours
            value = value.reshape(count, 2, -1, value.shape[1]).swapaxes(1, 2).reshape(value.shape)
        writer.add_tensor(names.get_name(name, (".weight",)), value.astype("float16" if value.ndim == 2 else "float32"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class Rival:
    def __init__(self, folder: Path, precision: str) -> None:
        import llama_cpp

        self.api = api = llama_cpp
        api.llama_backend_init()
        wide, file = folder / "F16.gguf", folder / f"{FORMATS[precision]}.gguf"
        if not wide.exists():
            write_gguf(folder, wide)
        if not file.exists():
            recipe = api.llama_model_quantize_default_params()
            recipe.pure, recipe.ftype = True, getattr(api, f"LLAMA_FTYPE_MOSTLY_{FORMATS[precision]}")
            if api.llama_model_quantize(bytes(wide), bytes(file), ctypes.byref(recipe)) != 0:
                sys.exit(f"llama.cpp could not write {file}")
        settings = api.llama_context_default_params()
        settings.n_ctx, settings.n_threads, settings.n_threads_batch = 1024, THREADS, THREADS
        model = api.llama_model_load_from_file(bytes(file), api.llama_model_default_params())
        self.context = api.llama_init_from_model(model, settings)
        self.words = json.loads((folder / "config.json").read_bytes())["vocab_size"]

    def read(self, tokens: list[int]) -> np.ndarray:
        """The scores of the next token."""
        array = (self.api.llama_token * len(tokens))(*tokens)
        if self.api.llama_decode(self.context, self.api.llama_batch_get_one(array, len(tokens))) != 0:
            sys.exit("llama.cpp could not decode")
        return np.ctypeslib.as_array(self.api.llama_get_logits(self.context), [self.words])

    def turns(self) -> Iterator[object]:
        while True:
            self.api.llama_memory_clear(self.api.llama_get_memory(self.context), True)
            yield self.read(list(range(PROMPT)))
            yield [self.read([0]) for _ in range(ANSWER)]

    def perplexity(self, tokens: list[int]) -> float:
        loss = 0.0
        for token, following in zip(tokens, tokens[1:]):
            scores = self.read([token]).astype("float64")
            loss += np.log(np.exp(scores - scores.max()).sum()) + scores.max() - scores[following]
        return float(np.exp(loss / (len(tokens) - 1)))


if __name__ == "__main__":
    folder, side, precision, *texts = sys.argv[1:]
    kind = Ours if side == "ours" else Rival
    if texts:
        print(kind(Path(folder), precision).perplexity(json.loads(Path(texts[0]).read_bytes())))
    else:
        serve(lambda: kind(Path(folder), precision).turns().__next__)
