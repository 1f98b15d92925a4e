"""The one page builder: scores and pictures in a single HTML file that needs no network."""

import base64
import io
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from PIL import Image

from real2sim.core.runs import replacing


class Figure(NamedTuple):
    title: str
    note: str
    rows: Mapping[str, Sequence[np.ndarray] | np.ndarray]  # A label, and its (H, W, 3) uint8 pictures.


def _data_url(rgb: np.ndarray) -> str:
    png = io.BytesIO()
    Image.fromarray(rgb).save(png, "PNG")
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def write_page(
    path: Path,
    title: str,
    summary: str,
    scores: Mapping[str, Mapping[str, Any]],
    figures: Sequence[Figure],
    seconds: Mapping[str, float],
) -> None:
    """`scores` maps a row's name to what `score` returned."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"data_url": _data_url, "percent": "{:.0%}".format}
    template = environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    page = template.render(title=title, summary=summary, scores=scores, figures=figures, seconds=seconds)
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")
