"""Stock SB3 PPO on insertion's task 4: NatureCNN, SubprocVecEnv with a process per core, and MuJoCo's OpenGL."""

import math
import time
from typing import Any, NamedTuple

from opengl_peer import choose_opengl
from speed_timing import CORES

_ROLLOUT_STEPS = 1024
_SCORING_PERIOD_S = 60


class Learned(NamedTuple):
    seconds: float
    steps: int
    success_rate: float


def _make_env() -> Any:
    from opengl_env import OpenGLEnv
    from stable_baselines3.common.monitor import Monitor

    return Monitor(OpenGLEnv())


def _success_rate(model: Any, episodes: int) -> float:
    """Without the noise of exploration, as ours is scored."""
    from stable_baselines3.common.evaluation import evaluate_policy

    outcomes: list[bool] = []

    def note(step: dict[str, Any], _: object) -> None:
        if step["done"]:
            outcomes.append(step["info"]["is_success"])

    evaluate_policy(model, model.env, episodes, callback=note)
    model.set_env(model.env, force_reset=True)
    return sum(outcomes) / len(outcomes)


def learn(wanted_rate: float, episodes: int, cap_s: float) -> Learned:
    """Until it scores `wanted_rate` or has trained for `cap_s`. Its start and its scoring are not timed."""
    choose_opengl(one_thread=True)
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import SubprocVecEnv

    env = SubprocVecEnv([_make_env] * CORES, "spawn")
    # SB3's usual settings for images, with the horizon and the exploration that our trainer was tuned to.
    usual: dict[str, Any] = {"learning_rate": 2.5e-4, "batch_size": 256, "n_epochs": 4}
    ours: dict[str, Any] = {"gamma": 0.9, "gae_lambda": 0.7, "policy_kwargs": {"log_std_init": math.log(0.3)}}
    model = PPO("CnnPolicy", env, n_steps=_ROLLOUT_STEPS // CORES, seed=0, device="cpu", **usual, **ours)
    trained_s = success_rate = 0.0
    while trained_s < cap_s and success_rate < wanted_rate:
        started_s, leg_s = time.monotonic(), min(_SCORING_PERIOD_S, cap_s - trained_s)
        while time.monotonic() - started_s < leg_s:
            model.learn(1, reset_num_timesteps=False)  # One rollout.
        trained_s += time.monotonic() - started_s
        if (success_rate := _success_rate(model, 20)) > 0.7:  # A few episodes rule out most policies.
            success_rate = _success_rate(model, episodes)
    env.close()
    return Learned(trained_s, model.num_timesteps, success_rate)
