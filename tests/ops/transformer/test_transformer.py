"""Paddle's fused layers of transformers."""

import json
from pathlib import Path

import numpy as np
import paddle
import paddle.incubate.nn.functional as fused
import paddle.nn.functional as F
import pytest
from paddle import _C_ops
from paddle.incubate.nn.functional.fused_gate_attention import fused_gate_attention
from scipy import special

from harness import (
    Op,
    assert_close,
    launching,
    suite,
    to_tensor,
    values,
)
from harness.attention import attention, rotated

NO_CPU = {"cpu": "the CPU has no such kernel"}
ONLY32 = {"dtypes": ["float32"]}


# Each rounds its steps, and a gradient passes all of them.
LAYER = {
    "rounds": 8,
    "views": "products read them where they lie, which changes the order of a sum",
    **NO_CPU,
    "grad": True,
    **ONLY32,
}
X, ROW = values((2, 7, 16)), values((16,))


def weight(*shape):
    return values(shape, -0.5, 0.5)


def gelu(x):
    return x * special.ndtr(x)


def norm(x, scale, bias, centres=True):
    x = x - centres * x.mean(-1, keepdims=True)
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * scale + bias


def framed(x, inner, scale, bias, norm_first, residual=1, centres=True):
    if norm_first:
        return residual * x + inner(norm(x, scale, bias, centres))
    return norm(residual * x + inner(x), scale, bias, centres)


def feedforward(case, norm_first, activation, kept=1.0, **options):
    def call(x, first, second, bias1, bias2, scale, bias):
        norms = [scale, bias, None, None] if norm_first else [None, None, scale, bias]
        return fused.fused_feedforward(
            x, first, second, bias1, bias2, *norms, 1 - kept, 1 - kept, activation, pre_layer_norm=norm_first, **options
        )

    def reference(x, first, second, bias1, bias2, scale, bias):
        act = gelu if activation == "gelu" else lambda x: np.maximum(x, 0)
        return framed(
            x,
            lambda x: (act(x @ first + bias1) * kept @ second + bias2) * kept,
            scale,
            bias,
            norm_first,
            options.get("add_residual", 1),
        )

    return Op(
        f"layer_norm/fused_feedforward_{case}",
        call,
        reference,
        [X, weight(16, 24), weight(24, 16), values((24,)), ROW, ROW, ROW],
        **LAYER,
    )


def self_attention(case, norm_first, flat=False, cached=False):
    def call(x, qkv, last, qkv_bias, bias, scale, shift, mask, cache=None):
        norms = [scale, shift, None, None] if norm_first else [None, None, scale, shift]
        options = {"num_heads": 2, "transpose_qkv_wb": flat, "dropout_rate": 0.0, "attn_dropout_rate": 0.0}
        out = fused.fused_multi_head_attention(
            x, qkv, last, norm_first, *norms, 1e-5, qkv_bias, bias, cache, mask, **options
        )
        return (out[0], out[1].detach()) if cached else out

    def reference(x, qkv, last, qkv_bias, bias, scale, shift, mask, cache=None):
        grown = []

        def inner(x):
            q, *kv = np.moveaxis(
                (x @ (qkv if flat else qkv.reshape(48, 16).T) + qkv_bias.ravel()).reshape(2, 7, 3, 2, 8), 2, 0
            )
            if cached:
                kv = np.concatenate([cache.swapaxes(2, 3), kv], 2)
                grown.append(kv.swapaxes(2, 3))
            return attention(q, *kv, mask).reshape(x.shape) @ last + bias

        return framed(x, inner, scale, shift, norm_first), *grown

    inputs = [
        X,
        weight(16, 48) if flat else weight(3, 2, 8, 16),
        weight(16, 16),
        values((48,) if flat else (3, 2, 8)),
        ROW,
        ROW,
        ROW,
    ]
    inputs += [values((2, 2, 7, 7 + 3 * cached), grad=False), *[values((2, 2, 2, 3, 8), grad=False)] * cached]
    return Op(f"matmul/fused_attention_{case}", call, reference, inputs, **LAYER | {"grad": not cached})


