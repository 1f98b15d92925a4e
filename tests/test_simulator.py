import gymnasium
import numpy as np
import pytest
from conftest import run
from gymnasium.utils.env_checker import check_env
from scipy.spatial.transform import Rotation

from real2sim.core.camera import random_mount_errors, rigid_transforms
from real2sim.core.errors import InputError
from real2sim.core.scene import Part
from real2sim.evaluation.blind import blind_controller
from real2sim.sim.scenes import load_scene
from real2sim.sim.simulator import Simulator


def place(simulator, tips_m):
    simulator.world.place(np.arange(len(tips_m)), tips_m, simulator.rng)


def drop(scene, offset_m, count=48):
    rng, simulator = np.random.default_rng(0), Simulator(scene, [2] * count, seed=0)
    angles = rng.uniform(0, 2 * np.pi, count)
    place(simulator, np.c_[offset_m * np.cos(angles), offset_m * np.sin(angles), rng.uniform(0.003, 0.006, count)])
    return simulator, *run(simulator, lambda: np.zeros((count, 2)))


def test_a_bolt_within_the_clearance_goes_in_clean(scene):
    assert drop(scene, 0.00048)[2].all()


def test_a_bolt_just_outside_the_clearance_is_never_clean(scene):
    assert not drop(scene, 0.00053)[2].any()


@pytest.mark.parametrize("offset_m", [0.0007, 0.0015, 0.009])
def test_nothing_guides_a_bolt_that_misses(scene, offset_m):
    simulator, success, _ = drop(scene, offset_m)
    assert not success.any()
    assert simulator.world.tip_m[:, 2].min() > -0.0002
    # At rest the surface carries the wrist's spring: 1500 N/m over its travel.
    np.testing.assert_allclose(np.median(simulator.world.force_n[:, 2]), 1500 * scene.skill.wrist_travel_m, rtol=0.05)


def test_going_down_beside_the_hole_is_no_success(scene):
    simulator = Simulator(scene, [2], seed=0)
    place(simulator, np.array([[0.019, -0.0128, -0.006]]))
    assert not simulator.world.succeeded.any()


def test_an_action_is_a_sideways_displacement_and_the_descent_is_constant(scene):
    simulator = Simulator(scene, [2], seed=0)
    place(simulator, np.array([[-0.005, 0.005, 0.04]]))
    for _ in range(4):
        before_m = simulator.world.tip_m[0].copy()
        simulator.step(np.array([[7, -0.4]]))
    np.testing.assert_allclose(simulator.world.tip_m[0] - before_m, [0.0025, -0.001, -0.0015], atol=2e-5)


@pytest.mark.parametrize("task", [1, 2, 3, 4])
def test_the_teacher_always_inserts_clean(scene, task):
    simulator = Simulator(scene, [task] * 100, seed=0)
    assert run(simulator, simulator.coach.teacher_actions)[1].all()


def test_a_blind_spiral_scores_30_percent_or_less(scene):
    simulator, spiral = Simulator(scene, [2] * 500, seed=0), blind_controller(scene, 500)
    assert 0.1 < run(simulator, lambda: spiral(simulator.world.robot_state()))[0].mean() <= 0.3


def test_starts_fill_the_cylinder_and_task_1_has_one_start_and_a_fence(scene):
    simulator = Simulator(scene, [1] * 4 + [2] * 1000, seed=0)
    fixed_m, random_m = np.split(simulator.world.tip_m.copy(), [4])
    radii_m = np.linalg.norm(random_m[:, :2], axis=1)
    assert 0.0099 < radii_m.max() <= 0.010
    assert np.mean(radii_m < 0.005) == pytest.approx(0.25, abs=0.04)
    assert np.ptp(random_m[:, 2]) == pytest.approx(0.03, abs=0.0005)
    assert (fixed_m == fixed_m[0]).all()
    for _ in range(5):
        simulator.step(np.ones((1004, 2)))
    assert simulator.world.tip_m[:4, :2].max() < 0.0061 < simulator.world.tip_m[4:, :2].max()


def test_tasks_differ_in_what_they_randomize(scene):
    def colours(task):
        simulator, parts = Simulator(scene, [task] * 16, seed=0), np.empty((16, 128, 128), np.int32)
        place(simulator, np.tile([0, -0.008, 0.02], (16, 1)))
        rgb = simulator.render(parts=parts)["rgb"]
        spreads = {
            part: np.std([x[mask == part].mean(axis=0) for x, mask in zip(rgb, parts, strict=True)], axis=0).mean()
            for part in (Part.BACKGROUND, Part.FIXTURE, Part.HELD)
        }
        tilt = simulator.views().camera_to_world[:, :3, :3].std(axis=0).max()
        return {part for part, spread in spreads.items() if spread > 8}, (parts == Part.COVER).any(), tilt > 1e-9

    assert colours(1) == (set(), True, False)
    assert colours(2) == (set(), False, False)
    assert colours(3) == ({Part.FIXTURE}, False, False)
    assert colours(4) == ({Part.BACKGROUND, Part.FIXTURE, Part.HELD}, False, True)


