"""A lens from views of a board, and whether to trust it."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from real2sim.cell.board import View
from real2sim.cell.trust import Limit
from real2sim.core.camera import Lens
from real2sim.core.errors import InputError
from real2sim.core.progress import say
from real2sim.frames.calibration import Calibration

_MORE_VIEWS = "Take 10 to 20 photos, with the board tilted by 20 to 45 degrees in different directions."
_VIEWS = Limit("The number of different views of the board is {:.0f}", warn=10, refuse=3, fix=_MORE_VIEWS)
_TILT_DEG = Limit("The board's tilt differs by at most {:.0f} degrees between photos", 20, 3, _MORE_VIEWS)
_DOUBT = Limit("The photos fix the focal length and the centre only to {:.1%}", 0.01, 0.05, _MORE_VIEWS)
_COVERAGE = Limit("The corners span {:.0%} of the picture", 0.4, 0.05, "Move the board nearer, and into every corner.")
_MISFIT = Limit(
    "The lens misses the corners by {:.2%} of the picture's diagonal",
    0.0012,
    0.004,
    "Check --board, keep the board flat and sharp, and fix the camera's focus and zoom.",
)
_SAME_VIEW = 0.01  # Of the diagonal. Repeats add no knowledge, but would make the fit look surer.


def _is_repeat(view: View, other: View) -> bool:
    rows, other_rows = np.nonzero((view.points_m[:, None] == other.points_m).all(axis=2))
    moves_px = np.linalg.norm(view.pixels[rows] - other.pixels[other_rows], axis=1)
    return len(rows) > 0 and moves_px.max() < _SAME_VIEW * math.hypot(*view.size_px)


def fit_lens(views: Sequence[View]) -> Calibration:
    """Warns of a doubtful result, and refuses one that cannot be trusted."""
    distinct: list[View] = []
    for view in views:
        if not any(_is_repeat(view, other) for other in distinct):
            distinct.append(view)
    _VIEWS.require(len(distinct))
    size_px, diagonal_px = views[0].size_px, math.hypot(*views[0].size_px)
    points_m = [view.points_m.astype(np.float32) for view in distinct]
    pixels = [view.pixels.astype(np.float32) for view in distinct]
    try:
        rms_px, matrix, distortion, turns_rad, _, doubts_px, _, view_errors_px = cv2.calibrateCameraExtended(
            points_m, pixels, size_px, np.eye(3), np.zeros(5)
        )
    except cv2.error as error:
        raise InputError(f"No lens fits these photos. {_MORE_VIEWS}") from error

    worst = int(view_errors_px.argmax())
    if view_errors_px.max() > max(3 * float(np.median(view_errors_px)), _MISFIT.warn * diagonal_px):
        say(f"Leaving out {distinct[worst].name}: its corners are {view_errors_px.max():.1f} px off. Is it blurred?")
        return fit_lens(distinct[:worst] + distinct[worst + 1 :])

    normals = Rotation.from_rotvec(np.reshape(turns_rad, (-1, 3))).apply([0, 0, 1])
    _TILT_DEG.check(np.degrees(np.arccos(np.abs(normals @ normals.T).min().clip(max=1))))
    _MISFIT.check(rms_px / diagonal_px)
    _DOUBT.check(doubts_px[:4].max() / abs(matrix[0, 0]))
    _COVERAGE.check(cv2.contourArea(cv2.convexHull(np.concatenate(pixels))) / math.prod(size_px))
    _VIEWS.check(len(distinct))
    fx, fy, cx, cy = matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()
    lens = {"size_px": size_px, "focal_px": (fx, fy), "centre_px": (cx, cy), "distortion": distortion.ravel().tolist()}
    try:
        return Calibration(Lens.model_validate(lens), rms_px)
    except ValueError as error:
        raise InputError(f"These photos give an impossible lens: {lens}. {_MORE_VIEWS}") from error
