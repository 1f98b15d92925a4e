"""Blocked views, for a policy with memory to learn from."""

import numpy as np

from real2sim.core.memory import Memory
from real2sim.core.scene import Scene
from real2sim.sim.render.layout import Views

_STARTS, _GOES_ON = 0.25, 0.6  # The chances that a clear view becomes blocked, and that a blocked one stays so.


class BlockedViews:
    """Nothing blocked is drawn: the policy would be shown the last clear frame, so that one is drawn again."""

    def __init__(self, scene: Scene, views: Views) -> None:
        count = len(views.camera_to_world) // len(scene.cameras)
        self.memory, self._cameras = Memory(scene.skill, scene.memory_steps, count), len(scene.cameras)
        self._blocked, self._last_clear = np.zeros(count, bool), Views(*map(np.copy, views))

    def next_views(self, views: Views, tip_m: np.ndarray, rng: np.random.Generator) -> Views:
        """Once in each step, for all episodes. The arm holds still when the memory runs out, so that is left out."""
        chances = np.where(self._blocked, _GOES_ON, _STARTS) * self.memory.lasts(further_steps=1)
        self._blocked = rng.random(len(chances)) < chances
        self.memory.note(~self._blocked, tip_m)
        clear = np.repeat(~self._blocked, self._cameras)
        for kept, now in zip(self._last_clear, views, strict=True):
            kept[clear] = now[clear]
        return self._last_clear
