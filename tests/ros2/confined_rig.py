"""Our client against our server, in simulated time."""

import os
import time
from contextlib import ExitStack
from copy import deepcopy

import numpy as np
import pytest
from builtin_interfaces.msg import Duration
from peers import TWIST_MODE, arm_file, eventually, peer, stamped
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from real2sim.api.serve_rig import serving
from real2sim.core.arm import ArmLost, ArmState
from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.deploy import ros2_server
from real2sim.deploy.arms import open_arm
from real2sim.deploy.cameras import open_camera
from real2sim.deploy.ros2_node import Service
from real2sim.deploy.ros2_server import IIWA_14, rejection, serve_ros2
from real2sim.rig.arm import RigArm
from real2sim.sim.scenes import load_scene

START = np.array([[-1, 0, 0, 0.55], [0, 1, 0, 0.1], [0, 0, -1, 0.35], [0, 0, 0, 1]])


class Cell:
    """An arm that makes most of each move, and a camera that shows how many there were."""

    origin = "rig"

    def __init__(self):
        self.pose, self.closed, self.moves, self.stops = START.copy(), False, [], 0
        self.camera = type("Camera", (), {"origin": "rig", "read": self.frame})

    def frame(self):
        return Frame(np.full((8, 8, 3), len(self.moves), np.uint8), np.full((8, 8), self.pose[2, 3], np.float32))

    def read(self):
        return ArmState(self.pose, np.array([1, 2, len(self.moves)]), 0.04 if self.closed else 0.085, self.closed)

    def move(self, flange_to_base, duration_s):
        self.moves.append((flange_to_base, duration_s, self.closed))
        before, self.pose = self.pose, flange_to_base.copy()
        self.pose[:3, 3] += 0.2 * (before - flange_to_base)[:3, 3]

    def grip(self, close):
        self.closed = close

    def stop(self):
        self.stops += 1

    def reset(self):
        self.pose = START.copy()
        return "again"


@pytest.fixture
def served(monkeypatch):
    monkeypatch.setattr(ros2_server, "_LISTEN_S", 0)
    with ExitStack() as stack:

        def serve(cell, path=IIWA_14):
            robot, source = stack.enter_context(serve_ros2(cell, cell.camera, {"RESET": cell.reset}, path))
            return stack.enter_context(open_arm(robot)), stack.enter_context(open_camera(source, 10))

        yield serve


@pytest.mark.parametrize("changes", [(), (TWIST_MODE,)], ids=["trajectory", "twist"])
def test_poses_forces_and_frames_make_the_round_trip_in_lockstep(served, tmp_path, changes):
    environment, rng, goal = dict(os.environ), np.random.default_rng(0), START.copy()
    arm, camera = served(cell := Cell(), arm_file(tmp_path, *changes))
    assert (arm.origin, camera.origin, dict(os.environ)) == ("rig", "rig", environment)
    for count in range(1, 31):
        goal[:3, 3] += rng.uniform(-0.005, 0.005, 3)
        goal[:3, :3] = Rotation.from_rotvec(rng.uniform(-0.01, 0.01, 3)).as_matrix() @ goal[:3, :3]
        arm.grip(close := count % 4 > 1)
        arm.move(goal, 0.1)
        assert (len(cell.moves), *cell.moves[-1][1:]) == (count, 0.1, close)
        np.testing.assert_allclose(cell.moves[-1][0], goal, atol=1e-7)
        state, frame = arm.read(), camera.read()
        np.testing.assert_allclose(state.flange_to_base, cell.pose, atol=1e-7)
        np.testing.assert_allclose([*state.force_n, state.opening_m], [1, 2, count, cell.read().opening_m], atol=1e-9)
        assert (state.holding, frame.origin) == (close, "rig")
        np.testing.assert_array_equal(frame.rgb, cell.frame().rgb)
        np.testing.assert_array_equal(frame.depth_m, cell.frame().depth_m)
    stops = cell.stops
    arm.stop()
    eventually(lambda: cell.stops > stops)
    assert len(cell.moves) == 30
    with peer() as node:
        assert Service(node, "/real2sim_rig/reset").call(30) == "again"
    np.testing.assert_allclose(arm.read().flange_to_base, START, atol=1e-7)


def test_commands_for_the_rig_reach_no_other_controller(served):
    arm, _ = served(Cell())
    arm.move(START, 0.1)
    heard = []
    with peer() as node:
        topic = "/lbr/joint_trajectory_controller/joint_trajectory"
        node.ros.create_subscription(JointTrajectory, topic, heard.append, 9)
        eventually(lambda: arm._sender.publisher.get_subscription_count() == 2)
        with pytest.raises(ArmLost, match="besides the rig"):
            arm.move(START, 0.1)
        arm.stop()
        time.sleep(0.3)
    assert not heard


def test_a_pose_out_of_the_served_arms_reach_is_named_and_a_reset_mends_it(served):
    arm, _ = served(cell := Cell())
    cell.pose[0, 3] = 3
    arm.grip(True)
    with pytest.raises(ArmLost, match="cannot reach the rig's tool"):
        arm.read()
    cell.reset()
    np.testing.assert_allclose(arm.read().flange_to_base, START, atol=1e-7)


def test_serve_rig_moves_the_rig_as_it_is_told(monkeypatch):
    monkeypatch.setattr(ros2_server, "_LISTEN_S", 0)
    rig = RigArm(load_scene("insertion"), 0)
    with serving(rig, "ros2") as (source, robot), open_arm(robot) as arm, open_camera(source, 10) as camera:
        goal, before = rig.read().flange_to_base.copy(), camera.read()
        goal[:3, 3] += 0.002
        for _ in range(8):
            arm.move(goal, 0.1)
        np.testing.assert_allclose(arm.read().flange_to_base, rig.read().flange_to_base, atol=1e-7)
        np.testing.assert_allclose(rig.read().flange_to_base, goal, atol=4e-4)
        assert np.abs(camera.read().rgb - before.rgb.astype(int)).mean() > 3
        assert (before.rgb.shape, before.depth_m, before.origin) == ((128, 128, 3), None, "rig")


def test_the_rig_does_not_start_beside_a_robot(monkeypatch):
    monkeypatch.setattr(ros2_server, "_LISTEN_S", 30)
    with peer() as node:
        node.ros.create_publisher(JointState, "/lbr/joint_states", 1)
        with pytest.raises(InputError, match="in use"), serve_ros2(cell := Cell(), cell.camera):
            pass


def test_the_rejection_rules():
    points = [JointTrajectoryPoint(positions=[0.0, 1.0], time_from_start=Duration(sec=sec)) for sec in (1, 2)]
    good = JointTrajectory(joint_names=["b", "a"], points=points)
    faults = {
        "joints": lambda message: message.joint_names.pop(),
        "no points": lambda message: message.points.clear(),
        "each joint": lambda message: message.points[0].positions.pop(),
        "rise": lambda message: message.points.reverse(),
        "past": lambda message: stamped(message, stamp_ns=1),
        "rest": lambda message: message.points[1].velocities.extend([0, 0.01]),
    }
    assert rejection(good, ["a", "b"], 10**10) is None
    for reason, spoil in faults.items():
        spoil(message := deepcopy(good))
        assert reason in rejection(message, ["a", "b"], 10**10)
