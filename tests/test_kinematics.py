import mujoco
import numpy as np
import pytest

from real2sim.kinematics.arm import Arm
from real2sim.kinematics.tree import Tree
from real2sim.sim.model import body_poses, compile_model

ODD_TREE = """
<mujoco><worldbody>
  <body pos="1 2 3" euler="10 20 30"><joint axis="1 2 0" pos="0.1 0 0.3" ref="20"/><joint type="slide" axis="0 1 1"/>
    <geom size="1"/><body pos="0 0.5 0" euler="0 50 0"><joint pos="0 0.2 0"/><geom size="1"/></body></body>
  <body><freejoint/><geom size="1"/><body pos="1 0 0"/></body>
</worldbody></mujoco>"""


def mujoco_poses(model, qpos):
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    return body_poses(data)


@pytest.fixture(scope="module")
def iiwa(grasp):
    model = compile_model(grasp)
    return model, Arm(model, model.body("tool").id)


def test_forward_kinematics_agrees_with_mujoco(iiwa):
    for model in (mujoco.MjModel.from_xml_string(ODD_TREE), iiwa[0]):
        for qpos in np.random.default_rng(0).normal(size=(5, model.nq)):
            mujoco.mj_normalizeQuat(model, qpos)
            np.testing.assert_allclose(
                Tree.of(model).body_to_world(qpos[None])[0], mujoco_poses(model, qpos), atol=1e-9
            )


def test_the_arm_has_the_lengths_and_limits_of_the_iiwa_14(iiwa):
    model, arm = iiwa
    poses = mujoco_poses(model, model.qpos0)
    heights_m = [poses[model.body(name).id, 2, 3] for name in ("base", "link_2", "link_4", "link_6", "right_hand")]
    np.testing.assert_allclose(np.diff(heights_m), [0.36, 0.42, 0.40, 0.126], atol=1e-5)
    np.testing.assert_allclose(np.degrees(arm.limits_rad[:, 1]), [170, 120, 170, 120, 170, 120, 175], atol=0.01)


def test_inverse_kinematics_reaches_what_can_be_reached_and_keeps_the_limits(iiwa, grasp):
    (model, arm), home_rad = iiwa, np.array(grasp.skill.arm_home_rad)

    def tool(angles_rad):
        qpos = model.qpos0.copy()
        qpos[arm.addresses] = angles_rad
        return mujoco_poses(model, qpos)[model.body("tool").id]

    goals = np.array([tool(angles) for angles in home_rad + np.random.default_rng(0).uniform(-0.6, 0.6, (50, 7))])
    goals[0, :3, 3] = 2, 0, 1
    angles_rad, reached = arm.solve(goals, home_rad)
    assert reached.tolist() == [False] + [True] * 49
    assert (np.abs(angles_rad) <= arm.limits_rad[:, 1]).all()
    np.testing.assert_allclose([tool(angles) for angles in angles_rad[1:]], goals[1:], atol=2e-4)
