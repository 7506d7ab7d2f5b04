"""`make costs` gives the known counts of small kernels, and fails above a budget."""

import pytest

from costs.__main__ import judge_rows, step_misses
from costs.accesses import PLUGIN, Launch, watched
from costs.budgets import Budget
from costs.launches import Step, commands_in

KERNEL = "kernel void k(global float* x, global float* y) {{ local float tile[2112]; int i = get_local_id(0); {} }}"
EXCHANGE = "tile[i * {0}] = x[i]; barrier(CLK_LOCAL_MEM_FENCE); y[i] = tile[(63 - i) * {0}];"


@pytest.mark.skipif(not PLUGIN.exists(), reason="`make costs` builds the plugin for Oclgrind")
@pytest.mark.parametrize(
    ("body", "sectors", "bank_cycles", "lanes"),
    [
        ("y[i] = x[i];", 1, 1, 1),
        ("y[i * 8] = x[i * 8];", 1 / 8, 1, 1),
        ("y[i + 1] = x[i + 1];", 4 / 5, 1, 1),
        (EXCHANGE.format(32), 1, 32, 1),
        (EXCHANGE.format(33), 1, 1, 1),
        ("if (i % 32 == 0) for (int j = 0; j < 500; ++j) y[j] += x[j];", 1 / 8, 1, 1 / 32),
    ],
    ids=["dense", "strided", "misaligned", "one_bank", "all_banks", "one_lane"],
)
def test_accesses(tmp_path, body, sectors, bank_cycles, lanes):
    (tmp_path / "k.cl").write_text(KERNEL.format(body))
    (tmp_path / "k.sim").write_text(f"{tmp_path / 'k.cl'} k 64 1 1 64 1 1\n" + "<size=4096 fill=0>\n" * 2)
    (launch,) = watched(["oclgrind-kernel", str(tmp_path / "k.sim")], [])
    found = launch.sectors_used, launch.bank_cycles, launch.instructions / launch.issued
    assert found == pytest.approx((sectors, bank_cycles, lanes), abs=0.01)


def test_a_step_over_its_budget():
    rows = [
        ["matmul/gemm", 0, 8, 256, 10**9],
        ["matmul/gemm", 8, 8, 256, 10**9],  # the second part of that launch
        ["sum/reduce", 0, 1, 256, 2 * 10**9],
        ["host/download", 0, 0, 0, 4],
    ]
    step = Step(commands_in(rows), waits=1, least=10**9, cores=20)
    assert (len(step.launches), step.idle) == (2, 1)
    assert list(step_misses(step, Budget(2, 2, 2, waits=1, alone=1))) == []
    assert [miss.split()[0] for miss in step_misses(step, Budget(1, 1.9, 1.9))] == list(Budget._fields)


@pytest.mark.parametrize(("issued", "holds"), [(125, True), (400, False)])
def test_five_rows_may_not_cost_a_whole_tile(issued, holds):
    assert judge_rows([Launch("rows_4", "few_rows", 1, 100, 100), Launch("rows_5", "gemm", 1, issued, issued)]) == holds
