"""Fusion under `to_static`: what it fuses, what it must leave, and that results and gradients stay eager mode's."""

import copy
import random

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

import paddle_opencl
from harness import assert_close, measuring, run_script, to_numpy, to_tensor, tracing
from harness.networks import Net, unfused
from paddle_opencl import _native

CHAIN, NORM, ATTENTION, LINEAR = "opencl_chain", "opencl_batch_norm", "flash_attn", "fused_gemm_epilogue"
UNARY = {
    **{
        name: getattr(paddle, name) for name in ["abs", "assign", "ceil", "cos", "erf", "exp", "floor", "sin", "square"]
    },
    **{
        name: getattr(F, name) for name in ["elu", "gelu", "hardsigmoid", "hardswish", "hardtanh", "leaky_relu", "mish"]
    },
    **{name: getattr(F, name) for name in ["log_sigmoid", "relu", "relu6", "sigmoid", "silu", "softplus", "softsign"]},
    **{
        name: lambda x, name=name: getattr(paddle, name)(x.abs() + 1) for name in ["log", "reciprocal", "rsqrt", "sqrt"]
    },
    "swish": F.swish,
    "tanh": paddle.tanh,
    "gelu_tanh": lambda x: F.gelu(x, True),
    "clip": lambda x: x.clip(-1, 0.5),
    "scale": lambda x: paddle.scale(x, 3, 1, bias_after_scale=False),
    "dropout": lambda x: F.dropout(x, 0.25),
    "dropout_in_testing": lambda x: F.dropout(x, 0.25, training=False, mode="downscale_in_infer"),
}
BINARY = [
    paddle.add,
    paddle.subtract,
    paddle.multiply,
    paddle.maximum,
    paddle.minimum,
    lambda x, y: x / (x * x + y + 9).abs(),
]


def fused_in(net, *shapes, frozen=(), dtype="float32", known=True, full_graph=True, exact=False, floor=None):
    """Compares results, gradients and state with eager mode, and returns how often each fused op ran.

    With `exact`, eager mode runs in float64: through a whole network, two float32 runs round apart."""
    net = net if isinstance(net, nn.Layer) else Net(net)
    rng = np.random.default_rng(0)
    arrays = [(rng.integers(-14, 14, shape) / 4).astype("float32") for shape in shapes]  # these meet the kinks

    def run(layer, dtype):
        paddle.seed(1)
        inputs = [to_tensor(each).astype(dtype) for each in arrays]
        for i, each in enumerate(inputs):
            each.stop_gradient = i in frozen
        outputs = paddle.utils.flatten(layer(inputs))
        sum(
            (each * paddle.linspace(-1, 2, each.size).reshape(each.shape).astype(dtype)).sum() for each in outputs
        ).backward()
        return [*outputs, *(each.grad for each in [*inputs, *layer.parameters()]), *layer.state_dict().values()]

    specs = None if known else [[paddle.static.InputSpec([None, *shape[1:]], dtype) for shape in shapes]]
    static = paddle.jit.to_static(copy.deepcopy(net), specs, full_graph=full_graph)
    with measuring() as moved:
        found = run(static, dtype)
    for ours, expected in zip(found, run(net.astype("float64"), "float64") if exact else run(net, dtype)):
        if expected is None:
            assert ours is None or not ours.any()
        else:  # the gradient of the keys' bias is nothing but rounding
            assert_close(ours, to_numpy(expected), floor=1 if expected.abs().max() < 1e-5 else floor)
    return {name: moved["launches"][name] for name in (CHAIN, NORM, ATTENTION, LINEAR) if moved["launches"][name]}


@pytest.mark.parametrize("name", UNARY)
def test_each_step_of_a_chain(name):
    assert fused_in(lambda x, bias: UNARY[name](x + bias), [6, 37], [37]) == {CHAIN: 1}


@pytest.mark.parametrize("op", BINARY)
@pytest.mark.parametrize("other", [[4, 5, 9], [5, 1]])
def test_each_pair_in_a_chain(op, other):
    assert fused_in(lambda x, y: F.relu(op(F.relu(x), y)), [4, 5, 9], other) == {CHAIN: 1}


@pytest.mark.engine
@pytest.mark.parametrize("options", [{}, {"known": False}, {"frozen": [0]}, {"frozen": [1, 2]}, {"dtype": "float16"}])
def test_bias_dropout_and_residual(options):
    assert fused_in(lambda x, bias, y: y + F.dropout(x + bias), [6, 37], [1, 37], [6, 37], **options) == {CHAIN: 1}


