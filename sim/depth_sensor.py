"""What a depth camera does to exact depth: shadows beside edges, holes, flying pixels, ripple and a scale error."""

import functools
import math

import cv2
import numpy as np

from real2sim.core.scene import Scene
from real2sim.sim.render.raster import kernel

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
    disparity_px_m, scale = reach_px_m * draws[4], 1 + _SCALE_ERROR * (2 * draws[5] - 1)
    ripple, grain, hole_level, edge_level = (
        _RIPPLE * draws[6],
        _GRAIN * draws[7],
        1.5 + 2 * draws[8],
        2 * draws[9] - 0.5,
    )
    side = 1 if draws[10] < 0.5 else -1
    for row in range(height):
        lit_from_px = -1e9
        for step in range(width):
            column = step if side > 0 else width - 1 - step
            z_m, beside_m = exact_m[row, column], exact_m[min(row + 1, height - 1), min(column + 1, width - 1)]
            out_m[row, column] = 0
            if z_m <= 0:
                continue
            # Where the projector sees this point. Something that it met earlier in the row may be in front.
            seen_px = step + disparity_px_m / z_m
            in_shadow, lit_from_px = seen_px < lit_from_px, max(lit_from_px, seen_px)
            speck, patch = white[row, here + column], smooth[row, there + column]
            on_edge = beside_m > 0 and abs(beside_m - z_m) > _EDGE * z_m
            if in_shadow or patch > hole_level or (on_edge and patch > edge_level):
                continue
            if on_edge:
                z_m += (beside_m - z_m) * min(max(speck * draws[11], 0.0), 1.0)
            out_m[row, column] = z_m * (scale + ripple * smooth[row, here + column] + grain * speck)


def measured(exact_m: np.ndarray, rng: np.random.Generator, scene: Scene) -> np.ndarray:
    """(N, H, W) float32 as a different sensor would read each, with 0 for no reading."""
    out_m, fields = np.empty_like(exact_m), _noise_fields(*exact_m.shape[1:])
    reach_px_m = _BASELINE * math.dist(scene.camera.look_at_m, scene.camera.position_m) * scene.camera.focal_px[0]
    for exact, out, draws in zip(exact_m, out_m, rng.random((len(exact_m), 12)), strict=True):
        _measure(exact, out, fields, draws, reach_px_m)
    return out_m
