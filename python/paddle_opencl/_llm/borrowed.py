"""The models of PaddleFormers and PaddleX, as the decoder's own. Their weights are shared, not copied."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import paddle
from paddle import nn

from paddle_opencl._adapters._patching import is_current
from paddle_opencl._adapters.attention import LARGEST_HEAD
from paddle_opencl._llm.model import Experts, FeedForward, Functions, Layer, Matrices, Model, Norm, Rotary

FORMERS = "paddleformers.transformers"
OCR_VL = "paddlex.inference.models.doc_vlm.modeling.paddleocr_vl"
ERNIE = f"{FORMERS}.ernie4_5"  # and the two forms with experts
ERNIE_VL = f"{FORMERS}.ernie4_5_moe_vl.model"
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
    f"{ERNIE_VL}.modeling": "Ernie4_5_Attention Ernie4_5_MLP FusedDropoutImpl RMSNorm RopeEmbedding",
    f"{ERNIE_VL}.modeling_moe": "Ernie4_5_Model Ernie4_5_DecoderLayer Ernie4_5_MoeMLP",
    f"{ERNIE_VL}.modeling_moe_vl": "Ernie4_5_VLMoeForConditionalGeneration Ernie4_5_MoeVLHead",
    f"{ERNIE_VL}.moe.moe_all_gather_layer": "MOEAllGatherLayerV2",
    f"{ERNIE_VL}.moe.moe_layer": "MoEStatics",
    f"{ERNIE_VL}.moe.topk_gate": "TopKGate",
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


def class_name(layer: object) -> str:
    return f"{type(layer).__module__}.{type(layer).__name__}"


def layers_in(layer: Any) -> Iterator[Any]:
    yield layer
    if class_name(layer) != LORA:  # which is called as it is
        for name, each in layer._sub_layers.items():
            if each is not None and name != "resampler_model":  # which is called too
                yield from layers_in(each)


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
        and len(set(np.ravel(block.config.moe_num_experts))) == 1
        and min(block.gate.cap) >= len(block.experts)
    )


def is_known(model: Any) -> bool:
    if not (is_stock(model) and hasattr(model, "lm_head")):
        return False
    layers = [*layers_in(model.model), *layers_in(model.lm_head)]
    if not all(map(is_stock, layers)):
        return False
    config = model.config
    settings = OTHER_ARITHMETIC + (DROPOUTS if any(each.training for each in layers) else ())
    weights = [each.weight for each in layers if isinstance(each, nn.Linear)] + [model.lm_head.weight]
    place = paddle.framework._current_expected_place()
    return (
        not any(getattr(config, each, None) for each in settings)
        and all(routes_plainly(each) for each in layers if hasattr(each, "experts"))
        and getattr(config, "_attn_implementation", "eager") in ("eager", "sdpa")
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


def mixtures(block: Any) -> list[Experts]:
    """That of text, and then any of pictures."""
    routers = [getattr(block.gate, name) for name in ("weight", "weight_1") if hasattr(block.gate, name)]
    routed, count = [feed_forward(each) for each in block.experts], len(block.experts) // len(routers)
    return [
        Experts(
            Matrices([router.astype("float32")]),
            block.gate.act,
            block.moe_statics.e_score_correction_bias[i] if block.use_correction_bias else 0.0,
            block.k,
            block.gate.norm_gate_logits,
            routed[i * count : (i + 1) * count],
            None if block.shared_experts is None else feed_forward(block.shared_experts),
        )
        for i, router in enumerate(routers)
    ]


def layer_of(block: Any) -> Layer:
    for_text, *for_pictures = mixtures(block.mlp) if hasattr(block.mlp, "experts") else [feed_forward(block.mlp)]
    return Layer(
        norm(block.input_layernorm),
        joined(block.self_attn, "qkv_proj", "q_proj", "k_proj", "v_proj"),
        linear(block.self_attn.o_proj),
        norm(block.post_attention_layernorm),
        for_text,
        *for_pictures,
    )


def rotary_of(model: Any) -> Rotary | None:
    """Nothing for angles that change with the length."""
    kind, attention = class_name(model), model.model.layers[0].self_attn
    if kind.startswith(ERNIE_VL):  # the pairs follow height and width in turn, and the last ones time
        angles, pairs = attention.rotary_emb, np.arange(attention.head_dim // 2)
        frequencies = float(angles.base) ** (-pairs / len(pairs)) / angles.compression_ratio
        coordinates = np.where(pairs < len(pairs) - angles.freq_allocation, 1 + pairs % 2, 0).tolist()
        is_plain = attention.rope_3d and not (model.config.cachekv_quant or model.config.num_nextn_predict_layers)
        return Rotary(frequencies, True, coordinates=coordinates) if is_plain else None
    angles = model.model.rotary_emb
    if angles.rope_type not in ("default", "linear", "llama3", "yarn"):
        return None
    sections = attention.rope_scaling["mrope_section"] if kind.startswith(OCR_VL) else [1]
    coordinates = np.repeat(np.arange(len(sections)) % 3, sections).tolist()
    return Rotary(
        angles.inv_freq.astype("float32").numpy(), kind.startswith(ERNIE), angles.attention_scaling, coordinates
    )


def borrow(model: Any) -> Model | None:
    """Nothing if the decoder might compute something else than the model's own layers do."""
    if not (is_current() and is_known(model)) or (rotary := rotary_of(model)) is None:
        return None
    kind, body, attention = class_name(model), model.model, model.model.layers[0].self_attn
    if not 2 * len(rotary.frequencies) == attention.head_dim <= LARGEST_HEAD:
        return None
    head = linear(model.lm_head)
    if kind.startswith(ERNIE_VL) and isinstance(head, Matrices):
        head = head._replace(transposed=model.config.tie_word_embeddings)
    return Model(
        body.embed_tokens,
        [layer_of(each) for each in body.layers],
        norm(body.norm),
        head,
        rotary,
        key_heads=attention.num_key_value_heads or attention.num_heads,
        cache_type=model.lm_head.weight.dtype,
        grouped=hasattr(attention, "qkv_proj") and not (kind.startswith(OCR_VL) and attention.is_gqa),
    )
