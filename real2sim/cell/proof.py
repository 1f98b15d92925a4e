"""Before hours go into a scene: can a controller that knows where everything is solve it?"""

from collections.abc import Callable
from typing import cast

import numpy as np

from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.sim.grasp import GraspWorld
from real2sim.sim.insertion import InsertionWorld
from real2sim.sim.shapes import geom_shape, geom_to_body
from real2sim.sim.simulator import Simulator

_EPISODES = 32
_LEAST_SUCCESS = 0.75
_NARROWEST_OBJECT_M = 0.035  # MuJoCo's contacts are softer the lighter an object is, and stiffer ones are unstable.


def _successes(simulator: Simulator, act: Callable[[], np.ndarray], steps: int) -> np.ndarray:
    success = np.zeros(len(simulator.steps), bool)
    for _ in range(steps):
        if (success := success | simulator.step(act()).success).all():
            break
    return success


def _insertion_fault(simulator: Simulator, world: InsertionWorld) -> str:
    skill, count = world.skill, len(simulator.steps)
    world.place(np.arange(count), np.tile([0, 0, skill.descent_m], (count, 1)), simulator.rng)
    steps = 10 + round(skill.success_depth_m / skill.descent_m)
    if _successes(simulator, lambda: skill.action_towards(np.zeros((count, 2))), steps).any():
        return (
            "A centred peg goes in, so it runs out of steps or meets something on its way. Raise step_limit, "
            "insertion.step_m or insertion.start_height_m, or lower insertion.start_radius_m."
        )
    depth_mm = max(0, -1000 * np.median(world.tip_m[:, 2]))
    return (
        f"The peg cannot fit: lowered at the origin, it stops {depth_mm:.1f} mm deep, and insertion.success_depth_m "
        f"asks for {1000 * skill.success_depth_m:g} mm. Make the hole wider or deeper, centre its mouth on the origin, "
        "and build it of convex pieces: MuJoCo fills in the hole of a single mesh."
    )


def _grasp_fault(world: GraspWorld, name: str) -> str:
    model, opening_m = world.model, world.skill.opening_m
    geoms = np.flatnonzero(model.geom_bodyid == model.body(name).id).tolist()
    size_m = np.ptp(np.vstack([geom_shape(model, g).moved(*geom_to_body(model, g)).vertices_m for g in geoms]), axis=0)
    size = "{:.0f} x {:.0f} x {:.0f} mm".format(*1000 * size_m)
    if size_m[:2].max() > 0.8 * opening_m:
        return (
            f"'{name}' is {size}: too wide for the gripper, which opens {1000 * opening_m:g} mm and meets it at any "
            "yaw. Stand it on a smaller side."
        )
    if size_m[:2].min() < _NARROWEST_OBJECT_M:
        return (
            f"'{name}' is {size}: probably too narrow. The simulated fingers can sink into a light object under "
            f"{1000 * _NARROWEST_OBJECT_M:g} mm wide. Stand it on a larger side."
        )
    return (
        f"'{name}' is {size} and weighs {model.body(name).mass[0]:.2g} kg. It may be too flat or heavy to hold, "
        "or fall over: stand it on another side. If it is none of these, raise step_limit."
    )


def require_solvable(scene: Scene) -> float:
    """Returns the teacher's rate of success with an exact arm. It takes under a second for the built-in scenes."""
    simulator = Simulator(scene, [2] * _EPISODES * (len(set(scene.grasp.objects)) if scene.grasp else 1), seed=0)
    world, success = simulator.world, _successes(simulator, simulator.coach.teacher_actions, scene.step_limit)
    kinds = world.physics.family if isinstance(world, GraspWorld) else np.zeros(len(success), int)
    rate, worst = min((success[kinds == kind].mean(), kind) for kind in np.unique(kinds))
    if rate >= _LEAST_SUCCESS:
        return float(success.mean())
    if isinstance(world, GraspWorld):
        fault = _grasp_fault(world, world.names[worst])
    else:
        fault = _insertion_fault(simulator, cast(InsertionWorld, world))
    raise InputError(
        f"In the scene '{scene.name}' even a controller that knows where everything is succeeds only {rate:.0%} of "
        f"the time. {fault}"
    )
