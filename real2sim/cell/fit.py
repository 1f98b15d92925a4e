"""Find the hole that a peg goes into, and how much room it has there."""

from dataclasses import dataclass

import numpy as np
import shapely
from scipy.optimize import minimize
from shapely import Polygon, affinity
from trimesh import Trimesh

from real2sim.cell.cad import filled, polygons, section
from real2sim.core.errors import InputError

_DEEPEST_M = 0.008  # Only so much of the peg's length has to fit.
_LEVELS = 24
EDGE_M = 5e-6  # A section is taken this far from an edge.
_DRAFT = 0.06  # The slope up to which a wall counts as straight: 3.4 degrees.
_LEAST_CLEARANCE_M = 1e-5


@dataclass(frozen=True)
class Fit:
    """In the task frame: the peg's tip and the middle of the hole's mouth are both at the origin."""

    peg: Trimesh
    socket: Trimesh
    shank: Polygon  # The outline of what goes in.
    bore: Polygon
    depth_m: float  # Of the hole.
    chamfer_m: tuple[float, float]  # The width and depth of the hole's lead-in.
    taper_m: float  # How far from its tip the peg reaches its full width.
    turn_deg: float  # The peg's, from its file.

    @property
    def clearance_m(self) -> float:
        """The least gap round a centred peg."""
        return _gap_m(self.shank, self.bore)

    @property
    def yaw_tolerance_deg(self) -> float | None:
        """How far a centred peg can turn either way. None: all the way round."""

        def fits(turn_deg: float) -> bool:
            return all(self.bore.contains(affinity.rotate(self.shank, way * turn_deg, (0, 0))) for way in (1, -1))

        turns_deg = np.geomspace(0.01, 180, 1000)
        return next((float(turn_deg) for turn_deg in turns_deg if not fits(turn_deg)), None)


def entering_m(peg: Trimesh, chamfer_depth_m: float = 0) -> float:
    """How much of the peg may go in. The rest is for the fingers."""
    return min(_DEEPEST_M + chamfer_depth_m, 0.45 * peg.extents[2])


def size_m(outline: Polygon) -> np.ndarray:
    return np.ptp(shapely.get_coordinates(outline), axis=0)


def size_in_words(outline: Polygon) -> str:
    return "{:.2f} x {:.2f} mm".format(*1000 * size_m(outline))


def _gap_m(shank: Polygon, bore: Polygon) -> float:
    """Below 0 where they overlap, by about how deep."""
    if bore.contains(shank):
        return float(bore.exterior.distance(shank))
    excess = shank.difference(bore)
    return -float(2 * excess.area / excess.length) if excess.area else 0.0


def _seat(shank: Polygon, bore: Polygon) -> tuple[float, float, np.ndarray]:
    """The clearance, and the peg's turn in degrees and its (2,) place that give it."""
    middle_m = shapely.get_coordinates(bore.centroid)[0]

    def gap_m(turn_deg: float, shift_mm: np.ndarray) -> float:
        return _gap_m(affinity.translate(affinity.rotate(shank, turn_deg, (0, 0)), *middle_m + shift_mm / 1000), bore)

    turn_deg, still = 0.0, np.zeros(2)
    if shank.area > bore.area:
        return gap_m(0, still), 0, middle_m
    if gap_m(0, still) <= 0:  # The files need not share a yaw.
        for reach_deg, count in ((180, 145), (2.5, 51)):
            turns_deg = turn_deg + np.array(sorted(np.linspace(-reach_deg, reach_deg, count), key=abs))
            turn_deg = max(turns_deg, key=lambda turn: round(gap_m(turn, still), 7))
    # With a key or a flat, the two centroids do not coincide.
    options = {"initial_simplex": [[0, 0], [0.1, 0], [0, 0.1]], "xatol": 1e-3}
    best = minimize(lambda shift_mm: -gap_m(turn_deg, shift_mm), still, method="Nelder-Mead", options=options)
    shift_mm = best.x if -best.fun > gap_m(turn_deg, still) + 5e-6 else still
    return gap_m(turn_deg, shift_mm), float(turn_deg), middle_m + shift_mm / 1000


def levels_m(part: Trimesh, low_m: float, high_m: float) -> np.ndarray:
    """Rising heights between which the part's outline changes evenly, or, for a curved part, hardly at all."""
    sharp_m = part.vertices[part.face_adjacency_edges[part.face_adjacency_angles > 0.02], 2].ravel()
    heights_m, counts = np.unique(sharp_m[(low_m < sharp_m) & (sharp_m < high_m)].round(6), return_counts=True)
    spread_m = np.linspace(low_m, high_m, _LEVELS if len(heights_m) > _LEVELS else 2)
    heights_m = np.union1d(heights_m[np.argsort(-counts, kind="stable")[:_LEVELS]], spread_m)
    return heights_m[np.diff(heights_m, prepend=-np.inf) > 3 * EDGE_M]


@dataclass(frozen=True)
class _Layer:
    """A slab of a part, by its sections just inside each end."""

    low_m: float
    high_m: float
    lower: shapely.Geometry
    upper: shapely.Geometry


def _layers(part: Trimesh, low_m: float, high_m: float) -> list[_Layer]:
    """From the top down."""
    heights_m = levels_m(part, low_m, high_m)[::-1]
    return [
        _Layer(low, high, section(part, low + EDGE_M), section(part, high - EDGE_M))
        for low, high in zip(heights_m[1:], heights_m, strict=False)
    ]


def _openings(area: shapely.Geometry) -> list[Polygon]:
    return [Polygon(ring) for piece in polygons(area) for ring in piece.interiors]


