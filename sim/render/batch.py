"""The kernel that one thread runs. It takes whole images, so that its buffers stay in cache."""

import numpy as np

from real2sim.sim.render import layout
from real2sim.sim.render.layout import Geometry, Textures
from real2sim.sim.render.raster import VECTOR_PX, kernel, rasterise, rotate, row3, transform
from real2sim.sim.render.shade import PLANE_COLUMNS, find_runs, fit_planes, paint, tint


@kernel
def draw_images(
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
    """Draw every `stride`th image from `first` on. `depth_m` and `labels` are skipped if they are empty."""
    count, height, width = rgb.shape[:3]
    pixels = height * width
    projected = np.empty((len(geometry.vertices_m), 5))
    planes = np.empty((len(geometry.faces), PLANE_COLUMNS), np.float32)
    visible = np.zeros(len(geometry.faces) + 1, np.bool_)
    size_px, padded = (height, width), pixels + VECTOR_PX
    z_m, seen = np.empty(padded, np.float32), np.empty(padded, np.int32)
    runs, packed, addresses = np.empty(padded, np.uint32), np.empty(padded, np.uint32), np.empty(padded, np.uint32)
    placed = np.empty(lights.shape[1:])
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

        rasterise(geometry, surfaces[image], poses, intrinsics_px[image], clip_m, size_px, projected, z_m, seen)
        for pixel in range(pixels):
            z_m[pixel] = np.float32(1) / z_m[pixel] if seen[pixel] >= 0 else np.float32(0)
        used = runs[: find_runs(seen, size_px, runs, visible) + 1]
        fit_planes(geometry, textures.table, surfaces[image], placed, poses, projected, visible, planes)
        sky, columns = pixel_to_sky[image : image + 1], np.uint32(width)
        if paint(geometry, textures, surfaces[image], sky, planes, used, seen, z_m, columns, packed, addresses):
            tint(textures.texels, addresses[:pixels], packed)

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
                marks[pixel] = face_labels[seen[pixel]]
