"""PaddleOCR-VL with random weights, on the blocks of a page: `documents.py FOLDER DEVICE`."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from random_models import Config, Shapes, decoder_shapes, llama, write_weights
from serving import THREADS, Job, serve

os.environ["PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK"] = "True"  # or PaddleX would probe several hosts

NAME = "PaddleOCR-VL-0.9B"
MARKS = ["<|IMAGE_START|>", "<|IMAGE_PLACEHOLDER|>", "<|IMAGE_END|>", "<|video_pad|>"]
TEMPLATE = "User: " + "".join(MARKS[:3]) + "{{ messages[0].content[1].text }} Assistant: "
# The published sizes.
DECODER = llama(
    1024, 3072, 18, 16, 2, 103424, head_dim=128, rope_scaling={"type": "default", "mrope_section": [16, 24, 24]}
)
TOWER = {
    "hidden_size": 1152,
    "intermediate_size": 4304,
    "num_hidden_layers": 27,
    "num_attention_heads": 16,
    "image_size": 384,
}
# A title, four paragraphs and a caption, as heights and widths.
PAGE = [(48, 700), (150, 900), (210, 900), (120, 900), (180, 900), (40, 420)]
TOKENS = 96  # for each block


def tower_shapes(tower: Config, decoder_width: int) -> Shapes:
    width, inner = tower["hidden_size"], tower["intermediate_size"]

    def linear(name: str, outputs: int, inputs: int) -> Shapes:
        return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}

    def norm(name: str) -> Shapes:
        return {f"{name}.weight": (width,), f"{name}.bias": (width,)}

    def feed_forward(name: str) -> Shapes:
        return linear(f"{name}.mlp.fc1", inner, width) | linear(f"{name}.mlp.fc2", width, inner)

    shapes = {
        "embeddings.patch_embedding.weight": (width, 3, 14, 14),
        "embeddings.patch_embedding.bias": (width,),
        "embeddings.position_embedding.weight": ((tower["image_size"] // 14) ** 2, width),
        "embeddings.packing_position_embedding.weight": (32768, width),
        "head.probe": (1, 1, width),
        "head.attention.in_proj_weight": (3 * width, width),
        "head.attention.in_proj_bias": (3 * width,),
    }
    shapes |= norm("post_layernorm") | norm("head.layernorm") | feed_forward("head")
    shapes |= linear("head.attention.out_proj", width, width)
    for layer in (f"encoder.layers.{i}" for i in range(tower["num_hidden_layers"])):
        shapes |= norm(f"{layer}.layer_norm1") | norm(f"{layer}.layer_norm2") | feed_forward(layer)
        for name in ("q", "k", "v", "out"):
            shapes |= linear(f"{layer}.self_attn.{name}_proj", width, width)
    projector = linear("mlp_AR.linear_1", 4 * width, 4 * width) | linear("mlp_AR.linear_2", decoder_width, 4 * width)
    return (
        {f"visual.vision_model.{name}": shape for name, shape in shapes.items()} | projector | norm("mlp_AR.pre_norm")
    )


def write_tokenizer(folder: Path, vocabulary: int) -> list[int]:
    """It has a word for each token, and returns those of the MARKS."""
    from sentencepiece import sentencepiece_model_pb2 as schema

    model, kinds = schema.ModelProto(), schema.ModelProto.SentencePiece
    model.trainer_spec.model_type = schema.TrainerSpec.BPE
    fixed = {"<unk>": kinds.UNKNOWN, "<s>": kinds.CONTROL, "</s>": kinds.CONTROL} | dict.fromkeys(
        MARKS, kinds.USER_DEFINED
    )
    letters = ["▁", *map(chr, range(33, 127))]
    words = [f"▁w{i}" for i in range(vocabulary - len(fixed) - len(letters))]
    for piece, kind in (fixed | dict.fromkeys(letters + words, kinds.NORMAL)).items():
        model.pieces.add(piece=piece, type=kind)
    (folder / "tokenizer.model").write_bytes(model.SerializeToString())
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "LlamaTokenizer"}))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return [list(fixed).index(each) for each in MARKS]


def write_model(folder: Path, decoder: Config = DECODER, tower: Config = TOWER, least_pixels: int = 112896) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    start, image, _, video = write_tokenizer(folder, decoder["vocab_size"])
    config = decoder | {"model_type": "paddleocr_vl", "tie_word_embeddings": False, "vision_config": tower}
    config |= {"vision_start_token_id": start, "image_token_id": image, "video_token_id": video}
    write_weights(folder, config, decoder_shapes(config) | tower_shapes(tower, decoder["hidden_size"]), "float16")
    (folder / "preprocessor_config.json").write_text(json.dumps({"min_pixels": least_pixels, "max_pixels": 1003520}))
    (folder / "inference.yml").write_text(json.dumps({"Global": {"model_name": NAME}}))


def blocks_of(sizes: list[tuple[int, int]]) -> list[dict[str, Any]]:
    generator = np.random.default_rng(0)
    return [{"image": generator.integers(0, 256, (*size, 3), np.uint8), "query": "OCR:"} for size in sizes]


def page(folder: str, device: str) -> Job:
    import paddle
    import paddlex

    paddle.base.core.set_num_threads(THREADS)
    # The batch size is that of the pipeline.
    model, blocks = paddlex.create_model(NAME, model_dir=folder, device=device, batch_size=-1), blocks_of(PAGE)
    return lambda: list(model.predict(blocks, max_new_tokens=TOKENS, use_cache=True))


if __name__ == "__main__":
    serve(lambda: page(*sys.argv[1:]))
