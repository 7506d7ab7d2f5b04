"""PaddleOCR-VL in PaddleX, small and with random weights."""

from unittest.mock import patch

import numpy as np
import paddle
import paddlex
import pytest

import documents
import paddle_opencl
from random_models import llama

TOWER = {"hidden_size": 48, "intermediate_size": 80, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 56}
SECTIONS = {"type": "default", "mrope_section": [2, 3, 3]}
BLOCKS = documents.blocks_of([(56, 140), (84, 84), (28, 280)])
PREDICTOR = "paddlex.inference.models.doc_vlm.predictor"


def write(folder, key_heads=2):
    documents.write_model(folder, llama(64, 96, 2, 4, key_heads, 160, rope_scaling=SECTIONS), TOWER, least_pixels=784)
    return str(folder)


def texts(model, blocks=BLOCKS, tokens=10):
    return [each["result"] for each in model.predict(blocks, max_new_tokens=tokens)]


def launches(name):
    return paddle_opencl.stats()["launches"].get(name, 0)


@pytest.mark.parametrize("key_heads", [2, 4])
def test_in_float32_blocks_read_as_on_the_cpu_alone_and_as_one_batch(tmp_path, key_heads):
    folder = write(tmp_path, key_heads)
    expected = texts(paddlex.create_model(documents.NAME, model_dir=folder, device="cpu"))
    with patch(f"{PREDICTOR}.is_bfloat16_available", return_value=False):
        model = paddlex.create_model(documents.NAME, model_dir=folder, device="opencl", batch_size=-1)
    before = launches("opencl_decoder_attend")
    assert texts(model) == expected
    assert 0 < launches("opencl_decoder_attend") - before <= 2 * 10
    assert [texts(model, [each])[0] for each in BLOCKS] == expected
    assert len(set(expected)) == len(BLOCKS)
    paddle_opencl.fusions.remove("generate")
    try:
        before = launches("opencl_decoder_attend")
        assert (texts(model), launches("opencl_decoder_attend")) == (expected, before)
    finally:
        paddle_opencl.fusions.add("generate")


def test_the_tower_multiplies_in_bfloat16_and_its_memory_is_linear_in_the_pixels(tmp_path):
    folder, seen = write(tmp_path), []
    models = [paddlex.create_model(documents.NAME, model_dir=folder, device=each) for each in ("cpu", "opencl")]
    for model in models:
        hook = model.infer.mlp_AR.register_forward_post_hook(
            lambda layer, inputs, output: seen.append(output[0].numpy())
        )
        texts(model, BLOCKS[:1], 1)
        hook.remove()
    assert models[1].infer.visual.vision_model.encoder.layers[0].mlp.fc1.weight.dtype == paddle.bfloat16
    assert np.linalg.norm(seen[1] - seen[0]) < 0.02 * np.linalg.norm(seen[0])

    def peak(side):
        paddle.device.reset_max_memory_allocated()
        before = paddle.device.memory_allocated()
        texts(models[1], documents.blocks_of([(side, side)]), 1)
        return paddle.device.max_memory_allocated() - before

    assert peak(840) < 4.5 * peak(420)
