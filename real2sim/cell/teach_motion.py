"""How the tool has moved between two frames, from the frames and the scene's geometry alone. Nothing is trained.

A move of the tool shifts each pixel as the scene's camera and depth say. The move that is seen is the one whose shifts
best turn one frame into the other. That needs the scene's shapes only roughly, and nothing of its look.
"""

from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.optimize import minimize

from real2sim.core.errors import InputError
from real2sim.sim.render.layout import Views
from real2sim.sim.stage import MOUNT_COLUMNS, Stage

_PROBE_M = 0.001
_MARGIN = 0.04  # Of the image's width. A fixed camera may show the hand this far from where the scene has it.
_REACH = 3  # The search covers moves that shift the picture this many times as far as the expected one.
_GRID, _GUESSES = 21, 3
_SAME = 0.06  # A difference of log brightness that is mostly noise.
_LEAST_CHANGE = 0.02  # With less, a picture has not changed.
_SHORTNESS = 0.002  # Settles what one camera cannot see, along its line of sight, in favour of no move.


class Sighting(NamedTuple):
    move_m: np.ndarray  # (3,) in the scene's frame.
    explained: float  # The share of the change between the frames that this move accounts for.


def _views(stage: Stage, tips_m: np.ndarray) -> Views:
    """With the tip at each of these (N, 3) points, and no object to grasp."""
    usual = np.append(stage.world.pose_layout(stage.pixel_m).usual, np.zeros(MOUNT_COLUMNS))
    return stage.views(np.hstack([tips_m, np.tile(usual[3:], (len(tips_m), 1))]))


def camera_to_scene(stage: Stage, tip_m: np.ndarray) -> np.ndarray:
    """(4, 4), with the tip there."""
    return _views(stage, tip_m[None]).camera_to_world[0]


def _shades(rgb: np.ndarray) -> np.ndarray:
    """Log brightness less its broad changes, which flicker and soft shadows make."""
    shades = np.log(rgb.astype(np.float32) + 20)
    return cv2.GaussianBlur(shades, (0, 0), 0.8) - cv2.GaussianBlur(shades, (0, 0), 5)


class PictureMotion:
    """For small moves that have the tip at `tip_m` halfway."""

    def __init__(self, stage: Stage, tip_m: np.ndarray) -> None:
        drawing = stage.draw(views := _views(stage, np.array([tip_m, tip_m + _PROBE_M])))
        fx, fy, cx, cy = views.intrinsics_px[0]
        # From the wrist, what stands still goes the other way. Of an arm, only the hand moves just as the tip does.
        with_tip = np.abs(np.diff(views.body_to_world[..., :3, 3], axis=0)[0] - _PROBE_M).max(axis=1) < _PROBE_M / 10
        moving = (with_tip if stage.camera_is_fixed else stage.stands_still)[drawing.bodies[0]]
        if not (moving := moving & (drawing.depth_m[0] > 0)).any():
            raise InputError("From the start, the scene's camera sees nothing that would move. Check its pose.")
        apart_px, nearest = distance_transform_edt(~moving, return_indices=True)
        counted = apart_px <= stage.camera_is_fixed * _MARGIN * moving.shape[1]
        self._window = tuple(slice(where.min(), where.max() + 1) for where in np.nonzero(counted))
        self._counted, depth_m = counted[self._window], drawing.depth_m[0][tuple(nearest)][self._window]
        rows, columns = np.mgrid[self._window]
        self._pixels = np.dstack([columns, rows]).astype(np.float32)
        slopes = np.zeros((*depth_m.shape, 2, 3))
        slopes[..., 0, 0], slopes[..., 1, 1], slopes[..., 2] = fx, fy, (cx, cy) - self._pixels
        to_camera = views.camera_to_world[0, :3, :3].T * (1 if stage.camera_is_fixed else -1)
        self._px_per_m = (slopes / depth_m[..., None, None] @ to_camera).astype(np.float32)
        rates = self._px_per_m[self._counted].reshape(-1, 3)
        self._metric = 2 * rates.T @ rates / len(rates)  # Each pixel has two rows.

    def shift_px(self, move_m: np.ndarray) -> float:
        """How far a move shifts the picture, rms. It is little for one along a fixed camera's line of sight."""
        return float(np.sqrt(max(0, move_m @ self._metric @ move_m)))

    def between(self, before: np.ndarray, after: np.ndarray, expected_px: float) -> Sighting:
        """From two prepared (H, W, 3) uint8 images. The search favours no direction."""
        shades = _shades(before), _shades(after)

        def misfits(move_m: np.ndarray) -> np.ndarray:
            half_px = (self._px_per_m.reshape(-1, 3) @ (move_m / 2).astype(np.float32)).reshape(self._pixels.shape)
            one, other = (
                cv2.remap(picture, self._pixels + sign * half_px, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
                for picture, sign in zip(shades, (-1, 1), strict=True)
            )
            squares = cv2.blur(cv2.transform((one - other) ** 2, np.full((1, 3), 1 / 3)), (3, 3))[self._counted]
            return squares / (squares + _SAME**2)

        # Any pixel may as well have stayed, as the background does round a hand, and a peg before a wrist camera.
        still = misfits(np.zeros(3))
        change = max(float(still.mean()), _LEAST_CHANGE)
        strengths, directions = np.linalg.eigh(self._metric)
        to_move_m = expected_px * directions / np.sqrt(strengths.clip(strengths[-1] / 100))  # The weakest is first.

        def cost(shares: np.ndarray) -> float:
            gain = np.maximum(still - misfits(to_move_m @ shares), 0).mean() / change
            return float(_SHORTNESS * shares[0] ** 2 - gain)

        # A grid over the two directions that show best, and lines along the third and along the scene's axes.
        steps = np.linspace(-_REACH, _REACH, _GRID)
        lines = np.vstack([[1, 0, 0], np.linalg.inv(to_move_m).T])
        lines = np.linspace(-_REACH, _REACH, 2 * _GRID)[:, None, None] * lines / np.linalg.norm(lines, axis=1)[:, None]
        guesses = sorted(np.vstack([list(product([0], steps, steps)), *lines]), key=cost)[:_GUESSES]
        simplex = np.vstack([np.zeros(3), np.eye(3) * (steps[1] - steps[0])])
        fits = (
            minimize(cost, guess, method="Nelder-Mead", options={"initial_simplex": guess + simplex, "xatol": 0.005})
            for guess in guesses
        )
        best = min(fits, key=lambda fit: fit.fun)
        return Sighting(to_move_m @ best.x, -best.fun)
