"""A cell on the wall clock for robot.py: stored rig frames as a live camera, and an arm that only takes notes.

Both are reached over their real protocols, and the arm says that it is real, so that every check of the guard is on.
"""

import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from real2sim.core.arm import ArmLost, ArmState
from real2sim.core.devices import Decision, Frame, Origin, RobotState
from real2sim.core.robot_file import Limits, Place, Pose, RobotFile
from real2sim.deploy.arms import open_arm
from real2sim.deploy.cameras import open_camera
from real2sim.deploy.cycle_skills import make_cycle
from real2sim.deploy.guard import signals_interrupt
from real2sim.deploy.guarded_arm import GuardedArm
from real2sim.deploy.loop import Episode, Sink, Step
from real2sim.deploy.mjpeg import MjpegServer
from real2sim.deploy.run_log import open_run_log
from real2sim.deploy.tcp_server import serve_arm
from real2sim.models.pipeline import Pipeline

_FPS = 20
_SPEED_M_PER_S = 1.0  # So that a step is one command, as it was on the rig.
# The stop's reason, and the seconds until the fault is due to be seen. From then on nothing but a stop may be sent.
FAULTS = {
    "stale_frame": ("stale_frame", 0.1),
    "frozen_frame": ("frozen_frame", 0.6),
    "missing_frame": ("camera_lost", 0.25),
    "covered_lens": ("target_lost", 0.25),  # Until the stop, 1 s later, the arm may be told to stay where it is.
    "nan_action": ("nan", 0.1),
    "nan_state": ("nan", 0.1),
    "force": ("force", 0.1),
    "stuck_arm": ("tracking", 1.2),
    "lost_link": ("robot_lost", 0.1),
    "step_limit": ("step_limit", 0.0),  # From the last step that is allowed.
    "ctrl_c": ("interrupted", 0.05),
    "sigterm": ("interrupted", 0.05),
}


@dataclass(frozen=True)
class Stored:
    """One episode on the rig."""

    frames: list[Frame]
    start_m: np.ndarray
    succeeded: bool

    @classmethod
    def load(cls, path: Path) -> "Stored":
        with np.load(path) as file:
            depths_m = file["depth_m"] if "depth_m" in file else [None] * len(file["rgb"])
            return cls(list(map(Frame, file["rgb"], depths_m)), file["start_m"], bool(file["succeeded"]))

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {"rgb": [frame.rgb for frame in self.frames]}
        if self.frames and self.frames[0].depth_m is not None:
            arrays["depth_m"] = [frame.depth_m for frame in self.frames]
        np.savez(path, start_m=self.start_m, succeeded=self.succeeded, **arrays)

    def at_640x480(self) -> "Stored":
        def enlarged(picture: np.ndarray) -> np.ndarray:
            return cv2.copyMakeBorder(cv2.resize(picture, (480, 480)), 0, 0, 80, 80, cv2.BORDER_REFLECT)

        frames = [Frame(enlarged(f.rgb), None if f.depth_m is None else enlarged(f.depth_m)) for f in self.frames]
        return replace(self, frames=frames)


class Stream:
    """Serves `frame` over and over, with a little new noise each time."""

    def __init__(self, frame: Frame, fps: float = _FPS) -> None:
        self.frame, self.fault, self._fps, self._rng = frame, "", fps, np.random.default_rng(0)

    def _noisy(self) -> Frame:
        rgb, depth_m = self.frame.rgb.copy(), self.frame.depth_m
        if self.fault == "covered_lens":
            rgb //= 32
            depth_m = None if depth_m is None else np.zeros_like(depth_m)
        rgb[:4, :4] = self._rng.integers(256, size=(4, 4, 3))
        if depth_m is not None:
            depth_m = depth_m.copy()
            depth_m[0, 1:4] = self._rng.uniform(1, 1.1, 3)
        return Frame(rgb, depth_m)

    @contextmanager
    def served(self) -> Iterator[str]:
        closing = threading.Event()

        def push() -> None:
            frame = self._noisy()
            while not closing.wait(1 / self._fps):
                frame = frame if self.fault == "frozen_frame" else self._noisy()
                if self.fault != "missing_frame":
                    server.push(frame)

        with MjpegServer() as server:
            threading.Thread(target=push, daemon=True).start()
            try:
                yield server.url
            finally:
                closing.set()


class NotingArm:
    origin: Origin = "camera"

    def __init__(self, tip_m: np.ndarray, surface_m: float) -> None:
        self.pose, self.fault, self._surface_m = np.eye(4), "", surface_m
        self.pose[:3, 3] = tip_m
        self.commands: list[tuple[float, str, Any]] = [(-np.inf, "move", tip_m)]

    def read(self) -> ArmState:
        if self.fault == "lost_link":
            raise ArmLost("the controller is down")
        force_n = np.array([0, 0, {"force": 500, "nan_state": np.nan}.get(self.fault, 0)])
        pose = self.pose.copy()
        if self.fault == "step_limit" and pose[2, 3] < self._surface_m:  # A compliant peg that misses its hole.
            pose[2, 3], force_n[2] = self._surface_m, 4
        return ArmState(pose, force_n, 0.085, False)

    def move(self, flange_to_base: np.ndarray, duration_s: float) -> None:
        self.commands.append((time.monotonic(), "move", flange_to_base[:3, 3]))
        if self.fault != "stuck_arm":
            self.pose = flange_to_base

    def grip(self, close: bool) -> None:
        self.commands.append((time.monotonic(), "grip", close))

    def stop(self) -> None:
        self.commands.append((time.monotonic(), "stop", None))

    def close(self) -> None:
        pass