@pytest.mark.parametrize(
    "reduce", [paddle.sum, paddle.mean, lambda x: x.sum(-1, keepdim=True), lambda x: x.mean([0, 2])]
)
def test_a_chain_takes_its_reduction_along(reduce):
    with measuring() as moved:
        assert fused_in(lambda x, y: reduce((x - y).square()), [4, 5, 9], [9]) == {CHAIN: 1}
    assert moved["launches"]["square"] == 1  # eager mode's


def stopped(x):
    y = x.exp()
    y.stop_gradient = True
    return y * x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (y := x.exp(), y + 1),
        lambda x: (y := x.exp()).cumsum(0) * y,
        stopped,
        lambda x: x.exp().detach() * x,
        lambda x: x.astype("float16").astype("bfloat16").astype("float32").cumsum(0),
        lambda x: x.exp().astype("int32").astype("float32") + x,
        lambda x: x.exp().max(0),
        lambda x: F.dropout(x).sum(0),
    ],
    ids=["fetched", "read_twice", "stopped", "detached", "between_narrow_floats", "integer", "max", "sum_of_dropout"],
)
def test_no_chain(function):
    assert fused_in(function, [6, 7]) == {}


@pytest.mark.engine
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_cast_in_a_chain_still_rounds(dtype):
    assert fused_in(lambda x, y: (x * 1.1).astype(dtype).astype("float32") * y, [6, 37], [37]) == {CHAIN: 1}


def test_a_dead_reader_cuts_no_chain():
    def function(x):
        y = x.exp()
        (y * 2).mean()
        return y + x

    assert fused_in(function, [6, 7]) == {CHAIN: 1}


def test_a_dead_dropout_still_draws():
    assert fused_in(lambda x: (F.dropout(x), F.dropout(x + 1))[1], [6, 7]) == {CHAIN: 1}


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: F.relu(x + y),
        lambda x, y: F.relu(x.cumsum(0) + y.cumsum(1)),
        lambda x, y: (z := x.cumsum(0), (z + y.tanh()).cumsum(1) * z)[1],
        lambda x, y: (z := x.cumsum(0), z.reshape([7, 6]).cumsum(0), z.sin().cumsum(0) @ y.T, z.reshape([42]))[1:],
    ],
    ids=["returned_twice", "shared", "unchanged", "reshaped"],
)
def test_values_that_share_storage(function):
    fused_in(function, [6, 7], [6, 7])


def test_a_reshaped_output_is_the_callers_own():
    def function(x):
        y = x.exp()
        return y.reshape([-1]), y.cumsum(0)

    x = paddle.zeros([2, 2]).requires_grad_()
    flat, sums = paddle.jit.to_static(function, full_graph=True)(x)
    flat.detach().fill_(9)
    sums.sum().backward()
    assert x.grad.tolist() == [[2, 2], [1, 1]]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_auto_cast_narrows_its_weights_together(dtype):
    paddle.seed(0)
    net = nn.TransformerEncoderLayer(16, 2, 32, 0.0, "gelu", normalize_before=True)
    x, found = paddle.rand([3, 6, 16]), []
    for layer in paddle.jit.to_static(copy.deepcopy(net), full_graph=True), net:
        with measuring() as moved:
            with paddle.amp.auto_cast(dtype=dtype):
                y = layer(x)
            y.square().sum().backward()
        found.append([moved["launches"]["opencl_casts"], y, *(each.grad for each in layer.parameters())])
    assert (found[0].pop(0), found[1].pop(0)) == (2, 0)
    for ours, expected in zip(*found):
        assert ours.dtype == expected.dtype
        assert_close(ours, to_numpy(expected), 4e-3 if dtype == "float16" else 3e-2, floor=10)


def normalized(activation, **options):
    return Net(lambda norm, x: activation(norm(x)), nn.BatchNorm2D(5, momentum=0.75, **options))