def gate_attention(case, merged, flash):
    def call(query, gate, gate_bias, last, bias, shared, mask, *rest):
        weights = [None] * 4 + [*rest] if merged else [*rest, None]
        gating = [gate, gate_bias] if merged else [None, None]
        return fused_gate_attention(query, *weights, *gating, last, bias, shared, mask, merged, merged, flash)

    def reference(query, gate, gate_bias, last, bias, shared, mask, *rest):
        key, *three = [query, *np.moveaxis(rest[0], 3, 1)] if merged else rest
        q, k, v = (np.einsum("nbta,ahc->nbhtc", x, w) for x, w in zip([query, key, key], three))
        mixed = (special.softmax(q @ k.swapaxes(3, 4) / 2 + shared + mask, -1) @ v).swapaxes(2, 3)
        gates = special.expit(np.einsum("nbta,ahc->nbthc", query, gate) + gate_bias) if merged else 1
        return np.einsum("nbthc,hca->nbta", mixed * gates, last) + bias

    keys = 5 if merged else 6
    inputs = [
        values((2, 3, 5, 16)),
        values((16, 2, 4), -0.5, 0.5, merged),
        values((2, 4), grad=merged),
        weight(2, 4, 16),
        ROW,
    ]
    inputs += [values((2, 1, 2, 5, keys)), values((2, 3, 1, 1, keys), grad=False)]
    inputs += (
        [weight(3, 2, 4, 16)]
        if merged
        else [values((2, 3, 6, 12)), weight(16, 2, 4), weight(12, 2, 4), weight(12, 2, 4)]
    )
    return Op(
        f"matmul/gate_attention_{case}",
        call,
        reference,
        inputs,
        static="Python calls it only eagerly, when it is made of plain ops",
        **LAYER,
    )


TestLayers = suite(
    feedforward("norm_first", True, "gelu"),
    feedforward("norm_last", False, "relu", add_residual=False),
    feedforward("scaled_down", True, "relu", 0.75, training=False, mode="downscale_in_infer"),
    self_attention("norm_first", True),
    self_attention("norm_last", False, flat=True),
    self_attention("cached", True, cached=True),
    gate_attention("merged", True, False),
    gate_attention("apart", False, True),
)


def drawn(*shape, dtype="float32"):
    return np.random.default_rng(shape).uniform(-0.5, 0.5, shape).astype(dtype)


@pytest.mark.parametrize("mode", ["upscale_in_train", "downscale_in_infer"])
@pytest.mark.parametrize(
    "layer",
    [
        lambda x, mode: fused.fused_feedforward(
            x, to_tensor(drawn(16, 24)), to_tensor(drawn(24, 16)), activation="gelu", mode=mode
        ),
        lambda x, mode: fused.fused_multi_head_attention(
            x, to_tensor(drawn(3, 2, 8, 16)), to_tensor(drawn(16, 16)), True, mode=mode
        ),
    ],
)
def test_gradients_follow_dropout(layer, mode):
    x, step = to_tensor(drawn(2, 7, 16) * 4), to_tensor(drawn(14, 16).reshape(2, 7, 16) / 64)

    def loss(x, seed=3):
        paddle.seed(seed)
        return (layer(x, mode) * step * 64).sum()

    assert loss(x).item() == loss(x).item() != loss(x, 4).item()
    slope = (loss(x + step) - loss(x - step)).item() / 2
    x.stop_gradient = False
    loss(x).backward()
    assert (x.grad * step).sum().item() == pytest.approx(slope, 2e-3)


@pytest.mark.parametrize(("is_test", "mode"), [(False, "upscale_in_train"), (True, "downscale_in_infer")])
@pytest.mark.quick
def test_dropout_and_add_is_the_two_apart(is_test, mode):
    found = []
    for call in (
        lambda x, y: _C_ops.fused_dropout_add(x, y, None, 0.25, is_test, mode, 0, False)[0],
        lambda x, y: F.dropout(x, 0.25, training=not is_test, mode=mode) + y,
    ):
        paddle.seed(0)
        x, y = (paddle.to_tensor(drawn(5, 37) + i, stop_gradient=False) for i in range(2))
        out = call(x, y)
        (out**2).sum().backward()
        found.append([out, x.grad, y.grad])
    for ours, apart in zip(*found):
        assert_close(ours, apart.numpy())


