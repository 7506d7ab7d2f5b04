"""Counts what a GPU would pay for whole steps and for each engine, and fails above the budgets of costs/budgets.py."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from costs import budgets
from costs.accesses import OPTIONS, PLUGIN, Launch, by_kernel, watch_calls
from costs.launches import Step, count_steps
from vendors.stand_in import RunError
from vendors.targets import TARGETS

STEP_ROW = "{:<24} {:>8} {:>6} {:>6} {:>6} {:>10} {:>10}  {}"
LAUNCH_ROW = "{:<50} {:>12} {:>6} {:>8} {:>6}  {}"
# A kernel with less of its call's sectors, such as one that makes a table, is left out.
LEAST_SHARE = 0.05


def step_misses(step: Step, budget: budgets.Budget) -> Iterator[str]:
    counts = len(step.launches), step.bytes / 1e9, step.bytes / max(step.least, 1), step.waits, len(step.alone)
    for name, count, most in zip(budget._fields, counts, budget):
        if most is not None and count > most:
            yield f"{name} {count:.4g} > {most}"


def judge_steps(target: str, steps: dict[str, Step], details: bool) -> bool:
    print(f"\n{target}: {TARGETS[target].device}")
    print(STEP_ROW.format("", "launches", "copies", "idle", "waits", "MB", "over least", ""))
    holds = True
    for name, step in steps.items():
        goal = budgets.STEPS[name]
        allowed = goal._replace(**budgets.SHORT_STEPS.get(name, {}).get(target, {}))
        misses, shortfalls = ("; ".join(step_misses(step, each)) for each in (allowed, goal))
        holds &= not misses
        remark = f"MISS: {misses}" if misses else shortfalls and f"short of the goal: {shortfalls}"
        counts = len(step.launches), len(step.commands) - len(step.launches), step.idle, step.waits
        over_least = f"{step.bytes / step.least:.2f}" if step.least else ""
        print(STEP_ROW.format(name, *counts, f"{step.bytes / 1e6:.1f}", over_least, remark).rstrip())
        for kernel, launches, moved in step.by_kernel() if details else ():
            print(f"    {launches:>5} {moved / 1e6:>10.1f} MB  {kernel}")
    return holds


def launch_misses(name: str, launch: Launch) -> Iterator[str]:
    if launch.sectors_used < (
        least := (budgets.PICKED_BY_DATA | budgets.SHORT_KERNELS).get(name, budgets.LEAST_SECTORS)
    ):
        yield f"MISS: sectors under {least:.0%}"
    if launch.bank_cycles > budgets.MOST_BANK_CYCLES:
        yield f"MISS: bank cycles over {budgets.MOST_BANK_CYCLES}"


def worst_lines(launch: Launch) -> Iterator[str]:
    """Those that waste more than a few percent of the cost in their kind of memory."""
    wasted: Counter[tuple[str, str]] = Counter()
    for each in launch.accesses:
        lines = " <- ".join(line.strip()[:70] for line in each.lines[:1] + each.lines[1:][-1:])
        wasted[each.space, f"{each.direction} of {each.width}: {lines}"] += each.cost - each.useful
    for (space, where), waste in wasted.most_common():
        if (share := waste / launch.totals(space)[1]) > 0.04:
            yield f"      wastes {share:.0%}: {space} {where}"


def judge_accesses(launches: list[Launch], details: bool) -> bool:
    print("\n" + LAUNCH_ROW.format("Oclgrind", "instructions", "lanes", "sectors", "banks", "").rstrip())
    of_call: Counter[str] = Counter()
    for each in launches:
        of_call[each.call] += each.totals("global")[1]
    holds = True
    for name, launch in by_kernel(launches).items():
        if launch.totals("global")[1] < LEAST_SHARE * of_call[launch.call]:
            continue
        misses = "; ".join(launch_misses(name, launch))
        holds &= not misses
        is_wasteful = launch.sectors_used < budgets.LEAST_SECTORS
        excuse = "the data picks the addresses" if name in budgets.PICKED_BY_DATA else "short of the goal"
        figures = (
            f"{launch.instructions / launch.issued:.0%}",
            f"{launch.sectors_used:.0%}",
            f"{launch.bank_cycles:.2f}",
        )
        print(LAUNCH_ROW.format(name, launch.issued, *figures, misses or (excuse if is_wasteful else "")).rstrip())
        print(*(f"{line}\n" for line in worst_lines(launch) if details and (misses or is_wasteful)), sep="", end="")
    return holds


def judge_rows(launches: list[Launch]) -> bool:
    """A product of a few more rows than four should cost what its rows do."""
    issued: Counter[int] = Counter()
    for each in launches:
        if each.call.startswith("rows_"):
            issued[int(each.call.removeprefix("rows_"))] += each.issued
    if 4 not in issued:
        return True
    ratios = {rows: count / rows / (issued[4] / 4) for rows, count in issued.items() if rows > 4}
    holds = all(ratio <= budgets.MOST_COST_OF_A_ROW for ratio in ratios.values())
    print("\nInstructions for each row of a product, over those with 4 rows")
    print(", ".join(f"{rows} rows {ratio:.2f}" for rows, ratio in ratios.items()), "" if holds else " MISS")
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
        steps = {
            name: pool.submit(count_steps, TARGETS[name], given.only) for name in given.targets if given.part != "calls"
        }
        calls = [pool.submit(watch_calls, table, given.only) for table in OPTIONS if given.part != "steps"]
        verdicts = [judge_steps(name, counted.result(), given.details) for name, counted in steps.items()]
        if calls:
            launches = [each for part in calls for each in part.result()]
            verdicts += [judge_accesses(launches, given.details), judge_rows(launches)]
    print("\nEvery budget holds" if all(verdicts) else "\nA budget is missed")
    return all(verdicts)


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except RunError as error:
        sys.exit(str(error))
