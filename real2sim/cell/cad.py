"""A user's mesh file as a solid in metres with z up: its cross-sections, and a light copy of it to draw."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import cast

import fast_simplification
import manifold3d
import numpy as np
import shapely
import trimesh
from scipy.spatial.transform import Rotation
from trimesh import Trimesh

from real2sim.core.errors import InputError
from real2sim.sim.shapes import smoothed

MOST_TRIANGLES = 2_000_000
MOST_DRAWN_TRIANGLES = 20_000  # Of one part.
_METRES_PER_UNIT = {"m": 1, "cm": 0.01, "mm": 0.001, "inch": 0.0254}
_DOUBTFUL_SIZES = (0.5, 5)  # A part is metres across below these numbers, and millimetres above.
_UP_TO_Z_DEG = {"z": (0, 0), "-z": (180, 0), "y": (90, 0), "-y": (-90, 0), "x": (0, -90), "-x": (0, 90)}
_GRID_M = 1e-7  # Points closer than this are one point.


def read_part(path: Path, unit: str | None, up: str | None) -> Trimesh:
    """`up` is the file's axis that points up: by default z, but y in a GLB, as that format prescribes."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in ("stl", "obj", "glb"):
        raise InputError(f"{path} is no STL, OBJ or GLB file. Export the part as one of these.")
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check its name.")
    content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    try:
        loaded = trimesh.load_mesh(io.BytesIO(content), file_type=kind, process=False, skip_materials=True)
        corners = np.asarray(loaded.triangles)
    except Exception as error:  # Each of trimesh's readers fails in its own ways.
        raise InputError(f"{path} is damaged, or is no {kind.upper()} file ({error}). Export it again.") from error
    if len(corners) < 4 or not np.isfinite(corners).all() or not (size := np.ptp(corners, axis=(0, 1))).all():
        raise InputError(f"{path} holds no solid: it is empty, flat or cut short. Export it again.")
    if len(corners) > MOST_TRIANGLES:
        raise InputError(f"{path} has {len(corners):,} triangles, and the limit is {MOST_TRIANGLES:,}. Export fewer.")
    if unit is None and _DOUBTFUL_SIZES[0] <= size.max() <= _DOUBTFUL_SIZES[1]:
        raise InputError(f"{path} is {size.max():.3g} units across, in no clear unit. Add --unit m, cm, mm or inch.")
    unit = unit or ("m" if size.max() < _DOUBTFUL_SIZES[0] else "mm")
    if not 0.001 <= (across_m := size.max() * _METRES_PER_UNIT[unit]) <= 2:
        raise InputError(f"Read in {unit}, {path} is {across_m:.3g} m across. Parts are 1 mm to 2 m: correct --unit.")
    turn = Rotation.from_euler("xy", _UP_TO_Z_DEG[up or ("y" if kind == "glb" else "z")], degrees=True)
    corners_m = corners.reshape(-1, 3) @ turn.as_matrix().round().T * _METRES_PER_UNIT[unit]
    part = Trimesh(np.round(corners_m / _GRID_M) * _GRID_M, np.arange(len(corners_m)).reshape(-1, 3))
    part.update_faces(part.nondegenerate_faces(_GRID_M / 10))
    if part.volume < 0:  # Mirrored exports are inside out.
        part.invert()
    return part


def section(part: Trimesh, z_m: float) -> shapely.Geometry:
    """The area that is solid at a height. Bodies may overlap, as those of an assembly do."""
    heights_m = part.triangles[..., 2]
    near = np.flatnonzero((heights_m.min(axis=1) <= z_m) & (z_m <= heights_m.max(axis=1)))
    cuts_m, faces = trimesh.intersections.mesh_plane(part, (0, 0, 1), (0, 0, z_m), return_faces=True, local_faces=near)
    if not len(cuts_m):
        return shapely.Polygon()
    start, end = cuts_m[..., :2].transpose(1, 0, 2)
    # Two faces may differ in the last bit of their shared point, and must not be snapped apart.
    lines = shapely.union_all(shapely.linestrings(cuts_m[..., :2].round(12)), grid_size=10 * _GRID_M)
    areas = shapely.get_parts(shapely.polygonize([lines]))
    # A ray along x that starts in a solid leaves through more faces than it enters through.
    leaving, solid = np.sign(part.face_normals[faces, 0]), []
    for x, y in shapely.get_coordinates(shapely.point_on_surface(areas)):
        met = (start[:, 1] > y) != (end[:, 1] > y)
        run, rise = (end - start)[met].T
        solid.append(leaving[met][start[met, 0] + (y - start[met, 1]) * run / rise > x].sum() != 0)
    return shapely.union_all(areas[np.array(solid, bool)]).simplify(20 * _GRID_M)


def polygons(area: shapely.Geometry) -> list[shapely.Polygon]:
    return [piece for piece in shapely.get_parts(area) if piece.area > 0]


def filled(area: shapely.Geometry) -> shapely.Geometry:
    return shapely.union_all([shapely.Polygon(piece.exterior) for piece in polygons(area)])


def at_height(area: shapely.Geometry, z_m: float) -> np.ndarray:
    """(N, 3): the corners of an area."""
    return np.pad(shapely.get_coordinates(area), ((0, 0), (0, 1)), constant_values=z_m)


def decimated(part: Trimesh, triangles: int, error_m: float, is_true: Callable[[Trimesh], bool], name: str) -> Trimesh:
    """A copy with about that many triangles, or with as many more as it takes to pass `is_true`."""
    if part.is_volume and len(part.faces) > triangles:
        # Edge collapsing stalls on the long thin triangles of CAD exports. This does not, but needs a closed solid.
        solid = manifold3d.Manifold(manifold3d.Mesh64(np.array(part.vertices), part.faces.astype(np.uint64)))
        merged = solid.as_original().simplify(error_m / 4).to_mesh64()
        part = Trimesh(np.array(merged.vert_properties), np.array(merged.tri_verts))
    while triangles < min(len(part.faces), MOST_DRAWN_TRIANGLES):
        # In millimetres, since the library's error thresholds are absolute.
        vertices_mm, faces = fast_simplification.simplify(1000 * part.vertices, part.faces, target_count=triangles)
        if len(faces) <= MOST_DRAWN_TRIANGLES and is_true(light := Trimesh(vertices_mm / 1000, faces)):
            return light
        triangles = round(1.4 * triangles)
    if len(part.faces) > MOST_DRAWN_TRIANGLES:
        raise InputError(
            f"The {name} loses its shape when cut to {MOST_DRAWN_TRIANGLES:,} triangles. "
            "Export only the part of it that the camera sees, without threads and lettering."
        )
    return part


def obj_text(part: Trimesh) -> str:
    """With a normal at each corner, so that flat faces stay flat and round ones look round."""
    shape = smoothed(np.asarray(part.vertices), np.asarray(part.faces))
    normals, which = np.unique(shape.normals.reshape(-1, 3).round(4), axis=0, return_inverse=True)
    corners = 1 + np.stack([shape.faces, which.reshape(-1, 3)], axis=2).reshape(-1, 6)
    text = io.StringIO()
    np.savetxt(text, shape.vertices_m, "v %.7f %.7f %.7f")
    np.savetxt(text, normals, "vn %.4f %.4f %.4f")
    np.savetxt(text, corners, "f %d//%d %d//%d %d//%d")
    return text.getvalue()


def faces_of(part: Trimesh, chosen: np.ndarray) -> Trimesh:
    return cast(Trimesh, part.submesh([np.flatnonzero(chosen)], append=True, repair=False))
