"""What the loop's steps can be written to."""

import cv2
import numpy as np

from real2sim.core.progress import say
from real2sim.core.scene import Scene
from real2sim.deploy.loop import Step
from real2sim.frames.recording import RecordingWriter

_PANEL_PX = 384
_ARROW_PX = 90  # At a full step.
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)


def record_step(recording: RecordingWriter, step: Step) -> None:
    motion = vars(step.state) | vars(step.command) if step.state else {}
    recording.add(step.frame, {"step": step.index} | {key: np.asarray(value).tolist() for key, value in motion.items()})


def _caption(step: Step) -> str:
    command = step.command
    move = "step {}   dx {:+.2f}   dy {:+.2f}   dz {:+.2f} mm".format(step.index, *1000 * command.displacement_m)
    turn = f"   {np.degrees(command.turn_rad):+.1f} deg" if command.turn_rad else ""
    return move + turn + ("" if command.close is None else "   close" if command.close else "   open")


def say_step(step: Step) -> None:
    say(_caption(step))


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
    cv2.putText(picture, _caption(step), (8, _PANEL_PX + 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, _WHITE, 1, cv2.LINE_AA)
    return picture
