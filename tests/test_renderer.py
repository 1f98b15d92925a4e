import os
import subprocess
import sys
from pathlib import Path

import cv2
import mujoco
import numpy as np
import pytest
from opengl_reference import NO_OPENGL

from real2sim.sim.model import body_poses, mjcf_with_camera
from real2sim.sim.render.layout import ALPHA, Views
from real2sim.sim.render.renderer import Renderer
from real2sim.sim.simulator import Simulator

# Every kind of geom, texture and light, with a near plane that cuts one box open and a far plane that cuts the floor.
ZOO = """
<mujoco>
  <statistic extent="1"/><visual><map znear="0.35" zfar="2.2" haze="0"/></visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1=".2 .4 .9" rgb2="1 .9 .7" width="64" height="384"/>
    <texture name="squares" type="2d" builtin="checker" rgb1="1 1 1" rgb2=".3 .2 .2" width="128" height="128"/>
    <texture name="faces" type="cube" builtin="checker" rgb1="1 .9 .2" rgb2=".2 .4 1" width="128" height="768"/>
    <texture name="ramp" type="cube" builtin="gradient" rgb1="1 .1 .1" rgb2=".1 1 .1" width="64" height="384"/>
    <material name="floor" texture="squares" texrepeat="3 2" texuniform="true" specular="0"/>
    <material name="tiles" texture="squares" texrepeat="2 1" specular="0"/>
    <material name="mapped" texture="squares" specular="0"/>
    <material name="dice" texture="faces" specular="0"/>
    <material name="ramp" texture="ramp" specular="0"/>
    <material name="glow" rgba=".2 .8 .3 1" emission=".4" specular=".8" shininess=".2"/>
    <mesh name="ring" builtin="supertorus" params="16 .35 1 1" scale=".08 .08 .08"/>
    <mesh name="tent" vertex="0 0 0 .2 0 0 0 .2 0 0 0 .2" face="0 2 1 0 1 3 0 3 2 1 2 3" texcoord="0 0 1 0 0 1 1 1"/>
    <hfield name="hills" nrow="3" ncol="3" size=".1 .1 .04 .01" elevation="0 0 0 0 1 0 0 0 0"/>
  </asset>
  <worldbody>
    <light directional="true" dir=".3 .4 -1" diffuse=".3 .3 .2"/>
    <light pos="0 -.5 3" dir="0 .1 -1" cutoff="80" exponent="2" attenuation="1 .1 0" diffuse=".2 .2 .4"/>
    <camera pos="0 -1 .45" xyaxes="1 .05 .04 0 .3 1" resolution="320 240" sensorsize="3.2 2.4"
            focalpixel="300 330" principalpixel="17 -11"/>
    <geom type="plane" size="3 3 .1" material="floor"/>
    <geom type="box" size=".06 .08 .05" pos="-.3 0 .1" euler="10 20 30" material="dice"/>
    <geom type="box" size=".08 .06 .01" pos=".05 -.3 .06" euler="10 0 20" material="tiles"/>
    <geom type="box" size=".02 .1 .02" pos="-.13 -.62 .27" rgba=".9 .5 .1 1"/>
    <geom type="sphere" size=".08" pos="-.1 0 .1" material="glow"/>
    <geom type="ellipsoid" size=".05 .08 .11" pos=".1 .2 .3" euler="30 0 40" material="ramp"/>
    <geom type="cylinder" size=".05 .08" pos=".3 .1 .1" euler="40 10 0" rgba=".8 .2 .2 1"/>
    <geom type="mesh" mesh="tent" pos="-.2 .5 .35" euler="0 0 -130" material="mapped"/>
    <geom type="hfield" hfield="hills" pos=".3 -.2 .012"/>
    <geom type="sphere" size=".3" group="3"/>
    <geom type="sphere" size=".3" rgba="1 1 1 0"/>
    <body pos="0 0 .3">
      <joint type="hinge" axis="1 1 0"/><joint type="slide" axis="1 0 0"/>
      <geom type="capsule" size=".03 .07" rgba=".2 .3 .9 1"/>
      <geom type="mesh" mesh="ring" pos="-.2 0 0" euler="60 0 0" rgba=".9 .9 .2 1"/>
    </body>
  </worldbody>
</mujoco>"""


def draw(model, qpos, width, height, intrinsics_px, looks=None):
    renderer, data, poses, cameras = Renderer(model), mujoco.MjData(model), [], []
    for data.qpos in qpos:
        mujoco.mj_forward(model, data)
        poses.append(body_poses(data))
        cameras.append(np.eye(4))
        cameras[-1][:3] = np.c_[data.cam_xmat[0].reshape(3, 3) * [1, -1, -1], data.cam_xpos[0]]
    shape = len(qpos), height, width
    pictures = np.empty((*shape, 3), np.uint8), np.empty(shape, np.float32), np.empty(shape, np.int32)
    views = Views(np.array(poses), np.array(cameras), np.tile(np.array(intrinsics_px, float), (len(qpos), 1)))
    renderer.render(views, looks or renderer.model_looks(len(qpos)), *pictures)
    return pictures


