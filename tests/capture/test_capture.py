"""`CUDAGraph`: a replay gives the bits of eager mode."""

import gc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn, optimizer
from paddle.amp.auto_cast import amp_global_state
from paddle.device.cuda.graphs import CUDAGraph
from paddle.distributed.fleet.utils import recompute

from harness import assert_same, measuring, run_script, to_numpy


def captured(step, **options):
    """The graph, and what the step returned."""
    graph = CUDAGraph(**options)
    graph.capture_begin()
    result = step()
    graph.capture_end()
    return graph, result


@pytest.mark.engine
@pytest.mark.parametrize("mode", ["global", "thread_local", "relaxed"])
def test_work_runs_at_each_replay_and_not_before(mode):
    x, total = paddle.ones([5]), paddle.zeros([5])
    graph, doubled = captured(
        lambda: total.add_(x * paddle.to_tensor(np.arange(5, dtype="float32"))).clone() * 2, mode=mode
    )
    assert total.tolist() == [0] * 5
    graph.replay()
    x.fill_(3)
    with measuring() as moved:
        graph.replay()
    assert doubled.tolist() == [0, 8, 16, 24, 32]
    assert (moved["launches"]["multiply"], moved["bytes_to_device"]) == (1, 0)


def test_an_empty_graph():
    graph, _ = captured(lambda: None)
    with measuring() as moved:
        graph.replay()
    assert not moved["launches"]


class Net(nn.Layer):
    def __init__(self, recomputes=False):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv1D(4, 16, 3, padding=1), nn.BatchNorm1D(16), nn.ReLU())
        self.encoder, self.head, self.recomputes = nn.TransformerEncoderLayer(16, 2, 32), nn.Linear(16, 3), recomputes

    def forward(self, x):
        x = self.stem(x).transpose([0, 2, 1])
        x = recompute(self.encoder, x) if self.recomputes else self.encoder(x)
        return self.head(F.scaled_dot_product_attention(*[x.unsqueeze(2)] * 3, dropout_p=0.2).mean([1, 2]))


def train(replays, make_optimizer, amp=None, make_net=Net, keep_gradients=True, spoiled=()):
    """The losses of eight steps, of which all but the first and the fifth may be replays, and all the state."""
    paddle.seed(0)
    net, rate = make_net(), optimizer.lr.ExponentialDecay(0.01, 0.9)
    updater = make_optimizer(rate, parameters=net.parameters())
    scaler = paddle.amp.GradScaler(bool(amp), 64, incr_every_n_steps=2, decr_every_n_nan_or_inf=1)
    x, labels, weight = paddle.zeros([6, 4, 8]), paddle.arange(6) % 3, paddle.ones([])

    def step():
        with paddle.amp.auto_cast(bool(amp)):
            loss = F.cross_entropy(net(x), labels)
        scaler.scale(loss * weight).backward()
        scaler.step(updater)
        scaler.update()
        updater.clear_grad(keep_gradients)
        return loss

    losses = []
    for i in range(8):
        x.normal_()
        weight.fill_(np.inf if i in spoiled else 1)
        if replays and i == 1:
            graph, loss = captured(step)
        losses.append((graph.replay() or loss if replays and i not in (0, 4) else step()).item())
        rate.step()
    state = [*net.state_dict().values(), *(each for each in updater.state_dict().values() if paddle.is_tensor(each))]
    return losses, [to_numpy(each).tolist() for each in state], str(scaler.state_dict())


