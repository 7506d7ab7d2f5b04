"""Random programs, and every way to run one.

A program's values are matrices that broadcast to [rows, COLUMNS]. It draws from few ops, so that few kernels are built.
"""

import random
from contextlib import ExitStack, contextmanager

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn, static
from paddle.device.cuda.graphs import CUDAGraph

COLUMNS = 4
INPUTS = ("x", "y", "index")


def is_old(x):
    return isinstance(x, static.Variable) and not isinstance(x, paddle.Tensor)


def either_ir(function, kind, slots=("X",), **attributes):
    """Paddle 3.3 can no longer build some ops in the old IR, in which models of Paddle 2 have them."""

    def call(*tensors):
        if not is_old(tensors[0]):
            return function(*tensors)
        block = static.default_main_program().current_block()
        out = block.create_var(name=paddle.utils.unique_name.generate(kind), dtype=tensors[0].dtype)
        block.append_op(type=kind, inputs=dict(zip(slots, tensors)), outputs={"Out": out}, attrs=attributes)
        return out

    return call


tanh = either_ir(paddle.tanh, "tanh")
detach = either_ir(lambda x: x.detach(), "share_data")
matmul = either_ir(paddle.matmul, "matmul_v2", ("X", "Y"))


def total(x, *axes):
    return either_ir(lambda x: x.sum(axes, keepdim=True), "reduce_sum", dim=axes, keep_dim=True)(x)


def size(x, axis):
    return paddle.shape(x)[axis].astype("float32")


def rotated(x, axis):
    x, half = x + 1, paddle.shape(x)[axis] // 2  # Paddle refuses to write what has views
    parts = [paddle.slice(x, [axis], [half], [99]), paddle.slice(x, [axis], [0], [half])]
    return paddle.concat(parts, axis)


def row_at(x, index):
    start = index % paddle.shape(x)[0].astype("int64")
    return paddle.assign(x.cumsum(1)[start : start + 1])


def refolded(x):
    rows, columns = paddle.shape(x)[0], paddle.shape(x)[1]
    return paddle.assign(x.cumsum(0).reshape([columns, rows]).flip(0).reshape([rows, columns]))


def widened(x):
    return x + paddle.zeros([COLUMNS])


def written(target, value):
    paddle.assign(value, target)
    return paddle.assign(target)


def with_column(target, value):
    if is_old(target):
        return written(target, static.setitem(target, (slice(None), slice(1)), value))
    target[:, :1] = value
    return paddle.assign(target)


def chosen(a, b):
    return static.nn.cond(b.mean() > 0.01, lambda: tanh(a), lambda: a * 2)


def looped(x, index):
    start = [paddle.zeros([], "int64"), x]
    return paddle.assign(static.nn.while_loop(lambda i, x: i < index % 3, lambda i, x: (i + 1, tanh(x)), start)[1])


# Each takes two earlier values, an axis, and the program's weights and inputs by name.
STEPS = {
    "tanh": lambda a, b, axis, named: tanh(a),
    "relu": lambda a, b, axis, named: F.relu(a - 0.03),  # no sum of the inputs meets that kink
    "add": lambda a, b, axis, named: a + b,
    "multiply": lambda a, b, axis, named: a * b,
    "cumsum": lambda a, b, axis, named: a.cumsum(axis),
    "mean by size": lambda a, b, axis, named: total(a, axis) / size(a, axis),
    "two sizes": lambda a, b, axis, named: (a + size(b, axis)).cumsum(1) / size(b, 1 - axis),
    "rotate by size": lambda a, b, axis, named: rotated(a, axis),
    "reshape by size": lambda a, b, axis, named: refolded(a),
    "row by tensor": lambda a, b, axis, named: row_at(a, named["index"]),
    "linear": lambda a, b, axis, named: matmul(widened(a), named["matrix"]) + named["bias"],
    "constant": lambda a, b, axis, named: paddle.full([1, COLUMNS], 0.5),
    "choose": lambda a, b, axis, named: chosen(a, b),
    "clone": lambda a, b, axis, named: paddle.assign(a),
    "detach": lambda a, b, axis, named: detach(a),
}
WRITES = {
    "overwrite": lambda a, b, axis, named: written(a, a.flip(axis) + b.mean()),
    "accumulate": lambda a, b, axis, named: written(a, a + 1),
    "set a column": lambda a, b, axis, named: with_column(a, b.mean()),
    "loop": lambda a, b, axis, named: looped(paddle.assign(a), named["index"]),  # Paddle's gradient of one fails
}


