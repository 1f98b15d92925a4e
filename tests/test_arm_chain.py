"""A real arm's kinematics and its ROS 2 file. None of this needs ROS."""

import shutil
from itertools import product

import mujoco
import numpy as np
import pytest
from conftest import REPOSITORY
from scipy.interpolate import CubicHermiteSpline

from real2sim.core.arm import ArmRefused
from real2sim.core.errors import InputError
from real2sim.deploy.ros2_camera import ImageTopics
from real2sim.deploy.ros2_file import ArmFile
from real2sim.deploy.ros2_gripper import Fingers, Linkage
from real2sim.deploy.ros2_node import PeerClock
from real2sim.deploy.ros2_server import IIWA_14, _reaching_rad
from real2sim.kinematics import chain as chain_module
from real2sim.kinematics.chain import Chain, moved
from real2sim.rig.arm import RigArm
from real2sim.sim.model import body_poses, compile_model

EXAMPLE = REPOSITORY / "examples" / "iiwa14_ros2"
HOME_RAD = np.array([0.0, 0.6, 0.0, -1.4, 0.0, np.pi - 2.0, 0.0])  # The flange points down.
WEIGHT = '<inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>'
ODD_MJCF = """<mujoco><compiler eulerseq="zYx"/><include file="defaults.xml"/><worldbody>
<body name="stand" pos="1 2 3" euler="10 20 30"><body childclass="arm" axisangle="1 2 3 40"><joint name="a" ref="20"/>
<geom size="1"/><frame pos="0 0.1 0" quat="1 2 3 4"><body pos="0 0 0.3" xyaxes="1 1 0 0 1 1"><geom size="1"/>
<joint name="b" pos="0.1 0 0"/><joint name="c" class="wrist"/><body zaxis="1 2 -1" pos="0.2 0 0"><geom size="1"/>
<joint name="d" axis="1 2 0"/><body zaxis="0 0 -1"><geom size="1"/><joint name="e" range="-10 50"/>
<body pos="0 0.1 0"><geom size="1"/><joint name="f" class="main"/><site name="flange" pos="0 0 0.1" euler="5 6 7"/>
</body></body></body></body></frame></body></body></worldbody></mujoco>"""
ODD_DEFAULTS = """<mujoco><default><joint axis="0 1 0"/><default class="arm"><joint range="-90 90"/>
<default class="wrist"><joint axis="1 0 0"/></default></default></default></mujoco>"""


@pytest.fixture(scope="module")
def iiwa():
    return ArmFile.read(EXAMPLE / "iiwa14.toml")


@pytest.fixture
def edited(tmp_path):
    def write(name, old, new):
        shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
        text = (tmp_path / name).read_text()
        assert old in text
        (tmp_path / name).write_text(text.replace(old, new))
        return tmp_path / "iiwa14.toml"

    return write


def posed(model, joints, angles_rad):
    data = mujoco.MjData(model)
    for name, angle_rad in zip(joints, angles_rad, strict=True):
        data.joint(name).qpos = angle_rad
    mujoco.mj_kinematics(model, data)
    return data


def goal(iiwa, start_rad, shift_m=(0, 0, 0), turn_rad=(0, 0, 0)):
    return moved(iiwa.chain.flange_to_base(start_rad), np.array(shift_m), np.array(turn_rad), np.ones(1))[0]


def test_a_urdf_gives_the_poses_that_mujoco_gives(edited):
    path = edited("iiwa14.urdf", '<origin xyz="0 0 0.42"/>', '<origin xyz="0.01 0.02 0.42" rpy="0.3 -0.4 0.5"/>')
    text = path.with_name("iiwa14.urdf").read_text()
    for link in [*range(8), "ee"]:
        text = text.replace(f'<link name="lbr_link_{link}"/>', f'<link name="lbr_link_{link}">{WEIGHT}</link>')
    model = mujoco.MjModel.from_xml_string(
        text.replace("</robot>", '<mujoco><compiler fusestatic="false"/></mujoco></robot>')
    )
    chain = ArmFile.read(path).chain
    for angles_rad in np.random.default_rng(0).uniform(-2, 2, (10, 7)):
        poses = body_poses(posed(model, chain.names, angles_rad))
        np.testing.assert_allclose(chain.flange_to_base(angles_rad), poses[model.body("lbr_link_ee").id], atol=1e-9)
        np.testing.assert_allclose(
            chain.link_to_base("lbr_link_4", angles_rad), poses[model.body("lbr_link_4").id], atol=1e-9
        )


