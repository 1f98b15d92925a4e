"""The triangles of each MuJoCo geom. The rasteriser and the rig both start from these."""

from typing import NamedTuple

import mujoco
import numpy as np

Geom = mujoco.mjtGeom


class Shape(NamedTuple):
    """A triangle mesh whose faces run counter-clockwise when seen from outside."""

    vertices_m: np.ndarray  # (V, 3)
    faces: np.ndarray  # (T, 3) indices into the vertices.
    normals: np.ndarray  # (T, 3, 3), one for each corner.
    uv: np.ndarray | None = None  # (T, 3, 2), where the model gives them.

    def moved(self, rotation: np.ndarray, position_m: np.ndarray) -> "Shape":
        return self._replace(vertices_m=self.vertices_m @ rotation.T + position_m, normals=self.normals @ rotation.T)


def drawn_geoms(model: mujoco.MjModel) -> np.ndarray:
    """The geoms that MuJoCo shows by default: groups 0 to 2."""
    return np.flatnonzero(model.geom_group <= 2)


def geom_to_body(model: mujoco.MjModel, geom: int) -> tuple[np.ndarray, np.ndarray]:
    """The (3, 3) rotation and (3,) position of a geom on its body."""
    rotation = np.empty(9)
    mujoco.mju_quat2Mat(rotation, model.geom_quat[geom])
    return rotation.reshape(3, 3), model.geom_pos[geom]


def geom_shape(model: mujoco.MjModel, geom: int) -> Shape:
    """In the geom's own frame. Round shapes are cut as finely as the model's <quality> asks."""
    size = model.geom_size[geom]
    slices, stacks = model.vis.quality.numslices, model.vis.quality.numstacks
    match Geom(model.geom_type[geom]):
        case Geom.mjGEOM_PLANE:
            # A size of 0 means endless, and nothing shows beyond the far plane.
            x, y = np.where(size[:2] > 0, size[:2], 2 * model.vis.map.zfar * model.stat.extent)
            # Light is worked out at the vertices, so only a lamp at a place needs any inside the plane.
            has_lamps = (model.light_type != mujoco.mjtLightType.mjLIGHT_DIRECTIONAL).any()
            steps = np.linspace(-1, 1, 25 if has_lamps else 2)
            x, y = np.meshgrid(x * steps, y * steps)
            return _terrain(x, y, np.zeros_like(x))
        case Geom.mjGEOM_BOX:
            return box(size)
        case Geom.mjGEOM_CYLINDER:
            radius, half = size[:2]
            return lathe(np.array([[0, -half], [radius, -half], [radius, half], [0, half]]), slices)
        case Geom.mjGEOM_CAPSULE:
            cap = _arc(0, stacks // 2) * size[0] + [0, size[1]]
            return lathe(np.vstack([cap[::-1] * [1, -1], cap]), slices)
        case Geom.mjGEOM_SPHERE:
            return lathe(_arc(-np.pi / 2, stacks) * size[0], slices)
        case Geom.mjGEOM_ELLIPSOID:
            ball = lathe(_arc(-np.pi / 2, stacks), slices)
            return Shape(ball.vertices_m * size, ball.faces, _unit(ball.normals / size))
        case Geom.mjGEOM_HFIELD:
            return _height_field(model, model.geom_dataid[geom])
        case _:  # Meshes, and signed distance fields, which MuJoCo draws by their mesh.
            return _mesh(model, model.geom_dataid[geom])


def faceted(vertices_m: np.ndarray, faces: np.ndarray) -> Shape:
    """A shape with flat faces."""
    a, b, c = vertices_m[faces].transpose(1, 0, 2)
    return Shape(vertices_m, faces, np.repeat(_unit(np.cross(b - a, c - a))[:, None], 3, axis=1))


def box(half_size_m: np.ndarray) -> Shape:
    corners = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)]) * half_size_m
    quads = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
    return faceted(corners, _split(quads))


