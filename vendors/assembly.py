"""Reads each vendor's assembly into a flow graph.

Each instruction of a loop counts once, taken or not, and so does an instruction of a matrix unit. AMD's dual-issue and
packed ones count twice, and Adreno's as often as they repeat.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from vendors.loops import Block, Counts

MATRIX_INSTRUCTION = r"dpas|v_wmma|(@\S+ +)?[HI]MMA"


@dataclass(frozen=True)
class Syntax:
    """Patterns for the start of a line, stripped of its `noise`."""

    noise: str
    label: str
    instruction: str
    branch: str  # captures the label that it may go to
    leaves: str  # never goes on to the next line
    multiply_add: str
    scratch_access: str
    operations: Callable[[str], Iterable[str]] = lambda line: [line]

    def counts(self, line: str) -> Counts:
        each = list(self.operations(line))
        return Counts(
            len(each),
            sum(bool(re.match(self.multiply_add, operation)) for operation in each),
            sum(bool(re.match(self.scratch_access, operation)) for operation in each),
            sum(bool(re.match(MATRIX_INSTRUCTION, operation)) for operation in each),
        )

    def blocks(self, text: str) -> dict[str, Block]:
        block = Block()
        blocks = {"": block}
        for number, raw in enumerate(text.splitlines()):
            line = re.sub(self.noise, "", raw).strip()
            if label := re.match(self.label, line):
                block.successors.add(label[1])
                block = blocks[label[1]] = Block()
            elif re.match(self.instruction, line):
                block.counts += self.counts(line)
                branch, leaves = re.match(self.branch, line), re.match(self.leaves, line)
                if branch:
                    block.successors.add(branch[1])
                if branch and not leaves:
                    block.successors.add(str(number))
                if branch or leaves:
                    block = blocks[str(number)] = Block()
        return blocks


def amd_operations(line: str) -> list[str]:
    return [line] * 2 if line.startswith("v_pk_") else line.replace("v_dual_", "v_").split(" :: ")


def adreno_operations(line: str) -> list[str]:
    repeated = re.fullmatch(r"\(rpt(\d)\)\s*(.*)", line)
    if not repeated:
        return [line]
    return [repeated[2]] * (1 if repeated[2] == "nop" else 1 + int(repeated[1]))


# From LLVM and from Mesa's ACO. Both jump a long way by adding a difference of labels to the program counter.
AMD = Syntax(
    noise=r";.*",
    label=r"([.\w]+):",
    instruction=r"[a-z]+_\w+",
    branch=r"(?:s_c?branch\w* |s_add_u32 .*\((?=\.LBB))([.\w]+)",
    leaves=r"s_branch|s_endpgm|s_setpc",
    multiply_add=r"v_(pk_)?(fma|mac|mad)\w*_f(16|32|64)|v_dot2\w*_f32|v_dot4|v_wmma",
    scratch_access=r"scratch_",
    operations=amd_operations,
)
ROCM = replace(AMD, scratch_access=r"scratch_|buffer_(load|store)")  # LLVM has no other use for buffers

NVIDIA = Syntax(
    noise=r"/\*.*?\*/",
    label=r"([.$\w]+):",
    instruction=r"(@\S+ +)?[A-Z].*;",
    branch=r".*\b(?:BRA|CALL\.REL\.NOINC)\b.*`\((\.L\w+)\)",  # sm_86 leaves some loops by a call
    leaves=r"BRA `|EXIT|RET",
    multiply_add=r"(@\S+ +)?([FD]FMA|[HI]MMA|IDP\.4A)",  # HFMA2 mostly serves to load constants
    scratch_access=r"(@\S+ +)?(LDL|STL)",
)

ADRENO = Syntax(
    noise=r"^MESA: info: |\((sy|ss|jp|ul|eq|sat|nop\d)\)",
    label=r"(l\d+):",
    instruction=r"[a-z(]",
    branch=r"(?:br|jump|ball|bany|get|shps).*#(l\d+)",
    leaves=r"jump|end",
    multiply_add=r"mad\.f(16|32)",
    scratch_access=r"ldp|stp",
    operations=adreno_operations,
)


def intel_blocks(text: str) -> dict[str, Block]:
    """Intel's compiler lists each block's successors. Multiply-adds of a lane or two are parts of integer divisions."""
    blocks: dict[str, Block] = {}
    _, *parts = re.split(r"^// (B\d+):.*Succs:\{(.*)\}$", text, flags=re.MULTILINE)
    for name, successors, code in zip(parts[::3], parts[1::3], parts[2::3]):
        lines = re.findall(r"^(?:\(\S+\))? +([a-z].*)", code, re.MULTILINE)
        counts = Counts(
            len(lines),
            sum(bool(re.match(r"ma[dc] \((8|16|32)\|\w+\) +\S+:[hd]?f |dpas|dp4a", line)) for line in lines),
            sum(bool(re.match(r"(send|load|store).*(\bspill|\bfill|scratch)", line)) for line in lines),
            sum(bool(re.match(MATRIX_INSTRUCTION, line)) for line in lines),
        )
        blocks[name] = Block(counts, set(re.findall(r"B\d+", successors)))
    return blocks
