"""What a model does in eager mode, it does in a graph: with open sizes, writes in place, aliases and random numbers.

test_random_programs.py mixes these at random.
"""

import copy

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn
from paddle.static import InputSpec

from harness import assert_close, measuring, run_static, to_numpy
from harness.networks import Net, predictor_for


def specs(*shapes):
    return [[InputSpec(shape, name=f"x{i}") for i, shape in enumerate(shapes)]]


def static(net, *shapes):
    return paddle.jit.to_static(copy.deepcopy(net), specs(*shapes) if shapes else None, full_graph=True)


@pytest.fixture(params=["to_static", "jit.load", "predictor"])
def graph_of(request, tmp_path):
    """Makes a function of a list of tensors that returns such a list."""

    def make(net, *shapes):
        if request.param == "predictor":
            return predictor_for(copy.deepcopy(net), tmp_path, specs(*shapes)).run
        if request.param == "to_static":
            graph = static(net, *shapes)
            return lambda inputs: paddle.utils.flatten(graph(inputs))
        paddle.jit.save(copy.deepcopy(net), str(tmp_path / "net"), specs(*shapes))
        loaded = paddle.jit.load(str(tmp_path / "net"))
        return lambda inputs: paddle.utils.flatten(loaded(*inputs))

    return make


def lists(tensors):
    return [each.tolist() for each in tensors]


def means(x):
    return [x.sum(axis) / paddle.shape(x)[axis].astype("float32") for axis in (0, 1)]


def test_two_numbers_from_the_host_stay_apart(graph_of):
    graph = graph_of(Net(means), [None, None])
    for rows in (2, 2, 2, 5):
        assert lists(graph([paddle.ones([rows, 3])])) == [[1] * 3, [1] * rows]


def test_and_in_an_executor():
    assert lists(run_static(means, np.ones([2, 3], "float32"))) == [[1] * 3, [1] * 2]


def test_an_open_size_of_one_is_broadcast_and_not_overwritten(graph_of):
    graph = graph_of(Net(lambda x, y: (x.cumsum(1) + y).cumsum(0)), [None, 2], [None, 2])
    assert lists(graph([paddle.ones([1, 2]), paddle.zeros([3, 2])])) == [[[1, 2], [2, 4], [3, 6]]]


def with_cache(cache, x):
    paddle.assign(cache + x, cache)
    return x * 2


def test_a_write_that_no_output_reads_reaches_the_callers_tensor(graph_of):
    graph, cache = graph_of(Net(with_cache), [2], [2]), paddle.zeros([2])
    assert [graph([cache, paddle.ones([2])]) and cache.tolist() for _ in range(3)] == [[1, 1], [2, 2], [3, 3]]


def test_and_the_storage_of_a_view(graph_of):
    graph, whole = graph_of(Net(with_cache), [2], [2]), paddle.zeros([2, 3])
    cache, step = whole[:, 0], whole[:, 2]
    for _ in range(3):
        whole[:, 2] += 1
        graph([cache, step])
    assert whole.tolist() == [[6, 0, 3]] * 2


def test_one_tensor_may_be_two_inputs(graph_of):
    def function(a, b):
        before = b.exp()
        paddle.assign(a * 0, a)
        return before + b

    x = paddle.ones([2])
    assert_close(graph_of(Net(function), [2], [2])([x, x])[0], np.full(2, np.e))


INDEX = [1, 0]
IN_PLACE = {
    "add_": lambda x, y: x.add_(y),
    "a chain": lambda x, y: x.multiply_(y).scale_(3.0).exp_(),
    "by keyword": lambda x, y: x.subtract_(y=y),
    "a function": lambda x, y: F.softmax_(x),
    "its second argument": lambda x, y: paddle.where_(x > 1, x, y),
    "a mask": lambda x, y: x.masked_fill_(y > 1, 3.0),
    "an index": lambda x, y: x.index_add_(paddle.to_tensor(INDEX), 0, y),
    "index_put_": lambda x, y: x.index_put_((paddle.to_tensor(INDEX),), y),
    "paddle.index_put_": lambda x, y: paddle.index_put_(x, (paddle.to_tensor(INDEX),), y),
    "a new shape": lambda x, y: x.transpose_([1, 0]),
    "a new rank": lambda x, y: x.cumsum_(),
    "a new dtype": lambda x, y: x.cast_("float16"),
}


def pair(stop_gradient=True):
    rows = [[0.5, 1.25], [1.5, 0.25]], [[0.5, 0.75], [1.5, 2.0]]
    return [paddle.to_tensor(each, stop_gradient=stop_gradient) for each in rows]