def lathe(profile_m: np.ndarray, slices: int) -> Shape:
    """Spin (radius, z) points about z. The outside is to the right of a walk along the profile."""
    angle_rad = np.arange(slices) * 2 * np.pi / slices
    radius, z = profile_m.T[:, :, None]
    vertices = np.stack(np.broadcast_arrays(radius * np.cos(angle_rad), radius * np.sin(angle_rad), z), axis=-1)
    index = np.arange(len(profile_m) * slices).reshape(-1, slices)
    faces = _grid_faces(np.hstack([index, index[:, :1]]))
    # A quad that touches the axis is only one triangle.
    on_axis = np.repeat(profile_m[:, 0] < 1e-12, slices)
    return smoothed(vertices.reshape(-1, 3), faces[on_axis[faces].sum(axis=1) < 2])


def _arc(start_rad: float, steps: int) -> np.ndarray:
    latitude_rad = np.linspace(start_rad, np.pi / 2, steps + 1)
    return np.stack([np.cos(latitude_rad), np.sin(latitude_rad)], axis=1)


def _split(quads: np.ndarray) -> np.ndarray:
    return quads[:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3)


def _grid_faces(index: np.ndarray) -> np.ndarray:
    return _split(np.stack([index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]], axis=-1).reshape(-1, 4))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def _keep_creases(flat: Shape, smooth_normals: np.ndarray) -> Shape:
    """Use the smooth normals, but for corners where they stray far from the face's, as MuJoCo does."""
    agree = (smooth_normals * flat.normals).sum(axis=-1, keepdims=True) >= 0.8
    return flat._replace(normals=np.where(agree, smooth_normals, flat.normals))


def smoothed(vertices_m: np.ndarray, faces: np.ndarray) -> Shape:
    """Each corner takes the mean normal of the faces round its vertex that meet its own face at under 37 degrees."""
    flat = faceted(vertices_m, faces)
    vertex, normal = faces.ravel(), flat.normals.reshape(-1, 3)
    order = np.argsort(vertex, kind="stable")
    total = normal.copy()
    for distance in range(1, np.bincount(vertex).max()):
        one, other = order[:-distance], order[distance:]
        joined = (vertex[one] == vertex[other]) & ((normal[one] * normal[other]).sum(axis=1) >= 0.8)
        total[one[joined]] += normal[other[joined]]
        total[other[joined]] += normal[one[joined]]
    return flat._replace(normals=_unit(total).reshape(-1, 3, 3))


def _height_field(model: mujoco.MjModel, field: int) -> Shape:
    rows, columns, start = model.hfield_nrow[field], model.hfield_ncol[field], model.hfield_adr[field]
    half_x, half_y, top, base = model.hfield_size[field]
    x, y = np.meshgrid(np.linspace(-half_x, half_x, columns), np.linspace(-half_y, half_y, rows))
    z = model.hfield_data[start : start + rows * columns].reshape(rows, columns) * top
    # One more ring of vertices, straight below the rim, makes the sides.
    return _terrain(np.pad(x, 1, "edge"), np.pad(y, 1, "edge"), np.pad(z, 1, constant_values=-base))


def _terrain(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Shape:
    return faceted(np.stack([x, y, z], axis=-1).reshape(-1, 3), _grid_faces(np.arange(x.size).reshape(x.shape)))


def _mesh(model: mujoco.MjModel, mesh: int) -> Shape:
    faces = slice(model.mesh_faceadr[mesh], model.mesh_faceadr[mesh] + model.mesh_facenum[mesh])
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]].astype(np.float64)
    normals = model.mesh_normal[model.mesh_normaladr[mesh] + model.mesh_facenormal[faces]]
    if model.mesh_texcoordadr[mesh] < 0:
        return _keep_creases(faceted(vertices, model.mesh_face[faces]), normals)
    uv = model.mesh_texcoord[model.mesh_texcoordadr[mesh] + model.mesh_facetexcoord[faces]]
    return Shape(vertices, model.mesh_face[faces], normals, uv)
