"""The kernel that one thread runs. It takes whole images, so that its buffers stay in cache."""

import numpy as np

from real2sim.sim.render.layout import Geometry, Shots, Textures
from real2sim.sim.render.raster import VECTOR_PX, kernel, lens_of, rasterise
from real2sim.sim.render.shade import PLANE_COLUMNS, find_runs, fit_planes, paint, tint


@kernel
def draw_images(
    first: int,
    stride: int,
    geometry: Geometry,
    textures: Textures,
    shots: Shots,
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
    for image in range(first, count, stride):
        poses, surfaces = shots.body_to_camera[image], shots.surfaces[image]
        lens = lens_of(shots.intrinsics_px, image, clip_m[0])
        rasterise(geometry, surfaces, poses, lens, clip_m[1], size_px, projected, z_m, seen)
        for pixel in range(pixels):
            z_m[pixel] = np.float32(1) / z_m[pixel] if seen[pixel] >= 0 else np.float32(0)
        used = runs[: find_runs(seen, size_px, runs, visible) + 1]
        fit_planes(geometry, textures.table, surfaces, shots.lights[image], poses, projected, visible, planes)
        sky, columns = shots.pixel_to_sky[image : image + 1], np.uint32(width)
        if paint(geometry, textures, surfaces, sky, planes, used, seen, z_m, columns, packed, addresses):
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
