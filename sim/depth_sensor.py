"""What a depth camera does to exact depth: shadows beside edges, holes, flying pixels, ripple and a scale error."""

import functools
import math

import cv2
import numpy as np

from real2sim.core.scene import Scene
from real2sim.sim.render.raster import kernel

f32 = np.float32
# The most of each, as a share of the distance that the camera works at.
_BASELINE, _RIPPLE, _GRAIN, _SCALE_ERROR = 0.1, 0.004, 0.002, 0.005
_EDGE = 0.03  # A step of this share of the depth.


@functools.cache
def _noise_fields(height: int, width: int) -> np.ndarray:
    """Unit normal noise, white and smooth, that each frame cuts its own from."""
    white = np.random.default_rng(0).standard_normal((3 * height, 3 * width), np.float32)
    smooth = cv2.GaussianBlur(white, (0, 0), 1.5)
    return np.stack([white, smooth / smooth.std()])


@kernel
def _measure(exact_m: np.ndarray, out_m: np.ndarray, fields: np.ndarray, draws: np.ndarray, reach_px_m: float) -> None:
    """One (H, W) image. `draws` are uniform in [0, 1)."""
    height, width = exact_m.shape
    white, smooth = fields[0, int(2 * height * draws[0]) :], fields[1, int(2 * height * draws[1]) :]
    here, there = int(2 * width * draws[2]), int(2 * width * draws[3])
    disparity_px_m, scale = f32(reach_px_m * draws[4]), f32(1 + _SCALE_ERROR * (2 * draws[5] - 1))
    ripple, grain, flying = f32(_RIPPLE * draws[6]), f32(_GRAIN * draws[7]), f32(draws[11])
    hole_level, edge_level, side = f32(1.5 + 2 * draws[8]), f32(2 * draws[9] - 0.5), f32(1 if draws[10] < 0.5 else -1)
    seen_px, besides_m = np.empty(width, np.float32), np.empty(width, np.float32)
    # Only the shadows need the pixels in order. The other loops have no branch, and are vectorised.
    for row in range(height):
        exact, out, below = exact_m[row], out_m[row], exact_m[min(row + 1, height - 1), 1:]
        specks, ripples, patches = white[row, here:], smooth[row, here:], smooth[row, there:]
        for column in range(width - 1):
            besides_m[column] = below[column]
        besides_m[width - 1] = below[width - 2]
        for column in range(width):
            z_m, beside_m, speck, patch = exact[column], besides_m[column], specks[column], patches[column]
            # Where the projector sees this point. Something that it meets earlier in the row may be in front.
            seen_px[column] = side * f32(np.int32(column)) + disparity_px_m / (z_m if z_m > 0 else f32(-1e-6))
            on_edge = (beside_m > 0) & (abs(beside_m - z_m) > f32(_EDGE) * z_m)
            is_lost = (z_m <= 0) | (patch > hole_level) | (on_edge & (patch > edge_level))
            z_m += (beside_m - z_m) * min(max(speck * flying, f32(0)), f32(on_edge))
            out[column] = f32(0) if is_lost else z_m * (scale + ripple * ripples[column] + grain * speck)
        lit_from_px = f32(-1e9)
        for step in range(width):
            at = np.uint64(step if side > 0 else width - 1 - step)
            if seen_px[at] < lit_from_px:
                out[at] = 0
            lit_from_px = max(lit_from_px, seen_px[at])


def measured(exact_m: np.ndarray, rng: np.random.Generator, scene: Scene) -> np.ndarray:
    """(N, H, W) float32 as a different sensor would read each, with 0 for no reading."""
    out_m, fields = np.empty_like(exact_m), _noise_fields(*exact_m.shape[1:])
    reach_px_m = _BASELINE * math.dist(scene.camera.look_at_m, scene.camera.position_m) * scene.camera.focal_px[0]
    for exact, out, draws in zip(exact_m, out_m, rng.random((len(exact_m), 12)), strict=True):
        _measure(exact, out, fields, draws, reach_px_m)
    return out_m
