"""The grasp scene's physics, pictures and rewards."""

import gymnasium
import mujoco
import numpy as np
import pytest
import torch
from conftest import SCENES, run
from gymnasium.utils.env_checker import check_env

from real2sim.core.devices import Command, RobotState
from real2sim.core.errors import InputError
from real2sim.core.scene import Part, Scene
from real2sim.evaluation.blind import blind_controller
from real2sim.models.holes import fill_holes, without_holes
from real2sim.models.tensors import decode, encode
from real2sim.rig.cell import Rig
from real2sim.sim.depth_sensor import measured
from real2sim.sim.grasp_model import physics_models
from real2sim.sim.scenes import load_scene
from real2sim.sim.simulator import Simulator


def edited(tmp_path, old, new):
    text = (SCENES / "grasp.toml").read_text().replace('mjcf = "table.xml"', 'based_on = "grasp"')
    assert old in text
    (tmp_path / "cell.toml").write_text(text.replace(old, new))
    return load_scene(tmp_path / "cell.toml")


def at_the_cube(scene, count=8, aside_m=0.0):
    """Open fingers round a cube that lies square to them."""
    simulator = Simulator(scene, [2] * count, seed=0)
    poses = np.tile([0.65 + aside_m, 0, 0.921, 0.65, 0, 0.92, 0.085, 0, 0, 1], (count, 1))
    simulator.world.pose(poses)
    return simulator


def repeat(simulator, action, steps):
    return [simulator.step(np.tile(action, (len(simulator.steps), 1))) for _ in range(steps)]


def test_the_camera_is_the_published_one_and_the_rgb_scene_differs_only_in_depth(grasp):
    pose = grasp.camera.camera_to_body()
    assert pose[:3, 3].tolist() == [1.45, 0, 1.65]
    assert np.degrees(np.arcsin(-pose[2, 2])) == pytest.approx(35.5, abs=0.01)
    assert np.degrees(2 * np.arctan(50 / grasp.camera.focal_px[1])) == pytest.approx(29.4, abs=0.01)
    assert load_scene("grasp-rgb").differences(grasp) == ["image"]
    assert Scene.model_validate_json(grasp.model_dump_json()) == grasp


def test_every_cube_position_is_wholly_in_view_under_every_camera_error(grasp):
    simulator, parts = Simulator(grasp, [4] * 600, seed=0), np.empty((600, 100, 100), np.int32)
    assert np.ptp(simulator.world.object_m, axis=0)[:2] == pytest.approx([0.1, 0.3], abs=0.005)
    assert np.ptp(simulator.world.object_yaw_rad) > 6
    simulator.world.object_m[:400, :2] = [[0.6, -0.15], [0.6, 0.15], [0.7, -0.15], [0.7, 0.15]] * 100
    simulator.render(parts=parts)
    cube = parts == Part.TARGET
    assert cube.sum(axis=(1, 2)).min() > 35
    assert not cube[:, [0, -1]].any()
    assert not cube[:, :, [0, -1]].any()


def test_the_drawn_pads_are_where_the_simulated_ones_are(grasp):
    world = Simulator(grasp, [2] * 50, seed=0).world
    world.pose(world.likely_poses(np.random.default_rng(0), 50))
    poses, state = world.body_to_world(slice(None)), world.robot_state()
    np.testing.assert_allclose(poses[:, world.model.body("tool").id], poses[:, world.model.body("hand").id], atol=2e-4)
    face = np.array([0, -0.0220203 - 0.003175, 0.03242, 1])
    left_m, right_m = (poses[:, world.model.body(f"{side}_inner_finger").id] @ face for side in ("left", "right"))
    np.testing.assert_allclose(np.abs(left_m - right_m)[:, 1], state.opening_m, atol=0.002)


