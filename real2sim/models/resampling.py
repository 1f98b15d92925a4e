"""From a real lens's frames to a pinhole's, in operations that ONNX has.

What depends only on the lenses is worked out once, and kept as arrays: a cached tensor would outlive an export's trace.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from real2sim.core.camera import DepthLens, Lens
from real2sim.core.errors import InputError
from real2sim.models.lenses import pixel_rays, require_cover, to_pixels

Size = tuple[int, int]  # Width, height.
Window = tuple[slice, slice]  # Rows, columns.
_FINE = 2  # Work at this many times the pinhole's resolution, so that sampling between pixels adds little blur.
_POINTS_PER_CELL = 1.2  # Each way. With fewer, the background would show through cracks in a slanted foreground.


def resized(images: Tensor, size_px: Size) -> Tensor:
    """(N, C, H, W), uint8 or float."""
    return functional.interpolate(images, size_px[::-1], mode="bilinear", antialias=True)


def _times(size_px: Size, scale: float) -> Size:
    return max(1, round(size_px[0] * scale)), max(1, round(size_px[1] * scale))


@lru_cache(maxsize=8)
def _sampling(lens: Lens, frame_px: Size, view: Lens) -> tuple[Window, Size, np.ndarray]:
    """The part of a frame that the view takes in, the size to shrink it to, and the grid to sample it at."""
    lens = lens.scaled(frame_px)
    require_cover(lens, view)
    pixels = to_pixels(lens, pixel_rays(view.scaled(_times(view.size_px, _FINE))))
    scale = min(1.0, _FINE * view.focal_px[0] / lens.focal_px[0])
    margin_px = 2 / scale  # The shrinking filter's reach.
    first = np.maximum(pixels.min(axis=(0, 1)) - margin_px, 0).astype(int)
    end = np.minimum(pixels.max(axis=(0, 1)) + margin_px + 1, lens.size_px).astype(int)
    grid = 2 * (pixels + 0.5 - first) / (end - first) - 1
    (left, top), (right, bottom) = first.tolist(), end.tolist()
    # The samples of one pixel go to `_FINE`**2 whole pictures, one below another, which are quick to average.
    grid = np.concatenate([grid[y::_FINE, x::_FINE] for y, x in np.ndindex(_FINE, _FINE)], dtype=np.float32)
    return np.s_[top:bottom, left:right], _times((right - left, bottom - top), scale), grid


def undistorted(images: Tensor, lens: Lens, view: Lens) -> Tensor:
    """(N, C, H, W) frames through `lens`, uint8 or float, as the pinhole `view` sees them."""
    (rows, columns), size_px, grid = _sampling(lens, (images.shape[3], images.shape[2]), view)
    shrunk = resized(images[:, :, rows, columns], size_px).float()  # Sampling alone would alias.
    grids = torch.from_numpy(grid).expand(images.shape[0], -1, -1, -1)
    fine = functional.grid_sample(shrunk, grids, padding_mode="border", align_corners=False)
    mean = fine.unflatten(2, (_FINE**2, -1)).mean(dim=2)
    return mean if images.is_floating_point() else (mean + 0.5).to(images.dtype)


@lru_cache(maxsize=8)
def _projection(
    lens: DepthLens, frame_px: Size, view: Lens, nearest_m: float
) -> tuple[Window, Size, np.ndarray, np.ndarray]:
    """The depth pixels that can land in the view, the z-buffer's size, and each pixel's `slope` and the `offset`.

    A reading d lands at (u z, v z, z) = slope * d + offset, where u and v count cells from outside a 1-cell rim.
    """
    lens = lens.scaled(frame_px)
    points_per_px = min(np.divide(lens.focal_px, view.focal_px)) / _POINTS_PER_CELL
    stride = max(1, int(points_per_px / (_FINE * 0.75)))
    size_px = _times(view.size_px, min(_FINE, points_per_px / stride))
    to_cells = view.scaled(size_px).matrix()
    to_cells[:2, 2] += 1.5
    projection, rays = to_cells @ lens.depth_to_colour()[:3], pixel_rays(lens, stride)
    slope, offset = rays @ projection[:, :2].T + projection[:, 2], projection[:, 3]
    near, far = (ends[..., :2] / ends[..., 2:] for ends in (slope * nearest_m + offset, slope))
    rows, columns = np.nonzero(((np.maximum(near, far) > 0) & (np.minimum(near, far) < np.add(size_px, 2))).all(-1))
    if not len(rows):
        raise InputError("The depth camera sees nothing of the colour picture. Check camera.depth_lens's pose.")
    top, bottom, left, right = map(int, (rows.min(), rows.max() + 1, columns.min(), columns.max() + 1))
    window = np.s_[top * stride : bottom * stride : stride, left * stride : right * stride : stride]
    return window, size_px, np.ascontiguousarray(slope[top:bottom, left:right].transpose(2, 0, 1), np.float32), offset


def registered(depth_m: Tensor, lens: DepthLens, view: Lens, nearest_m: float) -> Tensor:
    """(N, H, W) depth through `lens`, as the pinhole `view` sees it, at a resolution of its own. 0 = no reading.

    Where surfaces overlap, the nearest hides the others. Readings below `nearest_m` may be missed at the rim.
    """
    frame_px = depth_m.shape[2], depth_m.shape[1]
    (rows, columns), (width, height), slope, offset = _projection(lens, frame_px, view, nearest_m)
    readings_m = depth_m[:, rows, columns]
    x, y, z_m = (readings_m * torch.from_numpy(slope[axis]) + float(offset[axis]) for axis in range(3))
    z_m = z_m.clamp(min=1e-6)
    # Whatever misses the picture, and every hole, lands on the rim, which is then cut off.
    column, row = (x / z_m).clamp(0, width + 1).int(), (y / z_m * readings_m.sign()).clamp(0, height + 1).int()
    cells = (row * (width + 2) + column).long().flatten(1)
    nearness = z_m.new_zeros(z_m.shape[0], (height + 2) * (width + 2))
    nearness = nearness.scatter_reduce(1, cells, z_m.reciprocal().flatten(1), "amax")
    nearness = nearness.unflatten(1, (height + 2, width + 2))[:, 1:-1, 1:-1]
    return nearness.sign() / nearness.clamp(min=1e-6)