def assert_agrees_with_mujoco(mjcf, qpos, width, height, intrinsics_px):
    Path("model.xml").write_text(mjcf)
    np.save("qpos.npy", qpos)
    script = Path(__file__).with_name("opengl_reference.py")
    command = [sys.executable, script, "model.xml", "qpos.npy", str(width), str(height), "theirs.npz"]
    code = subprocess.run(command, env={"MUJOCO_GL": "osmesa"} | os.environ, check=False).returncode
    if code == NO_OPENGL and not os.environ.get("CI"):
        pytest.skip("no OpenGL: install OSMesa, or set MUJOCO_GL")
    assert code == 0
    theirs = np.load("theirs.npz")
    rgb, depth_m, geom = draw(mujoco.MjModel.from_xml_string(mjcf), qpos, width, height, intrinsics_px)
    for index, their_geom in enumerate(theirs["geom"]):
        assert (geom[index] == their_geom).mean() >= 0.99
        # An edge is where the geom changes, or where one geom hides part of itself.
        spans = (
            cv2.morphologyEx(np.float32(x), cv2.MORPH_GRADIENT, np.ones((3, 3)))
            for x in (their_geom, theirs["depth_m"][index])
        )
        inside = (next(spans) == 0) & (next(spans) < 0.04 * theirs["depth_m"][index]) & (their_geom >= 0)
        assert inside.mean() > 0.25
        assert np.abs(depth_m[index] - theirs["depth_m"][index])[inside].max() < 0.001
        colour_error = np.abs(rgb[index].astype(int) - theirs["rgb"][index]).max(axis=2)
        for label in np.unique(their_geom):
            if (their_geom == label).sum() > 100:
                assert np.median(colour_error[their_geom == label]) <= 6, f"geom {label}"


def test_the_arm_and_the_cube_agree_with_mujoco(grasp):
    world = Simulator(grasp, [2] * 4, seed=0).world
    world.pose(world.likely_poses(np.random.default_rng(0), 4))
    qpos = world.drawing.qpos(world.physics.qpos, world.physics.family)
    assert_agrees_with_mujoco(mjcf_with_camera(grasp), qpos, 100, 100, grasp.camera.intrinsics_px(grasp.image))


def test_gearbox_agrees_with_mujoco(scene):
    tips_m = scene.skill.random_starts_m(np.random.default_rng(0), 6) - [0, 0, 0.009]
    assert_agrees_with_mujoco(mjcf_with_camera(scene), tips_m, 128, 128, scene.camera.intrinsics_px(scene.image))


def test_every_geom_texture_and_light_agrees_with_mujoco():
    # MuJoCo's principal point is an offset from the middle, against the image's axes.
    assert_agrees_with_mujoco(ZOO, [[0, 0], [0.8, 0.15], [-2, -0.1]], 320, 240, [300, 330, 159.5 - 17, 119.5 + 11])


def facing(geoms):
    return mujoco.MjModel.from_xml_string(
        f'<mujoco><statistic extent="1"/><worldbody><camera xyaxes="1 0 0 0 -1 0"/>{geoms}</worldbody></mujoco>'
    )


@pytest.mark.parametrize("size", [(64, 64), (33, 47), (1, 1), (200, 7)])
def test_a_wall_at_half_a_metre_has_that_depth_and_no_cracks(size):
    model = facing('<geom type="box" size="5 5 .1" pos="0 0 .6"/>')
    _, depth_m, geom = draw(model, [[]], *size, [50, 50, (size[0] - 1) / 2, (size[1] - 1) / 2])
    assert (geom == 0).all()
    np.testing.assert_allclose(depth_m, 0.5, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_ball_lands_where_opencv_projects_it(seed):
    rng = np.random.default_rng(seed)
    centre_m, (fx, fy), (cx, cy) = (
        rng.uniform([-0.1, -0.1, 1], [0.1, 0.1, 1.5]),
        rng.uniform(200, 300, 2),
        rng.uniform(50, 70, 2),
    )
    model = facing('<geom size=".04" pos="{} {} {}"/>'.format(*centre_m))
    _, depth_m, geom = draw(model, [[]], 128, 120, [fx, fy, cx, cy])
    matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    expected_px = cv2.projectPoints(centre_m, np.zeros(3), np.zeros(3), matrix, None)[0].ravel()
    np.testing.assert_allclose(np.argwhere(geom[0] == 0).mean(axis=0)[::-1], expected_px, atol=0.25)
    assert (depth_m[geom < 0] == 0).all()


def test_each_image_of_a_batch_has_its_own_look_and_is_the_same_alone():
    model, qpos = mujoco.MjModel.from_xml_string(ZOO), np.random.default_rng(0).normal(0, 0.2, (5, 2))
    looks = Renderer(model).model_looks(5)
    looks.surfaces[3, :, ALPHA] = 0
    rgb, _, geom = draw(model, qpos, 80, 60, [75, 75, 40, 30], looks)
    assert (geom[3] == -1).all()
    for index in (0, 4):
        np.testing.assert_array_equal(rgb[index], draw(model, qpos[index, None], 80, 60, [75, 75, 40, 30])[0][0])


def test_an_array_of_the_wrong_shape_is_refused():
    renderer = Renderer(facing('<geom size="1"/>'))
    views = Views(np.eye(4)[None, None], np.eye(4)[None], np.ones((1, 4)))
    with pytest.raises(ValueError, match="must have the shape"):
        renderer.render(
            views, renderer.model_looks(1), np.empty((1, 8, 8, 3), np.uint8), np.empty((1, 4, 4), np.float32)
        )
