import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from real2sim.core.devices import Command
from real2sim.evaluation.on_rig import evaluate_on_rig
from real2sim.rig.cell import Rig
from real2sim.rig.tracer import Tracer
from real2sim.sim.scenes import load_scene
from real2sim.sim.simulator import Simulator


def first_frame(scene, seed, episode_seed=0):
    rig = Rig(scene, seed, episode_seed)
    rig.reset()
    return rig.read().rgb.astype(int)


def test_a_seed_is_one_cell(scene):
    np.testing.assert_array_equal(first_frame(scene, 1), first_frame(scene, 1))
    assert np.abs(first_frame(scene, 1) - first_frame(scene, 2)).mean() > 15


def test_the_path_tracer_and_the_rasteriser_agree_on_geometry(edited_scene):
    scene = load_scene(edited_scene("height = 128\n\n#", "height = 96\ndepth_range_m = [0.02, 0.15]\n\n#"))
    scene = scene.model_copy(update={"camera": scene.camera.model_copy(update={"centre_px": (58.0, 52.0)})})
    simulator = Simulator(scene, [2], seed=0)
    views, drawn_m = simulator.views(), simulator.render()["depth_m"][0]
    tracer = Tracer(scene, simulator.world, np.random.default_rng(0))
    traced_m = tracer.trace(views.body_to_world[0], views.camera_to_world[0], 0)[1]
    errors = {
        (down, right): np.abs(np.roll(traced_m, (down, right), (0, 1)) - drawn_m)[2:-2, 2:-2]
        for down in (-1, 0, 1)
        for right in (-1, 0, 1)
    }
    assert min(errors, key=lambda shift: errors[shift].mean()) == (0, 0)
    assert np.median(errors[0, 0]) < 0.0001


def test_the_robot_lags_and_knows_the_hole_only_roughly(scene):
    rig = Rig(scene, 3)
    rig.reset()
    start_m = rig.world.tip_m[0].copy()
    assert 0.0003 < np.linalg.norm(rig.state().tip_m - start_m) < 0.0027
    rig.move(Command(np.array([0.002, 0, 0])))
    first_m = rig.world.tip_m[0, 0] - start_m[0]
    for _ in range(5):
        rig.move(Command(np.zeros(3)))
    total_m = rig.world.tip_m[0, 0] - start_m[0]
    assert first_m < 0.85 * total_m
    assert total_m == pytest.approx(0.002, rel=0.2)


def test_recording_never_touches_the_workpiece_and_logs_no_truth(tiny_demo, scene):
    lines = [json.loads(line) for line in (tiny_demo[0] / "real/log.jsonl").read_text().splitlines()]
    assert set(lines[0]) == {"frame", "step", *vars(scene.skill.resting_state()), "displacement_m", "turn_rad", "close"}
    rig, rng = Rig(scene, 5), np.random.default_rng(0)
    for _ in range(100):
        rig.reset()
        while not scene.skill.survey_is_done(state := rig.state()):
            rig.move(scene.skill.command(scene.skill.survey_action(state, rng)))
        assert not rig.world.landed[0]


def test_the_blind_spiral_mostly_fails_and_a_guard_stop_is_a_failure(scene):
    result = evaluate_on_rig(scene, None, rig_seed=0, episodes=100, seed=0)
    assert 0 < result["success_rate"] <= 0.3
    assert result["success_rate"] == result["stop_reasons"]["done"] / 100


@pytest.mark.parametrize("kind", ["background", "foreground", "light", "colour"])
def test_a_disturbance_changes_the_picture_and_leaves_the_episode(grasp, kind):
    calm, disturbed = Rig(grasp, 0), Rig(grasp, 0, disturb=kind)
    calm.reset(), disturbed.reset()
    np.testing.assert_array_equal(calm.world.physics.state, disturbed.world.physics.state)
    before, after = calm.read(), disturbed.read()
    assert (np.abs(before.rgb.astype(int) - after.rgb).max(axis=2) > 15).mean() > 0.03
    nearer = (after.depth_m > 0) & (after.depth_m < before.depth_m - 0.2)
    assert (nearer.mean() > 0.005) == (kind == "foreground")


def test_a_knock_moves_the_camera_by_10_mm_and_5_degrees_anew_in_each_episode(scene, monkeypatch):
    rigs, poses = [Rig(scene, 0), Rig(scene, 0, disturb="mount")], []
    trace = Tracer.trace
    monkeypatch.setattr(Tracer, "trace", lambda *arguments: poses.append(arguments[2]) or trace(*arguments))
    for rig in rigs * 2:
        rig.reset(), rig.read()
    knocks = np.linalg.inv(poses[::2]) @ poses[1::2]
    np.testing.assert_allclose(np.linalg.norm(knocks[:, :3, 3], axis=1), 0.010)
    np.testing.assert_allclose(np.degrees(Rotation.from_matrix(knocks[:, :3, :3]).magnitude()), 5)
    assert not np.allclose(*knocks, atol=0.001)
