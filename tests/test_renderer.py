import os
import subprocess
import sys
from pathlib import Path

import cv2
import mujoco
import numpy as np
import pytest
from cuda_without_a_card import ZOO, layers, views_of
from opengl_reference import NO_OPENGL

from real2sim.sim.model import mjcf_with_camera
from real2sim.sim.render.layout import ALPHA, Views
from real2sim.sim.render.renderer import Renderer
from real2sim.sim.simulator import Simulator


def draw(model, qpos, width, height, intrinsics_px, looks=None):
    renderer, pictures = Renderer(model), layers(np.empty, len(qpos), height, width)
    renderer.render(views_of(model, qpos, intrinsics_px), looks or renderer.model_looks(len(qpos)), *pictures)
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
    assert_agrees_with_mujoco(
        ZOO.read_text(), [[0, 0], [0.8, 0.15], [-2, -0.1]], 320, 240, [300, 330, 159.5 - 17, 119.5 + 11]
    )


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


@pytest.mark.parametrize(("slices", "size_px"), [(320, 64), (64, 512)])
def test_a_finely_cut_ball_has_a_spheres_depth_and_no_cracks(slices, size_px):
    model = facing('<geom size=".4" pos="0 0 1"/>')
    model.vis.quality.numslices = model.vis.quality.numstacks = slices  # Up to 200,000 triangles.
    depth_m = draw(model, [[]], size_px, size_px, [size_px, size_px, size_px / 2, size_px / 2])[1][0]
    ray_squared = 1 + ((np.indices(depth_m.shape) / size_px - 0.5) ** 2).sum(axis=0)
    inside = (discriminant := 1 - ray_squared * (1 - 0.4**2)) > 0.02
    np.testing.assert_allclose(depth_m[inside], (1 - discriminant[inside] ** 0.5) / ray_squared[inside], atol=0.002)
    assert (depth_m[discriminant < 0] == 0).all()


@pytest.mark.parametrize("size", [(1, 1), (5, 3), (17, 30)])
def test_nothing_is_written_beyond_the_pictures(size):
    model = mujoco.MjModel.from_xml_path(str(ZOO))
    renderer, pictures = Renderer(model), layers(lambda shape, dtype: np.full(shape, 77, dtype), 3, *size)
    renderer.render(views_of(model, [[0, 0]], [20, 20, 0, 0]), renderer.model_looks(1), *(one[1:2] for one in pictures))
    assert all((one[[0, 2]] == 77).all() and (one[1] != 77).any() for one in pictures)


def test_a_body_whose_pose_is_not_a_number_is_left_out():
    model = mujoco.MjModel.from_xml_path(str(ZOO))
    renderer, views, pictures = (
        Renderer(model),
        views_of(model, [[0, 0]] * 2, [75, 75, 40, 30]),
        layers(np.empty, 2, 60, 80),
    )
    views.body_to_world[1, 1] = np.nan
    renderer.render(views, renderer.model_looks(2), *pictures)
    on_body = np.isin(pictures[2], np.flatnonzero(model.geom_bodyid == 1))
    assert on_body[0].any() and not on_body[1].any()
    np.testing.assert_array_equal(pictures[0][0][~on_body[0]], pictures[0][1][~on_body[0]])


def test_each_image_of_a_batch_has_its_own_look_and_is_the_same_alone():
    model, qpos = mujoco.MjModel.from_xml_string(ZOO.read_text()), np.random.default_rng(0).normal(0, 0.2, (5, 2))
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