@pytest.mark.engine
@pytest.mark.parametrize("name", ["relu", "hardswish", "leaky_relu"])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_batch_norm_takes_its_activation_along(name, layout):
    assert fused_in(normalized(UNARY[name], data_format=layout), [3, 5, 7, 5], known=False) == {NORM: 1}


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: normalized(F.relu, use_global_stats=True), [3, 5, 4, 4]),
        (lambda: normalized(lambda y: F.relu(y).cumsum(0) * y), [3, 5, 4, 4]),
        (lambda: Net(lambda norm, x: F.relu(norm(F.relu(norm(x)))), nn.BatchNorm2D(5)), [3, 5, 4, 4]),
    ],
    ids=["frozen", "read_twice", "shared"],
)
def test_no_batch_norm(make, shape):
    assert NORM not in fused_in(make(), shape)


def residual_blocks(activation, layout):
    def function(first, second, x, y):
        z = activation(first(x) + y)
        return activation(z + second(z.cumsum(0)))

    return Net(function, *(nn.BatchNorm2D(5, data_format=layout) for _ in range(2)))


@pytest.mark.engine
@pytest.mark.parametrize("activation", [F.relu, F.leaky_relu, lambda x: x], ids=["relu", "leaky_relu", "none"])
@pytest.mark.parametrize(("layout", "frozen"), [("NCHW", []), ("NHWC", [1])])
def test_batch_norm_takes_a_residual_along(activation, layout, frozen):
    with measuring() as moved:
        assert fused_in(residual_blocks(activation, layout), *[[3, 5, 7, 5]] * 2, frozen=frozen) == {NORM: 2}
    assert "add_n" not in moved["launches"]


@pytest.mark.parametrize(("other", "known"), [([1, 5, 4, 4], True), ([5, 1, 1], True), ([3, 5, 4, 4], False)])
def test_no_residual_that_may_broadcast(other, known):
    net = Net(lambda norm, x, y: F.relu(norm(x) + y), nn.BatchNorm2D(5))
    assert fused_in(net, [3, 5, 4, 4], other, known=known) == {CHAIN: 1}


def test_no_residual_of_the_norm_itself():
    assert NORM not in fused_in(normalized(lambda y: F.relu(y + y)), [3, 5, 4, 4])


def attend(q, k, v, mask=None, axis=-1, dropout=0.0):
    scores = paddle.matmul(q, k, transpose_y=True) * 0.1
    return F.dropout(F.softmax(scores if mask is None else scores + mask, axis), dropout) @ v


HEADS = [[2, 3, 5, 8], [2, 3, 7, 8], [2, 3, 7, 8]]


@pytest.mark.parametrize("mask", [[], [[2, 1, 1, 7]], [[1, 3, 5, 7]]])
def test_attention(mask):
    assert fused_in(attend, *HEADS, *mask, frozen=[3]) == {ATTENTION: 1}


@pytest.mark.engine
def test_attention_with_dropout_fuses_on_a_gpu():
    on_gpu = next(each.kernel_style for each in _native.devices() if each.visible_as == 0) == "gpu"
    assert (ATTENTION in fused_in(lambda *all: attend(*all, dropout=0.25), *HEADS)) == on_gpu


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (attend, [*HEADS, [2, 1, 1, 7]]),
        (lambda *all: attend(*all, axis=2), HEADS),
        (attend, [HEADS[0], [1, 3, 7, 8], [1, 3, 7, 8]]),
        (lambda q, k, v: (p := F.softmax(q @ k.transpose([0, 1, 3, 2])), p @ v), HEADS),
    ],
    ids=["learned_mask", "other_axis", "broadcast_keys", "weights_fetched"],
)
def test_no_attention(function, shapes):
    assert ATTENTION not in fused_in(function, *shapes)


@pytest.mark.parametrize("frozen", [[], [0], [1, 2]])
def test_linear(frozen):
    assert fused_in(lambda x, w, b: x @ w + b, [2, 3, 8], [8, 5], [5], frozen=frozen) == {LINEAR: 1}


@pytest.mark.parametrize("shapes", [[[3, 8], [8, 5], [3, 5]], [[3, 8], [8, 1], [5]], [[2, 3, 8], [2, 8, 5], [5]]])
def test_no_linear(shapes):
    assert fused_in(lambda x, w, b: x @ w + b, *shapes) == {}


def everything():
    layers = nn.BatchNorm1D(6), nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", attn_dropout=0.0)
    return Net(lambda norm, encoder, x: encoder(F.relu(norm(x))), *layers)


