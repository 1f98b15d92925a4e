import numpy as np
import pytest
from stable_baselines3 import PPO

from real2sim.core.errors import InputError
from real2sim.models.device import CPU
from real2sim.models.translator import Translator
from real2sim.rl.mix import assign_tasks, parse_tasks
from real2sim.rl.scaled_rewards import ScaledRewards
from real2sim.rl.vec_env import TaskMixEnv


@pytest.mark.parametrize("seed", range(10))
def test_environments_are_shared_out_by_weight(seed):
    rng = np.random.default_rng(seed)
    weights, environments = dict(enumerate(rng.uniform(1, 5, 7), start=1)), int(rng.integers(40, 300))
    wanted = np.array(list(weights.values())) / sum(weights.values()) * environments
    assert np.abs(np.bincount(assign_tasks(weights, environments))[1:] - wanted).max() < 1


def test_tasks_are_parsed_and_the_lightest_still_runs():
    assert parse_tasks(["4:2", "2"]) == {2: 1, 4: 2}
    assert sorted(parse_tasks(["mix"])) == [1, 2, 3, 4, 5, 6, 7]
    assert assign_tasks({1: 1e-6, 2: 1}, 4).tolist() == [1, 2, 2, 2]


@pytest.mark.parametrize("words", [["8"], ["0"], ["two"], ["2:0"], ["2:nan"], ["mix", "2"], []])
def test_bad_tasks_are_refused(words):
    with pytest.raises(InputError, match="task"):
        parse_tasks(words)


def test_only_tasks_5_to_7_need_a_translator(scene):
    assert TaskMixEnv(scene, dict.fromkeys([1, 2, 3, 4], 1), 4).reset()["rgb"].shape == (4, 128, 128, 3)
    with pytest.raises(InputError, match="Task 6 needs a translator"):
        TaskMixEnv(scene, {2: 1, 6: 1}, 4)


def test_translated_tasks_use_the_right_generators_in_one_batch_each(scene, tiny_demo):
    translator, batches = Translator.load(tiny_demo[0] / "translator"), []

    def paint_channel(channel):
        def hook(module, inputs, output):
            batches.append((channel, len(output)))
            painted = inputs[0].clone()
            painted[:, channel] = -1
            return painted

        return hook

    env = TaskMixEnv(scene, dict.fromkeys([2, 5, 6, 7], 1), 12, translator, seed=0)
    translator.generators.sim_to_real.register_forward_hook(paint_channel(0))
    translator.generators.real_to_sim.register_forward_hook(paint_channel(1))
    seen, plain = env.reset()["rgb"].reshape(4, -1, 3), env.simulator.render()["rgb"].reshape(4, -1, 3)
    assert batches == [(0, 6), (1, 3)]
    np.testing.assert_array_equal(seen[0], plain[0])
    assert (seen.mean(axis=1) < 10).tolist() == [[False] * 3, [True, False, False], [True, True, False], [False] * 3]
    assert 0.5 < np.abs(seen[3].astype(int) - plain[3]).mean() < 40


def test_ended_episodes_report_and_restart_as_sb3_expects(scene):
    env = TaskMixEnv(scene, {2: 1}, 2, privileged=True, seed=0)
    observation, ended, returns = env.reset(), {}, np.zeros(2)
    while len(ended) < 2:
        observation, rewards, dones, infos = env.step(np.array([observation["teacher"][0], [1, 0]]))
        returns += rewards
        for index in np.flatnonzero(dones):
            assert env.simulator.steps[index] == 0
            ended.setdefault(index, infos[index] | {"summed": returns[index]})
    assert ended[0]["is_clean"]
    assert not ended[0]["TimeLimit.truncated"]
    assert ended[1]["TimeLimit.truncated"]
    assert ended[1]["episode"] == {"r": pytest.approx(ended[1]["summed"], abs=1e-4), "l": scene.step_limit}
    assert env.observation_space.contains(ended[1]["terminal_observation"])


def test_stock_ppo_runs_on_the_environment(scene):
    model = PPO("MultiInputPolicy", TaskMixEnv(scene, {2: 1, 4: 1}, 2), n_steps=48, batch_size=96, n_epochs=1, seed=0)
    assert {info["l"] for info in model.learn(96).ep_info_buffer} == {scene.step_limit}


def test_an_episode_that_runs_out_of_steps_is_paid_the_value_of_its_last_state(scene):
    def last_rewards(value):
        env = TaskMixEnv(scene.model_copy(update={"step_limit": 2}), {2: 1}, 3, privileged=True, seed=0, device=CPU)
        scaled = ScaledRewards(env, 0.5, lambda observed: value * observed["state"][:, -1:])  # The share of steps used.
        scaled.reset()
        return np.array([scaled.step(np.zeros((3, 2)))[1] for _ in range(2)])

    np.testing.assert_allclose(last_rewards(10) - last_rewards(0), [[0] * 3, [5] * 3], atol=1e-5)
