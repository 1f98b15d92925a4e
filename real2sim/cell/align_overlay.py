"""A picture of frames with the simulator's outlines on them."""

import math
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from real2sim.cell.align_sketch import Fit, Sketcher
from real2sim.core.errors import InputError
from real2sim.core.progress import say
from real2sim.core.runs import make_folder, replacing

_LEAST_SIDE_PX, _MOST_COLUMNS = 400, 3
_OUTLINE, _POINT = (0, 255, 60), (255, 0, 200)
_MARK = "Software", "real2sim align"


def require_free(path: Path) -> None:
    """An overlay replaces an earlier overlay, and no other file."""
    if path.suffix.lower() != ".png":
        raise InputError(f"The overlay is a PNG picture, so --out must end in .png, but is {path}.")
    if path.exists() and "\0".join(_MARK).encode() not in path.read_bytes():
        raise InputError(f"{path} is no earlier overlay, and would be lost. Choose another --out.")
    make_folder(path.parent)


def _outlines(sketcher: Sketcher, change: np.ndarray, bodies: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    """(N, H, W): where the material changes, a surface folds, or one thing passes before another."""
    facing, depth_m, geoms = sketcher.draw(bodies, change, size_px)
    cues = np.stack([sketcher.geom_material[geoms], 30 * np.log(depth_m + 1e-6)], axis=3)
    cues = np.concatenate([cues, facing / 70], axis=3)
    jumps = [np.abs(np.diff(cues, axis=axis, prepend=cues.take([0], axis))).max(axis=3) for axis in (1, 2)]
    return np.maximum(*jumps) >= 1


def write_overlay(
    path: Path,
    sketcher: Sketcher,
    rgb: np.ndarray,
    fit: Fit | None = None,
    points: tuple[np.ndarray, np.ndarray] | None = None,
) -> None:
    """The first few of the (N, H, W, 3) prepared frames, in a row for the scene's camera and one for the fitted.

    :param points: (P, 3) metres, and the (P, 2) pixels where they were seen. A line leads to where a camera puts them.
    """
    zoom = math.ceil(_LEAST_SIDE_PX / max(rgb.shape[1:3]))
    size_px = zoom * rgb.shape[2], zoom * rgb.shape[1]
    frames = np.array([cv2.resize(one, size_px, interpolation=cv2.INTER_CUBIC) for one in rgb[:_MOST_COLUMNS]])

    def row(title: str, change: np.ndarray, bodies: np.ndarray) -> np.ndarray:
        outlines = _outlines(sketcher, change, bodies[:_MOST_COLUMNS], size_px)[..., None]
        picture = Image.fromarray(np.hstack(list(np.where(outlines, np.array(_OUTLINE, np.uint8), frames))))
        pen, font = ImageDraw.Draw(picture), ImageFont.load_default(15)
        if points:
            ends_px = np.stack([points[1], sketcher.pixels(points[0], change)[0]], axis=1)
            for seen, drawn in (zoom * (ends_px + 0.5) - 0.5).clip(-1e4, 1e4).tolist():
                pen.circle(seen, 4, outline=_POINT)
                pen.line([*seen, *drawn], _POINT, 2)
        pen.text((6, picture.height - 22), title, "white", font, stroke_width=2, stroke_fill="black")
        return np.asarray(picture)

    rows = [row("The scene's camera", np.zeros(6), sketcher.still_bodies())]
    if fit:
        rows.append(row("Fitted", fit.change, fit.bodies))
    notes = PngImagePlugin.PngInfo()
    notes.add_text(*_MARK)
    with replacing(path) as partial:  # A viewer that reloads the file never meets half of it.
        Image.fromarray(np.vstack(rows)).save(partial, pnginfo=notes, compress_level=1)
    if fit:  # A refusal of it may follow, and sends the user there.
        say(f"The overlay is in {path}.")
