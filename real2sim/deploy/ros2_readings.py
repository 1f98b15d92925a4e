"""The newest joint angles and force that an arm has published, and how old they are."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from real2sim.core.arm import ArmLost, ArmState
from real2sim.core.errors import InputError
from real2sim.deploy.ros2_file import ArmFile
from real2sim.deploy.ros2_gripper import Fingers
from real2sim.deploy.ros2_node import DISCOVERY_S, RIG, RIG_SYNC, RIG_TIMEOUT_S, Node, PeerClock, Service, stamp_ns

_OLDEST_S = 0.15  # An older reading is never used...
_PATIENCE_S = 0.15  # ...and a newer one is awaited this long, in case it was this process that stalled.


@dataclass(frozen=True)
class _Reading:
    values: np.ndarray
    message: Any
    taken_s: float  # By `time.monotonic`.


class Readings:
    """Subscribes, and waits for the first of each. Raises InputError."""

    def __init__(self, node: Node, file: ArmFile) -> None:
        from geometry_msgs.msg import WrenchStamped
        from sensor_msgs.msg import JointState

        settings, gripper, force = file.settings, file.settings.gripper, file.settings.force
        self._file, self._changed = file, threading.Condition()
        self._names = {"arm": file.joints} | ({"gripper": [gripper.joint]} if gripper else {})
        self._topics = {"arm": settings.joint_states}
        self._topics |= {"gripper": gripper.joint_states or settings.joint_states} if gripper else {}
        self._topics |= {"force": force.topic} if force else {}
        self._clocks = {part: PeerClock() for part in self._topics}
        self._newest: dict[str, _Reading] = {}
        self._names_heard = {topic: set[str]() for topic in self._topics.values()}
        self.is_rig = self._is_mixed = False  # The first joint state settles whose readings count.
        self.arm_clock, self.fingers = self._clocks["arm"], Fingers(gripper.closed_rad) if gripper else None
        for topic in file.joint_topics:
            node.subscribe(JointState, topic, partial(self._hear_joints, topic), depth=5)  # Publishers may share it.
        if force:
            node.subscribe(WrenchStamped, force.topic, self._hear_force)
        with self._changed:
            if not self._changed.wait_for(lambda: len(self._newest) == len(self._topics), DISCOVERY_S):
                raise InputError(self._explain_silence(node))
            self.is_stamped = self.is_rig or stamp_ns(self._newest["arm"].message) > 0
        self._rig_sync = Service(node, RIG_SYNC) if self.is_rig else None

    def _explain_silence(self, node: Node) -> str:
        part = next(part for part in self._topics if part not in self._newest)
        if (heard := self._names_heard[self._topics[part]]) and (absent := set(self._names[part]) - heard):
            return (
                f"{self._topics[part]} has no {', '.join(sorted(absent))}. Correct the names in {self._file.path}. "
                f"It has: {', '.join(sorted(heard))}."
            )
        kind = "geometry_msgs/msg/WrenchStamped" if part == "force" else "sensor_msgs/msg/JointState"
        return (
            f"No usable {part} reading came on {self._topics[part]} in {DISCOVERY_S:g} s. Start the driver, or correct "
            f"{self._file.path}. Topics of {kind}: {node.topics(kind)}."
        )

    def _hear_joints(self, topic: str, message: Any) -> None:
        angles_rad = dict(zip(message.name, message.position, strict=False))
        with self._changed:
            self._names_heard[topic].update(angles_rad)
            for part, names in self._names.items():
                if self._topics[part] == topic and all(name in angles_rad for name in names):
                    if not self._newest.keys() & self._names:
                        self.is_rig = message.header.frame_id == RIG
                    if self.is_rig == (message.header.frame_id == RIG):
                        self._keep(part, [angles_rad[name] for name in names], message)
                    else:
                        self._is_mixed = True

    def _hear_force(self, message: Any) -> None:
        with self._changed:
            self._keep("force", [getattr(message.wrench.force, axis) for axis in "xyz"], message)

    def _keep(self, part: str, values: list[float], message: Any) -> None:
        if not all(map(math.isfinite, values)):  # A driver publishes NaN while it has no link to its hardware.
            return
        taken_s = time.monotonic()
        if not self.is_rig:
            taken_s = self._clocks[part].place_s(stamp_ns(message), taken_s)
        self._newest[part] = _Reading(np.array(values), message, taken_s)
        if part == "gripper" and self.fingers:
            self.fingers.see(values[0], taken_s)
        self._changed.notify_all()

    def _stale_parts(self) -> list[str]:
        ages_s = {part: time.monotonic() - reading.taken_s for part, reading in self._newest.items()}
        return [] if self.is_rig else [part for part, age_s in ages_s.items() if age_s > _OLDEST_S]

    def _wait(self, is_met: Callable[[], bool], timeout_s: float) -> bool:
        met = self._changed.wait_for(is_met, timeout_s)
        if self._is_mixed:
            raise ArmLost(f"both the rig and another arm have published on {self._topics['arm']}")
        return met

    def _fresh(self) -> dict[str, _Reading]:
        with self._changed:
            self._wait(lambda: not self._stale_parts(), _PATIENCE_S)
            if stale := self._stale_parts():
                age_s = time.monotonic() - self._newest[stale[0]].taken_s
                raise ArmLost(f"the last {stale[0]} reading on {self._topics[stale[0]]} is {age_s:.2f} s old")
            return dict(self._newest)

    def angles_rad(self) -> np.ndarray:
        """Raises ArmLost."""
        return self._fresh()["arm"].values

    def last_angles(self) -> tuple[np.ndarray, float]:
        """However old, and when they were taken."""
        reading = self._newest["arm"]
        return reading.values, reading.taken_s

    def state(self) -> ArmState:
        """Raises ArmLost."""
        if self._rig_sync:  # It may have been reset a moment ago.
            try:
                self.await_rig(int(self._rig_sync.call(RIG_TIMEOUT_S)))
            except ConnectionError as error:
                raise ArmLost(str(error)) from error
        newest, chain, settings = self._fresh(), self._file.chain, self._file.settings
        angles_rad, force_n, opening_m, holding = newest["arm"].values, None, None, None
        if settings.force:
            link = settings.force.link or newest["force"].message.header.frame_id
            force_n = chain.link_to_base(link, angles_rad)[:3, :3] @ newest["force"].values
            force_n = -force_n if settings.force.negate else force_n
        if self.fingers:
            # In the rig's time a stall cannot be waited for, so it gives its fingers an effort while they hold.
            holding = any(newest["gripper"].message.effort) if self.is_rig else self.fingers.holding
            opening_m = self.fingers.opening_m
        return ArmState(chain.flange_to_base(angles_rad), force_n, opening_m, holding)

    def rig_time_ns(self) -> int:
        with self._changed:
            return min(stamp_ns(reading.message) for reading in self._newest.values())

    def await_rig(self, time_ns: int) -> None:
        """Until every reading is from this simulated time or later. Raises ArmLost."""
        with self._changed:
            if not self._wait(lambda: self.rig_time_ns() >= time_ns, RIG_TIMEOUT_S):
                raise ArmLost(f"the rig did not carry out a command in {RIG_TIMEOUT_S:g} s")
