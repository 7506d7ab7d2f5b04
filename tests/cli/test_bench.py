import re
import runpy
import sys

import pytest

from paddle_opencl._cli import bench


@pytest.fixture(autouse=True)
def tiny(monkeypatch):
    for name, value in {"ROUNDS": 1, "ROUND_SECONDS": 1e-4, "PRODUCT_SECONDS": 1e-4, "MOST_ELEMENTS": 2**18}.items():
        monkeypatch.setattr(bench, name, value)


def table(text):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line.startswith("|")]


@pytest.mark.parametrize("engines", ["gemm|depthwise|reduce", pytest.param(".", marks=pytest.mark.full)])
def test_the_command_prints_a_table(monkeypatch, capsys, engines):
    monkeypatch.setattr(bench, "ROWS", [row for row in bench.ROWS if re.match(engines, row[0])])
    monkeypatch.setattr(sys, "argv", ["paddle_opencl", "bench"])
    with pytest.raises(SystemExit) as stopped:
        runpy.run_module("paddle_opencl", run_name="__main__")
    text, progress = capsys.readouterr()
    assert (stopped.value.code, "row/s" in progress) == (0, False), text
    assert re.search(r"Measured peaks: [\d.]+ GFLOP/s in float32, [\d.]+ GB/s", text)
    header, _, *rows = table(text)[: 2 + len(bench.ROWS)]
    assert header == ["Engine", "Case", "ms", "Rate", "Of peak"]
    assert [row[0] for row in rows] == [engine for engine, _ in bench.ROWS]
    assert all(re.fullmatch(r"[\d.]+ [\d.]+ (GFLOP|GB)/s \d+%", " ".join(row[2:])) for row in rows), text


def test_a_case_is_held_to_the_peak_that_limits_it(monkeypatch):
    monkeypatch.setattr(bench, "seconds_per_call", lambda work: 0.5)
    peaks = bench.Peaks(flops=100e9, bytes=10e9)
    assert bench.cells(bench.Case("", None, bytes=10**9, flops=40 * 10**9), peaks)[2:] == ["80.0 GFLOP/s", "80%"]
    assert bench.cells(bench.Case("", None, bytes=10**9, flops=4 * 10**9), peaks)[2:] == ["2.0 GB/s", "20%"]


def test_a_failing_engine_costs_only_its_row(monkeypatch, capsys):
    def broken(budget):
        raise OSError("the driver\ngave up")

    monkeypatch.setattr(bench, "measure_peaks", lambda *_: bench.Peaks(1e9, 1e9))
    monkeypatch.setattr(bench, "ROWS", [("gemm", broken), ("random", bench.random)])
    assert not bench.bench("opencl:0")
    text = capsys.readouterr().out
    assert [row[:2] for row in table(text)[2:]] == [["gemm", "FAILED"], ["random", "uniform 262144"]]
    assert "gemm FAILED with OSError: the driver gave up" in text
