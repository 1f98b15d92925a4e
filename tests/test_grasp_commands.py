"""Grasping through the commands. The full-length figures are in benchmarks/."""

import importlib.util
import json
from pathlib import Path

import numpy as np
import pytest
import torch

import real2sim
from real2sim.core.devices import Decision, Frame
from real2sim.core.errors import InputError
from real2sim.core.scene import Part
from real2sim.evaluation.in_loop import score_episodes
from real2sim.evaluation.in_robosuite import open_robosuite
from real2sim.frames.images import write_frame
from real2sim.frames.source import open_frames
from real2sim.models.actors import Actor
from real2sim.models.normalizer import Normalizer
from real2sim.models.pipeline import Pipeline
from real2sim.sim.simulator import Simulator


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grasp")
    return folder, real2sim.demo(scene="grasp", out=folder, frames=8, episodes=1, effort=0.005)


@pytest.fixture(scope="module")
def robosuite(grasp):
    if importlib.util.find_spec("robosuite") is None:
        pytest.skip("robosuite is not installed")
    try:
        with open_robosuite(grasp, seed=0) as cell:
            yield cell
    except InputError as error:
        if "cannot start" not in str(error):
            raise
        pytest.skip(str(error))


def test_the_demo_runs_it_all_and_every_command_takes_its_models(cli, demo):
    folder, result = demo
    assert "gripper closed only once" in Path(result["report"]).read_text()
    assert {"opening_m", "close"} <= set(json.loads((folder / "real/log.jsonl").read_text().splitlines()[0]))
    policy = "--policy", folder / "policy"
    assert len(cli("evaluate", *policy, "--tasks", *range(1, 8), "--episodes", 1)[1]["tasks"]) == 7
    assert cli("evaluate", *policy, "--objects", "unseen", "--episodes", 2)[1]["episodes"] == 2
    assert cli("infer", "--camera", "rig", *policy, "--steps", 2, "--save", "run.mp4")[1]["steps"] == 2
    assert cli("infer", "--camera", folder / "real", *policy)[1]["steps"] == 8


def test_the_translator_keeps_depth_in_metres(demo):
    pipeline = Pipeline(demo[0] / "policy", demo[0] / "translator")
    real = pipeline.preparation.batch(open_frames(demo[0] / "real"))
    assert np.median(np.abs(pipeline.translator.translate(real, "sim")["depth_m"] - real["depth_m"])) < 0.01


@pytest.mark.parametrize(
    ("depth_m", "message"), [(None, "has no depth"), (0, "no valid pixel"), (13, "depth scale"), (0.13, "depth scale")]
)
def test_unusable_depth_is_named(refusal, demo, depth_m, message):
    depth_m = None if depth_m is None else np.full((100, 100), depth_m, np.float32)
    write_frame(Path("frame.png"), Frame(np.zeros((100, 100, 3), np.uint8), depth_m))
    assert message in refusal("infer", "--camera", "frame.png", "--policy", demo[0] / "policy")


def test_insertion_has_no_other_objects_and_no_robosuite(refusal, models):
    assert "no unseen objects" in refusal("evaluate", *models, "--objects", "unseen")
    assert "built-in grasp scenes" in refusal("evaluate", *models, "--on", "robosuite")


def test_the_policy_learns_to_grasp_and_reloads():
    real2sim.train_policy(scene="grasp-rgb", tasks=("2",), steps=45_000, environments=32)
    assert real2sim.evaluate(scene="grasp-rgb", tasks=(2,), episodes=100)["success_rate"] > 0.85


def test_the_thesis_network_has_its_published_sizes_and_trains(cli, grasp):
    sizes = [tuple(weight.shape) for weight in Actor(grasp, "thesis").parameters() if weight.ndim > 1]
    assert sizes == [(32, 4, 7, 7), (32, 32, 3, 3), (256, 3872), (512, 262), (512, 512), (256, 512), (4, 256)]
    cli("train-policy", "--scene", "grasp", "--tasks", 4, "--network", "thesis", "--steps", 1, "--environments", 2)
    assert cli("evaluate", "--scene", "grasp", "--episodes", 1)[1]["episodes"] == 1


def test_the_normalizer_agrees_with_numpy():
    rows, normalizer = np.random.default_rng(0).normal([5, -1], [3, 0.1], (500, 2)).astype(np.float32), Normalizer(2)
    for some in np.split(rows[np.argsort(rows[:, 0])], [1, 40, 300]):
        normalizer.update(torch.from_numpy(some))
    np.testing.assert_allclose(normalizer(torch.from_numpy(rows)), (rows - rows.mean(0)) / rows.std(0), atol=0.01)


def test_robosuite_draws_the_same_geometry(robosuite, grasp):
    robosuite.reset()
    state, depth_m, simulator = robosuite.state(), robosuite.read().depth_m, Simulator(grasp, [2], seed=0)
    simulator.world.tip_m[:], parts = state.tip_m, np.empty((1, 100, 100), np.int32)
    errors_m = np.abs(simulator.render(parts=parts)["depth_m"][0] - depth_m)
    for part, most_m in ((Part.FIXTURE, 0.005), (Part.HELD, 0.01), (Part.ROBOT, 0.015)):
        assert np.median(errors_m[parts[0] == part]) < most_m


def test_in_robosuite_a_grip_on_the_cube_scores_and_one_on_nothing_does_not(robosuite, grasp):
    skill, camera = grasp.skill, grasp.camera

    def controller(aside_m):
        seen_m = []

        def control(frame, state):
            if not seen_m:  # The red cube's middle, where its line of sight is 20 mm above the table.
                red, green, blue = frame.rgb.astype(int).transpose(2, 0, 1)
                row, column = np.argwhere((red > green + 25) & (blue >= green) & (np.arange(100)[:, None] > 50)).mean(0)
                ray = camera.camera_to_body()[:3, :3] @ [column - 49.5, row - 49.5, camera.focal_px[0]]
                seen_m.append(camera.position_m + ray * (0.92 - camera.position_m[2]) / ray[2] + [0, aside_m, 0])
            offset_m = seen_m[0] - state.tip_m
            offset_m[2] += 0.06 * (np.linalg.norm(offset_m[:2]) > 0.01) + 0.2 * state.holding
            return Decision(skill.action_for(offset_m, 1 if state.closed or np.linalg.norm(offset_m) < 0.01 else -1, 0))

        return control

    assert score_episodes(grasp, robosuite, controller(0), 1)["clean_rate"] == 1
    assert score_episodes(grasp, robosuite, controller(0.09), 1)["success_rate"] == 0