@pytest.mark.parametrize(
    "name", ["SGD", "Momentum", "Adam", "AdamW", "Lamb", "RMSProp", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam"]
)
def test_training(name):
    assert train(True, getattr(optimizer, name)) == train(False, getattr(optimizer, name))


def clipped(rate, parameters):
    return optimizer.AdamW(rate, parameters=parameters, grad_clip=nn.ClipGradByGlobalNorm(0.5))


@pytest.mark.parametrize(
    "options",
    [
        {"amp": True, "spoiled": (2, 6)},
        {"keep_gradients": False},
        {"make_net": lambda: Net(recomputes=True)},
        {"make_net": lambda: paddle.jit.to_static(Net(), full_graph=True)},
    ],
    ids=["overflow", "freed_gradients", "recompute", "to_static"],
)
def test_ways_of_training(options):
    assert train(True, clipped, **options) == train(False, clipped, **options)


def in_groups(make_optimizer):
    return lambda rate, parameters: make_optimizer(rate, parameters=[{"params": parameters[i::3]} for i in range(3)])


@pytest.mark.parametrize("name", ["AdamW", "Momentum"])
def test_an_overflow_skips_every_group_of_parameters(name):
    options = {"make_optimizer": in_groups(getattr(optimizer, name)), "amp": True, "spoiled": (2, 6)}
    assert train(True, **options) == train(False, **options)


BEFORE_THE_CAPTURE = {
    "none": lambda x: None,
    "cleared": lambda x: ((x * 5).sum().backward(), x.clear_gradient()),
    "freed": lambda x: ((x * 5).sum().backward(), x.clear_gradient(False)),
    "pending": lambda x: (x * 5).sum().backward(),
}


@pytest.mark.parametrize("length", [3, 70_000])
@pytest.mark.parametrize("before", BEFORE_THE_CAPTURE)
def test_gradients_add_up_as_in_eager_mode(before, length):
    def gradients(replays):
        x, seen = paddle.ones([length]).requires_grad_(), []
        BEFORE_THE_CAPTURE[before](x)
        if replays:  # with x as nothing but a local variable
            graph = CUDAGraph()
            graph.capture_begin()
            (x * 2).sum().backward()
            graph.capture_end()
        for action in "rrcrerfrcercr":
            if action in "cf":
                x.clear_gradient(action == "c")
            else:
                graph.replay() if replays and action == "r" else (x * 2).sum().backward()
                seen.append(set(x.grad.tolist()))
        return seen

    assert gradients(True) == gradients(False)


@pytest.mark.parametrize("clear", [lambda x: x.clear_gradient(), lambda x: x.clear_gradient(False)])
def test_gradients_that_the_step_clears_or_makes_anew_do_not(clear):
    weight, x = paddle.ones([3]).requires_grad_(), paddle.ones([3])

    def step():
        clear(weight)
        fresh = x.detach().requires_grad_()
        (weight * fresh * 2).sum().backward()
        return fresh

    graph, fresh = captured(step)
    for _ in range(3):
        graph.replay()
    assert (weight.grad.tolist(), fresh.grad.tolist()) == ([2] * 3, [2] * 3)


@pytest.mark.parametrize("keep_gradients", [True, False])
def test_batches_accumulate_in_one_graph_and_update_in_another(keep_gradients):
    def weights(replays):
        paddle.seed(0)
        net, x = nn.Linear(4, 2), paddle.zeros([3, 4])
        updater = optimizer.Momentum(0.1, parameters=net.parameters())
        eager = [lambda: net(x).square().sum().backward(), lambda: updater.step() or updater.clear_grad(keep_gradients)]
        eager[0](), eager[1]()
        accumulate, update = [captured(each)[0].replay for each in eager] if replays else eager
        for step in (
            accumulate,
            accumulate,
            update,
            eager[0],
            update,
            eager[0],
            accumulate,
            eager[1],
            accumulate,
            update,
        ):
            x.normal_()
            step()
        return net.weight.tolist()

    assert weights(True) == weights(False)


def weight_of_one():
    return paddle.create_parameter([1], "float32", default_initializer=nn.initializer.Constant(1))


def two_heads(once_captured):
    heads = [weight_of_one(), weight_of_one()]
    updater = optimizer.Momentum(0.1, parameters=heads)
    steps = [lambda head=head: ((head * 2).backward(), updater.step(), updater.clear_grad(False)) for head in heads]
    for step in steps:
        step()
    for step in [once_captured(step) for step in steps] * 3:
        step()
    return paddle.concat(heads)


def master_gradients(once_captured, keep_gradients):
    net = nn.Sequential(nn.Linear(4, 300), nn.Linear(300, 300))
    net, updater = paddle.amp.decorate(net, optimizer.AdamW(0.1, parameters=net.parameters()), "O2", master_grad=True)

    def step():
        with paddle.amp.auto_cast(level="O2"):
            loss = net(paddle.ones([2, 4])).astype("float32").mean()
        loss.backward()
        updater.step()
        updater.clear_grad(keep_gradients)

    try:
        step()
        for each in [once_captured(step)] * 3:
            each()
    finally:
        amp_global_state().use_master_grad = False  # Paddle never resets it
    return paddle.concat([each.flatten() for each in net.parameters()])


def a_scale_that_changes_outside(once_captured):
    weight, scaler = weight_of_one(), paddle.amp.GradScaler(init_loss_scaling=8, incr_every_n_steps=1)
    updater, backward = optimizer.SGD(1.0, parameters=[weight]), once_captured(lambda: scaler.scale(weight).backward())
    for _ in range(4):
        backward()
        scaler.step(updater)
        scaler.update()
        updater.clear_grad()
    return weight


def an_update_by_hand(once_captured):
    (weight := weight_of_one()).square().backward()
    update = once_captured(lambda: weight.detach().subtract_(weight.grad))
    for factor in (2, 3, 4):
        update()
        weight.clear_gradient()
        (weight * factor).backward()
    return weight


def a_leaf_from_inside(once_captured):
    x = paddle.ones([1])
    for step in [once_captured(lambda: (x.requires_grad_() * 2).backward())] * 3:
        step()
    return x.grad


@pytest.mark.parametrize(
    "loop",
    [
        two_heads,
        partial(master_gradients, keep_gradients=True),
        partial(master_gradients, keep_gradients=False),
        a_scale_that_changes_outside,
        an_update_by_hand,
        a_leaf_from_inside,
    ],
)
def test_part_of_a_loop_may_be_a_graph(loop):
    paddle.seed(0)
    expected = to_numpy(loop(lambda step: step))
    paddle.seed(0)
    assert_same(loop(lambda step: captured(step)[0].replay), expected)


def test_a_capture_leaves_the_callers_variables():
    x = paddle.ones([1])
    variables = locals()
    captured(lambda: x + 1)
    assert variables["x"] is x


def test_the_rate_may_be_set_after_the_capture():
    weight = nn.Parameter(paddle.zeros([1]))
    updater = optimizer.SGD(1.0, [weight])

    def step():
        weight.sum().backward()
        updater.step()
        updater.clear_grad()

    step()
    graph, rate, seen = captured(step)[0], optimizer.lr.ExponentialDecay(8, 0.5), []
    for change in (lambda: updater.set_lr(2), lambda: updater.set_lr_scheduler(rate), rate.step):
        change()
        seen.append(graph.replay() or weight.item())
    assert seen == [-3, -11, -15]


def test_replays_draw_what_eager_mode_would():
    def draw():
        boxes = F.fractional_max_pool2d(paddle.arange(256.0).reshape([1, 1, 16, 16]), 3).flatten()
        return paddle.stack([paddle.rand([9]), paddle.randn([9]), paddle.randperm(9).astype("float32"), boxes])

    graph, drawn = captured(draw)
    paddle.seed(3)
    replayed = [graph.replay() or drawn.tolist() for _ in range(2)] + [draw().tolist()]
    paddle.seed(3)
    assert replayed == [draw().tolist() for _ in range(3)]


def test_a_graph_keeps_its_memory():
    held = [paddle.full([1000], 2.0)]
    graph, result = captured(lambda: (held[0] + 1) * 2 + held[0])
    held.clear()
    gc.collect()
    paddle.device.empty_cache()
    others = [paddle.full([1000], -1.0) for _ in range(50)]
    graph.replay()
    graph.reset()
    assert (set(result.tolist()), set(paddle.concat(others).tolist())) == ({8}, {-1})


COPIES = {
    "into": lambda held, kept: held[0].copy_(kept, False) is None,
    "from": lambda held, kept: kept.copy_(held[0], False) is None,
    "set_value": lambda held, kept: held[0].set_value(np.ones(64, "float32")),
    "to_tensor": lambda held, kept: paddle.to_tensor(np.ones(64, "float32")) is None,
}


@pytest.mark.parametrize("name", COPIES)
def test_and_that_of_paddles_own_copies(name):
    held, kept = [paddle.full([64], 3.0)], paddle.full([64], 3.0)
    graph, _ = captured(lambda: COPIES[name](held, kept))
    held.clear()
    others = [paddle.full([64], -1.0) for _ in range(500)]
    graph.replay()
    assert (set(kept.tolist()), set(paddle.concat(others).tolist())) == ({3}, {-1})


def test_a_graph_uses_its_memory_again_within_a_step():
    def step():
        y = paddle.ones([1 << 16])
        for _ in range(40):
            y = y.flip(0)

    before = paddle.device.memory_reserved()
    graph, _ = captured(step)
    assert paddle.device.memory_reserved() - before <= 4 << 18
    graph.reset()


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (lambda x: x.sum().item(), "a read-back"),
        (paddle.nonzero, "a read-back in nonzero"),
        (lambda x: x[x > 0], "a read-back in"),
        (lambda x: paddle.linalg.eigvals(x.diag()), "eigvals"),
        (lambda x: (paddle.rand([1]), paddle.seed(777), paddle.rand([1])), "a change of seed in uniform"),
        (lambda x: x + paddle.rand([3], device="cpu").to("opencl"), "the CPU has drawn"),
        (lambda x: optimizer.Adam(parameters=[nn.Parameter(x)]).step(), "first step"),
    ],
)
@pytest.mark.parametrize("ended", [False, True])
def test_what_a_graph_cannot_hold_raises_and_nothing_is_lost(work, cause, ended):
    paddle.set_flags({"FLAGS_enable_api_kernel_fallback": True})
    x, graph = paddle.ones([3]), CUDAGraph()
    graph.capture_begin()
    y = x + 1
    with pytest.raises((NotImplementedError, ValueError), match=f"cannot hold .*{cause}|{cause}.*cannot hold"):
        work(y)
    assert (y * 2).tolist() == [4] * 3
    if ended:
        graph.capture_end()
        with pytest.raises(ValueError, match="cannot be replayed"):
            graph.replay()
    graph, z = captured(lambda: y + 1)
    graph.replay()
    assert z.tolist() == [3] * 3


