"""Each skill's own parts of the cycle, and the one place where a real arm's skill is asked for."""

import math
from typing import cast

import numpy as np

from real2sim.core.devices import Command
from real2sim.core.errors import InputError
from real2sim.core.insertion import Insertion
from real2sim.deploy.cycle import FINGERS_S, Cycle
from real2sim.deploy.guard import GuardStop
from real2sim.deploy.guarded_arm import GuardedArm, Reading

_MOST_SLIP_M = 0.002
_WALL_FRICTION = 0.3  # This share of a sideways force may show along the axis, and is no sign of a slip.
_SEATING_TRIES = 10  # Beyond the steps that the depth takes.
_PAST_SEAT_M = 0.0001  # So that an arm which stops a little short still gets there.
_HOLD_S = 0.3


class InsertionCycle(Cycle):
    """The arm knows where its flange is, and not where the peg is. All that it advanced while the peg pushed back may
    have been slip, so it seats the peg that much deeper, and gives up when that is more than a little."""

    def __init__(self, arm: GuardedArm, seed: int = 0) -> None:
        super().__init__(arm, seed)
        skill, seat_m = cast(Insertion, self._skill), arm.robot.cycle.seat_depth_m
        self._descent_m, self._deepest_m = skill.descent_m, -skill.workspace_m()[0][2]
        if seat_m and seat_m < self._deepest_m - 1e-9:
            raise InputError(
                f"cycle.seat_depth_m is {seat_m:g}, but the scene's policy may go {self._deepest_m:g} m deep. "
                "Raise it, or lower the scene's success_depth_m."
            )
        self._seat_m = seat_m or skill.success_depth_m + skill.grip_error_m[2]
        self._slip_m = self._pressed_depth_m = 0.0  # Both since this peg was gripped.
        self._feels = False
        self._last: Reading | None = None
        arm.on_reading = self._watch_peg

    def _is_loaded(self, reading: Reading) -> bool:
        if reading.force_n is None:
            return False
        friction_n = _WALL_FRICTION * math.hypot(*reading.force_n[:2])
        return abs(reading.force_n[2]) > self.arm.robot.cycle.sliding_force_n + friction_n

    def _watch_peg(self, reading: Reading) -> None:
        last, self._last = self._last, reading
        if last is None or self.arm.closed is False:
            return
        if self._is_loaded(reading):
            self._slip_m = max(0, self._slip_m + last.tip_m[2] - reading.tip_m[2])
            self._pressed_depth_m = max(self._pressed_depth_m, -reading.tip_m[2])
        if self._slip_m > _MOST_SLIP_M:
            moved = f"the arm moved on by {1000 * self._slip_m:.1f} mm while the peg pushed back"
            raise GuardStop("slip", f"{moved}, so it slips in the fingers. Grip it anew")
        if last.arm.holding and reading.arm.holding is False:
            raise GuardStop("slip", "the fingers have lost the peg")

    def engage(self) -> Reading:
        # Small slips add up over cycles. The estimate is too high, but a peg that has slipped also lands deeper.
        self._slip_m, self._last = min(self._slip_m, self._pressed_depth_m), None
        reading = super().engage()
        if self._skill.sense_size and reading.force_n is None:
            raise InputError(
                "This scene's policy yields to the force, and the robot reports none. Train one that does not."
            )
        return reading

    def _renew(self) -> None:
        if self.arm.closed is False and self.arm.rest(FINGERS_S, close=True).arm.holding is False:
            raise GuardStop("slip", "the fingers closed on no peg")

    def _prepare(self, reading: Reading) -> None:
        self._feels = reading.force_n is not None or self.arm.robot.compliant_wrist
        deepest_m = max(self._deepest_m, self._seat_m + _MOST_SLIP_M + _PAST_SEAT_M)
        self.arm.floor_m = -deepest_m if self._feels else self.arm.clear_m

    def move(self, command: Command) -> None:
        if not (self._feels or self._surveying) and self.arm.is_at_floor():
            raise GuardStop(
                "no_force", "the robot reports no force and has no compliant wrist, so it stops above the surface"
            )
        super().move(command)

    def _finish(self) -> None:
        arm = self.arm
        for _ in range(math.ceil((self._seat_m + _MOST_SLIP_M) / self._descent_m) + _SEATING_TRIES):
            reading = arm.rest(arm.period_s)
            short_m = reading.tip_m[2] + self._seat_m + self._slip_m
            if short_m <= 0 and not self._is_loaded(reading):
                return
            down_m = np.clip(short_m + _PAST_SEAT_M, 0, self._descent_m)
            arm.move_to(arm.nearest_allowed(arm.pose_at(arm.sent_tip_m - [0, 0, down_m])))
        raise GuardStop("jammed", f"the peg does not slide freely to a depth of {1000 * self._seat_m:g} mm")

    def _release(self) -> None:
        self.arm.rest(FINGERS_S, close=False)
        self._slip_m = self._pressed_depth_m = 0


class GraspCycle(Cycle):
    def __init__(self, arm: GuardedArm, seed: int = 0) -> None:
        super().__init__(arm, seed)
        self._gripped: Reading | None = None  # Where the fingers last took hold.
        self._last: Reading | None = None
        arm.on_reading = self._watch_grip

    def _watch_grip(self, reading: Reading) -> None:
        if reading.arm.holding and self._last and not self._last.arm.holding:
            self._gripped = min(self._last, reading, key=lambda one: one.tip_m[2])  # It may be on its way up already.
        self._last = reading

    def engage(self) -> Reading:
        reading = super().engage()
        if reading.arm.opening_m is None or reading.arm.holding is None:
            raise InputError("To grasp, the robot must report its fingers' opening, and whether they hold something.")
        self._require_empty(reading)
        return reading

    def _require_empty(self, reading: Reading) -> None:
        if reading.arm.holding:
            raise GuardStop("holding", "the fingers hold something that would fall as they open. Take it out")

    def _prepare(self, reading: Reading) -> None:
        self._require_empty(reading)
        self.arm.floor_m = self._skill.workspace_m()[0][2]

    def _ready_fingers(self) -> None:
        if self.arm.closed is not False and not self.arm.read().arm.holding:  # A survey may carry the object.
            self.arm.rest(FINGERS_S, close=False)

    def _finish(self) -> None:
        if not self.arm.rest(_HOLD_S).arm.holding:
            raise GuardStop("dropped", "the object slid out of the fingers")

    def _release(self) -> None:
        """Where it was picked up, so that it does not fall."""
        arm = self.arm
        if self._gripped:
            place, rise_m = self._gripped.arm.flange_to_base, arm.sent_tip_m[2] - self._gripped.tip_m[2]
            arm.move_to(arm.nearest_allowed(self._raised(place, rise_m)))
            arm.move_to(arm.nearest_allowed(place))
            arm.rest()
        arm.rest(FINGERS_S, close=False)


def make_cycle(arm: GuardedArm, seed: int = 0) -> Cycle:
    """Refuses an arm whose axis check is missing or void."""
    return (GraspCycle if arm.scene.grasp else InsertionCycle)(arm, seed)
