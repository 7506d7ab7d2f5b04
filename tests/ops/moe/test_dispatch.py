"""Tokens on their way to experts and back, and products over their groups."""

import numpy as np
import paddle
import paddle.incubate.nn.functional as fused
import paddle.nn.functional as F
import pytest
from paddle import _C_ops
from paddle.tensor.search import _restrict_nonzero

from harness import (
    N,
    Op,
    distinct,
    fixed,
    indices,
    mask,
    measuring,
    positive,
    suite,
    to_tensor,
    values,
    wide,
)

NO_CPU = {"cpu": "the CPU has no such kernel"}
ONLY32 = {"dtypes": ["float32"]}


def dispatched(x, gates, bias, k, capacity, padded):
    chosen = np.argsort(-(gates + bias), 1, kind="stable")[:, :k]
    ends = np.bincount(chosen.ravel(), minlength=gates.shape[1]).cumsum()
    starts = np.arange(len(ends)) * capacity if padded else np.append(0, ends[:-1])
    y = np.zeros((len(ends) * capacity if padded else chosen.size, x.shape[1]))
    weights, seats, taken = np.zeros(chosen.shape), np.zeros(chosen.T.shape, int), np.zeros_like(ends)
    # With padding first choices come first, and without it earlier tokens.
    for token, choice in sorted(np.ndindex(chosen.shape), key=lambda pair: pair[::-1] if padded else pair):
        expert = chosen[token, choice]
        if taken[expert] < capacity:
            seats[choice, token] = starts[expert] + taken[expert]
            y[seats[choice, token]], weights[token, choice] = x[token], gates[token, expert]
            taken[expert] += 1
    return y, weights, seats, ends, chosen


def dispatch(case, *form, **rest):
    inputs = [values((11, 19)), wide(distinct((11, 5))), wide(values((5,), -1e-3, 1e-3, grad=False))]
    call, reference = (lambda *x: fused.moe_gate_dispatch(*x, *form)), (lambda *x: dispatched(*x, *form))
    return Op(f"moe_gate_dispatch/{case}", call, reference, inputs, **NO_CPU, **rest)


def permuted(x, gates, bias):
    y, *rest = dispatched(x, gates, bias, 2, 3, True)
    return y.reshape(2, 3, 3, -1).swapaxes(0, 1), *rest


CHOSEN = np.argsort(np.random.default_rng(0).random((11, 6)), 1)[:, :3]
CHOICES = fixed(CHOSEN, "int32")


def partial(case, capacity, padded, keeps_last, first=1, end=4, **rest):
    def reference(x, given, _):
        rows, weights, seats, taken = [], np.zeros_like(given), np.zeros(CHOSEN.T.shape, int), np.zeros(7, int)
        for expert in range(first, end):
            queue = np.argwhere(expert == CHOSEN.T)
            kept = queue[-capacity:] if keeps_last else queue[:capacity]
            for choice, token in sorted(kept, key=lambda pair: pair[1]):
                weights[token, choice], seats[choice, token] = given[token, choice], len(rows)
                rows.append(token)
            rows += [len(x)] * (capacity - len(kept)) * padded
            taken[expert] = len(queue if padded else kept)
        tokens = np.array(rows or len(x))  # ERNIE's layers know a device without tokens by the missing axis
        y = np.pad(x, [(0, 1), (0, 0)])[tokens.ravel()]
        return y, weights, seats, tokens, np.bincount(CHOSEN.ravel(), minlength=7), taken

    return Op(
        f"moe_gate_dispatch_partial_nosoftmaxtopk/{case}",
        lambda *x: fused.moe_gate_dispatch_partial_nosoftmaxtopk(*x, 3, capacity, 7, padded, first, end, keeps_last),
        reference,
        [values((11, 19)), wide(positive((11, 3))), CHOICES],
        **NO_CPU | ONLY32 | rest,
    )


ROUTES = np.where(np.random.default_rng(1).random(CHOSEN.shape) < 0.3, -1, CHOSEN)
ROUTES[4] = -1
SIZES = np.bincount(ROUTES[ROUTES >= 0]).tolist()


def unzipped(x, scales, _, chances, rows=None):
    tokens, experts, row_map = [], [], np.full((len(x), 6), -1)
    for expert in range(6):
        mine = np.flatnonzero((expert == ROUTES).any(1))
        row_map[mine, expert] = len(tokens) + np.arange(len(mine))
        tokens += [*mine, *[-1] * (-len(mine) % 4)]
        experts += [expert] * len(mine) + [-1] * (-len(mine) % 4)
    tokens, experts = (np.array(each + [-1] * ((rows or len(each)) - len(each))) for each in (tokens, experts))
    by_row = (chances[tokens] * (ROUTES[tokens] == experts[:, None])).sum(1) * (tokens >= 0)
    return x[tokens] * (tokens >= 0)[:, None], row_map, by_row, scales[tokens] * (tokens >= 0)[:, None], experts


