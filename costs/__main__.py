"""Counts what a GPU would pay for whole steps and for each engine, and fails above the budgets of costs/budgets.py."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from costs import budgets
from costs.accesses import OPTIONS, PLUGIN, Launch, watch_calls
from costs.launches import Step, count_steps
from vendors.stand_in import RunError
from vendors.targets import TARGETS

STEP_ROW = "{:<24} {:>8} {:>6} {:>6} {:>6} {:>10} {:>10}  {}"
LAUNCH_ROW = "{:<44} {:>12} {:>6} {:>8} {:>6}  {}"
# A launch that moves less says nothing about its kernel.
LEAST_BYTES = 4096


def step_misses(step: Step, budget: budgets.Budget) -> Iterator[str]:
    counts = len(step.launches), step.bytes / 1e9, step.bytes / max(step.least, 1), step.waits, len(step.alone)
    for name, count, most in zip(budget._fields, counts, budget):
        if most is not None and count > most:
            yield f"MISS: {name} {count:.4g} > {most}"


def judge_steps(target: str, steps: dict[str, Step], details: bool) -> bool:
    print(f"\n{target}: {TARGETS[target].device}")
    print(STEP_ROW.format("", "launches", "copies", "idle", "waits", "MB", "over least", ""))
    holds = True
    for name, step in steps.items():
        misses = "; ".join(step_misses(step, budgets.STEPS.get(name, budgets.Budget())))
        holds &= not misses
        counts = len(step.launches), len(step.commands) - len(step.launches), step.idle, step.waits
        over_least = f"{step.bytes / step.least:.2f}" if step.least else ""
        print(STEP_ROW.format(name, *counts, f"{step.bytes / 1e6:.1f}", over_least, misses).rstrip())
        for kernel, launches, moved in step.by_kernel() if details else ():
            print(f"    {launches:>5} {moved / 1e6:>10.1f} MB  {kernel}")
    return holds


def launch_misses(name: str, launch: Launch) -> Iterator[str]:
    if launch.sectors_used < (least := budgets.SECTORS.get(name, budgets.LEAST_SECTORS)):
        yield f"MISS: sectors under {least:.0%}"
    if launch.bank_cycles > budgets.MOST_BANK_CYCLES:
        yield f"MISS: bank cycles over {budgets.MOST_BANK_CYCLES}"


def worst_lines(launch: Launch) -> Iterator[str]:
    """Those with a tenth or more of the waste in their kind of memory."""
    wasted: Counter[tuple[str, str]] = Counter()
    for each in launch.accesses:
        lines = " <- ".join(line.strip()[:70] for line in each.lines[:1] + each.lines[1:][-1:])
        wasted[each.space, f"{each.direction} of {each.width}: {lines}"] += each.cost - each.useful
    for (space, where), waste in wasted.most_common():
        if (share := waste / launch.totals(space)[1]) > 0.04:
            yield f"      wastes {share:.0%}: {space} {where}"


def judge_accesses(launches: list[Launch], details: bool) -> bool:
    print("\n" + LAUNCH_ROW.format("Oclgrind", "instructions", "lanes", "sectors", "banks", "").rstrip())
    holds, shown = True, set()
    for launch in (each for each in launches if each.totals("global")[0] >= LEAST_BYTES):
        name = f"{launch.call}/{launch.kernel}"
        misses = "; ".join(launch_misses(name, launch))
        holds &= not misses
        figures = f"{launch.instructions / launch.issued:.0%}", f"{launch.sectors_used:.0%}", f"{launch.bank_cycles:.2f}"
        if (name, figures) not in shown:
            shown.add((name, figures))
            print(LAUNCH_ROW.format(name, launch.issued, *figures, misses).rstrip())
            print(*(f"{line}\n" for line in worst_lines(launch) if details and misses), sep="", end="")
    return holds


def main() -> bool:
    parser = argparse.ArgumentParser(prog="python -m costs", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", default=["arc-b", "iris-xe"], help=" ".join(TARGETS))
    parser.add_argument("--only", default="", metavar="REGEX", help="the steps and calls to count")
    parser.add_argument("--part", choices=["steps", "calls"], help="count only these")
    parser.add_argument("--details", action="store_true", help="print each step's kernels, and the lines that waste")
    given = parser.parse_args()
    if unknown := [name for name in given.targets if name not in TARGETS]:
        parser.error(f"{unknown[0]} is not one of {' '.join(TARGETS)}")
    if not PLUGIN.exists():
        parser.error("the plugin for Oclgrind is not built; run `make costs`")
    with ThreadPoolExecutor(2) as pool:
        steps = {name: pool.submit(count_steps, TARGETS[name], given.only) for name in given.targets if given.part != "calls"}
        calls = [pool.submit(watch_calls, table, given.only) for table in OPTIONS if given.part != "steps"]
        verdicts = [judge_steps(name, counted.result(), given.details) for name, counted in steps.items()]
        if calls:
            verdicts.append(judge_accesses([each for part in calls for each in part.result()], given.details))
    print("\nEvery budget holds" if all(verdicts) else "\nA budget is missed")
    return all(verdicts)


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except RunError as error:
        sys.exit(str(error))
