"""Randomized and plain renders of the same states, for the translator to learn from."""

import numpy as np

from real2sim.core.scene import Scene
from real2sim.core.sim_batch import SimBatch
from real2sim.sim.photograph import photograph
from real2sim.sim.simulator import Simulator
from real2sim.sim.tasks import Look


class ScenePairs:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._simulators: dict[int, Simulator] = {}

    def __call__(self, count: int, rng: np.random.Generator) -> SimBatch:
        if count not in self._simulators:
            self._simulators[count] = Simulator(self._scene, [6] * count)
        simulator, skill, image = self._simulators[count], self._scene.skill, self._scene.image
        simulator.rng = rng
        # Most states are low, where a fraction of a pixel decides the outcome.
        heights_m = (skill.start_height_m[1] + skill.descent_m) * rng.random(count) ** 1.7 - skill.descent_m
        tips_m = skill.likely_tips_m(rng, heights_m)
        tips_m[heights_m < 0, :2] *= skill.grip_error_m[0] / skill.start_radius_m  # These are inside the hole.
        simulator.reset(np.arange(count), tips_m)
        parts = np.empty((count, image.height, image.width), np.int32)
        plain, hostile = (
            simulator.look_sampler.sample(np.full(count, look), rng) for look in (Look.PLAIN, Look.HOSTILE)
        )
        depth_m = np.empty(parts.shape, np.float32)
        answers = simulator.render(looks=plain, parts=parts, depth_m=depth_m)
        randomized = simulator.render(looks=hostile)
        for rgb, mask, depth in zip(randomized["rgb"], parts, depth_m, strict=True):
            rgb[:] = photograph(rgb, mask, depth, rng)
        return SimBatch(answers, randomized, parts)
