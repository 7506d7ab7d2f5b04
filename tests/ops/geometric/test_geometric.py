import numpy as np
import paddle
import pytest
from paddle import geometric
from scipy import stats

from harness import N, Op, distinct, fixed, indices, suite, to_tensor, values

REDUCTIONS = {"sum": np.sum, "mean": np.mean, "max": np.max, "min": np.min}
MESSAGES = {"add": np.add, "mul": np.multiply}
EDGES = [indices((20,), 6), indices((20,), 5)]


def pooled(messages, targets, how, nodes):
    out = np.zeros((nodes, *messages.shape[1:]), messages.dtype)
    for node in np.unique(targets):
        out[node] = REDUCTIONS[how](messages[targets == node], 0)
    return out


def from_nodes(how, size=None):
    return Op(
        f"send_u_recv/{how}",
        lambda x, sources, targets: geometric.send_u_recv(x, sources, targets, how, size),
        lambda x, sources, targets: pooled(x[sources], targets, how, size or 6),
        [values((6, 37)), indices((20,), 6), fixed(np.arange(20) % 5, "int64")]
        if how in ("sum", "mean")
        else [distinct((6, 19)), fixed([0, 1, 2, 3, 4, 5, 0], "int64"), fixed([1, 1, 1, 3, 3, 0, 4], "int64")],
        engine=how in ("sum", "max"),
    )


def with_edges(message, how, shape):
    return Op(
        f"send_ue_recv/{message}_{how}",
        lambda x, y, sources, targets: geometric.send_ue_recv(x, y, sources, targets, message, how),
        lambda x, y, sources, targets: pooled(
            MESSAGES[message](x[sources], y.reshape(20, -1, y[0].size if y.ndim < 3 else y.shape[2])), targets, how, 6
        ),
        [values((6, 3, 1)), values(shape), *EDGES],
        ["float32", "float64"],
        static=len(shape) == 3 or "Paddle loses the number of edges when it aligns the shapes",
    )


TestMessages = suite(
    from_nodes("sum", 8),
    *map(from_nodes, ["mean", "max", "min"]),
    with_edges("add", "sum", (20, 4)),
    with_edges("mul", "mean", (20,)),
    with_edges("mul", "max", (20, 3, 4)),
    *(
        Op(
            f"send_uv/{name}",
            lambda x, y, sources, targets, name=name: geometric.send_uv(x, y, sources, targets, name),
            lambda x, y, sources, targets, message=message: message(x[sources], y[targets][:, None]),
            [values((6, 3, 1)), values((5, 4)), *EDGES],
            rounds=2,
        )
        for name, message in MESSAGES.items()
    ),
    *(
        Op(
            f"segment_pool/{how}",
            getattr(geometric, f"segment_{how}"),
            lambda x, segments, how=how: pooled(x, segments, how, 5),
            [distinct((7, N)), fixed([0, 0, 0, 2, 2, 3, 4], "int32")],
        )
        for how in REDUCTIONS
    ),
)


@pytest.mark.parametrize(("sources", "targets"), [([0, 3], [0, 1]), ([0, 1], [-1, 1])])
def test_a_node_that_does_not_exist_is_reported(sources, targets):
    with pytest.raises(IndexError, match="send_u_recv"):
        geometric.send_u_recv(paddle.ones([3, 2]), to_tensor(sources), to_tensor(targets)).numpy()


NEIGHBOURS, POINTERS = [3, 7, 0, 9, 1, 4, 2, 9, 3, 9, 1, 9, 7], [0, 2, 4, 5, 6, 7, 9, 11, 11, 13, 13]


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_all_neighbours_keep_their_order(dtype):
    row, pointers, nodes, ids = (to_tensor(each, dtype) for each in (NEIGHBOURS, POINTERS, [8, 7, 0], range(100, 113)))
    for size in (-1, 2):
        found = geometric.sample_neighbors(row, pointers, nodes, size, ids, True)
        assert [each.tolist() for each in found] == [[9, 7, 3, 7], [2, 0, 2], [111, 112, 100, 101]]


@pytest.mark.parametrize("weights", [None, [1, 2, 3, 4]])
@pytest.mark.quick
def test_samples_are_fair_and_without_repeats(weights):
    paddle.seed(1)
    row, pointers, nodes = to_tensor([0, 1, 2, 3]), to_tensor([0, 4]), paddle.zeros([3000], "int64")

    def sample(size):
        if weights is None:
            return geometric.sample_neighbors(row, pointers, nodes, size)[0].numpy()
        return geometric.weighted_sample_neighbors(row, pointers, to_tensor(weights, "float32"), nodes, size)[0].numpy()

    shares = np.array(weights or [1] * 4)
    assert stats.chisquare(np.bincount(sample(1)), 3000 * shares / shares.sum()).pvalue > 1e-3
    assert (np.diff(np.sort(sample(3).reshape(-1, 3))) > 0).all()


@pytest.mark.quick
def test_reindexing():
    nodes, first, counts = to_tensor([5, 1, 2]), to_tensor([8, 9, 5, 4, 7, 6, 7]), to_tensor([2, 3, 2], "int32")
    found = geometric.reindex_graph(nodes, first, counts)
    assert [each.tolist() for each in found] == [[3, 4, 0, 5, 6, 7, 6], [0, 0, 1, 1, 1, 2, 2], [5, 1, 2, 8, 9, 4, 7, 6]]
    sources, targets, _ = geometric.reindex_heter_graph(
        nodes, [first, to_tensor([2, 3])], [counts, to_tensor([1, 0, 1], "int32")]
    )
    assert (sources[7:].tolist(), targets[7:].tolist()) == ([2, 8], [0, 2])


@pytest.mark.quick
def test_two_hops():
    row, pointers, ids = to_tensor(NEIGHBOURS), to_tensor(POINTERS), to_tensor(range(13))
    sources, targets, nodes, seeds, edges = paddle.incubate.graph_khop_sampler(
        row, pointers, to_tensor([1, 8, 1]), [2, 2], ids, True
    )
    assert (nodes.tolist(), seeds.tolist(), edges.tolist()) == ([1, 8, 0, 9, 7, 3], [0, 1, 0], [2, 3, 11, 12, 0, 1])
    assert (sources.flatten().tolist(), targets.flatten().tolist()) == ([2, 3, 3, 4, 5, 4], [0, 0, 1, 1, 2, 2])