@pytest.mark.parametrize(
    ("off", "op"), [("attention", ATTENTION), ("batch_norm", NORM), ("elementwise", CHAIN), ("linear", LINEAR)]
)
def test_each_fusion_can_be_turned_off(off, op):
    paddle_opencl.fusions.remove(off)
    try:
        assert fused_in(everything(), [3, 6, 16], exact=True).keys() == {CHAIN, NORM, ATTENTION, LINEAR} - {op}
    finally:
        paddle_opencl.fusions.add(off)


def test_without_a_full_graph():
    layer = Net(lambda encoder, x: encoder(x), nn.TransformerEncoderLayer(16, 2, 32, attn_dropout=0.0))
    assert fused_in(layer, [3, 6, 16], full_graph=False).keys() == {CHAIN, ATTENTION, LINEAR}


def test_a_gradient_inside_the_function():
    def function(x, w):
        return (paddle.grad((x * w).tanh().sum(), x, create_graph=True)[0] + 1).square()

    assert CHAIN in fused_in(function, [4, 5], [4, 5])


def test_saving_and_other_devices_get_the_plain_program(tmp_path):
    net, x = paddle.jit.to_static(Net(lambda x: F.relu(x * x - 1)), full_graph=True), paddle.full([3], 2.0)
    assert net([x]).tolist() == [3] * 3
    paddle.jit.save(net, str(tmp_path / "net"))
    assert "opencl_" not in (tmp_path / "net.json").read_text()
    paddle.set_device("cpu")
    with measuring() as moved:
        assert net([x.cpu()]).tolist() == [3] * 3
    assert CHAIN not in moved["launches"]


def test_neither_pass_waits_for_the_device():
    """A wait would raise the bad index."""
    net = paddle.jit.to_static(Net(lambda table, words: table(words).tanh(), nn.Embedding(4, 3)), full_graph=True)
    good, bad = paddle.to_tensor([1, 2]), paddle.to_tensor([1, 9])
    expected = net([good]).numpy()
    y = net([bad])
    y.backward()
    with pytest.raises(IndexError, match="9"):
        y.numpy()
    np.testing.assert_array_equal(net([good]).numpy(), expected)


def test_a_run_on_the_cpu_leaves_the_next_wait_alone():
    net = paddle.jit.to_static(Net(lambda x: x * x + 1), full_graph=True)
    net([paddle.ones([3])])
    paddle.gather(paddle.ones([3]), paddle.to_tensor([9]))
    stream = paddle.device.current_stream()
    paddle.set_device("cpu")
    net([paddle.ones([3])])
    with pytest.raises(IndexError, match="9"):
        stream.synchronize()


def test_fusing_registers_its_ops_once():
    script = """
        paddle.set_device("opencl")
        layer = paddle.nn.Sequential(paddle.nn.Tanh(), paddle.nn.ReLU())
        paddle.jit.to_static(layer, full_graph=True)(paddle.ones([3]))
    """
    assert "already registered" not in run_script(script).stderr


def test_an_encoder_takes_a_quarter_fewer_launches_and_no_more_memory():
    def cost(wrap):
        net, x = (
            wrap(nn.TransformerEncoderLayer(64, 4, 256, activation="gelu", attn_dropout=0.0)),
            paddle.randn([4, 64, 64]),
        )
        net(x).sum().backward()
        net.clear_gradients(False)
        before = paddle.device.memory_allocated()
        with tracing() as started:
            y = net(x)
            kept = paddle.device.memory_allocated() - before
            y.backward()
        return sum(started.values()), kept

    launches, memory = cost(lambda layer: paddle.jit.to_static(layer, full_graph=True))
    with unfused():
        eager_launches, eager_memory = cost(lambda net: net)
    assert launches <= eager_launches * 3 / 4
    assert memory <= eager_memory


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.full] * (seed >= 6)) for seed in range(60)])
def test_random_programs(seed):
    names = ["abs", "relu", "tanh", "sigmoid", "hardswish", "clip", "scale", "silu", "sin", "sqrt"]

    def program(*inputs):
        draw, values = random.Random(seed), list(inputs)
        for _ in range(12):
            x, y = draw.choice(values[-2:]), draw.choice(values)
            steps = [
                lambda x=x: UNARY[draw.choice(names)](x),
                lambda x=x, y=y: draw.choice(BINARY)(x, y),
                lambda x=x: x.mean(draw.randrange(3), keepdim=True),
                lambda x=x: x.flip(2),
                lambda x=x: x.detach(),
            ]
            values.append(draw.choices(steps, [8, 8, 2, 1, 1])[0]())
        return values[-1] + inputs[0], draw.choice(values[4:-1]) * inputs[1]

    fused = fused_in(program, [4, 4, 9], [1, 4, 1], [4, 4, 9], frozen=[seed % 7] * (seed % 7 > 0))
    assert CHAIN in fused or seed in (19, 32, 47)  # whose steps are detached, read twice or never read