class Program(nn.Layer):
    """It either writes in place, into inputs and its state too, or has gradients."""

    def __init__(self, seed):
        super().__init__()
        draw, rng = random.Random(seed), np.random.default_rng(seed)
        self.writes = draw.random() < 0.5
        self.arrays = {
            name: rng.uniform(-1, 1, shape).astype("float32")
            for name, shape in {"matrix": [COLUMNS] * 2, "bias": [COLUMNS], "row": [1, COLUMNS]}.items()
        }
        for name, array in self.arrays.items():
            setattr(self, name, nn.Parameter(paddle.to_tensor(array), requires_grad=not self.writes))
        self.shapes = [[draw.choice([None, None, 3]), draw.choice([None, COLUMNS])] for _ in range(2)]
        self.shapes[0][0] = self.shapes[1][0]
        # Each call's inputs. Shapes come again, so that predictors replay them, and an open size may be 1.
        sizes = [[[1 if n is None and draw.random() < 0.3 else full for n, full in zip(shape, [rows, COLUMNS])]
                  for shape in self.shapes] for rows in (3, self.shapes[0][0] or 5)]  # fmt: skip
        self.calls = [
            [*(rng.uniform(-1, 1, shape).astype("float32") for shape in sizes[which]), rng.integers(0, 9, [], "int64")]
            for which in (0, 0, 1, 0)
        ]
        names = [*STEPS, "add", "multiply", "detach", *(list(WRITES) * 2 if self.writes else [])]
        self.steps = []
        for count in range(3, 3 + draw.randint(3, 8)):
            name = draw.choice(names)
            first = draw.randrange(count) if name in WRITES or draw.random() < 0.4 else count - 1
            step = name, first, draw.randrange(count), draw.randrange(2)
            self.steps.append(draw.choice(self.steps) if self.steps and draw.random() < 0.15 else step)
        self.fetched = [count, *draw.sample(range(count), 2)]

    def __repr__(self):
        steps = [f"{i}: {name}({a}, {b}, axis={axis})" for i, (name, a, b, axis) in enumerate(self.steps, 3)]
        return "\n".join([f"0, 1: inputs {self.shapes}", "2: a weight", *steps, f"return {self.fetched}"])

    def has(self, *names):
        return any(name in names for name, *_ in self.steps)

    def compute(self, named):
        values = [named["x"], named["y"], named["row"]]
        for name, a, b, axis in self.steps:
            values.append((STEPS | WRITES)[name](values[a], values[b], axis, named))
        # The old IR saves only the inputs and the writes that some output reads.
        used = sum(total(each, 0, 1) for each in values[:3]) + named["index"].astype("float32")
        return [*(values[i] for i in self.fetched), used]

    @paddle.jit.not_to_static
    def forward(self, x, y, index):
        return self.compute({"x": x, "y": y, "index": index} | {name: getattr(self, name) for name in self.arrays})

    @property
    def specs(self):
        kinds = [*((shape, "float32") for shape in self.shapes), ([], "int64")]
        return [static.InputSpec(shape, dtype, name) for name, (shape, dtype) in zip(INPUTS, kinds)]


def tensors_for(program, arrays):
    return [paddle.to_tensor(each, stop_gradient=program.writes or each.dtype.kind == "i") for each in arrays]


def backward(outputs):
    if terms := [(each * each).sum() for each in outputs if not each.stop_gradient]:
        sum(terms).backward()


def gradients_of(leaves):
    return [np.zeros(each.shape, "float32") if each.grad is None else each.grad.numpy() for each in leaves]


def results_of(outputs, inputs, weights=None):
    found = {"outputs": [each.numpy() for each in outputs], "inputs": [each.numpy() for each in inputs]}
    return found | ({"gradients": gradients_of([*inputs[:2], *weights])} if weights is not None else {})


def call_each(program, layer, differentiate=True):
    """The weights' gradients add up over the calls."""
    for arrays in program.calls:
        inputs = tensors_for(program, arrays)
        outputs = layer(*inputs)
        if differentiate:
            backward(outputs)
        yield results_of(outputs, inputs, layer.parameters() if differentiate else None)


def eagerly(program, folder):
    return call_each(program, program)