def test_only_friction_holds_the_cube(grasp):
    simulator = at_the_cube(grasp)
    assert (simulator.world.physics.model.eq_type == mujoco.mjtEq.mjEQ_JOINT).all()
    repeat(simulator, [0, 0, 0, 1], 5)
    assert simulator.world.robot_state().opening_m == pytest.approx(0.04, abs=0.002)
    assert repeat(simulator, [0, 0, 0.7, 1], 4)[-1].clean.all()
    repeat(simulator, [0, 0, 0, -1], 6)
    assert simulator.world.object_m[:, 2] == pytest.approx(0.92, abs=0.002)

    slippery = at_the_cube(grasp.model_copy(update={"mjcf": grasp.mjcf.replace('friction="0.', 'friction="0.000')}))
    repeat(slippery, [0, 0, 0, 1], 5)
    assert not any(outcome.success.any() for outcome in repeat(slippery, [0, 0, 0.7, 1], 6))


def test_closing_on_nothing_is_no_grip_and_a_thrown_cube_no_success(grasp):
    simulator = at_the_cube(grasp, aside_m=0.04)
    for _ in range(8):
        repeat(simulator, [0, 0, 0, 1], 1)
        assert not simulator.world.robot_state().holding.any()
    simulator.world.object_m[:, 2] += 0.3
    assert not repeat(simulator, [0, 0, 0, 1], 1)[0].success.any()


def test_the_three_rewards_add_up_and_finishing_beats_dawdling(grasp):
    simulator = at_the_cube(grasp, 1)
    assert repeat(simulator, [0, 0, 0, -1], 1)[0].reward == pytest.approx(0.5, abs=0.02)
    assert repeat(simulator, [0, 0, 0, 1], 5)[-1].reward == pytest.approx(0.75, abs=0.02)
    repeat(simulator, [0, 0, 0.5, 1], 2)
    assert repeat(simulator, [0, 0, 0, 1], 1)[0].reward == pytest.approx(3, abs=0.03)
    last = repeat(simulator, [0, 0, 1, 1], 2)[-1]
    assert last.success
    assert last.reward == pytest.approx(3 * (1 + 50 - 11), rel=0.02)


def test_a_step_is_up_to_5_cm_and_the_fingers_are_kept_off_the_table(grasp):
    simulator = at_the_cube(grasp, 1, aside_m=-0.08)
    repeat(simulator, [0, 3, 0.4, -1], 1)
    repeat(simulator, [0, 0, 0, -1], 3)
    np.testing.assert_allclose(simulator.world.tip_m[0], [0.57, 0.05, 0.941], atol=0.001)
    repeat(simulator, [0, 0, -0.2, -1], 10)
    assert 0.915 < simulator.world.tip_m[0, 2] < 0.919


@pytest.mark.parametrize(
    ("task", "objects", "least"),
    [(1, "task", 1), (2, "task", 1), (4, "task", 0.99), (4, "practice", 0.9), (4, "unseen", 0.9)],
)
def test_the_teacher_lifts_every_kind_of_object(grasp, task, objects, least):
    simulator = Simulator(grasp.with_objects(objects), [task] * 100, seed=0)
    assert run(simulator, simulator.coach.teacher_actions)[0].mean() >= least


def test_grabbing_blindly_mostly_fails(grasp):
    simulator, blind = Simulator(grasp, [2] * 200, seed=0), blind_controller(grasp, 200)
    assert 0.1 < run(simulator, lambda: blind(simulator.world.robot_state()))[0].mean() < 0.5


def test_training_never_meets_the_unseen_shapes(grasp):
    world = Simulator(grasp.with_objects("training"), [2] * 500, seed=0).world
    drawn = np.array(world.names)[world.physics.family]
    assert set(drawn) == {*grasp.skill.objects, *grasp.skill.practice_objects}
    assert not set(drawn) & set(grasp.skill.unseen_objects)
    assert np.isin(drawn, grasp.skill.objects).mean() > 0.45


