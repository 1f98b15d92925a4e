"""The camera's pose from points whose place is known, and whose pixel in a frame is too."""

import math
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from real2sim.cell.align_sketch import Fit, Sketcher
from real2sim.cell.trust import Limit
from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.core.schema import Settings, Vector3, parse_settings, read_entries
from real2sim.models.lenses import pinhole, to_pixels, to_rays

_POINTS = Limit("The number of points is {:.0f}", 6, 4, "Give 6 or more, spread over the picture.")
_LEAST_MISS_PX = 0.25  # Few points can fit better than they were picked.


class Point(Settings):
    pixel: tuple[float, float]  # Column and row in the frame as the camera delivers it.
    position_m: Vector3


def read_points(path: Path) -> dict[str, Point]:
    values = read_entries(
        path, "point", "far_corner = { pixel = [80, 189], position_m = [-0.5, 0.61, 0.89] }", "points"
    )
    points = {name: parse_settings(Point, point, f"{name} in {path}") for name, point in values.items()}
    _POINTS.check(len(points))
    return points


def prepared_px(points: dict[str, Point], scene: Scene, size_px: tuple[int, int], *, through_lens: bool) -> np.ndarray:
    """(P, 2): where preparation takes the points' pixels, from a frame of that width and height."""
    pixels = np.array([point.pixel for point in points.values()])
    middle_px, image_px = np.subtract(size_px, 1) / 2, np.array([scene.image.width, scene.image.height])
    for name, is_outside in zip(points, (np.abs(pixels - middle_px) > middle_px + 1).any(axis=1), strict=True):
        if is_outside:
            raise InputError(
                f"The pixel of {name} is outside the {size_px[0]}x{size_px[1]} frame. Give its column and then its "
                "row, from the top left corner."
            )
    if scene.camera.lens and through_lens:
        return to_pixels(pinhole(scene.camera, scene.image), to_rays(scene.camera.lens.scaled(size_px), pixels))
    return (pixels - middle_px) * (image_px / size_px).max() + (image_px - 1) / 2


def fit_to_points(sketcher: Sketcher, points_m: np.ndarray, seen_px: np.ndarray) -> tuple[Fit, np.ndarray]:
    """The fit to (P, 3) points and their (P, 2) pixels in the scene's image, and how far it misses each."""

    def misses_px(change: np.ndarray) -> np.ndarray:
        return (sketcher.pixels(points_m, change)[0] - seen_px).ravel()

    fit = least_squares(misses_px, np.zeros(6), x_scale=sketcher.reach)
    noise_px = max(math.sqrt(2 * fit.cost / (len(fit.fun) - 6)), _LEAST_MISS_PX)
    # Points on one line leave a direction free. There the doubt is as large as a guess's can be.
    _, sharpness, axes = np.linalg.svd(fit.jac * sketcher.reach / noise_px, full_matrices=False)
    doubts = axes / np.maximum(sharpness, 0.1)[:, None] * sketcher.reach
    error_px = sketcher.error_px(fit.x, doubts)
    return Fit(fit.x, error_px, sketcher.still_bodies()), np.linalg.norm(fit.fun.reshape(-1, 2), axis=1)
