"""A render repainted in a real cell's colours."""

import cv2
import numpy as np

from real2sim.core.scene import Part
from real2sim.sim.render.raster import kernel
from real2sim.sim.stage import Drawing, Stage

_COLOURS = 2**14
_CELLS = 1_048_573  # A prime, and many more than a cell has in view.
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_MOST_BACKDROP_FRAMES = 63


def backdrop_of(real_rgb: np.ndarray, covered: np.ndarray | None = None) -> np.ndarray:
    """(H, W, 3) uint8: what a fixed camera sees behind all that moves. `covered`, (N, H, W), marks pixels to ignore."""
    some = slice(None, None, -(-len(real_rgb) // _MOST_BACKDROP_FRAMES))
    values = real_rgb[some]
    if covered is not None:
        # As many of them count as black as count as white, which leaves the median to the others.
        ignored = covered[some] & ~covered[some].all(axis=0)
        values = np.where(ignored[..., None], np.uint8(255) * (ignored.cumsum(axis=0) % 2 == 0)[..., None], values)
    return np.median(values, axis=0).astype(np.uint8)


@kernel
def _find_cells(
    depth_m: np.ndarray, bodies: np.ndarray, camera_to_cells: np.ndarray, intrinsics_px: np.ndarray, cells: np.ndarray
) -> None:
    """Hash the small cube of a body that each pixel shows. Cell 0 is for pixels with no depth."""
    for image in range(len(cells)):
        (fx, fy, cx, cy), poses = intrinsics_px[image], camera_to_cells[image]
        for row in range(cells.shape[1]):
            for column in range(cells.shape[2]):
                z_m, x, y = depth_m[image, row, column], (column - cx) / fx, (row - cy) / fy
                key = body = np.int64(bodies[image, row, column])
                for axis in range(3):
                    ray = poses[body, axis, 0] * x + poses[body, axis, 1] * y + poses[body, axis, 2]
                    key = key * 2039 + round(ray * z_m + poses[body, axis, 3])
                cells[image, row, column] = (1 + key % _CELLS) * (z_m > 0)


def _means(keys: np.ndarray, rgb: np.ndarray, count: int, doubt: float) -> np.ndarray:
    """(count, 3): for each key, drawn towards 0 as if by `doubt` more pixels."""
    sums = np.stack([np.bincount(keys.ravel(), channel, count) for channel in rgb.reshape(-1, 3).T], axis=1)
    return (sums / (np.bincount(keys.ravel(), minlength=count)[:, None] + doubt)).astype(np.float32)


class Likeness:
    """Learned from real frames and the drawings that match them. Pixels drawn alike get one colour.

    :param detailed: add the stains, stickers and clutter that the frames show, for a fixed camera as a backdrop. That
        places the frames precisely among each other, but no longer says whether they all are a little off.
    """

    def __init__(self, stage: Stage, drawing: Drawing, real_rgb: np.ndarray, *, detailed: bool) -> None:
        self._stage, mean = stage, real_rgb.mean(axis=(0, 1, 2)).astype(np.float32)
        self._palette = mean + _means(keys := self._keys(drawing), real_rgb - mean, _COLOURS, 1)
        self.backdrop: np.ndarray | None = None
        self._marks: np.ndarray | None = None  # What each cell adds to its colour.
        if detailed and stage.camera_is_fixed:
            self.backdrop = backdrop_of(real_rgb, ~stage.stands_still[drawing.bodies])
        elif detailed:
            self._marks = _means(self._cells(drawing), real_rgb - self._palette.take(keys, axis=0), _CELLS + 1, 3)
            self._marks[0] = 0

    def _cells(self, drawing: Drawing) -> np.ndarray:
        cells, views = np.empty_like(drawing.labels), drawing.views
        camera_to_cells = np.linalg.inv(views.body_to_world) @ views.camera_to_world[:, None] / self._stage.pixel_m
        _find_cells(drawing.depth_m, drawing.bodies, camera_to_cells, views.intrinsics_px, cells)
        return cells

    def _keys(self, drawing: Drawing) -> np.ndarray:
        coarse = (drawing.rgb >> 4).astype(np.uint16)
        keys = coarse[..., 0] << 8 | coarse[..., 1] << 4 | coarse[..., 2]
        if not self._stage.world.target_is_hole:
            return keys
        parts = drawing.parts.reshape(-1, keys.shape[2])
        held, target = ((parts == part).view(np.uint8) for part in (Part.HELD, Part.TARGET))
        # A real rim is chamfered, and a gap beside the peg is darker than an open hole. Both pass for a wider gap.
        rim, gap = cv2.dilate(target, _CROSS) & ~held, cv2.dilate(held, _CROSS, iterations=4) & target
        return keys | (rim + 2 * gap).astype(np.uint16).reshape(keys.shape) << 12

    def paint(self, drawing: Drawing) -> np.ndarray:
        """(N, H, W, 3) float32, from 0 to 255."""
        rgb = self._palette.take(self._keys(drawing), axis=0)
        if self._marks is not None:
            rgb = (rgb + self._marks.take(self._cells(drawing), axis=0)).clip(0, 255)
        if self.backdrop is not None:
            np.copyto(rgb, self.backdrop, where=self._stage.stands_still[drawing.bodies][..., None])
        return rgb
