import re
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def figure_from(example, *arguments):
    finished = subprocess.run([sys.executable, EXAMPLES / example, *arguments], capture_output=True, text=True)
    assert (finished.returncode, "falls back" in finished.stderr) == (0, False), finished.stderr
    return float(re.search(r"[\d.]+", finished.stdout)[0])


def test_poisson():
    assert figure_from("poisson.py", "--steps=300") < 0.05


def test_communities():
    assert figure_from("communities.py") >= 90