def under_to_static(program, folder):
    return call_each(program, paddle.jit.to_static(program, program.specs, full_graph=True))


def saved(program, folder):
    if not (folder / "net.json").exists():
        paddle.jit.save(program, str(folder / "net"), program.specs)
    return folder / "net"


def through_jit_load(program, folder):
    return call_each(program, paddle.jit.load(str(saved(program, folder))), differentiate=False)


def predictions(program, path, suffix, new_ir=True):
    parameters = path.with_suffix(".pdiparams")
    config = paddle.inference.Config(str(path.with_suffix(suffix)), str(parameters) if parameters.exists() else "")
    config.enable_custom_device("opencl")
    config.disable_glog_info()
    if not new_ir:
        config.enable_new_ir(False)
    predictor, kept = paddle.inference.create_predictor(config), []
    for arrays in program.calls:
        inputs = dict(zip(INPUTS, tensors_for(program, arrays)))
        kept.append((predictor.run([inputs[name] for name in predictor.get_input_names()]), inputs.values()))
        # Results outlive later runs, but the old IR reuses their storage, and one may be the model's state itself.
        if program.writes or not new_ir:
            yield results_of(*kept.pop())
    yield from (results_of(*each) for each in kept)


def in_a_predictor(program, folder):
    return predictions(program, saved(program, folder), ".json")


@contextmanager
def built(program, old_ir):
    """Gives a static program, its inputs and its outputs, and an Executor whose scope has the weights."""
    with ExitStack() as stack:
        paddle.enable_static()
        stack.callback(paddle.disable_static)
        if old_ir:
            stack.enter_context(paddle.pir_utils.OldIrGuard())
        main, place = static.Program(), paddle.CustomPlace("opencl", 0)
        stack.enter_context(static.program_guard(main, static.Program()))
        stack.enter_context(static.scope_guard(static.Scope()))
        named = {spec.name: static.data(spec.name, spec.shape, spec.dtype) for spec in program.specs}
        for name, array in program.arrays.items():
            named[name] = paddle.create_parameter(array.shape, "float32", name)
            static.global_scope().var(named[name].name).get_tensor().set(array, place)
        yield main, [named[name] for name in INPUTS], program.compute(named), static.Executor(place)


def executed(program, old_ir):
    with built(program, old_ir) as (main, _, outputs, executor):
        return [{"outputs": executor.run(main, dict(zip(INPUTS, arrays)), outputs)} for arrays in program.calls]


def in_an_executor(program, folder):
    return executed(program, old_ir=False)


def in_an_old_executor(program, folder):
    return executed(program, old_ir=True)


def saved_as_pdmodel(program, folder):
    if not (folder / "old.pdmodel").exists():
        with built(program, old_ir=True) as (main, inputs, outputs, executor):
            static.save_inference_model(
                str(folder / "old"), inputs, outputs, executor, program=main, skip_prune_program=True
            )
    return folder / "old"


def as_a_pdmodel(program, folder):
    return predictions(program, saved_as_pdmodel(program, folder), ".pdmodel")


def as_a_pdmodel_in_the_old_ir(program, folder):
    return predictions(program, saved_as_pdmodel(program, folder), ".pdmodel", new_ir=False)


def replayed(program, folder):
    """A graph for each set of shapes."""
    graphs = {}
    for arrays in program.calls:
        if (shapes := tuple(each.shape for each in arrays)) not in graphs:
            inputs, graph = tensors_for(program, arrays), CUDAGraph()
            with paddle.set_grad_enabled(not program.writes), ExitStack() as stack:
                graph.capture_begin()
                stack.callback(graph.capture_end)
                backward(outputs := program(*inputs))
            graphs[shapes] = graph, inputs, outputs
        graph, inputs, outputs = graphs[shapes]
        for tensor, array in zip(inputs, arrays):
            paddle.assign(paddle.to_tensor(array), tensor.detach())
            tensor.clear_gradient()
        graph.replay()
        yield results_of(outputs, inputs, program.parameters())


def ways_to_run(program):
    ways = [under_to_static, through_jit_load, in_a_predictor, in_an_executor]
    if not program.has("choose"):  # which Paddle 3.3 cannot build in the old IR
        ways += [in_an_old_executor, as_a_pdmodel, as_a_pdmodel_in_the_old_ir]
    if not program.has("row by tensor", "choose", "loop"):  # a graph cannot hold their read-backs
        ways += [replayed]
    return ways
