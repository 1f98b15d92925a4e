"""The camera's pose, from a board at a known place or from hand-eye poses. A pose is a (4, 4) rigid transform."""

import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.linalg import inv
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from real2sim.cell.board import View
from real2sim.cell.trust import Limit
from real2sim.core.camera import Lens, rigid_transforms
from real2sim.core.errors import InputError
from real2sim.core.progress import say
from real2sim.core.robot_file import Pose
from real2sim.core.schema import parse_settings, read_entries
from real2sim.models.lenses import to_pixels, to_rays

_MISSES = "The pose misses the corners by {:.2%} of the picture's diagonal"
_PLACE_MISFIT = Limit(
    _MISSES, 0.0015, 0.005, "Give only photos with board and camera in that one place, and check the lens."
)
_HAND_MISFIT = Limit(
    _MISSES,
    0.003,
    0.01,
    "Check that each pose is the hand's in the world at the moment of its photo, in metres and x y z w order, and "
    "check --square and the scene's camera.body.",
)
_BOARD_SPAN = Limit(
    "The board spans {:.0%} of the picture's diagonal", 0.2, 0.07, "Use a larger board, or a nearer one."
)
_MORE_POSES = "Take 10 to 20 photos, with the hand turned by 20 degrees or more about each of its axes."
_POSES = Limit("The number of photos with a board and a hand pose is {:.0f}", 8, 4, _MORE_POSES)
_TURN_DEG = Limit("Apart from one axis, the hand turns by {:.1f} degrees rms", 6, 2, _MORE_POSES)


def pose_matrix(turn_rad: np.ndarray, shift_m: np.ndarray) -> np.ndarray:
    return rigid_transforms(turn_rad.reshape(1, 3), shift_m.reshape(1, 3))[0]


def read_hand_poses(path: Path) -> dict[str, np.ndarray]:
    """The hand's pose in the world, by the photo's file name."""
    values = read_entries(
        path, "photo", '"01.png" = { position_m = [0.1, 0, 0.3], quaternion_xyzw = [0, 0, 0, 1] }', "poses"
    )
    source = f'{path} (a name needs quotes, as in "01.png")'
    return {name: parse_settings(Pose, pose, f"{name} in {source}").matrix() for name, pose in values.items()}


def _board_to_camera(view: View, lens: Lens) -> np.ndarray:
    rays = to_rays(lens, view.pixels)
    _, turn_rad, shift_m = cv2.solvePnP(view.points_m, rays, np.eye(3), np.zeros(4), flags=cv2.SOLVEPNP_IPPE)
    return pose_matrix(turn_rad, shift_m)


def _refine(
    guesses: list[np.ndarray], boards_to_camera: Callable[..., Iterable[np.ndarray]], views: Sequence[View], lens: Lens
) -> tuple[np.ndarray, float]:
    """Adjust the poses from which each view's follows, until the corners fit. Returns the first, and the rms in px."""

    def poses(changes: np.ndarray) -> np.ndarray:
        return np.array(guesses) @ rigid_transforms(*changes.reshape(2, -1, 3))

    def misses_px(changes: np.ndarray) -> np.ndarray:
        placed = zip(views, boards_to_camera(*poses(changes)), strict=True)
        points_m = np.concatenate([view.points_m @ pose[:3, :3].T + pose[:3, 3] for view, pose in placed])
        return (to_pixels(lens, points_m[:, :2] / points_m[:, 2:]) - seen_px).ravel()

    seen_px = np.concatenate([view.pixels for view in views])
    fit = least_squares(misses_px, np.zeros(6 * len(guesses)), x_scale="jac", max_nfev=50)
    return poses(fit.x)[0], math.sqrt(2 * np.mean(fit.fun**2))


def pose_from_place(views: Sequence[View], lens: Lens, board_to_body: np.ndarray) -> tuple[np.ndarray, float]:
    """`camera_to_body` and the rms error in pixels. In every view, the board is at that one place."""
    diagonal_px = math.hypot(*lens.size_px)
    _BOARD_SPAN.check(max(math.hypot(*np.ptp(view.pixels, axis=0)) for view in views) / diagonal_px)
    board_to_camera, rms_px = _refine([_board_to_camera(views[0], lens)], lambda pose: [pose] * len(views), views, lens)
    _PLACE_MISFIT.check(rms_px / diagonal_px)
    return board_to_body @ inv(board_to_camera), rms_px


def _paired(views: Sequence[View], hands_to_world: dict[str, np.ndarray]) -> dict[str, View]:
    by_name = {Path(view.name).name: view for view in views}
    if len(by_name) < len(views):
        raise InputError("Two photos have the same file name, so their poses cannot be told apart. Rename them.")
    if unposed := [name for name in by_name if name not in hands_to_world]:
        say(f"The pose file has no line for {', '.join(unposed)}.")
    return {name: view for name, view in by_name.items() if name in hands_to_world}


def _split(poses: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    return list(poses[:, :3, :3]), list(poses[:, :3, 3])


def pose_from_hand(
    views: Sequence[View], lens: Lens, hands_to_world: dict[str, np.ndarray], *, fixed: bool
) -> tuple[np.ndarray, float]:
    """`camera_to_body` and the rms error in pixels.

    A `fixed` camera's body is the world, and the hand holds the board. Otherwise the hand holds the camera, and the
    board lies still. Either way the board stays put on its holder, and where need not be known.
    """
    paired = _paired(views, hands_to_world)
    _POSES.check(len(paired))
    views, hands = list(paired.values()), np.array([hands_to_world[name] for name in paired])
    bodies_to_holder = inv(hands) if fixed else hands
    # Turns about one axis leave the camera free to slide along it.
    turns = Rotation.from_matrix(hands[:, :3, :3])
    turns_deg = (turns.mean().inv() * turns).as_rotvec(degrees=True)
    _TURN_DEG.check(np.linalg.norm(np.linalg.svd(turns_deg, compute_uv=False)[1:]) / math.sqrt(len(hands)))

    boards = np.array([_board_to_camera(view, lens) for view in views])
    turn, shift_m = cv2.calibrateHandEye(*_split(bodies_to_holder), *_split(boards), method=cv2.CALIB_HAND_EYE_PARK)
    if not np.isfinite(turn).all() or np.linalg.det(turn) < 0:
        raise InputError(f"No camera pose fits these hand poses. {_HAND_MISFIT.fix}")
    guess = pose_matrix(Rotation.from_matrix(turn).as_rotvec(), shift_m)
    guesses = [guess, bodies_to_holder[0] @ guess @ boards[0]]
    camera_to_body, rms_px = _refine(guesses, lambda camera, board: inv(bodies_to_holder @ camera) @ board, views, lens)
    _HAND_MISFIT.check(rms_px / math.hypot(*lens.size_px))
    return camera_to_body, rms_px
