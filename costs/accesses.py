"""Runs costs/calls.py on Oclgrind, and reads what warps.cc saw."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from vendors.stand_in import DRIVER, RunError

PLUGIN = DRIVER.with_name("libwarps.so")
OPTIONS = {"ends": ["--quick", "--compute-units", "20"], "whole": ["--compute-units", "2"]}


@dataclass(frozen=True)
class Access:
    space: str
    direction: str
    width: int
    useful: int
    cost: int
    lines: list[str]


@dataclass
class Launch:
    call: str
    kernel: str
    groups: int
    instructions: int
    issued: int
    accesses: list[Access] = field(default_factory=list)

    def totals(self, space: str) -> tuple[int, int]:
        within = [each for each in self.accesses if each.space == space]
        return sum(each.useful for each in within), sum(each.cost for each in within)

    @property
    def sectors_used(self) -> float:
        useful, cost = self.totals("global")
        return useful / cost if cost else 1

    @property
    def bank_cycles(self) -> float:
        """Over those without conflicts."""
        least, cycles = self.totals("local")
        return cycles / least if least else 1


def by_kernel(launches: Iterable[Launch]) -> dict[str, Launch]:
    """The sum of the launches of each `call/kernel`."""
    sums: dict[str, Launch] = {}
    for each in launches:
        total = sums.setdefault(f"{each.call}/{each.kernel}", Launch(each.call, each.kernel, 0, 0, 0))
        total.groups += each.groups
        total.instructions += each.instructions
        total.issued += each.issued
        total.accesses += each.accesses
    return sums


def launches_in(log: str) -> list[Launch]:
    launches, call = [], ""
    for kind, *fields in (line.split("\t") for line in log.splitlines()):
        if kind == "call":
            call = fields[0]
        elif kind == "kernel":
            launches.append(Launch(call, fields[0], int(fields[1]), int(fields[2]), int(fields[3])))
        else:
            space, direction, width, useful, cost, *lines = fields
            launches[-1].accesses.append(Access(space, direction, int(width), int(useful), int(cost), lines))
    return launches


def watched(command: list[str], options: list[str]) -> list[Launch]:
    """`command` starts with one of Oclgrind's programs."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        # A cached binary has no lines of source.
        settings = {
            "WARPS_LOG": str(log),
            "PADDLE_OPENCL_CACHE_DIR": folder,
            "PADDLE_OPENCL_OVERRIDE": "shape=gpu,builders=1",
        }
        options = ["--num-threads", "1", "--plugins", str(PLUGIN), *options]
        run = subprocess.run(
            [command[0], *options, *command[1:]], env=os.environ | settings, capture_output=True, text=True, check=False
        )
        if run.returncode != 0:
            raise RunError(f"{command[0]} ended with {run.returncode}:\n{run.stderr[-4000:]}")
        return launches_in(log.read_text())


def watch_calls(table: str, pattern: str) -> list[Launch]:
    # Most groups of the `ends` do not run, so later launches read what was never written.
    options = ["--max-errors", "0", "--global-mem-size", str(3 << 30), *OPTIONS[table]]
    launches = watched(["oclgrind", sys.executable, "-m", "costs.calls", table, pattern], options)
    return [each for each in launches if each.call]