def test_a_replay_reports_a_bad_index():
    x, index = paddle.arange(4.0), paddle.to_tensor([1])
    graph, picked = captured(lambda: paddle.gather(x, index))
    index.fill_(9)
    graph.replay()
    with pytest.raises(IndexError, match=r"\[gather\] index 9"):
        picked.item()
    index.fill_(2)
    graph.replay()
    assert picked.item() == 2


def test_threads_replay_while_another_captures():
    shared = paddle.zeros([64])
    counts = [paddle.zeros([64]) for _ in range(3)]
    common = captured(lambda: paddle.assign(shared + 1, shared))[0]
    graphs = [captured(lambda x=x: paddle.assign(x * 1 + 2, x))[0] for x in counts]

    def work(graph):
        paddle.set_device("opencl")
        for _ in range(100):
            graph.replay()
            common.replay()
        return (paddle.ones([4]) * 99).tolist()

    with ThreadPoolExecutor(3) as pool:
        pending = pool.map(work, graphs)
        late, result = captured(lambda: (list(pending), shared * 2))
    late.replay()
    assert result[0] == [[99] * 4] * 3
    assert_same(to_numpy(paddle.stack([*counts, result[1]])), np.float32([[200] * 64] * 3 + [[600] * 64]))


def test_the_cpu_outlives_a_graph_in_which_it_first_worked():
    script = """
        from paddle.device.cuda.graphs import CUDAGraph
        graph = CUDAGraph()
        graph.capture_begin()
        paddle.ones([1], device="cpu") + 1
        graph.capture_end()
        graph.reset()
        print(sum(paddle.ones([n], device="cpu").sum().item() for n in range(100)))
    """
    assert run_script(script).stdout.split() == ["4950.0"]


