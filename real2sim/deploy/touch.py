"""How an arm may move where the tool can touch something. All of it is in the scene's frame."""

import math

import numpy as np

from real2sim.core.robot_file import RobotFile
from real2sim.core.skill import Skill
from real2sim.deploy.guard import GuardStop

# Shares of the force limit. A move from rest may build the first, which leaves room for a reading that is one move
# late. Any move may add the second, so that the limit is passed by no more, even if the sensor's sign is wrong.
_BUILT, _ADDED = 0.5, 0.1
_PRESSED = 0.25  # At most this is kept up against a surface.
_MOST_EASING_MOVES = 20


class Touch:
    """A stiff arm creeps, and gives way to force. A compliant one never leads its tool by more than the wrist gives."""

    def __init__(self, robot: RobotFile, skill: Skill, most_force_n: float) -> None:
        self._skill, self._most_n = skill, most_force_n
        self._compliant, self._stiffness_n_per_m = robot.compliant_wrist, robot.stiffness_n_per_m
        self.clear_m = skill.touching_m + robot.place.height_error_m  # Above this z nothing can be touched.
        # A gripper must be free to lift a weight. A peg is pressed just harder than it takes to slide in.
        self._press_n = min(2 * robot.cycle.sliding_force_n if skill.presses else math.inf, _PRESSED * most_force_n)
        self._easing_moves = 0

    def give_m(self, tip_m: np.ndarray, force_n: np.ndarray | None) -> float:
        """How far contact may keep the tool from where it was sent."""
        touches = tip_m[2] < self.clear_m and (force_n is None or np.linalg.norm(force_n) > 1)
        return math.sqrt(3) * self._skill.give_m if self._compliant and touches else 0

    def plan(
        self, sent_m: np.ndarray, goal_m: np.ndarray, tip_m: np.ndarray, force_n: np.ndarray | None, most_m: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where to send the tip next, by no more than `most_m`, and the goal less what contact has ruled out."""
        if self._compliant:
            return self._lead(sent_m, goal_m, tip_m, most_m)
        if force_n is None:
            return _towards(sent_m, goal_m, most_m), goal_m
        return self._creep(sent_m, goal_m, force_n, most_m)

    def _lead(
        self, sent_m: np.ndarray, goal_m: np.ndarray, tip_m: np.ndarray, most_m: float
    ) -> tuple[np.ndarray, np.ndarray]:
        next_m = _towards(sent_m, goal_m, most_m)
        if next_m[2] >= self.clear_m:
            return next_m, goal_m
        # As in the simulator. A gripper's moves are long, and its lag must not count as contact.
        lead_m = self._skill.give_m + (0 if self._skill.presses else np.abs(next_m - sent_m))
        held_m = np.clip(next_m, np.minimum(tip_m - lead_m, sent_m), np.maximum(tip_m + lead_m, sent_m))
        return held_m, held_m + (goal_m - next_m)

    def _creep(
        self, sent_m: np.ndarray, goal_m: np.ndarray, force_n: np.ndarray, most_m: float
    ) -> tuple[np.ndarray, np.ndarray]:
        sizes_n = np.abs(force_n)
        touching, too_hard = sizes_n > self._press_n / 2, sizes_n > 1.5 * self._press_n
        pressing_m = sent_m + np.sign(force_n) * (sizes_n - self._press_n) / self._stiffness_n_per_m
        goal_m = np.where(touching & ((goal_m - pressing_m) * force_n < 0), pressing_m, goal_m)
        self._easing_moves = self._easing_moves + 1 if too_hard.any() else 0
        if self._easing_moves > _MOST_EASING_MOVES:
            raise GuardStop("force", f"a force of {np.linalg.norm(force_n):.1f} N does not ease as the arm gives way")

        aim_m = np.where(too_hard, pressing_m, sent_m) if too_hard.any() else goal_m
        room_n = max(_BUILT * self._most_n - float(np.linalg.norm(force_n)), _ADDED * self._most_n)
        free_m = 0 if touching.any() else self._free_length_m(sent_m, aim_m)
        return _towards(sent_m, aim_m, min(most_m, max(free_m, room_n / self._stiffness_n_per_m))), goal_m

    def _free_length_m(self, from_m: np.ndarray, to_m: np.ndarray) -> float:
        """How much of this line is sure to touch nothing."""
        rise_m, length_m = to_m[2] - from_m[2], math.dist(from_m, to_m)
        if from_m[2] < self.clear_m:
            lifts = not self._skill.presses and rise_m > 0.9 * length_m  # Nothing lies over an object.
            return math.inf if lifts else 0
        return math.inf if to_m[2] >= self.clear_m else length_m * (from_m[2] - self.clear_m) / -rise_m


def _towards(from_m: np.ndarray, to_m: np.ndarray, most_m: float) -> np.ndarray:
    length_m = math.dist(from_m, to_m)
    return to_m if length_m <= most_m else from_m + (to_m - from_m) * most_m / length_m