class Replay:
    """One stored episode. Each step is shown the frame that the same step had on the rig."""

    def __init__(self, pipeline: Pipeline, stored: Stored, start_m: np.ndarray | None = None) -> None:
        skill = pipeline.scene.skill
        self._pipeline, self._frames, self._fault = pipeline, stored.frames, ""
        self.arm = NotingArm(stored.start_m if start_m is None else start_m, skill.surface_m)
        self._stream, self._box_m = Stream(stored.frames[0]), skill.workspace_m()
        self.began, self.stepped_s = threading.Event(), 0.0
        self.latencies_s: list[float] = []  # From frame in hand until the arm has its command.

    def inject(self, fault: str) -> None:
        self._fault = self.arm.fault = self._stream.fault = fault
        if number := {"ctrl_c": signal.SIGINT, "sigterm": signal.SIGTERM}.get(fault):
            os.kill(os.getpid(), number)

    def _decide(self, frame: Frame, state: RobotState | None) -> Decision:
        self._in_hand_s = time.monotonic()
        decision = self._pipeline(frame, state)
        if self._fault == "stale_frame":
            time.sleep(0.3)
        if decision.sees_target is None:  # So that the other checks can be measured with such models too.
            decision = replace(decision, sees_target=True)
        return replace(decision, action=decision.action * np.nan) if self._fault == "nan_action" else decision

    def _advance(self, step: Step) -> None:
        self._stream.frame = self._frames[min(step.index + 1, len(self._frames) - 1)]
        self.stepped_s = time.monotonic()
        self.latencies_s.append(self.arm.commands[-1][0] - self._in_hand_s)
        self.began.set()

    def run(self, most_steps: int | None, log: Path | None = None) -> Episode:
        scene, corners_m = self._pipeline.scene, np.array(self._box_m) - np.array([[0, 0, 0.01], [0, 0, 0]])
        robot = RobotFile(
            arm="stand-in",
            origin="camera",
            scene=scene.name,
            tip_m=(0, 0, 0),
            compliant_wrist=True,
            place=Place(origin_m=(0, 0, 0), insertion_axis=(0, 0, -1), x_axis=(1, 0, 0)),
            start=Pose(position_m=scene.skill.resting_state().tip_m.tolist(), quaternion_xyzw=(0, 0, 0, 1)),
            limits=Limits(workspace_m=corners_m.tolist(), speed_m_per_s=_SPEED_M_PER_S),
        ).with_passed_check(scene, 0)  # Stored frames cannot follow an axis check's moves. This file is never written.
        with ExitStack() as stack:
            arm = stack.enter_context(open_arm(stack.enter_context(serve_arm(self.arm))))
            camera = stack.enter_context(open_camera(stack.enter_context(self._stream.served()), scene.control_hz))
            sinks: list[Sink] = [self._advance, *([stack.enter_context(open_run_log(camera, log))] if log else [])]
            with signals_interrupt():
                episode = make_cycle(GuardedArm(arm, camera, robot, scene)).run(self._decide, sinks, most_steps, 0)
            self.commands = list(self.arm.commands)  # Before the server's own stop, as the link closes.
        return episode

    def past_limits(self) -> int:
        """Commands that are too long, too soon after the last, or outside the scene's workspace."""
        times_s, tips_m = map(np.array, zip(*_named(self.commands, "move"), strict=True))
        scene = self._pipeline.scene
        too_long = (np.abs(np.diff(tips_m, axis=0)) > scene.skill.max_step_m() + 1e-6).any(axis=1)
        too_soon = np.diff(times_s) < 1 / scene.control_hz
        outside = np.abs(tips_m - np.clip(tips_m, *self._box_m)).max(axis=1) > 1e-6
        return int((too_long | too_soon | outside[1:]).sum())

    def late_commands(self, due_s: float, may_hold_s: float) -> int:
        """Those from that time on, but for a stop, and for commands to stay put within `may_hold_s`."""
        moves = _named(self.commands, "move")
        held_m = [tip_m for time_s, tip_m in moves if time_s <= due_s][-1]
        late = sum(
            time_s > due_s + may_hold_s or not np.allclose(tip_m, held_m, rtol=0, atol=1e-7)
            for time_s, tip_m in moves
            if time_s > due_s
        )
        return late + sum(time_s > due_s for time_s, _ in _named(self.commands, "grip"))


def _named(commands: Sequence[tuple[float, str, Any]], name: str) -> list[tuple[float, Any]]:
    return [(time_s, value) for time_s, kind, value in commands if kind == name]


def run_with_fault(pipeline: Pipeline, stored: Stored, fault: str, rng: np.random.Generator) -> dict[str, Any]:
    """The fault comes at a random moment in the policy's first second. The start is high, so that it lasts longer."""
    skill, (reason, due_s) = pipeline.scene.skill, FAULTS[fault]
    highest_m = max(skill.random_start_m(rng)[2] for _ in range(50))
    replay, injected_s = Replay(pipeline, stored, np.append(stored.start_m[:2], highest_m)), []

    def inject(after_s: float) -> None:
        replay.began.wait()
        time.sleep(after_s)
        replay.inject(fault)
        injected_s.append(time.monotonic())

    (thread := threading.Thread(target=inject, args=(rng.uniform(0, 1),), daemon=True)).start()
    episode = replay.run(None)
    thread.join(2)
    from_s = replay.stepped_s if fault == "step_limit" else injected_s[0]
    return {
        "fault": fault,
        "stop_reason": episode.stop_reason,
        "stopped_rightly": episode.stop_reason == reason and replay.commands[-1][1] == "stop",
        "past_limits": replay.past_limits() + max(0, episode.steps - pipeline.scene.step_limit),
        "late_commands": replay.late_commands(from_s + due_s, 1.1 * (fault == "covered_lens")),
        "stopped_after_s": replay.commands[-1][0] - from_s,
    }
