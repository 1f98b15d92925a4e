"""What the papers' plots share."""

from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from paper_runs import Result, grouped
from PIL import Image

_COLOURS = 128  # A palette makes the file a third of the size.


def panels(rows: int, columns: int, width_in: float, height_in: float, **sharing: Any) -> tuple[Figure, Any]:
    """A figure, and its (rows, columns) axes of this size each."""
    figure = Figure((columns * width_in, rows * height_in), dpi=90, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def save(figure: Figure, path: Path) -> None:
    figure.savefig(full := BytesIO(), format="png")
    Image.open(full).convert("RGB").quantize(_COLOURS, Image.Quantize.FASTOCTREE).save(path, optimize=True)


def draw_curves(axes: Any, trainings: list[Result]) -> None:
    """A line for each policy: the mean over its seeds, in a band from the worst seed to the best."""
    for policy, seeds in grouped(trainings, "policy").items():
        points = [{"steps": at, "rate": 100 * wins / count} for one in seeds for at, wins, count in one["curve"]]
        rates = {at / 1000: [one["rate"] for one in same] for at, same in sorted(grouped(points, "steps").items())}
        mean, low, high = ([pick(values) for values in rates.values()] for pick in (np.mean, np.min, np.max))
        look = {"color": "black", "zorder": 3} if policy == "mix" else {}
        (line,) = axes.plot(list(rates), mean, label=policy, **look)
        axes.fill_between(list(rates), low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.set(xlabel="Thousands of steps", ylabel="Success in training, %", xlim=(0, None), ylim=(0, 102))
    axes.legend(loc="lower right", fontsize="small")