@pytest.mark.parametrize("full_graph", [True, False])
@pytest.mark.parametrize("case", IN_PLACE)
def test_a_method_in_place_changes_its_tensor_and_the_gradient(case, full_graph, monkeypatch):
    monkeypatch.setenv("MIN_GRAPH_SIZE", "0")  # or the default to_static compiles no function so small
    write = IN_PLACE[case]

    def function(x, y):
        changed = x * 1
        write(changed, y)
        return changed.astype("float32").square() * y.sum()

    def outcome(function):
        inputs = pair(stop_gradient=False)
        result = function(*inputs)
        result.sum().backward()
        return [to_numpy(each) for each in (result, *(each.grad for each in inputs))]

    for found, expected in zip(outcome(paddle.jit.to_static(function, full_graph=full_graph)), outcome(function)):
        assert found.shape == expected.shape
        assert_close(found, expected, 1e-5)


class Accumulator(nn.Layer):
    def __init__(self):
        super().__init__()
        self.register_buffer("count", paddle.zeros([]))

    def forward(self, inputs):
        cache, x = inputs
        for each in [cache]:
            each.add_(x)
        if x.sum() > 0:
            cache.scale_(2.0)
        self.count.scale_(bias=1.0)
        return x * self.count


def test_and_reaches_inputs_and_buffers_from_a_list_and_a_branch(graph_of):
    graph, cache = graph_of(Accumulator(), [None], [None]), paddle.zeros([2])
    found = [lists([*graph([cache, paddle.full([2], x)]), cache]) for x in (1.0, -1.0, 0.0)]
    assert found == [[[1, 1], [2, 2]], [[-2, -2], [1, 1]], [[0, 0], [1, 1]]]


class Repeater(nn.Layer):
    def forward(self, inputs):
        cache, x = inputs
        count = paddle.zeros([])
        while count < x.sum():
            count += 1
            if count > 1:
                cache[0] = count
        return x + 1


def test_a_loop_that_only_writes_is_kept(graph_of):
    graph, cache = graph_of(Repeater(), [2], [2]), paddle.zeros([2])
    assert [graph([cache, paddle.full([2], x)]) and cache.tolist() for x in (0.5, 2.0)] == [[0, 0], [4, 0]]


def test_and_an_op_that_has_no_static_form():
    def function(x):
        x.gcd_(paddle.to_tensor([4, 9]))
        return x + 1

    assert paddle.jit.to_static(function, full_graph=True)(paddle.to_tensor([6, 6])).tolist() == [3, 4]


def test_and_a_view_under_the_default_to_static(monkeypatch):
    monkeypatch.setenv("MIN_GRAPH_SIZE", "0")  # or the default to_static compiles no function so small

    def function(x):
        doubled = x * 2
        doubled[0].add_(x[1])
        return doubled + 1

    assert paddle.jit.to_static(function)(paddle.ones([2, 2])).tolist() == [[4, 4], [3, 3]]


def test_a_gradient_that_would_miss_a_write_in_a_branch_is_refused():
    def function(x, y):
        changed = x * 1
        if y.sum() > 0:
            changed.multiply_(y)
        return changed * 2

    result = paddle.jit.to_static(function, full_graph=True)(*pair(stop_gradient=False))
    assert_close(result, to_numpy(function(*pair())))
    with pytest.raises(Exception, match="assign the result there"):
        result.sum().backward()


class Counter(nn.Layer):
    def __init__(self):
        super().__init__()
        self.register_buffer("count", paddle.zeros([2]))

    def forward(self, x):
        y = x + self.count * 10
        paddle.assign(self.count + 1, self.count)
        return y


def test_a_buffer_lasts_from_run_to_run(graph_of):
    graph = graph_of(Net(lambda counter, x: counter(x), Counter()), [2])
    assert [graph([paddle.ones([2])])[0].tolist() for _ in range(4)] == [[n, n] for n in (1, 11, 21, 31)]


def test_a_constant_that_is_written_starts_afresh(graph_of):
    def function(x):
        total = paddle.zeros([2])
        for _ in range(2):
            paddle.assign(total + x, total)
        return total

    graph = graph_of(Net(function), [2])
    assert [graph([paddle.ones([2])])[0].tolist() for _ in range(3)] == [[2, 2]] * 3


def test_a_branch_on_a_weight(graph_of):
    net = Net(lambda layer, x: paddle.static.nn.cond(layer.bias.sum() > 1, lambda: x, lambda: -x), nn.Linear(2, 2))
    assert lists(graph_of(net, [2])([paddle.ones([2])])) == [[-1, -1]]


