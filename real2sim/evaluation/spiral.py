"""The baseline that uses no camera: go down to the surface, then search outward in a spiral."""

import numpy as np

from real2sim.core.scene import Scene

# The best in the built-in scene of pitches from 1 to 3 mm. Going slower than a full step only does worse.
_PITCH_M = 0.0018


class BlindSpiral:
    """It is told when the peg is resting on the surface, as a force sensor would tell it, and nothing else."""

    def __init__(self, scene: Scene, count: int) -> None:
        self._skill = scene.skill
        self._steps_searched = np.zeros(count)

    def _point_m(self, steps: np.ndarray) -> np.ndarray:
        """An Archimedean spiral, walked at an even speed."""
        angle_rad = np.sqrt(4 * np.pi * steps * self._skill.step_m / _PITCH_M)
        return (_PITCH_M * angle_rad / (2 * np.pi))[:, None] * np.stack([np.cos(angle_rad), np.sin(angle_rad)], axis=1)

    def __call__(self, force_n: np.ndarray) -> np.ndarray:
        """(count, 3) contact forces to (count, 2) actions."""
        before_m = self._point_m(self._steps_searched)
        self._steps_searched += force_n[:, 2] > 0.5
        return self._skill.action_towards(self._point_m(self._steps_searched) - before_m)