ROW_MAP = unzipped(*[np.zeros(ROUTES.shape)] * 4)[1]
ROWS = ROW_MAP.max() + 1


def zipped(rows, row_map, routes, chances, weighs):
    slots = np.take_along_axis(row_map, routes, 1)
    kept = chances[slots] * (routes >= 0)
    return (rows[slots] * (kept if weighs else routes >= 0)[..., None]).sum(1), kept


def aux_loss(gates, counts, tokens=None, dispatched=None):
    length = len(gates) if tokens is None else (tokens if dispatched is None else dispatched).sum()
    shares = counts.reshape(-1, 6).sum(0) / length
    scale = 1 if dispatched is None else length / tokens.sum()
    return (gates.sum(0) / length * shares).sum() * 6 / 2 * scale, np.float64(length), shares


def call_aux_loss(gates, counts, tokens=None, dispatched=None):
    loss, length, shares = fused.cal_aux_loss(gates, counts, tokens, dispatched, 6, True, 2, 1e-6)
    return loss, length.detach(), shares.detach()


def combine_in_parallel(x, weights, seats):
    seats.stop_gradient = False  # as Paddle demands
    return _C_ops.moe_combine_auto(x, weights, seats)


def combine_grad(x, weights, seats, dy):
    """The caller sums the second result over its features."""
    dx = np.zeros_like(x)
    np.add.at(dx, seats, weights[..., None] * dy[:, None])
    return dx, x[seats] * dy[:, None]


GROUPS = [5, 0, 70, 1]


def grouped(case, call, reference, shape):
    return Op(
        f"batched_gemm/{case}",
        call,
        reference,
        [values((76, 24)), values(shape)],
        dtypes=["float32", "bfloat16"],
        **NO_CPU,
    )


def split(x):
    return np.split(x, np.cumsum(GROUPS)[:-1])


NUMBERS = {"dtypes": ["int64"], **NO_CPU}
NARROW = {"dtypes": ["bfloat16"], "static": "bfloat16 cannot be fed, and Paddle refuses the rest", **NO_CPU}
ZIP = [values((11, 19)), wide(values((11, 2))), fixed(ROUTES, "int32"), wide(positive((11, 3)))]

