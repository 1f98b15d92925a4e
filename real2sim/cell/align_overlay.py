"""A picture of frames with the simulator's outlines on them."""

import math
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from real2sim.cell.align_sketch import Sketcher
from real2sim.core.errors import InputError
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


class Overlay:
    """A row for each camera, with the first few of the (N, H, W, 3) prepared frames in it."""

    def __init__(self, sketcher: Sketcher, rgb: np.ndarray) -> None:
        self._sketcher, self._zoom = sketcher, math.ceil(_LEAST_SIDE_PX / max(rgb.shape[1:3]))
        self._size_px = self._zoom * rgb.shape[2], self._zoom * rgb.shape[1]
        self._frames = np.array(
            [cv2.resize(x, self._size_px, interpolation=cv2.INTER_CUBIC) for x in rgb[:_MOST_COLUMNS]]
        )
        self._rows: list[np.ndarray] = []

    def _outlines(self, change: np.ndarray, bodies: np.ndarray) -> np.ndarray:
        """(N, H, W): where the material changes, a surface folds, or one thing passes before another."""
        facing, depth_m, geoms = self._sketcher.draw(bodies, change, self._size_px)
        cues = np.stack([self._sketcher.geom_material[geoms], 30 * np.log(depth_m + 1e-6)], axis=3)
        cues = np.concatenate([cues, facing / 70], axis=3)
        jumps = [np.abs(np.diff(cues, axis=axis, prepend=cues.take([0], axis))).max(axis=3) for axis in (1, 2)]
        return np.maximum(*jumps) >= 1

    def add(self, title: str, change: np.ndarray, bodies: np.ndarray, points_px: np.ndarray | None = None) -> None:
        """points_px: (2, P, 2), where known points were seen and where this camera puts them. A line joins the two."""
        outlines = self._outlines(change, bodies[:_MOST_COLUMNS])[..., None]
        row = Image.fromarray(np.hstack(list(np.where(outlines, np.array(_OUTLINE, np.uint8), self._frames))))
        pen = ImageDraw.Draw(row)
        if points_px is not None:
            for seen, drawn in (self._zoom * (points_px + 0.5) - 0.5).swapaxes(0, 1).clip(-1e4, 1e4).tolist():
                pen.circle(seen, 4, outline=_POINT)
                pen.line([*seen, *drawn], _POINT, 2)
        pen.text((6, row.height - 22), title, "white", ImageFont.load_default(15), stroke_width=2, stroke_fill="black")
        self._rows.append(np.asarray(row))

    def save(self, path: Path) -> None:
        notes = PngImagePlugin.PngInfo()
        notes.add_text(*_MARK)
        with replacing(path) as partial:  # A viewer that reloads the file never meets half of it.
            Image.fromarray(np.vstack(self._rows)).save(partial, pnginfo=notes, compress_level=1)