def test_an_episode_does_not_depend_on_the_others_in_its_batch(grasp):
    scene = grasp.with_objects("practice")
    batch, alone = Simulator(scene, [2] * 12, seed=0), Simulator(scene, [2], seed=0)
    poses = batch.world.likely_poses(np.random.default_rng(0), 12)
    batch.world.pose(poses)
    repeat(batch, [0.1, 0, -0.3, 1], 5)
    for pose, expected in zip(poses, batch.world.physics.state, strict=True):
        alone.world.pose(pose[None])
        repeat(alone, [0.1, 0, -0.3, 1], 5)
        np.testing.assert_array_equal(alone.world.physics.state[0], expected)


def test_dynamics_vary_as_in_the_thesis_and_only_in_the_imperfect_tasks(grasp):
    nominal, *others = physics_models(grasp, ["cube_40"])[0]
    for field, most in (("geom_friction", 0.1), ("geom_solref", 0.1), ("actuator_gainprm", 0.1)):
        ratios = [getattr(model, field)[-1, 0] / getattr(nominal, field)[-1, 0] - 1 for model in others]
        assert most / 2 < np.abs(ratios).max() <= most
    for field, most in (("dof_frictionloss", 0.05), ("dof_damping", 0.01), ("dof_armature", 0.01)):
        assert most / 2 < max(getattr(model, field)[0] - getattr(nominal, field)[0] for model in others) <= most

    simulator = Simulator(grasp, [2] * 50 + [4] * 50, seed=0)
    start_m = simulator.world.tip_m[:, 0].copy()
    first_m, total_m = [], []
    for moved, action in ((first_m, [0.4, 0, 0, -1]), *[(total_m, [0, 0, 0, -1])] * 8):
        repeat(simulator, action, 1)
        moved[:] = simulator.world.target_m[:, 0] - start_m
    np.testing.assert_allclose(first_m[:50], 0.02)
    assert 0.017 <= min(total_m[50:]) < 0.018 < 0.022 < max(total_m[50:]) <= 0.023
    assert np.divide(first_m, total_m)[50:].min() < 0.55