def test_no_op_overwrites_an_input_a_weight_or_an_output(graph_of):
    def function(layer, x):
        y = x.cumsum(0)
        return (y + x).cumsum(0), y, paddle.tanh(x.detach()), paddle.tanh(layer.weight.detach()) + layer(x)

    net, x = Net(function, nn.Linear(2, 2)), paddle.ones([2, 2]).requires_grad_()
    graph, expected = graph_of(net, [2, 2]), [to_numpy(each) for each in net([x])]
    for _ in range(3):
        for found, right in zip(graph([x]), expected):
            assert_close(found, right)


def test_nor_in_an_executor():
    def build(x):
        y = x.cumsum(0)
        return y.detach(), (y + 1).cumsum(0), paddle.tanh(x.detach()).sum() * 0 + x

    assert lists(run_static(build, np.ones(2, "float32"))) == [[1, 2], [2, 5], [1, 1]]


def test_what_is_dead_is_still_overwritten():
    net, x = static(Net(lambda x: x.cumsum(0).reshape([2, 3]).cumsum(1).flatten())), paddle.ones([6])
    net([x])
    before = paddle.device.memory_allocated()
    paddle.device.reset_max_memory_allocated()
    net([x])
    assert paddle.device.max_memory_allocated() - before == 256  # one block


def test_results_outlive_later_runs_and_may_be_fed_back(graph_of):
    graph, results = graph_of(Net(lambda x: (x.flip(0) + 1, paddle.ones([1]))), [None]), []
    for length in (4, 3, 3, 3, 2):
        results.append(graph([results[-1][0][:length] if results else paddle.zeros([length])]))
        results[-1][1].scale_(2)
    assert [lists(each) for each in results] == [[[i] * n, [2]] for i, n in enumerate((4, 3, 3, 3, 2), 1)]


@pytest.mark.parametrize("same", [lambda x: x, lambda x: x[:, :1], lambda x: x.detach()])
def test_an_input_that_is_returned(graph_of, same):
    graph, x = graph_of(Net(lambda x: (x.cumsum(0), same(x))), [2, 1]), paddle.ones([2, 1])
    for _ in range(4):
        sums, x = graph([x])
        assert lists([sums, x]) == [[[1], [2]], [[1], [1]]]


@pytest.mark.parametrize("layer", [Net(lambda x: (x.cumsum(0), x)), Net(lambda x: (x.cumsum(0), x, x))])
def test_and_read_through_its_handle(layer, tmp_path):
    predictor = predictor_for(layer, tmp_path, specs([2]))
    for number in range(4):
        predictor.get_input_handle("x0").copy_from_cpu(np.full(2, number, "float32"))
        predictor.run()
        sums, *rest = (predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names())
        assert (sums.tolist(), rest[-1].tolist()) == ([number, 2 * number], [number, number])


class Previous(nn.Layer):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", paddle.zeros([2]))

    def forward(self, inputs):
        previous = self.total * 1.0
        self.total[:] = self.total + inputs[0]
        return previous, self.total * 2


def test_a_multiple_of_a_buffer_is_not_the_buffer(graph_of):
    assert lists(graph_of(Previous(), [2])([paddle.ones([2])])) == [[0, 0], [2, 2]]


@pytest.mark.parametrize("given", [lambda x: x.T.contiguous().T, lambda x: x.cpu()], ids=["strided", "on the host"])
def test_a_predictor_takes_any_tensor(given, tmp_path):
    predictor = predictor_for(Net(lambda x: x.cumsum(1)), tmp_path, specs([2, 2]))
    for _ in range(3):
        assert lists(predictor.run([given(paddle.to_tensor([[1.0, 2], [3, 4]]))])) == [[[1, 3], [3, 7]]]


def test_a_predictor_fills_the_storage_that_it_is_given(tmp_path):
    predictor, result = predictor_for(Net(lambda x: x.cumsum(0)), tmp_path, specs([2])), paddle.zeros([2])
    for number in (1, 2, 3):
        predictor.get_input_handle("x0").copy_from_cpu(np.full(2, number, "float32"))
        predictor.get_output_handle(predictor.get_output_names()[0]).share_external_data(result)
        predictor.run()
        assert result.tolist() == [number, 2 * number]


DRAWS = {
    "on the CPU": lambda x: x + paddle.rand([37, 37], device="cpu"),
    "as a factor": lambda x: paddle.scale(x, paddle.rand([1], device="cpu")),
    "for boxes": lambda x: F.fractional_max_pool2d(x, 23),
}


@pytest.mark.parametrize("name", DRAWS)
def test_each_run_draws_anew(name, graph_of):
    graph, x = graph_of(Net(DRAWS[name]), [1, 1, 37, 37]), paddle.randn([1, 1, 37, 37])
    assert len({graph([x])[0].numpy().tobytes() for _ in range(10)}) > 3