class Stack:
    """Two layers, with four heads of size 8."""

    def __init__(self, dtype, llama):
        self.llama, self.key_heads = llama, 2 if llama else 4
        qkv = (8, 8) if llama else (3, 4, 8)
        shapes = [
            (32,),
            (32,),
            (*qkv, 32),
            qkv,
            (32, 32),
            (32,),
            (32,),
            (32,),
            (32, 48),
            (48,),
            (24 if llama else 48, 32),
            (32,),
        ]
        rng = np.random.default_rng(0)
        self.weights = [rng.uniform(-0.4, 0.4, (2, *shape)).astype(dtype) for shape in shapes]
        angles = np.tile(rng.uniform(0, 6, (1, 1, 12, 4)), 2)
        self.turns = np.stack([np.cos(angles), np.sin(angles)]).astype("float32")
        self.caches = [paddle.zeros([2, 2, self.key_heads, 12, 8], dtype) for _ in range(2)]
        self.options = {"pre_layer_norm": llama, "residual_alpha": 1.5, "cache_kvs": self.caches}
        if llama:
            self.options |= {"activation": "swiglu", "norm_type": "rmsnorm", "gqa_group_size": 2, "rotary_emb_dims": 1}
            self.options |= {"rotary_embs": to_tensor(self.turns), "use_neox_rotary_style": True}

    def __call__(self, x, **options):
        weights = [[to_tensor(each) for each in layers] for layers in self.weights]
        return fused.fused_multi_transformer(to_tensor(x), *weights, **self.options, **options)[0]

    def expected(self, x, mask=None):
        x, (cos, sin) = x.astype("float64"), self.turns[:, 0, 0, : x.shape[1], None]
        for layer in zip(*(each.astype("float64") for each in self.weights)):

            def attend(x, qkv=layer[2], qkv_bias=layer[3], last=layer[4], bias=layer[5]):
                q, k, v = np.split(
                    (x @ qkv.reshape(-1, 32).T + qkv_bias.ravel()).reshape(*x.shape[:2], -1, 8),
                    [4, 4 + self.key_heads],
                    2,
                )
                q, k = (rotated(each, sin, cos, False) if self.llama else each for each in (q, k))
                return attention(q, k, v, 0 if mask is None else mask, mask is None).reshape(x.shape) @ last + bias

            def feed(x, first=layer[8], bias1=layer[9], second=layer[10], bias2=layer[11]):
                x = x @ first + bias1
                return (
                    x[..., :24] * special.expit(x[..., :24]) * x[..., 24:] if self.llama else gelu(x)
                ) @ second + bias2

            for inner, norms in (attend, layer[:2]), (feed, layer[6:8]):
                x = framed(x, inner, *norms, self.llama, 1.5, not self.llama)
        return x


@pytest.mark.parametrize(
    ("dtype", "llama", "tolerance"), [("float32", False, 2e-5), ("float32", True, 2e-5), ("float16", True, 2**-8)]
)
def test_all_layers_on_prompts_and_then_token_by_token(dtype, llama, tolerance):
    stack, x, lengths = Stack(dtype, llama), drawn(2, 9, 32, dtype=dtype), np.array([7, 4], "int32")
    expected = stack.expected(x)
    assert_close(
        stack(x[:, :7], seq_lens=to_tensor(lengths)),
        expected[:, :7] * (np.arange(7) < lengths[:, None])[..., None],
        tolerance,
    )
    for at in lengths, lengths + 1:
        found = stack(x[[0, 1], at][:, None], seq_lens=to_tensor(at), time_step=paddle.to_tensor([9], "int32", "cpu"))
        assert_close(found[:, 0], expected[[0, 1], at], tolerance)


@pytest.mark.quick
def test_all_layers_with_a_mask_a_prefix_and_a_time_step():
    stack, x, mask = Stack("float32", False), drawn(2, 9, 32), drawn(2, 1, 9, 9)
    assert_close(stack(x, attn_mask=to_tensor(mask)), stack.expected(x, mask), 2e-5)
    stack(x[:, :3])
    prefixes = [each[:, :, :, :3].clone() for each in stack.caches]
    for each in stack.caches:
        each.zero_()
    assert_close(stack(x[:, 3:8], pre_caches=prefixes), stack.expected(x)[:, 3:8], 2e-5)
    assert_close(stack(x[:, 8:], time_step=paddle.to_tensor([8], "int32", "cpu")), stack.expected(x)[:, 8:], 2e-5)


def saved_gate_attention(path, shapes, attributes):
    """This build's Python cannot make the op, but loads it from a model that another saved."""

    def typed(number, shape):
        return {"%": number, "TT": {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, list(shape), "NCHW", [], 0]}}

    def flag(value):
        return {"#": "0.a_bool", "D": value}

    program = paddle.static.Program()
    with paddle.static.program_guard(program):
        for name, shape in shapes.items():
            if shape:
                paddle.static.data(name, shape).stop_gradient = name == "mask"
    paddle.base.core.serialize_pir_program(program, str(path))
    saved = json.loads(path.read_text())
    ops = saved["program"]["regions"][0]["blocks"][0]["ops"]
    numbers = iter(op["O"][0]["%"] for op in ops)
    op = {"#": "1.fused_gate_attention", "I": [{"%": next(numbers) if shape else 0} for shape in shapes.values()]}
    op["A"] = [{"N": name, "AT": flag(value)} for name, value in attributes.items()]
    op["O"] = [typed(100 + i, shapes["query"] if i == 8 else [-1]) for i in range(9)]
    op["OA"] = [{"N": "stop_gradient", "AT": {"#": "0.a_array", "D": [flag(i < 8) for i in range(9)]}}]
    ops.append(op)
    path.write_text(json.dumps(saved))
    loaded = paddle.static.Program()
    paddle.base.core.deserialize_pir_program(str(path), loaded)
    return loaded


