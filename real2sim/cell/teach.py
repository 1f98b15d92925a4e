"""The course of teaching: whatever the robot file lacks, then photos if they are wanted, or else the axis check."""

import math
import shlex
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from real2sim.cell.teach_check import AxisMoves, SeeTips
from real2sim.cell.teach_dialogue import Again, Pendant, ask, ask_yes
from real2sim.cell.teach_draft import Draft
from real2sim.cell.teach_motion import camera_to_scene
from real2sim.cell.teach_parts import ask_start, teach_limits, teach_place, teach_start, teach_tool
from real2sim.cell.teach_photos import POSES_FILE, gather_photos
from real2sim.core.devices import Camera
from real2sim.core.progress import say
from real2sim.core.robot_file import Limits, Place, Pose, RobotFile
from real2sim.core.scene import Scene
from real2sim.core.schema import parse_settings
from real2sim.deploy.guard import GuardStop
from real2sim.deploy.guarded_arm import Confirm, angle_rad, free_air
from real2sim.deploy.loop import Clock
from real2sim.models.preparation import Preparation
from real2sim.sim.stage import Stage

# A part is measured with those before it, so they go together. Limits and photos change nothing that was checked.
_VOIDED = {
    "tool": ("tip_m", "place", "start", "axis_check"),
    "place": ("place", "start", "axis_check"),
    "start": ("start", "axis_check"),
}
_MOST_TURN_DEG = 5  # From the start's, as a check begins.


@dataclass
class Teaching:
    draft: Draft
    scene: Scene
    pendant: Pendant
    open_camera: Callable[[], AbstractContextManager[Camera]]
    prepare: Preparation
    see_tips: SeeTips | None = None
    confirm: Confirm | None = None
    clock: Clock = time

    @cached_property
    def _stage(self) -> Stage:
        return Stage(self.scene)

    def run(self, redo: str | None, tool: dict[str, Any]) -> dict[str, Any]:
        """`tool` has defaults for that part."""
        asked = self._teach_parts(redo, tool)
        robot = self.draft.robot()
        if redo == "limits" and robot.is_checked(self.scene):
            return {}
        question = "Is the scene's camera still to be calibrated, from photos of a board?"
        if redo == "photos" or (asked and redo in (None, "all") and ask_yes(question, default=False)):
            return self._photos(robot)
        return self._check(robot)

    def _teach_parts(self, redo: str | None, tool: dict[str, Any]) -> bool:
        """Whether there was anything to ask."""
        draft, scene, earlier = self.draft, self.scene, self.draft.values
        if redo in _VOIDED:
            draft.forget(*_VOIDED[redo])
        if draft.is_whole() and redo != "limits":
            return False
        missing = {"tip_m", "place", "start"} - draft.values.keys()
        if "tip_m" in missing:
            draft.save(**teach_tool(scene, tool | earlier))
        tip_m = np.array(draft.values["tip_m"], float)
        if "place" in missing:
            camera = camera_to_scene(self._stage, scene.skill.resting_state().tip_m)
            kept = {key: value for key, value in earlier.get("place", {}).items() if key == "height_error_m"}
            draft.save(place=teach_place(scene, self.pendant, tip_m, camera).model_copy(update=kept))
        place = parse_settings(Place, draft.values["place"], draft.path)
        if "start" in missing:
            draft.save(start=teach_start(scene, self.pendant, tip_m, place))
        start = parse_settings(Pose, draft.values["start"], draft.path)
        limits = parse_settings(Limits, earlier["limits"], draft.path) if "limits" in earlier else None
        draft.save(limits=teach_limits(scene, tip_m, place, start, limits))
        return True

    def _photos(self, robot: RobotFile) -> dict[str, Any]:
        with self.open_camera() as camera:
            folder, taken = gather_photos(robot, self._stage, self.pendant, camera, self.clock, self.draft.path.parent)
        if taken:
            words = shlex.join(["real2sim", "calibrate", str(folder), "--hand-poses", str(folder / POSES_FILE)])
            say(f"Next run this, with your scene file and your board's flags:\n  {words} --scene FILE")
        say("Then run `real2sim teach` again, for the axis check.")
        return {"photos": taken, "photos_folder": str(folder) if taken else None}

    def _check(self, robot: RobotFile) -> dict[str, Any]:
        scene, arm, start = self.scene, self.pendant.arm, robot.start.matrix()
        clear_m = scene.skill.touching_m + robot.place.height_error_m
        moves = AxisMoves(self._stage, robot.tip_in_scene_m(start), clear_m)
        self._require_at_start(robot)

        def read(line: str) -> None:
            if line in ("n", "no"):
                raise GuardStop("declined", "the axis check was not begun")
            if line != "move":
                raise Again("Type move to begin, or n to stop.")

        ask(
            f"Axis check: the arm now moves by itself, to the start and up to {math.ceil(500 * moves.lengths_m.max())} "
            "mm each way from it. Hand it over to its driver, stand clear with the emergency stop, and type move.",
            read,
            "move" * (arm.origin == "rig"),  # So that no run of empty lines moves a real arm.
        )
        self._require_at_start(robot)  # Handing it over may have moved it.
        with self.open_camera() as camera:
            self.draft.forget("axis_check")  # An earlier pass does not outlive a check that fails or is cut short.
            self.draft.save()
            with free_air(arm, camera, robot, scene, self.confirm, self.clock) as guarded:
                findings = moves.run(guarded, self.prepare, self.see_tips)
        self.draft.save(axis_check=robot.with_passed_check(scene, round(findings.error_mm, 2)).axis_check)
        say("The axis check has passed.")
        if not self.see_tips:
            say(
                "No translator took part. Next: `real2sim record --robot`, `train-cyclegan`, and then `teach` again, "
                "which also compares what the translator sees."
            )
        return asdict(findings)

    def _require_at_start(self, robot: RobotFile) -> None:
        """Until the check has passed, the long way there is the user's to make."""
        pose, tip_m = self.pendant.arm.read().flange_to_base, np.array(robot.tip_m)
        if not self.scene.skill.is_start(robot.tip_in_scene_m(pose)):
            pose = ask_start("Jog the tool back to about its start", self.scene, self.pendant, tip_m, robot.place)
        if (turn_deg := math.degrees(angle_rad(pose, robot.start.matrix()))) > _MOST_TURN_DEG:
            raise GuardStop("not_clear", f"the tool is turned {turn_deg:.0f} degrees from its start. Jog it back")
