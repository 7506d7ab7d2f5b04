"""PaddleOCR-VL's vision tower builds its matrix of scores, in float32. Here it takes the flash kernel, and its products
have the model's dtype, while the sum of its layers stays float32."""

from importlib import import_module
from typing import Any

from paddle import Tensor
from paddle.incubate.nn.functional import fused_rotary_position_embedding
from paddle.nn import functional
from paddle.nn.functional.flash_attention import flash_attention

from paddle_opencl._adapters._patching import Function, holds, is_current, wraps
from paddle_opencl._fusions import fusions

MODEL = "paddlex.inference.models.doc_vlm.modeling.paddleocr_vl"
# Parts of the names of the weights that stay float32.
WIDE = ["vision_model.embeddings", "layer_norm", "vision_model.post_layernorm", "vision_model.head", "mlp_AR"]


def init(original: Function, model: Any, *args: Any, **kwargs: Any) -> None:
    original(model, *args, **kwargs)
    if is_current():
        model._keep_in_fp32_modules = WIDE


def attention_layer(original: Function, layer: Any, hidden_states: Tensor, *args: Any, **kwargs: Any) -> Any:
    return original(layer, hidden_states.astype(layer.q_proj.weight.dtype), *args, **kwargs)


def feed_forward(original: Function, layer: Any, hidden_states: Tensor) -> Any:
    x = hidden_states.astype(layer.fc1.weight.dtype)
    if holds(x) and "elementwise" in fusions and type(layer.activation_fn).__name__ == "NewGELUActivation":
        return layer.fc2(functional.gelu(layer.fc1(x), approximate=True))
    return original(layer, x)


def rotate(original: Function, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
    if not (holds(q) and "attention" in fusions and cos.shape == [q.shape[1], q.shape[3]]):
        return original(q, k, cos, sin)
    return fused_rotary_position_embedding(q, k, sin=sin, cos=cos, use_neox_rotary_style=False)[:2]


def attend(original: Function, layer: Any, q: Tensor, k: Tensor, v: Tensor, mask: Any, **options: Any) -> Any:
    is_plain = mask is None and options["scaling"] == q.shape[-1] ** -0.5 and not options["dropout"]
    if not (holds(q) and "attention" in fusions and is_plain):
        return original(layer, q, k, v, mask, **options)
    return flash_attention(*(each.transpose([0, 2, 1, 3]) for each in (q, k, v)))[0], None


def apply() -> None:
    tower = import_module(f"{MODEL}._siglip")
    wraps(import_module(MODEL).PaddleOCRVLForConditionalGeneration, "__init__")(init)
    wraps(tower.SiglipAttention, "forward")(attention_layer)
    wraps(tower.SiglipMLP, "forward")(feed_forward)
    wraps(tower, "apply_rotary_pos_emb_vision")(rotate)
    wraps(tower, "eager_attention_forward")(attend)
