import numpy as np
import paddle
import pytest
from paddleformers.utils import downloader

import paddle_opencl

downloader.DOWNLOAD_CHECK = True  # or it would send a usage report
SIZES = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 80,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
}
WORDS = np.random.default_rng(0).integers(3, 96, (2, 12))


def outcomes(model):
    words = paddle.to_tensor(WORDS)
    loss = model(words, labels=words.roll(-1, 1), return_dict=True).loss
    loss.backward()
    gradients = paddle.concat([weight.grad.flatten() for weight in model.parameters()])
    tokens, _ = model.eval().generate(words, max_new_tokens=6, decode_strategy="greedy_search", use_cache=True)
    return loss.item(), gradients.numpy(), tokens.tolist()


@pytest.mark.parametrize("family", ["Llama", "Ernie4_5"])
def test_default_settings_train_and_generate_as_plain_ones_do_on_the_cpu(family):
    from paddleformers import transformers

    config, kind = getattr(transformers, f"{family}Config"), getattr(transformers, f"{family}ForCausalLM")
    with paddle.device.device_guard("cpu"):
        paddle.seed(0)
        plain = kind(config(**SIZES, fuse_rms_norm=False))
        expected_loss, expected_gradients, expected_tokens = outcomes(plain)
    model = kind(config(**SIZES))
    model.set_state_dict(plain.state_dict())
    loss, gradients, tokens = outcomes(model)
    assert paddle_opencl.stats()["launches"]["matmul"] > 0
    assert (loss, tokens) == (pytest.approx(expected_loss, 1e-5), expected_tokens)
    np.testing.assert_allclose(gradients, expected_gradients, 1e-3, 1e-6)
