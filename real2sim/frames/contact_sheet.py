"""A page of labelled thumbnails, each with its depth below it."""

import math

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from real2sim.core.devices import Frame

_COLUMNS, _MOST_TILES = 6, 24
_TILE, _LABEL_PX, _GAP_PX = (240, 180), 18, 6
_PAPER, _INK = (32, 32, 32), (230, 230, 230)


def _painted(depth_m: np.ndarray) -> tuple[np.ndarray, str]:
    """Near is red, far is blue, and no reading is black. With the range that the colours span."""
    if not (valid := depth_m > 0).any():
        return np.zeros((*depth_m.shape, 3), np.uint8), "no reading"
    near_m, far_m = np.percentile(depth_m[valid], [2, 98])
    levels = np.interp(depth_m, [near_m, far_m], [240, 15]).astype(np.uint8)
    rgb = cv2.applyColorMap(levels, cv2.COLORMAP_TURBO)[..., ::-1] * valid[..., None]
    return rgb, f"red {near_m:.3g} m, blue {far_m:.3g} m"


class ContactSheet:
    """Is offered each of `count` frames in turn, and keeps an even choice of them."""

    def __init__(self, count: int) -> None:
        self._chosen = set(np.linspace(0, count - 1, _MOST_TILES).round().astype(int))
        self._offered = 0
        self._tiles: list[list[tuple[Image.Image, str]]] = []

    def add(self, frame: Frame, label: str) -> None:
        if self._offered in self._chosen:
            pictures = [(frame.rgb, label)] + ([] if frame.depth_m is None else [_painted(frame.depth_m)])
            self._tiles.append([(ImageOps.pad(Image.fromarray(rgb), _TILE, color=_PAPER), s) for rgb, s in pictures])
        self._offered += 1

    def image(self) -> Image.Image:
        width, height = _TILE[0] + _GAP_PX, _TILE[1] + _LABEL_PX + _GAP_PX
        layers = max(map(len, self._tiles))
        columns, rows = min(len(self._tiles), _COLUMNS), math.ceil(len(self._tiles) / _COLUMNS) * layers
        sheet = Image.new("RGB", (columns * width + _GAP_PX, rows * height + _GAP_PX), _PAPER)
        pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)
        for index, tile in enumerate(self._tiles):
            for layer, (picture, label) in enumerate(tile):
                x, y = _GAP_PX + index % _COLUMNS * width, _GAP_PX + (index // _COLUMNS * layers + layer) * height
                sheet.paste(picture, (x, y))
                while font.getlength(label) > _TILE[0]:  # The end of a path tells frames apart.
                    label = "..." + label[4:]
                pen.text((x, y + _TILE[1] + 2), label, _INK, font)
        return sheet
