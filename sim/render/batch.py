"""The kernel that draws a batch: each thread takes whole images, and keeps its buffers in cache."""

import numpy as np
from numba import njit, prange

from real2sim.sim.render import layout
from real2sim.sim.render.layout import Geometry, Textures
from real2sim.sim.render.raster import kernel, rasterise, rotate, row3, transform
from real2sim.sim.render.shade import PLANE_COLUMNS, find_runs, fit_planes, paint


@kernel
def _draw_share(
    first: int,
    stride: int,
    geometry: Geometry,
    textures: Textures,
    surfaces: np.ndarray,
    lights: np.ndarray,
    body_to_camera: np.ndarray,
    pixel_to_sky: np.ndarray,
    intrinsics_px: np.ndarray,
    clip_m: tuple[float, float],
    face_labels: np.ndarray,
    rgb: np.ndarray,
    depth_m: np.ndarray,
    labels: np.ndarray,
) -> None:
    count, height, width = rgb.shape[:3]
    pixels = height * width
    projected = np.empty((len(geometry.vertices_m), 5))
    planes = np.empty((len(geometry.faces), PLANE_COLUMNS), np.float32)
    visible = np.zeros(len(geometry.faces) + 1, np.bool_)
    nearness, seen = np.empty((height, width), np.float32), np.empty((height, width), np.int32)
    runs, packed = np.empty(pixels + 1, np.uint32), np.empty(pixels, np.uint32)
    placed = np.empty(lights.shape[1:])
    z_m, flat_seen = nearness.reshape(-1), seen.reshape(-1)
    for image in range(first, count, stride):
        poses = body_to_camera[image]
        for light in range(len(placed)):
            for column in range(layout.LIGHT_COLUMNS):
                placed[light, column] = lights[image, light, column]
            body = int(placed[light, layout.BODY])
            if body != layout.ON_CAMERA:
                position = transform(poses, body, row3(placed, light, layout.POSITION))
                direction = rotate(poses, body, row3(placed, light, layout.DIRECTION))
                for axis in range(3):
                    placed[light, layout.POSITION + axis] = position[axis]
                    placed[light, layout.DIRECTION + axis] = direction[axis]

        rasterise(geometry, surfaces[image], poses, intrinsics_px[image], clip_m, projected, nearness, seen)
        for pixel in range(pixels):
            z_m[pixel] = np.float32(1) / z_m[pixel] if flat_seen[pixel] >= 0 else np.float32(0)
        used = runs[: find_runs(seen, runs, visible) + 1]
        fit_planes(geometry, textures.table, surfaces[image], placed, poses, projected, visible, planes)
        paint(geometry, textures, surfaces[image], pixel_to_sky[image : image + 1], planes, used, seen, z_m, packed)

        colours = rgb[image].reshape(-1)
        for pixel in range(pixels):
            value = packed[pixel]
            colours[3 * pixel], colours[3 * pixel + 1], colours[3 * pixel + 2] = value, value >> 8, value >> 16
        if len(depth_m):
            depths = depth_m[image].reshape(-1)
            for pixel in range(pixels):
                depths[pixel] = z_m[pixel]
        if len(labels):
            marks = labels[image].reshape(-1)
            for pixel in range(pixels):
                marks[pixel] = face_labels[flat_seen[pixel]]


@njit(cache=True, parallel=True, nogil=True)
def draw_batch(
    threads: int,
    geometry: Geometry,
    textures: Textures,
    surfaces: np.ndarray,
    lights: np.ndarray,
    body_to_camera: np.ndarray,
    pixel_to_sky: np.ndarray,
    intrinsics_px: np.ndarray,
    clip_m: tuple[float, float],
    face_labels: np.ndarray,
    rgb: np.ndarray,
    depth_m: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Images are dealt out in turn, so that a block of costly ones is shared. Empty outputs are skipped."""
    for thread in prange(threads):
        _draw_share(
            thread, threads, geometry, textures, surfaces, lights, body_to_camera, pixel_to_sky, intrinsics_px,
            clip_m, face_labels, rgb, depth_m, labels,
        )  # fmt: skip