@pytest.mark.parametrize(("merged", "gated"), [(True, True), (False, True), (False, False)])
def test_gate_attention_in_a_saved_model_is_the_eager_one(merged, gated, tmp_path):
    keys = 5 if merged else 6
    apart = {"key": (2, 3, 6, 12), "query_weight": (16, 2, 4), "key_weight": (12, 2, 4), "value_weight": (12, 2, 4)}
    shapes = {
        "query": (2, 3, 5, 16),
        **(dict.fromkeys(apart) if merged else apart),
        "qkv_weight": (3, 2, 4, 16) * merged,
    }
    shapes |= {"nonbatched_bias": (2, 1, 2, 5, keys), "mask": (2, 3, 1, 1, keys)}
    shapes |= {
        "gate_linear_weight": (16, 2, 4) * gated,
        "gate_linear_bias": (2, 4) * gated,
        "out_linear_weight": (2, 4, 16),
        "out_linear_bias": (16,),
    }
    attributes = {"has_gating": gated, "merge_qkv": merged, "use_flash_attn": not merged}
    arrays = {name: drawn(*shape) * (1 + i / 8) for i, (name, shape) in enumerate(shapes.items()) if shape}
    tensors = {name: paddle.to_tensor(x, stop_gradient=False) for name, x in arrays.items() if name != "mask"}
    out = fused_gate_attention(**tensors, attn_mask=to_tensor(arrays["mask"]), **attributes)
    (out**2).sum().backward()

    paddle.enable_static()
    try:
        program = saved_gate_attention(tmp_path / "model.json", shapes, attributes)
        with paddle.static.program_guard(program), launching("softmax_grad"):
            ops = program.global_block().ops
            inputs = [op.result(0) for op in ops if op.name() == "pd_op.data" and op.attrs()["name"] != "mask"]
            wanted = [ops[-1].result(0), *paddle.static.gradients((ops[-1].result(0) ** 2).sum(), inputs)]
            found = paddle.static.Executor(paddle.CustomPlace("opencl", 0)).run(program, arrays, wanted)
    finally:
        paddle.disable_static()
    for ours, eager in zip(found, [out, *(each.grad for each in tensors.values())]):
        assert_close(ours, eager.numpy(), 2e-5)


def encoder():
    return paddle.incubate.nn.FusedTransformerEncoderLayer(16, 2, 24, dropout_rate=0.0)


@pytest.mark.parametrize("training", [True, False])
def test_a_graph_has_the_eager_gradients_with_frozen_weights_and_a_learned_mask(training):
    layer, found = encoder(), []
    layer.fused_attn.training = layer.ffn.training = training
    for each in layer.parameters():
        each.stop_gradient = True
    for call in layer.forward, paddle.jit.to_static(layer.forward, full_graph=True):
        inputs = [paddle.to_tensor(drawn(*shape), stop_gradient=False) for shape in [(2, 7, 16), (2, 2, 7, 7)]]
        found.append(paddle.grad(call(*inputs).sin().sum(), inputs))
    for ours, eager in zip(*found):
        assert_close(ours, eager.numpy(), 2e-5)


def saved_layers(x, qkv, last, first, second, row):
    """What fused_layers.json holds, as release a2909d9 saved it, with an op for each of the two."""
    x = fused.fused_multi_head_attention(x, qkv, last, True, row, row, linear_bias=row, training=False)
    return fused.fused_feedforward(x, first, second, ln2_scale=row, activation="gelu", training=False)


def test_a_saved_model_with_these_ops_runs():
    file = Path(__file__).with_name("fused_layers.json")
    inputs = [to_tensor(drawn(*shape)) for shape in [(2, 7, 16), (3, 2, 8, 16), (16, 16), (16, 24), (24, 16), (16,)]]
    expected = saved_layers(*inputs).numpy()
    assert_close(paddle.jit.load(str(file.with_suffix("")))(*inputs), expected, 2e-5)
    config = paddle.inference.Config(str(file), "")
    config.enable_custom_device("opencl")
    for device in "opencl", "cpu":
        paddle.set_device(device)
        assert_close(paddle.inference.create_predictor(config).run(inputs)[0], expected, 2e-5)
    pool = paddle.inference.PredictorPool(config, 1)
    assert_close(pool.retrieve(0).run(inputs)[0], expected, 2e-5)
