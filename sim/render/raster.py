"""Visibility, for the CPU and the GPU alike: which pixels a triangle covers, and how near it is at each.

Vertices stay homogeneous, (x z, y z, z) for pixel (x, y) at depth z. A triangle's edges and its inverse depth are then
linear in the pixel, even when it reaches behind the camera, so the near plane is one more test and nothing is cut up.
Triangles are set up in float64. Pixels are tested in float32, counted from a corner near their triangle.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from real2sim.sim.render.lanes import LANES, Number, bits, double, floor, read, single, where

kernel = njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
inlined = njit(cache=True, fastmath=True, error_model="numpy", inline="always")
# For what only compiled code calls, and that allocates nothing: counting references would take longer than the work.
# A `step` is called, and a `piece` becomes part of its caller. They compile far faster than what is `inlined`.
_INNER: dict[str, Any] = {
    "fastmath": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
step, piece = njit(**_INNER), njit(**_INNER, forceinline=True)

Triple = tuple[Any, Any, Any]  # A point, a direction, or a plane: the coefficients of (x, y, 1).
Triangle = tuple[Triple, Triple, Triple]
Lens = tuple[float, float, float, float, float]  # fx, fy, cx, cy, and the distance of the near plane.
Box = tuple[Number, Number, Number, Number]  # The first column and row, then the last.
Outline = tuple[Triple, Triple, Triple, Triple]  # Three edges, each positive inside, and the inverse depth.
BLOCK_PX = 4  # The CPU's lanes are a square of pixels.


@piece
def row3(array: np.ndarray, row: int, column: int) -> Triple:
    return array[row, column], array[row, column + 1], array[row, column + 2]


@piece
def stored(numbers: np.ndarray, at: int) -> Triple:
    """Three numbers of one lane, from a flat array that has each number's lanes side by side."""
    # Unsigned, since numba checks other indices for wrap-around.
    return numbers[np.uint64(at)], numbers[np.uint64(at + LANES)], numbers[np.uint64(at + 2 * LANES)]


@piece
def dot(a: Triple, b: Triple) -> Number:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@piece
def cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@piece
def rotate(poses: np.ndarray, index: int, v: Triple) -> Triple:
    return (
        poses[index, 0, 0] * v[0] + poses[index, 0, 1] * v[1] + poses[index, 0, 2] * v[2],
        poses[index, 1, 0] * v[0] + poses[index, 1, 1] * v[1] + poses[index, 1, 2] * v[2],
        poses[index, 2, 0] * v[0] + poses[index, 2, 1] * v[1] + poses[index, 2, 2] * v[2],
    )


@piece
def transform(poses: np.ndarray, index: int, point: Triple) -> Triple:
    x, y, z = rotate(poses, index, point)
    return x + poses[index, 0, 3], y + poses[index, 1, 3], z + poses[index, 2, 3]


@piece
def at_pixel(plane: Triple, x: Number, y: Number) -> Number:
    return plane[0] * x + (plane[1] * y + plane[2])


@piece
def barycentric_planes(triangle: Triangle) -> Triangle:
    """For each corner, the plane that gives its barycentric weight divided by depth."""
    a, b, c = triangle
    p, q, r = cross(b, c), cross(c, a), cross(a, b)
    k = 1.0 / dot(a, p)
    return (p[0] * k, p[1] * k, p[2] * k), (q[0] * k, q[1] * k, q[2] * k), (r[0] * k, r[1] * k, r[2] * k)


@piece
def lens_of(intrinsics_px: np.ndarray, image: int, near_m: float) -> Lens:
    return intrinsics_px[image, 0], intrinsics_px[image, 1], intrinsics_px[image, 2], intrinsics_px[image, 3], near_m


@piece
def _outside(low: float, high: float, focal: float, along: float, z: float, radius: float) -> bool:
    """Whether a sphere lies beyond either of two opposite image borders, given relative to the principal point."""
    before = low * z - focal * along > radius * math.sqrt(focal * focal + low * low)
    return before | (focal * along - high * z > radius * math.sqrt(focal * focal + high * high))


@piece
def out_of_sight(
    bounds_m: np.ndarray, patch: int, poses: np.ndarray, body: int, lens: Lens, size_px: tuple[int, int]
) -> bool:
    fx, fy, cx, cy, near_m = lens
    (x, y, z), radius = transform(poses, body, row3(bounds_m, patch, 0)), bounds_m[patch, 3]
    beside = _outside(-cx, size_px[1] - cx, fx, x, z, radius) | _outside(-cy, size_px[0] - cy, fy, y, z, radius)
    return beside | (z + radius < near_m)


@piece
def at_corner(array: np.ndarray, patch: int, corner: int, lane: int) -> Triple:
    """From one of the `Geometry`'s arrays. On the CPU `lane` is 0, and stands for all."""
    return (
        read(array, (patch, corner, 0, lane)),
        read(array, (patch, corner, 1, lane)),
        read(array, (patch, corner, 2, lane)),
    )


