"""The arm against a stand-in driver on the wall clock, which records what it is sent."""

import sys
import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from geometry_msgs.msg import TwistStamped, WrenchStamped
from peers import TWIST_MODE, arm_file, eventually, peer, stamped
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from real2sim.core.arm import ArmLost, ArmRefused
from real2sim.core.errors import InputError
from real2sim.deploy import ros2_arm, ros2_motion, ros2_readings
from real2sim.deploy.ros2_arm import open_ros2_arm
from real2sim.deploy.ros2_node import RIG, stamp_ns, to_ns
from real2sim.deploy.ros2_server import rejection

NAMES = [f"lbr_A{number}" for number in range(1, 8)]
BENT_RAD = np.radians([0, 0, 0, -90, 0, 90, 0])  # The flange points down, 0.4 m out and 0.654 m up.
CLOCK_BEHIND_NS = 1000 * 10**9


class Driver:
    def __init__(self, node):
        self.angles_rad, self.knuckle_rad, self.fault, self.frame_id = BENT_RAD, 0.0, None, ""
        self.trajectories, self.twists, self.grips, self.ros = [], [], [], node.ros
        self._joints = node.ros.create_publisher(JointState, "/lbr/joint_states", 5)
        self._fingers = node.ros.create_publisher(JointState, "/joint_states", 5)
        self._force = node.ros.create_publisher(WrenchStamped, "/lbr/force_torque_broadcaster/wrench", 5)
        listen = node.ros.create_subscription
        self.controller = listen(
            JointTrajectory, "/lbr/joint_trajectory_controller/joint_trajectory", self.trajectories.append, 99
        )
        listen(TwistStamped, "/lbr/servo_node/delta_twist_cmds", self.twists.append, 99)
        listen(Float64MultiArray, "/robotiq_position_controller/commands", self.grips.append, 99)
        node.ros.create_timer(0.02, self._publish)

    def now_ns(self):
        return time.time_ns() - CLOCK_BEHIND_NS

    def _publish(self):
        self._stamp_ns = self._stamp_ns if self.fault == "stuck stamp" else self.now_ns()
        angles_rad = self.angles_rad * (np.nan if self.fault == "nan" else 1)
        joints = JointState(name=["other", *NAMES[::-1]], position=[9.0, *angles_rad[::-1]])
        fingers = JointState(name=["robotiq_85_left_knuckle_joint"], position=[self.knuckle_rad])
        wrench = WrenchStamped()
        wrench.wrench.force.x, wrench.wrench.force.y, wrench.wrench.force.z = 1.0, 2.0, -3.0
        if self.fault != "no joints":
            self._joints.publish(stamped(joints, self.frame_id, self._stamp_ns))
        if self.fault != "no force":
            self._force.publish(stamped(wrench, "lbr_link_ee", self.now_ns()))
        self._fingers.publish(stamped(fingers, "", self.now_ns()))


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setattr(ros2_readings, "_PATIENCE_S", 10)  # This machine may be busy.
    with peer() as node:
        yield Driver(node)


@pytest.fixture
def arm(driver, tmp_path):
    with closing(open_ros2_arm(arm_file(tmp_path))) as arm:
        yield arm


def shifted(arm, *shift_m):
    pose = arm.read().flange_to_base.copy()
    pose[:3, 3] += shift_m
    return pose


def test_readings_are_matched_by_name_and_given_in_the_base_frame(driver, arm):
    state = arm.read()
    np.testing.assert_allclose(state.flange_to_base[:3], [[-1, 0, 0, 0.4], [0, 1, 0, 0], [0, 0, -1, 0.654]], atol=1e-9)
    np.testing.assert_allclose(state.force_n, [-1, 2, 3], atol=1e-9)
    assert (arm.origin, state.opening_m, state.holding) == ("camera", 0.085, False)

    arm.grip(True)
    eventually(lambda: driver.grips)
    assert list(driver.grips[0].data) == [0.7929]
    driver.knuckle_rad = 0.45
    eventually(lambda: arm.read().holding)
    assert arm.read().opening_m == pytest.approx(0.04, abs=0.001)
    assert not driver.trajectories


def test_moves_and_the_hold_pass_the_controllers_rules(driver, arm, monkeypatch):
    monkeypatch.setattr(ros2_motion, "_PROMPT_S", 99)
    monkeypatch.setattr(ros2_motion, "_PAUSE_S", 99)
    with pytest.raises(ArmRefused, match="degrees a second"):
        arm.move(shifted(arm, 0.1, 0, 0), 0.05)
    arm.move(shifted(arm, 0, 0, -0.004), 0.02)
    eventually(lambda: driver.trajectories)
    time.sleep(0.02)
    arm.move(shifted(arm, 0, 0, -0.004), 2)  # The arm lags, but the setpoint is there already.
    eventually(lambda: len(driver.trajectories) == 2)
    arm.stop()
    eventually(lambda: len(driver.trajectories) == 3)

    first, second, hold = driver.trajectories
    assert [rejection(message, NAMES, driver.now_ns()) for message in driver.trajectories] == [None] * 3
    assert (stamp_ns(first), to_ns(first.points[-1].time_from_start)) == (0, 2 * 10**7)
    a2, a4, a6 = np.array(first.points[-1].positions)[1::2]
    height_m = 0.36 + 0.42 * np.cos(a2) + 0.4 * np.cos(a2 - a4) + 0.126 * np.cos(a2 - a4 + a6)
    assert height_m == pytest.approx(0.650, abs=1e-7)
    np.testing.assert_allclose(second.points[0].positions, first.points[-1].positions, atol=1e-7)
    np.testing.assert_allclose([point.positions for point in hold.points], [BENT_RAD])
    assert not driver.grips


