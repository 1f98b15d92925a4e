"""What a depth camera does to exact depth: shadows beside edges, holes, flying pixels, ripple and a scale error."""

import functools
import math

import cv2
import numpy as np

from real2sim.core.scene import Scene
from real2sim.core.sharing import in_turns
from real2sim.sim.render.layout import Array, on_gpu
from real2sim.sim.render.raster import Triple, kernel, piece, step

f32 = np.float32
# The most of each, as a share of the distance that the camera works at.
_BASELINE, _RIPPLE, _GRAIN, _SCALE_ERROR = 0.1, 0.004, 0.002, 0.005
_EDGE = 0.03  # A step of this share of the depth.
_SHADOWED = f32(1e30)
# Columns of a frame's sensor. The first four say where its noise is cut from `noise_fields`.
WHITE_ROW, SMOOTH_ROW, HERE, THERE, DISPARITY, SCALE, RIPPLE, GRAIN, HOLE_LEVEL, EDGE_LEVEL, SIDE, FLYING = range(12)
EXACT = 0  # The SIDE of a sensor that changes nothing. Otherwise the projector is on the side 1 or -1.


@functools.cache
def noise_fields(height: int, width: int) -> np.ndarray:
    """Unit normal noise, white and smooth, that each frame cuts its own from."""
    white = np.random.default_rng(0).standard_normal((3 * height, 3 * width), np.float32)
    smooth = cv2.GaussianBlur(white, (0, 0), 1.5)
    return np.stack([white, smooth / smooth.std()])


@kernel
def _sensors(draws: np.ndarray, noisy: np.ndarray, height: int, width: int, reach_px_m: float) -> np.ndarray:
    """(N, 12) float32, from a row of `draws`, uniform in [0, 1), for each frame that is `noisy`."""
    sensors, used = np.zeros((len(noisy), 12), np.float32), 0
    for frame in range(len(noisy)):
        if noisy[frame]:
            sensor, draw, used = sensors[frame], draws[used], used + 1
            sensor[WHITE_ROW], sensor[SMOOTH_ROW] = int(2 * height * draw[0]), int(2 * height * draw[1])
            sensor[HERE], sensor[THERE] = int(2 * width * draw[2]), int(2 * width * draw[3])
            sensor[DISPARITY], sensor[SCALE] = reach_px_m * draw[4], 1 + _SCALE_ERROR * (2 * draw[5] - 1)
            sensor[RIPPLE], sensor[GRAIN] = _RIPPLE * draw[6], _GRAIN * draw[7]
            sensor[HOLE_LEVEL], sensor[EDGE_LEVEL] = 1.5 + 2 * draw[8], 2 * draw[9] - 0.5
            sensor[SIDE], sensor[FLYING] = 1 if draw[10] < 0.5 else -1, draw[11]
    return sensors


@piece
def _projector_px(column: np.uint64, z_m: np.float32, side: np.float32, disparity_px_m: np.float32) -> np.float32:
    """Where the projector sees a point. Something that it meets earlier in the row may be in front."""
    return side * f32(np.int32(column)) + disparity_px_m / (z_m if z_m > 0 else f32(-1e-6))


@piece
def _mark_shadows(exact_m: Array, seen_px: Array, side: np.float32, disparity_px_m: np.float32) -> None:
    """Fill a row of `seen_px`, with _SHADOWED where the projector does not reach."""
    width = len(exact_m)
    for column in range(width):
        seen_px[np.uint64(column)] = _projector_px(np.uint64(column), exact_m[np.uint64(column)], side, disparity_px_m)
    # Only the last loop needs the pixels in order, and is not vectorised. So it keeps to where shadows start.
    low, high = np.int32(width), np.int32(0)
    for column in range(width - 1):
        falls = side * (seen_px[np.uint64(column + 1)] - seen_px[np.uint64(column)]) < 0
        low, high = min(low, np.int32(column if falls else width)), max(high, np.int32(column + 1 if falls else 0))
    if high == 0:
        return
    first, onward, count = (int(low), 1, width - int(low)) if side > 0 else (int(high), -1, int(high) + 1)
    lit_from_px = f32(-1e9)
    for done in range(count):
        at = np.uint64(first + onward * done)
        is_shadowed, lit_from_px = seen_px[at] < lit_from_px, max(lit_from_px, seen_px[at])
        seen_px[at] = _SHADOWED if is_shadowed else f32(0)
        if done > high - low and not is_shadowed:
            return


