"""Draws the README's chart, from the table of training steps in docs/performance.md."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parents[1] / "docs"
COLOURS = {"irgrad": "#1f6feb", "JAX": "#9aa4b1", "PyTorch": "#cfd5dd"}


def main() -> None:
    section = (DOCS / "performance.md").read_text("utf-8").split("## Training steps")[1]
    rows = [line.split(" | ") for line in section.split("##")[0].splitlines() if "× |" in line]
    times = np.array([row[1:4] for row in rows], float)
    speeds, places = times[:, 1:].min(1, keepdims=True) / times, np.arange(len(rows))

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "irgrad"})
    figure, axes = plt.subplots(figsize=(7.5, 2.8), layout="constrained")
    for at, (system, colour) in enumerate(COLOURS.items()):
        bars = axes.bar(places + 0.28 * (at - 1), speeds[:, at], 0.26, color=colour, label=system)
        axes.bar_label(bars, fmt="%.1f", fontsize=9)
    axes.set_xticks(places, [row[0].removeprefix("| ") for row in rows])
    axes.set(yticks=[], title="Training steps a second, relative to the faster peer")
    axes.spines[["left", "right", "top"]].set_visible(False)
    axes.margins(y=0.1)
    axes.legend(frameon=False, ncols=3)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
