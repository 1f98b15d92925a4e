"""Recording training frames: the skill's own path that touches nothing, in place of a policy."""

from collections.abc import Sequence

import numpy as np

from real2sim.core.devices import Camera, Decision, Frame, Robot, RobotState
from real2sim.core.progress import say
from real2sim.core.scene import Scene
from real2sim.deploy.cycle import FINGERS_S, Cycle
from real2sim.deploy.guard import GuardStop
from real2sim.deploy.loop import Controller, Episode, Sink, run_episode
from real2sim.deploy.operator import Reset, ask

_PLACES = 20  # The object is moved about this often in a recording.
_LIFTED_SHARE = 0.1


def _wander(scene: Scene, rng: np.random.Generator, *, keep_closed: bool = False) -> Controller:
    def decide(_: Frame, state: RobotState | None) -> Decision:
        action = scene.skill.survey_action(state, rng) if state else np.zeros(scene.skill.action_size)
        if scene.grasp and keep_closed:
            command = scene.grasp.command(action)
            action = scene.grasp.action_for(command.displacement_m, 1, command.turn_rad)
        return Decision(action)

    return decide


def survey(
    scene: Scene, camera: Camera, robot: Robot | None, frames: int, sinks: Sequence[Sink], rng: np.random.Generator
) -> Episode:
    """With the rig's own robot, or with none."""
    whole, wander, is_done = Episode(), _wander(scene, rng), scene.skill.survey_is_done
    while True:
        left = frames - whole.steps
        whole.extend(one := run_episode(scene, camera, robot, wander, sinks=sinks, most_steps=left, is_done=is_done))
        if one.stop_reason != "done" or not one.steps:
            return whole


def survey_with_arm(
    cycle: Cycle, frames: int, sinks: Sequence[Sink], rng: np.random.Generator, reset: Reset
) -> Episode:
    """For grasping, the object is moved now and then. If a person is there, the last frames show it in the fingers."""
    arm, scene, whole = cycle.arm, cycle.arm.scene, Episode()

    def take(total: int, *, keep_closed: bool = False) -> None:
        while whole.steps < total:
            one = cycle.survey(_wander(scene, rng, keep_closed=keep_closed), sinks, total - whole.steps)
            whole.extend(one)
            if one.safety_stop:
                raise GuardStop(one.stop_reason, one.safety_stop)
            if not one.steps:
                raise GuardStop("workspace", "the survey has no room. Lower place.height_error_m, or teach again")
        cycle.go_to_start(cycle.start_m)
        cycle.stop()

    with whole.guarding(cycle):
        lifted = round(_LIFTED_SHARE * frames) if scene.grasp and reset.is_attended else 0
        places = min(_PLACES, max(1, frames // 10)) if scene.grasp else 1
        for place in range(places):
            if place:
                reset("Move the object to another place in its area, and turn it")
            cycle.engage()
            take(round((frames - lifted) * (place + 1) / places))
        if lifted:
            arm.rest(FINGERS_S, close=False)
            ask("Hold the object between the fingers, with your own out of their way. They close next")
            if not arm.rest(2 * FINGERS_S, close=True).arm.holding:
                say("The fingers hold nothing, so no frame will show a lifted object.")
            ask("Let go, and stand clear. The arm moves next")
            take(frames, keep_closed=True)
            ask("Hold the object. The fingers open next")
            arm.rest(FINGERS_S, close=False)
    return whole
