"""What the loop's steps can be written to."""

import time
from typing import Any

import cv2
import numpy as np

from real2sim.core.progress import say
from real2sim.core.scene import Scene
from real2sim.deploy.loop import Step
from real2sim.frames.recording import RecordingWriter

DOUBT = "doubtful view: no target found"
_PANEL_PX = 384
_ARROW_PX = 90  # At a full step.
_WHITE, _BLACK, _RED = (255, 255, 255), (0, 0, 0), (220, 0, 0)


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    return {key: np.asarray(value).tolist() for key, value in values.items()}


def record_step(recording: RecordingWriter, step: Step) -> None:
    motion = vars(step.state) | vars(step.command) if step.state else {}
    recording.add(step.frame, _plain({"step": step.index} | motion))


def step_facts(step: Step) -> dict[str, Any]:
    """A step's line in a run log. Call it at once, since the frame's age is taken now."""
    facts = {"step": step.index, "time_s": time.time(), "latency_s": step.latency_s}
    if step.frame.arrived_s is not None:
        facts["frame_age_s"] = time.monotonic() - step.frame.arrived_s
    decided = {"action": step.decision.action, "sees_target": step.decision.sees_target}
    return _plain(facts | (vars(step.state) if step.state else {}) | decided | vars(step.command))


def _motion(step: Step) -> str:
    command = step.command
    move = "step {}   dx {:+.2f}   dy {:+.2f}   dz {:+.2f} mm".format(step.index, *1000 * command.displacement_m)
    turn = f"   {np.degrees(command.turn_rad):+.1f} deg" if command.turn_rad else ""
    return move + turn + ("" if command.close is None else "   close" if command.close else "   open")


def caption(step: Step) -> str:
    return _motion(step) + (f"   {DOUBT}" if step.decision.sees_target is False else "")


def say_step(step: Step) -> None:
    say(caption(step))


def draw_step(scene: Scene, step: Step) -> np.ndarray:
    """The prepared frame beside what the policy saw, with the displacement as an arrow and in numbers."""
    size_px = round(_PANEL_PX * scene.image.width / scene.image.height), _PANEL_PX
    panels = [cv2.resize(rgb, size_px) for rgb in (step.decision.prepared, step.decision.seen) if rgb is not None]
    picture = np.pad(np.hstack(panels), ((0, 32), (0, 0), (0, 0)))

    sideways = step.command.displacement_m / scene.skill.max_step_m() * [1, 1, 0]
    start_px = np.array([picture.shape[1] - size_px[0] // 2, _PANEL_PX // 2])
    end_px = start_px + np.round(_ARROW_PX * sideways @ scene.camera.camera_to_body()[:3, :2]).astype(int)
    for colour, thickness in ((_BLACK, 6), (_WHITE, 2)):
        cv2.arrowedLine(picture, start_px.tolist(), end_px.tolist(), colour, thickness, cv2.LINE_AA, tipLength=0.25)
    cv2.putText(picture, _motion(step), (8, _PANEL_PX + 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, _WHITE, 1, cv2.LINE_AA)
    if step.decision.sees_target is False:
        picture[:32] = _RED
        cv2.putText(picture, DOUBT, (8, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, _WHITE, 1, cv2.LINE_AA)
    return picture
