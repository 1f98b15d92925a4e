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
    """The drawn triangles, each in its body's frame, in P patches of up to LANES that share a body and a surface.

    Face `f` is lane `f % LANES` of patch `f // LANES`. The background is the first face of one more patch.
    """

    points_m: np.ndarray  # (P, 3 corners, 3, LANES) float32
    normals: np.ndarray  # The same.
    texcoords: np.ndarray  # The same: (u, v, 0), or a direction into a cube map.
    bounds_m: np.ndarray  # (P, 4) float32: centre and radius of a bounding sphere.
    patches: np.ndarray  # (P, 3) uint32: the body, the row of `Looks.surfaces`, and how many lanes are used.


class Textures(NamedTuple):
    texels: np.ndarray  # int32, red in the lowest byte.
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
    lights: np.ndarray  # (N, L, LIGHT_COLUMNS) float32


def on_gpu(array: Array) -> bool:
    return hasattr(array, "__cuda_array_interface__")