def test_saving_keeps_no_write_of_training(tmp_path):
    paddle.enable_static()
    try:
        with paddle.static.program_guard(main := paddle.static.Program(), startup := paddle.static.Program()):
            x = paddle.static.data("x", [2, 2])
            y = (linear := nn.Linear(2, 2))(x)
            paddle.optimizer.Adam().minimize(y.sum())
            paddle.assign(linear.weight * 0.5, linear.weight)
        (executor := paddle.static.Executor()).run(startup)
        paddle.static.save_inference_model(str(tmp_path / "net"), [x], [y], executor, program=main)
    finally:
        paddle.disable_static()
    saved = (tmp_path / "net.json").read_text()
    assert [name for name in (".matmul", ".adam_", "_grad", ".assign_out_") if f'{name}"' in saved] == [".matmul"]


@pytest.mark.parametrize("rows", [(1, 5), (5, 1), (5, 5)])
def test_a_fused_dropout_draws_for_its_own_shape(rows):
    net, inputs = Net(lambda x, y: F.dropout(x * 2) + y), [paddle.ones([n, 37]).requires_grad_() for n in rows]
    found = []
    for layer in (static(net, [None, 37], [None, 37]), net):
        paddle.seed(1)
        y = layer(inputs)
        found.append(lists([y, *paddle.grad(y, inputs)]))
    assert found[0] == found[1]


def test_a_fused_batch_norm_on_an_empty_batch():
    net = static(Net(lambda norm, x: F.relu(norm(x)), nn.BatchNorm2D(3)), [None, 3, 4, 4])
    with measuring() as moved:
        net([paddle.zeros([0, 3, 4, 4]).requires_grad_()]).sum().backward()
    norm = net.parts[0]
    assert "opencl_batch_norm" in moved["launches"]
    assert lists([norm._mean, norm._variance, norm.weight.grad, norm.bias.grad]) == [[0] * 3, [1] * 3, [0] * 3, [0] * 3]


def masked_attention(x, mask):
    heads = x.cumsum(0).reshape([1, 1, 3, 4])
    return F.softmax(paddle.matmul(heads, heads, transpose_y=True) + mask) @ heads


# Each gives its result and a tensor that the caller then changes, which eager mode's gradient does not read.
CHANGED_LATER = {
    "an input": lambda layer, x, mask: (paddle.tanh(x * 2 + 1), x),
    "a weight": lambda layer, x, mask: (paddle.tanh(x.cumsum(0) + layer.bias), layer.bias),
    "an output": lambda layer, x, mask: (F.sigmoid((y := x.flip(0)) * 2), y),
    "a mask": lambda layer, x, mask: (masked_attention(x, mask), mask),
}


@pytest.mark.parametrize("case", CHANGED_LATER)
def test_a_fused_gradient_is_that_of_the_values_in_the_forward_pass(case):
    def gradient(layer):
        leaf = paddle.linspace(-1, 1, 12).reshape([3, 4]).requires_grad_()
        y, changed = layer([leaf * 1, paddle.eye(3).reshape([1, 1, 3, 3])])
        with paddle.no_grad():
            changed.detach().add_(paddle.arange(changed.size, dtype="float32").reshape(changed.shape))
        y.square().sum().backward()
        return to_numpy(leaf.grad)

    net = Net(CHANGED_LATER[case], nn.Linear(4, 4))
    assert_close(gradient(static(net)), gradient(net), 1e-5)


@pytest.mark.parametrize("changed", ["input", "weight"])
def test_a_change_of_what_a_gradient_reads_is_refused_as_in_eager_mode(changed):
    net = Net(lambda layer, x: layer(x).cumsum(0).exp(), nn.Linear(2, 2))
    for layer in (static(net), net):
        x = paddle.ones([2, 2]).requires_grad_() * 1
        y = layer([x])
        with paddle.no_grad():
            {"input": x, "weight": layer.parts[0].weight}[changed].scale_(2)
        with pytest.raises(Exception, match="modified by an inplace operation"):
            y.sum().backward()


@pytest.mark.parametrize("changed", ["output", "other input"])
def test_a_change_of_what_only_another_gradient_reads_is_not(changed):
    def gradient(layer):
        z, other = (paddle.eye(4).requires_grad_() for _ in range(2))
        loss, probabilities, _ = layer([z, scaled := other * 1])
        {"output": probabilities, "other input": scaled}[changed].detach().scale_(0)
        loss.backward()
        return to_numpy(z.grad)

    net = Net(lambda z, other: (F.cross_entropy(z, paddle.arange(4)), F.softmax(z), other.square()))
    assert_close(gradient(static(net)), gradient(net), 1e-6)