def test_the_example_is_the_simulators_iiwa_14(iiwa, grasp):
    model, joints = compile_model(grasp), [f"joint_{number}" for number in range(1, 8)]
    for angles_rad in np.random.default_rng(0).uniform(-2, 2, (10, 7)):
        poses = body_poses(posed(model, joints, angles_rad))
        theirs = np.linalg.inv(poses[model.body("base").id]) @ poses[model.body("right_hand").id]
        np.testing.assert_allclose(iiwa.chain.flange_to_base(angles_rad)[:3, 2:], theirs[:3, 2:], atol=1e-5)
    np.testing.assert_allclose(iiwa.chain.limits_rad, [model.joint(name).range for name in joints], atol=1e-4)


def test_an_mjcf_gives_the_poses_and_limits_that_mujoco_gives(tmp_path):
    (tmp_path / "defaults.xml").write_text(ODD_DEFAULTS)
    (path := tmp_path / "arm.xml").write_text(ODD_MJCF)
    model, chain = mujoco.MjModel.from_xml_path(str(path)), Chain(path, "stand", "flange")
    assert chain.names == list("abcdef")
    np.testing.assert_allclose(chain.limits_rad, np.where(model.jnt_limited[:, None], model.jnt_range, [-1e9, 1e9]))
    for angles_rad in np.random.default_rng(0).uniform(-2, 2, (10, 6)):
        data = posed(model, chain.names, angles_rad)
        ours = body_poses(data)[model.body("stand").id] @ chain.flange_to_base(angles_rad)
        np.testing.assert_allclose(ours[:3, 3], data.site("flange").xpos, atol=1e-9)
        np.testing.assert_allclose(ours[:3, :3].ravel(), data.site("flange").xmat, atol=1e-9)


def test_a_controllers_splines_through_a_move_are_straight_and_keep_the_limits(iiwa):
    rng, made = np.random.default_rng(0), 0
    for _ in range(60):
        start_rad, shift_m = HOME_RAD + rng.uniform(-0.7, 0.7, 7), rng.normal(size=3) * rng.choice([0.002, 0.03])
        pose = goal(iiwa, start_rad, shift_m, rng.normal(0, 0.03, 3))
        try:
            move = iiwa.chain.straight_move(start_rad, pose, rng.uniform(0.05, 0.4), iiwa.fastest_rad_s)
        except ArmRefused:
            continue
        made += 1
        spline, times_s = (
            CubicHermiteSpline(move.times_s, move.angles_rad, move.speeds_rad_s),
            np.linspace(0, move.times_s[-1], 50),
        )
        left_m = np.array([pose[:3, 3] - iiwa.chain.flange_to_base(angles)[:3, 3] for angles in spline(times_s)])
        assert np.linalg.norm(np.cross(left_m, shift_m / np.linalg.norm(shift_m)), axis=1).max() < 5e-5
        assert (np.abs(spline(times_s, 1)) <= iiwa.fastest_rad_s * 1.02).all()
        assert not move.speeds_rad_s[[0, -1]].any()
        np.testing.assert_allclose(iiwa.chain.flange_to_base(move.angles_rad[-1]), pose, atol=1e-7)
    assert 40 < made < 60


