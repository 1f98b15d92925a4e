"""Rendering against MuJoCo's OpenGL, and grasp steps against robosuite."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import opengl_peer
import robosuite_peer
from speed_inputs import sized_scene
from speed_rows import Plan, Row, compare
from speed_timing import CORES, measure, measure_peer, rate

_USUAL_ENVIRONMENTS = 128
_SETTLING_STEPS = 25  # Until the episodes are no longer all in one phase.


class _Batch(NamedTuple):
    scene: str = "insertion"
    side_px: int = 128
    triangles: int | None = None  # None: the scene's own shapes.
    environments: int = _USUAL_ENVIRONMENTS

    def __str__(self) -> str:
        shapes = f"{self.triangles:,} triangles" if self.triangles else self.scene
        return f"Render RGB-D: {shapes}, {self.side_px} px, batches of {self.environments:,}"


_USUAL = _Batch(), _Batch("grasp", 100)
_EXTREMES = _Batch(side_px=512), _Batch(triangles=200_000), _Batch(environments=1)
_OTHERS = (
    *(_Batch(scene, side_px) for scene in ("insertion", "grasp") for side_px in (64, 256)),
    _Batch("grasp", 512),
    *(_Batch(triangles=triangles) for triangles in (500, 20_000)),
    *(_Batch(side_px=side_px, triangles=triangles) for side_px in (64, 512) for triangles in (500, 200_000)),
    *(_Batch(environments=count) for count in (16, 1024)),
    *(_Batch("grasp", 100, environments=count) for count in (1, 1024)),
)


def _frames_per_second(batch: _Batch, seconds: float) -> float:
    import numpy as np

    from real2sim.sim.simulator import Simulator

    simulator = Simulator(sized_scene(*batch[:3]), [2] * batch.environments, seed=0)
    views, depth_m = simulator.views(), np.empty((batch.environments, batch.side_px, batch.side_px), np.float32)
    return batch.environments * rate(lambda: simulator.render(views=views, depth_m=depth_m), seconds)


def rendering(plan: Plan) -> Iterator[Row]:
    """Both sides draw the plain look of the same states, whose poses are worked out before."""
    for batch in _USUAL + _EXTREMES + (() if plan.quick else _OTHERS):
        ours = measure(_frames_per_second, batch, plan.seconds)
        peer = measure_peer(opengl_peer.tuned, *batch, plan.seconds, processes=CORES)
        target = 15 if batch in _USUAL else 2
        yield compare(str(batch), "frames/s", ours, "MuJoCo's OpenGL tuned, a process per core", peer, target)
        if batch in _USUAL and not plan.quick:
            peer = measure_peer(opengl_peer.stock, *batch, plan.seconds)
            yield compare(f"{batch}, against stock", "frames/s", ours, "mujoco.Renderer as it comes", peer, None)


def _timed_steps_per_second(step_s: Callable[[], float], seconds: float) -> float:
    for _ in range(_SETTLING_STEPS):
        step_s()
    times_s: list[float] = []
    while sum(times_s) < seconds or len(times_s) < _SETTLING_STEPS:
        times_s.append(step_s())
    return len(times_s) / sum(times_s)


def _steps_per_second(environments: int, seconds: float) -> float:
    """Episodes as training has them: task 4, all its shapes, resets, depth noise and hole filling.

    A grip costs more than free motion, so the teacher acts. Its time is not counted.
    """
    from real2sim.rl.vec_env import TaskMixEnv

    env = TaskMixEnv(sized_scene("grasp"), {4: 1}, environments, objects="training", seed=0)
    env.reset()

    def step_s() -> float:
        actions, started_s = env.simulator.coach.teacher_actions(), time.perf_counter()
        env.step(actions)
        return time.perf_counter() - started_s

    return environments * _timed_steps_per_second(step_s, seconds)


def _unseen_steps_per_second(environments: int, seconds: float) -> float:
    """The same episodes, with no pictures or resets counted. Nearly all that is left is MuJoCo's `mj_step`."""
    import numpy as np

    from real2sim.sim.simulator import Simulator

    simulator = Simulator(sized_scene("grasp").with_objects("training"), [4] * environments, seed=0)

    def step_s() -> float:
        actions, started_s = simulator.coach.teacher_actions(), time.perf_counter()
        outcome = simulator.step(actions)
        taken_s = time.perf_counter() - started_s
        simulator.reset(np.flatnonzero(outcome.done))
        return taken_s

    return environments * _timed_steps_per_second(step_s, seconds)


def grasping(plan: Plan) -> Iterator[Row]:
    peer = measure_peer(robosuite_peer.lift, 2 * plan.seconds, processes=CORES)
    for environments in (_USUAL_ENVIRONMENTS,) if plan.quick else (1, 16, _USUAL_ENVIRONMENTS, 1024):
        ours = measure(_steps_per_second, environments, plan.seconds)
        name = f"Grasp steps with RGB-D images, batches of {environments:,}"
        yield compare(name, "steps/s", ours, "Stock robosuite Lift, a process per core", peer, 250)
    ours = measure(_unseen_steps_per_second, _USUAL_ENVIRONMENTS, plan.seconds)
    name = f"Grasp steps, the physics alone, batches of {_USUAL_ENVIRONMENTS:,}"
    yield compare(name, "steps/s", ours, "The same, with its images", peer, None)
