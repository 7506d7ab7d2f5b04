"""Chooses the Paddle to build for: the one that is installed, or else the newest that is supported.

CMake runs this file for that Paddle's version and folder. scikit-build-core imports it for the package's requirements.
"""

from __future__ import annotations

import subprocess
import sys

# What differs between them is in src/plugin/core/paddle_releases.h.
SUPPORTED = ("3.2.2", "3.3.0", "3.3.1")
ANY_SUPPORTED = f"paddlepaddle>={SUPPORTED[0]},<={SUPPORTED[-1]}"
# Importing Paddle would load any plugin that is already installed.
FIND = """
from importlib.metadata import distributions
for each in distributions(name="paddlepaddle"):
    print(each.version, each.locate_file("paddle"), sep=";")
"""


def installed() -> tuple[str, str] | None:
    """Its version and its folder. pip hides it from a build through environment variables, which -E ignores."""
    for flags in ([], ["-E"]):
        found = subprocess.check_output([sys.executable, *flags, "-c", FIND], text=True).splitlines()
        if found:
            version, _, folder = found[0].partition(";")
            if version not in SUPPORTED:
                sys.exit(
                    f"paddle-opencl supports paddlepaddle {', '.join(SUPPORTED)}, but {version} is installed. Run "
                    f"`pip install '{ANY_SUPPORTED}'` first, in a new environment if other programs need {version}."
                )
            return version, folder
    return None


def requirement() -> str:
    paddle = installed()
    return f"paddlepaddle=={paddle[0]}" if paddle else ANY_SUPPORTED


def get_requires_for_dynamic_metadata(_settings: object) -> list[str]:
    return [] if installed() else [requirement()]


def dynamic_metadata(settings: dict[str, list[str]], _project: object) -> dict[str, list[str]]:
    return {"dependencies": [requirement(), *settings["others"]]}


def dynamic_wheel(_settings: object) -> dict[str, bool]:
    return {"dependencies": True}


if __name__ == "__main__":
    print(*installed() or sys.exit(f"Paddle is missing. Run: pip install '{requirement()}'"), sep=";")
