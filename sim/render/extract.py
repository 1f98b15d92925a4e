"""Read a MuJoCo model's geometry, materials, textures and lights into the kernels' arrays."""

import itertools
from collections.abc import Sequence

import mujoco
import numpy as np

from real2sim.sim.render import layout
from real2sim.sim.render.lanes import LANES
from real2sim.sim.render.layout import Geometry, Textures
from real2sim.sim.shapes import Geom, Shape, geom_shape, geom_to_body

_DEFAULT_RGBA = np.array([0.5, 0.5, 0.5, 1], np.float32)


def _texture_of(model: mujoco.MjModel, geom: int) -> int:
    material = model.geom_matid[geom]
    return layout.NO_TEXTURE if material < 0 else int(model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB])


def read_surfaces(model: mujoco.MjModel, geoms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct surfaces (S, SURFACE_COLUMNS), the material of each (S,), and the surface of each geom (G,)."""
    rows = np.zeros((len(geoms), 1 + layout.SURFACE_COLUMNS), np.float32)
    rows[:, 0] = model.geom_matid[geoms]
    for geom, row in zip(geoms, rows[:, 1:], strict=True):
        material, rgba = model.geom_matid[geom], model.geom_rgba[geom]
        finish = 0.5, 0.5, 0.0
        if material >= 0:
            finish = model.mat_specular[material], model.mat_shininess[material], model.mat_emission[material]
            if np.array_equal(rgba, _DEFAULT_RGBA):  # A geom's own colour wins only where it was set.
                rgba = model.mat_rgba[material]
        row[: layout.PROJECTION] = *rgba, *finish, _texture_of(model, geom)
    distinct, geom_surface = np.unique(rows, axis=0, return_inverse=True)
    return distinct[:, 1:], distinct[:, 0].astype(int), geom_surface


def _texcoords(model: mujoco.MjModel, geom: int, shape: Shape) -> np.ndarray:
    """(T, 3, 3). Without a mesh's own coordinates MuJoCo derives them from the position in the geom."""
    texture, material = _texture_of(model, geom), model.geom_matid[geom]
    points = shape.vertices_m[shape.faces]
    if texture == layout.NO_TEXTURE:
        return np.zeros_like(points)
    if shape.uv is not None and model.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_2D:
        return np.pad(shape.uv, ((0, 0), (0, 0), (0, 1)))
    if not model.mat_texuniform[material]:
        endless = model.geom_type[geom] == Geom.mjGEOM_PLANE and not model.geom_size[geom, :2].all()
        half_size_m = np.abs(shape.vertices_m).max(axis=0)
        points = points / np.where((half_size_m > 0) & (not endless), half_size_m, 1)
    if model.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_2D:
        repeat_u, repeat_v = model.mat_texrepeat[material]
        return points * [repeat_u / 2, -repeat_v / 2, 0] - [0.5, 0.5, 0]
    return points


def read_geometry(model: mujoco.MjModel, geoms: np.ndarray, geom_surface: np.ndarray) -> tuple[Geometry, np.ndarray]:
    """The geometry, and the model's geom for each of its faces."""
    layers = []
    for geom in geoms:
        shape = geom_shape(model, geom)
        moved = shape.moved(*geom_to_body(model, geom))
        layers.append((moved.vertices_m[moved.faces], moved.normals, _texcoords(model, geom, shape)))
    face_counts = [len(layer[0]) for layer in layers]
    owners = np.c_[model.geom_bodyid[geoms], geom_surface]
    # The faces of one body and surface move up to the first of them. Of two that are equally near, the first shows.
    _, leaders, groups = np.unique(owners, axis=0, return_index=True, return_inverse=True)
    order = np.argsort(np.repeat(leaders[groups], face_counts), kind="stable")
    owners = np.repeat(owners, face_counts, axis=0)[order]
    changes = [0, *np.flatnonzero(np.diff(owners, axis=0).any(axis=1)) + 1, len(owners)]
    firsts = np.concatenate([np.arange(start, end, LANES) for start, end in itertools.pairwise(changes)])
    used = np.diff(firsts, append=len(owners))
    faces = order[firsts[:, None] + np.minimum(np.arange(LANES), used[:, None] - 1)]
    points_m, normals, texcoords = (
        np.ascontiguousarray(np.concatenate(layer, dtype=np.float32)[faces].transpose(0, 2, 3, 1))
        for layer in zip(*layers, strict=True)
    )
    centres_m = (points_m.min(axis=(1, 3)) + points_m.max(axis=(1, 3))) / 2
    radii_m = np.linalg.norm(points_m - centres_m[:, None, :, None], axis=2).max(axis=(1, 2))
    patches = np.c_[owners[firsts], used].astype(np.uint32)
    geometry = Geometry(points_m, normals, texcoords, np.c_[centres_m, radii_m], patches)
    return geometry, np.repeat(geoms, face_counts)[faces.ravel()]


def read_textures(model: mujoco.MjModel, projected: Sequence[np.ndarray]) -> Textures:
    """The model's textures, followed by the `projected` ones, (H, W, 3) uint8."""
    images, kinds = [], []
    for index in range(model.ntex):
        height, width, channels = model.tex_height[index], model.tex_width[index], model.tex_nchannel[index]
        image = model.tex_data[model.tex_adr[index] :][: height * width * channels].reshape(height, width, channels)
        image = image[..., :3] if channels >= 3 else image[..., [0, 0, 0]]
        is_flat = model.tex_type[index] == mujoco.mjtTexture.mjTEXTURE_2D
        images.append(image if is_flat or height != width else np.tile(image, (6, 1, 1)))
        kinds.append(layout.FLAT if is_flat else layout.CUBE)
    images += projected
    kinds += [layout.PROJECTED] * len(projected)
    texels = [np.pad(image, ((0, 0), (0, 0), (0, 1))).ravel().view(np.int32) for image in images]
    starts = np.cumsum([1] + [len(block) for block in texels])
    table = [(start, *image.shape[1::-1], kind) for start, image, kind in zip(starts, images, kinds, strict=False)]
    skies = np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)
    return Textures(
        texels=np.concatenate([np.array([0xFFFFFF], np.int32), *texels]),
        table=np.array(table, np.int32).reshape(-1, 4),
        sky=int(skies[0]) if len(skies) else layout.NO_TEXTURE,
    )


def read_lights(model: mujoco.MjModel) -> np.ndarray:
    """(L, LIGHT_COLUMNS): the headlight, then the model's active lights."""
    head = model.vis.headlight
    colours = np.concatenate([head.ambient, head.diffuse, head.specular]) * head.active
    active = np.flatnonzero(model.light_active)
    if not head.active and not len(active):
        colours[:3] = 0.3  # What MuJoCo gives a model without any light.
    rows = [[0, 0, 0, 0, 0, 1, *colours, 1, 0, 0, -1, 0, True, layout.ON_CAMERA]]
    for index in active:
        light = model.light(index)
        is_spot = model.light_type[index] == mujoco.mjtLightType.mjLIGHT_SPOT
        cone = (np.cos(np.radians(light.cutoff[0])), light.exponent[0]) if is_spot else (-1, 0)
        is_directional = model.light_type[index] == mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
        colours = np.concatenate([light.ambient, light.diffuse, light.specular])
        rows.append([*light.pos, *light.dir, *colours, *light.attenuation, *cone, is_directional, light.bodyid[0]])
    return np.array(rows, np.float32)
