"""Visibility: which triangle each pixel sees, and how far away it is.

Vertices stay homogeneous, (x z, y z, z) for pixel (x, y) at depth z. A triangle's edges and its inverse depth are then
linear in the pixel, even when it reaches behind the camera, so the near plane is one more edge and nothing is cut up.
Indices are unsigned throughout: numba checks signed ones for wrap-around, which stops a loop from being vectorised.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from real2sim.sim.render.layout import ALPHA, Geometry
from real2sim.sim.render.rounding import ceil, floor

kernel = njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
inlined = njit(cache=True, fastmath=True, error_model="numpy", inline="always")

Triple = tuple[Any, Any, Any]  # Numbers of the type of the array that they came from.
Lens = tuple[float, float, float, float, float]  # fx, fy, cx, cy, and the distance of the near plane.
Corner = tuple[float, float, float, float, float]  # A homogeneous vertex, then its pixel.
Box = tuple[float, float, float, float]  # The first and last column, and the first and last row.
Edges = tuple[Any, Any, Any, Any]  # The `_limits` of three sides and of the near plane.
# Spans overlap by this much, so that rounding opens no crack along an edge that passes through pixel centres.
_OVERLAP_PX = 1e-4
VECTOR_PX = 16


@inlined
def whole_vectors(length: np.int32) -> np.uint64:
    """Spans are a few pixels long. Rounded up, they take one vector step, and no scalar tail to mispredict."""
    return np.uint64((length + VECTOR_PX - 1) & -VECTOR_PX)


@inlined
def row3(array: np.ndarray, row: int, column: int) -> Triple:
    return array[row, column], array[row, column + 1], array[row, column + 2]


@inlined
def dot(a: Triple | Corner, b: Triple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Triple | Corner, b: Triple | Corner) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def rotate(poses: np.ndarray, index: int, v: Triple) -> Triple:
    return (
        poses[index, 0, 0] * v[0] + poses[index, 0, 1] * v[1] + poses[index, 0, 2] * v[2],
        poses[index, 1, 0] * v[0] + poses[index, 1, 1] * v[1] + poses[index, 1, 2] * v[2],
        poses[index, 2, 0] * v[0] + poses[index, 2, 1] * v[1] + poses[index, 2, 2] * v[2],
    )


@inlined
def transform(poses: np.ndarray, index: int, point: Triple) -> Triple:
    x, y, z = rotate(poses, index, point)
    return x + poses[index, 0, 3], y + poses[index, 1, 3], z + poses[index, 2, 3]


@inlined
def barycentric_planes(a: Triple | Corner, b: Triple | Corner, c: Triple | Corner) -> tuple[Triple, Triple, Triple]:
    """For each corner, the coefficients of (x, y, 1) that give its barycentric weight divided by depth."""
    p, q, r = cross(b, c), cross(c, a), cross(a, b)
    k = 1.0 / dot(a, p)
    return (p[0] * k, p[1] * k, p[2] * k), (q[0] * k, q[1] * k, q[2] * k), (r[0] * k, r[1] * k, r[2] * k)


@inlined
def _limits(edge: Triple) -> tuple[float, float, float, float]:
    """`edge . (x, y, 1) >= 0` as a left and a right limit on x, each a slope and an offset in y."""
    a, b, c = edge
    # A level edge is a very shallow one: it lets the whole row in, or none of it.
    k = -1.0 / (a if abs(a) > 1e-12 else 1e-12)
    if k < 0:
        return b * k, c * k, 0.0, 1e9
    return 0.0, -1e9, b * k, c * k


@inlined
def _outside(low: float, high: float, focal: float, along: float, z: float, radius: float) -> bool:
    """Whether a sphere lies beyond either of two opposite image borders, given relative to the principal point."""
    before = low * z - focal * along > radius * math.sqrt(focal * focal + low * low)
    return before or focal * along - high * z > radius * math.sqrt(focal * focal + high * high)


@inlined
def out_of_sight(
    bounds_m: np.ndarray, geom: int, poses: np.ndarray, body: int, lens: Lens, size_px: tuple[int, int]
) -> bool:
    fx, fy, cx, cy, near_m = lens
    x, y, z = transform(poses, body, row3(bounds_m, geom, 0))
    radius = bounds_m[geom, 3]
    return (
        z + radius < near_m
        or _outside(-cx, size_px[1] - cx, fx, x, z, radius)
        or _outside(-cy, size_px[0] - cy, fy, y, z, radius)
    )


@inlined
def lens_of(intrinsics_px: np.ndarray, image: int, near_m: float) -> Lens:
    return intrinsics_px[image, 0], intrinsics_px[image, 1], intrinsics_px[image, 2], intrinsics_px[image, 3], near_m


@inlined
def project(poses: np.ndarray, body: int, point_m: Triple, lens: Lens) -> Corner:
    fx, fy, cx, cy, near_m = lens
    x, y, z = transform(poses, body, point_m)
    x, y, k = fx * x + cx * z, fy * y + cy * z, 1.0 / max(z, near_m)
    return x, y, z, x * k, y * k


@inlined
def box_round(a: Corner, b: Corner, c: Corner, near_m: float, size_px: tuple[int, int]) -> tuple[bool, Box]:
    """Whether a triangle may show at all, and the pixels that it may cover."""
    left, right, top, bottom = 0.0, size_px[1] - 1.0, 0.0, size_px[0] - 1.0
    shows = dot(a, cross(b, c)) < -1e-18 and max(a[2], b[2], c[2]) >= near_m
    if shows and min(a[2], b[2], c[2]) >= near_m:
        left = max(left, ceil(min(a[3], b[3], c[3]) - _OVERLAP_PX))
        right = min(right, floor(max(a[3], b[3], c[3]) + _OVERLAP_PX))
        top = max(top, ceil(min(a[4], b[4], c[4]) - _OVERLAP_PX))
        bottom = min(bottom, floor(max(a[4], b[4], c[4]) + _OVERLAP_PX))
    return shows and left <= right and top <= bottom, (left, right, top, bottom)


@inlined
def outline(a: Corner, b: Corner, c: Corner, near_m: float) -> tuple[Triple, Edges]:
    """A triangle's inverse depth as coefficients of (x, y, 1), and its edges."""
    p, q, r = barycentric_planes(a, b, c)
    w = p[0] + q[0] + r[0], p[1] + q[1] + r[1], p[2] + q[2] + r[2]
    e, f, g = _limits(p), _limits(q), _limits(r)
    h = _limits((-w[0], -w[1], 1 / near_m - w[2])) if min(a[2], b[2], c[2]) < near_m else e
    return w, (e, f, g, h)


