"""The one page builder: a verdict, scores and pictures in a single HTML file that needs no network."""

import base64
import io
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from PIL import Image

from real2sim.core.errors import InputError
from real2sim.core.runs import make_folder, replacing
from real2sim.evaluation.verdict import Fault

_MARK = '<meta name="generator" content="real2sim">'


class Figure(NamedTuple):
    title: str
    note: str
    rows: Mapping[str, Sequence[np.ndarray] | np.ndarray]  # A label, and its (H, W, 3) uint8 pictures.


class Card(NamedTuple):
    """A picture, its translation, and that translated back."""

    notes: Sequence[str]
    start: np.ndarray
    there: np.ndarray
    back: np.ndarray | None
    outlines: Sequence[tuple[str, np.ndarray]]  # A colour, and a (P, 2) polygon in pixels.
    arrow: np.ndarray | None = None  # (2,) across and down. 1 is a full step.
    doubtful: bool = False


class Curve(NamedTuple):
    title: str
    points: np.ndarray  # (P, 2): step and value.


class Findings(NamedTuple):
    faults: Sequence[Fault]
    figures: Mapping[str, Any]
    has_scene: bool
    real: Sequence[Card]
    sim: Sequence[Card]
    curves: Sequence[Curve]


def _data_url(rgb: np.ndarray) -> str:
    png = io.BytesIO()
    Image.fromarray(rgb).save(png, "PNG")
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def _points(points: np.ndarray) -> str:
    return " ".join(f"{x:.4g},{y:.4g}" for x, y in points)


def _plotted(points: np.ndarray) -> np.ndarray:
    """Spread over 100 by 40, with y down."""
    return (points - points.min(axis=0)) / (np.ptp(points, axis=0) + 1e-12) * [100, -40] + [0, 40]


def require_page_free(path: Path) -> None:
    """An earlier page may be replaced, and nothing else."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"--out must name an .html file, but is {path}.")
    if path.exists() and _MARK.encode() not in path.read_bytes():
        raise InputError(f"{path} exists and is no page of real2sim's. Choose another --out.")


def write_page(
    path: Path,
    title: str,
    summary: str,
    findings: Findings,
    scores: Mapping[str, Mapping[str, Any]] | None = None,
    figures: Sequence[Figure] = (),
    seconds: Mapping[str, float] | None = None,
) -> None:
    """`scores` maps a row's name to what `score` returned."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"data_url": _data_url, "percent": "{:.0%}".format, "points": _points, "plotted": _plotted}
    template = environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    page = template.render(
        mark=_MARK, title=title, summary=summary, findings=findings, scores=scores, figures=figures, seconds=seconds
    )
    make_folder(path.parent)
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")
