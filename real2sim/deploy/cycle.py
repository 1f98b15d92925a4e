"""A real arm's whole cycle: approach, the policy's episode, the finish, a retry after a miss, and the way back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

from real2sim.core.devices import Command, RobotState
from real2sim.core.errors import InputError
from real2sim.deploy.guard import GuardStop
from real2sim.deploy.guarded_arm import GuardedArm, Reading, angle_rad
from real2sim.deploy.loop import Controller, Episode, Sink, run_episode

RETRIES = 2
FINGERS_S = 1.0  # To open or close fully.
_MISSES = ("step_limit", "jammed", "dropped")
_MOST_APPROACH_TURN_DEG = 100  # A grasp may end turned by 90.


class Cycle(ABC):
    """A taught arm as the loop's `Robot`. A skill's own parts of the cycle are in its subclass."""

    def __init__(self, arm: GuardedArm, seed: int = 0) -> None:
        arm.robot.require_check(arm.scene)
        self.arm, self._skill, self._rng = arm, arm.scene.skill, np.random.default_rng(seed)
        self._start = arm.robot.start.matrix()
        self.start_m = arm.robot.tip_in_scene_m(self._start)
        if not self._skill.is_start(self.start_m):
            raise InputError(
                f"The robot file's start puts the tip at {self.start_m.round(4).tolist()} in the scene, where no "
                "policy has learned to start. Run `real2sim teach`, and start within the scene's start_height_m."
            )
        self.attempts = 0  # In the last cycle.
        self._next_start_m, self._yaw_rad = self.start_m, 0.0
        self._episode = partial(run_episode, arm.scene, arm.camera, self, clock=arm.clock)
        self._surveying = False
        self._state = self._skill.resting_state()

    @abstractmethod
    def _prepare(self, reading: Reading) -> None:
        """Before an attempt's first move: refuse what cannot work, and set the floor."""

    @abstractmethod
    def _finish(self) -> None:
        """After the policy: complete the task, and raise GuardStop unless the robot's own state shows success."""

    @abstractmethod
    def _release(self) -> None: ...

    def _renew(self) -> None:  # noqa: B027
        """After the cell was reset."""

    def _ready_fingers(self) -> None:  # noqa: B027
        """At the start of each attempt."""

    def run(
        self, policy: Controller, sinks: Sequence[Sink] = (), most_steps: int | None = None, retries: int = RETRIES
    ) -> Episode:
        """From wherever the arm stands in free air, until the task is done. `leave` comes next."""
        arm, self.attempts, self._surveying, whole = self.arm, 0, False, Episode()
        with whole.guarding(self):
            tip_m = self.engage().tip_m
            # This first decision is also the slow one, so it is made before any frame's age counts.
            if policy(arm.camera.read(), None).sees_target is None and arm.camera.origin != "rig":
                raise InputError(
                    "These models cannot tell whether the camera shows the target, so they may move no real arm. "
                    "Give a --translator that was trained with the scene: train-cyclegan --domains real sim."
                )
            self._next_start_m = tip_m if self._skill.is_start(tip_m) else self.start_m
            self._renew()
        while not whole.safety_stop or (whole.stop_reason in _MISSES and self.attempts <= retries):
            self.attempts += 1
            left = most_steps and most_steps - whole.steps
            whole.extend(self._episode(policy, sinks=sinks, most_steps=left))
            if whole.stop_reason == "done":
                with whole.guarding(self):
                    self._finish()
            if not whole.safety_stop:
                break
            # The same start could bring the same miss.
            self._next_start_m = (self.start_m + self._skill.random_start_m(self._rng)) / 2
        return whole

    def leave(self, episode: Episode, *, release: bool) -> None:
        """After a success: let go if asked, and go back to the start. A stop on the way becomes `episode`'s ending."""
        with episode.guarding(self):
            if release:
                self._release()
            self.go_to_start(self.start_m)

    def survey(self, controller: Controller, sinks: Sequence[Sink], most_steps: int) -> Episode:
        """One way down from a random start, which ends where the tool could first touch something."""
        arm, self._surveying, self._next_start_m = self.arm, True, self._skill.random_start_m(self._rng)
        arm.floor_m = arm.clear_m

        def is_done(state: RobotState) -> np.ndarray:
            return self._skill.survey_is_done(state) | arm.is_at_floor()

        return self._episode(controller, sinks=sinks, most_steps=most_steps, is_done=is_done)

    def engage(self) -> Reading:
        reading = self.arm.engage()
        if (turn_deg := math.degrees(angle_rad(reading.arm.flange_to_base, self._start))) > _MOST_APPROACH_TURN_DEG:
            raise GuardStop("not_clear", f"the tool is turned {turn_deg:.0f} degrees from its start. Jog it nearer")
        return reading

    def go_to_start(self, start_m: np.ndarray) -> None:
        """Back along the insertion axis first, and only then across."""
        arm, pose = self.arm, self.arm.read().arm.flange_to_base
        # The force is tared there, so it must be in free air however uncertain the surface's height is.
        start_m = np.append(start_m[:2], max(start_m[2], arm.clear_m + arm.robot.limits.tracking_error_m))
        if (rise_m := start_m[2] - arm.sent_tip_m[2]) > 0:
            arm.move_to(arm.nearest_allowed(self._raised(pose, rise_m)))
            if arm.rest(arm.period_s).tip_m[2] < arm.clear_m:
                raise GuardStop("blocked", "the tool does not come back out. Free it by hand")
        arm.move_to(arm.nearest_allowed(arm.pose_at(start_m)))
        arm.rest()
        self._yaw_rad = 0

    def _raised(self, flange_to_base: np.ndarray, rise_m: float) -> np.ndarray:
        pose = flange_to_base.copy()
        pose[:3, 3] += rise_m * self.arm.robot.place.scene_to_base()[:3, 2]
        return pose

    def reset(self) -> None:
        if not self._surveying:
            self._prepare(self.arm.read())
        self.go_to_start(self._next_start_m)
        self._ready_fingers()
        self.arm.tare()

    def state(self) -> RobotState:
        reading, axis = self.arm.read(), np.negative(self.arm.robot.place.insertion_axis)
        turn = Rotation.from_matrix(reading.arm.flange_to_base[:3, :3] @ self._start[:3, :3].T)
        self._state = RobotState(
            reading.tip_m,
            np.zeros(3) if reading.force_n is None else reading.force_n,
            float(turn.as_rotvec() @ axis),
            reading.arm.opening_m or 0.0,
            bool(self.arm.closed),
            bool(reading.arm.holding),
        )
        return self._state

    def move(self, command: Command) -> None:
        # The loop's guard went by where the arm is. The arm may lag, so where it was sent must be in bounds as well.
        sent_m = self.arm.sent_tip_m
        command = self._skill.allowed(command, replace(self._state, tip_m=sent_m, yaw_rad=self._yaw_rad))
        self._yaw_rad += float(command.turn_rad)
        close = None if command.close is None else bool(command.close)
        self.arm.step(self.arm.pose_at(sent_m + command.displacement_m, self._yaw_rad), close)

    def stop(self) -> None:
        self.arm.stop()