def test_2000_replays_leave_memory_flat():
    body = """
        import paddle_opencl
        from paddle.device.cuda.graphs import CUDAGraph
        paddle.set_device("opencl")
        net = paddle.nn.Sequential(paddle.nn.Linear(8, 8), paddle.nn.Dropout(), paddle.nn.Linear(8, 8))
        adam, graph = paddle.optimizer.Adam(parameters=net.parameters()), CUDAGraph()
        def step():
            net(paddle.to_tensor(np.ones([4, 8], "float32"))).square().mean().backward()
            adam.step()
            adam.clear_grad()
        step(); graph.capture_begin(); step(); graph.capture_end()
        for count in (500, 2000):
            for _ in range(count):
                graph.replay()
            paddle.device.synchronize()
            print(paddle.device.memory_reserved(), open("/proc/self/statm").read().split()[1])
    """
    device, host, device_after, host_after = map(int, run_script(body).stdout.split())
    assert device_after == device
    assert host_after - host < 256  # pages


def test_a_graph_can_be_drawn(tmp_path):
    x = paddle.ones([3])
    captured(lambda: x.exp().sum())[0].print_to_dot_files(str(tmp_path))
    assert "0 -> 1" in next(tmp_path.iterdir()).read_text()


def test_a_graph_may_end_while_it_is_profiled():
    script = """
        from paddle.device.cuda.graphs import CUDAGraph
        x = paddle.ones([4])
        with paddle.profiler.Profiler(on_trace_ready=lambda _: print("traced")):
            graph = CUDAGraph()
            graph.capture_begin()
            y = x + x
            graph.capture_end()
            graph.replay()
            assert y.tolist() == [2] * 4
            graph.reset()
    """
    assert run_script(script, MALLOC_PERTURB_=85).stdout == "traced\n"
