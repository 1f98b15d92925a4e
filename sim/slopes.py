"""How the mismatch between a frame and a render changes as each body moves, worked out from that one render.

A body's move is a twist in the camera's frame: a small rotation vector about the camera, and then a shift.
"""

import functools
from typing import NamedTuple

import cv2
import numpy as np

from real2sim.sim.matching import band_pass
from real2sim.sim.render.raster import inlined, kernel

_FAINTEST = 0.25  # Squared grey levels a pixel. Flatter pixels are skipped.
_NEIGHBOURS_AGREE = 0.1  # Neighbouring pixels say much the same, so each counts as this share of a measurement.
_LEAST_NOISE = 0.3  # Squared grey levels. A translation has none at all.


class Comparison(NamedTuple):
    """Of a frame with a render."""

    residual: np.ndarray  # The frame less `drawn`, after `band_pass`.
    drawn: np.ndarray  # (H, W, C) float32, in grey levels.
    depth_m: np.ndarray  # (H, W), as drawn.
    bodies: np.ndarray  # (H, W)
    intrinsics_px: np.ndarray  # (4,)


class Mismatch(NamedTuple):
    curvature: np.ndarray  # (bodies, 6, 6)
    pull: np.ndarray  # (bodies, 6): the twist that fits best solves curvature @ twist = pull.
    misfit: float


@functools.cache
def _passed_share(scale: int) -> float:
    """An edge's squared slope after the band-pass, over that before it, which for Sobel's filter is a half."""
    slope = np.zeros((8 * scale, 32 * scale), np.float32)
    slope[:, 16 * scale : 16 * scale + 2] = 0.5
    return float(np.square(band_pass(slope, scale)).sum() / np.square(slope).sum())


@inlined
def _flow(flow: np.ndarray, row: float, column: float, z_m: float, intrinsics_px: np.ndarray) -> None:
    """Fill (2, 6): how far a point's picture moves across and down, for each part of a twist."""
    fx, fy = intrinsics_px[0], intrinsics_px[1]
    x, y = (column - intrinsics_px[2]) / fx, (row - intrinsics_px[3]) / fy
    flow[0, 0], flow[0, 1], flow[0, 2] = -fx * x * y, fx * (1 + x * x), -fx * y
    flow[1, 0], flow[1, 1], flow[1, 2] = -fy * (1 + y * y), fy * x * y, fy * x
    flow[0, 3], flow[0, 5], flow[1, 4], flow[1, 5] = fx / z_m, -fx * x / z_m, fy / z_m, -fy * y / z_m


@kernel
def _add_pull(
    image: np.ndarray,
    echo: np.ndarray,
    z_m: np.ndarray,
    bodies: np.ndarray,
    intrinsics_px: np.ndarray,
    pull: np.ndarray,
) -> None:
    """Each border between two pixels moves with the nearer one. A wider filter would mix up a peg and a rim."""
    height, width, channels = image.shape
    flow = np.zeros((2, 6))
    for row in range(height - 1):
        for column in range(width - 1):
            for axis in range(2):
                there, force = (row + axis, column + 1 - axis), 0.0
                for c in range(channels):
                    step = image[there[0], there[1], c] - image[row, column, c]
                    force += step * (echo[there[0], there[1], c] + echo[row, column, c]) / 2
                if force:
                    near = there if z_m[there] < z_m[row, column] else (row, column)
                    _flow(flow, (row + there[0]) / 2, (column + there[1]) / 2, z_m[near], intrinsics_px)
                    for i in range(6):
                        pull[bodies[near], i] -= force * flow[axis, i]


