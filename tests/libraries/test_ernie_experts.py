"""ERNIE-4.5's mixtures of experts. Paddle's CPU cannot run them, so finite differences are the reference."""

import numpy as np
import paddle
import pytest
from paddleformers.utils import downloader

import paddle_opencl

downloader.DOWNLOAD_CHECK = True  # or it would send a usage report
pytestmark = pytest.mark.full
PATCH = 90  # the token that stands for a part of the picture
SIZES = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 80,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "initializer_range": 0.15,
    "moe_k": 2,
    "moe_capacity": [8, 8, 8],
    "moe_layer_start_index": 1,
    "moe_layer_interval": 1,
    "moe_num_shared_experts": 1,
}
# PaddleFormers adds these losses' gradients and hides their values, so finite differences would miss them.
WITHOUT_ROUTER_LOSSES = {"router_aux_loss_coef": 0, "router_z_loss_coef": 0, "moe_orthogonal_loss_lambda": 0}


def text_model(**settings):
    from paddleformers.transformers import Ernie4_5_MoeConfig, Ernie4_5_MoeForCausalLM

    config = Ernie4_5_MoeConfig(
        **SIZES, **settings, moe_num_experts=4, moe_intermediate_size=32, num_nextn_predict_layers=0
    )
    words = paddle.to_tensor(np.random.default_rng(0).integers(3, PATCH, (1, 12)))
    return Ernie4_5_MoeForCausalLM(config), {"input_ids": words}


def vision_model(**settings):
    from paddleformers.transformers import Ernie4_5_VLConfig, Ernie4_5_VLMoeForConditionalGeneration

    config = Ernie4_5_VLConfig(
        **SIZES | settings,
        moe_num_experts=[4, 4],
        moe_intermediate_size=[32, 16],
        moe_multimodal_dispatch_use_allgather="v2-alltoall-unpad-text",
        moe_use_aux_free=True,
        im_patch_id=PATCH,
        freq_allocation=4,
        pixel_hidden_size=32,
        vision_config={"depth": 1, "embed_dim": 32, "hidden_size": 32, "num_heads": 2, "patch_size": 4},
    )
    rng = np.random.default_rng(0)
    words = rng.integers(3, PATCH, (1, 12))
    words[0, 2:6] = PATCH
    arrays = {
        "input_ids": words,
        "token_type_ids": np.pad(words == PATCH, [(0, 0), (0, 1)]).astype("int64"),
        "position_ids": np.arange(12).repeat(3).reshape(1, 12, 3),
        "grid_thw": np.array([[1, 4, 4]]),
        "image_type_ids": np.array([[0]]),
    }
    model = Ernie4_5_VLMoeForConditionalGeneration(config)
    for name, weight in model.named_parameters():
        if ".experts." in name:  # they start as copies of one, and then no gate would matter
            weight.set_value(paddle.randn(weight.shape) * SIZES["initializer_range"])
    # It insists on pictures in bfloat16, while finite differences need float32.
    model.vision_model.patch_embed.register_forward_pre_hook(lambda _, inputs: inputs[0].astype("float32"))
    images = paddle.to_tensor(rng.standard_normal((16, 3 * 4 * 4)), "bfloat16")
    return model, {"images": images} | {name: paddle.to_tensor(each) for name, each in arrays.items()}


def loss_of(model, inputs):
    return model(**inputs, labels=inputs["input_ids"].roll(-1, 1), return_dict=True).loss


@pytest.mark.parametrize("make", [text_model, vision_model])
def test_the_gradients_of_gates_and_experts(make):
    paddle.seed(0)
    model, inputs = make(**WITHOUT_ROUTER_LOSSES)
    loss_of(model, inputs).backward()
    checked = []
    for name, weight in model.named_parameters():
        if ".mlp.gate.weight" not in name and "experts.0.down_proj" not in name:
            continue
        start, slope = weight.numpy(), np.linalg.norm(weight.grad.numpy())
        step = 2e-3 * weight.grad.numpy() / slope
        losses = []
        for sign in (1, -1, 0):
            weight.set_value(start + sign * step)
            losses.append(loss_of(model, inputs).item())
        assert (losses[0] - losses[1]) / 4e-3 == pytest.approx(slope, 0.02), name
        checked.append(name)
    assert sum("gate" in name for name in checked) == (2 if make is vision_model else 1)


@pytest.mark.parametrize("make", [text_model, vision_model])
def test_a_model_learns_a_sentence_and_generates_it(make):
    paddle.seed(0)
    model, inputs = make()
    optimizer = paddle.optimizer.AdamW(3e-3, parameters=model.parameters())
    for _ in range(25):
        loss_of(model, inputs).backward()
        optimizer.step()
        optimizer.clear_grad()
    prompt = inputs | {
        name: inputs[name][:, :8] for name in ("input_ids", "token_type_ids", "position_ids") if name in inputs
    }
    tokens, _ = model.eval().generate(**prompt, max_new_tokens=4, decode_strategy="greedy_search", use_cache=True)
    assert tokens.tolist() == inputs["input_ids"][:, 8:].tolist()


@pytest.mark.parametrize("settings", [{}, {"tie_word_embeddings": True, "num_key_value_heads": 1}])
@pytest.mark.parametrize("most_tokens", [512, 3])
def test_the_decoder_answers_pictures_with_eager_tokens(settings, most_tokens, monkeypatch):
    paddle.seed(0)
    monkeypatch.setattr("paddle_opencl._llm.reader.MOST_TOKENS", most_tokens)
    model, inputs = vision_model(num_hidden_layers=3, **settings)
    model.eval()
    statics = model.model.layers[1].mlp.moe_statics
    statics.e_score_correction_bias.set_value(paddle.randn([2, 4]) * 0.1)
    inputs["token_type_ids"] = inputs["token_type_ids"][:, :-1]
    inputs["position_ids"][0, 2:6] = 2 + paddle.to_tensor([[0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 1, 1]])
    inputs["position_ids"][0, 6:] -= 2
    inputs = {name: paddle.concat([each, each]) for name, each in inputs.items()}
    inputs["input_ids"][1, 6:] = 7

    def answer():
        before = paddle_opencl.stats()["launches"].get("opencl_decoder_attend", 0)
        tokens, scores = model.generate(**inputs, max_new_tokens=8, min_new_tokens=8, decode_strategy="greedy_search")
        return (
            tokens.tolist(),
            scores.numpy(),
            paddle_opencl.stats()["launches"].get("opencl_decoder_attend", 0) > before,
        )

    tokens, scores, decodes = answer()
    monkeypatch.setattr("paddle_opencl._adapters._generation.fusions", set())
    expected, expected_scores, decodes_when_off = answer()
    assert (tokens, decodes, decodes_when_off) == (expected, True, False)
    np.testing.assert_allclose(scores, expected_scores, 1e-4, 1e-5)