def test_turning_is_an_option_that_keeps_the_joint_limits(tmp_path):
    scene = edited(tmp_path, "lift_m = ", "turn_deg = 15\nlift_m = ")
    simulator = Simulator(scene, [2] * 60, seed=0)
    assert run(simulator, simulator.coach.teacher_actions)[0].all()
    # Squared up, the fingers hold the cube by its faces and not by its edges.
    assert simulator.world.robot_state().opening_m.max() < 0.045
    simulator.reset(np.arange(60))
    repeat(simulator, [0, 1, 0, -1, 1], 12)
    drawing, hands = simulator.world.drawing, simulator.world.physics.qpos
    assert np.degrees(hands[:, 3]) == pytest.approx(50, abs=0.1)
    assert drawing.joint_angles_rad(drawing.arm, hands)[1].all()
    turned = RobotState(np.array([0.65, 0, 1]), np.zeros(3), yaw_rad=np.radians(48))
    assert scene.skill.allowed(Command(np.zeros(3), 0.2), turned).turn_rad == pytest.approx(np.radians(2))

    stiff_wrist = {"iiwa14.xml": scene.files["iiwa14.xml"].replace(b"-3.05433 3.05433", b"-0.1 0.1")}
    with pytest.raises(InputError, match="joint limits"):
        Simulator(scene.model_copy(update={"files": stiff_wrist}), [2])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"cube_42"', '"cube_43"', "body named 'cube_43'"),
        ('"cube_42"', '"jar"', "take it out of unseen_objects"),
        ("[0.7, 0.15]", "[0.95, 0.15]", "cannot point down"),
        ("tallest_m = 0.06", "tallest_m = 0.03", "Raise grasp.tallest_m"),
        ("[0.10, 0.18]", "[0.05, 0.18]", "start_height_m"),
        ('based_on = "grasp"', 'based_on = "grip"', "no built-in scene"),
        ('based_on = "grasp"', 'based_on = "insertion"', "exactly one"),
    ],
)
def test_a_faulty_grasp_scene_names_its_fault(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        Simulator(edited(tmp_path, old, new), [2])


def test_simulated_depth_has_holes_shadows_and_noise_and_fills_back_to_the_truth(grasp):
    exact_m = np.full((200, 100, 100), 1.3, np.float32)
    exact_m[:, :, 45:55] = 1.0
    read_m = measured(exact_m, np.random.default_rng(0), grasp)
    lost = (read_m == 0).mean(axis=(0, 1))
    assert 0.002 < lost[:35].mean() < 0.03
    assert min(lost[42], lost[56]) > 0.15  # A shadow on either side, as the projector's place varies.
    errors_m = without_holes({"depth_m": read_m})["depth_m"] - exact_m
    assert 0.002 < errors_m[:, :, :30].std() < 0.007
    assert abs(errors_m[:, :, :30].mean()) < 0.001


def test_a_shadow_is_as_wide_as_the_disparity_and_may_reach_the_border(grasp):
    exact_m = np.full((200, 100, 100), 2.0, np.float32)
    exact_m[:, :, 2:20] = exact_m[:, :, 70:98] = 0.5
    always_lost = (measured(exact_m, np.random.default_rng(0), grasp) == 0).all(axis=1)
    assert not always_lost[:, 3:19].any() and not always_lost[:, 71:97].any()
    assert always_lost[:, [0, 23, 66, 99]].mean(axis=0).min() > 0.35
    widest_px = 0.117 * 190.6 * (1 / 0.5 - 1 / 2)  # The baseline is at most a tenth of the 1.17 m to the table.
    assert always_lost[:, 20:70].sum(axis=1).max() == pytest.approx(widest_px, abs=2)


@pytest.mark.parametrize("size_px", [(100, 100), (49, 67), (1, 5)])
def test_a_batch_is_filled_as_a_live_frame_is(size_px):
    rng = np.random.default_rng(0)
    depth_m = rng.uniform(0.5, 2, (6, *size_px)).astype(np.float32)
    depth_m *= rng.random(depth_m.shape) >= np.array([0, 0.05, 0.05, 0.6, 0.999, 1])[:, None, None]
    depth_m[2, size_px[0] // 3 :, size_px[1] // 2 :] = 0
    live_m = torch.from_numpy(depth_m)[:, None]
    expected_m = fill_holes(live_m, live_m.sign())[:, 0]
    np.testing.assert_allclose(without_holes({"depth_m": depth_m})["depth_m"], expected_m, atol=1e-5)


def test_depth_reaches_the_networks_far_finer_than_8_bits(grasp):
    images = Simulator(grasp, [2] * 4, seed=0).render()
    for dtype, most_m in ((torch.float32, 1e-6), (torch.bfloat16, 0.0012)):
        back_m = decode(encode(images, grasp.image, dtype), grasp.image)["depth_m"]
        assert np.abs(back_m - images["depth_m"].clip(*grasp.image.depth_range_m)).max() <= most_m


def test_recording_on_the_rig_touches_nothing_and_meets_many_places(grasp):
    rig, rng, frames = Rig(grasp.with_objects("practice"), 3), np.random.default_rng(0), 0
    for _ in range(100):
        rig.reset()
        while not grasp.skill.survey_is_done(state := rig.state()):
            rig.move(grasp.skill.command(grasp.skill.survey_action(state, rng)))
            assert not rig.world.force_n.any()
            frames += 1
    assert 200 < frames < 600


@pytest.mark.parametrize("scene", ["grasp", "grasp-rgb"])
def test_the_gymnasium_environment_passes_its_checker(scene):
    env = gymnasium.make("real2sim.sim:real2sim/Grasp-v0", scene=scene, task=4)
    check_env(env.unwrapped)
    assert set(env.reset(seed=0)[0]) == {"rgb", "robot"} | ({"depth_m"} if scene == "grasp" else set())
