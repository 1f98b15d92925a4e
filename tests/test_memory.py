"""memory_steps: going on while the view is blocked."""

import numpy as np
import pytest
import torch
from test_export import random_models
from test_loop import PerfectArm

from real2sim.core.devices import Decision, Frame, RobotState
from real2sim.core.errors import InputError
from real2sim.deploy.loop import run_episode
from real2sim.models.generators import Generators
from real2sim.models.pipeline import Pipeline
from real2sim.rig.cell import Rig
from real2sim.rig.disturbance import Disturbance
from real2sim.rl.vec_env import TaskMixEnv
from real2sim.sim.scenes import load_scene

BLOCKED = Frame(np.zeros((128, 128, 3), np.uint8))


@pytest.fixture
def remembering(edited_scene):
    return load_scene(edited_scene("control_hz = 10", "control_hz = 10\nmemory_steps = 3"))


@pytest.fixture
def pipeline(remembering, monkeypatch):
    """Its translator changes nothing, and finds the target in any frame but a black one."""
    monkeypatch.setattr(Generators, "look", lambda _, images: (images, images["rgb"].flatten(1).any(dim=1)))
    return Pipeline(*random_models(remembering))


def test_the_live_loop_gives_a_policy_what_training_gave_it(remembering, pipeline):
    env, last_rgb, ages = TaskMixEnv(remembering, {2: 1}, 1, seed=1), None, []
    observation = env.reset()
    for _ in range(120):
        ages.append(age := observation["robot"][0, 3])
        assert np.array_equal(observation["rgb"][0], last_rgb) or not age
        last_rgb = observation["rgb"][0]
        decision = pipeline(BLOCKED if age else Frame(last_rgb), env.simulator.world.robot_state().take(0))
        assert (decision.remembers, decision.sees_target) == (age > 0, age == 0)
        np.testing.assert_allclose(decision.action, pipeline.actions(observation)[0], atol=1e-4)
        observation, _, (done,), _ = env.step(decision.action[None])
        if done:
            pipeline.forget()
    assert set(ages) == {0, 1, 2, 3}


def test_the_arm_goes_on_for_memory_steps_then_holds_and_then_stops(remembering, pipeline):
    arm = PerfectArm()
    arm.read = lambda: BLOCKED if arm.moves else Frame(np.full((128, 128, 3), 99, np.uint8))
    assert run_episode(remembering, arm, arm, pipeline).stop_reason == "target_lost"
    assert [move[2] < 0 for move in arm.moves] == [True] * 4 + [False] * 7


def test_no_episode_moves_by_a_frame_of_the_one_before(remembering, pipeline):
    pipeline(Frame(np.full((128, 128, 3), 99, np.uint8)), RobotState(np.zeros(3), np.zeros(3)))
    arm = PerfectArm()
    arm.read = lambda: BLOCKED
    assert run_episode(remembering, arm, arm, pipeline).stop_reason == "target_lost"
    assert not np.any(arm.moves)


def test_remembering_never_outlasts_the_guards_second(scene, edited_scene):
    arm, deluded = PerfectArm(), Decision(np.zeros(2), sees_target=False, remembers=True)
    assert run_episode(scene, arm, arm, lambda *_: deluded).stop_reason == "target_lost"
    assert len(arm.moves) == 10
    with pytest.raises(InputError, match="memory_steps may last 1 s"):
        load_scene(edited_scene("control_hz = 10", "control_hz = 10\nmemory_steps = 11"))


def test_the_rig_blocks_three_frames_in_ten(scene):
    blockings = Disturbance(frozenset(["blocked"]), np.random.default_rng(0)).blockings()
    assert np.mean([next(blockings) is not None for _ in range(20_000)]) == pytest.approx(0.3, abs=0.015)
    rig = Rig(scene, 0, disturb="blocked")
    rig.reset()
    contrasts = [torch.tensor(rig.read().rgb * 1.0).diff(dim=0).abs().max() for _ in range(10)]
    assert min(contrasts) < max(contrasts) / 2


def test_the_grasp_example_waits_out_blocked_views(cli):
    flags = "--scene", "grasp", "--on", "rig", "--disturb", "blocked", "--episodes", 1
    assert cli("evaluate", *flags)[1]["success_rate"] == 1
