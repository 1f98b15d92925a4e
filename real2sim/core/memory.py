"""What a policy is told of the recent past, so that it can go on while its view is blocked."""

import numpy as np

from real2sim.core.skill import Skill


def memory_size(skill: Skill) -> int:
    return 4 + skill.action_size


class Memory:
    """For a batch of episodes. In place of a blocked frame, a policy is given the last one that showed the target.

    The caller keeps that frame. This keeps its age, where the tip was then, and the last action.
    """

    def __init__(self, skill: Skill, most_steps: int, count: int) -> None:
        self._step_m, self._most_steps = skill.max_step_m(), most_steps
        self._age_steps, self._seen_from_m = np.full(count, np.inf), np.zeros((count, 3))
        self.last_action = np.zeros((count, skill.action_size))

    def forget(self, indices: np.ndarray | slice) -> None:
        self._age_steps[indices], self.last_action[indices] = np.inf, 0

    def note(self, sees_target: np.ndarray, tip_m: np.ndarray) -> None:
        """Once in each step: (N,) and (N, 3)."""
        self._age_steps = np.where(sees_target, 0, self._age_steps + 1)
        self._seen_from_m[sees_target] = tip_m[sees_target]

    def lasts(self, further_steps: int = 0) -> np.ndarray:
        """(N,): whether the frame is still recent enough to act on."""
        return self._age_steps + further_steps <= self._most_steps

    def senses(self, tip_m: np.ndarray) -> np.ndarray:
        """(N, memory_size) float32: the tip's move since that frame and its age, both in steps, and the last action."""
        recalled = np.column_stack([(tip_m - self._seen_from_m) / self._step_m, self._age_steps])
        return np.hstack([np.where(self.lasts()[:, None], recalled, 0), self.last_action], dtype=np.float32)