@pytest.mark.parametrize("fault", ["no joints", "no force", "stuck stamp", "nan"])
def test_stale_readings_lose_the_arm_and_the_hold_does_not_go_back(driver, arm, monkeypatch, fault):
    goal = shifted(arm, 0, 0, -0.01)
    driver.fault = fault
    arm.move(goal, 0.3)
    monkeypatch.setattr(ros2_readings, "_PATIENCE_S", 0.05)
    time.sleep(0.3)
    with pytest.raises(ArmLost, match="s old"):
        for _ in range(300):
            arm.read()
            time.sleep(0.1)
    with pytest.raises(ArmLost):
        arm.move(goal, 1)
    arm.stop()
    eventually(lambda: len(driver.trajectories) == 2)
    if fault != "no force":
        goal_rad, held_rad = (np.array(message.points[-1].positions) for message in driver.trajectories)
        assert np.abs(held_rad - goal_rad).max() < np.abs(held_rad - BENT_RAD).max()


def test_closing_in_a_move_delivers_a_hold(driver, tmp_path):
    with closing(open_ros2_arm(arm_file(tmp_path))) as arm:
        arm.move(shifted(arm, 0, 0, -0.05), 100)
    arm.stop()
    eventually(lambda: driver.trajectories and len(driver.trajectories[-1].points) == 1)


def test_a_real_arm_cannot_turn_into_the_rig(driver, arm, monkeypatch):
    monkeypatch.setattr(ros2_readings, "_OLDEST_S", 99)
    arm.move(shifted(arm, 0, 0, 0), 0.1)
    driver.frame_id = RIG
    with pytest.raises(ArmLost, match="both the rig and another arm"):
        eventually(lambda: not arm.read())
    driver.angles_rad = BENT_RAD + 1
    time.sleep(0.1)
    arm.stop()
    eventually(lambda: len(driver.trajectories) == 2)
    np.testing.assert_allclose(driver.trajectories[1].points[0].positions, BENT_RAD, atol=1e-6)
    assert arm.origin == "camera"


def test_twists_end_by_themselves_and_run_out_with_the_move(driver, tmp_path):
    with closing(open_ros2_arm(arm_file(tmp_path, TWIST_MODE))) as arm:
        arm.move(shifted(arm, 0.003, 0, -0.006), 0.3)
        ends_ns = driver.now_ns() + 0.3e9
        eventually(lambda: driver.twists and not driver.twists[-1].twist.linear.z)
        *moving, _ = driver.twists
        for message in moving:
            linear = message.twist.linear
            np.testing.assert_allclose([linear.x, linear.y, linear.z], [0.01, 0, -0.02], atol=1e-6)
            assert message.header.frame_id == "lbr_link_0"
            assert ends_ns - 10e9 < stamp_ns(message) + 0.1e9 <= ends_ns + 0.021e9  # When Servo would time it out.
        assert moving

        arm.move(shifted(arm, 0.05, 0, 0), 100)
        eventually(lambda: driver.twists[-1].twist.linear.x)
        arm.stop()
        eventually(lambda: not driver.twists[-1].twist.linear.x)
        count = len(driver.twists)
        time.sleep(0.1)
        assert len(driver.twists) == count
    arm.stop()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("/lbr/joint_states", "/lbr/joints", "No usable arm reading.*/lbr/joint_states"),
        ("# joints", "joints", "has no A1.*It has: lbr_A1"),
        ("/lbr/joint_trajectory_controller", "/absent", "Nothing takes commands"),
        ("[force]", '[force]\nlink = "sensor"', "no link 'sensor'"),
        ('"Float64MultiArray"', '"GripperCommand"', "control-msgs"),
    ],
)
def test_a_file_that_does_not_fit_the_driver_is_refused(driver, tmp_path, monkeypatch, old, new, message):
    def impatient(wait):
        return lambda *arguments: wait(*arguments[:-1], 0.5)

    monkeypatch.setitem(sys.modules, "control_msgs", None)
    monkeypatch.setattr(ros2_readings, "DISCOVERY_S", 2 if "joints" in new else 30)
    if "absent" in new:
        monkeypatch.setattr(ros2_arm, "wait_until", impatient(ros2_arm.wait_until))
    with pytest.raises(InputError, match=message):
        open_ros2_arm(arm_file(tmp_path, (old, new)))


@pytest.mark.parametrize("interface", ["GripperCommand", "ParallelGripperCommand"])
def test_gripper_goals_against_a_stand_in_for_control_msgs(driver, tmp_path, monkeypatch, interface):
    goals = []
    command = JointState if "Parallel" in interface else SimpleNamespace
    actions = SimpleNamespace(**{interface: SimpleNamespace(Goal=lambda: SimpleNamespace(command=command()))})
    monkeypatch.setitem(sys.modules, "control_msgs", SimpleNamespace(action=actions))
    monkeypatch.setitem(sys.modules, "control_msgs.action", actions)
    client = SimpleNamespace(server_is_ready=lambda: True, send_goal_async=goals.append)
    monkeypatch.setattr("rclpy.action.ActionClient", lambda *_: client)
    with closing(open_ros2_arm(arm_file(tmp_path, ('"Float64MultiArray"', f'"{interface}"')))) as arm:
        arm.grip(True)
        arm.grip(False)
    assert np.ravel([goal.command.position for goal in goals]).tolist() == [0.7929, 0]