@inlined
def span(edges: Edges, box: Box, y: float) -> tuple[float, float]:
    """The first and last pixel of a triangle in a row. Where it has none, they are the wrong way round."""
    e, f, g, h = edges
    start = max(e[0] * y + e[1], f[0] * y + f[1], g[0] * y + g[1], h[0] * y + h[1], box[0])
    end = min(e[2] * y + e[3], f[2] * y + f[3], g[2] * y + g[3], h[2] * y + h[3], box[1])
    return ceil(start - _OVERLAP_PX), floor(end + _OVERLAP_PX)


@inlined
def corner(projected: np.ndarray, vertex: int) -> Corner:
    return projected[vertex, 0], projected[vertex, 1], projected[vertex, 2], projected[vertex, 3], projected[vertex, 4]


@kernel
def rasterise(
    geometry: Geometry,
    surfaces: np.ndarray,
    body_to_camera: np.ndarray,
    lens: Lens,
    far_m: float,
    size_px: tuple[int, int],
    projected: np.ndarray,
    inverse_depth: np.ndarray,
    seen: np.ndarray,
) -> None:
    """Fill `projected` (V, 5: each a `Corner`), `inverse_depth` and `seen`.

    The last two are flat images, with VECTOR_PX spare entries at the end. `seen` holds a triangle's index, or -1.
    """
    width, near_m = size_px[1], lens[4]
    vertices_m, faces, bounds_m = geometry.vertices_m, geometry.faces, geometry.bounds_m
    inverse_depth.fill(1 / far_m)
    seen.fill(-1)
    for geom in range(len(bounds_m)):
        body = geometry.body[geom]
        if surfaces[geometry.surface[geom], ALPHA] == 0:
            continue
        if out_of_sight(bounds_m, geom, body_to_camera, body, lens, size_px):
            continue
        for vertex in range(geometry.first_vertex[geom], geometry.first_vertex[geom + 1]):
            a = project(body_to_camera, body, row3(vertices_m, vertex, 0), lens)
            projected[vertex, 0], projected[vertex, 1], projected[vertex, 2] = a[0], a[1], a[2]
            projected[vertex, 3], projected[vertex, 4] = a[3], a[4]

        for face in range(geometry.first_face[geom], geometry.first_face[geom + 1]):
            a, b, c = (
                corner(projected, faces[face, 0]),
                corner(projected, faces[face, 1]),
                corner(projected, faces[face, 2]),
            )
            shows, box = box_round(a, b, c, near_m, size_px)
            if not shows:
                continue
            w, edges = outline(a, b, c, near_m)
            slope, label = np.float32(w[0]), np.int32(face)
            for row in range(np.uint32(box[2]), np.uint32(box[3] + 1)):
                y = float(row)
                start, end = span(edges, box, y)
                if start > end:
                    continue
                first, length = np.uint64(y * width + start), np.int32(end - start + 1)
                at_first = np.float32(w[0] * start + w[1] * y + w[2])
                for offset in range(whole_vectors(length)):
                    nearness = at_first + slope * np.float32(np.int32(offset))
                    if (np.int32(offset) < length) & (nearness > inverse_depth[first + offset]):
                        inverse_depth[first + offset] = nearness
                        seen[first + offset] = label
