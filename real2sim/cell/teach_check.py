"""The axis check: a small move along each of the scene's axes, in free air, against what the camera sees of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from real2sim.cell.teach_motion import PictureMotion, Sighting
from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.core.progress import say
from real2sim.deploy.guard import GuardStop
from real2sim.deploy.guarded_arm import GuardedArm
from real2sim.models.preparation import Preparation
from real2sim.sim.stage import Stage

# (N, 3): where a translator sees the tip in these frames, in the scene's frame. NaN where it cannot tell.
SeeTips = Callable[[Sequence[Frame]], np.ndarray]

_AXES = "xyz"
_SHIFT_PX, _LEAST_SHIFT_PX = 10, 2.5  # Of the picture, from one end of a move to the other.
_LONGEST_M = 0.05
_CLEARANCES = 3  # A move may go the wrong way and be this many times too long, and still touch nothing.
_TOLERANCE, _TRANSLATOR_TOLERANCE = 0.25, 0.35  # Of a move.
_SOME, _CLEAR = 0.05, 0.2  # Explained shares of the picture's change. Noise alone can reach the first.
_CAMERA_DELAY_S = 0.7  # On top of the rest before any look: a network camera can be a second late.
_NO_MOVE = (
    "no clear move. Check that this is the cell's camera, that it has light and something with edges to see, and that "
    "the driver moves the arm in metres"
)


@dataclass(frozen=True)
class Findings:
    """Of a check that passed. An error is the most that a move, as it was seen, differed from the one made."""

    error_mm: float
    translator_error_mm: float | None


def _mm(vector_m: np.ndarray) -> str:
    return "x {:+.1f}, y {:+.1f}, z {:+.1f} mm".format(*1000 * vector_m)


def _failure(detail: str) -> GuardStop:
    return GuardStop("axis_check", f"the axis check failed, so nothing may move: {detail}")


class AxisMoves:
    """About the start, whose tip is at `start_m` in the scene. `clear_m` is the z above which nothing is touched."""

    def __init__(self, stage: Stage, start_m: np.ndarray, clear_m: float) -> None:
        self._motion, self._start_m = PictureMotion(stage, start_m), start_m
        px_per_m = np.array([self._motion.shift_px(axis) for axis in np.eye(3)])
        longest_m = min(_LONGEST_M, 2 * (start_m[2] - clear_m) / _CLEARANCES)
        self.lengths_m = np.minimum(longest_m, _SHIFT_PX / (px_per_m + 1e-9))
        self._shifts_px = self.lengths_m * px_per_m
        # A camera straight above may hardly see z. Its direction was shown by jogging, from the surface to the start.
        if (weak := self._shifts_px[:2] < _LEAST_SHIFT_PX).any():
            raise InputError(
                f"There is room for moves of {max(0, 1000 * longest_m):.0f} mm, and the scene's camera would hardly "
                f"see one along {_AXES[weak.argmax()]}. Teach a higher start with --redo start, or have the camera "
                "look more from above."
            )

    def run(self, arm: GuardedArm, prepare: Preparation, see_tips: SeeTips | None) -> Findings:
        """Raises GuardStop at the first move that is seen as another, and leaves the arm at the start."""
        frames, errors_m = [], []
        prepare(arm.look()[0])  # A frame that is of no use is refused before anything moves.
        for axis, move_m in enumerate(np.diag(self.lengths_m)):
            ends = [self._look_from(arm, self._start_m + share * move_m) for share in (0.5, -0.5)]
            arm.move_to(arm.pose_at(self._start_m))
            (after, after_m), (before, before_m) = ends
            if np.linalg.norm(after_m - before_m - move_m) > _TOLERANCE * self.lengths_m[axis]:
                raise _failure(
                    f"the arm was sent {_mm(move_m)} and reports {_mm(after_m - before_m)}. Check that its driver "
                    "reads and moves in one frame and unit"
                )
            errors_m.append(self._judge(axis, *prepare.batch([before, after])["rgb"]))
            frames += [before, after]
        arm.rest()
        return Findings(1000 * max(errors_m), 1000 * self._judge_translator(see_tips(frames)) if see_tips else None)

    def _look_from(self, arm: GuardedArm, tip_m: np.ndarray) -> tuple[Frame, np.ndarray]:
        arm.move_to(arm.pose_at(tip_m))
        arm.rest(_CAMERA_DELAY_S)
        frame, state = arm.look()
        return frame, arm.robot.tip_in_scene_m(state.flange_to_base)

    def _miss(self, axis: int, seen_m: np.ndarray) -> float:
        """As a share of the move. It is judged in the picture, where an error along the line of sight is small."""
        miss_px = self._motion.shift_px(seen_m - np.diag(self.lengths_m)[axis])
        return miss_px / max(self._shifts_px[axis], _LEAST_SHIFT_PX)

    def _judge(self, axis: int, before: np.ndarray, after: np.ndarray) -> float:
        seen = self._motion.between(before, after, max(self._shifts_px[axis], _LEAST_SHIFT_PX))
        miss, length_m = self._miss(axis, seen.move_m), float(self.lengths_m[axis])
        made = f"move of {1000 * length_m:.1f} mm along {_AXES[axis]}"
        if self._shifts_px[axis] < _LEAST_SHIFT_PX and (seen.explained < _CLEAR or miss <= 2 * _TOLERANCE):
            say(f"This camera hardly sees a {made}. It saw no move to the side, which is all that it can tell.")
            return 0
        if not (miss <= _TOLERANCE and seen.explained >= _SOME):
            raise _failure(f"for a {made}, the camera saw {self._diagnosis(axis, seen)}")
        say(f"The camera saw the {made}, to within {1000 * miss * length_m:.1f} mm.")
        return miss * length_m

    def _diagnosis(self, axis: int, seen: Sighting) -> str:
        if seen.explained < _CLEAR:
            return _NO_MOVE
        shift_px, seen_px = self._motion.shift_px, self._motion.shift_px(seen.move_m)
        length_m = self.lengths_m[axis]
        scale = seen_px / max(self._shifts_px[axis], 1e-9)
        for sign, other in (1, axis), (-1, axis), *((sign, other) for other in range(3) for sign in (1, -1)):
            # One camera sees several directions alike, so a move as long as the one made is tried first.
            if shift_px(seen.move_m - sign * length_m * np.eye(3)[other]) < _TOLERANCE * seen_px:
                fault = "That axis is mirrored" if other == axis else "Those axes are swapped"
                return (
                    f"one along {'-' * (sign < 0)}{_AXES[other]}. {fault}. Check the directions that you jogged in "
                    "(--redo place), the driver's axes, and which way up the picture is (--flip-real)"
                )
        if shift_px(seen.move_m - scale * length_m * np.eye(3)[axis]) < _TOLERANCE * seen_px:
            return (
                f"one {scale:.2f} times as long. The scale is wrong. Check the driver's unit, and the scene's "
                "focal_px and camera pose with `real2sim calibrate`"
            )
        return (
            f"{_mm(seen.move_m)}. Check the directions that you jogged in (--redo place), the driver's axes, and the "
            "scene's camera pose with `real2sim calibrate` or `align`"
        )

    def _judge_translator(self, tips_m: np.ndarray) -> float:
        fix = "Pass the check with --translator none, then record and train the translator again"
        if np.isnan(tips_m).any():
            raise _failure(f"the axes are right, but the translator finds no target. Put it in view. If it is: {fix}")
        errors_m = []
        for axis, seen_m in enumerate(tips_m[1::2] - tips_m[::2]):
            miss, length_m = self._miss(axis, seen_m), float(self.lengths_m[axis])
            saw = f"saw {1000 * length_m:.1f} mm along {_AXES[axis]} as {_mm(seen_m)}"
            if miss > _TRANSLATOR_TOLERANCE:
                raise _failure(f"the axes are right, but the translator {saw}. {fix}")
            say(f"The translator {saw}.")
            errors_m.append(float(np.linalg.norm(seen_m - np.diag(self.lengths_m)[axis])))
        say(f"It puts the tip {_mm(tips_m.mean(axis=0) - self._start_m)} from where the robot file does.")
        return max(errors_m)
