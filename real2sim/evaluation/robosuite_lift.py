"""The grasp scene in robosuite itself: its arm dynamics, its controller and its OpenGL images.

Nothing of `real2sim.sim` is used. It runs as a program, since OSMesa and torch each bring an LLVM, and answers the
calls that `in_robosuite` sends down its standard input.
"""

import os
import pickle
import sys
from typing import Any, cast
from xml.etree.ElementTree import SubElement

import numpy as np
from scipy.spatial.transform import Rotation

from real2sim.core.devices import Command, Frame, RobotState
from real2sim.core.errors import InputError
from real2sim.core.grasp import Grasp
from real2sim.core.scene import Scene
from real2sim.evaluation.iiwa14 import lengthen

_CAMERA = "scene"
_FULL_MOVE_M, _FULL_TURN_RAD = 0.05, 0.5  # What an input of 1 means to robosuite's controller.
_SETTLING_STEPS = 15
_PAD_THICKNESS_M = 0.002
_PRESSING_NM = 2.0


def _mend_gripper(model: Any, prefix: str) -> None:
    """As it comes, the 2F-85's links collide with each other and jam at an opening of 60 mm, so it can lift no cube.

    This closes its two parallelograms, in place of the soft tendons that stand for them, and damps their ringing.
    """
    model.tendon.clear()
    for leader, side in (("finger_joint", "left"), ("right_outer_knuckle_joint", "right")):
        model.worldbody.find(f".//joint[@name='{prefix}{leader}']").set("damping", "2.5")
        for follower, sign in ((f"{side}_inner_knuckle_joint", 1), (f"{side}_inner_finger_joint", -1)):
            tie = {"joint1": prefix + follower, "joint2": prefix + leader, "polycoef": f"0 {sign} 0 0 0"}
            SubElement(model.equality, "joint", tie, solref="0.005 1", solimp="0.99 0.999 0.001")
    for geom in model.worldbody.iter("geom"):
        if geom.get("name", "").startswith(prefix):
            geom.set("conaffinity", "0")


def _make_lift(scene: Scene, skill: Grasp) -> Any:
    from robosuite.environments.manipulation.lift import Lift
    from robosuite.utils.mjcf_utils import array_to_string
    from robosuite.utils.placement_samplers import UniformRandomSampler

    class SceneLift(Lift):
        def _load_model(self) -> None:
            self.table_offset = np.array([0.4, 0, skill.table_height_m])
            super()._load_model()
            robot, pose = self.robots[0].robot_model, scene.camera.camera_to_body()
            robot.set_base_xpos(np.array([0, 0, skill.table_height_m]) + robot.bottom_offset)
            self.robots[0].init_qpos = np.array(skill.arm_home_rad or robot.init_qpos)
            lengthen(self.model.root, robot.naming_prefix)
            _mend_gripper(self.model, self.robots[0].gripper["right"].naming_prefix)
            wall = {"type": "box", "size": "0.01 1.5 0.8", "pos": f"-0.31 0 {skill.table_height_m + 0.8}"}
            SubElement(self.model.worldbody, "geom", wall, name="wall", material="walls_mat", group="1")
            size_px, pinhole_px = (
                np.array([scene.image.width, scene.image.height]),
                scene.camera.intrinsics_px(scene.image),
            )
            camera = {
                "pos": pose[:3, 3],
                "xyaxes": [*pose[:3, 0], *-pose[:3, 1]],
                "resolution": size_px,
                "sensorsize": size_px / 1000,
                "focalpixel": pinhole_px[:2],
                "principalpixel": (size_px - 1) / 2 - pinhole_px[2:],
            }
            SubElement(self.model.worldbody, "camera", {k: array_to_string(v) for k, v in camera.items()}, name=_CAMERA)

    x_range, y_range = np.transpose(skill.area_m)
    placement = UniformRandomSampler(
        "cube",
        x_range=x_range,
        y_range=y_range,
        ensure_object_boundary_in_range=False,
        reference_pos=(0, 0, skill.table_height_m),
        z_offset=0.001,
    )
    return SceneLift(
        "IIWA",
        gripper_types="Robotiq85Gripper",
        table_full_size=(1.6, 1.6, 0.05),
        placement_initializer=placement,
        control_freq=scene.control_hz,
        use_camera_obs=False,  # It would draw in every step, also while the arm goes to its start.
        ignore_done=True,
        hard_reset=False,
    )


