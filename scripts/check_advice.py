"""Checks each package that the project tells users to install against the index of that Debian release."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from paddle_opencl._cli.advice import LOADER, RELEASES, Advice, Hardware

ROOT = Path(__file__).resolve().parents[1]
MANUAL = ROOT / "docs/install.md"
WITH_COMMANDS = [ROOT / "README.md", ROOT / "CMakeLists.txt", *ROOT.glob("cmake/*.cmake"), *ROOT.glob("docs/*.md")]
TITLES = {"bookworm": "Debian 12", "trixie": "Debian 13", "forky": "Debian testing and unstable"}
# Each suite, and the release that it says it is.
SUITES = {"bookworm": "bookworm", "trixie": "trixie", "forky": "forky", "sid": "forky"}
PROCESSORS = {
    "amd64": set(Hardware) - {Hardware.MALI, Hardware.MALI_OF_MAKER, Hardware.ADRENO},
    "arm64": set(Hardware) - {Hardware.INTEL_HD, Hardware.INTEL_XE, Hardware.INTEL_NEW},
}
# Words that only each driver brings into Rusticl's library. Debian has built Mesa without Rusticl before.
MARKS = {
    "iris": b"iris_bo_map",
    "radeonsi": b"(radeonsi, ",
    "panfrost": b"PAN_MESA_DEBUG",
    "freedreno": b"FD_MESA_DEBUG",
}


class Index:
    def __init__(self, folder: Path, release: str, processor: str) -> None:
        self.folder, self.release = folder, release
        self.suites = f"{release} {release}-backports" if release == "trixie" else release
        self.options = ["-o", f"APT::Architecture={processor}", "-o", f"APT::Architectures={processor}"]
        if not self.apt("update"):
            sys.exit(f"The index of {release} cannot be read")

    def apt(self, *arguments: object, folder: Path = ROOT) -> bool:
        command = [ROOT / "scripts/debian-apt", self.folder, self.suites, *self.options, *arguments]
        return subprocess.run(list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL).returncode == 0

    def serves(self, advice: Advice) -> bool:
        wanted = ["-t", self.release + "-backports" * advice.backports, *advice.package.split()]
        if not self.apt("install", "--simulate", *wanted):
            return False
        if not advice.rusticl:
            return True
        with tempfile.TemporaryDirectory() as name:
            self.apt("download", *wanted, folder=(folder := Path(name)))
            subprocess.run(["dpkg", "-x", next(folder.glob("*.deb")), folder], check=True)
            return any(MARKS[advice.rusticl] in each.read_bytes() for each in folder.rglob("libRusticlOpenCL.so.1"))


def advice_for(release: str, processor: str) -> Iterator[Advice]:
    yield from (each for hardware, each in RELEASES[release].items() if hardware in PROCESSORS[processor])
    yield Advice(LOADER)
    for file in WITH_COMMANDS:
        yield from map(Advice, re.findall(r"apt-get install ([\w+. -]*[\w+])", file.read_text()))


def cell(advice: Advice) -> str:
    text = f"`{advice.package}`" * bool(advice.package) + " from backports" * advice.backports
    text += " from non-free" * advice.non_free + f" with `RUSTICL_ENABLE={advice.rusticl}`" * bool(advice.rusticl)
    text = ", or ".join(filter(None, [text, re.sub(r"(.*), from (https:\S+)", r"[\1](\2)", advice.otherwise)]))
    return text[0].upper() + text[1:]


def table() -> str:
    rows = [["Hardware", *TITLES.values()]]
    for hardware in Hardware:
        cells = [cell(RELEASES[release][hardware]) for release in TITLES]
        rows.append(
            [hardware.value, *("The same" if each == last else each for last, each in zip(["", *cells], cells))]
        )
    heading, *lines = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([heading, "|---|---|---|---|", *lines])


def main() -> bool:
    right = table() in MANUAL.read_text()
    print("The manual has the same table" if right else f"FAILED: {MANUAL} should have this table:\n{table()}")
    for suite, release in SUITES.items():
        for processor in PROCESSORS:
            with tempfile.TemporaryDirectory() as folder:
                index = Index(Path(folder), suite, processor)
                for advice in dict.fromkeys(each for each in advice_for(release, processor) if each.package):
                    right &= (is_served := index.serves(advice))
                    print(
                        "ok" if is_served else "FAILED:", suite, processor, advice.package, advice.rusticl, flush=True
                    )
    return right


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