def _opening_round(area: shapely.Geometry, inner: Polygon) -> Polygon | None:
    return next((opening for opening in _openings(area) if opening.contains(inner.point_on_surface())), None)


def _bores(layers: list[_Layer]) -> list[tuple[int, Polygon]]:
    """Each straight-walled hole that is open from above, with the index of its first layer."""
    bores: list[tuple[int, Polygon]] = []
    for index, layer in enumerate(layers):
        for top in _openings(layer.upper):
            slack_m = _DRAFT * (layer.high_m - layer.low_m) + EDGE_M
            bottom, core = _opening_round(layer.lower, top), top.buffer(-size_m(top).min() / 10)
            if (
                bottom
                and top.hausdorff_distance(bottom) < slack_m
                and not any(core.intersects(above.lower | above.upper) for above in layers[:index])
                and not any(top.hausdorff_distance(known) < size_m(top).min() / 20 for _, known in bores)
            ):
                bores.append((index, top))
    return bores


def _mouth(layers: list[_Layer], first: int, bore: Polygon) -> tuple[float, float]:
    """The height of the surface round a bore, and how much wider the hole is there."""
    height_m, opening = layers[first].high_m, bore
    for layer in layers[:first][::-1]:
        lower, upper = _opening_round(layer.lower, bore), _opening_round(layer.upper, bore)
        if not (lower and upper) or opening.exterior.distance(lower.exterior) > 20 * EDGE_M:  # A ledge.
            break
        height_m, opening = layer.high_m, upper
    return height_m, bore.exterior.distance(opening.exterior)


def _shank(peg: Trimesh, length_m: float) -> tuple[Polygon, float]:
    """The outline of a peg's first `length_m`, and the height at which it is that wide."""
    cuts = [
        (z_m, filled(area))
        for layer in _layers(peg, 0, length_m)[::-1]
        for z_m, area in ((layer.low_m, layer.lower), (layer.high_m, layer.upper))
    ]
    outlines = polygons(filled(shapely.union_all([area for _, area in cuts])))
    if len(outlines) != 1:
        raise InputError(
            f"The peg's lower end has {len(outlines)} closed outlines, and needs one. "
            "Export a single closed solid, and if its tip does not point down, give --peg-up."
        )
    shank = outlines[0].simplify(EDGE_M / 2)
    return shank, next((z_m for z_m, area in cuts if area.area > 0.98 * shank.area), 0.0)


def _moved(part: Trimesh, origin_m: np.ndarray) -> Trimesh:
    return Trimesh(part.vertices - origin_m, part.faces, process=False)


def find_fit(peg: Trimesh, socket: Trimesh, hole_at_m: tuple[float, float] | None) -> Fit:
    """Of the holes that take the peg, the tightest. `hole_at_m` picks one by its place from the socket's middle."""
    peg, socket = (_moved(part, np.append(part.bounds.mean(axis=0)[:2], part.bounds[0, 2])) for part in (peg, socket))
    shank, taper_m = _shank(peg, entering_m(peg))
    axis_m = shapely.get_coordinates(shank.centroid)[0]
    peg, shank = _moved(peg, np.append(axis_m, 0)), affinity.translate(shank, *-axis_m)

    layers = _layers(socket, 0, socket.extents[2])
    if not (bores := _bores(layers)):
        raise InputError("The socket has no hole that opens upward. Give --socket-up the axis that its hole faces.")
    if hole_at_m:
        distances_m = [bore.centroid.distance(shapely.Point(hole_at_m)) for _, bore in bores]
        bores = [found for found, apart_m in zip(bores, distances_m, strict=True) if apart_m < min(distances_m) + 0.001]
    seats = [(*_seat(shank, bore), first, bore) for first, bore in bores]
    fitting = sorted((seat for seat in seats if seat[0] >= _LEAST_CLEARANCE_M), key=lambda seat: seat[0])
    if not fitting:
        widest = max(seats, key=lambda seat: seat[0])[-1]
        raise InputError(
            f"The peg cannot fit: its lower end is {size_in_words(shank)}, and the nearest hole in size is "
            f"{size_in_words(widest)}. It needs {1000 * _LEAST_CLEARANCE_M:g} mm all round. Check that the files "
            "are a pair, and if the peg's tip does not point down, give --peg-up."
        )
    clearance_m, turn_deg, place_m, first, bore = fitting[0]
    if len(alike := [seat[2] for seat in fitting if seat[0] < 1.1 * clearance_m]) > 1:
        flags = ", ".join("--hole-at {:.4f} {:.4f}".format(*place.round(4) + 0) for place in alike)
        raise InputError(f"The peg fits {len(alike)} holes alike. Choose one: {flags}.")

    seated = affinity.translate(affinity.rotate(shank, turn_deg, (0, 0)), *place_m)
    mouth_m, chamfer_m = _mouth(layers, first, bore)
    floor_m = next((layer.high_m for layer in layers[first:] if seated.intersects(layer.lower | layer.upper)), 0.0)
    cosine, sine = np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))
    return Fit(
        peg=Trimesh(peg.vertices @ [[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]], peg.faces, process=False),
        socket=_moved(socket, np.append(place_m, mouth_m)),
        shank=affinity.translate(seated, *-place_m),
        bore=affinity.translate(bore, *-place_m),
        depth_m=float(mouth_m - floor_m),
        chamfer_m=(chamfer_m, float(mouth_m - layers[first].high_m)),
        taper_m=float(taper_m),
        turn_deg=turn_deg,
    )
