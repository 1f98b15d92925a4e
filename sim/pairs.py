"""Randomized and plain renders of the same states, for the translator to learn from."""

import numpy as np

from real2sim.core.scene import Scene
from real2sim.core.sim_batch import SimBatch
from real2sim.sim.depth_sensor import measured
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
        simulator, image = self._simulators[count], self._scene.image
        simulator.rng = rng
        simulator.restyle(np.arange(count))
        simulator.world.pose(simulator.world.likely_poses(rng, count))
        views = simulator.views()
        parts = np.empty((count, image.height, image.width), np.int32)
        plain, hostile = (
            simulator.look_sampler.sample(np.full(count, look), rng) for look in (Look.PLAIN, Look.HOSTILE)
        )
        depth_m = np.empty(parts.shape, np.float32)
        answers = simulator.render(views=views, looks=plain, parts=parts, depth_m=depth_m)
        randomized = simulator.render(views=views, looks=hostile)
        for rgb, mask, depth in zip(randomized["rgb"], parts, depth_m, strict=True):
            rgb[:] = photograph(rgb, mask, depth, rng, target_casts_shadow=not simulator.world.target_is_hole)
        if image.has_depth:
            randomized["depth_m"] = measured(depth_m, rng, self._scene)
        return SimBatch(answers, randomized, parts)
