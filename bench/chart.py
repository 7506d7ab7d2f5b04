"""Draws the models' speeds beside their targets."""

from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure


def draw(rows: list[tuple[str, float, float]], file: Path) -> None:
    """A row is a label, a speed and its target."""
    labels, speeds, targets = zip(*reversed(rows))
    figure = Figure(figsize=(8, 1.2 + 0.27 * len(rows)), layout="constrained")
    axes = figure.subplots()
    colours = ["#3a7ca5" if speed >= target else "#d98032" for speed, target in zip(speeds, targets)]
    axes.barh(labels, speeds, color=colours)
    for row, (speed, target) in enumerate(zip(speeds, targets)):
        axes.text(max(speed, target) + 0.08, row, f"{speed:.2f}", va="center")
    axes.scatter(targets, labels, marker="|", s=150, color="black", label="target", zorder=3)
    axes.axvline(1, color="grey", linewidth=0.7)
    axes.set(xlabel="the rival's time over ours", xlim=(0, 1.12 * max(*speeds, *targets)))
    axes.margins(y=0.02)
    axes.legend(loc="upper right")
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(file, metadata={"Date": None, "Creator": None})
