"""The arrays that the numba kernels read, and what their columns mean."""

from typing import Any, NamedTuple

import numpy as np

Array = Any  # A numpy array, or one on the GPU: anything with `__cuda_array_interface__`.

# Columns of `Looks.surfaces`.
RGB, ALPHA, SPECULAR, SHININESS, EMISSION, TEXTURE = 0, 3, 4, 5, 6, 7
PROJECTION = 8  # A 2x4 matrix from body coordinates to (u, v), used by PROJECTED textures.
SURFACE_COLUMNS = 16

# Columns of `Looks.lights`. Position and direction are in the frame of the light's body.
POSITION, DIRECTION, AMBIENT, DIFFUSE, HIGHLIGHT, ATTENUATION = 0, 3, 6, 9, 12, 15
COS_CUTOFF, EXPONENT, DIRECTIONAL, BODY = 18, 19, 20, 21
LIGHT_COLUMNS = 22
ON_CAMERA = -1  # The BODY of a headlight.

# Kinds of texture.
FLAT, CUBE, PROJECTED = 0, 1, 2
NO_TEXTURE = -1
WHITE_TEXEL = 0  # The first texel, before any texture.


class Geometry(NamedTuple):
    """The G drawn geoms, with V vertices and T triangles between them, each in its body's frame."""

    vertices_m: np.ndarray  # (V, 3) float32
    faces: np.ndarray  # (T, 3) uint32
    normals: np.ndarray  # (T, 3, 3) float32
    texcoords: np.ndarray  # (T, 3, 3) float32: (u, v, 0), or a direction into a cube map.
    face_geom: np.ndarray  # (T,) uint32
    first_vertex: np.ndarray  # (G + 1,) uint32
    first_face: np.ndarray  # (G + 1,) uint32
    bounds_m: np.ndarray  # (G, 4) float32: centre and radius of a bounding sphere.
    body: np.ndarray  # (G,) uint32
    surface: np.ndarray  # (G,) uint32: row of `Looks.surfaces`.


class Textures(NamedTuple):
    texels: np.ndarray  # uint32, red in the lowest byte.
    table: np.ndarray  # (K, 4) int32: first texel, width, height, kind. A cube map is six squares in a column.
    sky: int  # The cube map behind everything, or NO_TEXTURE for black.


class Looks(NamedTuple):
    """Materials and lights for each of N images."""

    surfaces: np.ndarray  # (N, S, SURFACE_COLUMNS) float32. An ALPHA of 0 hides the surface; any other is opaque.
    lights: np.ndarray  # (N, L, LIGHT_COLUMNS) float32

    def take(self, indices: np.ndarray | slice) -> "Looks":
        return Looks(self.surfaces[indices], self.lights[indices])


class Views(NamedTuple):
    """Poses and cameras for each of N images, in float64. Cameras follow OpenCV's convention."""

    body_to_world: np.ndarray  # (N, bodies, 4, 4)
    camera_to_world: np.ndarray  # (N, 4, 4)
    intrinsics_px: np.ndarray  # (N, 4): fx, fy, cx, cy.


class Shots(NamedTuple):
    """Views and looks as the kernels read them: all in the frame of each image's camera."""

    body_to_camera: np.ndarray  # (N, bodies, 3, 4)
    pixel_to_sky: np.ndarray  # (N, 3, 3): from (x, y, 1) to a direction into the sky's cube map.
    intrinsics_px: np.ndarray  # (N, 4)
    surfaces: np.ndarray  # (N, S, SURFACE_COLUMNS) float32
    lights: np.ndarray  # (N, L, LIGHT_COLUMNS)


def on_gpu(array: Array) -> bool:
    return hasattr(array, "__cuda_array_interface__")
