"""What the kernels that are launched must hold to.

Tiles with fewer than 8x8 sums for a work-item need a smaller share of multiply-adds, as they serve results on which a
larger tile would multiply zeros. It is smaller again on a GPU that cannot add its 64-bit addresses in one instruction.

`ptxas` may spill a few bytes so that one more group fits a core, and OpenCL C cannot forbid that. Such spills miss a
rule only if they remain with `-minnctapersm=1`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from vendors.compilers import Report, round_up
from vendors.stand_in import Launch
from vendors.targets import Target


@dataclass(frozen=True)
class Kernel:
    target: Target
    launch: Launch
    report: Report

    @property
    def on_rusticl(self) -> bool:
        return self.target.vendor.platform == "rusticl"

    def defines(self, **macros: object) -> bool:
        lines = set(self.launch.program.source.splitlines())
        return all(f"#define {name} {value}" in lines for name, value in macros.items())

    @property
    def spills(self) -> bool:
        return self.report.spills > 0 and not self.report.spills_by_choice

    @property
    def has_scratch(self) -> bool:
        """Beyond the stack frame of the spills that ptxas chose."""
        return self.report.scratch > round_up(self.report.spills, 8) * self.report.spills_by_choice

    @property
    def is_batch(self) -> bool:
        return "#define ALL_BUFFERS" in self.launch.program.source

    @property
    def float32(self) -> bool:
        """Whether its inputs are, by the macros of core/config.cc."""
        return self.defines(S="float", BITS="uint")

    @property
    def suits_units(self) -> bool:
        """Whether its inputs are 16-bit floats, and the device has matrix units."""
        return self.target.matrix_units and self.defines(S="float", BITS="ushort")

    @property
    def light(self) -> bool:
        """Whether it is a tile for small or narrow results, which use each element that is loaded only a few times."""
        return any(self.defines(**{side: 4}) for side in ("ITEM_M", "ITEM_N"))


Condition = Callable[[Kernel], bool]


def always(kernel: Kernel) -> bool:
    return True


@dataclass(frozen=True)
class Rule:
    text: str
    kernels: str  # a pattern for their names
    holds: Condition
    where: Condition = always

    def applies_to(self, kernel: Kernel) -> bool:
        return bool(re.fullmatch(self.kernels, kernel.launch.kernel)) and self.where(kernel)


def multiply_adds(kernels: str, percent: int, light: bool, where: Condition = always) -> Rule:
    return Rule(
        f"{percent}% multiply-adds in {'light ' * light}float32 {kernels}",
        kernels,
        lambda k: 100 * k.report.loop.share >= percent,
        lambda k: k.float32 and k.light == light and k.target.compiler.shows_loops and where(k),
    )


RULES = [
    Rule(
        "the work-group and its local memory fit",
        ".*",
        lambda k: k.launch.group <= k.report.work_group and k.report.local_memory <= k.target.local_memory,
    ),
    Rule("no spills in products", "(gemm|convolution)(_int8)?|few_rows", lambda k: not k.spills),
    Rule("no spills in depthwise and Winograd", "depthwise.*|winograd.*", lambda k: not k.spills),
    Rule(
        "no spills or scratch in FFTs, rows, scans, sorts and pooling",
        "fft|reduce|scan|nonzero|radix_tiles|rank_sort|select_few|select_many|draw_from_nucleus|histogram|ctc|block_pool",
        lambda k: not k.spills and not k.has_scratch,
    ),
    Rule(
        "no spills in factorisations, sweeps and sparse products",
        ".*_panel|jacobi|substitute|greedy|transducer|viterbi|edit_distance|pool_regions|sparse_product",
        lambda k: not k.spills,
    ),
    Rule("no spills in attention", "attention.*", lambda k: not k.spills),
    Rule("at most 40 KiB of local memory in attention", "attention.*", lambda k: k.report.local_memory <= 40 << 10),
    Rule(
        "the matrix instruction in the main loop of 16-bit products and attention",
        "gemm|convolution|attention_(forward|query_grad|key_grad)",
        lambda k: k.report.loop.matrix_instructions > 0,
        lambda k: k.suits_units,
    ),
    Rule(
        "the matrix instruction in the main loop of int8 products",
        "(gemm|convolution)_int8",
        lambda k: k.report.loop.matrix_instructions > 0,
        lambda k: k.defines(INT8=1),
    ),
    Rule(
        "35% dot products in the other int8 products",
        "(gemm|convolution)_int8",
        lambda k: k.report.loop.share >= 0.35,
        lambda k: not k.defines(INT8=1) and not k.on_rusticl and k.target.has_dots and k.target.compiler.shows_loops,
    ),
    multiply_adds("gemm", 70, light=False),
    multiply_adds("convolution", 60, light=False),
    multiply_adds("gemm", 50, light=True, where=lambda k: not k.target.slow_addresses),
    multiply_adds("gemm", 40, light=True, where=lambda k: k.target.slow_addresses),
    multiply_adds("convolution", 40, light=True),
    Rule(
        "no scratch in map and copy",
        "map|transpose_tiles",
        lambda k: k.report.scratch == 0,
        # Under Mesa 25.0, LLVM reserves some for the scalar registers of a batch, which it then keeps in vector ones.
        lambda k: k.on_rusticl and not (k.target.compiler.driver == "mesa-13" and k.is_batch),
    ),
    Rule(
        "no scratch in a main loop",
        ".*",
        lambda k: k.report.loop.scratch_accesses == 0,
        lambda k: k.on_rusticl and k.target.compiler.shows_loops,
    ),
]


def misses(kernel: Kernel) -> list[str]:
    return [rule.text for rule in RULES if rule.applies_to(kernel) and not rule.holds(kernel)]
