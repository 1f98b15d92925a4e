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


@kernel
def _find_keys(rgb: np.ndarray, keys: np.ndarray) -> None:
    """Add the highest four bits of each of a pixel's channels to its key. Both are flat."""
    for pixel in range(len(keys)):
        at = np.uint64(3 * pixel)
        keys[pixel] |= (rgb[at] >> 4) << 8 | (rgb[at + np.uint64(1)] >> 4) << 4 | rgb[at + np.uint64(2)] >> 4


@kernel
def _means(keys: np.ndarray, rgb: np.ndarray, count: int, doubt: float) -> np.ndarray:
    """(count, 3) float32: for each key, drawn towards 0 as if by `doubt` more pixels. The arguments are flat."""
    sums, means = np.zeros((count, 4)), np.empty((count, 3), np.float32)
    for pixel in range(len(keys)):
        key = np.uint64(keys[pixel])
        sums[key, 3] += 1
        for channel in range(3):
            sums[key, channel] += rgb[np.uint64(3 * pixel + channel)]
    for row in range(count):
        for channel in range(3):
            means[row, channel] = sums[row, channel] / (sums[row, 3] + doubt)
    return means


@kernel
def _add_colours(rgb: np.ndarray, keys: np.ndarray, colours: np.ndarray) -> None:
    """Add to each pixel the row of `colours` that its key names. The first two are flat."""
    for pixel in range(len(keys)):
        key = np.uint64(keys[pixel])
        for channel in range(3):
            rgb[np.uint64(3 * pixel + channel)] += colours[key, channel]


class Likeness:
    """Learned from real frames and the drawings that match them. Pixels drawn alike get one colour.

    :param detailed: add the stains, stickers and clutter that the frames show, for a fixed camera as a backdrop. That
        places the frames precisely among each other, but no longer says whether they all are a little off.
    """

    def __init__(self, stage: Stage, drawing: Drawing, real_rgb: np.ndarray, *, detailed: bool) -> None:
        mean = np.array(cv2.mean(real_rgb.reshape(-1, *real_rgb.shape[2:]))[:3], np.float32)
        self._stage, unexplained = stage, (real_rgb - mean).ravel()
        keys = self._keys(drawing)
        shades = _means(keys, unexplained, _COLOURS, 1)
        self._palette = mean + shades
        self.backdrop: np.ndarray | None = None
        self._marks: np.ndarray | None = None  # What each cell adds to its colour.
        if detailed and stage.camera_is_fixed:
            self.backdrop = backdrop_of(real_rgb, ~stage.stands_still[drawing.bodies])
        elif detailed:
            _add_colours(unexplained, keys, -shades)
            self._marks = _means(self._cells(drawing), unexplained, _CELLS + 1, 3)
            self._marks[0] = 0

    def _cells(self, drawing: Drawing) -> np.ndarray:
        cells, views = np.empty_like(drawing.labels), drawing.views
        camera_to_cells = np.linalg.inv(views.body_to_world) @ views.camera_to_world[:, None] / self._stage.pixel_m
        _find_cells(drawing.depth_m, drawing.bodies, camera_to_cells, views.intrinsics_px, cells)
        return cells.ravel()

    def _keys(self, drawing: Drawing) -> np.ndarray:
        """Flat: each pixel's row of the palette."""
        keys = np.zeros(drawing.labels.size, np.int32)
        if self._stage.world.target_is_hole:
            parts = drawing.parts.reshape(-1, drawing.labels.shape[2])
            held, target = ((parts == part.value).view(np.uint8) for part in (Part.HELD, Part.TARGET))
            # A real rim is chamfered, and a gap beside the peg is darker than an open hole. Both pass for a wider gap.
            rim, gap = cv2.dilate(target, _CROSS) & ~held, cv2.dilate(held, _CROSS, iterations=4) & target
            np.left_shift((rim + 2 * gap).ravel(), 12, out=keys, dtype=np.int32)
        _find_keys(drawing.rgb.ravel(), keys)
        return keys

    def paint(self, drawing: Drawing) -> np.ndarray:
        """(N, H, W, 3) float32, from 0 to 255."""
        rgb = np.zeros(drawing.rgb.shape, np.float32)
        _add_colours(rgb.ravel(), self._keys(drawing), self._palette)
        if self._marks is not None:
            _add_colours(rgb.ravel(), self._cells(drawing), self._marks)
            rgb.clip(0, 255, out=rgb)
        if self.backdrop is not None:
            np.copyto(rgb, self.backdrop, where=self._stage.stands_still[drawing.bodies][..., None])
        return rgb
