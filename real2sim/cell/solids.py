"""Convex pieces for a peg and a socket. MuJoCo collides only convex shapes, and one hull would close the hole."""

from itertools import pairwise

import numpy as np
import shapely
from scipy.spatial import ConvexHull
from shapely import Polygon

from real2sim.cell.cad import at_height, filled, polygons, section
from real2sim.cell.fit import EDGE_M, Fit, entering_m, levels_m

_ROUND_BLOCKS = 12  # Between two of them a round peg has 3.5% more clearance than it should.
_FINE = 0.03  # Outlines that meet are true to this share of the clearance.
_COARSE_M = 0.0003  # And all others to this.
_MOST_SLABS = 4


def _is_convex(area: shapely.Geometry) -> bool:
    return bool(area.convex_hull.area <= area.area * (1 + 1e-6))


def _convex_pieces(area: shapely.Geometry) -> list[Polygon]:
    """Triangles, joined for as long as they stay convex."""
    if _is_convex(area):
        return polygons(area)
    waiting, pieces = polygons(shapely.constrained_delaunay_triangles(area)), []
    while waiting:
        piece = waiting.pop()
        while partner := next((w for w in waiting if piece.intersects(w) and _is_convex(piece | w)), None):
            waiting.remove(partner)
            piece = (piece | partner).convex_hull
        pieces.append(piece)
    return pieces


def _hull(*points_m: np.ndarray) -> np.ndarray:
    points = np.vstack(points_m)
    return points[ConvexHull(points).vertices]


def _radius_if_round_m(outline: Polygon, tolerance_m: float) -> float | None:
    nearest_m = outline.exterior.distance(shapely.Point(0, 0))
    farthest_m = np.linalg.norm(shapely.get_coordinates(outline), axis=1).max()
    return float(nearest_m) if farthest_m - nearest_m < tolerance_m else None


def peg_solids(fit: Fit) -> list[np.ndarray]:
    """The (N, 3) corners of each piece: the part that goes in with its chamfer, then the rest as one."""
    tolerance_m, length_m = _FINE * fit.clearance_m, fit.peg.extents[2]
    inside_m = entering_m(fit.peg)
    heights_m = [z_m for z_m in levels_m(fit.peg, 0, inside_m) if z_m < fit.taper_m]
    tip = [(z_m, filled(section(fit.peg, z_m + EDGE_M)).simplify(tolerance_m)) for z_m in heights_m]
    shank, above_m = fit.shank.simplify(tolerance_m), fit.peg.vertices[fit.peg.vertices[:, 2] > inside_m]
    head = shapely.multipoints(above_m[:, :2]).convex_hull
    has_head = not fit.shank.convex_hull.buffer(tolerance_m).contains(head)
    cuts = [*tip, (fit.taper_m, shank), (length_m, shank)]
    solids = [_hull(*(at_height(piece & area, z_m) for z_m, area in cuts)) for piece in _convex_pieces(shank)]
    if has_head:
        wide = ~shapely.contains_xy(fit.shank.convex_hull.buffer(tolerance_m), *above_m[:, :2].T)
        underside_m = min(above_m[wide, 2].min(), length_m - _COARSE_M)
        solids.append(_hull(*(at_height(head.simplify(_COARSE_M), z_m) for z_m in (underside_m, length_m))))
    return solids


def _wall_m(fit: Fit) -> np.ndarray:
    """(K, 2): the corners of the hole's wall, counter-clockwise."""
    radius_m = _radius_if_round_m(fit.bore, fit.clearance_m / 5)
    if radius_m and _radius_if_round_m(fit.shank, fit.clearance_m / 5):
        angles_rad = (np.arange(_ROUND_BLOCKS) + 0.5) * 2 * np.pi / _ROUND_BLOCKS
        return radius_m / np.cos(np.pi / _ROUND_BLOCKS) * np.c_[np.cos(angles_rad), np.sin(angles_rad)]
    return shapely.get_coordinates(shapely.orient_polygons(fit.bore.simplify(_FINE * fit.clearance_m)))[:-1]


def _band(wall_m: np.ndarray, inner_m: float, outer_m: float) -> np.ndarray:
    """For each side of the wall, the area between two distances from it. Neighbours meet in a mitre."""
    along = np.roll(wall_m, -1, axis=0) - wall_m
    outward = along[:, ::-1] * [1, -1] / np.linalg.norm(along, axis=1, keepdims=True)
    before = np.roll(outward, 1, axis=0)
    mitres = (outward + before) / (1 + (outward * before).sum(axis=1, keepdims=True))
    ends_m = [np.roll(wall_m + mitres * apart_m, -end, axis=0) for apart_m in (inner_m, outer_m) for end in (0, 1)]
    return shapely.convex_hull(shapely.multipoints(np.stack(ends_m, axis=1)))


def socket_solids(fit: Fit, reach_m: float) -> list[np.ndarray]:
    """A block behind each side of the hole, then slabs for all else within `reach_m` of it."""
    wall_m, (chamfer_m, sunk_m), (bottom_m, top_m) = _wall_m(fit), fit.chamfer_m, fit.socket.bounds[:, 2]
    hole, near = Polygon(wall_m), shapely.box(-reach_m, -reach_m, reach_m, reach_m)
    # A thin-walled socket is thickened, so that every block has a top.
    least = hole.buffer(chamfer_m + _COARSE_M, join_style="mitre")
    plate = (filled(section(fit.socket, -sunk_m - EDGE_M)).simplify(_COARSE_M) & near) | least
    width_m = 2 * reach_m
    while True:
        blocks = shapely.intersection(_band(wall_m, 0, width_m), plate)
        is_open = shapely.area(shapely.intersection(blocks, hole)).max() < 1e-12
        if (is_open and all(map(_is_convex, blocks))) or width_m < 1.5 * (chamfer_m + _COARSE_M):
            break
        width_m /= 1.5
    tops = shapely.intersection(_band(wall_m, chamfer_m, width_m), blocks)
    solids = [
        _hull(at_height(block, bottom_m), at_height(block, -sunk_m), at_height(top, 0))
        for block, top in zip(blocks, tops, strict=True)
    ]
    if -fit.depth_m > bottom_m + 1e-5:
        solids.append(_hull(at_height(hole, bottom_m), at_height(hole, -fit.depth_m)))

    # Slabs end at the mouth, and where the socket has its largest upward faces.
    upward = fit.socket.face_normals[:, 2] > 0.99
    ledges_m, ledge = np.unique(fit.socket.triangles_center[upward, 2].round(5), return_inverse=True)
    largest = np.argsort(-np.bincount(ledge, fit.socket.area_faces[upward]))[:_MOST_SLABS]
    taken = shapely.union_all([hole, *blocks]).buffer(_COARSE_M / 10, join_style="mitre")
    for low_m, high_m in pairwise(np.unique(np.round([bottom_m, 0, top_m, *ledges_m[largest]], 5))):
        area = section(fit.socket, (low_m + high_m) / 2 + 1e-6).simplify(_COARSE_M) & near
        area = filled(area) - taken if high_m <= 0 else area - hole
        pieces = [piece for part in polygons(area) for piece in _convex_pieces(part) if piece.area > _COARSE_M**2]
        solids += [_hull(at_height(piece, low_m), at_height(piece, high_m)) for piece in pieces]
    return solids