class RobosuiteCell:
    """A `Camera` and a `Robot`. The cube is robosuite's own, with sides of 40 to 44 mm that the seed picks."""

    def __init__(self, scene: Scene, seed: int) -> None:
        self._scene, self._skill, self._rng = scene, cast(Grasp, scene.grasp), np.random.default_rng([seed, 2])
        np.random.seed(seed)  # noqa: NPY002 - robosuite draws from this one.
        self._lift = _make_lift(scene, self._skill)

    def reset(self) -> None:
        lift, skill = self._lift, self._skill
        lift.reset()
        self._robot, self._gripper = lift.robots[0], lift.robots[0].gripper["right"]
        self._site = self._robot.eef_site_id["right"]
        self._closed, self._closings, self._yaw_rad, self._opening_before_m = False, 0, 0.0, 0.0
        upright = np.round(lift.sim.data.site_xmat[self._site].reshape(3, 3))
        self._upright = Rotation.from_matrix(upright)
        start_m = skill.random_places_m(self._rng, self._rng.uniform(*skill.start_height_m, 1))[0]
        for _ in range(_SETTLING_STEPS):
            self.move(Command(2 * (start_m - self.state().tip_m), close=False))
        self._resting_m = lift.sim.data.body_xpos[lift.cube_body_id][2]

    def _turned(self) -> Rotation:
        return Rotation.from_matrix(self._lift.sim.data.site_xmat[self._site].reshape(3, 3)) * self._upright.inv()

    def _opening_m(self) -> float:
        pads = (self._gripper.important_geoms[f"{side}_fingerpad"][0] for side in ("left", "right"))
        return float(np.linalg.norm(np.subtract(*map(self._lift.sim.data.get_geom_xpos, pads)))) - _PAD_THICKNESS_M

    def state(self) -> RobotState:
        """The grip is judged from the fingers' own motion and effort, as a Robotiq's controller does."""
        opening_m, tip_m = self._opening_m(), self._lift.sim.data.site_xpos[self._site].copy()
        pressing = self._lift.sim.data.actuator_force[-2:].min() > _PRESSING_NM
        holding = self._closed and pressing and opening_m > 0.01 and abs(opening_m - self._opening_before_m) < 0.003
        force_n, yaw_rad = self._robot.ee_force["right"].copy(), self._turned().as_rotvec()[2]
        return RobotState(tip_m, force_n, yaw_rad, min(opening_m, self._skill.opening_m), self._closed, holding)

    def move(self, command: Command) -> None:
        self._closings += command.close and not self._closed
        self._closed, self._opening_before_m = bool(command.close), self._opening_m()
        self._yaw_rad += command.turn_rad
        # Its controller turns from wherever the tool is, so holding it upright takes a correction in every step.
        turn_rad = (Rotation.from_euler("z", self._yaw_rad) * self._turned().inv()).as_rotvec()
        self._lift.step([*command.displacement_m / _FULL_MOVE_M, *turn_rad / _FULL_TURN_RAD, 2 * self._closed - 1])

    def stop(self) -> None:
        """Time stands still between moves."""

    def read(self) -> Frame:
        image, sim = self._scene.image, self._lift.sim
        rgb, depth = sim.render(image.width, image.height, camera_name=_CAMERA, depth=True)
        near_m, far_m = np.array([sim.model.vis.map.znear, sim.model.vis.map.zfar]) * sim.model.stat.extent
        depth_m = near_m / (1 - depth * (1 - near_m / far_m))
        # OpenGL returns the bottom row first.
        return Frame(rgb[::-1].copy(), depth_m[::-1].astype(np.float32), "robosuite", origin="rig")

    def outcome(self) -> tuple[bool, bool]:
        lift = self._lift
        rise_m = lift.sim.data.body_xpos[lift.cube_body_id][2] - self._resting_m
        return bool(lift._check_grasp(self._gripper, lift.cube) and rise_m >= self._skill.lift_m), self._closings == 1


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # robosuite prints as it pleases.
    os.environ.setdefault("MUJOCO_GL", "osmesa")

    def reply(value: object) -> None:
        pickle.dump(value, replies)
        replies.flush()

    try:
        cell = RobosuiteCell(*pickle.load(sys.stdin.buffer))
    except (ImportError, AttributeError) as error:  # Without OSMesa, PyOpenGL raises the second.
        fix = "Run: pip install '.[robosuite]', and on Debian: apt install libosmesa6 libgl1 libglib2.0-0"
        return reply(InputError(f"robosuite cannot start ({error}). {fix}"))
    reply(None)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        method, *arguments = pickle.load(sys.stdin.buffer)
        reply(getattr(cell, method)(*arguments))


if __name__ == "__main__":
    main()
