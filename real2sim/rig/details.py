"""Geometry that a real cell has and the simulator lacks. It is drawn only: the physics keeps its sharp edges."""

import mujoco
import numpy as np
import shapely
from scipy.interpolate import CubicSpline
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from real2sim.core.scene import Part, Scene
from real2sim.sim.shapes import Geom, Shape, box, faceted, geom_shape, lathe
from real2sim.sim.world import World

_CHAMFER_M = 0.0004
_THREAD_PITCH_M = 0.0015
_THREAD_DEPTH_M = 0.0005
_SLICES = 48
_LEVEL_M = 1e-5  # Points this close to z = 0 lie in the surface.
_THREADED = ("bolt", "screw")  # Words in the name of a material.


def machined_shape(model: mujoco.MjModel, geom: int, part: Part) -> Shape:
    """A geom in its own frame, with its edges broken and, on a bolt, a thread."""
    size_m = model.geom_size[geom]
    if model.geom_type[geom] == Geom.mjGEOM_BOX:
        chamfer_m = min(_CHAMFER_M, size_m.min() / 4)
        corners = np.vstack([box(size_m - chamfer_m * (1 - axis)).vertices_m for axis in np.eye(3)])
        hull = ConvexHull(corners)
        outward = (faceted(corners, hull.simplices).normals[:, 0] * hull.equations[:, :3]).sum(axis=1) > 0
        return faceted(corners, np.where(outward[:, None], hull.simplices, hull.simplices[:, ::-1]))
    if model.geom_type[geom] == Geom.mjGEOM_CYLINDER:
        radius_m, half_m = size_m[:2]
        chamfer_m = min(_CHAMFER_M, radius_m / 4, half_m / 4)
        is_bolt = part == Part.HELD and any(word in model.mat(model.geom_matid[geom]).name for word in _THREADED)
        crests = max(2, round(2 * half_m / _THREAD_PITCH_M)) if is_bolt else 0
        z_m = np.linspace(-half_m + chamfer_m, half_m - chamfer_m, 2 * crests + 1 if crests else 2)
        side = np.c_[radius_m - min(_THREAD_DEPTH_M, radius_m / 4) * (np.arange(len(z_m)) % 2) * bool(crests), z_m]
        rim_m = radius_m - chamfer_m
        return lathe(np.vstack([[0, -half_m], [rim_m, -half_m], side, [rim_m, half_m], [0, half_m]]), _SLICES)
    return geom_shape(model, geom)


class HoleMouth:
    """Breaks the sharp edge where a hole's wall meets the surface at z = 0. A hole with its own lead-in has none.

    :param walls: the inside of the hole, in world coordinates.
    """

    def __init__(self, walls: list[Shape], diameter_m: float) -> None:
        corners_m = np.concatenate([np.empty((0, 3, 3)), *(wall.vertices_m[wall.faces] for wall in walls)])
        on_top = np.abs(corners_m[..., 2]) < _LEVEL_M
        has_edge = on_top.sum(axis=1) == 2
        edges_m = corners_m[has_edge][on_top[has_edge], :2].reshape(-1, 2, 2)
        self._radius_m = diameter_m / 2
        self._is_round = len(edges_m) > 8 and bool(self._on_circle(edges_m).all())
        # The edges are thickened so that they join, whatever gaps the mesh has.
        seam = (
            shapely.multilinestrings(shapely.linestrings(edges_m)).buffer(_LEVEL_M)
            if len(edges_m)
            else shapely.Polygon()
        )
        self._rim = shapely.union_all(
            [shapely.Polygon(ring) for part in shapely.get_parts(seam) for ring in part.interiors]
        ).simplify(_LEVEL_M)

    def _on_circle(self, points_m: np.ndarray) -> np.ndarray:
        return np.abs(np.linalg.norm(points_m[..., :2], axis=-1) - self._radius_m) < 1e-4

    def chamfer(self) -> list[Shape]:
        if self._is_round:
            return [lathe(np.array([[self._radius_m + _CHAMFER_M, 0], [self._radius_m, -_CHAMFER_M]]), _SLICES)]
        if self._rim.is_empty:
            return []
        corners_m = _flat_triangles(self._rim.buffer(_CHAMFER_M) - self._rim)
        corners_m[..., 2] = (
            shapely.distance(self._rim, shapely.points(corners_m[..., :2])).clip(max=_CHAMFER_M) - _CHAMFER_M
        )
        return [faceted(*_loose(corners_m))]

    def opened(self, shape: Shape) -> Shape:
        """Make room for the chamfer in a shape in world coordinates: the top gives way outward, the wall downward."""
        corners_m, is_top = shape.vertices_m[shape.faces], shape.normals[..., 2] > 0.7
        level = np.abs(corners_m[..., 2]) < _LEVEL_M
        if self._is_round:
            on_rim = self._on_circle(corners_m) & level
            corners_m[on_rim & is_top] *= 1 + _CHAMFER_M / self._radius_m
            corners_m[on_rim & ~is_top] -= [0, 0, _CHAMFER_M]
            return Shape(*_loose(corners_m), shape.normals)
        if self._rim.is_empty:
            return shape
        in_wall = shapely.dwithin(self._rim, shapely.points(corners_m[..., :2]), 1e-4) & (corners_m[..., 2] < _LEVEL_M)
        corners_m[in_wall, 2] = corners_m[in_wall, 2].clip(max=-_CHAMFER_M)
        surface = (level & is_top).all(axis=1)
        top = shapely.union_all(shapely.polygons(corners_m[surface, :, :2]), grid_size=_LEVEL_M / 10)
        cut_m = _flat_triangles(top - self._rim.buffer(_CHAMFER_M))
        normals = np.concatenate([shape.normals[~surface], np.broadcast_to([0.0, 0, 1], cut_m.shape)])
        return Shape(*_loose(np.concatenate([corners_m[~surface], cut_m])), normals)


