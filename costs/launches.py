"""Counts the launches, waits and bytes of costs/steps.py on a target."""

import json
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from vendors.stand_in import launches_of
from vendors.targets import EUS_PER_SUB_SLICE_INTEL, Target

# The kernels that arithmetic bounds, or whose bytes are the weights.
PRODUCTS = {"gemm", "convolution", "few_rows", "attention_forward", "attention_query_grad", "attention_key_grad"}
COPIES = {"upload", "download", "copy"}
MEGABYTE = 1 << 20


@dataclass
class Command:
    name: str  # `op/kernel`
    groups: int
    bytes: int

    @property
    def kernel(self) -> str:
        return self.name.partition("/")[2]


@dataclass
class Step:
    commands: list[Command]
    waits: int
    least: int  # the bytes that a single op must move
    cores: int

    @property
    def launches(self) -> list[Command]:
        return [each for each in self.commands if each.kernel not in COPIES]

    @property
    def bytes(self) -> int:
        """Outside products, and without the copies to and from the host."""
        return sum(each.bytes for each in self.commands if each.kernel not in PRODUCTS | {"upload", "download"})

    @property
    def idle(self) -> int:
        """Launches that leave most cores without a work-group."""
        return sum(2 * each.groups < self.cores for each in self.launches)

    @property
    def alone(self) -> list[Command]:
        """Launches in which one work-group moves over a megabyte."""
        return [each for each in self.launches if each.groups == 1 and each.bytes > MEGABYTE]

    def by_kernel(self) -> list[tuple[str, int, int]]:
        """Each `op/kernel` with its launches and bytes, the most bytes first."""
        moved: Counter[str] = Counter()
        for each in self.commands:
            moved[each.name] += each.bytes
        counts = Counter(each.name for each in self.commands)
        return [(name, counts[name], total) for name, total in moved.most_common()]


def commands_in(rows: list[list[str]]) -> list[Command]:
    commands = []
    for name, first_group, groups, _, moved in rows:
        if int(first_group) == 0:
            commands.append(Command(name, 0, int(moved)))
        commands[-1].groups += int(groups)
    return commands


def count_steps(target: Target, pattern: str) -> dict[str, Step]:
    with tempfile.NamedTemporaryFile() as out:
        launches_of(target, [sys.executable, "-m", "costs.steps", pattern, out.name], compiles=False)
        traces = json.loads(Path(out.name).read_text())
    cores = target.compute_units // target.attributes.get(EUS_PER_SUB_SLICE_INTEL, 1)
    return {
        name: Step(commands_in(each["commands"]), each["waits"], each["least"], cores) for name, each in traces.items()
    }
