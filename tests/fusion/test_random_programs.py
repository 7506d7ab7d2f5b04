"""Seeded random programs. They draw from few ops, so that they build few programs, and mix them freely."""

import random

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

from harness import assert_close, assert_same, programs, to_numpy, to_tensor

SEEDS = [pytest.param(seed, marks=[pytest.mark.full] * (seed >= 8)) for seed in range(40)]


def draw_slices(draw, shape):
    """Steps are positive, since Paddle copies for the others."""
    starts = [draw.randrange(size) for size in shape]
    return tuple(
        slice(start, draw.randint(start + 1, size), draw.choice([1, 1, 2])) for start, size in zip(starts, shape)
    )


def draw_step(draw, shape):
    """Its name, and a function that takes NumPy or Paddle, and a tensor of theirs. Those that return nothing write."""
    order, axis = draw.sample(range(len(shape)), len(shape)), draw.randrange(len(shape))
    part, number = draw_slices(draw, shape), float(draw.randint(-3, 3))
    picks = [draw.randrange(shape[axis]) for _ in range(3)]

    def add_in_place(library, x):
        x.add_(library.ones_like(x)) if library is paddle else library.add(x, 1, out=x)

    steps = {
        f"transpose {order}": lambda library, x: library.transpose(x, order),
        f"slice {part}": lambda library, x: x[part],
        f"plus its flip on {axis}": lambda library, x: x + library.flip(x, axis),
        f"times {number}": lambda library, x: x * number + 1,
        f"minus its sum on {axis}": lambda library, x: x - library.stack([x.sum(axis)], axis),
        f"rows {picks} on {axis}": lambda library, x: x[(slice(None),) * axis + (picks,)] * 1,
        f"set {part} to {number}": lambda library, x: x.__setitem__(part, number),
        f"negate {part}": lambda library, x: x.__setitem__(part, -x[part]),
        "add in place": add_in_place,
    }
    return draw.choice(list(steps.items()))


@pytest.mark.parametrize("seed", SEEDS)
def test_views_and_writes_follow_numpy(seed):
    draw = random.Random(seed)
    for _ in range(10):
        start = np.random.default_rng(seed).integers(-9, 9, [draw.randint(2, 9) for _ in range(3)]).astype("float32")
        pairs, history = [(start, to_tensor(start))], []
        for _ in range(10):
            source = draw.randrange(len(pairs))
            array, tensor = pairs[source]
            name, step = draw_step(draw, array.shape)
            history.append(f"{source}: {name}")
            made = step(np, array), step(paddle, tensor)
            pairs += [made] if made[0] is not None else []
        for array, tensor in pairs:
            np.testing.assert_array_equal(to_numpy(tensor), array, "\n".join(history))


@pytest.mark.parametrize("seed", SEEDS)
def test_gradients_through_views_follow_the_cpu(seed):
    def gradient(device):
        paddle.set_device(device)
        draw = random.Random(seed)
        weights = nn.Parameter(to_tensor(np.arange(120, dtype="float32").reshape(4, 5, 6) % 7))
        for _ in range(3):
            tensors = [weights]
            while len(tensors) < 7:
                x = draw.choice(tensors)
                name, step = draw_step(draw, x.shape)
                if not name.startswith(("set", "negate", "add in place")):
                    tensors.append(step(paddle, x.contiguous() if name.startswith("rows") else x))
            sum(x.sum() * i for i, x in enumerate(tensors[1:], 1)).backward()
        return to_numpy(weights.grad)

    assert_same(gradient("opencl"), gradient("cpu"))


class Tangle(nn.Layer):
    """Each step reads earlier values, and some of those are outputs too."""

    def __init__(self, draw):
        super().__init__()
        self.parts = nn.LayerList([nn.Conv2D(8, 8, 3, padding=1), nn.Conv2D(8, 8, 1), nn.BatchNorm2D(8)])
        for statistic in (self.parts[2]._mean, self.parts[2]._variance):
            statistic.set_value(paddle.uniform([8], min=0.5, max=2))
        self.factors = nn.Parameter(paddle.randn([8, 1, 1]))
        self.steps = [(draw.randrange(10), draw.randint(max(i - 2, 0), i), draw.randint(0, i)) for i in range(9)]
        self.fetched = list(dict.fromkeys([*draw.choices(range(1, 9), k=2), 9]))  # Paddle saves a value once

    @paddle.jit.not_to_static
    def forward(self, x):
        steps = [
            *(lambda x, y, part=part: part(x) for part in self.parts),
            lambda x, y: F.relu(x),
            lambda x, y: x + y,
            lambda x, y: x * self.factors,
            lambda x, y: 1 - x / 2,
            lambda x, y: F.dropout(x, training=False),
            lambda x, y: (x > 1e6).astype("float32") + y,
            lambda x, y: x.transpose([0, 1, 3, 2]),
        ]
        tensors = [x]
        for step, first, second in self.steps:
            tensors.append(steps[step](tensors[first], tensors[second]))
        return [tensors[i] for i in self.fetched]


@pytest.mark.parametrize("seed", SEEDS)
def test_predictors_follow_the_cpu(seed, tmp_path):
    paddle.set_device("cpu")
    paddle.seed(seed)
    net, x = Tangle(random.Random(seed)).eval(), paddle.randn([2, 8, 6, 6])
    expected = [to_numpy(each) for each in net(x)]
    paddle.jit.save(net, str(tmp_path / "net"), [paddle.static.InputSpec([None, 8, None, None])])
    config = paddle.inference.Config(str(tmp_path / "net.json"), str(tmp_path / "net.pdiparams"))
    config.enable_custom_device("opencl")
    config.disable_glog_info()
    paddle.set_device("opencl")
    found = paddle.inference.create_predictor(config).run([to_tensor(x.numpy())])
    assert len(found) == len(expected)
    for result, wanted in zip(found, expected):
        assert_close(result, wanted, 1e-4, what=str(net.steps))


# In 127, an alias of a weight is read after a write through another.
QUICK = {*range(24), 127}


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.full] * (seed not in QUICK)) for seed in range(1000)]
)
def test_every_way_to_run_a_program_follows_eager_mode(seed, tmp_path):
    program = programs.Program(seed)
    expected = list(programs.eagerly(program, tmp_path))
    for way in programs.ways_to_run(program):
        calls = list(way(programs.Program(seed), tmp_path))
        assert len(calls) == len(expected)
        for number, (found, wanted) in enumerate(zip(calls, expected)):
            for kind, arrays in found.items():
                assert len(arrays) == len(wanted[kind])
                for ours, right in zip(arrays, wanted[kind]):
                    assert_close(ours, right, 1e-4, floor=1, what=f"{kind} of call {number} {way.__name__}:\n{program}")