TestExperts = suite(
    dispatch("overfull", 2, 3, True, dtypes=["float32", "bfloat16"]),
    dispatch("roomy", 3, 11, True, **ONLY32),
    dispatch("unpadded", 2, 4, False, grad=False, **ONLY32),
    Op(
        "moe_combine_grad/by_hand",
        lambda *x: _C_ops.moe_combine_grad(*x),
        combine_grad,
        [values((12, 19)), values((N, 3)), indices((N, 3), 12, dtype="int32"), values((N, 19))],
        **NO_CPU,
        **ONLY32,
    ),
    *(
        Op(
            f"moe_combine/{k}",
            fused.moe_combine,
            lambda x, weights, seats: (x[seats] * weights[..., None]).sum(1),
            [values((12, 19)), values((N, k)), indices((N, k), 12, dtype="int32")],
            **NO_CPU,
        )
        for k in (2, 6)
    ),
    Op(
        "expand_modality_expert_id",
        lambda ids: fused.expand_modality_expert_id(ids, 4, 3, 1, True),
        lambda ids: (ids + [0, 3, 6]) // 4 * 8 + (ids + [0, 3, 6]) % 4 + 4,  # noqa: RUF005
        [indices((N, 3), 3, dtype="int32")],
        dtypes=["int32"],
        **NO_CPU,
    ),
    Op(
        "moe_gate_dispatch_permute",
        lambda *x: fused.moe_gate_dispatch_permute(*x, 2, 3, 2),
        permuted,
        [values((11, 19)), distinct((11, 6)), fixed([0] * 6)],
        **NO_CPU,
        **ONLY32,
    ),
    partial("padded", 5, True, False, dtypes=["float32", "bfloat16"]),
    partial("first_tokens", 4, False, False),
    partial("last_tokens", 4, False, True),
    partial("no_tokens", 4, False, False, 6, 7),
    Op(
        "moe_combine/in_parallel",
        combine_in_parallel,
        lambda x, weights, seats: (x[seats] * weights[..., None]).sum(1),
        [values((12, 19)), values((N, 2)), indices((N, 2), 12, dtype="int32")],
        **NO_CPU,
        **ONLY32,
    ),
    Op(
        "moe_combine_no_weight",
        fused.moe_combine_no_weight,
        lambda x, weights, seats: (x[seats] * (weights != 0)[..., None]).sum(1),
        [values((12, 19)), fixed([[0.5, 0, -1]] * 4), indices((4, 3), 12, dtype="int32")],
        dtypes=["float32", "bfloat16"],
        **NO_CPU,
    ),
    Op(
        "moe_permute/given_sizes",
        lambda *x: F.moe_permute(*x, 6, SIZES, 4, return_expert_indices=True),
        unzipped,
        ZIP,
        **NARROW,
    ),
    Op(
        "moe_permute/counting",
        lambda *x: F.moe_permute(*x, 6, [], 4, return_expert_indices=True, override_buffer_size=60),
        lambda *x: unzipped(*x, 60),
        ZIP,
        **NARROW,
    ),
    *(
        Op(
            f"moe_unpermute/{weighs}",
            lambda *x, weighs=weighs: F.moe_unpermute(*x, 11, 6, True, weighs),
            lambda *x, weighs=weighs: zipped(*x, weighs),
            [values((ROWS, 19)), fixed(ROW_MAP, "int32"), fixed(ROUTES, "int32"), wide(positive((ROWS,)))],
            **NARROW,
        )
        for weighs in (False, True)
    ),
    Op("cal_aux_loss/plain", call_aux_loss, aux_loss, [positive((11, 6)), indices((6,), 9)], **NO_CPU, **ONLY32),
    Op(
        "cal_aux_loss/masked",
        call_aux_loss,
        aux_loss,
        [positive((11, 6)), indices((11, 6), 2), fixed([1] * 7 + [0] * 4)],
        **NO_CPU,
        **ONLY32,
    ),
    Op(
        "cal_aux_loss/rescaled",
        call_aux_loss,
        aux_loss,
        [positive((11, 6)), indices((6,), 9), fixed([1] * 7 + [0] * 4), mask((22,))],
        grad=False,
        **NO_CPU,
        **ONLY32,
    ),
    Op(
        "int_bincount",
        lambda x: fused.int_bincount(x, -2, 5, "int64"),
        lambda x: (x.ravel() == np.arange(-2, 5)[:, None]).sum(1),
        **NUMBERS,
    ),
    Op(
        "build_src_rank_and_local_expert_id",
        lambda counts: fused.build_src_rank_and_local_expert_id(counts, GROUPS, 2),
        lambda _: np.divmod(np.repeat(np.arange(4), GROUPS), 2),
        [fixed(GROUPS)],
        **NUMBERS,
    ),
    Op(
        "restrict_nonzero",
        lambda x: _restrict_nonzero(x, int((ROUTES > 0).sum())),
        np.argwhere,
        [fixed(ROUTES > 0)],
        dtypes=["float32", "bool"],
        **NO_CPU,
    ),
    grouped(
        "plain",
        lambda x, w: fused.batched_gemm(x, w, GROUPS),
        lambda x, w: np.concatenate(list(map(np.matmul, split(x), w))),
        (4, 24, 40),
    ),
    grouped(
        "transposed_weights",
        lambda x, w: fused.batched_gemm(x, w, GROUPS, trans_rhs=True),
        lambda x, w: np.concatenate([a @ b.T for a, b in zip(split(x), w)]),
        (4, 40, 24),
    ),
    grouped(
        "within_groups",
        lambda x, y: fused.batched_gemm(x, y, GROUPS, trans_lhs=True),
        lambda x, y: np.stack([a.T @ b for a, b in zip(split(x), split(y))]),
        (76, 40),
    ),
)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, w, ids: fused.moe_gate_dispatch_partial_nosoftmaxtopk(x, w, ids, 2, 4, 3, True, 0, 3, False)[0],
        lambda x, w, ids: F.moe_permute(x, None, ids, w, 3, [2, 2, 2], 1)[0],
        lambda x, w, ids: F.moe_permute(x, None, ids, w, 4, [1, 1, 1, 1], 1)[0],
        lambda x, w, ids: F.moe_unpermute(x, ids * 0, ids, w.flatten(), 2, 2)[0],
        lambda x, w, ids: fused.moe_combine_no_weight(x.tile([2, 1]), w.astype(x.dtype), ids + 1),
        lambda x, w, ids: _restrict_nonzero(ids, 1),
    ],
)
@pytest.mark.quick
def test_an_expert_or_a_row_that_does_not_exist_is_reported(call):
    with pytest.raises(IndexError, match="out of range"):
        call(paddle.ones([2, 8], "bfloat16"), paddle.ones([2, 2]), to_tensor([[0, 3], [0, 1]], "int32")).numpy()


@pytest.mark.parametrize(("name", "expected"), [("int32", paddle.int32), (paddle.int64, paddle.int64)])
def test_int_bincount_takes_its_dtype(name, expected):
    assert fused.int_bincount(paddle.arange(3), 0, 2, name).dtype == expected


def test_experts_get_their_tokens_without_a_read_back():
    x, gates = paddle.ones([64, 8]), paddle.rand([64, 16])
    with measuring() as moved:
        fused.moe_gate_dispatch(x, gates, None, 2, 8, True)
        fused.batched_gemm(x, paddle.ones([16, 8, 8]), [4] * 16)
    assert moved["bytes_to_host"] == 0
