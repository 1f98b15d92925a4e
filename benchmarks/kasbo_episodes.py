"""Grasping episodes, each judged from the true state: where it began, how long it took, and how it failed.

The starts and the successes are those of `real2sim evaluate`.
"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from paper_runs import RIG, Result

import real2sim
from real2sim.core.devices import Decision, Frame, RobotState
from real2sim.core.launch import DeviceName
from real2sim.core.progress import progress
from real2sim.core.skill import Objects

if TYPE_CHECKING:
    from real2sim.sim.grasp import GraspWorld
    from real2sim.sim.world import World

# The thesis counts no kinds. These follow its rewards for reaching, gripping and lifting. The last that applies counts.
FAILURES = {
    "Never reached": "the tip never came within half the gripper's opening of the object's middle",
    "No grip": "it did, but both fingers were never on the object",
    "Knocked away": "with no grip, the object was moved a quarter of that opening or more",
    "Grip lost": "both fingers were on it, but not at the end",
    "Not lifted": "they were still on it when the episode ended",
    "Guard stop": "the guard ended it early, which only the rig has",
}
_TASK = 4
_MOST_ENVIRONMENTS = 128


class _Watch:
    """What has happened in each of a world's episodes. It looks whenever the policy does."""

    def __init__(self, world: "World", count: int) -> None:
        self._world, self._looks = cast("GraspWorld", world), 0
        self._start_m = np.zeros((count, 2))
        self._reached, self._moved, self._gripped, self._gripping = np.zeros((4, count), bool)
        self._lifted_step = np.full(count, np.inf)

    def look(self) -> None:
        world, opening_m = self._world, self._world.skill.opening_m
        if not self._looks:
            self._start_m[:] = world.object_m[:, :2]
        self._reached |= np.linalg.norm(world.tip_m - world.object_m, axis=1) < opening_m / 2
        self._moved |= np.linalg.norm(world.object_m[:, :2] - self._start_m, axis=1) >= opening_m / 4
        self._gripped |= world.pinched
        self._gripping[:] = world.pinched
        self._lifted_step[world.lifted & np.isinf(self._lifted_step)] = self._looks
        self._looks += 1

    def judge(self, index: int, success: bool, stop_reason: str) -> Result:
        """An episode that has just ended. `lifted_step` is when it first met the thesis's test of success."""
        stages = self._reached, self._moved, self._gripped, self._gripping
        applies = True, *(stage[index] for stage in stages), stop_reason not in ("done", "step_limit")
        return {
            "start_m": self._start_m[index].round(4).tolist(),
            "steps": self._looks,
            "lifted_step": int(min(self._lifted_step[index], self._looks)) if success else None,
            "failure": None if success else [kind for kind, so in zip(FAILURES, applies, strict=True) if so][-1],
            "stop_reason": stop_reason,
        }


def _result(pipeline: "real2sim.Pipeline", world: "World", episodes: list[Result]) -> Result:
    return {"steps": pipeline.spec.steps, "area_m": cast("GraspWorld", world).skill.area_m, "episodes": episodes}


def episodes_in_sim(policy: Path, objects: Objects, count: int, seed: int, device: DeviceName) -> Result:
    """Only the first episode of each environment counts. Taking the first to finish would favour successes."""
    from real2sim.rl.vec_env import TaskMixEnv

    pipeline, episodes = real2sim.Pipeline(policy, None, device), list[Result]()
    width = min(count, _MOST_ENVIRONMENTS)
    env = TaskMixEnv(pipeline.scene, {_TASK: 1}, width, objects=objects, device=pipeline.device)
    env.simulator.rng = np.random.default_rng([seed, _TASK, 1])
    while len(episodes) < count:
        images, watch, first = env.reset(), _Watch(env.simulator.world, width), dict[int, Result]()
        while len(first) < width:
            watch.look()
            images, _, ended, infos = env.step(pipeline.actions(images))  # type: ignore[assignment]
            for index in set(np.flatnonzero(ended).tolist()) - set(first):
                success = infos[index]["is_success"]
                first[index] = watch.judge(index, success, "done" if success else "step_limit")
        episodes += [first[index] for index in range(width)]
    return _result(pipeline, env.simulator.world, episodes[:count])


def episodes_on_rig(policy: Path, translator: Path | None, objects: Objects, count: int, device: DeviceName) -> Result:
    from real2sim.deploy.loop import run_episode
    from real2sim.rig.cell import Rig

    pipeline, episodes = real2sim.Pipeline(policy, translator, device), list[Result]()
    scene = pipeline.scene.with_objects(objects)
    rig = Rig(scene, RIG, episode_seed=1)  # Recording uses 0.

    def watched(watch: _Watch, frame: Frame, state: RobotState | None) -> Decision:
        watch.look()
        return pipeline(frame, state)

    with progress("episodes", count) as report:
        for _ in range(count):
            watch = _Watch(rig.world, 1)
            reason = run_episode(scene, rig, rig, partial(watched, watch)).stop_reason
            if reason == "interrupted":
                raise KeyboardInterrupt
            episodes.append(watch.judge(0, reason == "done" and rig.outcome()[0], reason))
            report(len(episodes), f"{sum(not one['failure'] for one in episodes)} succeeded")
    return _result(pipeline, rig.world, episodes)