def test_the_invisible_shell_is_solid(scene):
    simulator = Simulator(scene, [2], seed=0)
    place(simulator, np.array([[0, -0.019, 0.015]]))
    run(simulator, lambda: np.zeros((1, 2)))
    assert simulator.world.tip_m[0, 2] == pytest.approx(0.010, abs=0.0002)


def test_the_bolt_sits_differently_in_each_episode_and_the_hole_is_in_the_picture(scene):
    simulator, parts = Simulator(scene, [2] * 200, seed=0), np.empty((200, 128, 128), np.int32)
    simulator.render(parts=parts)
    assert len({mask.tobytes() for mask in parts == Part.HELD}) > 190
    assert not (parts[:, [0, -1]] == Part.TARGET).any()
    assert not (parts[:, :, [0, -1]] == Part.TARGET).any()


@pytest.mark.parametrize("task", [1, 4])
def test_the_gymnasium_environment_passes_its_checker(task):
    check_env(gymnasium.make("real2sim.sim:real2sim/Insertion-v0", task=task).unwrapped)


def test_an_rgbd_scene_observes_metric_depth(edited_scene):
    env = gymnasium.make(
        "real2sim/Insertion-v0", scene=edited_scene("height = 128", "height = 96\ndepth_range_m = [0.02, 0.15]")
    )
    check_env(env.unwrapped)
    observation, _ = env.reset(seed=0)
    assert observation["rgb"].shape == (96, 128, 3)
    assert 0.068 < np.median(observation["depth_m"]) < 0.14


def test_rigid_transforms_agree_with_scipy_and_mount_errors_keep_their_limits():
    turns = np.vstack([np.zeros(3), np.random.default_rng(0).normal(size=(20, 3))])
    np.testing.assert_allclose(
        rigid_transforms(turns, turns)[:, :3, :3], Rotation.from_rotvec(turns).as_matrix(), atol=1e-12
    )
    errors = random_mount_errors(np.random.default_rng(0), 500, 0.001, 1)
    assert 0.98 < np.degrees(Rotation.from_matrix(errors[:, :3, :3]).magnitude()).max() <= 1
    assert 0.00098 < np.linalg.norm(errors[:, :3, 3], axis=1).max() <= 0.001


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("step_limit", "step_limt", "step_limt"),
        ("step_m = 0.0025", "step_m = -1", "insertion.step_m"),
        ("step_m = 0.0025", "step_m = nan", "insertion.step_m"),
        ("[0.010, 0.040]", "[0.040, 0.010]", "lowest, highest"),
        ("gearbox.xml", "absent.xml", "absent.xml"),
        ("[camera]", "[camera", "line"),
        ('"bore"', '"boar"', "material named 'boar'"),
        ('"hand"', '"foot"', "body named 'foot'"),
    ],
)
def test_a_faulty_scene_file_names_its_fault(edited_scene, old, new, message):
    with pytest.raises(InputError, match=message):
        Simulator(load_scene(edited_scene(old, new)), [2])


def test_a_scene_that_a_checkpoint_could_not_hold_is_refused(scene):
    mjcf = scene.mjcf.replace("<asset>", '<asset><mesh name="part" file="part.stl"/>')
    with pytest.raises(InputError, match=r"does not hold the file part\.stl"):
        Simulator(scene.model_copy(update={"mjcf": mjcf}), [2])


def test_a_yielding_peg_lands_and_presses_with_under_half_the_force(scene, edited_scene):
    yielding = load_scene(edited_scene("step_m = 0.0025", "step_m = 0.0025\nyields = true"))
    peaks_n = []
    for cell in (scene, yielding):
        simulator = Simulator(cell, [2] * 8, seed=0)
        simulator.world.place(np.arange(8), np.tile([0.003, 0, 0.01], (8, 1)), simulator.rng)
        forces_n = []
        for _ in range(20):
            actions = simulator.coach.teacher_actions()
            actions[:, :2] = 0  # It misses the hole.
            simulator.step(actions)
            forces_n.append(simulator.world.peak_force_n.copy())
        peaks_n.append(np.max(forces_n))
    assert peaks_n[0] > 6 > 2 * peaks_n[1] > 0
    np.testing.assert_allclose(np.sinh(simulator.observe()["robot"]), simulator.world.force_n, atol=1e-5)
    simulator.reset(np.arange(8))
    assert run(simulator, simulator.coach.teacher_actions)[0].all()
    assert yielding.differences(scene) == []