@piece
def _homogeneous(point_m: Triple, poses: np.ndarray, body: int, lens: Lens) -> Triple:
    x, y, z = transform(poses, body, (double(point_m[0]), double(point_m[1]), double(point_m[2])))
    return lens[0] * x + lens[2] * z, lens[1] * y + lens[3] * z, z


@piece
def project(points_m: np.ndarray, patch: int, lane: int, poses: np.ndarray, body: int, lens: Lens) -> Triangle:
    return (
        _homogeneous(at_corner(points_m, patch, 0, lane), poses, body, lens),
        _homogeneous(at_corner(points_m, patch, 1, lane), poses, body, lens),
        _homogeneous(at_corner(points_m, patch, 2, lane), poses, body, lens),
    )


@piece
def faces_camera(triangle: Triangle) -> Number:
    return dot(triangle[0], cross(triangle[1], triangle[2])) < -1e-18


@piece
def _overlap_px(size_px: tuple[int, int]) -> float:
    """Triangles overlap by this much, so that rounding opens no crack along an edge through pixel centres."""
    return 2.5e-7 * (size_px[0] + size_px[1])


@piece
def _reach(a: Triple, b: Triple, near_m: float) -> Box:
    """The box round the part of an edge that is beyond the near plane. If there is none, it is inside out."""
    share, unseen = (near_m - a[2]) / (b[2] - a[2]), max(a[2], b[2]) < near_m
    x, y = (a[0] + share * (b[0] - a[0])) * (1 / near_m), (a[1] + share * (b[1] - a[1])) * (1 / near_m)
    ax, ay = where(a[2] < near_m, x, a[0] / a[2]), where(a[2] < near_m, y, a[1] / a[2])
    bx, by = where(b[2] < near_m, x, b[0] / b[2]), where(b[2] < near_m, y, b[1] / b[2])
    return (
        where(unseen, 1e9, min(ax, bx)),
        where(unseen, 1e9, min(ay, by)),
        where(unseen, -1e9, max(ax, bx)),
        where(unseen, -1e9, max(ay, by)),
    )


@piece
def box_round(triangle: Triangle, near_m: float, size_px: tuple[int, int]) -> tuple[Number, Box]:
    """Whether a triangle may cover a pixel, and a box round it that starts at a block's corner."""
    a, b, c = triangle
    if bits(min(a[2], b[2], c[2]) < near_m):
        e, f, g = _reach(a, b, near_m), _reach(b, c, near_m), _reach(c, a, near_m)
    else:
        i, j, k = 1.0 / a[2], 1.0 / b[2], 1.0 / c[2]
        e = a[0] * i, a[1] * i, a[0] * i, a[1] * i
        f = b[0] * j, b[1] * j, b[0] * j, b[1] * j
        g = c[0] * k, c[1] * k, c[0] * k, c[1] * k
    overlap_px = _overlap_px(size_px)
    left = max(-floor(overlap_px - min(e[0], f[0], g[0])), 0.0)
    top = max(-floor(overlap_px - min(e[1], f[1], g[1])), 0.0)
    right = min(floor(max(e[2], f[2], g[2]) + overlap_px), size_px[1] - 1.0)
    bottom = min(floor(max(e[3], f[3], g[3]) + overlap_px), size_px[0] - 1.0)
    shows = (left <= right) & (top <= bottom)
    return shows, (floor(left * (1 / BLOCK_PX)) * BLOCK_PX, floor(top * (1 / BLOCK_PX)) * BLOCK_PX, right, bottom)


@piece
def _from_corner(plane: Triple, box: Box, widening_px: float) -> Triple:
    offset = at_pixel(plane, box[0], box[1]) + widening_px * (abs(plane[0]) + abs(plane[1]))
    return single(plane[0]), single(plane[1]), single(offset)


@piece
def outline_of(triangle: Triangle, box: Box, size_px: tuple[int, int]) -> Outline:
    """For pixels that are counted from the corner of `box`."""
    (p, q, r), overlap_px = barycentric_planes(triangle), _overlap_px(size_px)
    nearness = _from_corner((p[0] + q[0] + r[0], p[1] + q[1] + r[1], p[2] + q[2] + r[2]), box, 0.0)
    return (
        _from_corner(p, box, overlap_px),
        _from_corner(q, box, overlap_px),
        _from_corner(r, box, overlap_px),
        nearness,
    )


@piece
def cover(outline: Outline, x: Number, y: Number, nearest: np.float32) -> tuple[Number, Number]:
    """Whether a triangle covers a pixel with an inverse depth of no more than `nearest`, and that inverse depth."""
    inside = min(at_pixel(outline[0], x, y), at_pixel(outline[1], x, y), at_pixel(outline[2], x, y)) >= np.float32(0)
    nearness = at_pixel(outline[3], x, y)
    return inside & (nearness <= nearest), nearness