@pytest.mark.parametrize(
    ("start_rad", "shift_m", "duration_s", "reason"),
    [
        (HOME_RAD, (0.1, 0, 0), 0.1, "degrees a second"),
        (HOME_RAD, (0.6, 0, 0), 60, "singularity"),
        (HOME_RAD, (-0.35, 0, 0), 60, "lbr_A4 would reach its limit at -118"),
        ([0, 0.6, 0, -0.4, 0, 1, 0], (0.0115, 0, 0.0105), 60, "too near a singularity"),
        (HOME_RAD, (np.nan, 0, 0), 1, "not a usable number"),
        (HOME_RAD, (0, 0, 0), 0, "not a usable number"),
    ],
)
def test_a_move_past_a_limit_is_refused(iiwa, start_rad, shift_m, duration_s, reason):
    start_rad = np.array(start_rad, float)
    with pytest.raises(ArmRefused, match=reason):
        iiwa.chain.straight_move(start_rad, goal(iiwa, start_rad, shift_m), duration_s, iiwa.fastest_rad_s)


def test_an_arm_may_leave_a_limit_and_a_singularity(iiwa):
    for start_rad, change_rad in ([0, 0.6, 0, -2.09, 0, 1, 0], 0.1), ([0, 0.6, 0, -0.1, 0, 1, 0], -0.1):
        start_rad = np.array(start_rad)
        pose = iiwa.chain.flange_to_base(start_rad + np.eye(7)[3] * change_rad)
        move = iiwa.chain.straight_move(start_rad, pose, 5, iiwa.fastest_rad_s)
        assert move.angles_rad[-1, 3] == pytest.approx(start_rad[3] + change_rad, abs=1e-5)


def test_the_spare_joint_keeps_a_turning_wrist_from_its_limit(iiwa, monkeypatch):
    def wrist_after_turning_deg():
        angles_rad = HOME_RAD + np.radians([0, 0, 0, 0, 0, 0, 150])
        for _ in range(20):
            pose = goal(iiwa, angles_rad, turn_rad=np.radians([0, 0, -1]))
            angles_rad = iiwa.chain.straight_move(angles_rad, pose, 0.1, iiwa.fastest_rad_s).angles_rad[-1]
        return np.degrees(angles_rad[6])

    spared_deg = wrist_after_turning_deg()
    monkeypatch.setattr(chain_module, "_SPARED_WITHIN_RAD", 0)
    assert spared_deg < wrist_after_turning_deg() - 5


def test_the_elbow_does_not_wander_over_many_cycles(iiwa):
    angles_rad, corners = (
        HOME_RAD,
        [goal(iiwa, HOME_RAD, shift) for shift in [(0.03, 0, 0), (0, 0.03, -0.05), (0, 0, 0)]],
    )
    for pose in corners * 100:
        angles_rad = iiwa.chain.straight_move(angles_rad, pose, 1, iiwa.fastest_rad_s).angles_rad[-1]
    assert np.degrees(np.abs(angles_rad - HOME_RAD).max()) < 5


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("iiwa14.toml", "lbr_link_ee", "lbr_link_e", "Did you mean 'lbr_link_ee'"),
        ("iiwa14.toml", "lbr_link_ee", "lbr_link_4", "needs 6 or more"),
        (
            "iiwa14.toml",
            '"lbr_link_0"\nflange = "lbr_link_ee"',
            '"lbr_link_ee"\nflange = "lbr_link_0"',
            "does not carry",
        ),
        ("iiwa14.toml", "iiwa14.urdf", "absent.urdf", "Cannot read the arm"),
        ("iiwa14.toml", "/lbr/joint_states", "lbr/joint states", "no ROS name"),
        ("iiwa14.toml", '# joints = ["A1", ', "joints = [", "7 different names"),
        ("iiwa14.toml", '# joints = ["A1", "A2"', 'joints = ["lbr_A2", "lbr_A1"', "from the base outward"),
        ("iiwa14.toml", "# mode", "mod", "Did you mean 'mode'"),
        ("iiwa14.urdf", "</robot>", "", "whole URDF or MJCF"),
        ("iiwa14.urdf", "</robot>", '<x:arm xmlns:x="http://ros.org/wiki/xacro"/></robot>', "Expand them"),
        ("iiwa14.urdf", "0 0 0.42", "0 0 nan", "3 finite numbers"),
        ("iiwa14.urdf", '"lbr_A3" type="revolute"', '"lbr_A3" type="prismatic"', "no hinge"),
        ("iiwa14.urdf", ' velocity="1.30900"', "", "needs max_speeds_deg_s"),
        ("iiwa14.urdf", '<parent link="lbr_link_0"/>', '<parent link="lbr_link_3"/>', "does not carry"),
    ],
)
def test_a_faulty_file_is_refused_with_its_fix(edited, name, old, new, message):
    with pytest.raises(InputError, match=message):
        ArmFile.read(edited(name, old, new))


