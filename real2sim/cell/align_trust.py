"""When a fitted camera pose is doubtful, and when it must not be written. Pixels are those of the scene's image."""

import math

import numpy as np

from real2sim.cell.trust import Limit
from real2sim.core.scene import Scene

_LOOK = "Look at the overlay, and"
_EXPLAINED = Limit(
    "The fitted scene explains {:.0%} of the frames' edges",
    0.3,
    0.12,
    f"{_LOOK} check the scene's geometry and focal_px. Clear the clutter, add light, or give --points.",
)
_REACH = Limit(
    "The fitted camera is {:.1f} times as far from the scene's as --within-m or --within-deg allow",
    1.2,
    1.6,
    f"{_LOOK} correct the scene's camera by hand or raise those two.",
)


def _limit_px(scene: Scene, finding: str, fix: str) -> Limit:
    """Policies are trained for a camera that is off by a share of the view, however many pixels that has."""
    side_px = max(scene.image.width, scene.image.height)
    return Limit(finding, 0.01 * side_px, 0.03 * side_px, f"{_LOOK} {fix}")


def check_frames_fit(shares_of_reach: np.ndarray, explained: float) -> None:
    _EXPLAINED.check(explained)
    _REACH.check(np.linalg.norm(shares_of_reach.reshape(2, 3), axis=1).max())


def check_points_fit(scene: Scene, change: np.ndarray, misses_px: dict[str, float]) -> None:
    fix = (
        f"check the point {max(misses_px, key=misses_px.__getitem__)}, which is missed most, and the scene's focal_px."
    )
    rms_px = math.hypot(*misses_px.values()) / math.sqrt(len(misses_px))
    _limit_px(scene, "The pose misses the points by {:.1f} px rms", fix).check(rms_px)
    # Points in another unit or from another origin fit just as well, with the camera somewhere else.
    distance_m = math.dist(scene.camera.position_m, scene.camera.look_at_m)
    fix = f"Give places in metres, in the frame of the body '{scene.camera.body}', or correct the scene's camera."
    shift = Limit("The fitted camera is {:.3g} m from the scene's", distance_m / 2, distance_m, fix)
    shift.check(math.hypot(*change[3:]))


def check_error(scene: Scene, error_px: float) -> None:
    fix = "give --points that are spread over the work area, or frames with the hand in many places."
    _limit_px(scene, "The work area may still be off by {:.1f} px", fix).check(error_px)