DETACHED = {
    "once": lambda x: (y := x.cumsum(0), kept := y.detach(), (y + 1).cumsum(0) * kept)[-1],
    "twice": lambda x: (y := x.cumsum(0).detach(), kept := y.detach(), (y + 1).cumsum(0) * kept * x)[-1],
    "beside_a_clone": lambda x: (y := x.cumsum(0), kept := y.detach(), (y.clone() + 1).cumsum(0) * kept * y)[-1],
    "computed_again": lambda x: (kept := x.cumsum(0).detach(), (x.cumsum(0) + 1).cumsum(0) * kept)[-1],
}


@pytest.mark.parametrize("case", DETACHED)
def test_a_detached_value_outlives_its_source(case, tmp_path):
    net, x = Net(DETACHED[case]), paddle.randn([6, 7])
    fused_in(net, [6, 7])
    paddle.jit.save(copy.deepcopy(net), str(tmp_path / "net"), [[paddle.static.InputSpec([6, 7])]])
    config = paddle.inference.Config(str(tmp_path / "net.json"), "")
    config.enable_custom_device("opencl")
    config.disable_glog_info()
    assert_close(paddle.inference.create_predictor(config).run([x])[0], to_numpy(net([x])))


@pytest.mark.quick
def test_a_write_to_a_detached_value_reaches_its_source():
    def function(x):
        y = x.cumsum(0)
        paddle.assign(x, y.detach())
        return y * 2

    x = paddle.randn([6, 7])
    assert_close(paddle.jit.to_static(Net(function), full_graph=True)([x]), 2 * to_numpy(x))


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.full] * (seed >= 8)) for seed in range(200)])
def test_random_residual_networks(seed):
    """Values are shared, reshaped, returned or left unread, so that storage and gradients meet in many ways."""
    steps = {
        "block": lambda norm, a, b: F.silu(norm(a) + b),
        "residual": lambda norm, a, b: b + norm(a),
        "norm": lambda norm, a, b: norm(a).tanh(),
        "add": lambda norm, a, b: a + b,
        "chain": lambda norm, a, b: a.tanh() + b,
        "cumsum": lambda norm, a, b: a.cumsum(1) / 3,
        "reshape": lambda norm, a, b: a.reshape([6, 20]).flip(0).reshape(a.shape),
        "alias": lambda norm, a, b: a.reshape([-1]).reshape(a.shape),
        "cast": lambda norm, a, b: a.astype("float64").astype(a.dtype) + b.detach(),
    }
    draw = random.Random(seed)
    plan = [
        (draw.choice(list(steps)), draw.choice([count - 1, draw.randrange(count)]), draw.randrange(count))
        for count in range(2, draw.randint(5, 10))
    ]
    returned = [-1, *draw.sample(range(2, len(plan) + 1), draw.randrange(3))]

    def function(*arguments):
        *norms, x, y = arguments
        values = [x, y]
        for norm, (name, a, b) in zip(norms, plan):
            values.append(steps[name](norm, values[a], values[b]))
        return [values[i] * 1 if i > 0 and plan[i - 2][0] == "alias" else values[i] for i in returned] + [x * y]

    net = Net(function, *(nn.BatchNorm2D(5) for _ in plan))
    # A norm's gradients are sums of terms near 1 that mostly cancel, so they round as those terms do.
    fused_in(net, [3, 5, 2, 4], [3, 5, 2, 4], frozen=draw.choice([[], [], [1]]), exact=True, floor=1)


def test_a_process_may_first_read_back_under_the_default_to_static(tmp_path):
    (tmp_path / "branching.py").write_text("def double(x):\n    return x * 2 if x.sum().numpy() > 0 else x\n")
    script = "from branching import double\nassert paddle.jit.to_static(double)(paddle.ones([2])).tolist() == [2, 2]"
    run_script(script, PYTHONPATH=tmp_path)