def test_files_from_windows_and_meshes_that_are_not_there_change_nothing(iiwa, edited):
    mesh = '<visual><geometry><mesh filename="package://lbr/absent.dae"/></geometry></visual>'
    path = edited("iiwa14.urdf", '<link name="lbr_link_1"/>', f'<link name="lbr_link_1">{mesh}</link>')
    for file in (path, path.with_name("iiwa14.urdf")):
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    np.testing.assert_array_equal(
        ArmFile.read(path).chain.flange_to_base(HOME_RAD), iiwa.chain.flange_to_base(HOME_RAD)
    )


def test_the_opening_is_that_between_the_simulated_grippers_pads(grasp):
    model, linkage = compile_model(grasp), Linkage(0.7929)
    for angle_rad in (0, 0.2, 0.4, 0.6, 0.79):
        joints = ["finger_joint", "right_outer_knuckle_joint", "left_inner_finger_joint", "right_inner_finger_joint"]
        data = posed(model, joints, angle_rad * np.array([1, 1, -1, -1]))
        left, right = data.geom_xpos[(model.geom_matid == model.material("pad").id)]
        assert linkage.opening_m(angle_rad) == pytest.approx(np.linalg.norm(left - right) - 2 * 0.003175, abs=0.0025)
        assert linkage.angle_rad(linkage.opening_m(angle_rad)) == pytest.approx(angle_rad)


@pytest.mark.parametrize(("stops_at_rad", "holds"), [(0.4, True), (0.7929, False), (0, False)])
def test_fingers_hold_once_they_stall_part_of_the_way(stops_at_rad, holds):
    fingers, times_s = Fingers(0.7929), np.arange(0, 2, 0.01)
    fingers.command(True, 0)
    for time_s, angle_rad in zip(times_s, np.clip(times_s - 0.3, 0, stops_at_rad), strict=True):
        fingers.see(angle_rad, time_s)
        assert not fingers.holding or time_s > 0.3 + stops_at_rad
    assert fingers.holding == holds


def test_a_peers_delay_shows_though_its_clock_is_set_differently():
    clock = PeerClock()
    assert clock.place_s(500 * 10**9, heard_s=20.0) == pytest.approx(20)
    assert clock.place_s(501 * 10**9, heard_s=21.4) == pytest.approx(21, abs=0.01)
    assert clock.stamp_ns(22) / 1e9 == pytest.approx(502, abs=0.01)
    assert clock.place_s(0, heard_s=23.0) == 23


def test_camera_sources():
    assert ImageTopics.parse("ros2:zivid") == ImageTopics("/color/image_color", "/depth/image", "/capture", False)
    assert ImageTopics.parse("ros2:a/b, /c,aligned") == ImageTopics("/a/b", "/c", None, True)
    for source in ("ros2:", "ros2:/a,/b,/c", "ros2:/a b", "ros2:/a,", "ros2:capture=/a"):
        with pytest.raises(InputError, match="Write"):
            ImageTopics.parse(source)


@pytest.mark.parametrize("name", ["scene", "grasp"])
def test_the_served_iiwa_reaches_the_whole_workspace_and_where_teaching_jogs(request, name):
    scene = request.getfixturevalue(name)
    arm, chain = RigArm(scene, 0), ArmFile.read(IIWA_14).chain
    work_m = np.append(scene.skill.resting_state().tip_m[:2], scene.skill.surface_m)
    for tip_m in [*product(*np.transpose(scene.skill.workspace_m())), *(work_m + 0.15 * np.eye(3))]:
        pose = arm.flange_to_base(np.array(tip_m))
        np.testing.assert_allclose(chain.flange_to_base(_reaching_rad(chain, np.zeros(7), pose)), pose, atol=1e-4)
