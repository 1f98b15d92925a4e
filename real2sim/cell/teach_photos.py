"""Photos of a board with the hand's pose for each, as `calibrate --hand-poses` takes them."""

from itertools import count
from pathlib import Path

import numpy as np
import tomlkit
from numpy.linalg import inv

from real2sim.cell.teach_dialogue import Again, Pendant, ask
from real2sim.cell.teach_motion import camera_to_scene
from real2sim.core.devices import Camera, Frame
from real2sim.core.progress import say
from real2sim.core.robot_file import Pose, RobotFile
from real2sim.core.runs import make_folder, replacing
from real2sim.deploy.guarded_arm import angle_rad
from real2sim.deploy.loop import Clock
from real2sim.frames.images import write_frame
from real2sim.sim.stage import Stage

POSES_FILE = "poses.toml"
_ENOUGH = 15
_REST_S = 1.0  # For the arm to stop shaking, and for a late camera.
_STILL_M, _STILL_RAD = 0.0005, 0.003


def _hand_to_flange(robot: RobotFile, stage: Stage) -> np.ndarray:
    """The hand is the scene's body that carries the camera or, for a fixed camera, the tip with the scene's axes."""
    start, hand_to_scene = robot.start.matrix(), np.eye(4)
    hand_to_scene[:3, 3] = robot.tip_in_scene_m(start)
    if not stage.camera_is_fixed:
        hand_to_scene = camera_to_scene(stage, hand_to_scene[:3, 3]) @ inv(stage.scene.camera.camera_to_body())
    return inv(start) @ robot.place.scene_to_base() @ hand_to_scene


def gather_photos(
    robot: RobotFile, stage: Stage, pendant: Pendant, camera: Camera, clock: Clock, beside: Path
) -> tuple[Path, int]:
    """The new folder, and how many photos it has. It is complete after each, however this ends."""
    folder = next(path for n in count(1) if not (path := beside / f"hand-eye-{n}").exists())
    base_to_scene, hand_to_flange = inv(robot.place.scene_to_base()), _hand_to_flange(robot, stage)
    poses, rng = tomlkit.document(), np.random.default_rng(0)

    def take(line: str) -> tuple[Frame, np.ndarray] | None:
        if line == "done":
            return None
        if line:
            raise Again("Press Enter alone for a photo, or type done.")
        pose = pendant.read(stage.scene.skill.random_start_m(rng))
        clock.sleep(_REST_S * (pendant.arm.origin != "rig"))
        rested_s = clock.monotonic()
        while (frame := camera.read()) and (frame.arrived_s or rested_s) < rested_s:
            pass
        now = pendant.arm.read().flange_to_base
        if frame is None or np.linalg.norm((now - pose)[:3, 3]) > _STILL_M or angle_rad(now, pose) > _STILL_RAD:
            raise Again("The arm moved during the photo, which was not kept. Let it rest first.")
        return frame, base_to_scene @ now @ hand_to_flange

    board = "Fix the board to the hand" if stage.camera_is_fixed else "Lay the board where it cannot shift"
    say(f"Photos: {board}. Take 10 to 20, with all of it in view and the hand turned by 20 degrees about each axis.")
    while taken := ask(
        f"Jog to pose {len(poses) + 1} and press Enter, or type done.", take, "done" * (len(poses) >= _ENOUGH)
    ):
        make_folder(folder)
        write_frame(folder / (name := f"{len(poses) + 1:02}.png"), Frame(taken[0].rgb))
        poses[name] = tomlkit.inline_table()
        poses[name].update(Pose.at(taken[1]).model_dump(mode="json"))
        with replacing(folder / POSES_FILE) as partial:
            partial.write_text(poses.as_string(), encoding="utf-8")
    return folder, len(poses)
