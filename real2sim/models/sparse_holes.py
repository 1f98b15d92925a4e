"""What `holes.fill_holes` gives, for batches on the CPU. torch would enlarge each level whole, to use a few pixels."""

from typing import Any

import numpy as np
from numba import njit

from real2sim.core.sharing import in_turns

f32, u64 = np.float32, np.uint64  # Indices are unsigned, since numba checks others for wrap-around.
_kernel = njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
_INNER: dict[str, Any] = {
    "fastmath": True,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
_inner = njit(**_INNER)  # For what only compiled code calls.


@_inner
def _halve(fine: np.ndarray, coarse: np.ndarray) -> None:
    """The means of squares of four, or of fewer at an odd border."""
    height, width = fine.shape
    for row in range(len(coarse)):
        upper, lower = u64(2 * row), u64(min(2 * row + 1, height - 1))
        for column in range(width // 2):
            left, right = u64(2 * column), u64(2 * column + 1)
            total = fine[upper, left] + fine[upper, right] + fine[lower, left] + fine[lower, right]
            coarse[u64(row), u64(column)] = total * f32(0.25)
        if width % 2:
            coarse[row, -1] = (fine[upper, -1] + fine[lower, -1]) * f32(0.5)


@_inner
def _between(place: int, scale: np.float32, size: int) -> tuple[np.uint64, np.uint64, np.float32]:
    """The two coarse pixels on either side of a fine one, and the second's share."""
    middle = max(scale * (f32(place) + f32(0.5)) - f32(0.5), f32(0))
    return u64(int(middle)), u64(min(int(middle) + 1, size - 1)), middle - f32(int(middle))


@_inner
def _list_holes(fine_m: np.ndarray, coarse_weight: np.ndarray, squares: np.ndarray, holes: np.ndarray) -> np.uint64:
    """List the pixels that are 0, as row << 16 | column, and count them. A branch would often be mispredicted."""
    (height, width), doubtful, count = fine_m.shape, u64(0), u64(0)
    for row in range(len(coarse_weight)):
        for column in range(coarse_weight.shape[1]):
            squares[doubtful] = 2 * (row << 16 | column)
            doubtful += u64(coarse_weight[u64(row), u64(column)] < 1)
    for square in range(doubtful):
        for corner in (0, 1, 1 << 16, 1 << 16 | 1):
            holes[count] = place = squares[square] + corner
            row, column = min(place >> 16, height - 1), min(place & 0xFFFF, width - 1)
            count += u64((fine_m[u64(row), u64(column)] == 0) & (place == row << 16 | column))
    return count


@_inner
def _patch(fine_m: np.ndarray, coarse_m: np.ndarray, holes: np.ndarray) -> None:
    """Give the holes the bilinear enlargement of `coarse_m`."""
    (height, width), (rows, columns) = fine_m.shape, coarse_m.shape
    down, across = f32(rows) / f32(height), f32(columns) / f32(width)
    for place in holes:
        row, column = place >> 16, place & 0xFFFF
        (top, bottom, lower), (left, right, later) = _between(row, down, rows), _between(column, across, columns)
        above_m = (f32(1) - later) * coarse_m[top, left] + later * coarse_m[top, right]
        below_m = (f32(1) - later) * coarse_m[bottom, left] + later * coarse_m[bottom, right]
        fine_m[u64(row), u64(column)] = (f32(1) - lower) * above_m + lower * below_m


@_inner
def _weigh(depth_m: np.ndarray, weight: np.ndarray) -> bool:
    """Returns whether there is a hole."""
    readings = np.int32(0)
    for at in range(len(depth_m)):
        weight[at] = depth_m[at] > 0
        readings += np.int32(depth_m[at] > 0)
    return int(readings) < len(depth_m)


@_kernel
def _fill(first: int, stride: int, images_m: np.ndarray, pyramid: np.ndarray, shapes: np.ndarray) -> None:
    """`pyramid` is scratch: for each of the levels' `shapes`, two flat images."""
    squares, holes = np.empty(pyramid.shape[2], np.int32), np.empty(pyramid.shape[2] + 1, np.int32)

    def level_of(image: int, level: int) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = shapes[level, 0], shapes[level, 1]
        total_m = pyramid[level, 0, : rows * columns].reshape(rows, columns) if level else images_m[image]
        return total_m, pyramid[level, 1, : rows * columns].reshape(rows, columns)

    for image in range(first, len(images_m), stride):
        if not _weigh(images_m[image].reshape(-1), pyramid[0, 1]):
            continue
        for level in range(1, len(shapes)):
            (fine_m, fine_weight), (coarse_m, coarse_weight) = level_of(image, level - 1), level_of(image, level)
            _halve(fine_m, coarse_m)
            _halve(fine_weight, coarse_weight)
        for level in range(1, len(shapes)):
            for at in range(shapes[level, 0] * shapes[level, 1]):
                pyramid[level, 0, u64(at)] /= max(pyramid[level, 1, u64(at)], f32(1e-30))
        for level in range(len(shapes) - 1, 0, -1):
            fine_m, (coarse_m, coarse_weight) = level_of(image, level - 1)[0], level_of(image, level)
            _patch(fine_m, coarse_m, holes[: _list_holes(fine_m, coarse_weight, squares, holes)])


def fill_images(images_m: np.ndarray) -> None:
    """Contiguous (N, H, W) float32, in place."""
    count, height, width = images_m.shape
    levels = 1 + (max(height, width) - 1).bit_length()
    shapes = -(-np.array([height, width]) // 2 ** np.arange(levels)[:, None])

    def fill(first: int, stride: int) -> None:
        _fill(first, stride, images_m, np.empty((levels, 2, height * width), f32), shapes)

    in_turns(fill, count)
