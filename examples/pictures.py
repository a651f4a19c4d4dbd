"""Draws the examples' pictures into build/."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def picture(name: str, rows: int, columns: int, inches: tuple[float, float]) -> Iterator[Any]:
    """Gives a grid of Matplotlib axes, and saves it when the block ends."""
    from matplotlib.figure import Figure  # only here, so that the numbers need no Matplotlib

    figure = Figure(inches, dpi=110, layout="constrained")
    yield figure.subplots(rows, columns)
    path = Path("build", f"{name}.png")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path)
    print(f"the picture is in {path}")