@piece
def _reading(
    z_m: np.float32, beside_m: np.float32, seen_px: np.float32, noise: Triple, sensor: tuple[np.float32, ...]
) -> np.float32:
    (speck, patch, wave), (scale, ripple, grain, hole_level, edge_level, flying) = noise, sensor
    on_edge = (beside_m > 0) & (abs(beside_m - z_m) > f32(_EDGE) * z_m)
    is_lost = (z_m <= 0) | (seen_px == _SHADOWED) | (patch > hole_level) | (on_edge & (patch > edge_level))
    z_m += (beside_m - z_m) * min(max(speck * flying, f32(0)), f32(on_edge))
    return f32(0) if is_lost else z_m * (scale + ripple * wave + grain * speck)


@step
def measure_row(exact_m: Array, out_m: Array, row: int, fields: Array, sensor: Array) -> None:
    """One row of an (H, W) image."""
    height, width = exact_m.shape
    exact, out, below = exact_m[row], out_m[row], exact_m[min(row + 1, height - 1)]
    side, disparity_px_m = sensor[SIDE], sensor[DISPARITY]
    if side == EXACT:
        for column in range(width):
            out[column] = exact[column]
        return
    _mark_shadows(exact, out, side, disparity_px_m)
    levels = sensor[SCALE], sensor[RIPPLE], sensor[GRAIN], sensor[HOLE_LEVEL], sensor[EDGE_LEVEL], sensor[FLYING]
    white, smooth = fields[0, row + int(sensor[WHITE_ROW])], fields[1, row + int(sensor[SMOOTH_ROW])]
    here, there, last = np.uint64(sensor[HERE]), np.uint64(sensor[THERE]), np.uint64(width - 1)
    for column in range(width - 1):
        at = np.uint64(column)
        noise = white[here + at], smooth[there + at], smooth[here + at]
        out[at] = _reading(exact[at], below[at + np.uint64(1)], out[at], noise, levels)
    noise = white[here + last], smooth[there + last], smooth[here + last]
    out[last] = _reading(exact[last], below[last], out[last], noise, levels)


@kernel
def _measure_frames(
    first: int, stride: int, exact_m: np.ndarray, out_m: np.ndarray, fields: np.ndarray, sensors: np.ndarray
) -> None:
    for frame in range(first, len(exact_m), stride):
        exact, out, sensor = exact_m[frame], out_m[frame], sensors[frame]
        for row in range(len(exact)):
            measure_row(exact, out, row, fields, sensor)


def measure(exact_m: Array, out_m: Array, noisy: np.ndarray, rng: np.random.Generator, scene: Scene) -> None:
    """Fill `out_m` with the (N, H, W) float32 frames. A different sensor reads each that is `noisy`, (N,) bool."""
    if tuple(out_m.shape) != tuple(exact_m.shape):
        raise ValueError(f"depth_m must have the shape {tuple(exact_m.shape)}.")
    _, height, width = exact_m.shape
    reach_px_m = _BASELINE * math.dist(scene.camera.look_at_m, scene.camera.position_m) * scene.camera.focal_px[0]
    sensors = _sensors(rng.random((np.count_nonzero(noisy), 12)), noisy, height, width, reach_px_m)
    if on_gpu(exact_m):
        from real2sim.sim.depth_sensor_gpu import measure_on_gpu

        measure_on_gpu(exact_m, out_m, sensors)
    else:
        arguments = exact_m, out_m, noise_fields(height, width), sensors
        in_turns(lambda first, stride: _measure_frames(first, stride, *arguments), len(exact_m))


def measured(exact_m: Array, rng: np.random.Generator, scene: Scene) -> Array:
    """(N, H, W) float32 as a different sensor would read each, with 0 for no reading, in the same kind of array."""
    out_m = exact_m * 1  # A copy, in words that numpy, torch and CuPy all know.
    measure(exact_m, out_m, np.ones(len(exact_m), bool), rng, scene)
    return out_m
