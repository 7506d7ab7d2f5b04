"""The models of PaddleFormers and PaddleX, as the decoder's own. Their weights are shared, not copied."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import paddle
from paddle import nn

from paddle_opencl._adapters._patching import is_current
from paddle_opencl._llm.model import Experts, FeedForward, Functions, Layer, Matrices, Model, Norm, Rotary

FORMERS = "paddleformers.transformers"
OCR_VL = "paddlex.inference.models.doc_vlm.modeling.paddleocr_vl"
LORA = "paddleformers.peft.lora.lora_layers.LoRALinear"
# The layers whose arithmetic the decoder has, by module. Their subclasses may have another.
KNOWN = {
    "paddle.nn.layer.common": "Dropout Embedding Linear",
    "paddle.nn.layer.container": "LayerList",
    "paddleformers.nn.lm_head": "LMHead",
    "paddleformers.nn.mlp": "MLP",
    "paddleformers.nn.moe.moe_block": "MoEStatics",
    "paddleformers.nn.moe.topk_gate": "TopKGate",
    "paddleformers.nn.norm": "RMSNorm",
    f"{FORMERS}.llama.modeling": "LlamaForCausalLM LlamaModel LlamaDecoderLayer LLamaAttention LlamaRotaryEmbedding",
    f"{FORMERS}.ernie4_5.modeling": """Ernie4_5ForCausalLM Ernie4_5Model Ernie4_5DecoderLayer Ernie4_5Attention
        Ernie4_5RotaryEmbedding""",
    f"{FORMERS}.ernie4_5_moe.modeling": """Ernie4_5_MoeForCausalLM Ernie4_5_MoeModel Ernie4_5_MoeDecoderLayer
        Ernie4_5_MoeMLP Ernie4_5_MoeSparseMoeBlock Ernie4_5_MoeRotaryEmbedding""",
    f"{OCR_VL}._paddleocr_vl": "PaddleOCRVLForConditionalGeneration",
    f"{OCR_VL}._ernie": """Ernie4_5Model Ernie4_5DecoderLayer Ernie4_5Attention Ernie4_5MLP RMSNorm FusedDropoutImpl
        KeyeRotaryEmbedding""",
}
KNOWN_CLASSES = {f"{module}.{name}" for module, names in KNOWN.items() for name in names.split()} | {LORA}
REPLACED_METHODS = {"forward", "prepare_inputs_for_generation", "update_model_kwargs_for_generation"}
# Settings of a config that change the arithmetic if they are on, or on while the model trains.
OTHER_ARITHMETIC = "apply_rope_fusion", "sequence_parallel", "sliding_window", "use_fused_head_and_loss_fn"
OTHER_ROUTING = "moe_all_to_all_dropout", "moe_dropout_prob", "moe_group_experts", "moe_use_token_type_bias"
DROPOUTS = "attention_dropout", "attention_dropout_prob", "attention_probs_dropout_prob", "hidden_dropout_prob"
DTYPES = paddle.float32, paddle.bfloat16, paddle.float16
LARGEST_HEAD = 576


def class_name(layer: object) -> str:
    return f"{type(layer).__module__}.{type(layer).__name__}"


def layers_in(layer: Any) -> Iterator[Any]:
    yield layer
    if class_name(layer) != LORA:  # which is called as it is
        for each in layer._sub_layers.values():
            yield from layers_in(each) if each is not None else ()


def is_stock(layer: Any) -> bool:
    """Whether it is of a known class, and nobody watches it or has changed what it does."""
    if isinstance(layer, nn.Silu) and type(layer).forward is nn.Silu.forward:
        return not (layer._forward_pre_hooks or layer._forward_post_hooks)
    return (
        class_name(layer) in KNOWN_CLASSES
        and not (layer._forward_pre_hooks or layer._forward_post_hooks)
        and REPLACED_METHODS.isdisjoint(vars(layer))
        and getattr(layer, "act_type", "silu") == "silu"
    )


def routes_plainly(block: Any) -> bool:
    """Whether all its experts are here, and have room for every token."""
    return (
        not any(getattr(block.config, each, None) for each in OTHER_ROUTING)
        and not (block.training and block.config.num_nextn_predict_layers)
        and block.world_size == 1
        and not block.multimodal_experts
        and min(block.gate.cap) >= len(block.experts)
    )


def is_known(model: Any) -> bool:
    if not (is_stock(model) and hasattr(model, "lm_head")):
        return False
    layers = [*layers_in(model.model), *layers_in(model.lm_head)]
    if not all(map(is_stock, layers)):
        return False
    config, rotary, head_size = model.config, model.model.rotary_emb, model.model.layers[0].self_attn.head_dim
    settings = OTHER_ARITHMETIC + (DROPOUTS if any(each.training for each in layers) else ())
    weights = [each.weight for each in layers if isinstance(each, nn.Linear)] + [model.lm_head.weight]
    place = paddle.framework._current_expected_place()
    return (
        not any(getattr(config, each, None) for each in settings)
        and all(routes_plainly(each) for each in layers if hasattr(each, "experts"))
        and getattr(config, "_attn_implementation", "eager") in ("eager", "sdpa")
        and rotary.rope_type in ("default", "linear", "llama3", "yarn")
        and 2 * len(rotary.inv_freq) == head_size <= LARGEST_HEAD
        and weights[0].dtype in DTYPES
        and all(each.dtype == weights[0].dtype and each.place._equals(place) for each in weights)
    )


def linear(*layers: Any) -> Matrices | Functions:
    biases = [each.bias for each in layers if each.bias is not None]
    if any(class_name(each) == LORA for each in layers) or 0 < len(biases) < len(layers):
        return Functions(layers, layers[0].weight.dtype)
    return Matrices([each.weight for each in layers], biases or None, transposed=not isinstance(layers[0], nn.Linear))


def joined(parent: Any, together: str, *apart: str) -> Matrices | Functions:
    return linear(*(getattr(parent, name) for name in ([together] if hasattr(parent, together) else apart)))


def norm(layer: Any) -> Norm:
    return Norm(layer.weight, layer.variance_epsilon)


def feed_forward(mlp: Any) -> FeedForward:
    return FeedForward(joined(mlp, "up_gate_proj", "gate_proj", "up_proj"), linear(mlp.down_proj))


def experts(block: Any) -> Experts:
    return Experts(
        Matrices([block.gate.weight.astype("float32")]),
        block.gate.act,
        block.moe_statics.e_score_correction_bias if block.use_correction_bias else 0.0,
        block.k,
        block.gate.norm_gate_logits,
        [feed_forward(each) for each in block.experts],
        None if block.shared_experts is None else feed_forward(block.shared_experts),
    )


def layer_of(block: Any) -> Layer:
    return Layer(
        norm(block.input_layernorm),
        joined(block.self_attn, "qkv_proj", "q_proj", "k_proj", "v_proj"),
        linear(block.self_attn.o_proj),
        norm(block.post_attention_layernorm),
        experts(block.mlp) if hasattr(block.mlp, "experts") else feed_forward(block.mlp),
    )


def borrow(model: Any) -> Model | None:
    """Nothing if the decoder might compute something else than the model's own layers do."""
    if not (is_current() and is_known(model)):
        return None
    body, attention = model.model, model.model.layers[0].self_attn
    is_ocr, is_ernie = class_name(model).startswith(OCR_VL), class_name(model).startswith(f"{FORMERS}.ernie4_5")
    rotary = Rotary(
        body.rotary_emb.inv_freq.astype("float32").numpy(),
        neighbours=is_ernie,
        gain=body.rotary_emb.attention_scaling,
        sections=attention.rope_scaling["mrope_section"] if is_ocr else (),
    )
    return Model(
        body.embed_tokens,
        [layer_of(each) for each in body.layers],
        norm(body.norm),
        linear(model.lm_head),
        rotary,
        key_heads=attention.num_key_value_heads or attention.num_heads,
        cache_type=model.lm_head.weight.dtype,
        grouped=is_ernie or (is_ocr and not attention.is_gqa),
    )
