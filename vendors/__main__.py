"""Shows what GPU vendors' compilers make of the kernels, without a GPU.

Registers and spilled bytes are those of a work-item, but on Intel of a hardware thread. AMD's scalar spills do not
count, and Adreno's spills are inferred. Scratch is private memory outside the registers.
"""

import argparse
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Optional

from vendors.compilers import FOLDER, BuildError, Program, Report
from vendors.reports import POOL, compile_now, digest, report_of
from vendors.rules import RULES, Kernel, misses
from vendors.stand_in import DRIVER, Launch, RunError, launches_of
from vendors.targets import TARGETS

# Processes that run workloads. Each waits for one compiler at a time, and holds a model in memory.
PLANNERS = 2
ROW = "{:<46} {:>5} {:>9} {:>6} {:>7} {:>6} {:>9} {:>6} {:>13} {:>6} {:>12}  {}"
COLUMNS = ["width", "registers", "spills", "scratch", "local", "occupancy", "loop", "multiply-adds", "matrix"]
HEADING = ROW.format("", *COLUMNS, "loop scratch", "")


def row(name: str, report: Report, note: str = "") -> str:
    loop = report.loop
    sizes = report.width, report.registers, report.spills, report.scratch, report.local_memory, report.occupancy
    share = f"{loop.multiply_adds} = {int(1000 * loop.share) / 10}%"
    return ROW.format(
        name, *sizes, loop.instructions, share, loop.matrix_instructions, loop.scratch_accesses, note
    ).rstrip()


def compile_files(names: list[str], files: list[Path], options: str, keep: Optional[Path]) -> bool:
    jobs = {
        (name, file): POOL.submit(compile_now, TARGETS[name].compiler, Program(file.read_text(), options))
        for file in files
        for name in names
    }
    print(HEADING)
    built = True
    for (name, file), job in jobs.items():
        try:
            report, assembly = job.result()
        except BuildError as error:
            print(f"{file.stem} {name} does not build:\n{error}")
            built = False
            continue
        print(row(f"{file.stem} {name}", report))
        if keep:
            keep.mkdir(parents=True, exist_ok=True)
            (keep / f"{file.stem}.{name}.s").write_text(assembly)
    return built


def save(launch: Launch) -> str:
    """Returns the name of its source in build/vendors/programs."""
    name = f"{launch.kernel}-{digest(launch.program)[:8]}"
    (FOLDER / "programs").mkdir(exist_ok=True)
    (FOLDER / "programs" / f"{name}.cl").write_text(launch.program.source)
    return name


def judge(name: str, launches: list[Launch], everything: bool) -> bool:
    target = TARGETS[name]
    kernels: list[Kernel] = []
    lines: list[tuple[bool, str]] = []
    for launch in sorted(launches, key=lambda each: each.kernel):
        try:
            kernel = Kernel(target, launch, report_of(target.compiler, launch.program).result())
        except BuildError as error:
            lines.append((True, f"{save(launch)} {launch.workload} MISS: does not build:\n{error}"))
            continue
        kernels.append(kernel)
        missed = "; ".join(f"MISS: {text}" for text in misses(kernel))
        # There are hundreds of formulas.
        shown = launch.kernel not in ("map", "reduce") or bool(missed or kernel.report.spills or kernel.report.scratch)
        lines.append((shown, row(f"{save(launch)} {launch.workload}", kernel.report, missed)))
    table = FOLDER / f"{name}.txt"
    table.write_text("\n".join([HEADING, *(line for _, line in lines), ""]))

    print(f"\n{name}: {target.device}", HEADING, *(line for shown, line in lines if shown or everything), sep="\n")
    print(f"{name}: {len(kernels)} of {len(launches)} programs build. All are in {table}")
    for rule in RULES:
        if held := [rule.holds(kernel) for kernel in kernels if rule.applies_to(kernel)]:
            print(
                f"{name}: {'holds' if all(held) else 'MISS '} {sum(held):>4} of {len(held):<4} {rule.text}", flush=True
            )
    return len(kernels) == len(launches) and not any(map(misses, kernels))


def check(names: list[str], commands: list[list[str]], everything: bool) -> bool:
    failed = []
    planners = ThreadPoolExecutor(PLANNERS)
    try:
        plans = {name: [planners.submit(launches_of, TARGETS[name], each) for each in commands] for name in names}
        for name, parts in plans.items():
            launches = {launch.program: launch for part in reversed(parts) for launch in part.result()}
            if not judge(name, list(launches.values()), everything):
                failed.append(name)
    finally:
        planners.shutdown(cancel_futures=True)
    print(f"\nMissed on {', '.join(failed)}" if failed else "\nEvery rule holds")
    return not failed


def main() -> bool:
    parser = argparse.ArgumentParser(prog="python -m vendors", description=__doc__)
    parser.add_argument("what", nargs="*", metavar="TARGET | FILE.cl", help=f"by default all of {' '.join(TARGETS)}")
    parser.add_argument("--run", type=shlex.split, metavar="COMMAND", help="judge its kernels, not the workloads'")
    parser.add_argument("--all", action="store_true", help="also print the map and reduce kernels that are in order")
    parser.add_argument("--options", default=Program("").options, help="to build files with")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the assembly of files")
    given = parser.parse_intermixed_args()
    files = [Path(word) for word in given.what if word not in TARGETS]
    if wrong := [str(file) for file in files if not file.is_file()]:
        parser.error(f"{wrong[0]} is neither a file nor one of {' '.join(TARGETS)}")
    if not files and not DRIVER.exists():
        parser.error("the stand-in driver is not built; run `make develop`")
    names = [word for word in dict.fromkeys(given.what) if word in TARGETS] or list(TARGETS)
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in names:
        TARGETS[name].compiler.install()
    if files:
        return compile_files(names, files, given.options, given.keep)
    workloads = [[sys.executable, "-m", "vendors.workloads", str(part), str(PLANNERS)] for part in range(PLANNERS)]
    return check(names, [given.run] if given.run else workloads, given.all)


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except RunError as error:
        sys.exit(str(error))
    finally:
        POOL.shutdown(cancel_futures=True)