@kernel
def _add_curvature(
    image: np.ndarray,
    weights: np.ndarray,
    z_m: np.ndarray,
    bodies: np.ndarray,
    intrinsics_px: np.ndarray,
    curvature: np.ndarray,
) -> None:
    """By Sobel's filter, which sees a jagged outline's true direction."""
    height, width, channels = image.shape
    flow = np.zeros((2, 6))
    for row in range(1, height - 1):
        for column in range(1, width - 1):
            xx = xy = yy = 0.0
            up, down, left, right = row - 1, row + 1, column - 1, column + 1
            for c in range(channels):
                falling, rising = image[down, right, c] - image[up, left, c], image[up, right, c] - image[down, left, c]
                gx = (falling + rising + 2 * (image[row, right, c] - image[row, left, c])) / 8
                gy = (falling - rising + 2 * (image[down, column, c] - image[up, column, c])) / 8
                xx, xy, yy = xx + gx * gx, xy + gx * gy, yy + gy * gy
            if xx + yy < _FAINTEST:
                continue
            near = row, column
            for there in ((up, column), (down, column), (row, left), (row, right)):
                near = there if z_m[there] < z_m[near] else near
            _flow(flow, row, column, z_m[near], intrinsics_px)
            for i in range(6):
                with_x = weights[row, column] * (xx * flow[0, i] + xy * flow[1, i])
                with_y = weights[row, column] * (xy * flow[0, i] + yy * flow[1, i])
                for j in range(6):
                    curvature[bodies[near], i, j] += with_x * flow[0, j] + with_y * flow[1, j]


@kernel
def _add_ranges(
    beyond_m: np.ndarray,
    noise_m: float,
    depth_m: np.ndarray,
    bodies: np.ndarray,
    intrinsics_px: np.ndarray,
    curvature: np.ndarray,
    pull: np.ndarray,
) -> None:
    fx, fy, cx, cy = intrinsics_px
    slope = np.array([0, 0, 0, 0, 0, 1.0])
    for row in range(0, depth_m.shape[0], 2):
        for column in range(0, depth_m.shape[1], 2):
            z_m, body, miss_m = depth_m[row, column], bodies[row, column], beyond_m[row, column]
            slope[0], slope[1] = (row - cy) / fy * z_m, -(column - cx) / fx * z_m
            weight = 4 * _NEIGHBOURS_AGREE / (noise_m**2 + miss_m**2) * (z_m > 0)
            for i in (0, 1, 5):
                pull[body, i] += weight * slope[i] * miss_m
                for j in (0, 1, 5):
                    curvature[body, i, j] += weight * slope[i] * slope[j]


def _median(values: np.ndarray) -> float:
    """numpy's holds the GIL several times as long."""
    ordered = np.sort(values, axis=None)
    return (ordered[(ordered.size - 1) // 2] + ordered[ordered.size // 2]) / 2


def mismatch(comparison: Comparison, body_count: int, scale: int) -> Mismatch:
    """Of the edges that are about `scale` pixels wide."""
    residual, drawn, depth_m, bodies, intrinsics_px = comparison
    height, width, channels = drawn.shape
    residual = residual.reshape(round(height / scale), -1, channels)
    squares = cv2.transform(np.square(residual), np.full((1, channels), 1 / channels))
    # Cauchy weights let stickers and clutter go.
    weights = _NEIGHBOURS_AGREE / (4 * _median(squares[::3, ::3]) + _LEAST_NOISE + squares)
    # The band-pass is symmetric, so passing the residual once more saves passing the slope of every twist.
    echo = band_pass(residual * cv2.merge([weights] * channels), 1).reshape(residual.shape)
    if scale > 1:
        echo, weights = cv2.resize(echo / scale**2, (width, height)), cv2.resize(weights, (width, height))
    curvature, pull = np.zeros((body_count, 6, 6)), np.zeros((body_count, 6))
    geometry = np.where(depth_m > 0, depth_m, np.float32(1e9)), bodies, intrinsics_px
    _add_pull(drawn, echo, *geometry, pull)
    _add_curvature(drawn, weights * _passed_share(scale), *geometry, curvature)
    return Mismatch(curvature, pull, float(np.log1p(squares / 8).mean()))


def add_ranges(edges: Mismatch, comparison: Comparison, read_m: np.ndarray, noise_m: float) -> None:
    """Add what a depth sensor's (H, W) reading says of each body's distance."""
    _, _, depth_m, bodies, intrinsics_px = comparison
    beyond_m = read_m - depth_m
    beyond_m -= _median(beyond_m[::3, ::3])  # That much is the camera's own distance, which is not fitted.
    _add_ranges(beyond_m, noise_m, depth_m, bodies, intrinsics_px, edges.curvature, edges.pull)
