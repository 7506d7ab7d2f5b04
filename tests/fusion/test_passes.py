"""The predictor's passes: what they fuse, what they must leave, and that the answers stay those of eager mode."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

from harness import assert_close, measuring, run_script, to_numpy

PASSES = ["fold_constants", "channels_last", "fuse_epilogue", "fuse_elementwise", "winograd", "pack_weights"]
WINOGRAD = 5e-5  # its transforms amplify rounding
RNG = np.random.default_rng(0)


class Net(nn.Layer):
    """Runs `function(layers, *inputs)`."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.parts = function, nn.LayerList(layers)
        for name, tensor in self.state_dict().items():
            if tensor.ndim == 1:
                tensor.set_value(paddle.uniform(tensor.shape, tensor.dtype, 0.5 if "variance" in name else -1, 1.5))

    def forward(self, x, y):
        results = self.function(self.parts, x, y)
        return (
            *(results if isinstance(results, tuple) else [results]),
            paddle.assign(y),
        )  # Paddle cannot save an unused input


class Constant(nn.Layer):
    def __init__(self, *shape):
        super().__init__()
        self.value = self.create_parameter(shape, default_initializer=nn.initializer.Uniform(0.5, 2))


def conv(inputs=16, outputs=16, taps=3, **options):
    return nn.Conv2D(inputs, outputs, taps, **{"padding": taps // 2} | options)


def config_for(folder):
    config = paddle.inference.Config(str(folder / "net.json"), str(folder / "net.pdiparams"))
    config.enable_custom_device("opencl")
    config.disable_glog_info()
    return config


@pytest.fixture
def predict(tmp_path):
    def predictor_for(net, specs, without=()):
        paddle.jit.save(net, str(tmp_path / "net"), specs)
        config = config_for(tmp_path)
        for name in without:
            config.delete_pass(f"opencl_{name}_pass")
        return paddle.inference.create_predictor(config)

    def run(net, x=(2, 16, 9, 11), y=(1,), without=(), known=True, dtype="float32", tolerance=None, adjust=lambda p: p):
        """Checks the answers, and returns how often each kernel ran."""
        inputs = [paddle.to_tensor(RNG.standard_normal(shape).astype("float32")).astype(dtype) for shape in (x, y)]
        expected = net.eval()(*inputs)
        specs = [
            paddle.static.InputSpec([n if known or i == 1 else None for i, n in enumerate(each.shape)], dtype)
            for each in inputs
        ]
        predictor = adjust(predictor_for(net, specs, without))
        with measuring() as moved:
            for name, tensor in zip(predictor.get_input_names(), inputs):
                predictor.get_input_handle(name).share_external_data(tensor)
            predictor.run()
        assert len(predictor.get_output_names()) == len(expected)
        for name, wanted in zip(predictor.get_output_names(), expected):
            found = predictor.get_output_handle(name).copy_to_cpu()
            assert_close(found, to_numpy(wanted), tolerance or (1e-5 if "winograd" in without else WINOGRAD))
        return {name: n for name, n in moved["launches"].items() if not name.startswith(("assign", "npu_identity"))}

    return run


def block(parts, x, y):
    first, norm, depthwise, last, gain = parts
    inner = F.hardswish(depthwise(F.relu(norm(first(x))))) * gain.value + 0.5
    return F.relu(last(inner) + x)


def block_net():
    return Net(block, conv(16, 24), nn.BatchNorm2D(24), conv(24, 24, 5, groups=24), conv(24, 16, 1), Constant(1))


@pytest.mark.engine
@pytest.mark.large
@pytest.mark.parametrize("known", [True, False])
def test_a_block_becomes_one_op_for_each_convolution(predict, known):
    assert predict(block_net(), known=known) == {"opencl_conv2d": 3, "transpose": 2}


@pytest.mark.parametrize("without", [*([name] for name in PASSES), PASSES])
def test_each_pass_can_be_deleted(predict, without):
    launches = predict(block_net(), without=without)
    assert ("batch_norm" in launches) == ("fold_constants" in without)
    assert ("transpose" in launches) == ("channels_last" not in without)
    assert ("opencl_elementwise" in launches) == (without == ["fuse_epilogue"])
    assert ("opencl_conv2d" in launches) == (without != PASSES)


@pytest.mark.engine
@pytest.mark.parametrize(
    ("channels", "options"),
    [
        ((3, 5), {"stride": 2}),
        ((17, 19), {"padding": [0, 1, 2, 0]}),
        ((7, 70), {"taps": 1}),
        ((19, 19), {"groups": 19, "stride": [2, 1], "padding": "SAME"}),
    ],
)
def test_packed_convolutions(predict, channels, options):
    net = Net(lambda parts, x, y: F.leaky_relu(parts[0](x)) * y, conv(*channels, **options))
    assert predict(net, (2, channels[0], 7, 10))["opencl_conv2d"] == 1


@pytest.mark.parametrize(
    ("channels", "options", "size"),
    [
        ((1, 40), {"dilation": 2, "padding": "VALID"}, (8, 9)),
        ((1, 16), {"taps": 13, "dilation": 2}, (14, 15)),
        ((16, 1), {"taps": 1, "stride": 2}, (5, 5)),
        ((3, 3), {"groups": 3}, (6, 20)),
        ((16, 32), {"groups": 4}, (6, 6)),
        ((32, 32), {"groups": 32, "dilation": 2, "padding": 2}, (1, 40)),
        ((32, 48), {}, (1, 1)),
        ((64, 24), {}, (70, 90)),
    ],
)
def test_odd_convolutions(predict, channels, options, size):
    net = Net(lambda parts, x, y: F.leaky_relu(parts[0](x)) * y, conv(*channels, **options))
    predict(net, (3, channels[0], *size))
    predict(net, (3, channels[0], *size), without=["winograd"])


@pytest.mark.engine
@pytest.mark.parametrize("options", [{"taps": 1}, {}, {"groups": 16}])
def test_an_image_that_is_all_padding(predict, options):
    predict(Net(lambda parts, x, y: F.relu(parts[0](x)), conv(padding=2, **options)), (1, 16, 0, 5), known=False)


@pytest.mark.engine
@pytest.mark.parametrize(("rows", "depth"), [((2, 9), 21), ((1, 1), 600)])
def test_a_linear_layer_takes_its_bias_activation_and_residual(predict, rows, depth):
    net = Net(lambda parts, x, y: F.gelu(parts[0](x) * 0.5) + y, nn.Linear(depth, 37))
    assert predict(net, (*rows, depth), (*rows, 37)) == {"opencl_matmul": 1}


def test_transposed_weights_and_a_norm_after_them(predict):
    net = Net(
        lambda parts, x, y: parts[1](paddle.matmul(x, parts[0].value, transpose_y=True)),
        Constant(20, 16),
        nn.BatchNorm1D(20),
    )
    assert predict(net, (5, 16)) == {"opencl_matmul": 1}


@pytest.mark.engine
@pytest.mark.large
def test_float16(predict):
    net = block_net()
    for layer in net.parts:
        if not isinstance(layer, nn.BatchNorm2D):
            layer.to(dtype="float16")
    assert predict(net, dtype="float16", tolerance=1e-2) == {"opencl_conv2d": 3, "transpose": 2}


def test_a_region_keeps_its_layout_through_pooling_resizing_and_joining(predict):
    def pyramid(parts, x, y):
        fine = parts[0](x)
        coarse = F.interpolate(F.max_pool2d(fine, 2), scale_factor=2) + F.interpolate(
            F.avg_pool2d(fine, 2), [8, 12], mode="bilinear"
        )
        gated = coarse * F.hardsigmoid(F.adaptive_avg_pool2d(fine, 1)) + parts[3].value
        return F.sigmoid(parts[2](parts[1](paddle.concat([fine, gated], 1))))

    net = Net(pyramid, conv(), nn.Conv2DTranspose(32, 3, 2, 2), nn.BatchNorm2D(3), Constant(16, 1, 12))
    launches = predict(net, (2, 16, 8, 12))
    assert (launches["transpose"], "batch_norm" in launches) == (2, False)


@pytest.mark.parametrize(("outputs", "taps", "residual"), [(24, 2, False), (1, 2, False), (20, [3, 1], True)])
def test_a_transposed_convolution_in_blocks(predict, outputs, taps, residual):
    net = Net(
        lambda parts, x, y: F.relu(parts[1](parts[0](x)) + y), conv(taps=1), nn.Conv2DTranspose(16, outputs, taps, taps)
    )
    assert predict(net, y=(2, outputs, 27, 11) if residual else (1,))["opencl_conv2d"] == 2


@pytest.mark.parametrize("options", [{"padding": 1}, {"output_padding": 1}, {"stride": 1}, {"groups": 2}])
def test_other_transposed_convolutions_stay_paddles(predict, options):
    net = Net(
        lambda parts, x, y: F.relu(parts[1](parts[0](x))),
        conv(taps=1),
        nn.Conv2DTranspose(16, 8, 2, **{"stride": 2} | options),
    )
    assert predict(net)["conv2d_transpose"] == 1


def test_a_chain_becomes_one_kernel(predict):
    def chain(parts, x, y):
        gate = paddle.clip(3 - parts[0](x), -1, 2) / y
        return paddle.scale(gate * F.sigmoid(gate), 2, 1, bias_after_scale=False).tanh()

    assert predict(Net(chain, nn.BatchNorm2D(16)), y=(11,)) == {"opencl_elementwise": 1}


# Attributes differ from the defaults and from each other, so that a wrong name or order shows.
FUSED_OPS = [
    *(paddle.abs, paddle.cos, paddle.erf, paddle.exp, paddle.sin, paddle.square, paddle.tanh, F.gelu, F.hardswish),
    *(F.log_sigmoid, F.relu, F.relu6, F.sigmoid, F.silu, F.softsign, F.swish, F.mish),
    lambda x: F.leaky_relu(x, 0.3),
    lambda x: F.hardsigmoid(x, 0.3, 0.4),
    lambda x: F.hardtanh(x, -0.3, 0.4),
    lambda x: F.elu(x, 0.3),
    lambda x: F.softplus(x, 2, 1),
]


@pytest.mark.parametrize("part", range(3))
def test_each_listed_op_fuses(predict, part):
    first, *rest = FUSED_OPS[part::3]
    net = Net(lambda parts, x, y: sum((op(x) for op in rest), first(x)))
    assert predict(net) == {"opencl_elementwise": 1}


def test_a_long_chain_is_cut_into_launches_that_fit(predict):
    def chain(parts, x, y):
        for part in parts:
            x = paddle.sin(x) * part.value + 0.5
        return x

    assert 1 < predict(Net(chain, *(Constant(11) for _ in range(12))))["opencl_elementwise"] < 5


@pytest.mark.parametrize("fetched", [False, True])
def test_a_value_with_a_second_reader_is_kept(predict, fetched):
    def branches(parts, x, y):
        sums = parts[0](x)
        activated = F.relu(parts[1](sums)) * 2
        return (activated, sums) if fetched else activated + sums.mean()

    launches = predict(Net(branches, conv(bias_attr=False), nn.BatchNorm2D(16)))
    assert (launches["opencl_conv2d"], launches["opencl_elementwise"]) == (1, 1)


@pytest.mark.parametrize("shape", [(11,), (9, 1), (2, 1, 1, 1), (3, 1, 1, 1, 1), (1, 1, 1, 1, 1)])
@pytest.mark.parametrize("constant", [False, True])
def test_an_odd_broadcast_is_not_taken_for_a_channel(predict, shape, constant):
    net = Net(
        lambda parts, x, y: F.relu(parts[0](x) * (parts[1].value if constant else y)),
        conv(outputs=11),
        Constant(*shape),
    )
    predict(net, y=shape)


def test_a_broadcast_that_shows_only_at_run_time(predict):
    predict(Net(lambda parts, x, y: F.relu(parts[0](x) + y), conv()), (1, 16, 1, 5), (3, 16, 4, 5), known=False)


def test_shared_weights_are_folded_apart(predict):
    predict(Net(lambda parts, x, y: (parts[0](x) * 2, parts[1](parts[0](x * y))), conv(), nn.BatchNorm2D(16)))


def test_nothing_moves_past_a_change_in_place(predict):
    def changing(parts, x, y):
        inner = x + 1
        before = paddle.exp(inner) * 2
        sums = parts[0](inner)
        inner = paddle._C_ops.scale_(inner, 5.0, 0.0, True)
        return before + inner, F.relu(sums + inner)

    predict(Net(changing, conv()))


def test_weights_that_are_an_input_are_not_packed(predict):
    assert predict(Net(lambda parts, x, y: F.relu(F.conv2d(x, y) + 1)), y=(4, 16, 3, 3)) == {
        "conv2d": 1,
        "opencl_elementwise": 1,
    }


def test_a_norm_that_measures_its_batch_is_not_folded(predict):
    net = Net(lambda parts, x, y: parts[1](parts[0](x)), conv(), nn.BatchNorm2D(16, use_global_stats=False))
    assert "batch_norm" in predict(net)


@pytest.mark.quick
def test_operands_from_an_op_that_falls_back(predict):
    paddle.set_flags({"FLAGS_enable_api_kernel_fallback": True})
    shuffled = paddle._C_ops.shuffle_channel
    predict(Net(lambda parts, x, y: shuffled(paddle.tanh(shuffled(x, 2) * x) + 1, 4) + y))


def test_a_clone_answers_alike(predict):
    predict(block_net(), adjust=lambda predictor: predictor.clone())


def test_what_changes_nothing_is_dropped(predict):
    def idle(parts, x, y):
        x = F.dropout(x.transpose([1, 2, 0, 3]).transpose([2, 0, 1, 3]), training=False).astype("float32") * 1
        return F.dropout(x, 0.25, training=False, mode="downscale_in_infer").transpose([1, 0, 2, 3]).T

    assert predict(Net(idle)) == {"scale": 1, "transpose": 1}


@pytest.mark.parametrize("through", ["float16", "bfloat16", "int32", "int8", "bool"])
def test_a_cast_there_and_back_still_rounds(predict, through):
    predict(Net(lambda parts, x, y: (x * 9).astype(through).astype("float32") + y), tolerance=1e-6)


@pytest.mark.parametrize(
    ("height", "function", "transposes"),
    [
        (3, lambda x: x.flatten(2).transpose([0, 2, 1]), 0),
        (1, lambda x: x.squeeze(2).transpose([0, 2, 1]), 0),
        (3, lambda x: x.transpose([0, 2, 3, 1]), 0),
        (3, lambda x: F.adaptive_avg_pool2d(x, 1).flatten(1), 0),
        (3, lambda x: x.flatten(1), 1),
        (3, lambda x: x.flatten(1, 2).transpose([0, 2, 1]), 2),
        (3, lambda x: x.flatten(2).transpose([2, 0, 1]), 2),
        (3, lambda x: x.squeeze(2).transpose([0, 3, 2, 1]), None),
    ],
)
def test_an_image_becomes_tokens_without_transposes(predict, height, function, transposes):
    launches = predict(Net(lambda parts, x, y: function(parts[0](x)), conv(taps=1)), (2, 16, height, 5))
    assert transposes is None or launches["transpose"] == 1 + transposes  # the input takes one


def test_integer_arithmetic_is_not_merged(predict):
    predict(Net(lambda parts, x, y: paddle.scale(paddle.scale((x * 9).astype("int32"), 0.5), 4, 1) * 3))


@pytest.mark.parametrize("without", [[], ["place_inputs"]])
def test_outputs_that_are_inputs_weights_or_each_other(predict, without):
    def outputs(parts, x, y):
        weights, same = parts[0].value, x * y
        twins = same, x * y, F.dropout(x * y, training=False), paddle.assign(same), same * 1
        return *twins, F.dropout(x, training=False), x + 1, weights + 0.5, weights * 1, weights.exp(), weights.exp()

    predict(Net(outputs, Constant(3)), without=without)


@pytest.mark.parametrize("place", ["cpu", "opencl"])
@pytest.mark.parametrize("step", [1, 2])
def test_an_input_that_is_transposed_first_needs_no_copy(tmp_path, place, step):
    net = nn.Conv2D(4, 4, 1).eval()
    paddle.jit.save(net, str(tmp_path / "net"), [paddle.static.InputSpec([2, 4, 5, 6])])
    predictor = paddle.inference.create_predictor(config_for(tmp_path))
    x = paddle.rand([2, 4, 5, 6 * step])
    for _ in range(3):  # the last is replayed
        given = x.to(place)[..., ::step]
        with measuring() as moved:
            (y,) = predictor.run([given])
        assert_close(to_numpy(y), to_numpy(net(x[..., ::step])), 1e-5)
        assert "assign_raw" not in moved["launches"]


def test_an_output_that_is_an_input_plus_a_number_is_saved_whole(tmp_path):
    paddle.enable_static()
    try:
        with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
            x, executor = paddle.static.data("x", [2]), paddle.static.Executor()
            paddle.static.save_inference_model(str(tmp_path / "net"), [x], [x + 0.5], executor)
    finally:
        paddle.disable_static()
    assert paddle.inference.create_predictor(config_for(tmp_path)).run([paddle.ones([2])])[0].tolist() == [1.5, 1.5]


@pytest.mark.parametrize(("dtype", "factor", "size"), [("float16", 1e-5, 1e3), ("float32", 1e-42, 1e30)])
def test_a_factor_that_would_underflow_the_weights_is_not_folded(predict, dtype, factor, size):
    layer = nn.Linear(64, 8, bias_attr=False).to(dtype=dtype)
    net = Net(lambda parts, x, y: parts[0](x * size) * factor**0.5 * factor**0.5, layer)
    predict(net, (4, 64), dtype=dtype, tolerance=4e-3 if dtype == "float16" else 1e-5)


def test_a_window_that_overhangs_the_padded_image(predict):
    predict(Net(lambda parts, x, y: F.relu(parts[0](x)), conv(1, 40, stride=2, padding=[1, 2, 0, 1])), (2, 1, 1, 1))


def test_another_dtype_is_named(tmp_path):
    paddle.jit.save(nn.Linear(4, 4), str(tmp_path / "net"), [paddle.static.InputSpec([None, 4])])
    with pytest.raises(ValueError, match="float64 and float32"):
        paddle.inference.create_predictor(config_for(tmp_path)).run([paddle.ones([2, 4]).astype("float64")])


def test_a_chain_of_any_length_takes_few_programs(predict):
    def chain(parts, x, y):
        for _ in range(320):
            x = paddle.tanh(x * y) - y * y
        return x

    with measuring() as moved:
        assert sum(predict(Net(chain), (8,), (8,), tolerance=1e-3).values()) < 50
    assert moved["program_builds"] + moved["program_loads"] < 12


def pooled_concatenations(axis):
    def function(parts, x, y):
        pooled = F.max_pool2d(paddle.concat([x, x * 2], axis), 3, 1, [0, 1])
        return parts[0](pooled), paddle.concat([y, y * 3], axis)

    return Net(function, conv(32 if axis == 1 else 16))


@pytest.mark.parametrize("without", [(), PASSES])
@pytest.mark.parametrize("axis", [0, 1, 2, 3])
def test_paddles_change_of_layout_spoils_no_concatenation(predict, axis, without):
    predict(pooled_concatenations(axis), y=(1, 2, 3, 4), without=without, known=False)


def test_nor_one_in_a_saved_optimised_model(tmp_path):
    net, x = pooled_concatenations(2).eval(), paddle.rand([1, 16, 5, 5])
    paddle.jit.save(net, str(tmp_path / "net"), [paddle.static.InputSpec(x.shape)] * 2)
    for switch in ("enable_save_optim_model", "use_optimized_model"):
        config = config_for(tmp_path)
        getattr(config, switch)(True)
        assert_close(paddle.inference.create_predictor(config).run([x, x])[0], net(x, x)[0].numpy(), WINOGRAD)


def test_a_saved_optimised_model_loads_in_a_new_process(tmp_path):
    net, x = block_net().eval(), paddle.ones([1, 16, 5, 5])
    paddle.jit.save(net, str(tmp_path / "net"), [paddle.static.InputSpec(x.shape)] * 2)
    config = config_for(tmp_path)
    config.enable_save_optim_model(True)
    paddle.inference.create_predictor(config)
    script = """
        import os, paddle_opencl
        os.chdir(os.environ["FOLDER"])
        config = paddle.inference.Config("./net.json", "./net.pdiparams")
        config.enable_custom_device("opencl")
        config.use_optimized_model(True)
        np.save("found", paddle.inference.create_predictor(config).run([paddle.ones([1, 16, 5, 5])] * 2)[0].numpy())
        assert paddle_opencl.stats()["launches"]["opencl_conv2d"] == 3
    """
    assert "opencl_pack_weights_pass" not in run_script(script, FOLDER=tmp_path).stderr
    assert_close(np.load(tmp_path / "found.npy"), net(x, x)[0].numpy(), WINOGRAD)


@pytest.mark.parametrize("length", [32, None])
def test_attention_that_was_saved_here_runs_on_stock_paddles_cpu(tmp_path, length):
    def attention(parts, x, y):
        few = x[:, :, :2]
        with paddle.nn.attention.sdpa_kernel(paddle.nn.attention.SDPBackend.MATH):
            plain = F.scaled_dot_product_attention(x, x, x, is_causal=True)
        return (
            F.scaled_dot_product_attention(x, few, few, is_causal=True, training=False),
            F.scaled_dot_product_attention(x, x, x, y, scale=0.2, training=False),
            F.flash_attention.flash_attention(x[:, -5:], x, x, causal=True, training=False)[0],
            plain,
        )

    inputs = [RNG.standard_normal(shape).astype("float32") for shape in [(2, 32, 4, 8), (2, 1, 32, 32)]]
    specs = [paddle.static.InputSpec(shape) for shape in [[None, length, 4, 8], [None, 1, length, length]]]
    expected = Net(attention).eval()(*map(paddle.to_tensor, inputs))
    paddle.jit.save(Net(attention).eval(), str(tmp_path / "net"), specs)
    np.savez(tmp_path / "inputs", *inputs)
    script = """
        import os
        os.chdir(os.environ["FOLDER"])
        assert paddle.get_device() == "cpu"
        np.savez("found", *paddle.jit.load("./net")(*map(paddle.to_tensor, np.load("inputs.npz").values())))
    """
    run_script(script, FOLDER=tmp_path, CUSTOM_DEVICE_ROOT=tmp_path)
    for found, wanted in zip(np.load(tmp_path / "found.npz").values(), expected):
        assert_close(found, wanted.numpy(), 1e-5)