def _flat_triangles(area: shapely.Geometry) -> np.ndarray:
    """(T, 3, 3) corners at z = 0, facing up."""
    triangles = shapely.orient_polygons(shapely.get_parts(shapely.constrained_delaunay_triangles(area)))
    return np.pad(shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3], ((0, 0), (0, 0), (0, 1)))


def _loose(corners_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vertices and faces of (T, 3, 3) triangles that share no vertex."""
    return corners_m.reshape(-1, 3), np.arange(corners_m.size // 3).reshape(-1, 3)


class Clutter:
    """Drops washers, offcuts and a cable onto whatever lies round the work area."""

    def __init__(self, scene: Scene, world: World, rng: np.random.Generator) -> None:
        self._model, self._data, self._rng = world.model, mujoco.MjData(world.model), rng
        mujoco.mj_kinematics(self._model, self._data)
        # Out of the way, so that nothing is dropped onto what moves.
        self._data.geom_xpos[self._model.body_weldid[self._model.geom_bodyid] > 0, 2] = -100
        self._middle_m, self._keep_out_m = world.work_area_m()
        # Clutter is sized by the view, up to that of a work area: a distant camera does not make washers larger.
        self._view_m = min(scene.view_width_m, 2.5 * self._keep_out_m.min())

    def _on_surface(self, angle_rad: float, beyond_m: float) -> np.ndarray:
        sideways_m = (self._keep_out_m + beyond_m) * [np.cos(angle_rad), np.sin(angle_rad)]
        above = self._middle_m + np.append(sideways_m, self._view_m)
        drop_m = mujoco.mj_ray(self._model, self._data, above, np.array([0, 0, -1.0]), None, True, -1, None)
        return above - [0, 0, drop_m if drop_m > 0 else self._view_m]

    def loose_part(self) -> Shape:
        rng = self._rng
        size_m = self._view_m * rng.uniform(0.05, 0.1)
        if rng.random() < 0.5:
            shape = lathe(size_m * np.array([[1, 0], [1, 0.3], [0.5, 0.3], [0.5, 0]]), rng.choice([6, 24]))
        else:
            shape = box(size_m * rng.uniform(0.2, 1, 3))
        place_m = self._on_surface(rng.uniform(0, 2 * np.pi), self._view_m * rng.uniform(0, 0.6))
        return shape.moved(Rotation.from_euler("z", rng.uniform(0, np.pi)).as_matrix(), place_m)

    def cable(self) -> list[Shape]:
        rng, radius_m = self._rng, self._view_m * 0.025
        angles_rad = rng.uniform(0, 2 * np.pi) + np.linspace(0, 2.2, 6)
        distances_m = self._view_m * (rng.uniform(0, 0.2, 6) + np.array([1.5, 0.3, 0, 0, 0.3, 1.5]))
        knots_m = [
            self._on_surface(*polar) + np.array([0, 0, radius_m]) for polar in zip(angles_rad, distances_m, strict=True)
        ]
        path_m = CubicSpline(range(6), knots_m)(np.linspace(0, 5, 40))
        pieces = []
        for start_m, along_m in zip(path_m, np.diff(path_m, axis=0), strict=False):
            tube = lathe(np.array([[radius_m, -radius_m / 3], [radius_m, np.linalg.norm(along_m)]]), 10)
            pieces.append(tube.moved(Rotation.align_vectors([along_m], [[0, 0, 1]])[0].as_matrix(), start_m))
        return pieces
